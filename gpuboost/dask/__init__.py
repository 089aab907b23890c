"""Training and prediction on a Dask cluster. The model is the one that a single process trains."""

try:
    import distributed as _distributed  # noqa: F401
except ImportError as error:
    raise ImportError("gpuboost.dask needs Dask: pip install 'gpuboost[dask]'") from error

from gpuboost.dask.estimators import (
    DaskGPUBoostClassifier,
    DaskGPUBoostRanker,
    DaskGPUBoostRegressor,
)
from gpuboost.dask.links import WorkerLostError
from gpuboost.dask.prediction import predict, predict_leaves, shap_values
from gpuboost.dask.training import DaskDataset, train

__all__ = [
    "DaskDataset",
    "DaskGPUBoostClassifier",
    "DaskGPUBoostRanker",
    "DaskGPUBoostRegressor",
    "WorkerLostError",
    "predict",
    "predict_leaves",
    "shap_values",
    "train",
]
