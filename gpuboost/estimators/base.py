"""What the estimators share: most parameters, evaluation sets, and the calls to the booster."""

import dataclasses
import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gpuboost.arrays import Array, read_only
from gpuboost.booster import Booster, IterationRange
from gpuboost.boosting import TrainingInterrupted
from gpuboost.checks import in_evaluation_set
from gpuboost.data.dataset import Dataset
from gpuboost.formulas.tracing import is_scalar_objective
from gpuboost.objectives.point import identity
from gpuboost.objectives.sample import lift_weights
from gpuboost.params import NO_CHECKPOINT, Params, Schedule, plain
from gpuboost.training import train

EvalSet = Sequence[tuple[Any, Any]] | None
PerSet = Sequence[Any] | None  # one entry for each evaluation set


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class Estimator(BaseEstimator):  # type: ignore[misc]
    kind: ClassVar[str]  # as a model file names it

    objective: str | Callable[..., Any] | None = None
    n_estimators: int | None = None
    learning_rate: Schedule | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    grow_policy: str | None = None
    max_bin: int | None = None
    min_child_weight: float | None = None
    reg_lambda: float | None = None
    reg_alpha: float | None = None
    gamma: float | None = None
    max_delta_step: float | None = None
    path_smooth: float | None = None
    random_strength: float | None = None
    num_parallel_tree: int | None = None
    subsample: float | None = None
    sampling_method: str | None = None
    colsample_bytree: float | None = None
    colsample_bylevel: float | None = None
    colsample_bynode: float | None = None
    monotone_constraints: Any = None
    interaction_constraints: Any = None
    feature_types: Sequence[str] | None = None
    max_cat_to_onehot: int | None = None
    max_cat_threshold: int | None = None
    base_score: float | None = None
    eval_metric: Any = None
    early_stopping_rounds: int | None = None
    time_limit: float | None = None
    callbacks: Sequence[Callable[[Any], bool | None]] | None = None
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_seconds: float | None = None
    gradient_limbs: int | None = None
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None
    device: str = Params.device
    progress: bool | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.categorical = True
        return tags

    def _train(
        self,
        task: dict[str, Any],
        data: Dataset,
        evals: list[tuple[Dataset, str]],
        xgb_model: Any,
        classes: Array | None = None,
    ) -> None:
        """`task` has the default objective, and any parameter that the labels decide."""
        known = {field.name for field in dataclasses.fields(Params)}
        params = {name: value for name, value in self.get_params(False).items() if name in known}
        params |= task
        if self.objective is not None:
            is_arrays = callable(self.objective) and not is_scalar_objective(self.objective)
            params["objective"] = _on_datasets(self.objective) if is_arrays else self.objective
        if isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = self.random_state.randint(2**31 - 1)

        try:
            booster = train(params, data, evals=evals, xgb_model=earlier_booster(xgb_model))
        except TrainingInterrupted as error:
            self.booster_ = error.booster = dataclasses.replace(error.booster, classes=classes)
            raise
        self.booster_ = dataclasses.replace(booster, classes=classes)

    def shap_values(self, X: Any, **options: Any) -> Any:
        """See `Booster.shap_values`."""
        return self._fitted().shap_values(X, **self._running(options))

    def shap_interaction_values(self, X: Any, **options: Any) -> Any:
        """See `Booster.shap_interaction_values`."""
        return self._fitted().shap_interaction_values(X, **self._running(options))

    def explanation(self, X: Any, **options: Any) -> Any:
        """See `Booster.explanation`."""
        return self._fitted().explanation(X, **self._running(options))

    def _running(self, options: dict[str, Any]) -> dict[str, Any]:
        """A device that has been set since training takes the place of training's."""
        changed = self.device != self.booster_.params["device"]
        return {"device": self.device if changed else None, "n_jobs": self.n_jobs} | options

    def save_model(
        self, path: str | os.PathLike[str], format: str = "gpuboost", *, sparse: bool | None = None
    ) -> None:
        """Write a file from which `load_model` makes this estimator again, or one for XGBoost.

        `sparse` is that of `Booster.to_xgboost`.
        """
        from gpuboost import formats

        params = plain(self.get_params(False)) | NO_CHECKPOINT
        extra = {"estimator": {"kind": self.kind, "params": params}}
        formats.save_model(self._fitted(), path, format, extra, sparse)

    # All that is fitted is in `booster_`.

    @property
    def n_features_in_(self) -> int:
        return self.booster_.schema.n_features

    @property
    def feature_names_in_(self) -> Array:
        if self.booster_.schema.names is None:
            raise AttributeError("the model was fitted on columns without names")
        return np.array(self.booster_.schema.names, object)

    @property
    def recipes_(self) -> list[dict[str, Any]]:
        """The values chosen for each member of the blend; empty if nothing was chosen."""
        return list(self.booster_.params.get("recipes", ()))

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the gain of all splits."""
        gains = self.booster_.importances("total_gain")
        return np.asarray(gains / (gains.sum() or 1.0))

    @property
    def evals_result_(self) -> dict[str, dict[str, list[float]]]:
        return self.booster_.evals_result

    @property
    def best_iteration_(self) -> int | None:
        return self.booster_.best_iteration

    @property
    def best_score_(self) -> float | None:
        return self.booster_.best_score

    def apply(self, X: Any, *, iteration_range: IterationRange = None) -> Any:
        """Return int32 (rows, trees): the number, within its tree, of each row's leaf."""
        return self._fitted().infer(X, None, None, iteration_range, defaults=vars(self))

    def _fitted(self) -> Booster:
        if "booster_" not in vars(self):  # the check itself takes longer than a row does
            check_is_fitted(self, "booster_")
        return self.booster_

    def _predict(
        self,
        X: Any,
        base_margin: Any,
        iteration_range: IterationRange = None,
        *,
        output_margin: bool = False,
    ) -> Any:
        booster = self._fitted()
        link = identity if output_margin else booster.objective.output_link
        result = booster.infer(X, link, base_margin, iteration_range, defaults=vars(self))
        return result[:, 0] if result.shape[1] == 1 else result


def earlier_booster(xgb_model: Any) -> Any:
    """The model to continue, as `train` takes and checks it."""
    return xgb_model._fitted() if isinstance(xgb_model, Estimator) else xgb_model


def list_evals(eval_set: EvalSet, **extras: PerSet) -> dict[str, tuple[Any, ...]]:
    """Each set's `(X, y, *extras)` by its name. The extras are named as `fit` names them."""
    pairs = [] if eval_set is None else list(eval_set)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError("eval_set must be a list of (X, y) pairs, such as [(X_valid, y_valid)]")
    for name, values in extras.items():
        if values is not None and len(values) != len(pairs):
            raise ValueError(f"{name} has {len(values)} entries, but eval_set has {len(pairs)}")
    return {
        f"validation_{i}": (*pair, *(None if own is None else own[i] for own in extras.values()))
        for i, pair in enumerate(pairs)
    }


def read_evals(
    eval_set: EvalSet, make: Callable[..., Dataset], ref: Dataset, **extras: PerSet
) -> list[tuple[Dataset, str]]:
    """Call `make(X, y, *extras, ref)` for each set."""
    evals = []
    for name, arguments in list_evals(eval_set, **extras).items():
        with in_evaluation_set(name):
            evals.append((make(*arguments, ref), name))
    return evals


def _on_datasets(objective: Any) -> Callable[[Array, Dataset], Any]:
    """Adapt `objective(y_true, margins)`, the form that XGBoost's estimators take.

    It is given `sample_weight` if it has such a parameter; otherwise its result is weighted.
    """
    takes_weights = "sample_weight" in inspect.signature(objective).parameters

    def adapted(margins: Array, data: Dataset) -> Any:
        weights = data.labels.row_weight
        weights = None if weights is None else read_only(lift_weights(weights, data.collective)[0])
        if takes_weights:
            return objective(data.get_label(), margins, sample_weight=weights)
        pair = objective(data.get_label(), margins)
        return pair if weights is None else [(np.transpose(part) * weights).T for part in pair]

    return adapted
