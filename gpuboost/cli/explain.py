"""`gpuboost explain`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpuboost.arrays import Array
from gpuboost.cli.messages import printable
from gpuboost.cli.model import Model, read_model
from gpuboost.cli.output import Columns, check_table_output, write_table
from gpuboost.cli.rows import Rows, open_rows
from gpuboost.cli.settings import (
    Scoring,
)

_MOST_VALUES = 8_000_000  # held at a time
_BAR = 30
_LONGEST_NAME = 40


def run_explanation(job: Scoring, data: Path | None, output: Path | None, top: int) -> None:
    if output is not None:
        check_table_output(output, [job.model, data])
    model = read_model(job.model)
    if data is None:
        gains = _ranking(model.feature_names, _gain_shares(model), "gain_share")
        return _print_ranking(gains, top) if output is None else write_table(output, [([], gains)])
    with open_rows(model, data, job) as rows:
        if output is not None:
            return write_table(output, _shap_columns(model, rows, job.running))
        effects = _mean_effects(rows, job.running)
    return _print_ranking(_ranking(rows.names, effects, "mean_abs_shap"), top)


def _gain_shares(model: Model) -> Array:
    gains = model.booster.importances("total_gain")
    return np.asarray(gains / (gains.sum() or 1.0))


def _mean_effects(rows: Rows, running: dict[str, Any]) -> Array:
    """Each feature's mean absolute SHAP value, summed over the outputs."""
    sums, n_rows = np.zeros(len(rows.names)), 0
    for _, values in _shap_batches(rows, running):
        sums += np.abs(values[:, :, :-1]).sum(axis=(0, 1))
        n_rows += len(values)
    if not n_rows:
        raise ValueError("the file has no rows to explain")
    return sums / n_rows


def _shap_columns(
    model: Model, rows: Rows, running: dict[str, Any]
) -> Iterator[tuple[Columns, Columns]]:
    outputs = model.output_names
    prefixes = [f"{output}_" for output in outputs] if len(outputs) > 1 else [""]
    for kept, values in _shap_batches(rows, running):
        columns: Columns = []
        for index, prefix in enumerate(prefixes):
            names = [*(f"shap_{prefix}{name}" for name in rows.names), f"bias_{prefix}"[:-1]]
            columns += zip(names, map(pa.array, values[:, index].T), strict=True)
        yield kept, columns


def _shap_batches(rows: Rows, running: dict[str, Any]) -> Iterator[tuple[Columns, Array]]:
    """Kept columns, and values [row, output, feature and then bias]."""
    shape = rows.booster.objective.n_outputs, len(rows.names) + 1
    step = max(_MOST_VALUES // (shape[0] * shape[1]), 1)
    for features, margins, kept in rows:
        if not len(features):
            yield kept, np.empty((0, *shape))
        for first in range(0, len(features), step):
            part = slice(first, first + step)
            offsets = margins[part] if np.ndim(margins) else margins
            values = rows.booster.shap_values(features[part], base_margin=offsets, **running)
            yield [(name, cells[part]) for name, cells in kept], values.reshape(-1, *shape)


def _ranking(names: Sequence[str], values: Array, title: str) -> Columns:
    order = np.argsort(-values, kind="stable")
    return [("feature", pa.array(names).take(order)), (title, pa.array(values[order]))]


def _print_ranking(columns: Columns, top: int) -> None:
    (_, names), (title, values) = ((title, cells.to_pylist()) for title, cells in columns)
    shown = [printable(name)[:_LONGEST_NAME] for name in names[: top or None]]
    width = max(map(len, ["feature", *shown]))
    print(f"{'feature':<{width}}  {title}")
    for name, value in zip(shown, values, strict=False):
        bar = "#" * round(_BAR * value / (values[0] or 1.0))
        print(f"{name:<{width}}  {value:>{len(title)}.4g}  {bar}".rstrip())
    if len(shown) < len(names):
        print(f"and {len(names) - len(shown):,} more, which --top 0 shows")
