"""The estimators, for Dask arrays and frames. Each worker fits the plain estimator to its rows."""

import functools
import inspect
from typing import Any, ClassVar, Self

import dask
import numpy as np
from distributed import Client

from gpuboost.booster import Booster
from gpuboost.boosting import TrainingInterrupted
from gpuboost.dask import prediction
from gpuboost.dask.cluster import fit_on_cluster
from gpuboost.dask.placement import Table
from gpuboost.estimators import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
from gpuboost.estimators.base import Estimator, earlier_booster, list_evals
from gpuboost.estimators.regressor import SURVIVAL

# For each argument of `Dataset`, that of `fit` for the training set and for the evaluation sets.
_ARGUMENTS = {
    "weight": ("sample_weight", "sample_weight_eval_set"),
    "base_margin": ("base_margin", "base_margin_eval_set"),
    "qid": ("qid", "eval_qid"),
    "group": ("group", "eval_group"),
}


class _OnDask(Estimator):
    _plain: ClassVar[Any]

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        client: Client | None = None,
        **options: Any,
    ) -> Self:
        """As the plain estimator's `fit`, on the workers of `client` or of the current client."""
        inspect.signature(self._plain.fit).bind(self, X, y, **options)
        options["sample_weight"] = sample_weight
        tables = [{"X": X, "label": y} | {k: options.get(v) for k, (v, _) in _ARGUMENTS.items()}]
        per_set = {name: options.get(name) for _, name in _ARGUMENTS.values()}
        evals = list_evals(options.get("eval_set"), **per_set)
        tables += [
            dict(zip(("X", "label", *_ARGUMENTS), own, strict=True)) for own in evals.values()
        ]

        params = self.get_params(False)
        if isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = self.random_state.randint(2**31 - 1)
        fit = functools.partial(_fit, self._plain, earlier_booster(options.get("xgb_model")))
        try:
            self.booster_ = fit_on_cluster(client, fit, params, tables, list(evals))
        except TrainingInterrupted as error:
            self.booster_ = error.booster
            raise
        return self

    def to_local(self) -> Any:
        """The plain estimator with the same parameters and model. It needs no Dask."""
        plain = self._plain(**self.get_params(False))
        if hasattr(self, "booster_"):
            plain.booster_ = self.booster_
        return plain

    def _map(
        self, method: str, X: Any, options: dict[str, Any], shape: tuple[int, ...], **result: Any
    ) -> Any:
        """A method of the plain estimator: lazy for a Dask collection, and else at once."""
        if not dask.is_dask_collection(X):
            return getattr(self.to_local(), method)(X, **options)
        # Dask runs a task on each thread. The objective and the callbacks need not travel.
        plain = self._plain(device=self.device, n_jobs=self.n_jobs or 1)
        plain.booster_ = self.booster_
        inspect.signature(getattr(plain, method)).bind(X, **options)
        margin = options.pop("base_margin", None)
        function = functools.partial(getattr(plain, method), **options)
        return prediction.map_model(function, self.booster_, X, margin, shape, **result)

    def predict(self, X: Any, **options: Any) -> Any:
        """An array gives a lazy array, and a frame a lazy series or frame with its index."""
        return self._map("predict", X, options, prediction.outputs_of(self._fitted()))

    def apply(self, X: Any, **options: Any) -> Any:
        """Each row's leaf in each tree. A Dask collection gives a lazy array."""
        if not dask.is_dask_collection(X):
            return super().apply(X, **options)
        return prediction.predict_leaves(self, X, **options)

    def shap_values(self, X: Any, **options: Any) -> Any:
        """See `Booster.shap_values`. A Dask collection gives a lazy array."""
        if not dask.is_dask_collection(X):
            return super().shap_values(X, **options)
        return prediction.shap_values(self, X, **options)

    def score(self, X: Any, y: Any, *arguments: Any, **options: Any) -> float:
        """The plain estimator's score. Predictions and labels come to the client, but not X."""
        plain = self.to_local()
        if not dask.is_dask_collection(X):
            return float(plain.score(X, y, *arguments, **options))
        inspect.signature(plain.score).bind(X, y, *arguments, **options)
        by_margin = self._fitted().objective.kind in SURVIVAL
        lazy = prediction.predict(self, X, output_margin=True) if by_margin else self.predict(X)
        predicted, y, arguments, options = dask.compute(lazy, y, arguments, options)
        return float(plain._score(np.asarray(predicted), y, *arguments, **options))


def _fit(plain: Any, earlier: Any, params: dict[str, Any], tables: list[Table]) -> Booster:
    (train, *evals), options = tables, {}
    for key, (name, name_for_sets) in _ARGUMENTS.items():
        if name in inspect.signature(plain.fit).parameters and key != "group":  # that is qid now
            options[name], options[name_for_sets] = train[key], [table[key] for table in evals]
    pairs = [(table["X"], table["label"]) for table in evals]
    model = plain(**params).fit(
        train["X"], train["label"], eval_set=pairs, xgb_model=earlier, **options
    )
    booster: Booster = model.booster_
    return booster


class DaskGPUBoostRegressor(_OnDask, GPUBoostRegressor):
    """`GPUBoostRegressor` on a Dask cluster."""

    _plain = GPUBoostRegressor


class DaskGPUBoostRanker(_OnDask, GPUBoostRanker):
    """`GPUBoostRanker` on a Dask cluster. The rows of a query are adjacent, or in one partition."""

    _plain = GPUBoostRanker


class DaskGPUBoostClassifier(_OnDask, GPUBoostClassifier):
    """`GPUBoostClassifier` on a Dask cluster."""

    _plain = GPUBoostClassifier

    def decision_function(self, X: Any, **options: Any) -> Any:
        shape = prediction.outputs_of(self._fitted())
        is_pair = shape == (2,) and not self.is_multi_label_
        return self._map("decision_function", X, options, () if is_pair else shape)

    def predict_proba(self, X: Any, **options: Any) -> Any:
        """A frame gives a frame with a column for each of `classes_`."""
        self._fitted()
        shape = (len(self.classes_),)
        return self._map("predict_proba", X, options, shape, columns=self.classes_)

    def predict(self, X: Any, **options: Any) -> Any:
        shape = prediction.outputs_of(self._fitted())
        if self.is_multi_label_:
            return self._map("predict", X, options, shape, dtype=int)
        return self._map("predict", X, options, (), dtype=self.classes_.dtype)
