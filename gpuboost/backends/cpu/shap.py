"""SHAP values and interaction values on the CPU.

A thread takes a block of a few vectors of rows, and makes each sweep for all of them in turn, while
the tree is in the cache and its branches are predicted.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.arrays import Array, aligned_zeros
from gpuboost.backends.cpu.shap_sweep import FRAME, sweep_tree
from gpuboost.calls import claim
from gpuboost.data.sparse import Features, SparseTable
from gpuboost.explain.plan import Plan
from gpuboost.formulas.lanes import LANES
from gpuboost.jit import loop, step
from gpuboost.resources import check_host_memory
from gpuboost.threads import Pool

_BLOCK_VECTORS = 16
_BLOCK_SUMS = 1 << 17  # about what a core's cache holds
_BATCH_WORK = 200_000_000  # nanoseconds of each thread, after which Ctrl-C is noticed
_BATCH_CELLS = 1 << 22
_THREADED_WORK = 1_000_000  # less takes about as long as starting threads


class _Room(NamedTuple):
    values: Array  # [thread, vector, column, lane]
    sums: Array  # [thread, vector, slot, lane]
    stacks: Array  # [thread, place, lane]


def add_shap(plan: Plan, features: Features, result: Array, pool: Pool) -> None:
    """Fill in the features' parts of `result`, which starts as zeros.

    It is [row, output, feature + 1], or for interactions [row, output, feature + 1, feature + 1].
    """
    interactions, n_rows, n_columns = result.ndim == 4, len(features), len(plan.used)
    row_work, n_slots = plan.row_work(interactions), plan.count_slots(interactions)
    n_vectors, work = -(-n_rows // LANES), n_rows * row_work
    threads = min(pool.threads_for(work), n_vectors) if work > _THREADED_WORK else 1
    vectors = max(min(_BATCH_WORK // row_work, _BATCH_CELLS // n_columns // threads) // LANES, 1)
    block = min(_BLOCK_VECTORS, _BLOCK_SUMS // (n_slots * LANES), n_vectors // (4 * threads))
    block = max(min(block, vectors // 4), 1)
    check_host_memory(result.nbytes + 8 * threads * block * n_slots * LANES, "explaining")
    room = _Room(
        aligned_zeros((threads, block, n_columns, LANES), np.float64),
        aligned_zeros((threads, block, n_slots, LANES), np.float64),
        aligned_zeros((threads, (plan.n_levels + 1) * FRAME, LANES), np.float64),
    )
    sections, batch_rows = plan.sections(interactions), vectors // block * block * LANES * threads
    squares = result if interactions else result.reshape(*result.shape[:2], 1, result.shape[2])
    for start in range(0, n_rows, batch_rows):
        rows = slice(start, start + batch_rows)
        values = dense_columns(features[rows], plan.used)
        arguments = (plan, sections, values, squares[rows], room, interactions or None)
        pool.run(work if threads > 1 else 0, _explain_rows, *arguments)


def dense_columns(features: Features, used: Array | slice) -> Array:
    """A new float64 [row, column] of these features."""
    if not isinstance(features, SparseTable):
        return np.array(np.asarray(features)[:, used], np.float64, order="C")
    entries = features.matrix[:, used].tocoo()
    values = np.full(entries.shape, features.absent, np.float64)
    values[entries.coords] = entries.data
    return values


@loop
def _explain_rows(
    thread: int,
    tasks: Array,
    plan: Plan,
    sections: Array,
    table: Array,
    result: Array,
    room: _Room,
    interactions: bool | None,
) -> None:
    """`result` has four axes. Without interactions the third has one element."""
    if thread >= len(room.stacks):
        return
    values, sums, stack = room.values[thread], room.sums[thread], room.stacks[thread]
    for start in claim(tasks, len(table), len(values) * LANES):
        n_rows = min(len(table) - start, len(values) * LANES)
        for row in range(n_rows):
            for column in range(table.shape[1]):
                values[row // LANES, column, row % LANES] = table[start + row, column]
        for output in range(len(sections)):
            for section in range(sections.shape[1] - 1):
                for sweep in range(sections[output, section], sections[output, section + 1]):
                    for i in range((n_rows + LANES - 1) // LANES):
                        sweep_tree(plan, sweep, values[i], stack, sums[i], interactions)
                for row in range(n_rows):
                    _flush(sums[row // LANES], row % LANES, plan.used, result[start + row, output])
            if interactions is not None:
                for row in range(n_rows):
                    _complete(plan.used, result[start + row, output])


@step
def _flush(sums: Array, lane: int, used: Array, square: Array) -> None:
    """Move a row's sums to its result: to the only line, or else to the lower triangle."""
    slot = 0
    for i in range(len(used) if len(square) > 1 else 1):
        line = square[used[i] if len(square) > 1 else 0]
        for j in range(i + 1 if len(square) > 1 else len(used)):
            line[np.uint32(used[j])] += sums[slot, lane]
            sums[slot, lane] = 0.0
            slot += 1


@step
def _complete(used: Array, square: Array) -> None:
    """Mirror the triangle, and leave on the diagonal what a feature shares with no other."""
    for i in used:
        shared = 0.0
        for j in used:
            if j != i:
                square[i, j] = square[i, j] if j < i else square[j, i]
                shared += square[i, j]
        square[i, i] -= shared
