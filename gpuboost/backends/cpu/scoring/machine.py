"""The operations of `formulas.machine.Machine` as compiled loops on a pool of threads."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuboost.arrays import Array
from gpuboost.backends.cpu.scoring import loops, pairs, sorting
from gpuboost.calls import Call
from gpuboost.collective import Collective
from gpuboost.formulas.machine import Sorted, Step
from gpuboost.formulas.stages import Stage
from gpuboost.threads import Pool


class CpuMachine:
    def __init__(self, pool: Pool, collective: Collective) -> None:
        self._pool, self._collective = pool, collective
        self.steps: list[Step] = []

    def _run(self, work: float, function: Callable[..., None], *arguments: Any) -> None:
        self.steps.append(functools.partial(self._pool.run, work, Call(function, *arguments)))

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
        return np.zeros(shape, dtype)

    def constant(self, array: Array) -> Array:
        return np.ascontiguousarray(array)

    def part(self, memory: Array, first: int, size: int) -> Array:
        return memory.reshape(-1)[first : first + size]

    def read(self, memory: Array) -> Array:
        return memory.copy()

    def write(self, memory: Array, array: Array) -> None:
        memory[...] = array

    def each(self, stage: Stage, data: Any, shape: tuple[int, ...]) -> None:
        self._run(4 * shape[0] * shape[1], loops.loop_over(stage), data, *shape)

    def add_up(self, values: Array, bits: int, sums: Array) -> None:
        largest, totals = sums[: len(values)], sums[len(values) :]
        self.steps.append(functools.partial(sums.fill, 0))
        self._run(values.size / 2, loops.find_largest, values, largest)
        self.steps.append(functools.partial(self._collective.max, largest))
        self._run(values.size / 2, loops.add_fixed_point, values, largest, bits, totals)
        self.steps.append(functools.partial(self._collective.sum, totals))

    def normalise(self, margins: Array, normalisers: Array, winners: Array) -> None:
        work = 2 * margins.size
        room = np.empty((self._pool.threads_for(work), loops.NORMALISED_ROWS))
        self._run(work, loops.normalise, margins, normalisers, winners, room)

    def sort(self, keys: Array, starts: Array, *, stable: bool) -> Sorted:
        shape, flat = keys.shape, keys.reshape(-1)
        source = Sorted(np.empty_like(flat), np.empty_like(flat))
        target = Sorted(flat, np.empty_like(flat))
        longest, work = int(np.diff(starts).max(initial=0)), 20 * len(flat)
        if stable:
            width = sorting.RUN
            self._run(work, sorting.sort_runs, flat, source, sorting.cut(starts, width))
        else:
            pieces = -(-self._pool.threads_for(work) // (len(starts) - 1))
            width = -(-longest // pieces)
            runs = sorting.cut(starts, width)
            sort_one = functools.partial(sorting.sort_long_run, flat, source, runs)
            self.steps.append(functools.partial(self._pool.for_each, work, sort_one, len(runs) - 1))
        while width < longest:
            runs = sorting.cut(starts, 2 * width)
            self._run(work / 4, sorting.merge_runs, source, target, runs, width)
            source, target, width = target, source, 2 * width
        return Sorted(source.keys.reshape(shape), source.origins.reshape(shape))

    def add_pairs(self, data: Any, starts: Array, /) -> None:
        sizes = np.diff(starts)
        self._run(int((sizes * np.minimum(sizes, data.top)).sum()), pairs.add_pairs, data)
