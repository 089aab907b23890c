"""A metric that needs all rows at once, such as AUC, on rows that are spread over processes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.collective import SingleProcess
from gpuboost.data.agreement import together
from gpuboost.data.labels import join_labels
from gpuboost.formulas.machine import Machine
from gpuboost.metrics.base import Finish, Metric
from gpuboost.objectives.point import Targets
from gpuboost.objectives.sample import Sample
from gpuboost.threads import Pool


class Gathered(Metric):
    """The first process scores everyone's margins on its CPU, as a single process would."""

    distributes = True
    calls_python = True

    def __init__(self, metric: Metric) -> None:
        super().__init__(metric.name, metric.objective)
        self._metric, self.higher_is_better = metric, metric.higher_is_better

    def check(self, sample: Sample) -> None:
        whole = _whole(sample)
        together(lambda: self._metric.check(whole) if whole else None, sample.collective)

    def plan(self, machine: Machine, sample: Sample, targets: Targets) -> Finish:
        collective, whole, scores = sample.collective, _whole(sample), list[Any]()
        judge = whole and _judge(self._metric, whole)

        def call() -> None:
            parts = collective.gather(machine.read(targets.margins))
            scores.append(collective.gather(judge and judge(parts))[0])

        machine.steps.append(call)
        return lambda sums: float(scores.pop(0))


def _whole(sample: Sample) -> Sample | None:
    parts = sample.collective.gather(sample.labels)
    return None if sample.collective.rank else Sample(join_labels(parts), SingleProcess())


def _judge(metric: Metric, sample: Sample) -> Callable[[list[Array]], float]:
    """From each process's margins [output, row] to the score of the whole sample."""
    from gpuboost.evaluation import Evaluator  # these import the metrics
    from gpuboost.task import Task

    zeros = np.zeros(metric.objective.n_outputs)
    evaluator = Evaluator(Task(metric.objective, zeros, [metric], [sample] * 2, zeros + 1), Pool(1))
    return lambda parts: evaluator.scores([np.hstack(parts).T])[0][0]
