"""Add up gradient histograms.

A thread's table holds one group of features, and adding a row to a cell is one instruction. Under
one limb, a cell is *packed*: both 32-bit sums in one int64, flushed before it can overflow.
Otherwise it is *wide*: a pair of int64. So are the cells of groups too large to flush often.
"""

from typing import Any

from numba import types
from numba.extending import overload

from gpuboost.arrays import Array
from gpuboost.backends.cpu.bundles import unbundle
from gpuboost.backends.cpu.cells import add_to_cell, add_to_columns, pair_at
from gpuboost.backends.cpu.commons import (
    BLOCK_ROWS,
    LEAST_ROWS,
    ROW_SHIFT,
    TOTAL_CELL,
    add_words,
    complete_commons,
    list_others,
)
from gpuboost.backends.cpu.state import (
    END_JOB,
    FIRST_JOB,
    PIECES,
    Bundles,
    Histograms,
    Places,
    Rows,
    Segments,
    Trees,
    Work,
)
from gpuboost.calls import claim
from gpuboost.formulas.primitives import formula
from gpuboost.jit import atomic_exchange, loop, prefetch, step, unsigned, yield_core
from gpuboost.tree.quantisation import LIMB_BITS, ROWS_PER_FLUSH
from gpuboost.tree.records import NONE, Scale

MAX_PACKED_BINS = 1 << 18
TOUCH_SHIFT = 4
ROWS_AHEAD = 24


@formula
def row_of(entry: int) -> int:
    return unsigned(entry & 0xFFFFFFFF)


@formula
def unpack(cell: int) -> tuple[int, int]:
    return cell >> 32, cell & 0xFFFFFFFF


@formula
def has_wide_cells(scale: Scale, packed: Array) -> bool:
    """`packed` is Histograms.packed."""
    return scale.limbs > 1 or packed.size == 0


@formula
def _row_ahead(entries: Array, i: int, distance: int) -> int:
    """It may lie past the segment, where all entries up to ROWS_AHEAD on hold some row."""
    return row_of(entries[unsigned(i + distance)])


@formula
def _lowest_limb(entry: int) -> tuple[int, int]:
    return entry >> 32 + LIMB_BITS, entry >> 32 & 0xFFFF


@formula
def upper_limbs_of(g: int, h: int, entry: int) -> int:
    """What an entry's own limb leaves of a quantised pair."""
    return g - _lowest_limb(entry)[0] << 32 - LIMB_BITS | h >> LIMB_BITS


def _packed_cell(entries: Array, i: int, upper: Any) -> Any:
    g, h = _lowest_limb(entries[i])
    return g << 32 | h


def _wide_cell(entries: Array, i: int, upper: Any) -> Any:
    prefetch(upper, _row_ahead(entries, i, ROWS_AHEAD))
    (g, h), (g_upper, h_upper) = _lowest_limb(entries[i]), unpack(upper[row_of(entries[i])])
    return g + (g_upper << LIMB_BITS), h + (h_upper << LIMB_BITS)


def _cell_of(entries: Array, i: int, upper: Array | None) -> Any:
    """What an entry adds to a packed cell, or with the rows' `upper` limbs to a wide one."""
    return (_packed_cell if upper is None else _wide_cell)(entries, i, upper)


overload(_cell_of, jit_options={"forceinline": True, "_nrt": False}, strict=False)(
    lambda entries, i, upper: _packed_cell if upper == types.none else _wide_cell
)


@formula
def _prefetch_row(rows: Array, width: int, entries: Array, i: int) -> None:
    ahead = _row_ahead(entries, i, ROWS_AHEAD) * unsigned(width)
    prefetch(rows, ahead)
    prefetch(rows, ahead + unsigned(width - 1))


@step
def _add_bytes(table: Array, rows: Array, n_columns: int, entries: Array, upper: Any) -> None:
    for i in range(-ROWS_AHEAD, min(len(entries) - ROWS_AHEAD, 0)):
        _prefetch_row(rows, rows.shape[1], entries, i)
    for i in range(len(entries)):
        _prefetch_row(rows, rows.shape[1], entries, i)
        add_to_columns(table, rows[row_of(entries[i])], n_columns, _cell_of(entries, i, upper))


@step
def _add_uncommon(
    table: Array,
    rows: Array,
    n_columns: int,
    commons: Array,
    values: Array,
    listed: Array,
    entries: Array,
    upper: Any,
) -> None:
    """As `_add_bytes`, but `complete_commons` must follow."""
    for first in range(0, len(entries), BLOCK_ROWS):
        block, count = entries[first : first + BLOCK_ROWS], 0
        for i in range(len(block)):
            _prefetch_row(rows, rows.shape[1], block, i)
            add_to_cell(values, i, _cell_of(block, i, upper))
            count = list_others(listed, count, rows[row_of(block[i])], commons, n_columns, i)
        for at in range(unsigned(count)):
            cell, row = listed[at] & (1 << ROW_SHIFT) - 1, unsigned(listed[at] >> ROW_SHIFT)
            if upper is None:
                add_to_cell(table, cell, values[row])
            else:
                add_to_cell(table, cell, pair_at(values, row))
        even, odd = add_words(values, 2 * BLOCK_ROWS)
        if upper is None:
            add_to_cell(table, TOTAL_CELL, even + odd)
        else:
            add_to_cell(table, TOTAL_CELL, (even, odd))
        for i in range(2 * BLOCK_ROWS):
            values[i] = 0


@step
def _add_shorts(
    table: Array, rows: Array, cells: Array, features: Array, entries: Array, upper: Any
) -> None:
    width = unsigned(len(cells))
    for i in range(len(entries)):
        _prefetch_row(rows, len(cells), entries, i)
        cell, first = _cell_of(entries, i, upper), row_of(entries[i]) * width
        for column in range(width):
            if features[column] != NONE:
                add_to_cell(table, cells[column] + rows[first + column], cell)


@step
def _add_sparse(
    table: Array,
    touched: Array,
    rows: Rows,
    places: Places,
    group: int,
    entries: Array,
    upper: Any,
) -> None:
    starts, cells = rows.sparse_starts[group:], rows.sparse_cells
    stride, first_cell = unsigned(len(places.starts) - 1), places.offsets[places.starts[group]]
    for i in range(len(entries)):
        prefetch(starts, _row_ahead(entries, i, ROWS_AHEAD) * stride)
        soon = starts[_row_ahead(entries, i, ROWS_AHEAD // 2) * stride]
        prefetch(cells, soon)
        prefetch(cells, soon + 16)
        cell, row = _cell_of(entries, i, upper), row_of(entries[i]) * stride
        for at in range(unsigned(starts[row]), unsigned(starts[row + unsigned(1)])):
            bin = cells[at] - first_cell
            add_to_cell(table, bin, cell)
            if upper is not None and len(touched):
                touched[unsigned(bin >> TOUCH_SHIFT)] = True


@formula
def _byte_group(group: int, places: Places, bundles: Bundles) -> int:
    """A group's number among the byte groups, which come last. It is negative for another."""
    return group + len(bundles.widths) + 1 - len(places.starts)


@formula
def _add_rows(
    table: Array,
    thread: int,
    histograms: Histograms,
    rows: Rows,
    places: Places,
    bundles: Bundles,
    group: int,
    skips: bool,
    entries: Array,
    upper: Any,
) -> None:
    byte_group = _byte_group(group, places, bundles)
    if byte_group >= 0:
        bytes_, n_columns = rows.bytes[byte_group], bundles.widths[byte_group]
        if skips:
            room = bundles.commons[byte_group], histograms.values[thread], histograms.listed[thread]
            _add_uncommon(table, bytes_, n_columns, *room, entries, upper)
        else:
            _add_bytes(table, bytes_, n_columns, entries, upper)
    elif len(rows.sparse_starts):
        _add_sparse(table, histograms.touched[thread], rows, places, group, entries, upper)
    else:
        first, end = places.starts[group], places.starts[group + 1]
        shorts, cells = rows.shorts[first * rows.bytes.shape[1] :], places.cells[first:end]
        _add_shorts(table, shorts, cells, places.features[first:], entries, upper)


@step
def _flush(
    table: Array, words: int, places: Places, group: int, sums: Array, offsets: Array
) -> None:
    """Move a group's cells of 1 or 2 `words` to wide `sums`, where features lie at `offsets`."""
    for position in range(places.starts[group], places.starts[group + 1]):
        size = words * (places.offsets[position + 1] - places.offsets[position])
        cells, pairs = table[words * places.cells[position] :][:size], sums[2 * offsets[position] :]
        if words == 1:
            for bin in range(len(cells)):
                g, h = unpack(cells[bin])
                pairs[2 * bin] += g
                pairs[2 * bin + 1] += h
                cells[bin] = 0
        else:
            for i in range(len(cells)):
                pairs[i] += cells[i]
                cells[i] = 0


@step
def fill_group(
    thread: int,
    histograms: Histograms,
    rows: Rows,
    places: Places,
    bundles: Bundles,
    segments: Segments,
    trees: Trees,
    node: int,
    group: int,
    first_shard: int,
    end_shard: int,
    pool: int,
) -> bool:
    """Add a node's rows in some shards to a pool, or else to one of the thread's tables.

    Returns whether that is the packed one.
    """
    output, bounds = trees.nodes[node].output, segments.bounds[:, node]
    is_wide = has_wide_cells(trees.scales[output], histograms.packed)
    table, words = (histograms.wide[thread], 2) if is_wide else (histograms.packed[thread], 1)
    upper, width = segments.upper_limbs[output], rows.bytes.shape[2]
    byte_group = _byte_group(group, places, bundles)
    skips = byte_group >= 0 and bundles.skips[byte_group] and trees.nodes[node].rows >= LEAST_ROWS

    shard, done, is_first = first_shard, 0, True
    while shard < end_shard:
        room = segments.entries.shape[1] + 1 if is_wide else ROWS_PER_FLUSH
        while shard < end_shard and room:
            start, end = bounds[shard, 0] + done, bounds[shard, 1]
            count = min(end - start, room)
            entries = segments.entries[output, start : start + count]
            if is_wide:
                _add_rows(
                    table, thread, histograms, rows, places, bundles, group, skips, entries, upper
                )
            else:
                _add_rows(
                    table, thread, histograms, rows, places, bundles, group, skips, entries, None
                )
            room -= count
            shard, done = (shard + 1, 0) if start + count == end else (shard, done + count)
        if byte_group >= 0:
            starts = bundles.starts[byte_group * width :][: width + 1]
            if skips:
                complete_commons(table, words, places, starts, bundles.commons[byte_group])
            unbundle(table, words, places, bundles, starts)

        if pool != NONE:
            lock = pool * (len(places.starts) - 1) + group
            while atomic_exchange(histograms.locks, lock, 1):
                yield_core()
            _flush(table, words, places, group, histograms.pools[pool], places.offsets)
            atomic_exchange(histograms.locks, lock, 0)
        elif is_first and shard == end_shard:
            return not is_wide
        else:
            _flush(table, words, places, group, histograms.wide[thread], places.cells)
        is_first = False
    return False


@loop
def build_histograms(
    thread: int,
    tasks: Array,
    histograms: Histograms,
    rows: Rows,
    places: Places,
    bundles: Bundles,
    segments: Segments,
    trees: Trees,
    work: Work,
) -> None:
    """Add up the pooled jobs. A task is one piece of a job in one group."""
    n_pieces, first_job = work.counts[PIECES], work.counts[FIRST_JOB]
    for task in claim(tasks, n_pieces * (len(places.starts) - 1), 1):
        group, piece = divmod(task, n_pieces)
        index, first, end = work.pieces[piece, 0], work.pieces[piece, 1], work.pieces[piece, 2]
        if first_job <= index < work.counts[END_JOB]:
            job = work.jobs[index]
            what = job.node, group, first, end, job.pool - first_job
            fill_group(thread, histograms, rows, places, bundles, segments, trees, *what)
