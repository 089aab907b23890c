"""A cluster of threads, to test that everything global passes through the collective."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np

from gpuboost.backends.cuda import gpu
from gpuboost.backends.cuda.memory import Buffer
from gpuboost.collective import SingleProcess

_current = threading.local()


class ThreadCollective(SingleProcess):
    def __init__(self, rank, posts, barrier):
        self.rank, self.size = rank, len(posts)
        self._posts, self._barrier = posts, barrier

    def gather(self, value):
        self._posts[self.rank] = value
        self._barrier.wait()
        values = list(self._posts)
        self._barrier.wait()
        return values

    def sum(self, values):
        self._reduce(values, np.sum)

    def max(self, values):
        self._reduce(values, np.max)

    def _reduce(self, values, reduction):
        if not isinstance(values, Buffer):
            values[...] = reduction(self.gather(values.copy()), axis=0)
            return
        host = _current.gpu.download(values)
        self._reduce(host, reduction)
        _current.gpu.upload(values, host)


class _TrackedGpu(gpu.Gpu):
    def __init__(self, *args):
        super().__init__(*args)
        _current.gpu = self


def run_cluster(size, work):
    """Return `work(collective)` of each of `size` workers."""
    posts, barrier = [None] * size, threading.Barrier(size, timeout=300)

    def worker(rank):
        try:
            return work(ThreadCollective(rank, posts, barrier))
        except threading.BrokenBarrierError:
            return None  # another worker's error is the one to report
        except BaseException:
            barrier.abort()
            raise

    with mock.patch.object(gpu, "Gpu", _TrackedGpu), ThreadPoolExecutor(size) as executor:
        return list(executor.map(worker, range(size)))
