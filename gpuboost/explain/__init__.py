"""What a model has learned: SHAP values, importances, and its trees as a table."""
