"""Regression, counts and survival times."""

import dataclasses
from typing import Any, Self

from sklearn.base import RegressorMixin

from gpuboost.booster import IterationRange
from gpuboost.data.columns import as_floats
from gpuboost.data.dataset import Dataset
from gpuboost.data.device import to_host
from gpuboost.data.labels import read_labels
from gpuboost.estimators.base import Estimator, EvalSet, PerSet, read_evals
from gpuboost.evaluation import score_margins
from gpuboost.objectives import SquaredError
from gpuboost.task_params import TaskParams

SURVIVAL = ("cox", "aft")  # the kinds of objective that are scored by their margins


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class GPUBoostRegressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """Gradient-boosted trees for regression, under squared error unless `objective` says otherwise.

    After `fit`, `booster_` holds the model and `evals_result_` the evaluation sets' scores.
    """

    kind = "regressor"

    quantile_alpha: Any = None
    huber_slope: float | None = None
    tweedie_variance_power: float | None = None
    aft_loss_distribution: str | None = None
    aft_loss_distribution_scale: float | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: EvalSet = None,
        sample_weight_eval_set: PerSet = None,
        base_margin_eval_set: PerSet = None,
        xgb_model: Any = None,
    ) -> Self:
        """Train, or add rounds to a copy of `xgb_model`.

        `y` may have a column for each output. Under `survival:aft` two columns are the lower
        and the upper bound of each time.
        """
        data = self._dataset(X, y, sample_weight, base_margin, None)
        evals = read_evals(
            eval_set,
            self._dataset,
            data,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
        )
        self._train({"objective": SquaredError.name}, data, evals, xgb_model)
        return self

    def _labels(self, y: Any) -> dict[str, Any]:
        if self.objective != "survival:aft" or (bounds := as_floats(y, "y")).shape[1:] != (2,):
            return {"label": y}
        return {"label": None, "label_lower_bound": bounds[:, 0], "label_upper_bound": bounds[:, 1]}

    def _dataset(self, X: Any, y: Any, weight: Any, margin: Any, ref: Dataset | None) -> Dataset:
        reading = {"feature_types": self.feature_types, "ref": ref, **self._labels(y)}
        return Dataset(X, weight=weight, base_margin=margin, **reading)

    def predict(
        self, X: Any, *, base_margin: Any = None, iteration_range: IterationRange = None
    ) -> Any:
        return self._predict(X, base_margin, iteration_range)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R^2. For quantiles and survival, where that means nothing, the negated loss instead."""
        by_margin = self._fitted().objective.kind in SURVIVAL
        return self._score(self._predict(X, None, output_margin=by_margin), y, sample_weight)

    def _score(self, predicted: Any, y: Any, sample_weight: Any = None) -> float:
        if self.objective not in ("reg:quantileerror", "survival:cox", "survival:aft"):
            from sklearn.metrics import r2_score

            truth, predicted, weights = map(to_host, (y, predicted, sample_weight))
            return float(r2_score(truth, predicted, sample_weight=weights))
        names = {"objective", *self.booster_.objective.parameters}
        params = TaskParams(**{name: getattr(self, name) for name in names})
        labels = read_labels(len(predicted), weight=sample_weight, **self._labels(y))
        return -score_margins(params, predicted, labels, self.n_jobs)
