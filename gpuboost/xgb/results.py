"""Predictions and scores in the types and shapes that XGBoost gives them."""

from collections.abc import Callable, Container
from typing import Any

import numpy as np

import gpuboost
from gpuboost.arrays import Array
from gpuboost.data.device import card_of, to_host
from gpuboost.evaluation import score_margins
from gpuboost.prediction import SOFTMAX, likeliest
from gpuboost.task_params import TaskParams
from gpuboost.xgb import parameters
from gpuboost.xgb.matrix import DMatrix


def as_output(values: Any, objective: str | None, dtype: Any) -> Any:
    """Under `multi:softmax` a prediction is the likeliest class."""
    if objective == SOFTMAX:
        return likeliest(values, dtype)
    with card_of(values):
        return values.astype(dtype)


def custom_scores(
    function: Callable[..., Any], predictions: Array, matrix: DMatrix, taken: Container[str]
) -> dict[str, float]:
    result = function(predictions, matrix)
    scores: dict[str, float] = {}
    for pair in result if isinstance(result, list) else [result]:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"custom_metric must return (name, score), not {pair!r}")
        if pair[0] in scores or pair[0] in taken:
            raise ValueError(f"two metrics are named {pair[0]!r}; give the custom one another name")
        scores[pair[0]] = float(pair[1])
    return scores


def named_scores(
    model: gpuboost.Booster, settings: parameters.Settings, matrix: DMatrix
) -> dict[str, float]:
    """The model's score on `matrix` under each metric of `settings`."""
    data = matrix.dataset(model.objective.kind == "aft", model.schema)
    margins, scores = model.predict(data, output_margin=True), {}
    for name in parameters.metrics_of(settings):
        params = TaskParams(**parameters.task_of(settings, [name]))
        if params.make_objective().link is not model.objective.link:
            raise ValueError(f"this model does not predict as gpuboost's {params.objective} does")
        scores[name] = score_margins(params, margins, data.labels, model.params["n_jobs"])
    return scores


def on_host(values: Any) -> Array:
    return np.asarray(to_host(values))
