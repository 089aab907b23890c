"""Dense tables that are not one host array. They are read a chunk of rows at a time."""

import abc
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from gpuboost.arrays import Array, read_only
from gpuboost.data.distinct import distinct_values
from gpuboost.threads import Pool

CHUNK_BYTES = 1 << 24

T = TypeVar("T")


class ChunkedTable(abc.ABC):
    """A subclass sets `shape` and `dtype` and gives `chunks`. It may replace the rest for speed."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]  # float32 or float64
    ndim = 2

    @abc.abstractmethod
    def chunks(self, pool: Pool | None = None) -> Iterator[Array]:
        """All rows in order, as read-only host arrays. Each is valid until the next is taken."""

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def row_slices(self) -> Iterator[slice]:
        """Stretches of rows that take about CHUNK_BYTES."""
        rows = max(CHUNK_BYTES // (self.shape[1] * self.itemsize), 1)
        return (slice(first, min(first + rows, len(self))) for first in range(0, len(self), rows))

    def __getitem__(self, rows: Array | slice) -> Array:
        """A host array of the rows with these numbers, which may come in any order."""
        wanted = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        order = np.argsort(wanted, kind="stable")
        result, done = np.empty((len(wanted), self.shape[1]), self.dtype), 0
        for part in _SomeRows(self, wanted[order]).chunks():
            result[order[done : done + len(part)]] = part
            done += len(part)
        return read_only(result)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self[:], dtype, copy=copy or None)

    def take(self, rows: Array) -> "Array | ChunkedTable":
        """Some rows as a table, which need not be a copy."""
        return _SomeRows(self, rows) if (rows[1:] >= rows[:-1]).all() else self[rows]

    def sampler(self, rows: Array) -> Callable[[Array], Array]:
        """A function that gives these rows of some columns, as a new host array [column, row]."""
        sample = self[rows]
        return lambda columns: np.ascontiguousarray(sample[:, columns].T)

    def distinct_values(self, columns: Array, limit: int, pool: Pool) -> list[Array]:
        """Each column's distinct values but NaN, or at least `limit`, as host arrays of `dtype`.

        They may come in any order, and more than once.
        """
        return distinct_values(self.chunks(pool), self.dtype, len(self), columns, limit, pool)


class _SomeRows(ChunkedTable):
    def __init__(self, whole: ChunkedTable, rows: Array) -> None:
        """`rows` is sorted."""
        self._whole, self._rows = whole, rows
        self.shape, self.dtype = (len(rows), whole.shape[1]), whole.dtype

    def chunks(self, pool: Pool | None = None) -> Iterator[Array]:
        for first, chunk in host_chunks(self._whole, pool):
            start, end = np.searchsorted(self._rows, [first, first + len(chunk)])
            if end > start:
                yield read_only(chunk[self._rows[start:end] - first])

    def __getitem__(self, rows: Array | slice) -> Array:
        return self._whole[self._rows[rows]]

    def sampler(self, rows: Array) -> Callable[[Array], Array]:
        return self._whole.sampler(self._rows[rows])


def host_chunks(
    features: T | ChunkedTable, pool: Pool | None = None
) -> Iterator[tuple[int, T | Array]]:
    """Any features as pairs of a first row and a host table. An array or a sparse table is one."""
    if not isinstance(features, ChunkedTable):
        yield 0, features
        return
    first = 0
    for chunk in features.chunks(pool):
        yield first, chunk
        first += len(chunk)
