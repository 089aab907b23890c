"""Losses that grow linearly: absolute, quantile and pseudo-Huber.

Their true hessians vanish, so each uses the curvature of a parabola that lies above the loss.
Gradients and hessians are multiplied by a factor that makes a typical hessian about 1. It comes
from `Point.scale`, the size of this round's residuals: (mean of sqrt|residual|)^2.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuboost.formulas.machine import Machine
from gpuboost.formulas.primitives import absolute, formula, maximum, minimum, sqrt, to_float, where
from gpuboost.formulas.stages import Floats, Ints
from gpuboost.objectives.base import Objective
from gpuboost.objectives.links import ascending
from gpuboost.objectives.point import Link, Point, Targets, identity, loss_storer
from gpuboost.objectives.sample import Sample
from gpuboost.tree.quantisation import fixed_point_scale

_TINY = 1e-300


class _Spread(NamedTuple):
    sums: Ints
    scales: Floats
    n_outputs: int
    bits: int
    total_weight: float


@formula
def root_residual(at: Point) -> float:
    return sqrt(absolute(at.margin - at.label))


@formula
def set_residual_scale(data: _Spread, _: int, output: int) -> None:
    total = to_float(data.sums[data.n_outputs + output])
    mean = total / fixed_point_scale(data.sums[output], data.bits) / data.total_weight
    data.scales[output] = mean * mean


@formula
def hypot(x: float) -> float:
    """sqrt(1 + x^2), without overflow."""
    capped = minimum(absolute(x), 1e150)
    return maximum(sqrt(1.0 + capped * capped), absolute(x))


class _Robust(Objective):
    def base_margin(self, sample: Sample) -> list[float]:
        return [sample.quantiles(column, (0.5,))[0] for column in sample.columns]

    def plan(self, machine: Machine, sample: Sample, targets: Targets) -> Targets:
        shape, sums = targets.margins.shape, machine.zeros((2 * self.n_outputs,), np.int64)
        roots = targets._replace(values=machine.zeros(shape))
        machine.each(loss_storer(root_residual, identity), roots, shape)
        machine.add_up(roots.values, sample.sum_bits, sums)
        spread = _Spread(sums, targets.scales, self.n_outputs, sample.sum_bits, sample.total_weight)
        machine.each(set_residual_scale, spread, (1, self.n_outputs))
        return targets


class AbsoluteError(_Robust):
    """`shape` is the quantile. The gradient is exact, so training settles at that quantile."""

    name = "reg:absoluteerror"
    metric = "mae"

    def __init__(self, params: Any, n_columns: int = 1) -> None:
        super().__init__(params, n_columns)
        self.shape = 0.5

    @staticmethod
    @formula
    def gradient(at: Point) -> tuple[float, float]:
        residual = at.margin - at.label
        # The slopes on either side of the label, scaled to average 1 at the true quantile.
        above, below = 0.5 / at.shape, 0.5 / (1.0 - at.shape)
        slope = where(residual > 0.0, above, where(residual < 0.0, -below, 0.0))
        distance = hypot(residual * (1.0 / maximum(at.scale, _TINY)))
        return slope * at.scale, where(residual == 0.0, 1.0, absolute(slope)) / distance


class QuantileError(AbsoluteError):
    name = "reg:quantileerror"
    metric = "quantile"
    parameters = ("quantile_alpha",)

    def __init__(self, params: Any, n_columns: int = 1) -> None:
        super().__init__(params, n_columns)
        if params.quantile_alpha is None:
            raise ValueError(f"{self.name} needs quantile_alpha, the quantiles to predict")
        self.alphas: tuple[float, ...] = params.quantile_alpha
        self.shape = self.alphas
        if len(self.alphas) > 1:
            if n_columns > 1:
                raise ValueError(
                    f"several values of quantile_alpha need one label a row, "
                    f"but y has {n_columns} columns"
                )
            self.n_outputs, self.kind = len(self.alphas), "quantiles"

    def base_margin(self, sample: Sample) -> list[float]:
        return [value for y in sample.columns for value in sample.quantiles(y, self.alphas)]

    @property
    def output_link(self) -> Link:
        return ascending if self.kind == "quantiles" else identity


class PseudoHuber(_Robust):
    """`shape` is huber_slope."""

    name = "reg:pseudohubererror"
    metric = "mphe"
    parameters = ("huber_slope",)

    def __init__(self, params: Any, n_columns: int = 1) -> None:
        super().__init__(params, n_columns)
        self.shape = params.huber_slope or 1.0

    @staticmethod
    @formula
    def gradient(at: Point) -> tuple[float, float]:
        residual, per_slope = at.margin - at.label, 1.0 / at.shape
        hessian = hypot(at.scale * per_slope) / hypot(residual * per_slope)
        return residual * hessian, hessian
