"""The suite "interfaces": a fit through each way in, beside XGBoost's equivalent."""

import functools
import importlib
import json
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.case import Case, Procedure, Split, scale_rows
from benchmarks.cases import CATEGORY_PARAMS, LEVELS, MAX_DEPTH, tree_params
from benchmarks.comparison import Settings, share_warm_up
from benchmarks.isolation import isolated
from benchmarks.libraries import LIBRARIES
from benchmarks.libraries.base import WARM_UP_ROUNDS, Task
from benchmarks.losses import log_loss
from benchmarks.programs import run_python
from benchmarks.ratios import Race, against_xgboost
from benchmarks.results import Row
from benchmarks.sharing import load, share
from benchmarks.synthetic import generated, generated_frame
from benchmarks.timing import alternating_medians, warm_times

SHAPES = [(10_000, 20), (300_000, 28)]
ROUNDS = 100
PARAMS = tree_params("binary:logistic", MAX_DEPTH)

# From a library's name, the task and the data to the fit, which alone is timed.
Interface = Callable[[str, Task, Split], Callable[[], Any]]

_XGBOOST_SCRIPT = """
import json, sys
import pandas, xgboost

path, params, rounds, model = sys.argv[1:]
X = pandas.read_csv(path, engine="pyarrow") if path.endswith(".csv") else pandas.read_parquet(path)
y, params = X.pop("target"), json.loads(params)
data = xgboost.QuantileDMatrix(X, y, nthread=params["n_jobs"])
xgboost.train(params, data, int(rounds)).save_model(model)
"""


def _all_params(task: Task) -> dict[str, Any]:
    return {**task.params, "device": task.device, "n_jobs": task.threads}


def _train(library: str, task: Task, split: Split) -> Callable[[], Any]:
    return lambda: LIBRARIES[library].fit(task, split)


def _cv(library: str, task: Task, split: Split) -> Callable[[], Any]:
    return _train(library, task._replace(procedure=Procedure.CROSS_VALIDATE), split)


def _xgb(library: str, task: Task, split: Split) -> Callable[[], Any]:
    xgb = importlib.import_module({"gpuboost": "gpuboost.xgb"}.get(library, library))
    (X, y, _), params = split.train, _all_params(task)
    return lambda: xgb.train(params, xgb.QuantileDMatrix(X, y, nthread=task.threads), task.rounds)


def _estimator(library: str, task: Task, split: Split) -> Callable[[], Any]:
    module, params = importlib.import_module(library), _all_params(task)
    if library == "xgboost":
        model = module.XGBClassifier(n_estimators=task.rounds, enable_categorical=True, **params)
    else:
        model = module.GPUBoostClassifier(n_estimators=task.rounds, **params)
    return lambda: model.fit(split.train.X, split.train.y)


def _pandas(library: str, task: Task, split: Split) -> Callable[[], Any]:
    table = split.train._replace(X=_with_mixed_types(split.train.X))
    return _estimator(library, task, split._replace(train=table))


def _polars(library: str, task: Task, split: Split) -> Callable[[], Any]:
    import polars as pl

    source = _with_mixed_types(split.train.X)
    # XGBoost takes categories only as enums.
    enums = {
        name: pl.Enum(list(source[name].cat.categories)) for name in source.columns[: len(LEVELS)]
    }
    frame = pl.from_pandas(source, schema_overrides=enums)
    return _estimator(library, task, split._replace(train=split.train._replace(X=frame)))


def _with_mixed_types(frame: Any) -> Any:
    """Categories of strings, integers, a boolean, and floats of both widths."""
    frame, names = frame.copy(), list(frame.columns)
    for name in names[: len(LEVELS)]:
        frame[name] = frame[name].cat.rename_categories("level {:03}".format)
    for name in names[len(LEVELS) :: 4]:
        frame[name] = (frame[name] * 100).astype(np.int64)
    frame = frame.astype(dict.fromkeys(names[len(LEVELS) + 1 :: 4], np.float64))
    frame[names[-1]] = frame[names[-1]] > 0
    return frame


_OF_ARRAYS = {"estimator": _estimator, "train": _train, "cv": _cv, "gpuboost.xgb": _xgb}
_OF_FRAMES = {"estimator, mixed pandas frame": _pandas, "estimator, mixed polars frame": _polars}


def run(settings: Settings) -> Iterator[Row]:
    for shape in SHAPES:
        array = Case("array", generated(*shape), PARAMS, ROUNDS, log_loss)
        make_frame = generated_frame(*shape, LEVELS)
        frame = Case("frame", make_frame, PARAMS | CATEGORY_PARAMS, ROUNDS, log_loss)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            races = {
                **_in_python(array, _OF_ARRAYS, settings, folder),
                **_in_python(frame, _OF_FRAMES, settings, folder),
                **_from_files(array, settings, folder),
            }
            size = f"{scale_rows(shape[0], settings.scale):,} x {shape[1]}"
            for name, race in races.items():
                yield against_xgboost(f"{size}: {name}", race, ("xgboost", "gpuboost"))


def _in_python(
    case: Case, interfaces: Mapping[str, Interface], settings: Settings, folder: Path
) -> dict[str, Race]:
    data = share(case, 0, settings.scale, folder)
    warm_up = share_warm_up(case, len(load(data).train.y), settings.scale, folder)
    task = Task(case.params, case.rounds, settings.device, settings.threads)

    def race(interface: Interface, libraries: list[str]) -> dict[str, float]:
        job = functools.partial(_seconds, interface, task, data, warm_up, settings.min_seconds)
        return {library: isolated(functools.partial(job, library)) for library in libraries}

    return {name: functools.partial(race, interface) for name, interface in interfaces.items()}


def _seconds(
    interface: Interface, task: Task, data: Path, warm_up: Path, min_seconds: float, library: str
) -> float:
    interface(library, task._replace(rounds=WARM_UP_ROUNDS), load(warm_up))()
    return statistics.median(warm_times(interface(library, task, load(data)), min_seconds))


def _from_files(case: Case, settings: Settings, folder: Path) -> dict[str, Race]:
    """Each time is that of a whole process, which reads the file, trains and saves the model."""
    X, y, _ = load(share(case, 0, settings.scale, folder)).train
    frame = pd.DataFrame(X).add_prefix("x").assign(target=y.astype(np.int64))
    files = {"CSV": folder / "table.csv", "Parquet": folder / "table.parquet"}
    frame.to_csv(files["CSV"], index=False)
    frame.to_parquet(files["Parquet"])
    params = _all_params(Task(case.params, case.rounds, settings.device, settings.threads))
    model = folder / "model.json"

    def race(path: Path, libraries: list[str]) -> dict[str, float]:
        options = [f"--set={name}={value}" for name, value in params.items()]
        options += [f"--rounds={case.rounds}", "--target=target", "--no-score", f"--output={model}"]
        commands = {
            "gpuboost": ["-m", "gpuboost", "train", path, *options],
            "xgboost": ["-c", _XGBOOST_SCRIPT, path, json.dumps(params), case.rounds, model],
        }
        calls = {name: functools.partial(run_python, *commands[name]) for name in libraries}
        return alternating_medians(calls, settings.repeats)

    return {f"command line, {kind}": functools.partial(race, path) for kind, path in files.items()}
