"""Which way a forest sends 0, and so an absent entry, beside the way it sends missing values."""

import numpy as np

from gpuboost.arrays import Array
from gpuboost.data.schema import Schema
from gpuboost.model.forest import Forest


def zeros_of(schema: Schema) -> Array:
    """What 0 is read as in each feature: NaN if it is no category."""
    zeros = np.zeros(schema.n_features)
    for feature, origin in schema.origins.items():
        zeros[feature] = -origin
    for feature, values in schema.categories.items():
        if feature not in schema.codes:
            zeros[feature] = values.index(0) if 0 in values else np.nan
    return zeros


def differing_splits(forest: Forest, schema: Schema) -> Array:
    """The splits that send missing values one way and 0 the other."""
    nodes = forest.nodes
    zeros, has_set = zeros_of(schema)[nodes["feature"]], nodes["set"] >= 0
    goes_left = zeros < nodes["threshold"]
    bits = np.nan_to_num(zeros[has_set] + 1).astype(np.int64)
    goes_left[has_set] = forest.sets[nodes["set"][has_set] + bits // 32] >> bits % 32 & 1
    return np.flatnonzero(~forest.is_leaf & (goes_left != nodes["missing_left"]))


def redirect_missing(forest: Forest, splits: Array) -> Forest:
    """Send missing values the other way at these splits, among which are all that share a set."""
    nodes, sets = forest.nodes.copy(), forest.sets.copy()
    nodes["missing_left"][splits] ^= 1
    firsts = np.unique(nodes["set"][splits])
    sets[firsts[firsts >= 0]] ^= 1
    return forest._replace(nodes=nodes, sets=sets)
