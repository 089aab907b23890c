"""`gpuboost predict`."""

from typing import Any

import numpy as np
import pyarrow as pa

from gpuboost.cli.model import Model
from gpuboost.cli.output import Columns
from gpuboost.cli.rows import Part, Rows
from gpuboost.objectives import Logistic, Softmax
from gpuboost.objectives.point import Link
from gpuboost.task_params import TaskParams


def predictions(model: Model, rows: Rows, part: Part, running: dict[str, Any]) -> Columns:
    values = rows.booster.infer(part.features, _link(model), part.base_margin, **running)
    classes, names = model.classes, model.output_names
    if classes is not None:
        shares = np.column_stack((1.0 - values, values)) if values.shape[1] == 1 else values
        shares = shares if len(classes) > 1 else np.ones((len(values), 1))
        labels = pa.array(classes).take(shares.argmax(axis=1))
        return [("prediction", labels), *_by_output("probability", classes.tolist(), shares)]
    if model.is_classifier:
        answers = (values > 0.5).astype(np.int64)
        return _by_output("prediction", names, answers) + _by_output("probability", names, values)
    if values.shape[1] == 1:
        return [("prediction", pa.array(values[:, 0]))]
    return _by_output("prediction", names, values)


def _link(model: Model) -> Link:
    """A classifier's own objective has no link, but its margins are log-odds all the same."""
    objective = model.booster.objective
    if model.is_classifier:
        is_softmax = objective.kind == "classes"
        params = TaskParams(Softmax.name, objective.n_outputs) if is_softmax else None
        objective = (params or TaskParams(Logistic.name)).make_objective()
    return objective.output_link


def _by_output(prefix: str, names: list[Any], values: Any) -> Columns:
    return [(f"{prefix}_{name}", pa.array(values[:, i])) for i, name in enumerate(names)]
