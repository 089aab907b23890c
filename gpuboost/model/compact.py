"""A forest in the form that both back ends predict with.

A row is first turned into integer keys, one for each *slot*. A slot is a feature together with
the way that its splits read it, so a missing value can be given the lowest or the highest key. A
step down a tree is then one comparison: `left + (keys[slot] >= threshold)`.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from gpuboost.arrays import Array
from gpuboost.formulas.records import Int32, Record
from gpuboost.model.forest import Forest
from gpuboost.model.keys import threshold_keys

MISSING_LEFT, MISSING_RIGHT, CATEGORY = range(3)
# Keys are unsigned: a number's is its `order_key` plus half of the range. No number has a key up to
# CODES, or one of the two highest. A category's key is its code, that of a missing value that goes
# left is CODES, and that of one that goes right is the second highest.
CODES = 1 << 22

UInt16 = Annotated[int, np.uint16]
UInt32 = Annotated[int, np.uint32]


class SmallNode(Record):
    """A leaf is its own left child, and no key reaches its threshold."""

    threshold: UInt32  # or the first word of its set
    slot: UInt16
    left: UInt16  # counted from the tree's root


class LargeNode(Record):
    """For float64 features, and for more slots or nodes than a SmallNode can number."""

    threshold: np.uint64
    slot: UInt32
    left: UInt32


class Outline(Record):
    root: int
    depth: Int32
    has_sets: Int32


class CompactForest(NamedTuple):
    slots: Array  # int32 [slot]: feature << 2 | kind, increasing
    trees: Array  # Outline [tree]
    nodes: Array  # SmallNode or LargeNode [node]
    values: Array  # float64 [node]
    sets: Array  # uint32 [word], never empty


def compact(forest: Forest, dtype: np.dtype[Any]) -> CompactForest:
    """The forest for features of type `dtype`, which is float32 or float64."""
    splits = np.flatnonzero(~forest.is_leaf)
    given = forest.nodes.take(splits)
    has_set = given["set"] >= 0
    kinds = np.where(
        has_set, CATEGORY, np.where(given["missing_left"], MISSING_LEFT, MISSING_RIGHT)
    )
    readings = given["feature"].astype(np.intp) << 2 | kinds
    is_used = np.bincount(readings, minlength=1) > 0
    is_used[0] = True  # what leaves read
    slots = np.flatnonzero(is_used).astype(np.int32)

    largest = max(len(slots), np.diff(forest.starts).max(initial=0))
    nodes = (SmallNode if dtype == np.float32 and largest <= 2**16 else LargeNode).zeros(
        len(forest.nodes)
    )
    nodes["left"] = forest.nodes["left"]
    nodes["slot"][splits] = (np.cumsum(is_used) - 1)[readings]
    key, highest = key_type(dtype), np.iinfo(key_type(dtype)).max
    keys = threshold_keys(np.ascontiguousarray(given["threshold"]), dtype)
    nodes["threshold"] = highest
    nodes["threshold"][splits] = np.where(
        has_set, given["set"].astype(key), keys.astype(key) + key(highest // 2 + 1)
    )

    trees = Outline.zeros(len(forest.depths))
    trees["root"], trees["depth"] = forest.starts[:-1], forest.depths
    trees["has_sets"] = np.diff(np.searchsorted(splits[has_set], forest.starts)) > 0
    sets = np.require(forest.sets if len(forest.sets) else [0], np.uint32, ["C", "W"])
    return CompactForest(slots, trees, nodes, forest.nodes["value"].copy(), sets)


def key_type(dtype: np.dtype[Any]) -> type[np.unsignedinteger[Any]]:
    return np.uint32 if dtype.itemsize == 4 else np.uint64
