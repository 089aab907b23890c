"""The libraries that take XGBoost's parameters as they are, and so can run every case."""

import abc
import functools
import json
from typing import Any

import numpy as np
from sklearn.model_selection import KFold

import gpuboost
from benchmarks.case import Procedure, Split, Table
from benchmarks.custom import Formula
from benchmarks.libraries.base import Library, Predict, Task

N_FOLDS = 3

_compile = functools.cache(gpuboost.scalar_objective)


class _Native(Library):
    def fit(self, task: Task, split: Split) -> Predict:
        models = self.fit_models(task, split)
        return lambda table: np.mean([self.predict(model, table) for model in models], axis=0)

    def fit_models(self, task: Task, split: Split) -> list[Any]:
        """The library's own model, or under cross-validation one for each fold."""
        data = self.read(task, split.train)
        options: dict[str, Any] = {}
        match task.procedure:
            case Procedure.EVALUATE:
                options["evals"] = [(self.read(task, split.test, data), "test")]
            case Procedure.CALL_BACK:
                options["callbacks"] = [self.idle_callback()]
            case Procedure.CONTINUE:
                first = task._replace(rounds=task.rounds // 2)
                options["xgb_model"] = self.train(first, data) if first.rounds else None
                task = task._replace(rounds=task.rounds - first.rounds)
            case Procedure.CROSS_VALIDATE:
                return self.cross_validate(task, data, list(KFold(N_FOLDS).split(split.train.X)))
        return [self.train(task, data, **options)]

    @abc.abstractmethod
    def read(self, task: Task, table: Table, training_data: Any = None) -> Any: ...

    @abc.abstractmethod
    def idle_callback(self) -> Any: ...

    @abc.abstractmethod
    def train(self, task: Task, data: Any, **options: Any) -> Any: ...

    @abc.abstractmethod
    def cross_validate(self, task: Task, data: Any, folds: list[Any]) -> list[Any]: ...

    @abc.abstractmethod
    def predict(self, model: Any, table: Table, **options: Any) -> Any: ...


class GPUBoost(_Native):
    module = "gpuboost"

    def read(self, task: Task, table: Table, training_data: Any = None) -> Any:
        return gpuboost.Dataset(table.X, table.y, **table.extras)

    def idle_callback(self) -> Any:
        return lambda info: False

    def train(self, task: Task, data: Any, **options: Any) -> Any:
        return gpuboost.train(self._params(task), data, task.rounds, **options)

    def cross_validate(self, task: Task, data: Any, folds: list[Any]) -> list[Any]:
        return gpuboost.cv(self._params(task), data, task.rounds, folds=folds).boosters

    def predict(self, model: Any, table: Table, **options: Any) -> Any:
        return model.predict(table.X, base_margin=table.extras.get("base_margin"), **options)

    def _params(self, task: Task) -> dict[str, Any]:
        params = {**task.params, "device": task.device, "n_jobs": task.threads, "progress": False}
        if isinstance(objective := params.get("objective"), Formula):
            params["objective"] = _compile(objective.function)
        return params


class XGBoost(_Native):
    module = "xgboost"

    def read(self, task: Task, table: Table, training_data: Any = None) -> Any:
        import xgboost

        options = {"nthread": task.threads, "enable_categorical": True, **table.extras}
        if task.procedure is Procedure.CROSS_VALIDATE:  # a QuantileDMatrix cannot be sliced
            return xgboost.DMatrix(table.X, table.y, **options)
        max_bin = task.params.get("max_bin")
        return xgboost.QuantileDMatrix(
            table.X, table.y, max_bin=max_bin, ref=training_data, **options
        )

    def idle_callback(self) -> Any:
        import xgboost

        return xgboost.callback.TrainingCallback()

    def train(self, task: Task, data: Any, **options: Any) -> Any:
        import xgboost

        return self._checked(task, xgboost.train(**self._arguments(task, data, **options)))

    def cross_validate(self, task: Task, data: Any, folds: list[Any]) -> list[Any]:
        import xgboost

        boosters: list[Any] = []

        def keep_boosters(model: Any) -> Any:
            boosters.extend(fold.bst for fold in model.cvfolds)
            return model

        keeper = self.idle_callback()
        keeper.after_training = keep_boosters
        xgboost.cv(**self._arguments(task, data, folds=folds, callbacks=[keeper], as_pandas=False))
        return [self._checked(task, booster) for booster in boosters]

    def predict(self, model: Any, table: Table, **options: Any) -> Any:
        import xgboost

        offsets = table.extras.get("base_margin")
        data = xgboost.DMatrix(table.X, base_margin=offsets, enable_categorical=True)
        return model.predict(data, **options)

    def _arguments(self, task: Task, data: Any, **options: Any) -> dict[str, Any]:
        """XGBoost takes functions as arguments, and not among its parameters."""
        import xgboost

        params = {
            **task.params,
            "tree_method": "hist",
            "device": task.device,
            "nthread": task.threads,
        }
        if groups := params.get("interaction_constraints"):
            params["interaction_constraints"] = json.dumps(groups)  # it reads a list as names
        if callable(params.get("objective")):
            options["obj"] = params.pop("objective")
        if callable(rate := params.get("learning_rate")):
            params["learning_rate"] = rate(0)
            # It is asked after each round, for the rate of the next.
            scheduler = xgboost.callback.LearningRateScheduler(lambda round: rate(round + 1))
            options["callbacks"] = [*options.get("callbacks", ()), scheduler]
        return {
            "params": params,
            "dtrain": data,
            "num_boost_round": task.rounds,
            "verbose_eval": False,
            **options,
        }

    def _checked(self, task: Task, booster: Any) -> Any:
        """With no usable GPU, XGBoost only warns."""
        used = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
        if not used.startswith(task.device):
            raise RuntimeError(f"XGBoost trained on {used}, not on {task.device}")
        return booster


class XGBoostFromCuPy(XGBoost):
    """XGBoost sketches a NumPy array on the CPU, and a CuPy array on the GPU."""

    devices = ("cuda",)

    def place(self, split: Split) -> Split:
        import cupy

        placed = Table(cupy.asarray(split.train.X), cupy.asarray(split.train.y))
        cupy.cuda.runtime.deviceSynchronize()
        return split._replace(train=placed)

    def can_express(self, task: Task, table: Table) -> bool:
        is_bare = isinstance(table.X, np.ndarray) and not table.extras
        return is_bare and task.procedure is Procedure.TRAIN
