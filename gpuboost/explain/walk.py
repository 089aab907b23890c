"""A forest as a list of depth-first moves, which every row makes in the same order."""

from typing import NamedTuple

import numpy as np

from gpuboost.arrays import Array
from gpuboost.formulas.records import Int32, Record
from gpuboost.jit import loop, signed, step
from gpuboost.model.forest import Forest

# A move is split << KIND_BITS | kind. The first two kinds arrive at a split from above.
DOWN = 0  # go on to the first child
TWIG = 1  # both children are leaves: finish the split at once
ACROSS = 2  # go from the first child to the second
UP_ONE = 3  # finish a split whose second child is a leaf
UP_TWO = 4  # finish a split with two splits below it
KIND_BITS = 3
KIND_MASK = (1 << KIND_BITS) - 1


class Split(Record):
    """Its first child is the left one, unless that is a leaf and the right one is not."""

    threshold: float
    share: float  # the first child's part of the cover
    first_value: float  # if that child is a leaf
    second_value: float
    column: Int32  # its feature's place among those that the forest uses
    set: Int32
    missing_left: Int32
    is_swapped: Int32  # whether the right child is the first
    level: Int32
    parent: Int32  # or -1
    earlier_level: Int32  # of the nearest split above on the same feature, or -1
    earlier_side: Int32  # the side of that split on which this one is


class Path(Record):
    """The way from the root to a split."""

    share: float  # of the root's cover
    own_share: float  # the same, counting only the splits on this split's feature
    n_features: Int32  # distinct ones, with this split's
    side: Int32  # of the parent
    second_child: Int32  # a node, or -1 for a leaf


class Walk(NamedTuple):
    splits: Array  # Split [split]
    paths: Array  # Path [split]
    moves: Array  # int32 [move]
    split_starts: Array  # int64 [tree + 1]
    move_starts: Array  # int64 [tree + 1]
    n_features: Array  # int64 [tree]: the most on one path
    means: Array  # float64 [output]: the sum of its trees' leaves, each weighted by its share


def walk_forest(forest: Forest, used: Array) -> Walk:
    """`used` has the features that the forest splits on, in order."""
    n_trees, n_splits = len(forest.depths), int(np.count_nonzero(~forest.is_leaf))
    walk = Walk(
        Split.zeros(n_splits),
        Path.zeros(n_splits),
        np.zeros(3 * n_splits, np.int32),
        np.zeros(n_trees + 1, np.int64),
        np.zeros(n_trees + 1, np.int64),
        np.zeros(n_trees, np.int64),
        np.zeros(len(forest.base_margin)),
    )
    arrays = (np.require(a, None, ["C", "W"]) for a in (forest.starts, forest.nodes, forest.covers))
    _walk_trees(walk, *arrays)
    walk.splits["column"] = np.searchsorted(used, walk.splits["column"])
    return walk._replace(moves=walk.moves[: walk.move_starts[-1]].copy())


@loop
def _walk_trees(walk: Walk, starts: Array, all_nodes: Array, all_covers: Array) -> None:
    n_splits, n_moves = signed(0), signed(0)
    for tree in range(len(starts) - 1):
        nodes, covers = all_nodes[starts[tree] :], all_covers[starts[tree] :]
        node, parent, side = signed(0), signed(-1), signed(0)
        mean = 0.0
        if nodes[0].left == 0:
            node, mean = -1, nodes[0].value
        while node >= 0:
            index, n_splits = n_splits, n_splits + 1
            split, path = walk.splits[index], walk.paths[index]
            split.parent, path.side = parent, side
            node = _copy_split(nodes, covers, node, split, path)
            _trace_path(walk.splits, walk.paths, split, path)
            mean += path.share * split.share * split.first_value
            mean += path.share * (1.0 - split.share) * split.second_value
            walk.n_features[tree] = max(walk.n_features[tree], path.n_features)
            walk.moves[n_moves] = index << KIND_BITS | (DOWN if node >= 0 else TWIG)
            n_moves += 1
            if node >= 0:
                parent, side = index, 0
            while node < 0 and parent >= 0:
                above = walk.paths[parent]
                if side == 0 and above.second_child >= 0:
                    walk.moves[n_moves] = parent << KIND_BITS | ACROSS
                    node, side = above.second_child, 1
                else:
                    walk.moves[n_moves] = parent << KIND_BITS | UP_ONE + side
                    parent, side = walk.splits[parent].parent, above.side
                n_moves += 1
        walk.split_starts[tree + 1], walk.move_starts[tree + 1] = n_splits, n_moves
        walk.means[tree % len(walk.means)] += mean


@step
def _copy_split(nodes: Array, covers: Array, index: int, split: Split, path: Path) -> int:
    """Returns the first child, or -1 for a leaf."""
    node = nodes[index]
    split.threshold, split.set, split.column = node.threshold, node.set, node.feature
    split.missing_left, left = node.missing_left, signed(node.left)
    split.is_swapped = nodes[left].left == left and nodes[left + 1].left != left + 1
    first, second = left + split.is_swapped, left + 1 - split.is_swapped
    cover = covers[first] + covers[second]
    split.share = covers[first] / cover if cover > 0 else 0.5
    if nodes[second].left == second:
        split.second_value, second = nodes[second].value, -1
    if nodes[first].left == first:
        split.first_value, first = nodes[first].value, -1
    path.second_child = second
    return signed(first)


@step
def _trace_path(splits: Array, paths: Array, split: Split, path: Path) -> None:
    path.share, path.own_share, path.n_features, split.earlier_level = 1.0, 1.0, 1, -1
    above, side = split.parent, path.side
    if above >= 0:
        split.level, path.n_features = splits[above].level + 1, paths[above].n_features + 1
        path.share = paths[above].share * abs(side - splits[above].share)
    while above >= 0 and splits[above].column != split.column:
        above, side = splits[above].parent, paths[above].side
    if above >= 0:
        split.earlier_level, split.earlier_side = splits[above].level, side
        path.own_share = paths[above].own_share * abs(side - splits[above].share)
        path.n_features -= 1
