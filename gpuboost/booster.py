"""A trained model, and prediction with it."""

import copy
import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cpu.predict_rows import FEW_ROWS
from gpuboost.checks import check_number
from gpuboost.data.codes import keep_codes
from gpuboost.data.dataset import Dataset, first_margins, read_base_margin
from gpuboost.data.device import home_of, to_host
from gpuboost.data.features import read_features
from gpuboost.data.few_rows import read_few_sparse
from gpuboost.data.schema import Schema
from gpuboost.data.sparse import Features
from gpuboost.devices import is_large_prediction
from gpuboost.model.forest import Forest, fingerprint, take_trees, with_more_categories
from gpuboost.objectives import Objective
from gpuboost.objectives.logistic import sigmoid
from gpuboost.objectives.point import Link, identity, softmax
from gpuboost.placement import place
from gpuboost.prediction import ALL_TREES, SOFTMAX, Predictor, likeliest, trees_of

IterationRange = tuple[int, int] | None


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Booster:
    """What `train` returns. After early stopping it holds the rounds up to the best one."""

    forest: Forest
    schema: Schema
    objective: Objective
    n_rounds: int
    needs_base_margin: bool
    device: str  # where it was trained: "cpu" or "cuda:N"
    params: dict[str, Any]  # see Params.plain. Prediction defaults to its `device` and `n_jobs`
    evals_result: dict[str, dict[str, list[float]]]  # set, then metric, then round
    best_iteration: int | None = None  # counted from 0; None without early stopping
    best_score: float | None = None
    classes: Array | None = None  # the labels that class numbers stand for, if a classifier made it
    float64_features: tuple[int, ...] = ()  # those whose training values float32 would merge
    sparse_missing: bool | None = None  # if it was trained on a sparse table, whether that had NaN
    predicts_classes: bool = False  # as a model from XGBoost's file does under multi:softmax

    @property
    def fingerprint(self) -> str:
        """A hash of all that decides a prediction. It is the same on every back end."""
        name = SOFTMAX if self.predicts_classes else self.objective.name
        context = f"{name} {self.schema.identity()}"
        return fingerprint(self.forest, self.schema.n_categories, context)

    def __repr__(self) -> str:
        return (
            f"<Booster: {self.objective.name}, {self.n_rounds} rounds, "
            f"{self.schema.n_features} features>"
        )

    def for_table(self, data: Dataset) -> Self:
        """The same model, with numbers for the categories that only `data` has."""
        schema = keep_codes(self.schema, data.extend(self.schema), data.schema.names is not None)
        forest = with_more_categories(self.forest, self.schema.n_categories, schema.n_categories)
        return dataclasses.replace(self, forest=forest, schema=schema)

    def rounds(self, start: int = 0, stop: int | None = None, step: int = 1) -> Self:
        """A model of the rounds `range(start, stop, step)`, on the same base margin."""
        stop = self.n_rounds if stop is None else stop
        start = check_number("the first round", start, 0, self.n_rounds - 1, whole=True)
        stop = check_number("the end of the rounds", stop, start + 1, self.n_rounds, whole=True)
        chosen = np.arange(start, stop, check_number("step", step, 1, 2**31, whole=True))
        trees = np.arange(len(self.forest.depths)).reshape(self.n_rounds, -1)[chosen]
        return dataclasses.replace(
            self,
            forest=take_trees(self.forest, trees.reshape(-1)),
            n_rounds=len(chosen),
            best_iteration=None,
            best_score=None,
        )

    def read(self, X: Any, base_margin: Any) -> tuple[Features, Array]:
        """A table or a `Dataset` as features, and new margins [row, output] to add the trees to."""
        features = self._features_of(X)
        offsets = self._offsets_of(X, base_margin, len(features))
        return features, first_margins(offsets, len(features), self.forest.base_margin)

    def _features_of(self, X: Any) -> Features:
        if isinstance(X, Dataset):
            return X.features_for(self.schema)
        return read_features(X, self.schema)[0]

    def _offsets_of(self, X: Any, base_margin: Any, n_rows: int) -> Array | None:
        if base_margin is not None:
            return read_base_margin(base_margin, n_rows)
        offsets = X.base_margin if isinstance(X, Dataset) else None
        if offsets is None and self.needs_base_margin:
            raise ValueError("the model was trained with base_margin and needs one; 0 is allowed")
        return offsets

    def predict(
        self,
        X: Any,
        *,
        base_margin: Any = None,
        output_margin: bool = False,
        iteration_range: IterationRange = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> Any:
        """Return float64 predictions: (rows,), or (rows, outputs) if there are several.

        `X` is a table or a `Dataset`; an array on a GPU gives a CuPy array. `iteration_range`
        uses the rounds from its first number to before its second, where 0 stands for the end.
        `device` and `n_jobs` default to the training parameters, except that a small batch on the
        host then stays on the CPU, as does any batch if that GPU is absent. The result is the same.
        """
        link = identity if output_margin else self.objective.output_link
        result = self.infer(X, link, base_margin, iteration_range, device, n_jobs)
        if self.predicts_classes and not output_margin:
            return likeliest(result, np.float64)
        return result[:, 0] if result.shape[1] == 1 else result

    def predict_leaves(
        self,
        X: Any,
        *,
        iteration_range: IterationRange = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> Any:
        """Return int32 (rows, trees): the number, within its tree, of each row's leaf."""
        return self.infer(X, None, None, iteration_range, device, n_jobs)

    def infer(
        self,
        X: Any,
        link: Link | None,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
        device: str | None = None,
        n_jobs: int | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> Any:
        """(rows, outputs) of margins under any link, or without one (rows, trees) of leaves.

        `defaults` has a `device` and `n_jobs` to use in place of the training parameters.
        """
        trees = trees_of(iteration_range, self.n_rounds, self.forest)
        is_unplaced = link is not None and device is None and n_jobs is None
        few = read_few_sparse(X, self.schema) if is_unplaced and type(X) is not np.ndarray else None
        features = self._features_of(X) if few is None else few
        n_rows, margins = len(features), None
        if link is not None:
            offsets, base = self._offsets_of(X, base_margin, n_rows), self.forest.base_margin
            margins = base[None] if offsets is None else first_margins(offsets, n_rows, base)
            if few or (is_unplaced and n_rows < FEW_ROWS and type(features) is np.ndarray):
                return self._predictor.predict_rows(features, margins, link, trees)
        is_large = is_large_prediction(n_rows, len(self.forest.depths[trees]))
        job = functools.partial(self._predictor.predict, features, margins, link or identity, trees)
        is_large = is_large or bool(home_of(features))
        return place(device, n_jobs, is_large, self.params, defaults).run(job)

    def add_trees(self, features: Features, margins: Array, device: str, n_jobs: int | None) -> Any:
        """Host margins [row, output] with all trees added, for training that goes on from here."""
        is_large = is_large_prediction(len(features), len(self.forest.depths))
        device = device if is_large or home_of(features) else "cpu"
        sums = self._predictor.predict(features, margins, identity, ALL_TREES, device, n_jobs)
        return to_host(sums)

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.forest)

    def __reduce__(self) -> Any:
        """A pickle wraps the model file, so it is checked on loading and outlives this class."""
        from gpuboost import formats

        return formats.loads, (formats.dumps(self),)

    def __copy__(self) -> Self:
        return dataclasses.replace(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The trees are shared, since nothing changes them."""
        mutable = {name: getattr(self, name) for name in ("params", "evals_result", "classes")}
        return dataclasses.replace(self, **copy.deepcopy(mutable, memo))

    def shap_values(self, X: Any, **options: Any) -> Any:
        """Exact TreeSHAP values, bias last: (rows, features + 1), or (rows, outputs, features + 1).

        They add up to the margin. The options are `base_margin`, `iteration_range`, `device` and
        `n_jobs`, as in `predict`.
        """
        from gpuboost.explain.values import shap_values

        return shap_values(self, X, **options)

    def shap_interaction_values(self, X: Any, **options: Any) -> Any:
        """As `shap_values`, with a second axis of features + 1 over which each value is shared."""
        from gpuboost.explain.values import shap_interaction_values

        return shap_interaction_values(self, X, **options)

    def explanation(self, X: Any, **options: Any) -> Any:
        """The SHAP values as a `shap.Explanation`, which the `shap` package's plots take."""
        from gpuboost.explain.values import explanation

        return explanation(self, X, **options)

    def importances(self, kind: str = "total_gain") -> Array:
        """Each feature's "count" of splits, their mean "gain" or "cover", or a "total_" one."""
        from gpuboost.explain.importance import importances

        return importances(self, kind)

    def trees_to_frame(self, backend: str = "pandas") -> Any:
        """A data frame with a row for each node. `backend` is "pandas", "polars" or "pyarrow"."""
        from gpuboost.explain.nodes import trees_to_frame

        return trees_to_frame(self, backend)

    def save_model(
        self, path: str | os.PathLike[str], format: str = "gpuboost", *, sparse: bool | None = None
    ) -> None:
        """Write a file for `load_model`, or with `format="xgboost"` what `to_xgboost` gives."""
        from gpuboost import formats

        formats.save_model(self, path, format, sparse=sparse)

    def to_xgboost(self, *, sparse: bool | None = None) -> Any:
        """The same model as an `xgboost.Booster`.

        XGBoost reads absent entries as missing. `sparse` sends those the way of 0, and is the
        default for a model that was trained on a sparse table.
        """
        from gpuboost import formats

        return formats.to_xgboost(self, sparse)


def booster_of(model: Any) -> Booster:
    """A `Booster`, or that of a fitted estimator."""
    booster = model._fitted() if hasattr(model, "_fitted") else model
    if not isinstance(booster, Booster):
        raise TypeError(f"expected a Booster or a fitted estimator, not {type(model).__name__}")
    return booster


def classes_of(booster: Booster) -> Array:
    """A classifier's labels, which are their own numbers unless it has others."""
    by_number = np.arange(max(booster.objective.n_outputs, 2))
    return by_number if booster.classes is None else booster.classes


def chance_link(booster: Booster) -> Link:
    """From a classifier's margins to probabilities, also under a custom objective."""
    return softmax if booster.objective.kind == "classes" else sigmoid
