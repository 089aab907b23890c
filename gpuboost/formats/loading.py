"""`load_model`, which gives back the kind of object that was saved."""

import dataclasses
from typing import Any

from gpuboost.booster import Booster
from gpuboost.formats.errors import reporting_damage
from gpuboost.formats.files import Source, read


def load_model(path: Source) -> Any:
    """The estimator or `Booster` in a model file, or in a file's bytes. Nothing is executed.

    XGBoost's JSON and UBJSON files give a `Booster`. A file that cannot be used raises
    `ModelFileError`.
    """
    booster, extra = read_to_predict(path)
    with reporting_damage():
        return _make_estimator(extra["estimator"], booster) if "estimator" in extra else booster


def read_to_predict(path: Source) -> tuple[Booster, dict[str, Any]]:
    """XGBoost's estimators predict up to the best round, and its `Booster` with every round."""
    booster, extra = read(path)
    with reporting_damage():
        is_estimator = "scikit_learn" in extra.get("attributes", ())
        return _up_to_best(booster) if is_estimator else booster, extra


def _up_to_best(booster: Booster) -> Booster:
    if booster.best_iteration is None or booster.best_iteration + 1 >= booster.n_rounds:
        return booster
    kept = booster.rounds(0, booster.best_iteration + 1)
    return dataclasses.replace(booster, forest=kept.forest, n_rounds=kept.n_rounds)


def _make_estimator(section: dict[str, Any], booster: Booster) -> Any:
    """A parameter that the file lacks keeps its default, and an unknown one is passed over."""
    from gpuboost.estimators import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor

    classes = {cls.kind: cls for cls in (GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor)}
    estimator = classes[section["kind"]]()
    known = estimator.get_params(deep=False)
    estimator.set_params(**{key: value for key, value in section["params"].items() if key in known})
    estimator.booster_ = booster
    return estimator
