"""Classification into several classes, with one tree for each class in a round."""

from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.formulas.elementary import log
from gpuboost.formulas.machine import Machine
from gpuboost.formulas.primitives import absolute, formula, maximum
from gpuboost.objectives.base import MIN_HESSIAN, Objective, refuse_labels
from gpuboost.objectives.logistic import MIN_PRIOR
from gpuboost.objectives.point import Point, Targets, softmax
from gpuboost.objectives.sample import Sample


def check_classes(name: str, labels: Array, n_classes: int) -> None:
    wrong = (labels < 0) | (labels >= n_classes) | (labels != np.floor(labels))
    refuse_labels(name, labels, wrong, f"whole numbers from 0 to {n_classes - 1}")


def normalised(machine: Machine, targets: Targets) -> Targets:
    """Append the step that the `softmax` link needs."""
    per_row = targets.margins.shape[1:]
    targets = targets._replace(normalisers=machine.zeros(per_row), extras=machine.zeros(per_row))
    machine.normalise(targets.margins, targets.normalisers, targets.extras)
    return targets


class Softmax(Objective):
    name = "multi:softprob"
    metric = "mlogloss"
    parameters = ("num_class",)
    kind = "classes"
    link = staticmethod(softmax)
    margin_unit = 1.0
    multi_output = False

    def __init__(self, params: Any, n_columns: int = 1) -> None:
        super().__init__(params, n_columns)
        if params.num_class is None:
            raise ValueError(f"{self.name} needs num_class, the number of classes")
        self.n_outputs = params.num_class

    @staticmethod
    @formula
    def gradient(at: Point) -> tuple[float, float]:
        # As in XGBoost 3.5. |g| has the expectation 2p(1 - p), which bounds the full hessian so
        # that the classes can all step at once, and it keeps every leaf's weight within 1.
        g = at.prediction - at.label
        return g, maximum(absolute(g), MIN_HESSIAN)

    def base_margin(self, sample: Sample) -> list[float]:
        shares = (sample.mean(sample.columns[0] == k) for k in range(self.n_outputs))
        return [float(log(max(share, MIN_PRIOR))) for share in shares]

    def check_labels(self, labels: Array) -> None:
        check_classes(self.name, labels, self.n_outputs)

    def plan(self, machine: Machine, sample: Sample, targets: Targets) -> Targets:
        return normalised(machine, targets)
