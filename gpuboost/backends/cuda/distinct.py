"""Find all the values of a GPU array's columns that have few."""

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cuda.gpu import open_gpu
from gpuboost.backends.cuda.ingest import Ingest
from gpuboost.backends.cuda.source import ROW_THREADS, cell_source
from gpuboost.data.device import DeviceArray
from gpuboost.threads import Pool

_TOP_BIT = np.uint64(1 << 63)


def distinct_values(table: DeviceArray, columns: Array, limit: int, pool: Pool) -> list[Array]:
    """The distinct values of each column, or at least `limit` of them."""
    n_places = 2 << limit.bit_length()
    with open_gpu(table.card) as gpu:
        ingest = Ingest(gpu, pool, [table])
        sets = gpu.zeros(len(columns) * n_places, np.uint64)
        arguments = {
            "columns": gpu.constant(columns.astype(np.int32)),
            "n_columns": len(columns),
            "n_places": n_places,
            "limit": limit,
            "sets": sets,
            "sizes": gpu.zeros(len(columns), np.int32),
        }
        gpu.commit()
        for chunk in ingest.chunks(table):
            grid, given = (gpu.row_blocks(chunk["n_rows"] * len(columns)),), {"chunk": chunk}
            gpu.bind(cell_source(), "collect_distinct", grid, ROW_THREADS, **given, **arguments)()
        entries = gpu.download(sets).reshape(len(columns), n_places)

    def values_of(own: Array) -> Array:
        keys = (own[own != 0] ^ _TOP_BIT).view(np.int64)
        sizes = np.abs(keys).astype(f"i{table.itemsize}").view(table.dtype)
        return np.where(keys < 0, -sizes, sizes)

    return list(map(values_of, entries))
