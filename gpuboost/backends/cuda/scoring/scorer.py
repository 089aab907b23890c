"""The GPU's scorer, which sets each round's sums aside until the host asks for a batch."""

import numpy as np

from gpuboost.backends.cuda.gpu import Gpu
from gpuboost.backends.cuda.memory import Buffer
from gpuboost.backends.cuda.scoring.machine import CudaMachine, DeviceArray, as_struct
from gpuboost.backends.cuda.scoring.modules import gradient_text
from gpuboost.backends.scorer import Scorer
from gpuboost.collective import Collective
from gpuboost.task import Task

MAX_ROUNDS = 32


class CudaScorer(Scorer):
    """Declares its buffers. Commit the GPU's memory, and then call `bind`.

    `gradient_source` defines `read_gradient` for other kernels, and `targets` is its struct.
    """

    def __init__(self, task: Task, margins: list[Buffer], gpu: Gpu, collective: Collective) -> None:
        machine = CudaMachine(gpu, collective)
        shapes = [(task.objective.n_outputs, sample.n_rows) for sample in task.samples]
        super().__init__(task, list(map(DeviceArray, margins, shapes)), machine)
        self._preparation = list(map(machine.guarded, self._preparation))
        self._evaluation = list(map(machine.guarded, self._evaluation))
        self.bind = machine.bind
        self.targets = as_struct(self._targets)
        self.gradient_source = gradient_text(task.objective.read_gradient)
        self.rounds_per_collect = 1 if self.calls_python else MAX_ROUNDS
        self._gpu, self._size = gpu, self._sums.buffer.size
        self._archive = gpu.zeros(MAX_ROUNDS * self._size, np.int64)
        self._n_archived = 0

    def evaluate(self) -> None:
        super().evaluate()
        if self._size:
            place = self._archive.part(self._n_archived * self._size, self._size)
            self._gpu.copy(place, self._sums.buffer)
        self._n_archived += 1

    def collect(self) -> list[list[list[float]]]:
        """Wait, and return the scores [round][set][metric] since the last call."""
        n_rounds, self._n_archived = self._n_archived, 0
        if not n_rounds * self._size:
            return [[] for _ in range(n_rounds)]
        sums = self._gpu.download(self._archive.part(0, n_rounds * self._size))
        return [self._scores(of_round) for of_round in sums.reshape(n_rounds, -1)]
