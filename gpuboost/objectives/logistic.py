"""Binary and multi-label classification on log-odds. Labels may be probabilities."""

from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.formulas.elementary import exp, log
from gpuboost.formulas.primitives import absolute, formula, maximum, where
from gpuboost.objectives.base import MIN_HESSIAN, Objective, refuse_labels
from gpuboost.objectives.point import Point
from gpuboost.objectives.sample import Sample

MIN_PRIOR = 1e-12  # stands in for the share of a class that has no rows


@formula
def sigmoid(margin: float) -> float:
    return 1.0 / (1.0 + exp(-margin))


class Logistic(Objective):
    """`shape` is scale_pos_weight, which as in XGBoost weighs the labels that are exactly 1.

    `scale` is hessian_damping. The hessian is a blend with |g|, which keeps the step of a rare
    class near the leaf's optimum, where Newton's would overshoot it.
    """

    name = "binary:logistic"
    metric = "logloss"
    parameters = ("scale_pos_weight", "hessian_damping")
    kind = "binary"
    link = staticmethod(sigmoid)
    margin_unit = 1.0

    def __init__(self, params: Any, n_columns: int = 1) -> None:
        super().__init__(params, n_columns)
        self.shape = params.scale_pos_weight or 1.0
        self._damping = params.hessian_damping or 0.0

    @staticmethod
    @formula
    def gradient(at: Point) -> tuple[float, float]:
        p, weight = at.prediction, where(at.label == 1.0, at.shape, 1.0)
        g, h = p - at.label, p * (1.0 - p)
        return g * weight, maximum(h + at.scale * (absolute(g) - h), MIN_HESSIAN) * weight

    def scales(self, sample: Sample) -> list[float]:
        return [self._damping] * self.n_outputs

    def base_margin(self, sample: Sample) -> list[float]:
        shares = (self._share(sample, column) for column in sample.columns)
        return [self.margin_of(min(max(share, MIN_PRIOR), 1.0 - MIN_PRIOR)) for share in shares]

    def _share(self, sample: Sample, labels: Array) -> float:
        if self.shape == 1:
            return sample.mean(labels)
        weights = np.where(labels == 1, self.shape, 1.0)
        return sample.mean(labels * weights) / sample.mean(weights)

    def margin_of(self, base_score: float) -> float:
        if not 0.0 < base_score < 1.0:
            raise ValueError(
                f"base_score is a probability under {self.name} and must lie strictly between "
                f"0 and 1, not {base_score!r}"
            )
        return float(log(base_score / (1.0 - base_score)))

    def check_labels(self, labels: Array) -> None:
        refuse_labels(self.name, labels, (labels < 0) | (labels > 1), "between 0 and 1")


class LogisticRegression(Logistic):
    name = "reg:logistic"
    metric = "rmse"
