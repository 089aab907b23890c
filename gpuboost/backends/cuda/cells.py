"""Reading an array that is already on the GPU (see kernels/cells.cu)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cuda.gpu import Gpu, open_gpu
from gpuboost.backends.cuda.memory import Buffer, foreign
from gpuboost.backends.cuda.source import FLOATING, ROW_THREADS, SIGNED, UNSIGNED, cell_source
from gpuboost.data import chunks
from gpuboost.data.device import MANTISSA_BITS, DeviceArray


def _cells(table: DeviceArray) -> dict[str, Any]:
    stored = table.stored_type
    kind = FLOATING if stored.name in MANTISSA_BITS else SIGNED if stored.kind == "i" else UNSIGNED
    return {
        "data": foreign(table.address, stored.itemsize, np.uint8),
        "row_stride": table.strides[0],
        "column_stride": table.strides[1],
        "kind": kind,
        "size": stored.itemsize,
        "mantissa_bits": MANTISSA_BITS.get(stored.name, 0),
    }


class Gatherer:
    """Declares room for up to `max_rows` rows of some columns, as the table's `dtype`."""

    def __init__(self, gpu: Gpu, table: DeviceArray, max_rows: int, columns: Array) -> None:
        self._gpu, self._table = gpu, table
        is_replaced = np.isin(columns, list(table.replaced))
        self._replacements = [table.replaced[column] for column in columns[is_replaced].tolist()]
        homes = np.where(is_replaced, -np.cumsum(is_replaced, dtype=np.int64), columns)
        self._columns = gpu.constant(homes.astype(np.int32))
        self._rows = gpu.zeros(0 if table.rows is None else max_rows, np.int64)
        self._replaced = gpu.zeros(max_rows * len(self._replacements), np.float64)
        self._out = gpu.zeros(max_rows * len(columns), table.dtype)

    def gather(self, first: int, stop: int) -> Buffer:
        """Queue the filling of the room with these rows, and return its bytes."""
        gpu, table, n_cells = self._gpu, self._table, (stop - first) * self._columns.size
        rows = slice(first, stop) if table.rows is None else table.rows[first:stop]
        if not isinstance(rows, slice):
            gpu.upload(self._rows, rows)
        if self._replacements:
            gpu.upload(self._replaced, np.stack([column[rows] for column in self._replacements]))
        out = self._out.part(0, n_cells * table.itemsize, np.uint8)
        arguments = {
            "cells": _cells(table),
            "rows": self._rows,
            "first_row": first,
            "n_rows": stop - first,
            "columns": self._columns,
            "n_columns": self._columns.size,
            "replaced": self._replaced,
            "is_float64": table.dtype == np.float64,
            "out": out,
        }
        grid = (gpu.row_blocks(n_cells),)
        gpu.bind(cell_source(), "gather_cells", grid, ROW_THREADS, **arguments)()
        return out


def download(table: DeviceArray, columns: Array) -> Iterator[Array]:
    """All rows of some columns, as host arrays [row, place]."""
    max_rows = max(min(chunks.CHUNK_BYTES // (len(columns) * table.itemsize), len(table)), 1)
    for first in range(0, len(table), max_rows):
        stop = min(first + max_rows, len(table))
        # A job for each chunk, so that no card or stream stays current while the caller runs.
        with open_gpu(table.card) as gpu:
            gatherer = Gatherer(gpu, table, max_rows, columns)
            gpu.commit()
            values = gpu.download(gatherer.gather(first, stop))
        yield values.view(table.dtype).reshape(stop - first, len(columns))
