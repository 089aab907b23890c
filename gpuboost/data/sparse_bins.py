"""Bin the stored entries of a sparse table. Both back ends do this on the host."""

from typing import NamedTuple

import numpy as np

from gpuboost.arrays import Array
from gpuboost.calls import claim
from gpuboost.data.cuts import Cuts
from gpuboost.data.layout import Groups
from gpuboost.data.quantiles import find_codes
from gpuboost.data.sparse import Compressed, SparseTable
from gpuboost.jit import loop, unsigned
from gpuboost.threads import Pool

_COLUMNS_PER_TASK = 64
_ROWS_PER_TASK = 4096
_BLOCK_ENTRIES = 256


class SparseRows(NamedTuple):
    starts: Array  # int64 [row * groups + group], and one more
    cells: Array  # uint32 [entry]: the bins of earlier features plus the code


def bin_columns(table: SparseTable, cuts: Cuts, pool: Pool) -> Compressed:
    """The table's columns, with uint16 codes for values."""
    columns = table.columns(pool)
    codes = np.empty(table.size, np.uint16)
    room = np.empty((pool.n_threads, _BLOCK_ENTRIES), np.uint64)
    pool.run(5 * table.size, _bin_columns, columns, cuts.edges, cuts.starts, codes, room)
    return columns._replace(values=codes)


def bin_rows(table: SparseTable, columns: Compressed, groups: Groups, pool: Pool) -> SparseRows:
    if (n_bins := groups.offsets[-1]) >= 2**31:
        raise ValueError(f"X has {n_bins:,} bins, and the limit is {2**31 - 1:,}. Lower max_bin")
    codes, cells = table.in_row_order(columns.values, pool), np.empty(table.size, np.uint32)
    starts = np.empty(len(table) * groups.n_groups + 1, np.int64)
    starts[-1], result = table.size, SparseRows(starts, cells)
    pool.run(table.size, _fill_rows, table.rows, codes, groups.offsets, groups.starts, result)
    return result


@loop
def _bin_columns(
    thread: int,
    tasks: Array,
    columns: Compressed,
    edges: Array,
    edge_starts: Array,
    codes: Array,
    room: Array,
) -> None:
    n_features = len(edge_starts) - 1
    for first in claim(tasks, n_features, _COLUMNS_PER_TASK):
        for feature in range(first, min(first + _COLUMNS_PER_TASK, n_features)):
            end = columns.starts[feature + 1]
            for start in range(columns.starts[feature], end, _BLOCK_ENTRIES):
                values = columns.values[start : min(start + _BLOCK_ENTRIES, end)]
                own_edges = edges[edge_starts[feature] : edge_starts[feature + 1]]
                for i in range(len(values)):
                    room[thread, i] = 0
                find_codes(values, own_edges, room[thread], len(own_edges))
                for i in range(len(values)):
                    codes[start + i] = room[thread, i]


@loop
def _fill_rows(
    thread: int,
    tasks: Array,
    rows: Compressed,
    codes: Array,
    offsets: Array,
    group_starts: Array,
    result: SparseRows,
) -> None:
    n_rows, n_groups = len(rows.starts) - 1, len(group_starts) - 1
    for first in claim(tasks, n_rows, _ROWS_PER_TASK):
        end = min(first + _ROWS_PER_TASK, n_rows)
        for at in range(unsigned(rows.starts[first]), unsigned(rows.starts[end])):
            result.cells[at] = offsets[unsigned(rows.indices[at])] + codes[at]
        for row in range(first, end):
            entry = rows.starts[row]
            for group in range(n_groups):
                while entry < rows.starts[row + 1] and rows.indices[entry] < group_starts[group]:
                    entry += 1
                result.starts[row * n_groups + group] = entry
