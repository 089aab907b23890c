"""Least-squares regression, on the labels or on their logarithms."""

from gpuboost.arrays import Array
from gpuboost.formulas.elementary import expm1, log1p
from gpuboost.formulas.machine import Machine
from gpuboost.formulas.primitives import formula
from gpuboost.objectives.base import Objective, linked, refuse_labels, refuse_swamping
from gpuboost.objectives.point import Point, Targets, identity
from gpuboost.objectives.sample import Sample


class SquaredError(Objective):
    name = "reg:squarederror"
    metric = "rmse"

    @staticmethod
    @formula
    def gradient(at: Point) -> tuple[float, float]:
        return at.margin - at.label, 1.0

    def base_margin(self, sample: Sample) -> list[float]:
        return [sample.mean(column) for column in sample.columns]

    def check_training(self, sample: Sample) -> None:
        if self.link is identity:
            refuse_swamping(self.name, sample)


class SquaredLogError(SquaredError):
    """The margin is log(1 + prediction), in which the loss is quadratic."""

    name = "reg:squaredlogerror"
    metric = "rmsle"
    link = staticmethod(expm1)

    def check_labels(self, labels: Array) -> None:
        refuse_labels(self.name, labels, labels <= -1, "above -1")

    def base_margin(self, sample: Sample) -> list[float]:
        return [sample.mean(column) for column in linked(log1p, sample.columns)]

    def margin_of(self, base_score: float) -> float:
        if base_score <= -1:
            raise ValueError(f"base_score must be above -1 under {self.name}, not {base_score!r}")
        return float(log1p(base_score))

    def plan(self, machine: Machine, sample: Sample, targets: Targets) -> Targets:
        return targets._replace(labels=machine.constant(linked(log1p, sample.columns)))
