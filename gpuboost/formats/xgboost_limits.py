"""What of a model XGBoost's float32 numbers and categories can hold, and what they cannot."""

from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.booster import Booster
from gpuboost.data.schema import MAX_CATEGORIES
from gpuboost.data.sources import name_column
from gpuboost.model.forest import Forest
from gpuboost.resources import too_little

FLOAT32_MAX = float(np.finfo(np.float32).max)
_SMALLEST_MARGIN = 1e-31  # below it, float32 has fewer than its 24 bits for the leaves
_COARSEST_STEP = 1e-3  # of float32 at the base margin, as a share of what the trees can add
_NOISE = 1e-14  # leaves this far below the base margin are float64's own rounding
_BYTES_PER_CODE = 16  # in its list, in the file's parts and in their sum


def _refuse(reason: str, cure: str) -> ValueError:
    return ValueError(f"XGBoost's format cannot hold this model: {reason}. {cure}")


def check_exportable(booster: Booster) -> None:
    schema, splits = booster.schema, booster.forest.nodes[~booster.forest.is_leaf]
    order = np.lexsort((splits["threshold"], splits["feature"]))
    features, exact = splits["feature"][order], splits["threshold"][order]
    same = (features[1:] == features[:-1]) & (np.diff(round_thresholds(exact).astype(float)) == 0)
    merged = {*features[1:][same & (exact[1:] != exact[:-1])], *booster.float64_features}
    merged.update(features[np.isfinite(exact) & (np.abs(exact) > FLOAT32_MAX)])
    for feature in np.unique(features).tolist():
        column = name_column(schema.names, feature)
        if feature in schema.times:
            reason = f"{column} holds {schema.times[feature]}, which XGBoost does not read"
            raise _refuse(reason, "Train on it as a number")
        if feature in schema.categories:
            if stored_categories(booster, feature) is None:
                reason = f"XGBoost cannot match the categories of {column} by value"
                cure = f"Use strings in a frame, or whole numbers from 0 to {MAX_CATEGORIES - 1}"
                raise _refuse(reason, cure)
        elif feature in merged or feature in schema.origins:
            reason = f"float32 would merge values of {column} that the model tells apart"
            raise _refuse(reason, "Shift or rescale the column, or train on it as float32")
    if booster.n_rounds and not schema.rounds_to_float32:
        _check_leaves(booster)


def check_listed(n_codes: int) -> None:
    needed = n_codes * _BYTES_PER_CODE
    if (free := too_little(needed)) is not None:
        raise MemoryError(
            f"XGBoost's format lists the categories of each split, {n_codes:,} in all. That needs "
            f"about {needed:,} bytes, and {free:,} are free. Train with a given n_estimators, "
            "whose sets are small, or export fewer rounds"
        )


def check_absent(booster: Booster, n_redirected: int) -> None:
    """At this many splits, missing values would have to change sides to go the way of 0."""
    if booster.sparse_missing and n_redirected:
        raise _refuse(
            "it was trained on a sparse table that has both NaN and absent entries, which XGBoost "
            "cannot tell apart",
            "Pass sparse=False and give XGBoost dense tables, or train with as_xgboost=True",
        )


def _reach_of(forest: Forest) -> Array:
    """The most that the trees can add to each output, or take from it."""
    leaves = np.where(forest.is_leaf, np.abs(forest.nodes["value"]), 0.0)
    largest = np.maximum.reduceat(leaves, forest.starts[:-1])
    return np.asarray(largest.reshape(-1, len(forest.base_margin)).sum(0))


def loses_leaves(forest: Forest) -> Array:
    """bool [output]: whether float32 would lose the leaves beside the base margin."""
    reach, base = _reach_of(forest), np.abs(forest.base_margin)
    return np.asarray((base * 2.0**-24 > _COARSEST_STEP * reach) & (reach > _NOISE * base))


def _check_leaves(booster: Booster) -> None:
    base = np.abs(booster.forest.base_margin)
    total = base + _reach_of(booster.forest)
    if ((total > FLOAT32_MAX) | ((total > 0) & (total < _SMALLEST_MARGIN))).any():
        raise _refuse("its predictions are outside the range of float32", "Rescale the labels")
    is_lost = loses_leaves(booster.forest)
    if is_lost.any() and not booster.objective.margin_unit:
        reason = f"float32 would lose its leaves beside a base margin of {base[is_lost][0]:g}"
        raise _refuse(reason, "Subtract a constant from the labels")


def to_float32(values: Array) -> Array:
    return np.asarray(np.clip(values, -FLOAT32_MAX, FLOAT32_MAX), np.float32)


def round_thresholds(thresholds: Array) -> Array:
    """Upwards, so that every finite float32 stays on its side."""
    nearest = to_float32(thresholds)
    above = np.nextafter(nearest, np.float32(FLOAT32_MAX))
    return np.where(nearest < thresholds, above, nearest)


def stored_categories(booster: Booster, feature: int) -> list[Any] | None:
    """The category of each of XGBoost's codes, or None if it cannot match them by value.

    XGBoost takes an array's numbers as codes, so small whole numbers are their own codes.
    """
    values = list(booster.schema.categories[feature])
    is_coded = feature in booster.schema.codes  # by XGBoost, whose numbering stays
    if not is_coded and all(type(value) is int and 0 <= value < MAX_CATEGORIES for value in values):
        return list(range(max(values, default=0) + 1))
    are_integers = all(type(value) is int and abs(value) < 2**63 for value in values)
    are_strings = all(isinstance(value, str) for value in values)
    return values if are_strings or (are_integers and (is_coded or booster.schema.names)) else None
