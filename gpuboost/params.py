"""The one frozen, validated set of training parameters."""

import dataclasses
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from gpuboost.checks import check_device, check_n_jobs, check_number, suggest
from gpuboost.data.schema import MAX_BINS
from gpuboost.task_params import TaskParams
from gpuboost.tree.quantisation import MAX_LIMBS

_MAX_INT = 2**31 - 1
_MAX_PENALTY = 1e100  # its square stays finite in a tree's integer units

_WHOLE_NUMBERS = {
    "n_estimators": (1, _MAX_INT),
    "max_depth": (0, _MAX_INT),
    "max_leaves": (0, _MAX_INT),
    "max_bin": (3, MAX_BINS),
    "num_parallel_tree": (1, _MAX_INT),
    "max_cat_to_onehot": (1, 2**32 - 1),
    "max_cat_threshold": (1, _MAX_INT),
    "early_stopping_rounds": (1, _MAX_INT),
    "gradient_limbs": (1, MAX_LIMBS),
    "random_state": (0, 2**63 - 1),
}
_PENALTIES = (
    "min_child_weight",
    "reg_lambda",
    "reg_alpha",
    "gamma",
    "max_delta_step",
    "path_smooth",
    "random_strength",
)
_SHARES = ("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode")
_CHOICES = {
    "grow_policy": ("depthwise", "lossguide"),
    "sampling_method": ("uniform", "gradient_based"),
}

NO_CHECKPOINT = {"checkpoint": None, "checkpoint_seconds": None}

Schedule = float | Sequence[float] | Callable[[int], float]


@dataclasses.dataclass(frozen=True)
class Params(TaskParams):
    """See docs/parameters.md. A parameter whose default is None may be None."""

    n_estimators: int = 100
    learning_rate: Schedule = 0.3
    max_depth: int = 6
    max_leaves: int = 0
    grow_policy: str = "depthwise"
    max_bin: int = 256
    min_child_weight: float = 1.0
    reg_lambda: float = 1.0
    reg_alpha: float = 0.0
    gamma: float = 0.0
    max_delta_step: float = 0.0
    path_smooth: float = 0.0
    random_strength: float = 0.0
    num_parallel_tree: int = 1
    subsample: float = 1.0
    sampling_method: str = "uniform"
    colsample_bytree: float = 1.0
    colsample_bylevel: float = 1.0
    colsample_bynode: float = 1.0
    monotone_constraints: Any = None
    interaction_constraints: Any = None
    max_cat_to_onehot: int | None = None
    max_cat_threshold: int | None = None
    early_stopping_rounds: int | None = None
    time_limit: float | None = None
    callbacks: Sequence[Callable[[Any], bool | None]] | None = None
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_seconds: float | None = None
    gradient_limbs: int | None = None
    random_state: int | None = None
    n_jobs: int | None = None
    device: str = "auto"
    progress: bool | None = None

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any], **arguments: Any) -> Self:
        return cls(**given_params(values, **arguments))

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, bounds in _WHOLE_NUMBERS.items():
            self._check_number(name, *bounds, whole=True)
        for name in _PENALTIES:
            self._check_number(name, 0.0, _MAX_PENALTY)
        for name in _SHARES:
            self._check_number(name, 0.0, 1.0, above=True)
        self._check_number("time_limit", 0.0, math.inf, above=True)
        self._check_number("checkpoint_seconds", 0.0, math.inf)
        if not isinstance(self.checkpoint, str | os.PathLike | None) or self.checkpoint == "":
            raise ValueError(f"checkpoint must be the path of a folder, not {self.checkpoint!r}")
        if self.checkpoint is None and self.checkpoint_seconds is not None:
            raise ValueError("checkpoint_seconds has no effect without checkpoint, a folder")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"unknown {name} {value!r}. {suggest(value, choices)}")

        if np.asarray(self.learning_rate, object).ndim == 1:
            rates = (
                _check_rate(rate, "each learning_rate")
                for rate in np.asarray(self.learning_rate, object)
            )
            object.__setattr__(self, "learning_rate", tuple(rates))
        elif not callable(self.learning_rate):
            self._check_number("learning_rate", 0.0, math.inf, above=True)
        if self.max_leaves == 1:
            raise ValueError("max_leaves must be at least 2, or 0 for no limit")
        if self.sampling_method == "gradient_based" and self.subsample == 1:
            raise ValueError("sampling_method='gradient_based' has no effect unless subsample < 1")
        callbacks = [] if self.callbacks is None else self.callbacks
        if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
            raise ValueError(f"callbacks must be a list of functions, not {callbacks!r}")
        if self.progress not in (None, True, False):
            raise ValueError(f"progress must be True, False or None, not {self.progress!r}")
        check_n_jobs(self.n_jobs)
        check_device(self.device)

    def _check_number(self, name: str, low: float, high: float, **options: bool) -> None:
        if (value := getattr(self, name)) is not None or getattr(Params, name) is not None:
            object.__setattr__(self, name, check_number(name, value, low, high, **options))

    def plain(self) -> dict[str, Any]:
        """Every parameter that a model keeps. Its functions and its checkpoints are not."""
        values = {
            field.name: plain(getattr(self, field.name)) for field in dataclasses.fields(self)
        }
        return values | NO_CHECKPOINT

    def rate_at(self, round: int) -> float:
        """The learning rate of a round, counted from the model's first."""
        rate = self.learning_rate
        if callable(rate):
            return _check_rate(rate(round), f"learning_rate({round})")
        if isinstance(rate, Sequence) and round >= len(rate):
            raise ValueError(f"learning_rate lists {len(rate)} rates for {round + 1} rounds")
        return rate[round] if isinstance(rate, Sequence) else rate


def given_params(values: Mapping[str, Any], **arguments: Any) -> dict[str, Any]:
    """The parameters that are not None. `arguments` are those that a function takes directly."""
    names = [field.name for field in dataclasses.fields(Params)]
    for name in values:
        if name not in names:
            raise ValueError(f"unknown parameter {name!r}. {suggest(name, names)}")
    given = {name: value for name, value in values.items() if value is not None}
    for name, value in arguments.items():
        if value is not None and given.setdefault(name, value) != value:
            raise ValueError(f"{name} is {given[name]} in params, but {value} as an argument")
    return given


def plain(value: Any) -> Any:
    """A value in Python's own types. A function, or a list that has one, becomes None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | range):
        return None if any(map(callable, value)) else list(map(plain, value))
    return value if isinstance(value, str | int | float) else None


def _check_rate(rate: object, name: str) -> float:
    """A schedule may start or end at 0."""
    return float(check_number(name, rate, 0.0, math.inf))
