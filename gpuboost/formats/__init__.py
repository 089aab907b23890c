"""Model files: gpuboost's own, and XGBoost's. See docs/model-format.md."""

from gpuboost.formats.errors import ModelFileError
from gpuboost.formats.files import dumps, loads, read, save_model
from gpuboost.formats.xgboost_sets import as_saved
from gpuboost.formats.xgboost_writer import to_xgboost, xgboost_bytes

__all__ = [
    "ModelFileError",
    "as_saved",
    "dumps",
    "loads",
    "read",
    "save_model",
    "to_xgboost",
    "xgboost_bytes",
]
