"""The names that scripts import from `xgboost.core`."""

from gpuboost.xgb.booster import Booster
from gpuboost.xgb.matrix import DMatrix, QuantileDMatrix
from gpuboost.xgb.stream import DataIter

XGBoostError = ValueError  # which XGBoost's own extends, and which gpuboost raises for bad input

__all__ = ["Booster", "DMatrix", "DataIter", "QuantileDMatrix", "XGBoostError"]
