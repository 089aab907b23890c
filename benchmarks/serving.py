"""The suite "serving": gpuboost beside XGBoost on the very same forest, which gpuboost trains."""

import functools
import importlib
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import gpuboost
from benchmarks.case import scale_rows
from benchmarks.comparison import Settings
from benchmarks.libraries import LIBRARIES
from benchmarks.ratios import ratio_row
from benchmarks.results import Row
from benchmarks.synthetic import generated
from benchmarks.timing import median_seconds
from gpuboost.arrays import Array
from gpuboost.data.device import to_host

FORESTS = [(100, 8), (1000, 6)]  # trees, and their depth
N_FEATURES, TRAINING_ROWS = 28, 200_000
# The rows of a batch, of SHAP values and of interaction values.
ROWS = {"cpu": (200_000, 2000, 256), "cuda": (2_000_000, 50_000, 5000)}
TOLERANCE = 1e-3  # XGBoost adds in float32
CHECKED_ROWS = 200


class Task(NamedTuple):
    name: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    target: float | None = None  # how many times faster gpuboost should be
    check: Callable[[Array], bool] | None = None  # whether our result is right
    their_other_way: Callable[[], Any] | None = None  # the faster of the two counts


def run(settings: Settings) -> Iterator[Row]:
    sizes = [scale_rows(n_rows, settings.scale) for n_rows in ROWS[settings.device]]
    n_training = scale_rows(TRAINING_ROWS, settings.scale)
    table = generated(max(n_training, *sizes), N_FEATURES)(0, 1.0).train
    frame = pd.DataFrame(table.X).add_prefix("x")
    why_alone = LIBRARIES["xgboost"].why_absent(settings.device)
    for n_trees, depth in FORESTS:
        model = gpuboost.GPUBoostClassifier(
            n_estimators=n_trees,
            max_depth=depth,
            learning_rate=0.1,
            device=settings.device,
            n_jobs=settings.threads,
        ).fit(frame[:n_training], table.y[:n_training])
        peer = None if why_alone else _export(model.booster_, settings)
        with tempfile.TemporaryDirectory() as folder:
            tasks = list(_batch_tasks(model.booster_, peer, table.X, sizes, settings.device))
            if settings.device == "cpu":
                tasks += _row_tasks(model, peer, table.X[:1], frame[:1].copy())
                tasks += _file_tasks(model.booster_, peer, Path(folder))
            for task in tasks:
                row = _race(f"{n_trees:,} trees of depth {depth}", task, peer, settings.min_seconds)
                yield row | ({"skipped": f"xgboost: {why_alone}"} if why_alone else {})


def _export(booster: gpuboost.Booster, settings: Settings) -> Any:
    """An XGBClassifier with the same trees."""
    import xgboost

    peer = xgboost.XGBClassifier()
    peer.load_model(booster.to_xgboost().save_raw())
    peer.set_params(device=settings.device, n_jobs=settings.threads)
    peer.get_booster().set_param({"device": settings.device, "nthread": settings.threads})
    return peer


def _batch_tasks(
    booster: gpuboost.Booster, peer: Any, X: Array, sizes: list[int], device: str
) -> Iterator[Task]:
    def with_matrix(rows: Any, **flags: bool) -> Callable[[], Any]:
        """The matrix is built before the timing starts. XGBoost's result is always on the host."""
        matrix = peer and importlib.import_module("xgboost").DMatrix(rows, nthread=peer.n_jobs)
        return lambda: peer.get_booster().predict(matrix, validate_features=False, **flags)

    def check(method: Callable[..., Any]) -> Callable[[Array], bool] | None:
        return None if device == "cpu" else functools.partial(_equals_cpu, method, X)

    def tasks(place: Callable[[Array], Any], source: str) -> Iterator[Task]:
        batch, some, few = (place(X[:n_rows]) for n_rows in sizes)

        def uploading() -> Any:
            on_gpu = importlib.import_module("cupy").asarray(batch)
            return peer.get_booster().inplace_predict(on_gpu).get()

        yield Task(
            f"predict {len(batch):,} rows{source}",
            lambda: booster.predict(batch, device=device),
            lambda: peer.get_booster().inplace_predict(batch),
            3 if device == "cpu" else 2,
            check(booster.predict),
            uploading if device == "cuda" and isinstance(batch, np.ndarray) else None,
        )
        yield Task(
            f"SHAP values of {len(some):,} rows{source}",
            lambda: to_host(booster.shap_values(some, device=device)),
            with_matrix(some, pred_contribs=True),
            2,
            check(booster.shap_values),
        )
        yield Task(
            f"interaction values of {len(few):,} rows{source}",
            lambda: to_host(booster.shap_interaction_values(few, device=device)),
            with_matrix(few, pred_interactions=True),
            check=check(booster.shap_interaction_values),
        )

    yield from tasks(np.asarray, "" if device == "cpu" else " from the host")
    if device == "cuda":
        yield from tasks(importlib.import_module("cupy").asarray, " on the GPU")


def _equals_cpu(method: Callable[..., Any], X: Array, result: Array) -> bool:
    """Compare evenly spread rows, the first and the last among them, bit for bit."""
    rows = np.unique(np.linspace(0, len(result) - 1, CHECKED_ROWS).round().astype(np.intp))
    return bool(result[rows].tobytes() == method(X[rows], device="cpu").tobytes())


def _row_tasks(model: Any, peer: Any, array: Array, frame: Any) -> Iterator[Task]:
    theirs = peer and peer.get_booster()

    def tasks(source: str, row: Any, target: float) -> Iterator[Task]:
        ours = model.booster_
        name = f"one row from {source}"
        yield Task(name, lambda: ours.predict(row), lambda: theirs.inplace_predict(row), target)
        name += ", estimators"
        yield Task(name, lambda: model.predict_proba(row), lambda: peer.predict_proba(row), target)

    yield from tasks("NumPy", array, 8)
    yield from tasks("pandas", frame, 3)


def _file_tasks(booster: gpuboost.Booster, peer: Any, folder: Path) -> Iterator[Task]:
    ours, theirs = folder / "ours.json", folder / "theirs.json"
    yield Task(
        "save as JSON",
        lambda: booster.save_model(ours),
        lambda: peer.get_booster().save_model(theirs),
    )
    yield Task(
        "load JSON",
        lambda: gpuboost.load_model(ours).n_rounds,
        lambda: type(peer.get_booster())(model_file=theirs).num_boosted_rounds(),
    )


def _race(forest: str, task: Task, peer: Any, min_seconds: float) -> Row:
    """The first call of each library warms it up, and gives the results that must agree."""
    calls = ({"XGBoost": task.theirs} if peer else {}) | {"gpuboost": task.ours}
    results = [to_host(call()) for call in calls.values()]
    waiting = [_waiting(call) for call in calls.values()]
    figures = dict(zip(calls, median_seconds(waiting, min_seconds), strict=True))
    if peer and task.their_other_way:
        task.their_other_way()
        (other,) = median_seconds([task.their_other_way], min_seconds)
        figures["XGBoost"] = min(figures["XGBoost"], other)
    target = ("at least", task.target) if task.target else None
    row = ratio_row(f"{forest}: {task.name}", figures, target)
    if peer and results[0] is not None:
        config = json.loads(peer.get_booster().save_config())
        used = config["learner"]["generic_param"]["device"]
        if not used.startswith(peer.device):
            row["error"] = f"XGBoost ran on {used}"
        elif not (gap := np.abs(np.subtract(*results)).max()) <= TOLERANCE:
            row["error"] = f"the results differ by {gap:.3g}"
    if task.check and not task.check(results[-1]):
        row["error"] = "the result differs from the CPU's"
    return row


def _waiting(call: Callable[[], Any]) -> Callable[[], None]:
    """A library may return a GPU array before it has filled it."""

    def wait() -> None:
        if hasattr(result := call(), "__cuda_array_interface__"):
            result.device.synchronize()

    return wait
