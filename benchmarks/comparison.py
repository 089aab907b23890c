"""The harness: libraries take turns on the same data, so that a machine's drift hits all alike."""

import functools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.case import Case
from benchmarks.isolation import ProcessError, isolated
from benchmarks.libraries import LIBRARIES
from benchmarks.libraries.base import Task
from benchmarks.measurement import measure
from benchmarks.results import Row
from benchmarks.sharing import load, share

WARM_UP_ROWS = 10_000


class Settings(NamedTuple):
    device: str
    threads: int
    repeats: int
    scale: float
    min_seconds: float  # a shorter fit is repeated within its process
    limit_seconds: float | None = None  # for one process


def compare(
    cases: Sequence[Case], libraries: Sequence[str], settings: Settings, cache: Path | None = None
) -> Iterator[Row]:
    """Yield a row for each case, repeat and library: figures, or "skipped", or "error".

    Repeat `n` has the data of seed `n`, which is kept in the folder `cache` if there is one.
    """
    for case in cases:
        for seed in range(settings.repeats):
            with tempfile.TemporaryDirectory() as scratch:
                yield from _take_turns(case, seed, libraries, settings, cache or Path(scratch))


def share_warm_up(case: Case, n_rows: int, scale: float, folder: Path) -> Path:
    """Small data of the same kind as the `n_rows` that `case` has at `scale`."""
    return share(case, 0, scale * min(1.0, WARM_UP_ROWS / n_rows), folder)


def _take_turns(
    case: Case, seed: int, libraries: Sequence[str], settings: Settings, folder: Path
) -> Iterator[Row]:
    data = share(case, seed, settings.scale, folder)
    train, test = load(data)
    n_rows, n_features = train.X.shape
    warm_up = share_warm_up(case, n_rows, settings.scale, folder)
    task = Task(case.params, case.rounds, settings.device, settings.threads, case.procedure)

    def outcome(name: str) -> dict[str, Any]:
        library = LIBRARIES[name]
        if reason := library.why_absent(settings.device):
            return {"skipped": reason}
        if not library.can_express(task, train):
            return {"skipped": "cannot express the case"}
        job = functools.partial(measure, library, task, data, warm_up, settings.min_seconds)
        try:
            figures = isolated(job, settings.limit_seconds)._asdict()
            loss = case.loss(test, np.asarray_chkfinite(figures.pop("predictions")))
        except ProcessError as error:
            return {"error": str(error)}
        except ValueError as error:
            return {"error": f"its predictions have no loss: {error}"}
        return figures | {"loss": loss}

    shape = {"rows": n_rows, "features": n_features, "rounds": case.rounds}
    for name in libraries:
        yield {"case": case.name, **shape, "seed": seed, "library": name, **outcome(name)}
