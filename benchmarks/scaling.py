"""The suite "threads": one thread against two, and the share of a fit that stays on one thread."""

import contextlib
import functools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from benchmarks.case import Case
from benchmarks.cases import CATEGORY_PARAMS, LEVELS, binary_case
from benchmarks.comparison import Settings
from benchmarks.libraries import BASELINE, LIBRARIES
from benchmarks.libraries.base import Task
from benchmarks.ratios import ratio_row
from benchmarks.results import Row
from benchmarks.synthetic import generated_frame
from benchmarks.timing import timed, when_warm
from gpuboost.threads import Pool

LEAST_SPEED_UP, MOST_SERIAL = 1.7, 0.03

_TALL = binary_case("tall", 1_000_000, 28, rounds=100, max_depth=8)
CASES = [
    _TALL,
    binary_case("wide", 100_000, 500, rounds=30, max_depth=8),
    _TALL._replace(
        name="frame with categories",
        make=generated_frame(1_000_000, 28, LEVELS),
        params={**_TALL.params, **CATEGORY_PARAMS},
    ),
]


def serial_seconds(fit: Callable[[], Any]) -> tuple[float, float]:
    """The time of a one-thread fit outside the work that a larger pool would share, and in all."""
    shared, is_inside = 0.0, False

    def watched(method: Callable[..., Any], larger: Pool) -> Callable[..., Any]:
        def call(pool: Pool, work: float, *args: Any, **options: Any) -> Any:
            nonlocal shared, is_inside
            if is_inside or larger.threads_for(work) == 1:  # one method may call the other
                return method(pool, work, *args, **options)
            is_inside, start = True, time.perf_counter()
            result = method(pool, work, *args, **options)
            is_inside, shared = False, shared + time.perf_counter() - start
            return result

        return call

    with Pool(2) as larger, contextlib.ExitStack() as stack:
        for name in ("run", "for_each"):
            stack.enter_context(mock.patch.object(Pool, name, watched(getattr(Pool, name), larger)))
        whole, _ = timed(fit)
    return whole - shared, whole


def run(settings: Settings) -> Iterator[Row]:
    for case in CASES:
        yield from _scaling(case, settings)


def _scaling(case: Case, settings: Settings) -> Iterator[Row]:
    split = case.make(0, settings.scale)

    def fit(threads: int) -> Any:
        return LIBRARIES[BASELINE].fit(Task(case.params, case.rounds, "cpu", threads), split)

    def turn() -> tuple[float, float, float]:
        on_two = when_warm(lambda: timed(functools.partial(fit, 2))[0])
        return on_two, *when_warm(lambda: serial_seconds(functools.partial(fit, 1)))

    turns = [turn() for _ in range(settings.repeats)]
    two, serial, one = map(statistics.median, zip(*turns, strict=True))
    name = "{}, {:,} x {}, {} rounds".format(case.name, *split.train.X.shape, case.rounds)
    figures = {"one thread": one, "two threads": two}
    yield ratio_row(f"{name}: speed-up", figures, ("at least", LEAST_SPEED_UP))
    figures = {"serial": serial, "one thread": one}
    yield ratio_row(f"{name}: serial fraction, measured", figures, ("below", MOST_SERIAL))
    # If all but the serial part takes half the time, then two = serial + (one - serial) / 2.
    figures = {"serial": 2 * two - one, "one thread": one}
    yield ratio_row(f"{name}: serial fraction, by Amdahl's law", figures, None)
