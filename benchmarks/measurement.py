"""The time and memory of one library's fit on one table."""

import contextlib
import functools
import statistics
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.libraries.base import Library, Predict, Task
from benchmarks.memory import Peak, gpu_peak, host_peak
from benchmarks.sharing import load
from benchmarks.timing import timed, warm_times, when_warm
from gpuboost.arrays import Array


class Measurement(NamedTuple):
    seconds: float
    n_fits: int
    host_bytes: int | None
    gpu_bytes: int | None
    predictions: Array  # for the test rows


def measure(
    library: Library, task: Task, data: Path, warm_up_data: Path, min_seconds: float
) -> Measurement:
    """Fit until `min_seconds` have passed and take the median. Memory is that of the first fit."""
    library.warm_up(task, load(warm_up_data))
    split = library.place(load(data))
    fit = functools.partial(library.fit, task, split)

    def watched_fit() -> tuple[float, Predict, Peak, Peak]:
        on_gpu = gpu_peak() if task.device == "cuda" else contextlib.nullcontext(Peak())
        with host_peak() as host, on_gpu as gpu:
            return *timed(fit), host, gpu

    seconds, predict, host, gpu = when_warm(watched_fit)
    predictions = np.asarray(predict(split.test), np.float64)
    del predict  # the model holds memory, and freeing it is no part of the next fit
    times = warm_times(fit, min_seconds, seconds)
    return Measurement(statistics.median(times), len(times), host.n_bytes, gpu.n_bytes, predictions)
