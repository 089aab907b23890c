"""The operations of `formulas.machine.Machine` as kernel launches."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpuboost.arrays import Array
from gpuboost.backends.cuda.gpu import Gpu
from gpuboost.backends.cuda.launch import Launch
from gpuboost.backends.cuda.memory import Buffer
from gpuboost.backends.cuda.scoring.modules import RUN, scoring_source, stage_source
from gpuboost.backends.cuda.source import ROW_THREADS
from gpuboost.collective import Collective
from gpuboost.formulas.machine import Sorted, Step
from gpuboost.formulas.stages import Stage


class DeviceArray(NamedTuple):
    buffer: Buffer
    shape: tuple[int, ...]


def as_struct(data: Any) -> dict[str, Any]:
    """The fields of the struct that `stages.print_struct` prints for a named tuple."""
    fields = {}
    for name, value in data._asdict().items():
        fields[name] = value.buffer if isinstance(value, DeviceArray) else value
        if isinstance(value, DeviceArray) and len(value.shape) == 2:
            fields[f"{name}_stride"] = value.shape[1]
    return fields


class CudaMachine:
    """Steps can run once the GPU's memory is committed and `bind` has been called."""

    def __init__(self, gpu: Gpu, collective: Collective) -> None:
        self._gpu, self._collective = gpu, collective
        self.steps: list[Step] = []
        self._unbound: list[functools.partial[Launch]] = []
        self._launches: list[Launch] = []
        self._own: set[Step] = set()

    def bind(self) -> None:
        self._launches = [bind() for bind in self._unbound]

    def _append(self, step: Step) -> None:
        self._own.add(step)
        self.steps.append(step)

    def guarded(self, step: Step) -> Step:
        """A step that is not the machine's own calls Python, such as a user's objective."""
        return step if step in self._own else functools.partial(self._gpu.as_caller, step)

    def _launch(self, source: str, name: str, shape: tuple[int, ...], /, **arguments: Any) -> None:
        grid, index = (self._gpu.row_blocks(shape[1]), shape[0]), len(self._unbound)
        bind = functools.partial(self._gpu.bind, source, name, grid, ROW_THREADS, **arguments)
        self._unbound.append(bind)
        self._append(lambda: self._launches[index]())

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> DeviceArray:
        return DeviceArray(self._gpu.zeros(math.prod(shape), dtype), shape)

    def constant(self, array: Array) -> DeviceArray:
        return DeviceArray(self._gpu.constant(array), array.shape)

    def part(self, memory: DeviceArray, first: int, size: int) -> DeviceArray:
        return DeviceArray(memory.buffer.part(first, size), (size,))

    def read(self, memory: DeviceArray) -> Array:
        with self._gpu.card_current():
            return self._gpu.download(memory.buffer).reshape(memory.shape)

    def write(self, memory: DeviceArray, array: Array) -> None:
        with self._gpu.card_current():
            self._gpu.upload(memory.buffer, array)

    def each(self, stage: Stage, data: Any, shape: tuple[int, ...]) -> None:
        self._launch(
            stage_source(stage), stage.__name__, shape, data=as_struct(data), count=shape[1]
        )

    def add_up(self, values: DeviceArray, bits: int, sums: DeviceArray) -> None:
        code, (n_outputs, n_rows) = scoring_source(), values.shape
        largest, totals = (sums.buffer.part(first, n_outputs) for first in (0, n_outputs))
        common = {"values": values.buffer, "n_rows": n_rows, "largest": largest}
        self._append(functools.partial(self._gpu.clear, sums.buffer))
        self._launch(code, "find_largest", values.shape, **common)
        self._append(functools.partial(self._collective.max, largest))
        self._launch(code, "add_fixed_point", values.shape, **common, bits=bits, totals=totals)
        self._append(functools.partial(self._collective.sum, totals))

    def normalise(
        self, margins: DeviceArray, normalisers: DeviceArray, winners: DeviceArray
    ) -> None:
        n_outputs, n_rows = margins.shape
        self._launch(
            scoring_source(),
            "normalise",
            (1, n_rows),
            margins=margins.buffer,
            n_outputs=n_outputs,
            n_rows=n_rows,
            normalisers=normalisers.buffer,
            winners=winners.buffer,
        )

    def sort(self, keys: DeviceArray, starts: Array, *, stable: bool) -> Sorted:
        code, places = scoring_source(), (1, keys.buffer.size)
        spare_keys, origins, spare_origins = (
            self._gpu.zeros(places[1], np.int64) for _ in range(3)
        )
        source = {"keys": spare_keys, "origins": spare_origins}
        target = {"keys": keys.buffer, "origins": origins}
        spans = {"starts": self._gpu.constant(starts), "n_spans": len(starts) - 1}
        self._launch(code, "sort_runs", places, keys=keys.buffer, target=source, spans=spans)
        width, longest = RUN, np.diff(starts).max(initial=0)
        while width < longest:
            self._launch(
                code, "merge_runs", places, source=source, target=target, spans=spans, width=width
            )
            source, target, width = target, source, 2 * width
        return Sorted(*(DeviceArray(buffer, keys.shape) for buffer in source.values()))

    def add_pairs(self, pairs: Any, starts: Array, /) -> None:
        n_rows = int(starts[-1])
        self._launch(
            scoring_source(), "add_pairs", (1, n_rows), pairs=as_struct(pairs), n_rows=n_rows
        )
