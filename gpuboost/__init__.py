"""Gradient-boosted trees on CUDA and on the CPU, with bit-identical models."""

from gpuboost.booster import Booster
from gpuboost.boosting import RoundInfo, TrainingInterrupted
from gpuboost.cross_validation import CVResult, cv
from gpuboost.data.dataset import Dataset
from gpuboost.devices import DeviceError
from gpuboost.estimators import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
from gpuboost.formats import ModelFileError
from gpuboost.formulas import scalar_objective
from gpuboost.loading import load_model
from gpuboost.metrics import CustomMetric
from gpuboost.training import train

__version__ = "0.1.0.dev0"

__all__ = [
    "Booster",
    "CVResult",
    "CustomMetric",
    "Dataset",
    "DeviceError",
    "GPUBoostClassifier",
    "GPUBoostRanker",
    "GPUBoostRegressor",
    "ModelFileError",
    "RoundInfo",
    "TrainingInterrupted",
    "cv",
    "load_model",
    "scalar_objective",
    "train",
]
