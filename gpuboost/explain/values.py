"""SHAP values of a table: choosing the device, and the shapes of the results."""

import math
import weakref
from functools import partial
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cpu import shap as cpu_shap
from gpuboost.booster import Booster
from gpuboost.data.chunks import host_chunks
from gpuboost.data.device import beside, home_of, to_host
from gpuboost.data.sparse import Features
from gpuboost.devices import Card, run_on_device
from gpuboost.explain.plan import Plan, make_plan
from gpuboost.explain.wording import display_values, feature_names
from gpuboost.model.forest import take_trees
from gpuboost.placement import place
from gpuboost.prediction import ALL_TREES, trees_of
from gpuboost.resources import too_little
from gpuboost.threads import Pool

_GPU_WORK = 4_000_000_000  # nanoseconds of one core, which pay for starting CUDA

_plans: weakref.WeakKeyDictionary[Booster, Plan] = weakref.WeakKeyDictionary()


def shap_values(booster: Booster, X: Any, **options: Any) -> Any:
    return _squeeze(explain_table(booster, X, False, **options)[1])


def shap_interaction_values(booster: Booster, X: Any, **options: Any) -> Any:
    return _squeeze(explain_table(booster, X, True, **options)[1])


def explanation(booster: Booster, X: Any, **options: Any) -> Any:
    """Its values are (rows, features), or as `shap` has it (rows, features, outputs)."""
    try:
        import shap
    except ImportError as error:
        raise ImportError("an Explanation needs the shap package: pip install shap") from error
    schema = booster.schema
    features, result = explain_table(booster, X, False, **options)
    result, data = _squeeze(to_host(result)), cpu_shap.dense_columns(features, slice(None))
    is_coded = schema.categories or schema.times or schema.origins
    classes = () if booster.classes is None or result.ndim == 2 else booster.classes
    return shap.Explanation(
        np.moveaxis(result[..., :-1], -1, 1),
        base_values=result[..., -1],
        data=data,
        display_data=display_values(schema, data) if is_coded else None,
        feature_names=feature_names(schema),
        output_names=[str(label) for label in classes] or None,
    )


def explain_table(
    booster: Booster,
    X: Any,
    interactions: bool,
    /,
    *,
    base_margin: Any = None,
    iteration_range: Any = None,
    device: str | None = None,
    n_jobs: int | None = None,
) -> tuple[Features, Any]:
    """The features, and [row, output, feature + 1], whose last axis interactions have twice."""
    plan = _plan_of(booster, iteration_range)
    features, margins = booster.read(X, base_margin)
    biases, home = margins + plan.means, home_of(features)
    shape = (*biases.shape, *[booster.schema.n_features + 1] * (1 + interactions))
    is_large = len(features) * plan.row_work(interactions) >= _GPU_WORK

    def on_cpu(pool: Pool) -> Array:
        result = _host_zeros(shape)
        for first, table in host_chunks(features, pool) if len(plan.used) else ():
            cpu_shap.add_shap(plan, table, result[first : first + len(table)], pool)
        result[(..., -1, -1) if interactions else (..., -1)] = biases
        return result

    def on_gpu(pool: Pool, card: Card) -> Any:
        from gpuboost.backends.cuda import shap as cuda_shap

        if not len(plan.used) or not len(features):
            return on_cpu(pool)
        stays = home is not None and home.ordinal == card.ordinal
        result = cuda_shap.device_result(features, shape) if stays else _host_zeros(shape)
        cuda_shap.fill_shap(plan, features, biases, result, pool, card)
        return result

    def job(device: str, n_jobs: int | None) -> Any:
        with Pool(n_jobs) as pool:
            ways = partial(on_cpu, pool), partial(on_gpu, pool)
            return run_on_device(device, is_large, *ways, home)

    placement = place(device, n_jobs, is_large or bool(home), booster.params)
    return features, beside(features, placement.run(job))


def _plan_of(booster: Booster, iteration_range: Any) -> Plan:
    forest = booster.forest
    if (trees := trees_of(iteration_range, booster.n_rounds, forest)) is not ALL_TREES:
        return make_plan(take_trees(forest, np.arange(len(forest.depths))[trees]))
    if booster not in _plans:
        _plans[booster] = make_plan(booster.forest)
    return _plans[booster]


def _host_zeros(shape: tuple[int, ...]) -> Array:
    needed = 8 * math.prod(shape)
    if (free := too_little(needed)) is not None:
        raise MemoryError(
            f"SHAP values of shape {shape} need {needed:,} bytes, and {free:,} are free. "
            "Explain fewer rows at a time"
        )
    return np.zeros(shape)


def _squeeze(result: Any) -> Any:
    """Drop the axis of outputs if there is only one."""
    return result.reshape(result.shape[:1] + result.shape[2:]) if result.shape[1] == 1 else result
