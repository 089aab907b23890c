"""The least bytes that kernels move in a fit and a prediction on the training rows.

The counts are for one limb and no weights. They leave out the rest of a sector, and tables that
are small beside the rows.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpuboost import Booster
from gpuboost.arrays import Array
from gpuboost.data.layout import BYTE_BINS
from gpuboost.model.forest import Forest
from gpuboost.tree.quantisation import ROWS_PER_FLUSH

CODE, MARGIN, LABEL = 1, 8, 8  # bytes, as are the next two
ENTRY = 8  # a row's number and its gradient pair
BIN_SUMS = 16  # half of that holds the sums of up to ROWS_PER_FLUSH rows
SHORT_CODE, KEY, ORIGIN = 2, 8, 8
SAMPLE_ROWS = 50_000


Floors = dict[tuple[str, ...], float]  # by the kernels that share the work


def feature_bytes(
    booster: Booster, X: Any, params: Mapping[str, Any], launches: Mapping[str, int]
) -> Floors:
    """For kernels that make one pass over the rows, in a fit that is evaluated on its own rows."""
    n_rows, n_features = X.shape
    margins = n_rows * len(booster.forest.base_margin)
    packed = int(n_features * params.get("colsample_bytree", 1))
    per_launch = {
        "pack_bytes": n_rows * packed * 2 * CODE,
        "add_leaves": margins * (2 * MARGIN + CODE),
        "find_largest": margins * MARGIN,
        "add_fixed_point": margins * MARGIN,
        "normalise": (margins + n_rows) * MARGIN,
        "sort_runs": margins * (2 * KEY + ORIGIN),
        "merge_runs": margins * 2 * (KEY + ORIGIN),
    }
    floors: Floors = {
        (name,): launches[name] * size for name, size in per_launch.items() if name in launches
    }
    if isinstance(X, np.ndarray) and params["max_bin"] > BYTE_BINS:
        # The training table is stored by row and by column, and the evaluated one by column.
        floors["bin_shorts",] = X.size * (2 * X.itemsize + 3 * SHORT_CODE)
    return floors


class Growth(NamedTuple):
    """The rows of a forest's nodes. Leaves of the last level need neither rows nor histograms."""

    roots: Array  # [tree]
    smaller: Array  # [split above the last level]: its smaller child
    larger: Array
    steps: Array  # [tree]: the splits that its rows pass, summed over them

    @property
    def built(self) -> Array:
        """The nodes whose histograms no subtraction can give."""
        return np.append(self.roots, self.smaller)


def measure_growth(forest: Forest, X: Array, max_depth: int) -> Growth:
    rows, depths = visit_nodes(forest, X)
    roots, is_split = forest.starts[:-1], ~forest.is_leaf
    lefts = _left_children(forest)[is_split & (depths < max_depth - 1)]
    smaller, larger = np.sort([rows[lefts], rows[lefts + 1]], axis=0)
    return Growth(rows[roots], smaller, larger, np.add.reduceat(rows * is_split, roots))


def growth_bytes(growth: Growth, n_features: int, max_bin: int) -> Floors:
    """For growing the trees and adding them to the margins."""
    row_bytes, parents = n_features * CODE + ENTRY, growth.smaller + growth.larger
    # The larger child is built too, or its parent's histogram is stored and read back.
    stored = 2 * n_features * max_bin * np.where(parents > ROWS_PER_FLUSH, BIN_SUMS, BIN_SUMS // 2)
    siblings = np.minimum(growth.larger * row_bytes, stored).sum()
    # A tree's scale depends on all of its gradients, so they take two passes.
    n_rows = growth.roots.sum()
    return {
        ("measure_gradients",): n_rows * (2 * MARGIN + LABEL) + growth.steps.sum() * CODE,
        ("quantise_gradients",): n_rows * (MARGIN + LABEL + ENTRY),
        ("build_histograms", "search_splits"): growth.built.sum() * row_bytes + siblings,
        ("partition_rows",): parents.sum() * (2 * ENTRY + CODE),
    }


def least_bytes(booster: Booster, X: Array, params: Mapping[str, Any]) -> Floors:
    """For a plain fit of one output. The card decides how two kernels divide the histograms."""
    forest = booster.forest
    growth = measure_growth(forest, X, params["max_depth"])
    growth = growth._replace(steps=growth.steps[:-1])  # no gradients follow the last tree
    n_used = len(np.unique(forest.nodes["feature"][~forest.is_leaf]))
    return {
        ("bin_bytes",): X.size * (X.itemsize + CODE),
        **growth_bytes(growth, X.shape[1], params["max_bin"]),
        ("predict_chunk",): len(X) * (n_used * X.itemsize + MARGIN),
    }


def visit_nodes(forest: Forest, X: Array) -> tuple[Array, Array]:
    """Each node's rows, estimated from a sample of `X`, and its depth if any row reaches it."""
    sample = X[:: -(-len(X) // SAMPLE_ROWS)]
    nodes, lefts, is_split = forest.nodes, _left_children(forest), ~forest.is_leaf
    counts, depths = np.zeros(len(nodes)), np.zeros(len(nodes), np.int64)
    for root in forest.starts[:-1]:
        rows, at, depth = np.arange(len(sample)), np.full(len(sample), root), 0
        while len(rows):
            np.add.at(counts, at, 1.0)
            depths[at] = depth
            rows, at = rows[is_split[at]], at[is_split[at]]
            values = sample[rows, nodes["feature"][at]]
            goes_right = np.where(
                np.isnan(values), nodes["missing_left"][at] == 0, values >= nodes["threshold"][at]
            )
            at, depth = lefts[at] + goes_right, depth + 1
    return counts * (len(X) / len(sample)), depths


def _left_children(forest: Forest) -> Array:
    lefts: Array = forest.nodes["left"] + np.repeat(forest.starts[:-1], np.diff(forest.starts))
    return lefts
