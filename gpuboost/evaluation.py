"""Score margins that no run holds: those of a finished model, of a trial, or of a blend."""

from collections.abc import Iterable

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cpu.scoring import CpuScorer
from gpuboost.collective import SingleProcess
from gpuboost.data.device import to_host
from gpuboost.data.labels import Labels
from gpuboost.task import Task, pose_task
from gpuboost.task_params import TaskParams
from gpuboost.threads import Pool


class Evaluator:
    """A task's metrics on its evaluation sets, planned once for many calls."""

    def __init__(self, task: Task, pool: Pool) -> None:
        margins = [np.zeros((task.objective.n_outputs, sample.n_rows)) for sample in task.samples]
        self._scorer = CpuScorer(task, margins, pool, task.samples[0].collective)
        self._margins = margins[1:]

    def scores(self, margins: Iterable[Array]) -> list[list[float]]:
        """[set][metric], from each set's margins [row, output]."""
        for target, values in zip(self._margins, margins, strict=True):
            target[:] = values.T
        self._scorer.evaluate()
        (sets,) = self._scorer.collect()
        return sets


def score_margins(params: TaskParams, margins: Array, labels: Labels, n_jobs: int | None) -> float:
    """The one metric of `params` on these margins."""
    task = pose_task(params, labels, {"score": labels}, SingleProcess())
    with Pool(n_jobs) as pool:
        ((score,),) = Evaluator(task, pool).scores([to_host(margins).reshape(len(margins), -1)])
    return score
