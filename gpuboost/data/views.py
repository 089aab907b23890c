"""Tables that stay where the user keeps them, and become floats a chunk at a time."""

import abc
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpuboost.arrays import Array, read_only
from gpuboost.data import chunks
from gpuboost.data.chunks import ChunkedTable
from gpuboost.threads import Pool


class _View(ChunkedTable):
    def or_array(self) -> Array | ChunkedTable:
        """A table that is no larger than a chunk may as well be one."""
        return self if self.size * self.itemsize > chunks.CHUNK_BYTES else self[:]

    def take(self, rows: Array) -> ChunkedTable:
        return _RowsView(self, rows)

    def __getitem__(self, rows: Array | slice) -> Array:
        count = len(range(*rows.indices(len(self))) if isinstance(rows, slice) else rows)
        target = self._empty(count)
        self._fill(target, rows, 0, 1)
        return read_only(target)

    def chunks(self, pool: Pool | None = None) -> Iterator[Array]:
        target = self._empty(0)
        for rows in self.row_slices():
            if len(target) != rows.stop - rows.start:
                target = self._empty(rows.stop - rows.start)
            self._fill_together(target, rows, pool or Pool(1))
            yield read_only(target)

    def _fill_together(self, target: Array, rows: slice, pool: Pool) -> None:
        work = target.size / 8
        parts = pool.threads_for(work)
        pool.for_each(work, lambda part: self._fill(target, rows, part, parts), parts)

    @abc.abstractmethod
    def _empty(self, n_rows: int) -> Array: ...

    @abc.abstractmethod
    def _fill(self, target: Array, rows: Array | slice, part: int, parts: int) -> None:
        """Do one of several equal parts of copying `rows` to `target`."""


class ArrayView(_View):
    """An array of any real type."""

    def __init__(self, array: Array, dtype: np.dtype[Any]) -> None:
        self._array, self.shape, self.dtype = array, (len(array), array.shape[1]), dtype

    def _empty(self, n_rows: int) -> Array:
        is_by_column = abs(self._array.strides[0]) < abs(self._array.strides[1])
        return np.empty((n_rows, self.shape[1]), self.dtype, "F" if is_by_column else "C")

    def _fill(self, target: Array, rows: Array | slice, part: int, parts: int) -> None:
        own = slice(len(target) * part // parts, len(target) * (part + 1) // parts)
        with np.errstate(over="ignore"):
            target[own] = (
                self._array[rows][own] if isinstance(rows, slice) else self._array[rows[own]]
            )

    def sampler(self, rows: Array) -> Callable[[Array], Array]:
        return lambda columns: _sample([self._array[:, i] for i in columns], rows, self.dtype)


class ColumnsView(_View):
    """Columns of any real types."""

    def __init__(self, columns: list[Array], n_rows: int, dtype: np.dtype[Any]) -> None:
        self._columns, self.shape, self.dtype = columns, (n_rows, len(columns)), dtype

    def _empty(self, n_rows: int) -> Array:
        return np.empty((n_rows, self.shape[1]), self.dtype, "F")

    def _fill(self, target: Array, rows: Array | slice, part: int, parts: int) -> None:
        with np.errstate(over="ignore"):
            for index in range(part, len(self._columns), parts):
                target[:, index] = self._columns[index][rows]

    def sampler(self, rows: Array) -> Callable[[Array], Array]:
        return lambda columns: _sample([self._columns[i] for i in columns], rows, self.dtype)


class _RowsView(_View):
    """Some rows of another view, in any order."""

    def __init__(self, whole: _View, rows: Array) -> None:
        self._whole, self._rows = whole, rows
        self.shape, self.dtype = (len(rows), whole.shape[1]), whole.dtype

    def _empty(self, n_rows: int) -> Array:
        return self._whole._empty(n_rows)

    def _fill(self, target: Array, rows: Array | slice, part: int, parts: int) -> None:
        self._whole._fill(target, self._rows[rows], part, parts)

    def sampler(self, rows: Array) -> Callable[[Array], Array]:
        return self._whole.sampler(self._rows[rows])


def _sample(columns: list[Array], rows: Array, dtype: np.dtype[Any]) -> Array:
    sample = np.empty((len(columns), len(rows)), dtype)
    with np.errstate(over="ignore"):
        for target, column in zip(sample, columns, strict=True):
            target[:] = column[rows]
    return sample
