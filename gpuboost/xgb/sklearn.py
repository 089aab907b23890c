"""XGBoost's scikit-learn estimators."""

import json
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from gpuboost.arrays import Array
from gpuboost.data.classes import number_labels, read_classes
from gpuboost.data.columns import as_array
from gpuboost.estimators.base import EvalSet, PerSet, read_evals
from gpuboost.formats.values import decode_classes, encode_classes
from gpuboost.prediction import SOFTMAX
from gpuboost.xgb import parameters, tables
from gpuboost.xgb.booster import Booster, Rounds, starting_from
from gpuboost.xgb.estimator import XGBModel
from gpuboost.xgb.matrix import DMatrix
from gpuboost.xgb.results import named_scores
from gpuboost.xgb.session import Function

_CLASSES = "gpuboost_classes"  # the attribute that holds labels other than 0, 1, 2...
_FOREST = {"learning_rate": 1.0, "subsample": 0.8, "colsample_bynode": 0.8, "reg_lambda": 1e-5}


class XGBRegressor(RegressorMixin, XGBModel):  # type: ignore[misc]
    def __init__(self, *, objective: Any = "reg:squarederror", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R^2, in float64, since the squares of large labels overflow float32."""
        from sklearn.metrics import r2_score

        predictions = self.predict(X).astype(np.float64)
        weights = None if sample_weight is None else as_array(sample_weight)
        return float(r2_score(as_array(y), predictions, sample_weight=weights))


class XGBClassifier(ClassifierMixin, XGBModel):  # type: ignore[misc]
    """The labels may be of any type, or a column of 0 and 1 for each of several labels."""

    _kind = "classifier"

    def __init__(self, *, objective: Any = "binary:logistic", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _pose(self, y: Any, start: Booster) -> tuple[dict[str, Any], Callable[[Any], Any]]:
        name = self.objective if isinstance(self.objective, str) else "binary:logistic"
        if as_array(y).shape[1:] not in ((), (1,)):
            return {"objective": name}, lambda y: y
        classes = _classes_of(start) if start.num_boosted_rounds() else read_classes(y)[0]
        if classes.tolist() != list(range(len(classes))):
            start.set_attr(**{_CLASSES: json.dumps(encode_classes(classes))})
        task: dict[str, Any] = {"objective": name}
        if len(classes) > 2 or name.startswith("multi:"):
            name = name if name == SOFTMAX else "multi:softprob"
            task = {"objective": name, "num_class": max(len(classes), 2)}
        return task, lambda y: number_labels(y, classes)

    @property
    def classes_(self) -> Array:
        return _classes_of(self.get_booster())

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds | None = None,
    ) -> Array:
        """float32 (rows, classes), or (rows, labels) with several labels."""
        name = parameters.objective_name(self.get_booster().settings)
        is_raw = name in parameters.TRAINED_AS
        p = XGBModel.predict(self, X, is_raw, validate_features, base_margin, iteration_range)
        if is_raw:
            p = softmax(p, axis=1) if name == SOFTMAX else expit(p)
        return np.column_stack((1 - p, p)) if p.ndim == 1 else p

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds | None = None,
    ) -> Array:
        if output_margin:
            return XGBModel.predict(self, X, True, validate_features, base_margin, iteration_range)
        p = self.predict_proba(X, validate_features, base_margin, iteration_range)
        booster = self.get_booster()
        objective = booster.to_gpuboost().objective
        if objective.n_outputs > 1 and objective.kind != "classes":
            return (p > 0.5).astype(np.float64)
        if booster.attr(_CLASSES):
            # A single class still has two columns.
            return np.asarray(self.classes_.take(p.argmax(1), mode="clip"))
        is_softmax = parameters.objective_name(booster.settings) == SOFTMAX
        numbers: Array = p.argmax(axis=1).astype(np.int32 if is_softmax else np.int64)
        return numbers


def _classes_of(booster: Booster) -> Array:
    if saved := booster.attr(_CLASSES):
        return decode_classes(json.loads(saved))
    objective = booster.to_gpuboost().objective
    return np.arange(objective.n_outputs if objective.kind == "classes" else 2)


class _RandomForest(XGBModel):
    """One round of `n_estimators` trees, each on a sample of the rows and features."""

    def get_xgb_params(self) -> dict[str, Any]:
        if self.early_stopping_rounds is not None or self.callbacks is not None:
            raise ValueError("a random forest has one round, so no early stopping and no callbacks")
        return super().get_xgb_params() | {"num_parallel_tree": super().get_num_boosting_rounds()}

    def get_num_boosting_rounds(self) -> int:
        return 1


class XGBRFRegressor(XGBRegressor, _RandomForest):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**_FOREST | kwargs)


class XGBRFClassifier(XGBClassifier, _RandomForest):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**_FOREST | kwargs)


class XGBRanker(XGBModel):
    """The queries are given as `group`, as `qid`, or as a frame's column named "qid"."""

    _kind = "ranker"

    def __init__(self, *, objective: Any = "rank:ndcg", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        group: Any = None,
        *,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: EvalSet = None,
        eval_group: PerSet = None,
        eval_qid: PerSet = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: PerSet = None,
        base_margin_eval_set: PerSet = None,
    ) -> Self:
        data = self._queries(X, y, sample_weight, base_margin, group, qid)
        evals = read_evals(
            eval_set,
            self._queries,
            data,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
            eval_group=eval_group,
            eval_qid=eval_qid,
        )
        return self._train({}, data, evals, verbose, starting_from(xgb_model))

    def _queries(
        self, X: Any, y: Any, weight: Any, margin: Any, group: Any, qid: Any, ref: Any = None
    ) -> Any:
        features, column = _split_qid(X)
        if sum(given is not None for given in (group, qid, column)) != 1:
            raise ValueError("ranking needs exactly one of group, qid and a column of X named qid")
        qid = column if qid is None else qid
        return self._matrix(features, y, weight, margin, group=group, qid=qid)

    def _features(self, X: Any) -> Any:
        return _split_qid(X)[0]

    def _measure(self, metric: Function, predictions: Array, data: DMatrix) -> float:
        """The weighted mean over the queries, where one of a single row scores 1."""
        rows = np.argsort(np.asarray(data.queries()), kind="stable")
        starts = data.get_uint_info("group_ptr")[:-1]
        labels, weights = data.get_label(), data.get_weight()
        queries = np.split(rows, starts[1:])
        scores = [metric(labels[q], predictions[q]) if len(q) > 1 else 1.0 for q in queries]
        weights = weights[rows[starts]] if len(weights) == len(rows) else weights
        return float(np.average(scores, weights=weights if len(weights) else None))

    def score(self, X: Any, y: Any) -> float:
        """The last metric of `eval_metric`, on a frame with a column named "qid"."""
        data, (names, functions) = self._queries(X, y, None, None, None, None), self._metrics()
        if functions is not None:
            return float(functions(self.predict(X), data)[-1][1])
        booster = self.get_booster()[: self._rounds(None)[1]]
        booster.set_param("eval_metric", names or None)
        return [*named_scores(booster.to_gpuboost(), booster.settings, data).values()][-1]


def _split_qid(X: Any) -> tuple[Any, Any]:
    frame = tables.as_frame(X)
    if frame is None or "qid" not in frame.columns:
        return X, None
    return frame.drop("qid").to_native(), frame["qid"].to_numpy()
