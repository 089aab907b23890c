"""Decide which of a level's histograms are built, subtracted, pooled and kept."""

from typing import NamedTuple

from gpuboost.arrays import Array
from gpuboost.backends.cpu.state import (
    BUILT_ROWS,
    DEPTH,
    JOBS,
    LEVEL_NODES,
    PIECES,
    SEARCHES,
    Trees,
    Work,
)
from gpuboost.calls import claim_all
from gpuboost.jit import loop
from gpuboost.tree.records import NONE, Settings
from gpuboost.tree.scoring import can_split
from gpuboost.tree.splitting import enter_level, plan_child, start_root


class Limits(NamedTuple):
    keep_rows: int  # a node with this many rows keeps its histogram
    n_slots: int
    pool_rows: int  # a job with more rows than this is shared among threads
    piece_rows: int  # about how many rows of it each takes
    n_shards: int


@loop
def plan_histograms(
    thread: int,
    tasks: Array,
    trees: Trees,
    work: Work,
    roots: Array,
    left_rows: Array,
    limits: Limits,
    settings: Settings,
) -> None:
    """Also zero `roots` and `left_rows` for their next sums."""
    if not claim_all(tasks):
        return
    nodes, level, depth = trees.nodes, trees.level[0], work.counts[DEPTH]
    enter_level(level, depth, len(roots))
    n_slots = limits.n_slots if depth + 1 < settings.max_depth else 0
    jobs = pools = pieces = slots = rows = searches = 0
    for index in range(level.first, level.children):
        node, sibling = nodes[index], NONE
        if depth == 0:
            scale = trees.scales[index]
            start_root(node, index, roots[index, 0], roots[index, 1], roots[index, 2], scale)
            roots[index, 0] = roots[index, 1] = roots[index, 2] = 0
            splits = built = can_split(node.rows, node.h, scale)
        else:
            parent = nodes[node.parent]
            is_left = index == parent.left
            went_left = left_rows[node.parent - level.parents]
            splits, built, subtracts = plan_child(
                node, is_left, parent, went_left, trees.scales[node.output]
            )
            if subtracts:
                sibling = index + 1 if is_left else index - 1
        searches += splits
        if splits and node.rows >= limits.keep_rows and slots < n_slots:
            node.slot = slots
            slots += 1
        if not built:
            continue

        job = work.jobs[jobs]
        job.node, job.sibling, job.pool = index, sibling, NONE
        if node.rows > limits.pool_rows:
            job.pool = pools
            pools += 1
            parts = min(node.rows // limits.piece_rows + 1, limits.n_shards)
            for part in range(parts):
                piece = work.pieces[pieces + part]
                piece[0] = jobs
                piece[1] = limits.n_shards * part // parts
                piece[2] = limits.n_shards * (part + 1) // parts
            pieces += parts
        jobs += 1
        rows += node.rows
    counts = work.counts
    counts[JOBS], counts[PIECES], counts[BUILT_ROWS] = jobs, pieces, rows
    counts[LEVEL_NODES], counts[SEARCHES] = level.children - level.first, searches
    for i in range(counts[LEVEL_NODES]):
        left_rows[i] = 0
