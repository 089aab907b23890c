"""Monotone and interaction constraints, from a user's names and positions to arrays."""

import ast
import contextlib
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.checks import suggest
from gpuboost.data.schema import Schema


def read_directions(constraints: Any, schema: Schema) -> Array:
    """int32 [feature]: 1 where the prediction must rise with the feature, and -1 where fall."""
    name = "monotone_constraints"
    directions = np.zeros(schema.n_features, np.int32)
    if constraints is None:
        return directions
    constraints = _parse(constraints)
    if not hasattr(constraints, "items"):  # a dict, or a pandas Series
        if not _is_list(constraints) or len(constraints := list(constraints)) != len(directions):
            raise ValueError(
                f"{name} must be a dict by feature, or a list of {len(directions)} directions, "
                f"not {constraints!r}"
            )
        constraints = dict(enumerate(constraints))
    for key, direction in constraints.items():
        feature = _locate(key, schema, name)
        if direction not in (-1, 0, 1):
            raise ValueError(f"{name} must be -1, 0 or 1, but is {direction!r} for {key!r}")
        if direction and feature in schema.categories:
            raise ValueError(f"{name} cannot hold for {key!r}, whose categories have no order")
        directions[feature] = direction
    return directions


def read_interactions(constraints: Any, schema: Schema) -> Array:
    """int64 [feature, word]: a bit for each set that holds the feature; no words without any.

    The features on a way from the root must all be one feature, or all lie in one set.
    """
    if constraints is None:
        return np.zeros((schema.n_features, 0), np.int64)
    sets = [
        features for features in read_interaction_sets(constraints, schema) if len(features) > 1
    ]
    masks = np.zeros((schema.n_features, len(sets) // 64 + 1), np.uint64)
    for number, features in enumerate(sets):
        masks[list(features), number // 64] |= np.uint64(1 << number % 64)
    return masks.view(np.int64)


def read_interaction_sets(constraints: Any, schema: Schema) -> list[set[int]]:
    name, constraints = "interaction_constraints", _parse(constraints)
    if not _is_list(constraints) or not all(map(_is_list, constraints := list(constraints))):
        raise ValueError(f"{name} must be a list of lists of features, not {constraints!r}")
    return [{_locate(key, schema, name) for key in keys} for keys in constraints]


def _parse(constraints: Any) -> Any:
    """XGBoost also takes constraints as text, such as "(1, 0)" or "[[0, 1], [2]]"."""
    with contextlib.suppress(ValueError, SyntaxError):  # other text is refused as not being a list
        return ast.literal_eval(constraints) if isinstance(constraints, str) else constraints
    return constraints


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _locate(key: object, schema: Schema, name: str) -> int:
    if isinstance(key, str):
        if schema.names is None:
            raise ValueError(f"{name} names {key!r}, but the columns of X have no names")
        if key not in schema.names:
            raise ValueError(
                f"{name} names the unknown column {key!r}. {suggest(key, schema.names)}"
            )
        return schema.names.index(key)
    if isinstance(key, Integral) and 0 <= int(key) < schema.n_features:
        return int(key)
    raise ValueError(f"{name} has {key!r}, but the features are 0 to {schema.n_features - 1}")
