"""The exchanges' algorithms, between threads and for more workers than a test can start."""

import pytest

pytest.importorskip("distributed")

import contextlib
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np

from gpuboost.dask import packing
from gpuboost.dask.collective import LONG_VALUES, Workers

EDGES = [0, 1, -1, 2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**32, 2**63 - 1, -(2**63)]


class QueueLinks:
    """It passes messages by reference, and so shows a buffer that is reused too soon."""

    def __init__(self, rank, queues):
        self.rank, self.size, self._queues = rank, len(queues), queues

    def connect(self, peers):
        self._peers = peers

    def check(self):
        pass

    def send(self, peer, message):
        assert peer in self._peers
        self._queues[self.rank][peer].put(message)

    def receive(self, peer):
        message = self._queues[peer][self.rank].get(timeout=60)
        return {key: getattr(value, "data", value) for key, value in message.items()}


def run_workers(size, work):
    queues = [[SimpleQueue() for _ in range(size)] for _ in range(size)]
    workers = [Workers(QueueLinks(rank, queues), contextlib.ExitStack()) for rank in range(size)]
    with ThreadPoolExecutor(size) as executor:
        return list(executor.map(work, workers))


@pytest.mark.parametrize("edge", EDGES)
def test_packing_is_exact(edge):
    values = np.zeros(3 * packing.BLOCK + 5, np.int64)
    values[[3, -1]], values[packing.BLOCK : 2 * packing.BLOCK] = edge, -7
    words = np.empty(packing.most_words(len(values)), np.int32)
    words = words[: packing.pack(values, words)]
    width = 0 if edge == 0 else 1 if -(2**31) <= edge < 2**31 else 2
    assert len(words) == 4 + packing.BLOCK + width * (packing.BLOCK + 5)
    words.flags.writeable = False
    copy = np.full_like(values, 9)
    packing.merge(words, copy, packing.COPY)
    assert np.array_equal(copy, values)


@pytest.mark.parametrize("size", [2, 3, 5, 8, 11])
@pytest.mark.parametrize("length", [3, 4 * LONG_VALUES + 1])
def test_sums_maxima_and_gathers(size, length):
    rng = np.random.default_rng(0)
    bits = np.repeat(rng.choice([0, 20, 31, 55], length // 300 + 1), 300)[:length]
    values = rng.integers(-(1 << bits), 1 << bits, (size, length)) * (bits > 0)

    def work(workers):
        total, largest = values[workers.rank].copy(), values[workers.rank].copy()
        workers.sum(total)
        workers.max(largest)
        assert np.array_equal(total, values.sum(axis=0))
        assert np.array_equal(largest, values.max(axis=0))
        return workers.gather(str(workers.rank))

    assert run_workers(size, work) == [list(map(str, range(size)))] * size


@pytest.mark.parametrize(("size", "megabytes"), [(2, 7.4), (8, 13.3), (64, 16.3)])
def test_the_bytes_of_a_tree_hardly_grow_with_the_workers(size, megabytes):
    """The figures of docs/dask.md: depth 8, and 28 features of 256 bins."""

    def work(workers):
        for n_histograms in (1, 1, 2, 4, 8, 16, 32, 64):
            workers.sum(np.ones(n_histograms * 28 * 256 * 2, np.int64))
        return workers.traffic["sum_bytes"] / 1e6

    assert max(run_workers(size, work)) == pytest.approx(megabytes, abs=0.05)
