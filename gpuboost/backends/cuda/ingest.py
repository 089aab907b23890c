"""Bring a table to the kernels a chunk at a time, so that it never has to fit on the GPU whole."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cuda.cells import Gatherer
from gpuboost.backends.cuda.gpu import Gpu
from gpuboost.backends.cuda.memory import Buffer, absent, foreign
from gpuboost.data.chunks import host_chunks
from gpuboost.data.device import DeviceArray
from gpuboost.data.sparse import Features, SparseTable
from gpuboost.threads import Pool

CHUNK_BYTES = 1 << 24  # also of a pinned buffer, since pinning is slow
_MAX_CELLS = 1 << 31  # of a chunk that is read where it lies

Chunk = dict[str, Any]  # the struct of kernels/state.cuh


def _chunk(values: Buffer, dtype: Any, first: int, n_rows: int, strides: Sequence[int]) -> Chunk:
    return {
        "values": values,
        "starts": absent(np.int64),
        "features": absent(np.int32),
        "first_row": first,
        "n_rows": n_rows,
        "row_stride": strides[0],
        "feature_stride": strides[1],
        "is_float64": dtype == np.float64,
        "absent_is_missing": False,
    }


class Ingest:
    """Declares its buffers for some tables of any kind. Commit the GPU's memory before `chunks`.

    Threads fill one pinned buffer while the other is on its way, and a stream of its own fills one
    landing on the GPU while kernels read the other. A chunk has at most `max_rows`, and unless it
    is on the GPU already, about `scale` times CHUNK_BYTES.
    """

    def __init__(
        self, gpu: Gpu, pool: Pool, tables: Sequence[Any], max_rows: int = 2**31, scale: int = 1
    ) -> None:
        self._gpu, self._pool = gpu, pool
        self._max_rows, self._chunk_bytes = max_rows, scale * CHUNK_BYTES
        here = [table for table in tables if self._is_here(table)]
        self._gatherers = {
            id(table): Gatherer(gpu, table, self.chunk_rows(table), np.arange(table.shape[1]))
            for table in here
            if not table.is_plain
        }
        if others := [table for table in tables if not self._is_here(table)]:
            n_bytes = max(map(self._landing_bytes, others))
            dense = (table for table in others if not isinstance(table, SparseTable))
            lines = (max(self.chunk_rows(t), t.shape[1]) * t.dtype.itemsize for t in dense)
            stage_bytes = min(n_bytes, max([CHUNK_BYTES, *lines]))
            self._stream = gpu.second_stream()
            self._landings = [(gpu.zeros(n_bytes, np.uint8), gpu.event()) for _ in range(2)]
            self._stages = [(gpu.pinned(stage_bytes), gpu.event()) for _ in range(2)]

    def _is_here(self, table: Features) -> bool:
        return isinstance(table, DeviceArray) and table.card.ordinal == self._gpu.card.ordinal

    def chunk_rows(self, table: Any) -> int:
        """The most rows in a chunk of this table."""
        if self._is_here(table) and table.is_plain:
            fitting = _MAX_CELLS // table.shape[1]
        else:
            cells = 1 if isinstance(table, SparseTable) else table.shape[1]
            fitting = self._chunk_bytes // (cells * table.dtype.itemsize)
        return max(1, min(len(table), fitting, self._max_rows))

    def _chunk_entries(self, table: SparseTable) -> int:
        """Even, so that whatever follows that many values or indices is aligned."""
        wanted = max(self._chunk_bytes // 8, int(np.diff(table.matrix.indptr).max(initial=0)))
        return (min(table.size, wanted) + 1) // 2 * 2

    def _landing_bytes(self, table: Any) -> int:
        rows, itemsize = self.chunk_rows(table), int(table.dtype.itemsize)
        if isinstance(table, SparseTable):
            return self._chunk_entries(table) * (itemsize + 4) + 8 * (rows + 1)
        return rows * int(table.shape[1]) * itemsize

    def chunks(self, features: Any) -> Iterator[Chunk]:
        """Yield each Chunk struct. Its kernels must be queued before the next is asked for."""
        if self._is_here(features):
            yield from self._device_chunks(features)
            return
        for _, is_free in self._landings:
            is_free.record()
        read = functools.partial(next, host_chunks(features, self._pool), None)
        while part := self._gpu.as_caller(read):  # batches may come from a user's generator
            offset, table = part
            send: Any = self._send_sparse if isinstance(table, SparseTable) else self._send_dense
            for first, stop in self._bounds(table):
                self._landings.reverse()
                landing, is_free = self._landings[0]
                self._stream.wait_event(is_free)
                chunk = send(table, first, stop, landing)
                self._gpu.wait_for(self._stages[0][1])
                yield chunk | {"first_row": offset + first}
                is_free.record()

    def _bounds(self, table: Any) -> Iterator[tuple[int, int]]:
        rows, first = self.chunk_rows(table), 0
        entries = self._chunk_entries(table) if isinstance(table, SparseTable) else None
        while first < len(table):
            stop = min(first + rows, len(table))
            if entries is not None:
                starts = table.matrix.indptr[first : stop + 1]
                end = min(int(starts[0]) + entries, table.size)
                stop = first + int(np.searchsorted(starts, end, "right")) - 1
            yield first, stop
            first = stop

    def _device_chunks(self, table: DeviceArray) -> Iterator[Chunk]:
        for first, stop in self._bounds(table):
            if table.is_plain:
                address = table.address + first * table.strides[0]
                values = foreign(address, table.itemsize, np.uint8)
                strides = [stride // table.itemsize for stride in table.strides]
            else:
                values = self._gatherers[id(table)].gather(first, stop)
                strides = [table.shape[1], 1]
            yield _chunk(values, table.dtype, first, stop - first, strides)

    def _send_dense(self, table: Array, first: int, stop: int, landing: Buffer) -> Chunk:
        """A chunk keeps the table's own order, so filling it is a plain copy."""
        rows, by_column = table[first:stop], abs(table.strides[0]) < abs(table.strides[1])
        self._send(rows.T if by_column else rows, landing)
        strides = (1, len(rows)) if by_column else (rows.shape[1], 1)
        return _chunk(landing, table.dtype, first, len(rows), strides)

    def _send_sparse(self, table: SparseTable, first: int, stop: int, landing: Buffer) -> Chunk:
        matrix = table.matrix
        starts = matrix.indptr[first : stop + 1].astype(np.int64)
        entries = slice(starts[0], starts[-1])
        parts = {
            "starts": starts - starts[0],
            "values": np.ascontiguousarray(matrix.data[entries]).view(np.uint8),
            "features": matrix.indices[entries].astype(np.int32, copy=False),
        }
        chunk, used = _chunk(landing, table.dtype, first, stop - first, (0, 0)), 0
        for name, array in parts.items():
            chunk[name] = landing.part(used, len(array), array.dtype)
            self._send(array[:, None], landing.part(used, array.nbytes))
            used += array.nbytes
        return chunk | {"absent_is_missing": table.absent != 0}

    def _send(self, lines: Array, landing: Buffer) -> None:
        """Queue the upload of a matrix, line after line."""
        line_bytes = lines.shape[1] * lines.itemsize
        count = len(self._stages[0][0]) // line_bytes
        for first in range(0, len(lines), count):
            source = lines[first : first + count]
            self._stages.reverse()
            memory, uploaded = self._stages[0]
            uploaded.synchronize()
            staged = memory[: source.nbytes]
            copy_in_parallel(staged.view(source.dtype).reshape(source.shape), source, self._pool)
            target = landing.part(first * line_bytes, source.nbytes)
            self._gpu.start_upload(target, staged, self._stream)
            uploaded.record(self._stream)


def copy_in_parallel(target: Array, source: Array, pool: Pool) -> None:
    work = source.nbytes / 10
    parts = pool.threads_for(work)
    bounds = list(itertools.pairwise(len(source) * part // parts for part in range(parts + 1)))

    def copy_part(part: int) -> None:
        rows = slice(*bounds[part])
        np.copyto(target[rows], source[rows])

    pool.for_each(work, copy_part, parts)
