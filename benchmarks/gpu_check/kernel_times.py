"""The stage that sets each kernel's time against its floor: its least bytes at a copy's speed.

A kernel that finds the GPU idle is also charged the microseconds that Python takes to launch it.
"""

import collections
import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.case import Case, Split
from benchmarks.comparison import share_warm_up
from benchmarks.gpu_check.fitting import fit, predict
from benchmarks.gpu_check.floors import Floors, feature_bytes, least_bytes
from benchmarks.gpu_check.options import Options
from benchmarks.gpu_check.shapes import FEATURE_SCALE, feature_cases, timed_cases
from benchmarks.gpu_check.workload import integers_on_the_gpu, serve
from benchmarks.libraries.base import WARM_UP_ROUNDS
from benchmarks.results import Row
from benchmarks.sharing import load, share
from gpuboost import Booster
from gpuboost.backends.cuda.gpu import open_gpu
from gpuboost.backends.cuda.launch import Launch
from gpuboost.devices import find_card

COPY_BYTES = 1 << 30  # far more than any L2 cache holds
N_COPIES = 5
GPU_ARRAY_ROWS = 1_000_000

Span = tuple[Any, Any]  # the events before and after some work
Spans = dict[str, list[Span]]  # by kernel


def run(options: Options) -> Iterator[Row]:
    bandwidth = copy_bandwidth(max(1, round(COPY_BYTES * min(options.scale, 1))))
    yield {"copy_bytes_per_second": bandwidth}
    for case in timed_cases(options.rounds):
        booster, X, spans = _time_case(case, options, evaluate=False)
        yield from _rows(
            case.name, case.rounds, X, spans, least_bytes(booster, X, case.params), bandwidth
        )
    larger = options._replace(scale=options.scale * FEATURE_SCALE)
    for case in feature_cases(options.rounds):
        booster, X, spans = _time_case(case, larger, evaluate=True)
        launches = {name: len(of_kernel) for name, of_kernel in spans.items()}
        floors = feature_bytes(booster, X, case.params, launches)
        yield from _rows(case.name, case.rounds, X, spans, floors, bandwidth)
    n_rows = round(GPU_ARRAY_ROWS * options.scale)
    X = integers_on_the_gpu(n_rows)
    serve(X, 1)  # loads the kernels
    with _timed_launches() as spans:
        serve(X, n_rows)
    yield from _rows("integers on the GPU", 1, X, spans, {}, bandwidth)


def copy_bandwidth(n_bytes: int) -> float:
    """The bytes read plus the bytes written in a second, by the fastest of a few copies."""
    with open_gpu(find_card("cuda")) as gpu:
        source, target = (gpu.zeros(n_bytes, np.uint8) for _ in range(2))
        gpu.commit()
        spans = [_queue(lambda: gpu.copy(target, source)) for _ in range(N_COPIES)]
    return 2 * n_bytes / (min(map(_milliseconds, spans)) / 1000)


def _time_case(case: Case, options: Options, *, evaluate: bool) -> tuple[Booster, Any, Spans]:
    """Train on a table, and evaluate and predict the same one."""
    table = load(share(case, 0, options.scale, options.scratch)).train
    small = load(share_warm_up(case, table.X.shape[0], options.scale, options.scratch))
    warm_up = fit(case._replace(rounds=WARM_UP_ROUNDS), small, "cuda", evaluate=evaluate)
    predict(warm_up, small.test, "cuda")

    with _timed_launches() as spans:
        booster = fit(case, Split(table, table), "cuda", evaluate=evaluate)
        predict(booster, table, "cuda")
    return booster, table.X, spans


def _rows(
    case: str, rounds: int, X: Any, spans: Spans, floors: Floors, bandwidth: float
) -> Iterator[Row]:
    for names in dict.fromkeys([*((name,) for name in spans), *floors]):
        launches = [span for name in names for span in spans.get(name, ())]
        milliseconds = sum(map(_milliseconds, launches))
        floor = 1000 * floors[names] / bandwidth if names in floors else None
        yield {
            "case": case,
            "rows": X.shape[0],
            "features": X.shape[1],
            "kernel": " + ".join(names),
            "launches": len(launches),
            "ms": milliseconds,
            "ms_per_round": milliseconds / rounds,
            "floor_ms": floor,
            "times_floor": milliseconds / floor if floor else None,
        }


@contextlib.contextmanager
def _timed_launches() -> Iterator[Spans]:
    spans = collections.defaultdict(list)
    untimed = Launch.__call__

    def timed(launch: Launch, **changes: Any) -> None:
        spans[launch.name].append(_queue(lambda: untimed(launch, **changes)))

    with mock.patch.object(Launch, "__call__", timed):
        yield spans


def _queue(work: Callable[[], None]) -> Span:
    cuda = importlib.import_module("cupy").cuda
    start, end = cuda.Event(), cuda.Event()
    start.record()
    work()
    end.record()
    return start, end


def _milliseconds(span: Span) -> float:
    """The span's stream must have finished."""
    return float(importlib.import_module("cupy").cuda.get_elapsed_time(*span))
