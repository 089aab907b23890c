"""A metric that needs all rows at once, such as AUC, on rows that are spread over processes."""

import functools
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
from gpuboost.sums import from_fixed_point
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
        judge = whole and _Judge(self._metric, whole)

        def call() -> None:
            parts = collective.gather(machine.read(targets.margins))
            scores.append(collective.gather(judge and judge.score(parts))[0])

        machine.steps.append(call)
        return lambda sums: float(scores.pop(0))


def _whole(sample: Sample) -> Sample | None:
    parts = sample.collective.gather(sample.labels)
    return None if sample.collective.rank else Sample(join_labels(parts), SingleProcess())


class _Judge:
    def __init__(self, metric: Metric, sample: Sample) -> None:
        from gpuboost.backends.cpu.scoring.machine import CpuMachine  # back ends import metrics
        from gpuboost.backends.scorer import declare_targets

        machine, objective = CpuMachine(Pool(1), SingleProcess()), metric.objective
        self._margins, values = np.zeros((2, objective.n_outputs, sample.n_rows))
        scales = np.ones(objective.n_outputs)
        targets = declare_targets(machine, objective, scales, sample, self._margins)
        self._finish = metric.plan(machine, sample, targets._replace(values=values))
        self._sums = np.zeros(2 * objective.n_outputs, np.int64)
        machine.add_up(values, sample.sum_bits, self._sums)
        self._steps = machine.steps
        self._to_float = functools.partial(from_fixed_point, bits=sample.sum_bits)

    def score(self, parts: list[Array]) -> float:
        np.concatenate(parts, axis=1, out=self._margins)
        for step in self._steps:
            step()
        largest, totals = self._sums.reshape(2, -1).tolist()
        return self._finish(list(map(self._to_float, totals, largest)))
