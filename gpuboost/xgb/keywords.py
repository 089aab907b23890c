"""The parameters of XGBoost's estimators, as scikit-learn gets, sets and clones them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

_DEFAULT_ROUNDS = 100
_NOT_FOR_THE_BOOSTER = (
    *("n_estimators", "missing", "importance_type", "enable_categorical", "feature_types"),
    *("feature_weights", "early_stopping_rounds", "callbacks"),
)


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class _Defaults:
    """None stands for the default."""

    n_estimators: int | None = None
    objective: Any = None
    learning_rate: float | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    grow_policy: str | None = None
    max_bin: int | None = None
    min_child_weight: float | None = None
    reg_lambda: float | None = None
    reg_alpha: float | None = None
    gamma: float | None = None
    max_delta_step: float | None = None
    num_parallel_tree: int | None = None
    subsample: float | None = None
    sampling_method: str | None = None
    colsample_bytree: float | None = None
    colsample_bylevel: float | None = None
    colsample_bynode: float | None = None
    monotone_constraints: Any = None
    interaction_constraints: Any = None
    missing: float = np.nan
    enable_categorical: bool = True
    feature_types: Sequence[str] | None = None
    feature_weights: Any = None
    max_cat_to_onehot: int | None = None
    max_cat_threshold: int | None = None
    scale_pos_weight: float | None = None
    base_score: Any = None
    eval_metric: Any = None
    early_stopping_rounds: int | None = None
    callbacks: Sequence[Any] | None = None
    importance_type: str | None = None
    booster: str | None = None
    tree_method: str | None = None
    multi_strategy: str | None = None
    random_state: Any = None
    n_jobs: int | None = None
    device: str | None = None
    verbosity: int | None = None
    validate_parameters: bool | None = None


_KEYWORDS = {field.name for field in dataclasses.fields(_Defaults)}


class Keywords(BaseEstimator, _Defaults):  # type: ignore[misc]
    """Keywords without an attribute of their own, such as `eta`, are kept in `kwargs`."""

    def __init__(self, **kwargs: Any) -> None:
        _Defaults.__init__(self, **{name: kwargs.pop(name) for name in _KEYWORDS & kwargs.keys()})
        if kwargs:
            self.kwargs = kwargs

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return sorted({*_KEYWORDS, *super()._get_param_names()})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep), **getattr(self, "kwargs", {})}

    def set_params(self, **params: Any) -> Self:
        own = self._get_param_names()
        for name, value in params.items():
            if name in own:
                setattr(self, name, value)
            else:
                self.kwargs = getattr(self, "kwargs", {}) | {name: value}
        return self

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters as `train` takes them."""
        given = {name: getattr(self, name) for name in sorted(_KEYWORDS)}
        if isinstance(seed := self.random_state, np.random.RandomState | np.random.Generator):
            given["random_state"] = int.from_bytes(seed.bytes(3))
        given |= getattr(self, "kwargs", {})
        return {k: v for k, v in given.items() if k not in _NOT_FOR_THE_BOOSTER and not callable(v)}

    def get_num_boosting_rounds(self) -> int:
        return _DEFAULT_ROUNDS if self.n_estimators is None else self.n_estimators
