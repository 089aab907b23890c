"""What a metric is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from gpuboost.formulas.machine import Machine
from gpuboost.objectives import Objective
from gpuboost.objectives.point import Targets
from gpuboost.objectives.sample import Sample

# From the sum of each output's values to the score.
Finish = Callable[[list[float]], float]


class Metric(ABC):
    higher_is_better = False
    distributes: ClassVar[bool] = False  # whether it adds up over processes; see `Gathered`
    calls_python: ClassVar[bool] = False

    def __init__(self, name: str, objective: Objective) -> None:
        self.name, self.objective = name, objective

    def check(self, sample: Sample) -> None:
        """Raise if an evaluation set cannot be scored."""

    @abstractmethod
    def plan(self, machine: Machine, sample: Sample, targets: Targets) -> Finish:
        """Append the steps that fill `targets.values`, which the scorer then adds up."""


def add_in_order(values: list[float]) -> float:
    """Python's `sum` rounds differently from one version to the next."""
    total = 0.0
    for value in values:
        total += value
    return total
