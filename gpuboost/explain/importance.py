"""How much a forest relies on each feature, by its splits."""

import numpy as np

from gpuboost.arrays import Array
from gpuboost.booster import Booster
from gpuboost.checks import suggest

KINDS = {
    "total_gain": "total gain of splits",
    "gain": "mean gain of a split",
    "count": "splits",
    "total_cover": "total cover of splits",
    "cover": "mean cover of a split",
}


def importances(booster: Booster, kind: str = "total_gain") -> Array:
    """float64 [feature]. A feature without a split gets 0."""
    if kind not in KINDS:
        raise ValueError(f"{kind!r} is not a kind of importance. {suggest(kind, KINDS)}")
    forest, n_features = booster.forest, booster.schema.n_features
    is_split = ~forest.is_leaf
    features = forest.nodes["feature"][is_split]
    counts = np.bincount(features, minlength=n_features).astype(np.float64)
    if kind == "count":
        return counts
    amounts = forest.gains if kind.endswith("gain") else forest.covers
    totals = np.bincount(features, amounts[is_split], n_features).astype(np.float64)
    return totals if kind.startswith("total") else totals / np.maximum(counts, 1)
