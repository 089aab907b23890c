"""Passes over a whole array on the GPU, which find what a sample of its rows could miss."""

from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cuda.gpu import Gpu, open_gpu
from gpuboost.backends.cuda.ingest import Ingest
from gpuboost.backends.cuda.source import ROW_THREADS, cell_source
from gpuboost.data.device import DeviceArray
from gpuboost.model.keys import threshold_keys
from gpuboost.threads import Pool

_TOP_BIT = np.uint64(1 << 63)


def _visit_cells(gpu: Gpu, table: DeviceArray, kernel: str, width: int, arguments: Any) -> None:
    """Commit the memory, and run a kernel that has a thread for each of `width` cells in a row."""
    ingest = Ingest(gpu, Pool(1), [table])
    gpu.commit()
    for chunk in ingest.chunks(table):
        grid = (gpu.row_blocks(chunk["n_rows"] * width),)
        gpu.bind(cell_source(), kernel, grid, ROW_THREADS, chunk=chunk, **arguments)()


def columns_reaching(table: DeviceArray, bound: float) -> Array:
    """The columns that have a value of at least this magnitude, or a NaN."""
    n_features, key = table.shape[1], int(threshold_keys(np.array([bound], float), table.dtype)[0])
    with open_gpu(table.card) as gpu:
        marks = gpu.zeros(n_features, np.int32)
        arguments = {"n_features": n_features, "bound": key, "marks": marks}
        _visit_cells(gpu, table, "mark_large", n_features, arguments)
        return np.flatnonzero(gpu.download(marks))


def distinct_values(table: DeviceArray, columns: Array, limit: int) -> list[Array]:
    """The distinct values of each column, or at least `limit` of them."""
    n_places = 2 << limit.bit_length()
    with open_gpu(table.card) as gpu:
        sets = gpu.zeros(len(columns) * n_places, np.uint64)
        arguments = {
            "columns": gpu.constant(columns.astype(np.int32)),
            "n_columns": len(columns),
            "n_places": n_places,
            "limit": limit,
            "sets": sets,
            "sizes": gpu.zeros(len(columns), np.int32),
        }
        _visit_cells(gpu, table, "collect_distinct", len(columns), arguments)
        entries = gpu.download(sets).reshape(len(columns), n_places)

    def values_of(own: Array) -> Array:
        keys = (own[own != 0] ^ _TOP_BIT).view(np.int64)
        sizes: Array = np.abs(keys).astype(f"i{table.itemsize}").view(table.dtype)
        return np.where(keys < 0, -sizes, sizes)

    return list(map(values_of, entries))
