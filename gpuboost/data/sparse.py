"""A sparse table of features. An absent entry is 0, or under XGBoost's conventions missing."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from gpuboost.arrays import Array, read_only, starts_of
from gpuboost.calls import claim
from gpuboost.collective import Collective
from gpuboost.data.chunks import ChunkedTable, host_chunks
from gpuboost.formulas.primitives import formula
from gpuboost.jit import loop, unsigned
from gpuboost.threads import Pool


class Compressed(NamedTuple):
    """Rows or columns of stored entries, with one set of dtypes for compiled loops."""

    starts: Array  # int64 [line + 1]
    indices: Array  # int32 [entry], increasing within a line
    values: Array  # [entry]

    @classmethod
    def of(cls, matrix: Any) -> "Compressed":
        starts = np.require(matrix.indptr, np.int64, ["C", "W"])
        indices = np.require(matrix.indices, np.int32, ["C", "W"])
        return cls(starts, indices, np.require(matrix.data, None, ["C", "W"]))


class SparseTable:
    def __init__(self, matrix: Any, absent: float = 0.0) -> None:
        """`matrix` is a CSR array of float32 or float64, sorted and without duplicates."""
        self.matrix = matrix
        self.absent = absent  # the value of an entry that is not stored: 0 or NaN
        self.shape: tuple[int, int] = matrix.shape
        self.size: int = matrix.nnz
        self.dtype: np.dtype[Any] = matrix.dtype
        self._columns: Compressed | None = None
        self._places = np.empty((0, 0), np.int64)  # [part of the rows, column]: its first entry

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Array | slice) -> "SparseTable":
        return SparseTable(self.matrix[rows], self.absent)

    @property
    def rows(self) -> Compressed:
        return Compressed.of(self.matrix)

    def columns(self, pool: Pool) -> Compressed:
        if self._columns is None:
            starts = self._find_places(pool)
            rows, values = np.empty(self.size, np.int32), np.empty(self.size, self.dtype)
            pool.run(4 * self.size, _scatter, self.rows, self._places.copy(), rows, values)
            self._columns = Compressed(starts, rows, values)
        return self._columns

    def _find_places(self, pool: Pool) -> Array:
        """Share the rows among threads. Returns the columns' starts."""
        n_parts = max(min(pool.threads_for(self.size), self.size // self.shape[1]), 1)
        counts = np.zeros((n_parts, self.shape[1]), np.int64)
        pool.run(self.size, _count, self.rows, counts)
        starts = starts_of(counts.sum(axis=0))
        self._places = starts[:-1] + np.cumsum(counts, axis=0) - counts
        return starts

    def in_row_order(self, values: Array, pool: Pool) -> Array:
        """Reorder a value for each entry of `columns` into the order of `rows`."""
        reordered = np.empty_like(values)
        pool.run(2 * self.size, _gather, self.rows, self._places.copy(), values, reordered)
        return reordered


@formula
def _rows_of(rows: Compressed, part: int, n_parts: int) -> range:
    n_rows = len(rows.starts) - 1
    return range(n_rows * part // n_parts, n_rows * (part + 1) // n_parts)


@formula
def _entries_of(rows: Compressed, row: int) -> range:
    return range(unsigned(rows.starts[row]), unsigned(rows.starts[row + 1]))


@loop
def _count(thread: int, tasks: Array, rows: Compressed, counts: Array) -> None:
    for part in claim(tasks, len(counts), 1):
        own = counts[part]
        for row in _rows_of(rows, part, len(counts)):
            for entry in _entries_of(rows, row):
                own[unsigned(rows.indices[entry])] += 1


@loop
def _scatter(
    thread: int, tasks: Array, rows: Compressed, places: Array, row_numbers: Array, values: Array
) -> None:
    for part in claim(tasks, len(places), 1):
        own = places[part]
        for row in _rows_of(rows, part, len(places)):
            for entry in _entries_of(rows, row):
                place = unsigned(own[unsigned(rows.indices[entry])])
                own[unsigned(rows.indices[entry])] += 1
                row_numbers[place], values[place] = row, rows.values[entry]


@loop
def _gather(
    thread: int, tasks: Array, rows: Compressed, places: Array, values: Array, reordered: Array
) -> None:
    for part in claim(tasks, len(places), 1):
        own = places[part]
        for row in _rows_of(rows, part, len(places)):
            for entry in _entries_of(rows, row):
                reordered[entry] = values[unsigned(own[unsigned(rows.indices[entry])])]
                own[unsigned(rows.indices[entry])] += 1


Features = Array | ChunkedTable | SparseTable  # [row, feature], with NaN for a missing value


def compress(dense: Array, absent: float) -> Any:
    """A CSR array of the values that differ from `absent`."""
    rows, columns = np.nonzero(dense != 0 if absent == 0 else dense == dense)
    starts = np.searchsorted(rows, np.arange(len(dense) + 1))
    return scipy.sparse.csr_array((dense[rows, columns], columns, starts), dense.shape)


def entry_rows(matrix: Any) -> Array | int:
    """The row of each entry of a CSR array."""
    n_rows = matrix.shape[0]
    return 0 if n_rows == 1 else np.repeat(np.arange(n_rows), np.diff(matrix.indptr))


def expand(matrix: Any, absent: float) -> Array:
    """The dense form of a CSR array without duplicates."""
    dense = np.full(matrix.shape, absent, matrix.dtype)
    dense[entry_rows(matrix), matrix.indices] = matrix.data
    return dense


class _Expanded(ChunkedTable):
    def __init__(self, table: SparseTable) -> None:
        self._table, self.shape, self.dtype = table, table.shape, table.dtype

    def chunks(self, pool: Pool | None = None) -> Iterator[Array]:
        for rows in self.row_slices():
            yield read_only(expand(self._table.matrix[rows], self._table.absent))


def as_dense(features: Features) -> Array | ChunkedTable:
    return _Expanded(features) if isinstance(features, SparseTable) else features


def stored_like(features: Features, model: Features) -> Features:
    """`features` as a sparse table if `model` is one, and otherwise as a dense one."""
    if not isinstance(model, SparseTable):
        return as_dense(features)
    if isinstance(features, SparseTable):
        return features
    parts = [compress(chunk, model.absent) for _, chunk in host_chunks(features)]
    return SparseTable(scipy.sparse.vstack(parts, "csr"), model.absent)


def sparse_missing(features: Features, collective: Collective) -> bool | None:
    """Whether any process's share of a sparse table has NaN. None unless absent entries are 0."""
    own = None
    if isinstance(features, SparseTable) and features.absent == 0:
        own = bool(np.isnan(features.matrix.data.min(initial=0)))
    found = [each for each in collective.gather(own) if each is not None]
    return any(found) if found else None
