"""A trained forest, as flat arrays."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuboost.arrays import Array, starts_of
from gpuboost.formulas.records import Int32, Record


class ForestNode(Record):
    """A value goes right if it is at least `threshold`, or if its category is not in the set.

    A leaf is its own left child, with a NaN threshold and missing values going left, so every
    row that reaches it stays there. A walk then takes a fixed number of steps without a branch.
    """

    threshold: float  # 0 under a categorical split
    value: float  # what the node adds to the margin, if it is a leaf
    feature: Int32
    left: Int32  # counted from the tree's root; the right child follows it
    missing_left: Int32
    set: Int32  # the first word of its set of categories, or -1


class Forest(NamedTuple):
    """Tree `t` adds to output `t % outputs`."""

    base_margin: Array  # float64 [output]
    starts: Array  # int64 [tree + 1]: each tree's root
    depths: Array  # int32 [tree]
    nodes: Array  # ForestNode [node], level by level within a tree
    sets: Array  # uint32 [word]: in a set, bit 0 is for missing and bit c + 1 for category c
    gains: Array  # float64 [node]; 0 in a leaf
    covers: Array  # float64 [node]: the sum of the training rows' hessians

    @property
    def is_leaf(self) -> Array:
        return np.asarray(np.isnan(self.nodes["threshold"]))


def concatenate(first: Forest, second: Forest) -> Forest:
    """The trees of both forests, on the first one's base margin."""
    later = second.nodes.copy()
    later["set"][later["set"] >= 0] += len(first.sets)
    return Forest(
        first.base_margin,
        np.append(first.starts[:-1], second.starts + first.starts[-1]),
        np.append(first.depths, second.depths),
        np.concatenate((first.nodes, later), dtype=ForestNode.dtype()),
        np.append(first.sets, second.sets),
        np.append(first.gains, second.gains),
        np.append(first.covers, second.covers),
    )


def take_trees(forest: Forest, trees: Array) -> Forest:
    """The trees with these numbers. The sets stay as they are."""
    sizes = np.diff(forest.starts)[trees]
    starts = starts_of(sizes)
    nodes = np.arange(starts[-1]) + np.repeat(forest.starts[trees] - starts[:-1], sizes)
    return forest._replace(
        starts=starts,
        depths=forest.depths[trees],
        nodes=forest.nodes[nodes],
        gains=forest.gains[nodes],
        covers=forest.covers[nodes],
    )


def cut_trees(forest: Forest, first: int, end: int) -> Forest:
    """Consecutive trees, without the sets that training appended for the later ones."""
    earlier, later = np.split(forest.nodes["set"], [forest.starts[end]])
    n_words = later[later > earlier.max(initial=-1)].min(initial=len(forest.sets))
    return take_trees(forest, np.arange(first, end))._replace(sets=forest.sets[:n_words])


def members(sets: Array, first: int, n_categories: int) -> Array:
    """bool [1 + category]: what the set that starts at this word sends left, missing first."""
    words = sets[first : first + n_categories // 32 + 1].astype("<u4").view(np.uint8)
    return np.unpackbits(words, count=n_categories + 1, bitorder="little").view(np.bool_)


def words_of(sets: Array, firsts: Array, n_categories: int) -> Array:
    """uint32 [set, word]: the sets that start at these words, with their spare bits cleared."""
    words: Array = sets[firsts[:, None] + np.arange(n_categories // 32 + 1)]
    words[:, -1] &= np.uint32((2 << n_categories % 32) - 1)
    return words


def distinct_sets(forest: Forest) -> Iterator[tuple[int, Array, Array, Array]]:
    """Each categorical feature, its sets' first words, its splits, and which set each one has."""
    splits = np.flatnonzero(forest.nodes["set"] >= 0)
    splits = splits[np.argsort(forest.nodes["feature"][splits], kind="stable")]
    features, starts = np.unique(forest.nodes["feature"][splits], return_index=True)
    for feature, own in zip(features.tolist(), np.split(splits, starts)[1:], strict=True):
        firsts, places = np.unique(forest.nodes["set"][own], return_inverse=True)
        yield feature, firsts, own, places


def with_more_categories(forest: Forest, before: dict[int, int], after: dict[int, int]) -> Forest:
    """Widen the sets from one count of each feature's categories to another. The new ones go the
    way of missing values, as they did while they were unknown. Shared sets stay shared."""
    if before == after:
        return forest
    nodes, sets, n_words = forest.nodes.copy(), [np.empty(0, np.uint32)], 0
    for feature, firsts, splits, places in distinct_sets(forest):
        old, new = before[feature] // 32 + 1, after[feature] // 32 + 1
        words = np.zeros((len(firsts), new), np.uint32)
        words[:, :old] = words_of(forest.sets, firsts, before[feature])
        added = np.packbits(np.arange(32 * new) > before[feature], bitorder="little").view("<u4")
        sets.append(np.where(words[:, :1] & 1, words | added, words & ~added).reshape(-1))
        nodes["set"][splits], n_words = n_words + places * new, n_words + words.size
    return forest._replace(nodes=nodes, sets=np.concatenate(sets))


def fingerprint(forest: Forest, n_categories: dict[int, int], context: str) -> str:
    """A SHA-256 of everything in the forest that decides a prediction, and of `context`.

    A set counts by its members, wherever it is stored and whichever splits share it.
    """
    nodes, is_leaf = forest.nodes, forest.is_leaf
    sizes = f"{context} {len(forest.base_margin)} {len(forest.depths)} "
    digest = hashlib.sha256(sizes.encode())
    fields = (nodes[name] for name in ("feature", "left", "missing_left"))
    for array in (forest.starts, *fields):
        digest.update(array.astype("<i8").data)
    for array in (forest.base_margin, np.where(is_leaf, nodes["value"], nodes["threshold"])):
        digest.update(array.astype("<f8").data)
    for feature, firsts, _, places in distinct_sets(forest):
        words = words_of(forest.sets, firsts, n_categories[feature]).astype("<u4")
        hashes = np.array([hashlib.sha256(own.tobytes()).digest() for own in words], "S32")
        digest.update(hashes[places].tobytes())
    return digest.hexdigest()
