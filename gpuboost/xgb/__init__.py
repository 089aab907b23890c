"""XGBoost's Python interface on gpuboost: `import gpuboost.xgb as xgb`. See docs/xgboost.md."""

from gpuboost.xgb import callback, core
from gpuboost.xgb.booster import Booster
from gpuboost.xgb.config import config_context, get_config, set_config
from gpuboost.xgb.estimator import XGBModel
from gpuboost.xgb.matrix import DMatrix, QuantileDMatrix
from gpuboost.xgb.plotting import plot_importance, plot_tree, to_graphviz
from gpuboost.xgb.sklearn import (
    XGBClassifier,
    XGBRanker,
    XGBRegressor,
    XGBRFClassifier,
    XGBRFRegressor,
)
from gpuboost.xgb.stream import DataIter
from gpuboost.xgb.training import cv, train

__version__ = "3.5.0+gpuboost"  # the interface's, for scripts that compare versions

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
    "callback",
    "config_context",
    "core",
    "cv",
    "get_config",
    "plot_importance",
    "plot_tree",
    "set_config",
    "to_graphviz",
    "train",
]
