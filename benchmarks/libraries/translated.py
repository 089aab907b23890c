"""Libraries to which XGBoost's parameters are translated as nearly as can be."""

import functools
import importlib
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import scipy.sparse

from benchmarks.case import Procedure, Split, Table
from benchmarks.libraries.base import Library, Predict, Task

_TREE_PARAMS = {"max_depth", "learning_rate", "max_bin", "reg_lambda", "min_child_weight"}
_SHARED_PARAMS = {"objective", "num_class", "grow_policy", "max_leaves", "random_state"}
_RANKED_TOP = 32  # XGBoost pairs the top rows of a query, so many by default, with all others


class _Translated(Library):
    """A library with names of its own. It declines a case that it has no words for."""

    objectives: ClassVar[dict[str, str]]
    # Its names for further parameters. With None, its own rule stands in for the parameter.
    names: ClassVar[dict[str, str | None]]

    def can_express(self, task: Task, table: Table) -> bool:
        given = task.params
        return (
            _TREE_PARAMS <= given.keys() <= _TREE_PARAMS | _SHARED_PARAMS | self.names.keys()
            and given["objective"] in self.objectives
            and not callable(given["learning_rate"])
            and (_is_best_first(given) or (given["max_depth"] > 0 and "max_leaves" not in given))
            and task.procedure in (Procedure.TRAIN, Procedure.EVALUATE)
            and table.extras.keys() <= {"weight", "qid"}
            and table.y.ndim == 1
        )

    def place(self, split: Split) -> Split:
        """These libraries know SciPy's sparse matrices, and not its sparse arrays."""
        if not scipy.sparse.issparse(split.train.X):
            return split
        return Split(*(table._replace(X=scipy.sparse.csr_matrix(table.X)) for table in split))

    def _renamed(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {own: given[name] for name, own in self.names.items() if own and name in given}


class LightGBM(_Translated):
    module = "lightgbm"
    devices: tuple[str, ...] = ("cpu",)
    objectives: ClassVar = {
        "binary:logistic": "binary",
        "multi:softprob": "multiclass",
        "reg:squarederror": "regression",
        "count:poisson": "poisson",
        "rank:ndcg": "lambdarank",
    }
    names: ClassVar = {
        "subsample": "bagging_fraction",
        "colsample_bytree": "feature_fraction",
        "colsample_bynode": "feature_fraction_bynode",
        "max_cat_to_onehot": "max_cat_to_onehot",
        "max_cat_threshold": "max_cat_threshold",
    }

    def __init__(self, **own_params: Any) -> None:
        self._own_params = own_params

    def fit(self, task: Task, split: Split) -> Predict:
        library, given = importlib.import_module(self.module), task.params
        params = {
            "objective": self.objectives[given["objective"]],
            "num_class": given.get("num_class", 1),
            "learning_rate": given["learning_rate"],
            "max_depth": given["max_depth"] or -1,
            "num_leaves": _leaves(given),
            "max_bin": _value_bins(given),
            "lambda_l2": given["reg_lambda"],
            "min_sum_hessian_in_leaf": given["min_child_weight"],
            "min_data_in_leaf": 1,
            "bagging_freq": int("subsample" in given),
            "lambdarank_truncation_level": _RANKED_TOP,
            "poisson_max_delta_step": 1e-9,  # it multiplies hessians by the exponential of this
            "device_type": task.device,
            "num_threads": task.threads,
            "verbosity": -1,
            **self._renamed(given),
            **self._own_params,
        }

        def read(table: Table, reference: Any = None) -> Any:
            qid, weight = table.extras.get("qid"), table.extras.get("weight")
            group = None if qid is None else np.unique(qid, return_counts=True)[1]
            return library.Dataset(
                table.X, table.y, reference=reference, weight=weight, group=group, params=params
            )

        data = read(split.train)
        watched = [read(split.test, data)] if task.procedure is Procedure.EVALUATE else None
        # Otherwise it writes the model as text and reads it back.
        booster = library.train(params, data, task.rounds, watched, keep_training_booster=True)
        return lambda table: booster.predict(table.X)


class Falcata(LightGBM):
    module = "falcata"
    devices = ("cuda",)


class CatBoost(_Translated):
    """Its trees are symmetric unless they grow best-first, and it has no minimum child weight.

    It samples columns for each level, and turns categories into statistics of the label.
    """

    module = "catboost"
    objectives: ClassVar = {
        "binary:logistic": "Logloss",
        "multi:softprob": "MultiClass",
        "reg:squarederror": "RMSE",
        "count:poisson": "Poisson",
        "rank:ndcg": "LambdaMart",
    }
    names: ClassVar = {
        "subsample": "subsample",
        "colsample_bytree": "rsm",
        "colsample_bylevel": "rsm",
        "max_leaves": "max_leaves",
        "max_cat_to_onehot": "one_hot_max_size",
        "max_cat_threshold": None,
    }
    _MAX_DEPTH = 16

    def place(self, split: Split) -> Split:
        """It takes no missing category, so those become a level like any other."""

        def with_codes(table: Table) -> Table:
            codes = {name: table.X[name].cat.codes for name in _categories(table.X)}
            coded = {name: column.astype("category") for name, column in codes.items()}
            return table._replace(X=table.X.assign(**coded)) if coded else table

        return Split(*map(with_codes, super().place(split)))

    def fit(self, task: Task, split: Split) -> Predict:
        import catboost

        given, evaluates = task.params, task.procedure is Procedure.EVALUATE
        loss = self.objectives[given["objective"]]
        params = {
            "loss_function": loss,
            "iterations": task.rounds,
            "learning_rate": given["learning_rate"],
            "grow_policy": "Lossguide" if _is_best_first(given) else "SymmetricTree",
            "depth": given["max_depth"] or self._MAX_DEPTH,
            "border_count": _value_bins(given) - 1,
            "l2_leaf_reg": given["reg_lambda"],
            "boost_from_average": loss in ("Logloss", "RMSE"),
            "boosting_type": "Plain",
            "bootstrap_type": "Bernoulli" if "subsample" in given else "No",
            "random_strength": 0,
            "leaf_estimation_iterations": 1,
            "max_ctr_complexity": 1,  # no combinations of categories
            "use_best_model": False,
            "task_type": "GPU" if task.device == "cuda" else "CPU",
            "thread_count": task.threads,
            "allow_writing_files": False,
            "logging_level": "Silent",
            **self._renamed(given),
        }
        # By default it scores the training rows after every round.
        if evaluates:
            params["loss_function"] = f"{loss}:hints=skip_train~true"
        else:
            params["metric_period"] = task.rounds
        # It would start counts from 1, and its first Newton step would overshoot.
        start = math.log(split.train.y.mean()) if loss == "Poisson" else 0.0

        def read(table: Table) -> Any:
            return catboost.Pool(
                table.X,
                table.y,
                cat_features=_categories(table.X),
                weight=table.extras.get("weight"),
                group_id=table.extras.get("qid"),
                baseline=np.full(len(table.y), start) if start else None,
                thread_count=task.threads,
            )

        model = catboost.CatBoost(params)
        model.fit(read(split.train), eval_set=read(split.test) if evaluates else None)
        kinds = {"Logloss": "Probability", "MultiClass": "Probability", "Poisson": "Exponent"}
        kind = kinds.get(loss, "RawFormulaVal")
        return lambda table: _like_xgboost(model.predict(read(table), prediction_type=kind))


class ScikitLearn(_Translated):
    module = "sklearn"
    devices = ("cpu",)
    objectives: ClassVar = {
        "binary:logistic": "log_loss",
        "multi:softprob": "log_loss",
        "reg:squarederror": "squared_error",
        "count:poisson": "poisson",
    }
    names: ClassVar = {
        "colsample_bynode": "max_features",
        "max_cat_to_onehot": None,
        "max_cat_threshold": None,
    }
    _MAX_BINS = 255

    def can_express(self, task: Task, table: Table) -> bool:
        if not super().can_express(task, table) or scipy.sparse.issparse(table.X):
            return False
        levels = (table.X[name].nunique() for name in _categories(table.X))
        return max(levels, default=0) <= _value_bins(task.params) <= self._MAX_BINS

    def fit(self, task: Task, split: Split) -> Predict:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        given, (train, test) = task.params, split
        loss, evaluates = self.objectives[given["objective"]], task.procedure is Procedure.EVALUATE
        # It limits a leaf's rows and not their weight, so count each at its largest hessian.
        estimator, hessian = HistGradientBoostingRegressor, 1.0
        if loss == "log_loss":
            estimator, hessian = HistGradientBoostingClassifier, 0.25
        model = estimator(
            loss=loss,
            max_iter=task.rounds,
            learning_rate=given["learning_rate"],
            max_depth=given["max_depth"] or None,
            max_leaf_nodes=_leaves(given),
            max_bins=_value_bins(given),
            l2_regularization=given["reg_lambda"],
            min_samples_leaf=max(1, math.ceil(given["min_child_weight"] / hessian)),
            early_stopping=evaluates,  # it scores a table only for this, and here never stops
            n_iter_no_change=task.rounds + 1,
            random_state=0,
            **self._renamed(given),
        )
        watched = {"X_val": test.X, "y_val": test.y} if evaluates else {}
        with _thread_pools().limit(limits=task.threads, user_api="openmp"):
            model.fit(train.X, train.y, train.extras.get("weight"), **watched)
        predict = model.predict_proba if loss == "log_loss" else model.predict
        return lambda table: _like_xgboost(predict(table.X))


@functools.cache
def _thread_pools() -> Any:
    """Finding them takes milliseconds, which are no part of a fit."""
    return importlib.import_module("threadpoolctl").ThreadpoolController()


def _is_best_first(params: Mapping[str, Any]) -> bool:
    return params.get("grow_policy") == "lossguide" and "max_leaves" in params


def _leaves(params: Mapping[str, Any]) -> int:
    return int(params.get("max_leaves", 2 ** params["max_depth"]))


def _value_bins(params: Mapping[str, Any]) -> int:
    """gpuboost's `max_bin` counts the bin of missing values."""
    return int(params["max_bin"]) - 1


def _categories(X: Any) -> list[str]:
    """The names of a table's categorical columns."""
    return list(X.select_dtypes("category")) if hasattr(X, "select_dtypes") else []


def _like_xgboost(predictions: Any) -> Any:
    """Of two classes, XGBoost gives only the second one's probability."""
    return predictions[:, 1] if predictions.shape[1:] == (2,) else predictions
