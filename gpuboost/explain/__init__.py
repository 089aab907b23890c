"""What a model has learned: SHAP values, importances, and its trees as a table."""

from gpuboost.explain.importance import importances
from gpuboost.explain.nodes import trees_to_frame
from gpuboost.explain.values import explanation, shap_interaction_values, shap_values

__all__ = ["explanation", "importances", "shap_interaction_values", "shap_values", "trees_to_frame"]
