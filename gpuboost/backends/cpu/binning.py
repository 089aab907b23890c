"""Turn feature values into bin codes."""

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cpu.state import Columns, Rows
from gpuboost.data.chunks import host_chunks
from gpuboost.data.cuts import Cuts
from gpuboost.data.layout import Layout
from gpuboost.data.quantiles import find_codes
from gpuboost.data.sparse import Compressed, Features, SparseTable
from gpuboost.data.sparse_bins import SparseRows, bin_columns, bin_rows
from gpuboost.jit import loop
from gpuboost.threads import Pool, claim

_BLOCK_ROWS = 256
_PACK_ROWS = 1024
_CACHE_LINE = 64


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
    values = np.empty((pool.n_threads, _BLOCK_ROWS))
    room = np.empty((pool.n_threads, _BLOCK_ROWS), np.uint64)
    for first_row, chunk in host_chunks(features, pool):
        pool.run(3 * chunk.size, _bin_blocks, chunk, first_row, cuts, columns, values, room)
    return columns


def make_rows(
    features: Features, columns: Columns, layout: Layout, n_groups: int, width: int, pool: Pool
) -> Rows:
    """The row-major codes, with room for `n_groups` byte groups that `pack_bytes` fills."""
    n_rows, ragged = len(features), layout.ragged
    memory = np.empty(n_groups * n_rows * width + _CACHE_LINE, np.uint8)
    aligned = memory[-memory.ctypes.data % _CACHE_LINE :][: len(memory) - _CACHE_LINE]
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
    return Rows(aligned.reshape(n_groups, n_rows, width), shorts, *sparse)


def pack_bytes(columns: Columns, features: Array, rows: Rows, pool: Pool) -> None:
    """Fill the byte groups with these features, by position. Padding gets code 0."""
    homes = np.where(features < 0, -1, columns.homes[features])
    zeros = np.zeros(_PACK_ROWS, np.uint8)
    pool.run(rows.bytes.size / 5, _pack_blocks, columns.bytes, homes, rows.bytes.view("<u4"), zeros)


@loop
def _bin_blocks(
    thread: int,
    tasks: Array,
    features: Array,
    first_row: int,
    cuts: Cuts,
    columns: Columns,
    all_values: Array,
    all_codes: Array,
) -> None:
    codes = all_codes[thread]
    for start in claim(tasks, len(features), _BLOCK_ROWS):
        values = all_values[thread, : len(features) - start]
        for feature in range(features.shape[1]):
            source, home = features[start:, feature], columns.homes[feature]
            for i in range(len(values)):
                values[i] = source[i]
            find_codes(values, cuts.edges[cuts.starts[feature] : cuts.starts[feature + 1]], codes)
            if home >= 0:
                bytes_ = columns.bytes[home, first_row + start :]
                for i in range(len(values)):
                    bytes_[i] = codes[i]
            else:
                shorts = columns.shorts[~home, first_row + start :]
                for i in range(len(values)):
                    shorts[i] = codes[i]


@loop
def _pack_blocks(
    thread: int, tasks: Array, columns: Array, homes: Array, words: Array, zeros: Array
) -> None:
    """Four columns at a time make one word of each row."""
    n_groups, n_rows, width = words.shape
    for start in claim(tasks, n_rows, _PACK_ROWS):
        for word in range(n_groups * width):
            own = homes[4 * word :]
            a = columns[own[0], start:] if own[0] >= 0 else zeros
            b = columns[own[1], start:] if own[1] >= 0 else zeros
            c = columns[own[2], start:] if own[2] >= 0 else zeros
            d = columns[own[3], start:] if own[3] >= 0 else zeros
            target = words[word // width, start : start + _PACK_ROWS, word % width]
            for i in range(len(target)):
                target[i] = a[i] | b[i] << 8 | c[i] << 16 | d[i] << 24
