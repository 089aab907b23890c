"""Gradient-boosted trees on CUDA and on the CPU, with bit-identical models."""

from typing import TYPE_CHECKING

from gpuboost import lazy

__version__ = "0.1.0.dev0"

if TYPE_CHECKING:
    from gpuboost.booster import Booster as Booster
    from gpuboost.boosting import RoundInfo as RoundInfo
    from gpuboost.boosting import TrainingInterrupted as TrainingInterrupted
    from gpuboost.cross_validation import CVResult as CVResult
    from gpuboost.cross_validation import cv as cv
    from gpuboost.data.dataset import Dataset as Dataset
    from gpuboost.devices import DeviceError as DeviceError
    from gpuboost.estimators import GPUBoostClassifier as GPUBoostClassifier
    from gpuboost.estimators import GPUBoostRanker as GPUBoostRanker
    from gpuboost.estimators import GPUBoostRegressor as GPUBoostRegressor
    from gpuboost.formats import ModelFileError as ModelFileError
    from gpuboost.formats.loading import load_model as load_model
    from gpuboost.formulas import scalar_objective as scalar_objective
    from gpuboost.metrics import CustomMetric as CustomMetric
    from gpuboost.training import train as train
else:
    lazy.export(
        __name__,
        {
            "booster": ["Booster"],
            "boosting": ["RoundInfo", "TrainingInterrupted"],
            "cross_validation": ["CVResult", "cv"],
            "data.dataset": ["Dataset"],
            "devices": ["DeviceError"],
            "estimators": ["GPUBoostClassifier", "GPUBoostRanker", "GPUBoostRegressor"],
            "formats": ["ModelFileError"],
            "formats.loading": ["load_model"],
            "formulas": ["scalar_objective"],
            "metrics": ["CustomMetric"],
            "training": ["train"],
        },
    )
