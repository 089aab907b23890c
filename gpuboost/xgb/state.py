"""What an XGBoost booster holds: a model that can be replaced, parameters, and attributes."""

import copy
import dataclasses
import json
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np

import gpuboost
from gpuboost.formats import as_saved, xgboost_bytes
from gpuboost.xgb import files, parameters, precision
from gpuboost.xgb.parameters import Given, Settings


class BoosterState:
    def __init__(self, params: Given = None, cache: Any = None, model_file: Any = None) -> None:
        """`model_file` is a path, the result of `save_raw`, or another booster."""
        self.settings: Settings = {}
        self._attributes: dict[str, str] = {}
        self._types: list[str] | None = None
        self._model: gpuboost.Booster | None = None
        self._dtype: type = np.float32  # of predictions
        # During training the model is put together only if a callback asks for it.
        self._pending: tuple[Callable[[], gpuboost.Booster], int] | None = None
        if isinstance(model_file, BoosterState):
            self.__dict__ = model_file.__getstate__()
        elif isinstance(model_file, gpuboost.Booster):
            self._take(*files.adopt(model_file), {})
            self._dtype = precision.prediction_type(model_file)
        elif model_file is not None:
            self.load_model(model_file)
        self.set_param(params)

    def to_gpuboost(self) -> gpuboost.Booster:
        """The model as a `gpuboost.Booster`, with every round."""
        if (model := self.settle()) is None:
            raise ValueError("this Booster has no trees yet; train it, or call load_model")
        # As defaults of the model, unlike as arguments, these leave small batches to the CPU.
        running = parameters.running_of(self.settings)
        if any(model.params.get(name) != value for name, value in running.items()):
            self._model = model = dataclasses.replace(model, params=model.params | running)
        return model

    def settle(self) -> gpuboost.Booster | None:
        if self._pending is not None:
            self._model, self._pending = as_saved(self._pending[0]()), None
            self._dtype = precision.prediction_type(self._model)
        return self._model

    def grown(self, make: Callable[[], gpuboost.Booster], n_rounds: int, types: Any) -> None:
        self._pending, self._types = (make, n_rounds), self._types or types

    def _take(self, model: gpuboost.Booster, settings: Settings, attributes: Any) -> None:
        others = {k: v for k, v in self.settings.items() if k not in parameters.TASK}
        metrics = {k: v for k, v in self.settings.items() if k == "eval_metric"}
        self.settings, self._attributes = others | settings | metrics, dict(attributes)
        self._model, self._pending, self._types = as_saved(model), None, None
        self._dtype = np.float32

    def __getstate__(self) -> dict[str, Any]:
        self.settle()
        return {name: copy.copy(value) for name, value in vars(self).items()}

    def copy(self) -> Self:
        return copy.copy(self)

    def reset(self) -> Self:
        """There is no cache of training data to release."""
        return self

    def __getitem__(self, rounds: Any) -> Self:
        """A model of some rounds, without the attributes."""
        model = self.to_gpuboost()
        if isinstance(rounds, Integral):
            rounds = slice(rounds, int(rounds) + 1)
        elif rounds is ...:
            rounds = slice(None)
        elif not isinstance(rounds, slice):
            raise TypeError(f"a Booster takes a round's number or a slice, not {rounds!r}")
        start, stop = (0 if end in (None, ...) else end for end in (rounds.start, rounds.stop))
        if start >= model.n_rounds or stop > model.n_rounds:
            raise IndexError(f"the rounds are numbered from 0 to {model.n_rounds - 1}")
        part = self.copy()
        part._model, part._attributes = model.rounds(start, stop or None, rounds.step or 1), {}
        return part

    def __iter__(self) -> Iterator[Self]:
        return (self[round] for round in range(self.num_boosted_rounds()))

    def num_boosted_rounds(self) -> int:
        if self._pending is not None:
            return self._pending[1]
        return 0 if self._model is None else self._model.n_rounds

    def num_features(self) -> int:
        return self.to_gpuboost().schema.n_features

    @property
    def feature_names(self) -> list[str] | None:
        model = self.settle()
        return None if model is None or model.schema.names is None else list(model.schema.names)

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        self._model = files.with_names(self.to_gpuboost(), names)

    @property
    def feature_types(self) -> list[str] | None:
        model = self.settle()
        if self._types or model is None or not (model.schema.categories or model.schema.names):
            return copy.copy(self._types)
        kinds = range(model.schema.n_features)
        return ["c" if index in model.schema.categories else "float" for index in kinds]

    @feature_types.setter
    def feature_types(self, types: Sequence[str] | None) -> None:
        self._types = None if types is None else list(types)

    def set_param(self, params: Given | str, value: Any = None) -> None:
        self.settings |= parameters.read_settings(
            {params: value} if isinstance(params, str) else params
        )

    def attr(self, key: str) -> str | None:
        return self._attributes.get(key)

    def attributes(self) -> dict[str, str]:
        return dict(self._attributes)

    def set_attr(self, **attributes: Any) -> None:
        """Attributes are saved with the model, as text. None removes one."""
        merged = self._attributes | attributes
        self._attributes = {key: str(value) for key, value in merged.items() if value is not None}

    def _best(self, name: str) -> str:
        if name not in self._attributes:
            raise AttributeError(f"{name} exists only after early stopping")
        return self._attributes[name]

    @property
    def best_iteration(self) -> int:
        return int(self._best("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, round: int) -> None:
        self.set_attr(best_iteration=round)

    @property
    def best_score(self) -> float:
        return float(self._best("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """The content of an XGBoost model file, in "ubj" or "json"."""
        model = self.to_gpuboost()
        if self._dtype is np.float64:
            raise ValueError(
                "XGBoost's format cannot hold this model: float32 would lose its leaves beside its "
                "base score. Subtract a constant from the labels, or pickle the model"
            )
        name = parameters.objective_name(self.settings)
        return bytearray(xgboost_bytes(model, raw_format, self._attributes, name))

    def save_model(self, fname: Any) -> None:
        """Write an XGBoost model file: JSON if the name ends in .json, and otherwise UBJSON."""
        files.save(fname, self.save_raw)

    def load_model(self, fname: Any) -> None:
        self._take(*files.read(fname))

    def save_config(self) -> str:
        """The parameters as JSON text, in the places where XGBoost's configuration has them."""
        return json.dumps(files.configuration(self.settings, self.settle()))

    def load_config(self, config: str) -> None:
        self.set_param(files.configured(json.loads(config)))
