"""XGBoost's Python interface on gpuboost: `import gpuboost.xgb as xgb`. See docs/xgboost.md."""

from typing import TYPE_CHECKING

from gpuboost import lazy

__version__ = "3.5.0+gpuboost"  # the interface's, for scripts that compare versions

if TYPE_CHECKING:
    from gpuboost.xgb import callback as callback
    from gpuboost.xgb import core as core
    from gpuboost.xgb.booster import Booster as Booster
    from gpuboost.xgb.config import config_context as config_context
    from gpuboost.xgb.config import get_config as get_config
    from gpuboost.xgb.config import set_config as set_config
    from gpuboost.xgb.estimator import XGBModel as XGBModel
    from gpuboost.xgb.matrix import DMatrix as DMatrix
    from gpuboost.xgb.matrix import QuantileDMatrix as QuantileDMatrix
    from gpuboost.xgb.plotting import plot_importance as plot_importance
    from gpuboost.xgb.plotting import plot_tree as plot_tree
    from gpuboost.xgb.plotting import to_graphviz as to_graphviz
    from gpuboost.xgb.sklearn import XGBClassifier as XGBClassifier
    from gpuboost.xgb.sklearn import XGBRanker as XGBRanker
    from gpuboost.xgb.sklearn import XGBRegressor as XGBRegressor
    from gpuboost.xgb.sklearn import XGBRFClassifier as XGBRFClassifier
    from gpuboost.xgb.sklearn import XGBRFRegressor as XGBRFRegressor
    from gpuboost.xgb.stream import DataIter as DataIter
    from gpuboost.xgb.training import cv as cv
    from gpuboost.xgb.training import train as train
else:
    lazy.export(
        __name__,
        {
            "booster": ["Booster"],
            "callback": [],
            "config": ["config_context", "get_config", "set_config"],
            "core": [],
            "estimator": ["XGBModel"],
            "matrix": ["DMatrix", "QuantileDMatrix"],
            "plotting": ["plot_importance", "plot_tree", "to_graphviz"],
            "sklearn": [
                "XGBClassifier",
                "XGBRanker",
                "XGBRegressor",
                "XGBRFClassifier",
                "XGBRFRegressor",
            ],
            "stream": ["DataIter"],
            "training": ["cv", "train"],
        },
    )
