"""The suite "startup": a new process that imports, fits 1,000 rows and predicts."""

import functools
import tempfile
from collections.abc import Iterator

from benchmarks.comparison import Settings
from benchmarks.programs import run_python
from benchmarks.ratios import against_xgboost, ratio_row
from benchmarks.results import Row
from benchmarks.timing import alternating_medians, timed

COLD_SECONDS, WARM_RATIO = 20.0, 1.5
TURNS_PER_REPEAT = 3

_DATA = """
import numpy as np

rng = np.random.default_rng(0)
X = rng.standard_normal((1000, 20))
y = (X[:, 0] + X[:, 1] * X[:, 2] + rng.logistic(size=len(X)) > 0).astype(int)
"""
_ESTIMATOR = """
from {module} import {classifier}

{classifier}({options}device={device!r}, n_jobs={threads}).fit(X, y).predict(X)
"""
_TRAIN = """
from {module} import {dataset}, train

params = dict(objective="binary:logistic", device={device!r}, n_jobs={threads})
train(params, {dataset}(X, y), 100).{predict}(X)
"""
_WORDS = {
    "gpuboost": {"classifier": "GPUBoostClassifier", "dataset": "Dataset", "predict": "predict"},
    "xgboost": {"classifier": "XGBClassifier", "dataset": "DMatrix", "predict": "inplace_predict"},
}
_ESTIMATORS = {
    "estimator, 100 rounds": _ESTIMATOR.replace("{options}", "n_estimators=100, "),
    "estimator at its defaults": _ESTIMATOR.replace("{options}", ""),
}
PROGRAMS = _ESTIMATORS | {"train, 100 rounds": _TRAIN}


def run(settings: Settings) -> Iterator[Row]:
    for name in _ESTIMATORS:
        with tempfile.TemporaryDirectory() as cache:
            start = functools.partial(_start, name, "gpuboost", settings, NUMBA_CACHE_DIR=cache)
            figures = {"gpuboost": timed(start)[0], "allowed": COLD_SECONDS}
        yield ratio_row(f"empty compile cache: {name}", figures, ("below", 1))
    for name in PROGRAMS:
        race = functools.partial(_race, name, settings)
        yield against_xgboost(
            f"warm: {name}", race, ("gpuboost", "xgboost"), ("at most", WARM_RATIO)
        )


def _start(name: str, module: str, settings: Settings, **environment: str) -> None:
    words = _WORDS[module] | {"module": module} | settings._asdict()
    run_python("-c", _DATA + PROGRAMS[name].format_map(words), **environment)


def _race(name: str, settings: Settings, modules: list[str]) -> dict[str, float]:
    calls = {module: functools.partial(_start, name, module, settings) for module in modules}
    return alternating_medians(calls, TURNS_PER_REPEAT * settings.repeats)
