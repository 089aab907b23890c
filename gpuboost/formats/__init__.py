"""Model files: gpuboost's own, and XGBoost's. See docs/model-format.md."""

from gpuboost.formats.errors import ModelFileError
from gpuboost.formats.files import dumps, loads, read, save_model

__all__ = ["ModelFileError", "dumps", "loads", "read", "save_model"]
