"""A pool of plain threads for compiled loops. Unlike OpenMP's, it is safe after `fork`."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from queue import Empty, SimpleQueue
from typing import Any, Self

import joblib
import numpy as np

from gpuboost.arrays import Array
from gpuboost.jit import atomic_add, atomic_exchange, atomic_load, loop, step, yield_core

_WORK_PER_THREAD = 20_000  # the nanoseconds of work that pay for one more thread
_SPINS = 2000  # about half a millisecond
_NAP_SECONDS = 1e-4
_LONG_WORK = 50_000_000  # estimates can be several times too low
_LISTEN_SECONDS = 0.1
_NO_TASK = 1 << 62

# The elements of `tasks`: the next task; the number of the job that is posted, and of the one that
# helpers may join; the threads that it wants, or -1 at the end; and the helpers inside it.
_NEXT, _POSTED, _OPEN, _WANTED, _INSIDE, _SLOTS = 0, 8, 16, 17, 24, 32


def count_threads(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for: None is all usable cores, -2 all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores: int = joblib.cpu_count()  # honours CPU affinity and cgroup quotas
    limit = os.environ.get("OMP_NUM_THREADS", "")  # joblib sets this in its workers
    if limit.isdecimal():
        cores = min(cores, int(limit))
    return max(1, cores + 1 + (n_jobs or -1))


@step
def claim(tasks: Array, stop: int, stride: int) -> Iterator[int]:
    """Yield this thread's share of `range(0, stop, stride)`: whatever is next when it is free.

    The first call opens the job to the helpers. By then the caller has let go of the GIL, which
    they need for a moment to enter the loop.
    """
    job = atomic_exchange(tasks, _POSTED, 0)
    if job:
        atomic_exchange(tasks, _OPEN, job)
    task = atomic_add(tasks, _NEXT, stride)
    while task < stop:
        yield task
        task = atomic_add(tasks, _NEXT, stride)


@loop
def _join_next(tasks: Array, thread: int, last_job: int, is_inside: bool) -> int:
    """Leave the last job, and spin for a later one. Returns its number, or 0 after a while."""
    if is_inside:
        atomic_add(tasks, _INSIDE, -1)
    for _ in range(_SPINS):
        job = atomic_load(tasks, _OPEN)
        if job > last_job and thread < tasks[_WANTED]:
            atomic_add(tasks, _INSIDE, 1)
            if atomic_load(tasks, _OPEN) == job:
                return job
            atomic_add(tasks, _INSIDE, -1)
        if tasks[_WANTED] < 0:
            break
        yield_core()
    return 0


@loop
def _close(tasks: Array) -> bool:
    """Admit no more helpers, and spin for a while until those inside have left."""
    atomic_exchange(tasks, _POSTED, 0)
    atomic_exchange(tasks, _OPEN, 0)
    for _ in range(_SPINS):
        if atomic_load(tasks, _INSIDE) == 0:
            return True
        yield_core()
    return False


class _Helper(threading.Thread):
    def __init__(self, number: int, serve: Callable[["_Helper"], None]) -> None:
        super().__init__(target=serve, args=(self,), name=f"gpuboost-{number}", daemon=True)
        self.number, self.is_asleep = number, False
        self.alarm: SimpleQueue[None] = SimpleQueue()


class Pool:
    """Runs one function on several threads at once. Threads start when first needed.

    A level of a tree can be shorter than the time it takes to wake a thread, so a helper spins for
    a moment before it sleeps. The caller never waits for a helper that has not joined the job.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs
        self._tasks = np.zeros(_SLOTS, np.int64)
        self._helpers: list[_Helper] = []
        self._job_number = 0
        self._job: tuple[Callable[..., None], tuple[Any, ...]] | None = None
        self._errors: list[BaseException] = []

    @functools.cached_property
    def n_threads(self) -> int:
        return count_threads(self._n_jobs)

    def threads_for(self, work: float) -> int:
        """The threads worth using for roughly `work` nanoseconds of computing."""
        wanted = int(work // _WORK_PER_THREAD)
        return min(wanted, self.n_threads) if wanted > 1 else 1

    def run(self, work: float, function: Callable[..., None], *args: Any) -> None:
        """Call `function(thread, tasks, *args)` on each thread. It takes its work from `claim`."""
        self._tasks[_NEXT] = 0
        if work < _LONG_WORK:
            self._share(self.threads_for(work), function, args)
            return
        # Compiled code does not see Ctrl-C, so this thread only waits, and withdraws the tasks.
        with ThreadPoolExecutor(1, "gpuboost") as executor:
            try:
                job = executor.submit(self._share, self.threads_for(work), function, args)
                # An endless wait is deaf once a library, such as polars, handles signals too.
                while not wait([job], _LISTEN_SECONDS).done:
                    pass
                job.result()
            finally:
                self._tasks[_NEXT] = _NO_TASK

    def _share(self, threads: int, function: Callable[..., None], args: tuple[Any, ...]) -> None:
        tasks = self._tasks
        if threads == 1:
            function(0, tasks, *args)
            return

        self._job, self._job_number = (function, args), self._job_number + 1
        tasks[_WANTED], tasks[_POSTED] = threads, self._job_number
        while len(self._helpers) + 1 < threads:
            self._helpers.append(_Helper(len(self._helpers) + 1, self._serve))
            self._helpers[-1].start()
        for helper in self._helpers[: threads - 1]:
            if helper.is_asleep:
                helper.is_asleep = False
                helper.alarm.put(None)
        try:
            function(0, tasks, *args)
        finally:
            while not _close(tasks):
                time.sleep(_NAP_SECONDS)
            self._job = None
        if self._errors:
            raise self._errors.pop()

    def _serve(self, helper: _Helper) -> None:
        tasks, last_job, job = self._tasks, 0, 0
        while (job := _join_next(tasks, helper.number, last_job, job > 0)) or tasks[_WANTED] >= 0:
            if job and self._job:
                last_job = job
                try:
                    self._job[0](helper.number, tasks, *self._job[1])
                except BaseException as error:  # raised again by the caller
                    self._errors.append(error)
            elif not job:
                helper.is_asleep = True
                is_due = (
                    self._job and self._job_number > last_job and helper.number < tasks[_WANTED]
                )
                with contextlib.suppress(Empty):  # a job that is due but not open is compiling
                    helper.alarm.get(timeout=_NAP_SECONDS if is_due else None)

    def for_each(self, work: float, function: Callable[[int], object], count: int) -> None:
        """Call the Python function `function(index)` for each index below `count`."""
        indices = iter(range(count))

        def drain(thread: int, tasks: Array) -> None:
            if thread == 0:
                tasks[_OPEN], tasks[_POSTED] = tasks[_POSTED], 0
            for index in indices:
                if tasks[_NEXT] != _NO_TASK:
                    function(index)

        self.run(work if count > 1 else 0, drain)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._tasks[_WANTED] = -1
        for helper in self._helpers:
            helper.alarm.put(None)
        for helper in self._helpers:
            helper.join()
