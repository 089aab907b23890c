"""Turn feature values into bin codes.

A feature's *guide* divides the range of its cuts into equal cells, and gives the first code that a
value in each can have. For all but very skewed features, a step or two of binary search remain.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.arrays import Array, aligned_zeros
from gpuboost.backends.cpu.state import Columns, Rows
from gpuboost.calls import claim
from gpuboost.data.chunks import host_chunks
from gpuboost.data.cuts import Cuts
from gpuboost.data.layout import Layout
from gpuboost.data.quantiles import find_codes
from gpuboost.data.sparse import Compressed, Features, SparseTable
from gpuboost.data.sparse_bins import SparseRows, bin_columns, bin_rows
from gpuboost.formulas.primitives import formula, maximum, minimum, to_int
from gpuboost.jit import loop, step, unsigned
from gpuboost.threads import Pool

_BLOCK_ROWS = 256
# The guides and cuts of a task's features stay in the cache for all its rows.
_TASK_ROWS, _TASK_FEATURES = 4096, 32
_GUIDE_CELLS = 1024


class _Room(NamedTuple):
    values: Array  # float64 [thread, row of a block]
    codes: Array  # uint64 [thread, row of a block]
    guides: Array  # uint16 [thread, feature of a task, cell]
    sizes: Array  # int64 [thread, feature of a task]: the most codes that one cell can have


def _make_room(threads: int) -> _Room:
    return _Room(
        np.empty((threads, _BLOCK_ROWS)),
        np.empty((threads, _BLOCK_ROWS), np.uint64),
        np.empty((threads, _TASK_FEATURES, _GUIDE_CELLS), np.uint16),
        np.empty((threads, _TASK_FEATURES), np.int64),
    )


def bin_table(features: Features, cuts: Cuts, layout: Layout, pool: Pool) -> Columns:
    n_rows = len(features)
    if isinstance(features, SparseTable):
        starts, rows, codes = bin_columns(features, cuts, pool)
        no_bytes = np.empty((0, n_rows), np.uint8)
        return Columns(layout.homes, layout.zero_codes, no_bytes, codes[None], starts, rows)
    columns = Columns(
        layout.homes,
        layout.zero_codes,
        np.empty((len(layout.bytes), n_rows), np.uint8),
        np.empty((len(layout.ragged.features), n_rows), np.uint16),
        np.empty(0, np.int64),
        np.empty(0, np.int32),
    )
    room = _make_room(pool.threads_for(2 * features.size))
    for first_row, chunk in host_chunks(features, pool):
        pool.run(2 * chunk.size, _bin_blocks, chunk, first_row, cuts, columns, room)
    return columns


def make_rows(
    features: Features, columns: Columns, layout: Layout, n_groups: int, width: int, pool: Pool
) -> Rows:
    """The row-major codes, with room for `n_groups` byte groups that `pack_bundles` fills."""
    n_rows, ragged = len(features), layout.ragged
    shorts = np.empty(0, np.uint16)
    sparse = SparseRows(np.empty(0, np.int64), np.empty(0, np.uint32))
    if isinstance(features, SparseTable):
        codes = Compressed(columns.sparse_starts, columns.sparse_rows, columns.shorts[0])
        sparse = bin_rows(features, codes, ragged, pool)
    else:
        shorts = np.empty(columns.shorts.size, np.uint16)
        for first, end in zip(ragged.starts[:-1].tolist(), ragged.starts[1:].tolist(), strict=True):
            block = shorts[first * n_rows : end * n_rows].reshape(n_rows, end - first)
            block[:] = columns.shorts[first:end].T
    return Rows(aligned_zeros((n_groups, n_rows, width), np.uint8), shorts, *sparse)


@formula
def _span_of(edges: Array) -> tuple[float, float]:
    """A feature's first cut, and its guide's cells in one unit."""
    first = edges[min(2, len(edges) - 1)]
    return first, maximum(minimum((_GUIDE_CELLS - 3) / (edges[-1] - first), 1e300), 1e-300)


@formula
def _cell_of(value: float, first: float, density: float) -> int:
    """It never falls as the value rises, whatever is infinite. A NaN is in cell 0."""
    return unsigned(
        to_int(minimum(maximum((value - first) * density + 1.0, 0.0), _GUIDE_CELLS - 1.0))
    )


@step
def _make_guide(edges: Array, guide: Array) -> int:
    """Returns the most codes that one cell can have. No search from the guide passes the end."""
    first, density = _span_of(edges)
    for cell in range(_GUIDE_CELLS):
        guide[cell] = 0
    for code in range(1, len(edges)):
        guide[_cell_of(edges[code], first, density)] += 1
    most = lowest = 0
    for cell in range(_GUIDE_CELLS):
        most = max(most, guide[cell])
    for cell in range(_GUIDE_CELLS):
        guide[cell], lowest = min(lowest, len(edges) - 1 - most), lowest + guide[cell]
    return most + 1


@loop
def _bin_blocks(
    thread: int,
    tasks: Array,
    features: Array,
    first_row: int,
    cuts: Cuts,
    columns: Columns,
    room: _Room,
) -> None:
    codes, guides, sizes = room.codes[thread], room.guides[thread], room.sizes[thread]
    (n_rows, n_features), guided = features.shape, -1
    n_stretches = -(-n_rows // _TASK_ROWS)
    for task in claim(tasks, n_stretches * -(-n_features // _TASK_FEATURES), 1):
        first, first_start = task // n_stretches * _TASK_FEATURES, task % n_stretches * _TASK_ROWS
        for start in range(first_start, min(first_start + _TASK_ROWS, n_rows), _BLOCK_ROWS):
            values = room.values[thread, : n_rows - start]
            for feature in range(first, min(first + _TASK_FEATURES, n_features)):
                edges = cuts.edges[cuts.starts[feature] : cuts.starts[feature + 1]]
                source, guide = features[start:, feature], guides[feature - first]
                if guided != first:
                    sizes[feature - first] = _make_guide(edges, guide)
                for i in range(len(values)):
                    values[i] = source[i]
                origin, density = _span_of(edges)
                for i in range(len(values)):
                    codes[i] = _cell_of(values[i], origin, density)
                for i in range(len(values)):
                    codes[i] = guide[codes[i]]
                find_codes(values, edges, codes, sizes[feature - first])

                home = columns.homes[feature]
                if home >= 0:
                    bytes_ = columns.bytes[home, first_row + start :]
                    for i in range(len(values)):
                        bytes_[i] = codes[i]
                else:
                    shorts = columns.shorts[~home, first_row + start :]
                    for i in range(len(values)):
                        shorts[i] = codes[i]
            guided = first
