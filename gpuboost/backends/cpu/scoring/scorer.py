"""The CPU's scorer, which finishes each score at once."""

from gpuboost.arrays import Array
from gpuboost.backends.cpu.scoring.machine import CpuMachine
from gpuboost.backends.scorer import Scorer
from gpuboost.collective import Collective
from gpuboost.task import Task
from gpuboost.threads import Pool


class CpuScorer(Scorer):
    """Loops get a row's weighted (g, h) from the formula `read_gradient(targets, output, row)`."""

    rounds_per_collect = 1

    def __init__(
        self, task: Task, margins: list[Array], pool: Pool, collective: Collective
    ) -> None:
        super().__init__(task, margins, CpuMachine(pool, collective))
        self.targets = self._targets
        self.read_gradient = task.objective.read_gradient
        self._rounds: list[list[list[float]]] = []

    def evaluate(self) -> None:
        super().evaluate()
        self._rounds.append(self._scores(self._sums))

    def collect(self) -> list[list[list[float]]]:
        """The scores [round][set][metric] since the last call."""
        rounds, self._rounds = self._rounds, []
        return rounds
