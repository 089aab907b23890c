"""Binary, multiclass and multi-label classification."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from gpuboost.arrays import Array
from gpuboost.booster import Booster, IterationRange, chance_link, classes_of
from gpuboost.checks import check_number
from gpuboost.collective import Collective
from gpuboost.data.agreement import agree_on_classes, together
from gpuboost.data.classes import number_labels, read_classes
from gpuboost.data.columns import as_array, as_floats
from gpuboost.data.dataset import Dataset
from gpuboost.data.device import card_of, pick, to_host
from gpuboost.data.labels import read_labels, refuse_rows
from gpuboost.data.parts import collective_of
from gpuboost.estimators.base import Estimator, EvalSet, PerSet, earlier_booster, read_evals
from gpuboost.formulas.tracing import is_scalar_objective
from gpuboost.objectives import Logistic, Softmax


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class GPUBoostClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Gradient-boosted trees for classification: logistic for two classes, softmax for more.

    After `fit`, `booster_` holds the model, `classes_` the sorted labels and `evals_result_` the
    evaluation sets' scores.
    """

    kind = "classifier"

    class_weight: Mapping[Any, float] | str | None = None
    scale_pos_weight: float | None = None
    hessian_damping: float | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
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

        `y` has a label of any type for each row, or a column of 0 and 1 for each of several labels.
        """
        is_multi_label = as_array(y).shape[1:] not in ((), (1,))
        earlier, collective = earlier_booster(xgb_model), collective_of(X)

        def numbered(y: Any) -> Array:
            return together(
                lambda: _read_indicators(y) if is_multi_label else number_labels(y, classes),
                collective,
                len(y) if collective.size > 1 else 0,
            )

        if is_multi_label:
            numbers = numbered(y)
            classes = np.arange(numbers.shape[1])
        elif isinstance(earlier, Booster):
            classes = classes_of(earlier)
            numbers = numbered(y)
        elif collective.size > 1:
            classes = agree_on_classes([y], collective)
            numbers = numbered(y)
        else:
            classes, numbers = read_classes(y)

        def dataset(
            X: Any, numbers: Array, weight: Any, margin: Any, ref: Dataset | None
        ) -> Dataset:
            types = self.feature_types
            return Dataset(X, numbers, weight, base_margin=margin, feature_types=types, ref=ref)

        def eval_dataset(X: Any, y: Any, *extras: Any) -> Dataset:
            return dataset(X, numbered(y), *extras)

        data = dataset(X, numbers, sample_weight, base_margin, None)
        if self.class_weight is not None:
            weights = _weigh_classes(self.class_weight, classes, numbers, collective)
            if data.labels.weight is not None:
                weights *= data.labels.weight
            data.labels = read_labels(len(data), numbers, weights, is_part=data.labels.is_part)
        evals = read_evals(
            eval_set,
            eval_dataset,
            data,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
        )
        task = self._task(2 if is_multi_label else len(classes), bool(evals))
        self._train(task, data, evals, earlier, classes)
        return self

    @property
    def classes_(self) -> Array:
        return classes_of(self.booster_)

    @property
    def is_multi_label_(self) -> bool:
        objective = self.booster_.objective
        return objective.n_outputs > 1 and objective.kind != "classes"

    def _task(self, n_classes: int, has_evals: bool) -> dict[str, Any]:
        objective, is_binary = self.objective, n_classes <= 2
        if objective == Softmax.name or (objective is None and not is_binary):
            return {"objective": Softmax.name, "num_class": n_classes}
        if is_binary and objective in (None, Logistic.name):
            return {"objective": Logistic.name}
        if is_binary and callable(objective):  # whose default metric would be an error of margins
            return {"eval_metric": Logistic.metric} if has_evals and not self.eval_metric else {}
        if callable(objective) and not is_scalar_objective(objective):
            return {"num_class": n_classes}
        raise ValueError(
            f"objective={objective!r} does not suit these {n_classes} classes. Two classes take "
            f"{Logistic.name!r} or any function, and more take {Softmax.name!r} or an array one"
        )

    def decision_function(
        self, X: Any, *, base_margin: Any = None, iteration_range: IterationRange = None
    ) -> Any:
        """The margins: log-odds of the second class, or (rows, classes) before the softmax."""
        margins = self._predict(X, base_margin, iteration_range, output_margin=True)
        if margins.shape[1:] != (2,) or self.is_multi_label_:
            return margins
        with card_of(margins):
            return margins[:, 1] - margins[:, 0]

    def _chances(self, X: Any, base_margin: Any, iteration_range: IterationRange) -> Any:
        """(rows, outputs)."""
        booster = self._fitted()
        return booster.infer(
            X, chance_link(booster), base_margin, iteration_range, defaults=vars(self)
        )

    def predict_proba(
        self, X: Any, *, base_margin: Any = None, iteration_range: IterationRange = None
    ) -> Any:
        """The probabilities, (rows, classes), in the order of `classes_`."""
        p = self._chances(X, base_margin, iteration_range)
        with card_of(p):
            if len(self.classes_) == 1:
                return p[:, :1] * 0.0 + 1.0
            return np.concatenate((1.0 - p, p), axis=1) if p.shape[1] == 1 else p

    def predict(
        self, X: Any, *, base_margin: Any = None, iteration_range: IterationRange = None
    ) -> Any:
        p, classes = self._chances(X, base_margin, iteration_range), self.classes_
        with card_of(p):
            if p.shape[1] == 1:
                threshold = 0.5 if len(classes) > 1 else 1.0
                return pick(classes, (p[:, 0] > threshold).astype(np.intp))
            return (p > 0.5).astype(int) if self.is_multi_label_ else pick(classes, p.argmax(1))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return self._score(self.predict(X), y, sample_weight)

    def _score(self, predicted: Any, y: Any, sample_weight: Any = None) -> float:
        from sklearn.metrics import accuracy_score

        truth, predicted, weights = map(to_host, (y, predicted, sample_weight))
        return float(accuracy_score(truth, predicted, sample_weight=weights))


def _read_indicators(y: Any) -> Array:
    indicators = as_floats(y, "y")
    refuse_rows((indicators != 0) & (indicators != 1), "a y with several columns is not 0 or 1")
    return indicators


def _weigh_classes(
    class_weight: Any, classes: Array, numbers: Array, collective: Collective
) -> Array:
    """Each row's weight by its class. A class that a dict leaves out weighs 1."""
    if numbers.ndim > 1:
        raise ValueError("class_weight needs one label a row; use scale_pos_weight for several")
    numbers = numbers.astype(np.intp)
    if isinstance(class_weight, Mapping):
        labels = classes.tolist()
        if unknown := [label for label in class_weight if label not in labels]:
            raise ValueError(f"class_weight has labels that y lacks: {unknown[:10]}")
        given = (class_weight.get(label, 1.0) for label in labels)
        weights = np.array([check_number("class_weight", weight, 0.0, 1e50) for weight in given])
    elif isinstance(class_weight, str) and class_weight == "balanced":
        counts = np.sum(collective.gather(np.bincount(numbers, minlength=len(classes))), axis=0)
        weights = counts.sum() / (len(classes) * np.maximum(counts, 1))
    else:
        raise ValueError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}")
    by_row: Array = weights[numbers]
    return by_row
