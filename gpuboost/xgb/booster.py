"""XGBoost's `Booster`: prediction, scores and descriptions of the trees."""

import os
from pathlib import Path
from typing import Any

import numpy as np

import gpuboost
from gpuboost.arrays import Array
from gpuboost.checks import suggest
from gpuboost.formats.atomic import replacing
from gpuboost.xgb import dumps, parameters, tables
from gpuboost.xgb.matrix import DMatrix, by_row, check_matrix
from gpuboost.xgb.results import as_output, custom_scores, named_scores, on_host
from gpuboost.xgb.session import Evals, Function, Session, check_evals
from gpuboost.xgb.state import BoosterState

Rounds = tuple[int, int]  # from the first to before the second, where 0 is the end

_IMPORTANCES = {name: name for name in ("gain", "cover", "total_gain", "total_cover")}
_IMPORTANCES["weight"] = "count"


class Booster(BoosterState):
    def predict(
        self,
        data: DMatrix,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: Rounds = (0, 0),
        strict_shape: bool = False,
    ) -> Array:
        """Return float32, from every round unless `iteration_range` says otherwise."""
        check_matrix(data, "data")
        if sum(map(bool, (output_margin, pred_leaf, pred_contribs, pred_interactions))) > 1:
            raise ValueError("predict gives one kind of result a call, but several were asked for")
        table = data.table_for(self.to_gpuboost().schema, validate_features)
        if not (pred_leaf or pred_contribs or pred_interactions):
            options = (data.offsets(), output_margin, iteration_range, strict_shape)
            return on_host(self._values(table, *options))

        model = self._some(iteration_range)
        n_rows, n_outputs = data.num_row(), model.objective.n_outputs
        if pred_leaf:
            # XGBoost keeps together the parallel trees of an output.
            leaves = on_host(model.predict_leaves(table))
            per_output = leaves.shape[1] // (model.n_rounds * n_outputs)
            result = leaves.reshape(n_rows, model.n_rounds, per_output, n_outputs).swapaxes(2, 3)
            loose = (n_rows,) if leaves.shape[1] == 1 else leaves.shape
        else:
            explain = model.shap_values if pred_contribs else model.shap_interaction_values
            result = on_host(explain(table, base_margin=data.offsets()))
            loose, result = result.shape, result[:, None] if n_outputs == 1 else result
        dtype = np.float32 if pred_leaf else self._dtype
        return np.array(result if strict_shape else result.reshape(loose), dtype, order="C")

    def inplace_predict(
        self,
        data: Any,
        iteration_range: Rounds = (0, 0),
        predict_type: str = "value",
        missing: float | None = np.nan,
        validate_features: bool = True,
        base_margin: Any = None,
        strict_shape: bool = False,
    ) -> Any:
        """Predict from a table. A GPU array gives a GPU array."""
        if predict_type not in ("value", "margin"):
            raise ValueError(f"predict_type must be 'value' or 'margin', not {predict_type!r}")
        table = tables.open_table(data, missing)
        if not validate_features:
            table = tables.arranged(table, tables.names_of(table), self.feature_names, False)
        offsets = by_row(base_margin, table.shape[0])
        return self._values(table, offsets, predict_type == "margin", iteration_range, strict_shape)

    def _values(self, table: Any, offsets: Any, margin: bool, rounds: Rounds, strict: bool) -> Any:
        name = None if margin else parameters.objective_name(self.settings)
        values = self.to_gpuboost().predict(
            table,
            base_margin=offsets,
            output_margin=margin or name == parameters.LOGIT_RAW,
            iteration_range=rounds,
        )
        values = as_output(values, name, self._dtype)
        return values[:, None] if strict and len(values.shape) == 1 else values

    def _some(self, rounds: Rounds) -> gpuboost.Booster:
        model = self.to_gpuboost()
        return model.rounds(rounds[0], rounds[1] or None) if any(rounds) else model

    def update(self, dtrain: DMatrix, iteration: int = 0, fobj: Function | None = None) -> None:
        """Add one round. Each call bins the rows again, so `train` is much faster."""
        with Session(self, dtrain, 1, obj=fobj) as session:
            session.plan_round()
            session.advance()

    def boost(self, dtrain: DMatrix, iteration: int, grad: Any, hess: Any) -> None:
        self.update(dtrain, iteration, lambda *_: (grad, hess))

    def eval_set(
        self,
        evals: Evals,
        iteration: int = 0,
        feval: Function | None = None,
        output_margin: bool = True,
    ) -> str:
        """One line, such as "[0]\\tvalid-rmse:0.5"."""
        line = f"[{iteration}]"
        for name, matrix in check_evals(evals).items():
            scores = named_scores(self.to_gpuboost(), self.settings, matrix)
            if feval is not None:
                predictions = self.predict(matrix, output_margin=output_margin)
                scores |= custom_scores(feval, predictions, matrix, scores)
            line += "".join(f"\t{name}-{metric}:{score:.17f}" for metric, score in scores.items())
        return line

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        return self.eval_set([(data, name)], iteration)

    def importances(self, importance_type: str) -> Array:
        """One of `get_score`'s measures for every feature, used or not."""
        if importance_type not in _IMPORTANCES:
            hint = suggest(importance_type, _IMPORTANCES)
            raise ValueError(f"unknown importance_type {importance_type!r}. {hint}")
        return self.to_gpuboost().importances(_IMPORTANCES[importance_type])

    def get_score(self, fmap: Any = "", importance_type: str = "weight") -> dict[str, float]:
        """The importance of each feature that some split uses."""
        scores, counts = self.importances(importance_type), self.importances("weight")
        names = self._labels(fmap)
        return {names[feature]: float(scores[feature]) for feature in np.flatnonzero(counts)}

    def get_fscore(self, fmap: Any = "") -> dict[str, float]:
        return self.get_score(fmap)

    def get_dump(
        self, fmap: Any = "", with_stats: bool = False, dump_format: str = "text"
    ) -> list[str]:
        """Each tree as "text", "json" or "dot"."""
        if dump_format not in dumps.WRITERS:
            hint = suggest(dump_format, dumps.WRITERS)
            raise ValueError(f"unknown dump_format {dump_format!r}. {hint}")
        return [dumps.WRITERS[dump_format](tree, with_stats) for tree in self.trees(fmap)]

    def dump_model(
        self, fout: Any, fmap: Any = "", with_stats: bool = False, dump_format: str = "text"
    ) -> None:
        trees = self.get_dump(fmap, with_stats, dump_format)
        if dump_format == "json":
            text = "[\n" + ",\n".join(trees) + "\n]"
        else:
            text = "".join(f"booster[{index}]:\n{tree}" for index, tree in enumerate(trees))
        if isinstance(fout, str | os.PathLike):
            with replacing(Path(fout).expanduser()) as path:
                path.write_text(text, "utf-8")
        else:
            fout.write(text)

    def trees_to_dataframe(self, fmap: Any = "") -> Any:
        return dumps.to_frame(self.trees(fmap))

    def get_split_value_histogram(
        self, feature: str, fmap: Any = "", bins: int | None = None, as_pandas: bool = True
    ) -> Any:
        return dumps.histogram(self.trees(fmap), feature, bins, as_pandas)

    def trees(self, fmap: Any) -> list[dumps.Tree]:
        objective = parameters.objective_name(self.settings)
        return dumps.read_trees(self.to_gpuboost(), objective, self._labels(fmap))

    def _labels(self, fmap: Any) -> list[str]:
        """The features' names. A feature map has a line for each: number, name and type."""
        names = self.feature_names or [f"f{index}" for index in range(self.num_features())]
        if fmap:
            lines = filter(str.strip, Path(fmap).expanduser().read_text("utf-8").splitlines())
            mapped = {int(line.split()[0]): line.split()[1] for line in lines}
            names = [mapped.get(index, name) for index, name in enumerate(names)]
        return names


def starting_from(model: Any) -> Booster:
    """A copy of `xgb_model` in any of its forms, or a booster without trees."""
    return Booster(model_file=model.get_booster() if hasattr(model, "get_booster") else model)
