"""A trained model, and prediction with it."""

import dataclasses
import os
from typing import Any, Self

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cpu import predict as cpu_predict
from gpuboost.checks import check_number
from gpuboost.data.dataset import Dataset, first_margins, read_base_margin
from gpuboost.data.features import Schema, read_features
from gpuboost.data.sparse import Features
from gpuboost.devices import Card, is_large_prediction, run_on_device
from gpuboost.model.forest import Forest, fingerprint, take_trees, with_more_categories
from gpuboost.objectives import Objective
from gpuboost.params import check_device, check_n_jobs
from gpuboost.threads import Pool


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

    @property
    def fingerprint(self) -> str:
        """A hash of all that decides a prediction. It is the same on every back end."""
        categories = [
            (feature, [int(v) if isinstance(v, float) and v.is_integer() else v for v in values])
            for feature, values in sorted(self.schema.categories.items())
        ]
        return fingerprint(self.forest, f"{self.objective.name} {categories!a}")

    def __repr__(self) -> str:
        return (
            f"<Booster: {self.objective.name}, {self.n_rounds} rounds, "
            f"{self.schema.n_features} features>"
        )

    def for_table(self, data: Dataset) -> Self:
        """The same model, with numbers for the categories that only `data` has."""
        schema = data.extend(self.schema)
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
        if isinstance(X, Dataset):
            features, offsets = X.features_for(self.schema), X.base_margin
        else:
            features, offsets = read_features(X, self.schema)[0], None
        if base_margin is not None:
            offsets = read_base_margin(base_margin, len(features))
        if offsets is None and self.needs_base_margin:
            raise ValueError("the model was trained with base_margin and needs one; 0 is allowed")
        return features, first_margins(offsets, len(features), self.forest.base_margin)

    def placement(
        self, device: str | None, n_jobs: int | None, is_large: bool
    ) -> tuple[str, int | None]:
        """Where a job runs: as asked, or else as training did, but on the CPU if it is small."""
        if device is None:
            device = self.params["device"] if is_large else "cpu"
        n_jobs = self.params["n_jobs"] if n_jobs is None else n_jobs
        check_device(device)
        check_n_jobs(n_jobs)
        return device, n_jobs

    def predict(
        self,
        X: Any,
        *,
        base_margin: Any = None,
        output_margin: bool = False,
        iteration_range: tuple[int, int] | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> Array:
        """Return float64 predictions: (rows,), or (rows, outputs) if there are several.

        `X` is a table or a `Dataset`. `device` and `n_jobs` default to the training parameters,
        except that a small batch then stays on the CPU. The result is the same either way.
        """
        features, margins = self.read(X, base_margin)
        result = self._add(self._forest_of(iteration_range), features, margins, device, n_jobs)
        if not output_margin:
            self.objective.transform(result)
        return result[:, 0] if result.shape[1] == 1 else result

    def predict_leaves(
        self,
        X: Any,
        *,
        iteration_range: tuple[int, int] | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> Array:
        """Return int32 (rows, trees): the number, within its tree, of the leaf that a row reaches."""
        forest, features = self._forest_of(iteration_range), self.read(X, 0)[0]
        nodes = forest.nodes.copy()
        nodes["value"] = nodes["left"]
        zeros = np.zeros((len(features), len(forest.depths)))
        leaves = self._add(forest._replace(nodes=nodes), features, zeros, device, n_jobs)
        return leaves.astype(np.int32)

    def _forest_of(self, iteration_range: tuple[int, int] | None) -> Forest:
        start, stop = iteration_range or (0, 0)
        return self.rounds(start, stop or None).forest if start or stop else self.forest

    def _add(
        self,
        forest: Forest,
        features: Features,
        margins: Array,
        device: str | None,
        n_jobs: int | None,
    ) -> Array:
        is_large = is_large_prediction(len(features), len(forest.depths))
        device, n_jobs = self.placement(device, n_jobs, is_large)

        with Pool(n_jobs) as pool:

            def on_cpu() -> Array:
                cpu_predict.add_forest(forest, features, margins, pool)
                return margins

            def on_gpu(card: Card) -> Array:
                from gpuboost.backends.cuda.predict import with_forest

                return with_forest(forest, features, margins, pool, card)

            return run_on_device(device, is_large, on_cpu, on_gpu)

    def shap_values(self, X: Any, **options: Any) -> Array:
        """Exact TreeSHAP values, bias last: (rows, features + 1), or (rows, outputs, features + 1).

        They add up to the margin. The options are `base_margin`, `device` and `n_jobs`.
        """
        from gpuboost import explain

        return explain.shap_values(self, X, **options)

    def shap_interaction_values(self, X: Any, **options: Any) -> Array:
        """As `shap_values`, with a second axis of features + 1 over which each value is shared."""
        from gpuboost import explain

        return explain.shap_interaction_values(self, X, **options)

    def explanation(self, X: Any, **options: Any) -> Any:
        """The SHAP values as a `shap.Explanation`, which the `shap` package's plots take."""
        from gpuboost import explain

        return explain.explanation(self, X, **options)

    def importances(self, kind: str = "total_gain") -> Array:
        """Each feature's "count" of splits, their mean "gain" or "cover", or a "total_" of those."""
        from gpuboost import explain

        return explain.importances(self, kind)

    def trees_to_frame(self, backend: str = "pandas") -> Any:
        """A data frame with a row for each node. `backend` is "pandas", "polars" or "pyarrow"."""
        from gpuboost import explain

        return explain.trees_to_frame(self, backend)

    def save_model(self, path: str | os.PathLike[str], format: str = "gpuboost") -> None:
        """Write a file for `load_model`, or with `format="xgboost"` one for XGBoost."""
        from gpuboost import formats

        formats.save_model(self, path, format)

    def to_xgboost(self) -> Any:
        """The same model as an `xgboost.Booster`."""
        from gpuboost import formats

        return formats.to_xgboost(self)
