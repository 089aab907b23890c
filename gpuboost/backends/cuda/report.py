"""The trees of finished steps, kept on the GPU until the host asks for a batch of them."""

import functools
from collections.abc import Callable

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cuda.gpu import Gpu
from gpuboost.backends.protocol import Step
from gpuboost.tree.capacity import Capacity
from gpuboost.tree.records import Level, Node, Scale

ARCHIVE_BYTES = 1 << 23
MAX_STEPS = 32  # the progress bar and Ctrl-C wait for this many


def _copy_out(report: Array, first: int, size: int) -> Array:
    """A view would keep the whole archive's copy alive."""
    return report[first : first + size].copy()


class Report:
    """Kernels write a step's result into one buffer, so that one copy sets it aside."""

    def __init__(self, gpu: Gpu, capacity: Capacity, set_words: int) -> None:
        self._gpu, self._set_words = gpu, set_words
        level, scale, node = Level.dtype(), Scale.dtype(), Node.dtype()
        self._header = np.dtype([("level", level), ("scales", scale, (capacity.n_outputs,))])
        self._sets_offset = self._header.itemsize + capacity.nodes * node.itemsize
        n_words = capacity.nodes // 2 * set_words
        self._size = n_bytes = self._sets_offset + 4 * n_words
        self.max_steps = min(ARCHIVE_BYTES // n_bytes, MAX_STEPS)  # with 0, each is read at once
        self._current = gpu.zeros(n_bytes, np.uint8)
        self._archive = gpu.zeros(n_bytes * self.max_steps, np.uint8)
        self._n_archived = 0
        self._read_steps: list[Step] = []

        self.level = self._current.part(0, 1, level)
        self.scales = self._current.part(level.itemsize, capacity.n_outputs, scale)
        self.nodes = self._current.part(self._header.itemsize, capacity.nodes, node)
        self.sets = self._current.part(self._sets_offset, n_words, np.uint32)

    def _read(self, fetch: Callable[[int, int], Array]) -> Step:
        """`fetch(first, size)` gives some bytes of one report."""
        (header,) = fetch(0, self._header.itemsize).view(self._header)
        n_nodes, scales = int(header["level"]["end"]), header["scales"]
        nodes = fetch(self._header.itemsize, n_nodes * Node.dtype().itemsize).view(Node.dtype())
        n_sets = (n_nodes - len(scales)) // 2
        sets = fetch(self._sets_offset, 4 * n_sets * self._set_words).view(np.uint32)
        return Step(nodes, sets.reshape(n_sets, self._set_words), scales)

    def _download(self, first: int, size: int) -> Array:
        part = self._current.part(first, size)
        return self._gpu.download(part) if size else np.empty(0, np.uint8)

    def _empty_archive(self) -> None:
        """One copy of all, unused nodes included, since the GPU idles through every wait."""
        if self._n_archived:
            reports = self._gpu.download(self._archive.part(0, self._n_archived * self._size))
            for report in reports.reshape(-1, self._size):
                self._read_steps.append(self._read(functools.partial(_copy_out, report)))
        self._n_archived = 0

    def archive(self) -> None:
        if self._n_archived == self.max_steps:
            self._empty_archive()
        if self.max_steps:
            place = self._archive.part(self._n_archived * self._size, self._size)
            self._gpu.copy(place, self._current)
            self._n_archived += 1
        else:
            self._read_steps.append(self._read(self._download))

    def collect(self) -> list[Step]:
        self._empty_archive()
        steps, self._read_steps = self._read_steps, []
        return steps
