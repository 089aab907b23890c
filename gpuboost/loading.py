"""`load_model`, which gives back the kind of object that was saved."""

from typing import Any

from gpuboost import formats
from gpuboost.booster import Booster
from gpuboost.estimators import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
from gpuboost.estimators.base import Estimator
from gpuboost.formats.errors import reporting_damage
from gpuboost.formats.files import Source

ESTIMATORS: dict[str, type[Estimator]] = {
    "classifier": GPUBoostClassifier,
    "regressor": GPUBoostRegressor,
    "ranker": GPUBoostRanker,
}


def load_model(path: Source) -> Any:
    """The estimator or `Booster` in a model file, or in a file's bytes. Nothing is executed.

    XGBoost's JSON and UBJSON files give a `Booster`. A file that cannot be used raises
    `ModelFileError`.
    """
    booster, extra = formats.read(path)
    if "estimator" not in extra:
        return booster
    with reporting_damage():
        return _make_estimator(extra["estimator"], booster)


def _make_estimator(section: dict[str, Any], booster: Booster) -> Estimator:
    """A parameter that the file lacks keeps its default, and an unknown one is passed over."""
    estimator = ESTIMATORS[section["kind"]]()
    known = estimator.get_params(deep=False)
    estimator.set_params(**{key: value for key, value in section["params"].items() if key in known})
    estimator.booster_ = booster
    return estimator
