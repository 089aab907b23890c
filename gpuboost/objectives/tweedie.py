"""Poisson, gamma and Tweedie regression: one family, with variance mean^power and a log link.

The gradient is a difference `fitted - observed` of two positive terms. The hessian is a blend of
the two, which equals the true one where they balance and keeps every step below 3.
"""

from typing import Any, ClassVar

from gpuboost.arrays import Array
from gpuboost.formulas.elementary import exp, log
from gpuboost.formulas.primitives import formula
from gpuboost.objectives.base import Objective, refuse_labels, refuse_swamping
from gpuboost.objectives.point import Point
from gpuboost.objectives.sample import Sample

DEFAULT_POWER = 1.5
_MIN_MEAN = 1e-100  # stands in for the mean of labels that are all 0


@formula
def _balance(fitted: float, observed: float, at: Point) -> tuple[float, float]:
    blend = ((3.0 - at.shape) * fitted + at.shape * observed) * (1 / 3)
    return (fitted - observed) * at.scale, blend * at.scale


class Tweedie(Objective):
    """`shape` is the power, and `scale` lifts the hessians of small labels."""

    name = "reg:tweedie"
    metric = "tweedie-nloglik"
    parameters: ClassVar[tuple[str, ...]] = ("tweedie_variance_power",)
    link = staticmethod(exp)
    margin_unit = 1.0
    power: float | None = None

    def __init__(self, params: Any, n_columns: int = 1) -> None:
        super().__init__(params, n_columns)
        self.shape: float = self.power or params.tweedie_variance_power or DEFAULT_POWER

    @staticmethod
    @formula
    def gradient(at: Point) -> tuple[float, float]:
        factor = exp((1.0 - at.shape) * at.margin)
        return _balance(at.prediction * factor, at.label * factor, at)

    def default_metric(self) -> str:
        return self.metric if self.power else f"{self.metric}@{self.shape!r}"

    def check_labels(self, labels: Array) -> None:
        if self.shape == 2:
            refuse_labels(self.name, labels, labels <= 0, "above 0")
        refuse_labels(self.name, labels, labels < 0, "at least 0")

    def base_margin(self, sample: Sample) -> list[float]:
        return [float(log(max(sample.mean(column), _MIN_MEAN))) for column in sample.columns]

    def scales(self, sample: Sample) -> list[float]:
        """Learn as if the positive labels had a mean of at least 1, as counts do."""
        scales = []
        for column in sample.columns:
            share = sample.mean(column > 0)
            typical = min(max(sample.mean(column) / share, _MIN_MEAN), 1.0) if share else 1.0
            scales.append(float(exp((self.shape - 2.0) * log(typical))))
        return scales


class Poisson(Tweedie):
    name = "count:poisson"
    metric = "poisson-nloglik"
    parameters = ()
    power = 1.0

    def check_training(self, sample: Sample) -> None:
        refuse_swamping(self.name, sample)

    @staticmethod
    @formula
    def gradient(at: Point) -> tuple[float, float]:
        return _balance(at.prediction, at.label, at)


class Gamma(Tweedie):
    name = "reg:gamma"
    metric = "gamma-deviance"
    parameters = ()
    power = 2.0

    @staticmethod
    @formula
    def gradient(at: Point) -> tuple[float, float]:
        return _balance(1.0, at.label * exp(-at.margin), at)
