"""A forest without links between its nodes, and the checks that make one safe to walk.

In level order the children of a tree's n-th split are its nodes 2n + 1 and 2n + 2. Links and
depths are derived from that, so no node can have two parents or lie on a cycle.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.arrays import Array, starts_of
from gpuboost.model.forest import Forest, ForestNode, distinct_sets, words_of

MAX_NODES = 2**31 - 1  # the GPU numbers them with int32
LEAF, MISSING_RIGHT, MISSING_LEFT = range(3)


class Levels(NamedTuple):
    base_margin: Array  # float64 [output]
    sizes: Array  # int32 [tree]: its nodes
    kinds: Array  # uint8 [node]: LEAF, MISSING_RIGHT or MISSING_LEFT
    values: Array  # float64 [node]
    covers: Array  # float64 [node]
    features: Array  # int32 [split]
    thresholds: Array  # float64 [split]
    gains: Array  # float64 [split]
    set_starts: Array  # int32 [categorical split]
    sets: Array  # uint32 [word]


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def unlink(forest: Forest) -> Levels:
    nodes, is_split = forest.nodes, ~forest.is_leaf
    where = np.flatnonzero(is_split)
    splits = nodes.take(where)
    kinds = np.zeros(len(nodes), np.uint8)
    kinds[where] = MISSING_RIGHT + splits["missing_left"]
    return Levels(
        base_margin=forest.base_margin,
        sizes=np.diff(forest.starts),
        kinds=kinds,
        values=nodes["value"],
        covers=forest.covers,
        features=splits["feature"],
        thresholds=splits["threshold"],
        gains=forest.gains.take(where),
        set_starts=splits["set"][splits["set"] >= 0],
        sets=forest.sets,
    )


def link(levels: Levels, n_features: int, n_categories: dict[int, int]) -> Forest:
    """A forest that compiled code may trust, or a ValueError that says what is wrong."""
    _check_nodes(levels)
    where = np.flatnonzero(levels.kinds != LEAF)
    _check_splits(levels, len(where), n_features)
    starts = starts_of(levels.sizes)
    first_splits = np.searchsorted(where, starts)
    n_splits = np.diff(first_splits)
    require((levels.sizes == 2 * n_splits + 1).all(), "a tree has too many or too few children")

    places = _places(starts)
    lefts = 2 * _places(first_splits) + 1
    require((lefts > places[where]).all(), "a node is its own ancestor")

    # A leaf's fields, and then the splits'.
    nodes, gains = ForestNode.zeros(len(places)), np.zeros(len(places))
    nodes["threshold"], nodes["left"], nodes["set"] = np.nan, places, -1
    nodes["value"], nodes["missing_left"] = levels.values, levels.kinds != MISSING_RIGHT
    nodes["threshold"][where], nodes["left"][where] = levels.thresholds, lefts
    nodes["feature"][where], gains[where] = levels.features, levels.gains
    nodes["set"][where[_find_sets(levels, n_categories)]] = levels.set_starts
    depths = _find_depths(where, starts, first_splits)
    base_margin, sets, covers = (  # writable, or Numba would compile its loops a second time
        np.array(array) for array in (levels.base_margin, levels.sets, levels.covers)
    )
    return Forest(base_margin, starts, depths, nodes, sets, gains, covers)


def turn(forest: Forest, is_turned: Array, n_features: int, n_categories: dict[int, int]) -> Forest:
    """The same predictions, where the children of some categorical splits have changed places."""
    nodes, sets, n_words = forest.nodes.copy(), [], 0
    nodes["missing_left"][is_turned] ^= 1
    for feature, firsts, splits, places in distinct_sets(forest):
        uses, places = np.unique(2 * places + is_turned[splits], return_inverse=True)
        words = words_of(forest.sets, firsts[uses // 2], n_categories[feature])
        sets.append(np.where(uses[:, None] % 2, ~words, words).reshape(-1))
        nodes["set"][splits], n_words = n_words + places * words.shape[1], n_words + words.size

    roots = np.repeat(forest.starts[:-1], np.diff(forest.starts))  # [node]
    levels, is_split = [forest.starts[:-1]], ~forest.is_leaf
    while len(splits := levels[-1][is_split[levels[-1]]]):
        sides = np.column_stack((is_turned[splits], ~is_turned[splits]))
        levels.append(((roots[splits] + nodes["left"][splits])[:, None] + sides).reshape(-1))
    order = np.concatenate(levels)
    order = order[np.argsort(roots[order], kind="stable")]
    moved = forest._replace(
        nodes=nodes[order],
        sets=np.concatenate(sets),
        gains=forest.gains[order],
        covers=forest.covers[order],
    )
    return link(unlink(moved), n_features, n_categories)


def _places(starts: Array) -> Array:
    """Each item's number within its run."""
    firsts = np.repeat(starts[:-1].astype(np.int32), np.diff(starts))
    return np.arange(starts[-1], dtype=np.int32) - firsts


def _check_nodes(levels: Levels) -> None:
    n_nodes = len(levels.kinds)
    require(max(n_nodes, len(levels.sets)) <= MAX_NODES, f"it has over {MAX_NODES:,} nodes")
    require((levels.sizes > 0).all(), "a tree has no nodes")
    counts = (levels.sizes.sum(dtype=np.int64), len(levels.values), len(levels.covers))
    require(set(counts) == {n_nodes}, "its arrays differ in their number of nodes")
    require(levels.kinds.max(initial=0) <= MISSING_LEFT, "a node is of no known kind")
    require(np.isfinite(levels.base_margin).all(), "the base margin is not finite")
    require(np.isfinite(levels.values).all(), "a node's value is not finite")
    low, high = levels.covers.min(initial=0), levels.covers.max(initial=0)
    require(low == 0 and high < np.inf, "a cover is negative or not finite")


def _check_splits(levels: Levels, n_splits: int, n_features: int) -> None:
    counts = {len(levels.features), len(levels.thresholds), len(levels.gains)}
    require(counts == {n_splits}, "its arrays differ in their number of splits")
    low, high = levels.features.min(initial=0), levels.features.max(initial=0)
    require(low == 0 and high < n_features, f"a split's feature is not among the {n_features}")
    require(not np.isnan(levels.thresholds).any(), "a threshold is NaN")
    require(not np.isnan(levels.gains).any(), "a gain is NaN")  # huge labels make one infinite


def _find_sets(levels: Levels, n_categories: dict[int, int]) -> Array:
    """The splits on categorical features, each of which must have a whole set."""
    features, counts = np.array(sorted(n_categories.items()), np.int64).reshape(-1, 2).T
    splits = np.flatnonzero(np.isin(levels.features, features))
    firsts = levels.set_starts
    require(len(splits) == len(firsts), "the sets do not match the categorical splits")
    ends = firsts + counts[np.searchsorted(features, levels.features[splits])] // 32 + 1
    require(((firsts >= 0) & (ends <= len(levels.sets))).all(), "a set is out of range")
    require(not levels.thresholds[splits].any(), "a categorical split has a threshold")
    agrees = (levels.sets[firsts] & 1) + MISSING_RIGHT == levels.kinds[levels.kinds != LEAF][splits]
    require(agrees.all(), "a split and its set send missing values different ways")
    return splits


def _find_depths(splits: Array, starts: Array, first_splits: Array) -> Array:
    """A level ends with the children of all the splits above it."""
    depths, sizes = np.zeros(len(starts) - 1, np.int32), np.diff(starts)
    trees, ends = np.arange(len(depths)), np.ones(len(depths), np.int64)
    while (deeper := ends < sizes[trees]).any():
        trees, ends = trees[deeper], ends[deeper]
        depths[trees] += 1
        ends = 2 * (np.searchsorted(splits, starts[trees] + ends) - first_splits[trees]) + 1
    return depths
