"""Pairs of figures, their ratio, and the target that the ratio has."""

import operator
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.results import Row

_TESTS = {"at least": operator.ge, "at most": operator.le, "below": operator.lt}
Target = tuple[str, float] | None


def median_seconds(calls: Sequence[Callable[[], Any]], min_seconds: float) -> list[float]:
    """Each call is repeated for `min_seconds` on its own, since idle threads spin for a while."""
    medians = []
    for call in calls:
        times: list[float] = []
        end = time.perf_counter() + min_seconds
        while not times or time.perf_counter() < end:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        medians.append(statistics.median(times))
    return medians


def ratio_row(case: str, figures: dict[str, float], target: Target, unit: str = "s") -> Row:
    """The ratio is the first figure over the second. One figure alone has none."""
    row: Row = {"case": case, "unit": unit, "figures": figures}
    above, *others = figures.values()
    if others and others[0]:
        row["ratio"] = above / others[0]
        if target:
            met = _TESTS[target[0]](row["ratio"], target[1])
            row |= {"target": f"{target[0]} {target[1]:g}", "met": met}
    return row


def _amount(value: float, unit: str) -> str:
    if unit == "bytes":
        return f"{value / 2**20:,.0f} MiB"
    factor, name = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "us")
    return f"{value * factor:.4g} {name}"


def line(row: Row) -> str:
    figures = row.get("figures", {}).items()
    cells = [
        row["case"],
        " / ".join(f"{name} {_amount(value, row['unit'])}" for name, value in figures),
        f"{row['ratio']:.2f}" if "ratio" in row else "",
        f"{row['target']}: {'met' if row['met'] else 'MISSED'}" if "target" in row else "",
    ]
    if "error" in row:
        cells[-1] = f"FAILED: {row['error'].strip().splitlines()[-1]}"
    return "| " + " | ".join(cells) + " |"


def markdown(rows: Sequence[Row]) -> str:
    head = ["| Case | Figures | Ratio | Target |", "| --- | --- | ---: | --- |"]
    skipped = dict.fromkeys(f"- Skipped {row['skipped']}" for row in rows if "skipped" in row)
    return "\n".join([*head, *map(line, rows), "", *skipped]).rstrip()
