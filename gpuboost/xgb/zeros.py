"""Make a table's sparse and dense forms predict alike, here and in XGBoost.

XGBoost reads an absent entry as missing. If no training value is missing, nothing is learnt about
missing values, so they are free to go the way of 0, and then both readings agree.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

import gpuboost
from gpuboost.arrays import Array, read_only
from gpuboost.data.chunks import ChunkedTable, host_chunks
from gpuboost.data.device import home_of
from gpuboost.data.schema import Schema
from gpuboost.data.sparse import Features, SparseTable, as_dense
from gpuboost.model.zeros import differing_splits, redirect_missing, zeros_of
from gpuboost.threads import Pool


def free_features(features: Features, sample: Any, earlier: gpuboost.Booster | None) -> Array:
    """bool [feature]: whether missing values are to go the way of 0. `features` has absent as 0."""
    none = np.zeros(features.shape[1], np.bool_)
    if isinstance(features, SparseTable):
        matrix = features.matrix
        is_complete = (np.abs(matrix.data) > 0).all()  # a stored 0 shows that absent is not 0
        has_zero, free = np.bincount(matrix.indices, minlength=len(none)) < len(features), ~none
    else:
        has_zero = free = (sample == 0).any(axis=0)
        is_complete = free.any() and not home_of(features) and not _has_nan(sample, features)
    if not is_complete or earlier is None:
        return free if is_complete else none
    nodes, is_bound = earlier.forest.nodes, none.copy()
    is_bound[nodes["feature"][differing_splits(earlier.forest, earlier.schema)]] = True
    return none if (is_bound & has_zero).any() else free & ~is_bound


def _has_nan(*tables: Any) -> bool:
    return any(np.isnan(chunk.min()) for table in tables for _, chunk in host_chunks(table))


def redirected(model: gpuboost.Booster, free: Array) -> gpuboost.Booster:
    """The model with the missing values of these features going the way of 0."""
    if not free.any():
        return model
    splits = differing_splits(model.forest, model.schema)
    forest = redirect_missing(model.forest, splits[free[model.forest.nodes["feature"][splits]]])
    schema = model.schema._replace(absent_is_missing=True)  # as the model's file will be read
    return dataclasses.replace(model, forest=forest, schema=schema)


def filled(features: Features, schema: Schema, free: Array) -> Features:
    """An evaluation set that scores under the growing trees as it will under `redirected` ones."""
    fill = np.where(free, zeros_of(schema), np.nan).astype(features.dtype)
    if not isinstance(features, SparseTable) or features.absent != 0:
        dense = as_dense(features)
        return _Filled(dense, fill) if free.any() and _has_nan(dense) else features
    matrix = features.matrix.copy()
    matrix.data = np.where(np.isnan(matrix.data), fill[matrix.indices], matrix.data)
    return SparseTable(matrix)


class _Filled(ChunkedTable):
    def __init__(self, table: Any, fill: Array) -> None:
        self._table, self._fill, self.shape, self.dtype = table, fill, table.shape, table.dtype

    def chunks(self, pool: Pool | None = None) -> Iterator[Array]:
        for _, chunk in host_chunks(self._table, pool):
            yield read_only(np.where(np.isnan(chunk), self._fill, chunk))
