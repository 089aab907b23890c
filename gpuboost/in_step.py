"""Several runs as one trainer, so that all stop at the same round."""

import math

from gpuboost.booster import Booster
from gpuboost.run import Run, Scores


class InStep:
    """Its scores are the means of the runs'."""

    def __init__(self, runs: list[Run]) -> None:
        self._runs = runs
        self.device, self.metrics, self.first_round = runs[0].device, runs[0].metrics, 0
        self.rounds_per_collect = min(run.rounds_per_collect for run in runs)
        self.scores: list[Scores] = []

    def advance(self, count: int) -> list[Scores]:
        rounds = zip(*(run.advance(count) for run in self._runs), strict=True)
        self.scores += map(_mean, rounds)
        return self.scores[-count:]

    def booster(self, best: int | None = None) -> Booster:
        """The first run's model."""
        return self._runs[0].booster(best)


def _mean(runs: tuple[Scores, ...]) -> Scores:
    return {
        name: {metric: math.fsum(run[name][metric] for run in runs) / len(runs) for metric in first}
        for name, first in runs[0].items()
    }
