"""Walk a table down a forest.

A thread takes a block of rows, whose keys fit its L2 cache, and walks it down a group of trees at
a time, so that a tile of keys stays in L1.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuboost.arrays import Array, aligned_zeros, read_only, starts_of
from gpuboost.backends.cpu.predict_narrow import Gaps, narrow
from gpuboost.backends.cpu.predict_tiles import find_leaves, key_of
from gpuboost.backends.cpu.predict_top import TILE_ROWS
from gpuboost.calls import claim
from gpuboost.data.chunks import host_chunks
from gpuboost.data.sparse import Compressed, Features, SparseTable
from gpuboost.formulas.primitives import formula
from gpuboost.jit import loop, signed, step, unsigned
from gpuboost.model.compact import CompactForest, key_type
from gpuboost.objectives.links import apply_link
from gpuboost.objectives.point import Link
from gpuboost.threads import Pool

BLOCK_BYTES = 1 << 18
GROUP_NODES = 8192
SLICE_WORK = 1e8  # the nanoseconds that a thread stays in compiled code, where Ctrl-C must wait
_ROOM_APART = 1024  # elements, so that no prefetcher takes another thread's lines


class _Results(NamedTuple):
    """One of the two has no columns."""

    margins: Array  # float64 [row, output], added to
    leaves: Array  # int32 [row, tree]


class _Room(NamedTuple):
    tiles: Array  # keys [thread, tile, slot * TILE_ROWS + row]
    values: Array  # [thread, row of a tile]
    exact: Array  # float64 [thread, row of a tile]
    at: Array  # uint32 [thread, row of a tile]


class Walk(NamedTuple):
    forest: CompactForest
    tops: Array  # see plan_tops
    gaps: Gaps | None  # for a dense float64 table and a float32 forest


def walk_table(walk: Walk, table: Features, out: Array, link: Link, pool: Pool) -> None:
    """Add to `out` and link it, if it holds float64 margins, or fill it with int32 leaves."""
    for first, chunk in host_chunks(table, pool):
        if len(chunk):
            _walk_chunk(walk, chunk, out[first : first + len(chunk)], link, pool)


def _walk_chunk(walk: Walk, table: Any, out: Array, link: Link, pool: Pool) -> None:
    forest, tops, gaps = walk
    n_rows, steps = len(table), int(forest.trees["depth"].sum()) + len(forest.trees)
    row_work = steps // 2 + table.size // n_rows + 1
    threads = pool.threads_for(n_rows * row_work)
    slice_rows = threads * max(int(SLICE_WORK / row_work), TILE_ROWS)
    sparse = _sparse_of(table, forest.slots) if isinstance(table, SparseTable) else None
    dtype = np.dtype(np.float32) if gaps else table.dtype
    room = _make_room(len(forest.slots), dtype, min(n_rows, slice_rows), threads)
    if sparse:
        _fill(forest.slots, sparse.absent, room.tiles.reshape(-1, len(forest.slots), TILE_ROWS))

    for first in range(0, n_rows, slice_rows):
        part = out[first : first + slice_rows]
        if out.dtype == np.float64:
            results = _Results(part, np.empty((len(part), 0), np.int32))
        else:
            results = _Results(np.empty((len(part), 0)), part)
        work, common = len(part) * row_work, (forest, tops, results, room)
        if sparse:
            pool.run(work, _walk_sparse, sparse, first, *common)
        else:
            rows = read_only(table[first : first + slice_rows])
            pool.run(work, _walk_dense, rows, gaps, *common)
        apply_link(link, part)


def _make_room(n_slots: int, dtype: np.dtype[Any], n_rows: int, threads: int) -> _Room:
    key, blocks = np.dtype(key_type(dtype)), 4 * threads if threads > 1 else 1
    fitting = BLOCK_BYTES // (n_slots * TILE_ROWS * key.itemsize)
    n_tiles = max(min(fitting, -(-n_rows // (blocks * TILE_ROWS))), 1)
    tiles = aligned_zeros((threads, n_tiles, n_slots * TILE_ROWS), key)
    dtypes = (dtype, np.float64, np.uint32)
    return _Room(tiles, *(aligned_zeros((threads, _ROOM_APART), each) for each in dtypes))


@step
def _groups(trees: Array) -> Iterator[tuple[int, int]]:
    first = 0
    for stop in range(1, len(trees) + 1):
        if stop == len(trees) or trees[stop].root - trees[first].root >= GROUP_NODES:
            yield first, stop
            first = stop


@step
def _walk_block(
    forest: CompactForest, tops: Array, results: _Results, start: int, tiles: Array, at: Array
) -> None:
    margins, leaves = results.margins[start:], results.leaves[start:]
    n_rows, n_outputs = min(len(margins), len(tiles) * TILE_ROWS), margins.shape[1]
    for first, stop in _groups(forest.trees):
        first_output = first % max(n_outputs, 1)
        for row in range(0, n_rows, TILE_ROWS):
            tile, count = tiles[row // TILE_ROWS], min(n_rows - row, TILE_ROWS)
            output = first_output
            for number in range(first, stop):
                tree = forest.trees[number]
                find_leaves(tree, forest.nodes[tree.root :], forest.sets, tops[number], tile, at)
                if n_outputs:
                    values, sums = forest.values[tree.root :], margins[row:, output]
                    for i in range(count):
                        sums[i] += values[at[i]]
                    output = output + 1 if output + 1 < n_outputs else 0
                else:
                    found = leaves[row:, number]
                    for i in range(count):
                        found[i] = at[i]


@formula
def _read_tile(
    rows: Array, slots: Array, gaps: Gaps | None, tile: Array, room: _Room, thread: int
) -> None:
    """A feature's values are put side by side first, so that making their keys vectorises."""
    count, last_feature = min(len(rows), TILE_ROWS), -1
    exact, values, shifts = room.exact[thread, :count], room.values[thread], room.at[thread]
    for slot in range(len(slots)):
        feature, kind, keys = slots[slot] >> 2, slots[slot] & 3, tile[slot * TILE_ROWS :]
        if feature != last_feature:
            column, last_feature = rows[:, feature], feature
            if gaps is None:
                for i in range(count):
                    values[i] = column[i]
            else:
                for i in range(count):
                    exact[i] = column[i]
                narrow(gaps, feature, exact, values, shifts)
        for i in range(count):
            keys[i] = key_of(values[i], kind) + (0 if gaps is None else signed(shifts[i]))
        for i in range(count, TILE_ROWS):  # whole tiles are walked, so every key must be a real one
            keys[i] = keys[0]


@loop
def _walk_dense(
    thread: int,
    tasks: Array,
    table: Array,
    gaps: Gaps | None,
    forest: CompactForest,
    tops: Array,
    results: _Results,
    room: _Room,
) -> None:
    tiles, at = room.tiles[thread], room.at[thread]
    for start in claim(tasks, len(table), len(tiles) * TILE_ROWS):
        for tile in range(len(tiles)):
            rows = table[start + tile * TILE_ROWS :]
            _read_tile(rows, forest.slots, gaps, tiles[tile], room, thread)
        _walk_block(forest, tops, results, start, tiles, at)


class _Sparse(NamedTuple):
    rows: Compressed
    first_slots: Array  # int32 [feature + 1]
    absent: Any  # of the values' type


def _sparse_of(table: SparseTable, slots: Array) -> _Sparse:
    first_slots = starts_of(np.bincount(slots >> 2, minlength=table.shape[1])).astype(np.int32)
    return _Sparse(table.rows, first_slots, table.dtype.type(table.absent))


@loop
def _fill(slots: Array, value: float, tiles: Array) -> None:
    for tile in range(len(tiles)):
        for slot in range(len(slots)):
            key = key_of(value, slots[slot] & 3)
            for row in range(TILE_ROWS):
                tiles[tile, slot, row] = key


@formula
def _write_entries(
    sparse: _Sparse, first: int, count: int, slots: Array, tiles: Array, erases: bool
) -> None:
    starts, indices, values = sparse.rows
    for row in range(count):
        keys = tiles[row // TILE_ROWS][row % TILE_ROWS :]
        for entry in range(unsigned(starts[first + row]), unsigned(starts[first + row + 1])):
            bounds = sparse.first_slots[unsigned(indices[entry]) :]
            value = sparse.absent if erases else values[entry]
            for slot in range(unsigned(bounds[0]), unsigned(bounds[1])):
                keys[slot * unsigned(TILE_ROWS)] = key_of(value, slots[slot] & 3)


@loop
def _walk_sparse(
    thread: int,
    tasks: Array,
    sparse: _Sparse,
    first_row: int,
    forest: CompactForest,
    tops: Array,
    results: _Results,
    room: _Room,
) -> None:
    """A block's stored entries are written over the keys of absent ones, and then taken out."""
    tiles, n_rows = room.tiles[thread], len(results.margins)
    for start in claim(tasks, n_rows, len(tiles) * TILE_ROWS):
        count = min(n_rows - start, len(tiles) * TILE_ROWS)
        _write_entries(sparse, first_row + start, count, forest.slots, tiles, False)
        _walk_block(forest, tops, results, start, tiles, room.at[thread])
        _write_entries(sparse, first_row + start, count, forest.slots, tiles, True)
