"""Lazy prediction. The model is one key of the graph, so each worker receives it once."""

import functools
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from gpuboost.booster import Booster, booster_of
from gpuboost.dask.loading import by_rows, is_frame
from gpuboost.data.device import to_host
from gpuboost.data.sources import match_columns, open_table

_ONE_THREAD: dict[str, Any] = {"n_jobs": 1}  # Dask runs a task on each thread


def predict(model: Any, X: Any, *, base_margin: Any = None, **options: Any) -> Any:
    """`Booster.predict` of a booster or an estimator, on a Dask array or frame.

    An array gives an array. A frame gives a series, or a frame of outputs, with its index.
    """
    booster = booster_of(model)
    function = functools.partial(booster.predict, **_ONE_THREAD | options)
    gives_classes = booster.predicts_classes and not options.get("output_margin")
    return map_model(
        function, booster, X, base_margin, () if gives_classes else outputs_of(booster)
    )


def shap_values(model: Any, X: Any, *, base_margin: Any = None, **options: Any) -> Any:
    """`Booster.shap_values` as a Dask array."""
    booster = booster_of(model)
    function = functools.partial(booster.shap_values, **_ONE_THREAD | options)
    shape = (*outputs_of(booster), booster.schema.n_features + 1)
    return map_model(function, booster, X, base_margin, shape, keeps_index=False)


def predict_leaves(model: Any, X: Any, **options: Any) -> Any:
    """`Booster.predict_leaves` as a Dask array."""
    booster = booster_of(model)
    function = functools.partial(_find_leaves, booster, _ONE_THREAD | options)
    no_rows = np.empty((0, booster.schema.n_features))
    shape = booster.predict_leaves(no_rows, **options).shape[1:]
    return map_model(function, booster, X, 0, shape, np.int32, keeps_index=False)


def _find_leaves(booster: Booster, options: dict[str, Any], X: Any, base_margin: Any) -> Any:
    return booster.predict_leaves(X, **options)


def outputs_of(booster: Booster) -> tuple[int, ...]:
    return (booster.objective.n_outputs,) if booster.objective.n_outputs > 1 else ()


def map_model(
    function: Callable[..., Any],
    booster: Booster,
    X: Any,
    base_margin: Any,
    shape: tuple[int, ...],
    dtype: DTypeLike = np.float64,
    columns: Sequence[Any] | None = None,
    keeps_index: bool = True,
) -> Any:
    """Apply `function(X, base_margin=...)` to each partition. `shape` is a row's result's."""
    X = by_rows(X, "X")
    # Wrong columns and a missing offset fail now, rather than in each task.
    header = X._meta if is_frame(X) else np.empty((0, *X.shape[1:]))
    match_columns(open_table(header), booster.schema)
    if base_margin is None and booster.needs_base_margin:
        raise ValueError("the model was trained with base_margin and needs one; 0 is allowed")

    name, empty = f"gpuboost-model-{uuid.uuid4().hex}", np.empty((0, *shape), dtype)
    model = dask.delayed(_Model(function, empty, columns), name=name, traverse=False)
    margin = _align(base_margin, X)
    if is_frame(X) and keeps_index:
        meta = _as_frame(empty, X._meta, columns)
        return X.map_partitions(_predict_frame, margin, model, meta=meta, enforce_metadata=False)

    parts = _partitions(X)
    margins = _partitions(margin) if dask.is_dask_collection(margin) else [margin] * len(parts)
    lengths = [np.nan] * len(parts) if is_frame(X) else X.chunks[0]
    blocks = [
        da.from_delayed(dask.delayed(_predict)(part, own, model), (length, *shape), meta=empty)
        for part, own, length in zip(parts, margins, lengths, strict=True)
    ]
    return da.concatenate(blocks)


def _partitions(collection: Any) -> list[Any]:
    return list(np.ravel(collection.to_delayed()))


def _align(margin: Any, X: Any) -> Any:
    """`base_margin` as one number, or in the partitions of `X`."""
    is_lazy = dask.is_dask_collection(margin)
    if not is_lazy and not np.ndim(margin):
        return margin
    if is_frame(X) and is_frame(margin) and X.divisions == margin.divisions:
        return margin
    if not is_frame(X) and not is_frame(margin):
        margin = by_rows(da.asarray(margin), "base_margin")
        if np.array_equal(X.chunks[0], margin.chunks[0], equal_nan=True):
            return margin
        if X.shape[0] == margin.shape[0]:
            return margin.rechunk({0: X.chunks[0]})
    raise ValueError(
        "base_margin must be one number, a series with the partitions of a frame X, or an array "
        "with the rows of an array X"
    )


class _Model:
    """Dask does not look inside this."""

    def __init__(self, function: Callable[..., Any], empty: Any, columns: Any) -> None:
        self.function, self.empty, self.columns = function, empty, columns


def _predict(X: Any, margin: Any, model: _Model) -> Any:
    return to_host(model.function(X, base_margin=margin)) if X.shape[0] else model.empty


def _predict_frame(X: Any, margin: Any, model: _Model) -> Any:
    return _as_frame(_predict(X, margin, model), X, model.columns)


def _as_frame(values: Any, X: Any, columns: Sequence[Any] | None) -> Any:
    if values.ndim == 1:
        return X._constructor_sliced(values, index=X.index, name="prediction")
    return X._constructor(values, index=X.index, columns=columns)
