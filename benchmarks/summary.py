"""The harness's rows, summed up over repeats."""

import statistics
from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.libraries import BASELINE
from benchmarks.results import Row


def summarise(rows: Sequence[Row]) -> list[Row]:
    """Median time, mean loss and highest memory for each case and library.

    Ratios are the library's figure over gpuboost's, on the seeds where both have one. The
    spreads are standard deviations over seeds: of the loss, and of each seed's own ratio, which
    leaves out how hard that seed's data is.
    """
    groups: dict[tuple[str, str], dict[int, Row]] = {}
    for row in rows:
        if "seconds" in row:
            groups.setdefault((row["case"], row["library"]), {})[row["seed"]] = row
    return [_sum_up(own, groups.get((case, BASELINE), {})) for (case, _), own in groups.items()]


def _sum_up(own: dict[int, Row], baseline: dict[int, Row]) -> Row:
    first, seeds = next(iter(own.values())), own.keys() & baseline.keys()

    def ratio(average: Callable[[list[float]], float], key: str) -> float | None:
        below = average([baseline[seed][key] for seed in seeds]) if seeds else 0
        return average([own[seed][key] for seed in seeds]) / below if below else None

    losses = [row["loss"] for row in own.values()]
    ratios = [
        own[seed]["loss"] / baseline[seed]["loss"] for seed in seeds if baseline[seed]["loss"]
    ]

    def highest(key: str) -> int | None:
        return max((row[key] for row in own.values() if row[key] is not None), default=None)

    return {key: first[key] for key in ("case", "rows", "features", "rounds", "library")} | {
        "seconds": statistics.median(row["seconds"] for row in own.values()),
        "time_ratio": ratio(statistics.median, "seconds"),
        "loss": statistics.fmean(losses),
        "loss_spread": _spread(losses),
        "loss_ratio": ratio(statistics.fmean, "loss"),
        "loss_ratio_spread": None if own is baseline else _spread(ratios),
        "host_bytes": highest("host_bytes"),
        "gpu_bytes": highest("gpu_bytes"),
    }


def _spread(values: list[float]) -> float | None:
    return float(np.std(values, ddof=1)) if len(values) > 1 else None
