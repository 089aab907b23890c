"""`XGBModel`: what XGBoost's scikit-learn estimators share."""

import inspect
import json
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from gpuboost.arrays import Array
from gpuboost.estimators.base import EvalSet, PerSet, read_evals
from gpuboost.xgb import files
from gpuboost.xgb.booster import Booster, Rounds, starting_from
from gpuboost.xgb.callback import Log
from gpuboost.xgb.keywords import Keywords
from gpuboost.xgb.matrix import BorrowedMatrix, DMatrix
from gpuboost.xgb.results import on_host
from gpuboost.xgb.session import Function
from gpuboost.xgb.training import train


class XGBModel(Keywords):
    _kind: ClassVar[str] = "regressor"

    def set_params(self, **params: Any) -> Self:
        if self.__sklearn_is_fitted__():
            running = ("device", "n_jobs", "nthread")
            self._Booster.set_param({name: params.get(name) for name in running})
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.categorical = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_Booster")

    def get_booster(self) -> Booster:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} needs fit or load_model first")
        return self._Booster

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: EvalSet = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: PerSet = None,
        base_margin_eval_set: PerSet = None,
    ) -> Self:
        start = starting_from(xgb_model)
        task, encode = self._pose(y, start)

        def matrix(X: Any, y: Any, weight: Any, margin: Any, ref: Any = None) -> Any:
            return self._matrix(X, encode(y), weight, margin)

        data = matrix(X, y, sample_weight, base_margin)
        evals = read_evals(
            eval_set,
            matrix,
            data,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
        )
        return self._train(task, data, evals, verbose, start)

    def _pose(self, y: Any, start: Booster) -> tuple[dict[str, Any], Callable[[Any], Any]]:
        """The parameters that the labels decide, and the function that makes them numbers."""
        return {}, lambda y: y

    def _matrix(self, X: Any, y: Any, weight: Any = None, margin: Any = None, **info: Any) -> Any:
        info |= {"feature_types": self.feature_types, "feature_weights": self.feature_weights}
        return BorrowedMatrix(X, y, weight, margin, self.missing, **info)

    def _train(
        self, task: dict[str, Any], data: DMatrix, evals: Any, verbose: Any, start: Booster
    ) -> Self:
        names, functions = self._metrics()
        log: Log = {}
        self._Booster: Booster = train(
            self.get_xgb_params() | task | {"eval_metric": names or None},
            data,
            self.get_num_boosting_rounds(),
            evals,
            _on_matrices(self.objective) if callable(self.objective) else None,
            early_stopping_rounds=self.early_stopping_rounds,
            evals_result=log,
            verbose_eval=verbose,
            xgb_model=start,
            callbacks=self.callbacks,
            custom_metric=functions,
        )
        self.evals_result_ = log or None
        if not callable(self.objective):
            self.objective = task.get("objective", self.objective)
        return self

    def _metrics(self) -> tuple[list[str], Function | None]:
        """The names in `eval_metric`, and its functions as one `custom_metric`."""
        given = self.eval_metric
        choices = given if isinstance(given, list | tuple) else [] if given is None else [given]
        functions = list(filter(callable, choices))

        def score(predictions: Array, data: DMatrix) -> list[tuple[str, float]]:
            return [(_name_of(f), self._measure(f, predictions, data)) for f in functions]

        return [name for name in choices if not callable(name)], score if functions else None

    def _measure(self, metric: Function, predictions: Array, data: DMatrix) -> float:
        weights = data.get_weight()
        options = {"sample_weight": weights} if len(weights) else {}
        return float(metric(data.get_label(), predictions, **options))

    def _rounds(self, iteration_range: Rounds | None) -> Rounds:
        start, stop = iteration_range or (0, 0)
        return start, stop or getattr(self.get_booster(), "best_iteration", -1) + 1

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds | None = None,
    ) -> Array:
        """After early stopping, the default is the rounds up to the best one."""
        kind, rounds = "margin" if output_margin else "value", self._rounds(iteration_range)
        options = (rounds, kind, self.missing, validate_features, base_margin)
        return on_host(self.get_booster().inplace_predict(self._features(X), *options))

    def apply(self, X: Any, iteration_range: Rounds | None = None) -> Array:
        """The leaf that each row reaches in each tree."""
        data, rounds = self._matrix(self._features(X), None), self._rounds(iteration_range)
        return self.get_booster().predict(data, pred_leaf=True, iteration_range=rounds)

    def _features(self, X: Any) -> Any:
        return X

    def evals_result(self) -> Log:
        if (log := getattr(self, "evals_result_", None)) is None:
            raise ValueError("there are no scores, since fit had no eval_set")
        return dict(log)

    @property
    def n_features_in_(self) -> int:
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> Array:
        if (names := self.get_booster().feature_names) is None:
            raise AttributeError("the model was fitted on columns without names")
        return np.array(names)

    @property
    def best_iteration(self) -> int:
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        return self.get_booster().best_score

    @property
    def feature_importances_(self) -> Array:
        """Shares of `importance_type`, by default the mean gain, in the rounds that predict."""
        booster = self.get_booster()[: self._rounds(None)[1]]
        scores = booster.importances(self.importance_type or "gain")
        return np.asarray(scores / (scores.sum() or 1), np.float32)

    @property
    def intercept_(self) -> Array:
        return np.array(files.base_scores(self.get_booster().to_gpuboost()), np.float32)

    def save_model(self, fname: Any) -> None:
        booster = self.get_booster().copy()
        booster.set_attr(scikit_learn=json.dumps({"_estimator_type": self._kind}))
        booster.save_model(fname)

    def load_model(self, fname: Any) -> None:
        booster = Booster({"device": self.device, "n_jobs": self.n_jobs}, model_file=fname)
        kind = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
        if kind not in (None, self._kind):
            raise TypeError(f"the file holds a {kind}, which {type(self).__name__} cannot load")
        booster.set_attr(scikit_learn=None)
        self._Booster, self.objective = booster, booster.settings["objective"]


def _name_of(function: Any) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", "metric"))


def _on_matrices(objective: Function) -> Function:
    """From `objective(y_true, margins[, sample_weight])` to the form that `train` takes."""
    takes_weights = "sample_weight" in inspect.signature(objective).parameters

    def adapted(margins: Array, data: DMatrix) -> Any:
        if not len(weights := data.get_weight()):
            return objective(data.get_label(), margins)
        if not takes_weights:
            raise ValueError("the rows have weights, so the objective must accept sample_weight")
        return objective(data.get_label(), margins, sample_weight=weights)

    return adapted
