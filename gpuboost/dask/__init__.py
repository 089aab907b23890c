"""Training and prediction on a Dask cluster. The model is the one that a single process trains."""

from typing import TYPE_CHECKING

from gpuboost import lazy

try:
    import distributed as _distributed  # noqa: F401
except ImportError as error:
    raise ImportError("gpuboost.dask needs Dask: pip install 'gpuboost[dask]'") from error

if TYPE_CHECKING:
    from gpuboost.dask.estimators import DaskGPUBoostClassifier as DaskGPUBoostClassifier
    from gpuboost.dask.estimators import DaskGPUBoostRanker as DaskGPUBoostRanker
    from gpuboost.dask.estimators import DaskGPUBoostRegressor as DaskGPUBoostRegressor
    from gpuboost.dask.links import WorkerLostError as WorkerLostError
    from gpuboost.dask.prediction import predict as predict
    from gpuboost.dask.prediction import predict_leaves as predict_leaves
    from gpuboost.dask.prediction import shap_values as shap_values
    from gpuboost.dask.training import DaskDataset as DaskDataset
    from gpuboost.dask.training import train as train
else:
    lazy.export(
        __name__,
        {
            "estimators": ["DaskGPUBoostClassifier", "DaskGPUBoostRanker", "DaskGPUBoostRegressor"],
            "links": ["WorkerLostError"],
            "prediction": ["predict", "predict_leaves", "shap_values"],
            "training": ["DaskDataset", "train"],
        },
    )
