"""Prediction on the GPU."""

from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cuda.gpu import Gpu, open_gpu
from gpuboost.backends.cuda.ingest import Chunk, Ingest, copy_in_parallel
from gpuboost.backends.cuda.memory import Buffer, absent, foreign
from gpuboost.backends.cuda.source import PREDICT_THREADS, ROW_THREADS, link_source, predict_source
from gpuboost.data.device import DeviceArray
from gpuboost.data.sparse import Features
from gpuboost.devices import Card
from gpuboost.model.compact import CompactForest, SmallNode
from gpuboost.objectives.links import ascending
from gpuboost.objectives.point import Link, identity, softmax
from gpuboost.threads import Pool

RESULT_BYTES = 1 << 24  # of a chunk whose results go to the host
_FEWEST_THREADS = 128
_CHUNK_SCALE = 8  # so that a chunk of wide rows still gives most multiprocessors a block
_CHUNK_WALKS = 1 << 30  # a fraction of a second on a slow card, so that Ctrl-C is soon heard
_ROW_LINKS = {softmax: "link_softmax", ascending: "link_ascending"}


def with_forest(
    forest: CompactForest,
    features: Features,
    margins: Array | None,
    link: Link,
    pool: Pool,
    card: Card,
) -> Any:
    """Return the linked sums of `margins` and the trees, or without `margins` the leaves.

    `margins` is [row, output], or has one row for all. The result is a CuPy array if the features
    are on this card.
    """
    width, dtype = (len(forest.trees), "i4") if margins is None else (margins.shape[1], "f8")
    if isinstance(features, DeviceArray) and features.card.ordinal == card.ordinal:
        result = features.new_result((len(features), width), dtype)
    else:
        result = np.empty((len(features), width), dtype)
    if not result.size:
        return result

    with open_gpu(card) as gpu:
        walk = _Walk(gpu, forest, features.dtype, margins, link)
        max_rows = max(_CHUNK_WALKS // max(len(forest.trees), 1), walk.wave_rows)
        if isinstance(result, np.ndarray):  # short chunks, so that the first kernel starts early
            max_rows = min(2 * walk.wave_rows, max(RESULT_BYTES // result[0].nbytes, 1))
        ingest = Ingest(gpu, pool, [features], max_rows, _CHUNK_SCALE)
        outlet = _Outlet(gpu, pool, result, ingest.chunk_rows(features))
        gpu.commit(packed=True)
        for chunk in ingest.chunks(features):
            rows = slice(chunk["first_row"], chunk["first_row"] + chunk["n_rows"])
            out = outlet.room_for(rows)
            walk.queue(chunk, rows, out)
            outlet.send(rows, out)
        outlet.receive()
    return result


class _Walk:
    """Declares the forest on the GPU, and queues the kernels of a chunk."""

    def __init__(
        self, gpu: Gpu, forest: CompactForest, dtype: Any, margins: Array | None, link: Link
    ) -> None:
        self._gpu, self._margins, self._link = gpu, margins, link
        row_bytes = len(forest.slots) * dtype.itemsize
        # A quarter of the shared memory is left to serve as L1, for the nodes.
        fitting = gpu.block_shared_bytes * 3 // 4 // row_bytes // _FEWEST_THREADS * _FEWEST_THREADS
        self._threads = min(fitting or PREDICT_THREADS, PREDICT_THREADS)
        self._shared_row_bytes = row_bytes if fitting else 0
        self.wave_rows = self._threads * gpu.multiprocessors
        is_small, has_sets = forest.nodes.dtype == SmallNode.dtype(), forest.trees["has_sets"].any()
        self._source = predict_source(dtype.itemsize, is_small, fitting > 0, bool(has_sets))
        self._forest = {
            "slots": gpu.constant(forest.slots),
            "trees": gpu.constant(forest.trees),
            "nodes": gpu.constant(forest.nodes.view(np.uint8)),
            "values": gpu.constant(forest.values),
            "sets": gpu.constant(forest.sets),
            "n_slots": len(forest.slots),
            "n_trees": len(forest.trees),
        }
        self._base = absent(np.float64)
        if margins is not None and len(margins) == 1:
            self._base = gpu.constant(margins)

    def queue(self, chunk: Chunk, rows: slice, out: Buffer) -> None:
        gpu, margins, n_rows = self._gpu, self._margins, chunk["n_rows"]
        if margins is None:
            self._walk("predict_leaves", chunk, leaves=out)
            return
        if not self._base.size:
            gpu.upload(out, margins[rows])
        given = {"margins": out, "n_outputs": margins.shape[1]}
        self._walk("predict_chunk", chunk, base=self._base, **given)
        if self._link is not identity:
            name, grid = _ROW_LINKS.get(self._link, "link_each"), (gpu.row_blocks(n_rows),)
            gpu.bind(link_source(self._link), name, grid, ROW_THREADS, n_rows=n_rows, **given)()

    def _walk(self, name: str, chunk: Chunk, **arguments: Any) -> None:
        """A short chunk gets small blocks, which spread over more multiprocessors."""
        share = -(-chunk["n_rows"] // (self._gpu.multiprocessors * _FEWEST_THREADS))
        threads = min(share * _FEWEST_THREADS, self._threads)
        shape = (-(-chunk["n_rows"] // threads),), threads, threads * self._shared_row_bytes
        self._gpu.bind(self._source, name, *shape, chunk=chunk, forest=self._forest, **arguments)()


class _Outlet:
    """Takes each chunk's results to `result`. The host stays at most one chunk ahead of the GPU."""

    def __init__(self, gpu: Gpu, pool: Pool, result: Any, max_rows: int) -> None:
        self._gpu, self._pool, self._result = gpu, pool, result
        self._is_host, self._width = isinstance(result, np.ndarray), result.shape[1]
        if self._is_host:
            self._room = gpu.zeros(max_rows * self._width, result.dtype)
            self._stages = [gpu.pinned(self._room.n_bytes).view(result.dtype) for _ in range(2)]
        else:
            self._room = foreign(result.data.ptr, result.size, result.dtype)
        self._pending: tuple[slice, Any] | None = None

    def room_for(self, rows: slice) -> Buffer:
        first = 0 if self._is_host else rows.start
        return self._room.part(first * self._width, (rows.stop - rows.start) * self._width)

    def send(self, rows: slice, out: Buffer) -> None:
        if self._is_host:
            self._gpu.start_download(self._stages[1], out)
        done = self._gpu.event()
        done.record()
        self.receive()
        self._pending = rows, done
        if self._is_host:
            self._stages.reverse()

    def receive(self) -> None:
        """Wait for the chunk that was sent last."""
        if self._pending is None:
            return
        rows, done = self._pending
        done.synchronize()
        if self._is_host:
            target = self._result[rows]
            staged = self._stages[0][: target.size].reshape(target.shape)
            copy_in_parallel(target, staged, self._pool)
