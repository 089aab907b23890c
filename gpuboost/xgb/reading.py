"""From matrices to the core's datasets, under XGBoost's conventions wherever those do no harm."""

import copy
import dataclasses
from typing import Any

import numpy as np

import gpuboost
from gpuboost.arrays import Array
from gpuboost.data.dataset import Dataset
from gpuboost.data.schema import MAX_CATEGORIES, OPEN_CODES, Schema
from gpuboost.data.sources import name_column
from gpuboost.data.sparse import SparseTable
from gpuboost.xgb import precision, zeros
from gpuboost.xgb.matrix import DMatrix


def training_set(
    matrix: DMatrix, has_bounds: bool, earlier: gpuboost.Booster | None
) -> tuple[Dataset, gpuboost.Booster | None, Array]:
    """The rows, the model to continue with their schema, and their `zeros.free_features`."""
    data = matrix.survey(has_bounds, earlier.schema if earlier else None)
    if earlier is not None:
        earlier = earlier.for_table(data)
        data = _read_as(data, earlier.schema._replace(absent_is_missing=False))
    else:
        data = _read_as(data, _with_codes(data.schema, matrix.integer_levels()))
    schema, sample = data.schema, precision.sample_of(data.features)
    if earlier is None:
        is_fine = schema.times or schema.origins or precision.merges(sample)
        schema = schema._replace(rounds_to_float32=not is_fine)

    free = np.zeros(schema.n_features, np.bool_)
    if earlier is None or earlier.schema.absent_is_missing:  # unless it is one of the core's own
        if np.isnan(matrix.missing):
            free = zeros.free_features(data.features, sample, earlier)
        is_zero = free.any() and isinstance(data.features, SparseTable)
        schema = schema._replace(absent_is_missing=not is_zero)
    return _read_as(data, schema), earlier and dataclasses.replace(earlier, schema=schema), free


def _with_codes(schema: Schema, levels: dict[int, tuple[Any, ...]]) -> Schema:
    """Number categories as the frame does, since XGBoost reads an array's numbers as its codes."""
    categories = dict(schema.categories)
    coded = sorted(levels.keys() & categories.keys())
    for feature in coded:
        categories[feature] = tuple(dict.fromkeys(levels[feature] + categories[feature]))
        if len(categories[feature]) > MAX_CATEGORIES:
            raise ValueError(
                f"{name_column(schema.names, feature)} lists over {MAX_CATEGORIES:,} categories; "
                "remove the unused ones, or merge the rarest"
            )
    return schema._replace(categories=categories, codes=dict.fromkeys(coded, OPEN_CODES))


def evaluation_set(matrix: DMatrix, has_bounds: bool, schema: Schema, free: Array) -> Dataset:
    data = matrix.dataset(has_bounds, schema)
    data.features = zeros.filled(data.features, schema, free)
    return data


def _read_as(data: Dataset, schema: Schema) -> Dataset:
    other = copy.copy(data)
    other.features, other.schema = data.features_for(schema), schema
    other.labels = dataclasses.replace(data.labels, lifts_weights=False)
    return other
