"""The suite "inputs": what a fit costs from a data frame, and from ten times the rows."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

import gpuboost
from benchmarks.cases import binary_case, tree_params
from benchmarks.comparison import Settings, compare
from benchmarks.libraries import BASELINE
from benchmarks.ratios import ratio_row
from benchmarks.results import Row
from benchmarks.synthetic import generated, generated_frame

N_ROWS, N_FEATURES, MAX_DEPTH = 1_000_000, 28, 8
FRAME_ROWS, FRAME_ROUNDS, GROWTH_ROUNDS = 500_000, 100, 30
LEVELS = (5, 20, 50, 200)


def run(settings: Settings) -> Iterator[Row]:
    floats = generated(FRAME_ROWS, N_FEATURES)(0, settings.scale).train
    yield from _frames("floats", pd.DataFrame(floats.X).add_prefix("x"), floats.y, settings)
    mixed = generated_frame(FRAME_ROWS, N_FEATURES, LEVELS)(0, settings.scale).train
    yield from _frames("mixed types", _with_mixed_types(mixed.X), mixed.y, settings)
    yield from _growth(settings)


def _with_mixed_types(frame: Any) -> Any:
    """Categories of strings, integers, a boolean, and floats of both widths."""
    frame, names = frame.copy(), list(frame.columns)
    for name in names[: len(LEVELS)]:
        frame[name] = frame[name].cat.rename_categories("level {:03}".format)
    for name in names[len(LEVELS) :: 4]:
        frame[name] = (frame[name] * 100).astype(np.int64)
    frame[names[-1]] = frame[names[-1]] > 0
    return frame.astype(dict.fromkeys(names[len(LEVELS) + 1 :: 4], np.float64))


def _frames(kind: str, frame: Any, y: Any, settings: Settings) -> Iterator[Row]:
    """The array holds the same values, with numbers for the categories."""
    types = ["c" if dtype == "category" else "q" for dtype in frame.dtypes]
    columns = [c.cat.codes if c.dtype == "category" else c for _, c in frame.items()]
    wrapped = nw.from_native(frame, eager_only=True)
    tables = {
        "array": np.column_stack(columns),
        "pandas": frame,
        "polars": wrapped.to_polars(),
        "Arrow": wrapped.to_arrow(),
    }
    params = tree_params("binary:logistic", MAX_DEPTH, device=settings.device, progress=False)

    def fit(name: str, rounds: int) -> float:
        start = time.perf_counter()
        data = gpuboost.Dataset(tables[name], y, feature_types=types if name == "array" else None)
        gpuboost.train(params | {"n_jobs": settings.threads}, data, rounds)
        return time.perf_counter() - start

    for name in tables:
        fit(name, 1)
    turns = [{name: fit(name, FRAME_ROUNDS) for name in tables} for _ in range(settings.repeats)]
    seconds = {name: statistics.median(turn[name] for turn in turns) for name in tables}
    case = f"{len(frame):,} x {N_FEATURES}, {FRAME_ROUNDS} rounds, {kind}"
    for name in list(tables)[1:]:
        yield ratio_row(case, {name: seconds[name], "array": seconds["array"]}, ("at most", 1.2))


def _growth(settings: Settings) -> Iterator[Row]:
    small, large = (
        binary_case(name, n_rows, N_FEATURES, rounds=GROWTH_ROUNDS, max_depth=MAX_DEPTH)
        for name, n_rows in (("tall", N_ROWS), ("taller", 10 * N_ROWS))
    )
    once = settings._replace(repeats=1)
    rows = [*compare([small], [BASELINE], once), *compare([large], [BASELINE, "xgboost"], once)]
    first, ours, theirs = rows
    yield from (row for row in rows if "error" in row)
    if "skipped" in theirs:
        yield {"case": "peak memory", "skipped": f"xgboost: {theirs['skipped']}"}
    if "seconds" in first and "seconds" in ours:
        times = {f"{row['rows']:,} rows": row["seconds"] for row in (ours, first)}
        yield ratio_row(f"ten times the rows, {GROWTH_ROUNDS} rounds", times, ("at most", 12))
    peaks = {"gpuboost": ours.get("host_bytes"), "XGBoost": theirs.get("host_bytes")}
    if len(known := {name: peak for name, peak in peaks.items() if peak is not None}) == 2:
        case = f"peak memory beyond the input, {ours['rows']:,} rows"
        yield ratio_row(case, known, ("below", 1), "bytes")
