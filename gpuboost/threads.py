"""A pool of plain threads for compiled loops. Unlike OpenMP's, it is safe after `fork`."""

import functools
import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from queue import SimpleQueue
from typing import Any, Self

import numpy as np

from gpuboost.arrays import Array
from gpuboost.calls import FAILURE, NEXT, NO_TASK, Call, call_again, run_alone
from gpuboost.jit import atomic_add, atomic_exchange, atomic_load, loop, yield_core

_THREAD_COST = 1500  # the nanoseconds that each thread adds to a job, if it is already spinning
_STARTING_FACTOR = 32  # and how many times that if it must first be started or woken
_SPINS = 2000  # about half a millisecond
_LONG_WORK = 50_000_000  # estimates can be several times too low
_LISTEN_SECONDS = 0.1

# The elements of a pool's board: the number of the job that helpers may join, or 0; its call; the
# threads that it wants; the last job's number; whether the pool has ended; the helpers inside the
# job; and whether it failed in one.
_OPEN, _CALL, _WANTED, _LAST, _ENDED, _INSIDE, _FAILED, _SLOTS = 0, 1, 2, 3, 4, 16, 17, 24


def count_cores() -> int:
    """It honours CPU affinity and cgroup quotas."""
    import joblib

    return int(joblib.cpu_count())


def count_threads(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for: None is all usable cores, -2 all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = count_cores()
    limit = os.environ.get("OMP_NUM_THREADS", "")  # joblib sets this in its workers
    if limit.isdecimal():
        cores = min(cores, int(limit))
    return max(1, cores + 1 + (n_jobs or -1))


@loop
def _lead(board: Array, call: int) -> bool:
    """Open a job, work on it, and wait for the helpers that joined. Returns whether it failed."""
    board[_CALL], board[_LAST] = call, board[_LAST] + 1
    atomic_exchange(board, _OPEN, board[_LAST])
    failed = call_again(call, 0)
    atomic_exchange(board, _OPEN, 0)
    while atomic_load(board, _INSIDE):
        yield_core()
    return bool(atomic_exchange(board, _FAILED, 0)) | failed


@loop
def _help(board: Array, thread: int) -> None:
    """Join each job that wants this thread, until there has been none for a while."""
    last_job = spins = 0
    while spins < _SPINS and not board[_ENDED]:
        job = atomic_load(board, _OPEN)
        if job > last_job and thread < board[_WANTED]:
            atomic_add(board, _INSIDE, 1)
            if atomic_load(board, _OPEN) == job and call_again(board[_CALL], thread):
                board[_FAILED] = 1
            atomic_add(board, _INSIDE, -1)
            last_job, spins = job, 0
        else:
            yield_core()
            spins += 1


class Pool:
    """Runs one function on several threads at once. Threads start when first needed.

    A level of a tree can be shorter than the time it takes to wake a thread, so a helper spins for
    a moment before it sleeps. The caller never waits for a helper that has not joined the job.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs
        self._board = np.zeros(_SLOTS, np.int64)
        self._notes = self._board.data  # quicker to index
        self._helpers: list[threading.Thread] = []
        self._sleepers: dict[int, SimpleQueue[None]] = {}
        self._executor: ThreadPoolExecutor | None = None

    @functools.cached_property
    def n_threads(self) -> int:
        return count_threads(self._n_jobs)

    def threads_for(self, work: float) -> int:
        """The most threads worth using for roughly `work` nanoseconds of computing."""
        if work < 4 * _THREAD_COST:
            return 1
        return min(int(math.sqrt(work / _THREAD_COST)), self.n_threads)

    def run(self, work: float, function: Call | Callable[..., None], *args: Any) -> None:
        """Share a threaded loop (see `calls`) among threads. One that recurs should be a `Call`."""
        if isinstance(function, Call):
            call, threads = function, self.threads_for(work)
        else:
            threads = self.threads_for(work / _STARTING_FACTOR)
            if threads == 1 and work < _LONG_WORK:
                return run_alone(function, *args)
            call = Call(function, *args)
        call.tasks[NEXT] = 0
        if work < _LONG_WORK:
            return self._share(call, threads)
        # Compiled code does not see Ctrl-C, so this thread only waits, and withdraws the tasks.
        with ThreadPoolExecutor(1, "gpuboost") as executor:
            try:
                job = executor.submit(self._share, call, threads)
                # An endless wait is deaf once a library, such as polars, handles signals too.
                while not wait([job], _LISTEN_SECONDS).done:
                    pass
                return job.result()
            finally:
                call.tasks[NEXT] = NO_TASK

    def _share(self, call: Call, threads: int) -> None:
        self._notes[_WANTED] = threads
        if self._sleepers or len(self._helpers) + 1 < threads:
            self._wake(threads)
        failed = _lead(self._board, call.address)
        self._notes[_WANTED] = 0
        if failed:
            raise RuntimeError(FAILURE)

    def _wake(self, threads: int) -> None:
        for thread in range(1, threads):
            if thread > len(self._helpers):
                name = f"gpuboost-{thread}"
                helper = threading.Thread(None, self._serve, name, (thread,), daemon=True)
                helper.start()
                self._helpers.append(helper)
            elif alarm := self._sleepers.pop(thread, None):
                alarm.put(None)

    def _serve(self, thread: int) -> None:
        alarm: SimpleQueue[None] = SimpleQueue()
        while not self._notes[_ENDED]:
            self._sleepers.pop(thread, None)
            _help(self._board, thread)
            # In this order, a job that the caller is posting now either sees us or is seen.
            self._sleepers[thread] = alarm
            if self._notes[_WANTED] <= thread and not self._notes[_ENDED]:
                alarm.get()

    def for_each(self, work: float, function: Callable[[int], object], count: int) -> None:
        """Call the Python function `function(index)` for each index below `count`."""
        indices = iter(range(count))

        def drain() -> None:
            try:
                for index in indices:
                    function(index)
            finally:  # after an error or Ctrl-C, the other threads stop too
                for _ in indices:
                    pass

        n_others = min(self.threads_for(work / _STARTING_FACTOR), count) - 1
        if n_others < 1:
            return drain()
        self._executor = self._executor or ThreadPoolExecutor(self.n_threads - 1, "gpuboost")
        others = [self._executor.submit(drain) for _ in range(n_others)]
        try:
            drain()
        finally:
            wait(started := [other for other in others if not other.cancel()])
        for other in started:
            other.result()
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._notes[_ENDED] = 1
        for alarm in list(self._sleepers.values()):
            alarm.put(None)
        for helper in self._helpers:
            helper.join()
        if self._executor:
            self._executor.shutdown()
