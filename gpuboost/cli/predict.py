"""`gpuboost predict`."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpuboost.booster import chance_link
from gpuboost.cli.model import Model, read_model
from gpuboost.cli.output import Columns, check_table_output, write_table
from gpuboost.cli.rows import Part, Rows, open_rows
from gpuboost.cli.settings import (
    Scoring,
)


def run_prediction(job: Scoring, data: Path, output: Path) -> None:
    check_table_output(output, [job.model, data])
    model = read_model(job.model)
    with open_rows(model, data, job) as rows:
        parts = ((part.kept, _predictions(model, rows, part, job.running)) for part in rows)
        write_table(output, parts)


def _predictions(model: Model, rows: Rows, part: Part, running: dict[str, Any]) -> Columns:
    link = (
        chance_link(model.booster) if model.is_classifier else model.booster.objective.output_link
    )
    values = rows.booster.infer(part.features, link, part.base_margin, **running)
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


def _by_output(prefix: str, names: list[Any], values: Any) -> Columns:
    return [(f"{prefix}_{name}", pa.array(values[:, i])) for i, name in enumerate(names)]
