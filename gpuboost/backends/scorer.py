"""Gradients and scores from margins. The plan is written once, and a `Machine` carries it out."""

import numpy as np

from gpuboost.arrays import Array
from gpuboost.formulas.machine import Machine, Memory, Step
from gpuboost.metrics.base import Finish
from gpuboost.objectives.point import Targets
from gpuboost.objectives.sample import Sample
from gpuboost.sums import from_fixed_point
from gpuboost.task import Task


class Scorer:
    """`margins` are float64 [output, row]: the training set's, and then each evaluation set's."""

    def __init__(self, task: Task, margins: list[Memory], machine: Machine) -> None:
        self._task, self._machine = task, machine
        objective, (train, *evals) = task.objective, task.samples
        self._targets = objective.plan(machine, train, self._declare(train, margins[0]))
        self._preparation = self._take_steps()
        self.needs_preparation = bool(self._preparation)
        self.calls_python = objective.calls_python or (
            bool(evals) and any(metric.calls_python for metric in task.metrics)
        )

        width = 2 * objective.n_outputs
        self._sums = machine.zeros((len(evals) * len(task.metrics) * width,), np.int64)
        self._finishes: list[list[Finish]] = []
        first = 0
        for sample, of_set in zip(evals, margins[1:], strict=True):
            targets = self._declare(sample, of_set)._replace(values=machine.zeros(of_set.shape))
            self._finishes.append([])
            for metric in task.metrics:
                self._finishes[-1].append(metric.plan(machine, sample, targets))
                if not metric.calls_python:
                    sums = machine.part(self._sums, first, width)
                    machine.add_up(targets.values, sample.sum_bits, sums)
                first += width
        self._evaluation = self._take_steps()

    def _declare(self, sample: Sample, margins: Memory) -> Targets:
        machine, objective = self._machine, self._task.objective
        labels = machine.constant(sample.columns)
        return Targets(
            margins=margins,
            labels=labels,
            last_column=len(sample.columns) - 1,
            weights=machine.constant(sample.weights),
            extras=machine.part(labels, 0, sample.n_rows),  # loaded, but unused until replaced
            normalisers=machine.zeros((0,)),
            shapes=machine.constant(np.full(objective.n_outputs, objective.shape)),
            scales=machine.constant(self._task.scales.copy()),
            values=machine.zeros((0, 0)),
            hessians=machine.zeros((0, 0)),
        )

    def _take_steps(self) -> list[Step]:
        steps, self._machine.steps = self._machine.steps, []
        return steps

    def prepare(self) -> None:
        """Do what must precede the reading of this round's gradients."""
        for step in self._preparation:
            step()

    def evaluate(self) -> None:
        """Queue every metric on every evaluation set."""
        for step in self._evaluation:
            step()

    def _scores(self, sums: Array) -> list[list[float]]:
        """[set][metric] from a host copy of one round's sums."""
        task = self._task
        if not self._finishes:
            return []
        sets = sums.reshape(-1, len(task.metrics), 2, task.objective.n_outputs).tolist()
        return [
            [
                finish(
                    [
                        from_fixed_point(total, size, sample.sum_bits)
                        for size, total in zip(*pair, strict=True)
                    ]
                )
                for finish, pair in zip(finishes, of_set, strict=True)
            ]
            for sample, finishes, of_set in zip(task.samples[1:], self._finishes, sets, strict=True)
        ]
