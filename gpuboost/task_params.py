"""The parameters that say what is learned and how it is scored."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost.checks import check_number, is_number, suggest
from gpuboost.metrics import check_metric, parameters_of
from gpuboost.objectives import OBJECTIVES, Objective, objective_class
from gpuboost.objectives.distributions import DISTRIBUTIONS

MAX_OUTPUTS = 65535  # the height of a CUDA grid

# Each is (low, high, options of check_number).
_NUMBERS: dict[str, tuple[float, float, dict[str, bool]]] = {
    "num_class": (2, MAX_OUTPUTS, {"whole": True}),
    "base_score": (-math.inf, math.inf, {}),
    "scale_pos_weight": (0.0, 1e100, {"above": True}),
    "hessian_damping": (0.0, 1.0, {}),
    "huber_slope": (1e-100, 1e100, {}),
    "tweedie_variance_power": (1.0, 2.0, {}),
    "aft_loss_distribution_scale": (1e-6, 1e6, {}),
    "lambdarank_num_pair_per_sample": (1, 2**32 - 1, {"whole": True}),
}


@dataclasses.dataclass(frozen=True)
class TaskParams:
    """See docs/objectives.md. None leaves a parameter unset."""

    objective: str | Callable[..., Any] = "reg:squarederror"
    num_class: int | None = None
    base_score: float | None = None
    eval_metric: Any = None  # a name, a callable, or a list of them
    scale_pos_weight: float | None = None
    hessian_damping: float | None = None
    quantile_alpha: Any = None  # a number, or a list of rising numbers
    huber_slope: float | None = None
    tweedie_variance_power: float | None = None
    aft_loss_distribution: str | None = None
    aft_loss_distribution_scale: float | None = None
    lambdarank_num_pair_per_sample: int | None = None
    ndcg_exp_gain: bool | None = None

    def __post_init__(self) -> None:
        for name, (low, high, options) in _NUMBERS.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check_number(name, value, low, high, **options))
        if self.quantile_alpha is not None:
            object.__setattr__(self, "quantile_alpha", _check_alphas(self.quantile_alpha))
        if self.aft_loss_distribution not in (None, *DISTRIBUTIONS):
            hint = suggest(self.aft_loss_distribution, DISTRIBUTIONS)
            raise ValueError(
                f"unknown aft_loss_distribution {self.aft_loss_distribution!r}. {hint}"
            )
        if self.ndcg_exp_gain not in (None, True, False):
            raise ValueError(f"ndcg_exp_gain must be True or False, not {self.ndcg_exp_gain!r}")
        named = isinstance(self.objective, str) and self.objective in OBJECTIVES
        if not named and not callable(self.objective):
            hint = suggest(self.objective, OBJECTIVES)
            raise ValueError(f"unknown objective {self.objective!r}. {hint}")
        for metric in self.metric_choices:
            check_metric(metric)
        self._refuse_unused()
        objective = self.make_objective()
        if self.base_score is not None:
            objective.margin_of(self.base_score)

    @property
    def metric_choices(self) -> list[Any]:
        """The names and callables in `eval_metric`."""
        if isinstance(self.eval_metric, list | tuple):
            return list(self.eval_metric)
        return [] if self.eval_metric is None else [self.eval_metric]

    def make_objective(self, n_label_columns: int = 1) -> Objective:
        return objective_class(self)(self, n_label_columns)

    def _refuse_unused(self) -> None:
        objective = objective_class(self)
        used = {"objective", "base_score", "eval_metric", *objective.parameters}
        for metric in self.metric_choices or [objective.metric]:
            used.update(parameters_of(metric))
        for field in dataclasses.fields(TaskParams):
            if field.name not in used and getattr(self, field.name) is not None:
                raise ValueError(f"{field.name} has no effect under {objective.name}; leave it out")


def _check_alphas(given: Any) -> tuple[float, ...]:
    values = np.asarray(given, object).reshape(-1).tolist()
    if not values or not all(is_number(value) and 0 < value < 1 for value in values):
        raise ValueError(
            f"quantile_alpha must be one or more numbers strictly between 0 and 1, not {given!r}"
        )
    if values != sorted(set(values)):
        raise ValueError(f"quantile_alpha must be in rising order without repeats, not {given!r}")
    return tuple(map(float, values))
