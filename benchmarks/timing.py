"""Ways to time a call."""

import contextlib
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from numba.core import event

T = TypeVar("T")

_MOST_COLD_CALLS = 3


@contextlib.contextmanager
def _loading_code() -> Iterator[Callable[[], bool]]:
    """Yields whether the block has so far imported a module, or compiled or loaded a loop."""
    n_modules = len(sys.modules)
    with event.install_recorder("numba:compiler_lock") as recorder:  # held to read the cache too
        yield lambda: bool(recorder.buffer) or len(sys.modules) > n_modules


def when_warm(call: Callable[[], T]) -> T:
    """The result of the first call that loads no code.

    A small fit cannot warm up all that a large one runs, since size and data choose the loops.
    """
    for _ in range(_MOST_COLD_CALLS + 1):
        with _loading_code() as has_loaded:
            result = call()
            if not has_loaded():
                return result
        del result  # the next call may need its memory
    raise RuntimeError(f"the call still loads code after {_MOST_COLD_CALLS} warm-up calls")


def timed(call: Callable[[], T]) -> tuple[float, T]:
    """The seconds, and the result, which is not freed in that time."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def warm_times(call: Callable[[], Any], min_seconds: float, *known: float) -> list[float]:
    """Add to the `known` times of `call` until there is one and they sum to `min_seconds`."""
    times = list(known)
    while not times or sum(times) < min_seconds:
        times.append(when_warm(lambda: timed(call)[0]))
    return times


def median_seconds(calls: Sequence[Callable[[], Any]], min_seconds: float) -> list[float]:
    """For calls that are warm and may take microseconds, so that nothing runs between them.

    Each is repeated for `min_seconds` on its own, since idle threads spin for a while.
    """
    medians = []
    for call in calls:
        times: list[float] = []
        end = time.perf_counter() + min_seconds
        while not times or time.perf_counter() < end:
            times.append(timed(call)[0])
        medians.append(statistics.median(times))
    return medians


def alternating_medians(calls: Mapping[str, Callable[[], Any]], turns: int) -> dict[str, float]:
    """The calls take turns, after one turn that fills the caches and does not count."""
    _, *times = ({name: timed(call)[0] for name, call in calls.items()} for _ in range(turns + 1))
    return {name: statistics.median(turn[name] for turn in times) for name in calls}
