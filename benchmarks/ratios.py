"""Pairs of figures, their ratio, and the target that the ratio has."""

import operator
from collections.abc import Callable, Sequence

from benchmarks.isolation import ProcessError
from benchmarks.libraries import BASELINE, LIBRARIES
from benchmarks.results import Row, last_line, table_line

_TESTS = {"at least": operator.ge, "at most": operator.le, "below": operator.lt}
Target = tuple[str, float] | None
Race = Callable[[list[str]], dict[str, float]]  # from libraries to their seconds, in that order


def ratio_row(case: str, figures: dict[str, float], target: Target) -> Row:
    """The ratio is the first figure over the second. One figure alone has none."""
    row: Row = {"case": case, "figures": figures}
    above, *others = figures.values()
    if others and others[0]:
        row["ratio"] = above / others[0]
        if target:
            met = _TESTS[target[0]](row["ratio"], target[1])
            row |= {"target": f"{target[0]} {target[1]:g}", "met": met}
    return row


def against_xgboost(case: str, race: Race, order: Sequence[str], target: Target = None) -> Row:
    """The ratio of gpuboost's and XGBoost's times, in the given order."""
    try:
        if why_alone := LIBRARIES["xgboost"].why_absent("cpu"):
            return ratio_row(case, race([BASELINE]), None) | {"skipped": f"xgboost: {why_alone}"}
        return ratio_row(case, race(list(order)), target)
    except ProcessError as error:
        return {"case": case, "error": str(error)}


def _duration(seconds: float) -> str:
    size = abs(seconds)
    factor, unit = (1, "s") if size >= 1 else (1e3, "ms") if size >= 1e-3 else (1e6, "us")
    return f"{seconds * factor:.4g} {unit}"


def line(row: Row) -> str:
    figures = row.get("figures", {}).items()
    cells = [
        row["case"],
        " / ".join(f"{name} {_duration(value)}" for name, value in figures),
        format(row["ratio"], ".2f" if row["ratio"] >= 1 else ".3f") if "ratio" in row else "",
        f"{row['target']}: {'met' if row['met'] else 'MISSED'}" if "target" in row else "",
    ]
    if "error" in row:
        cells[-1] = f"FAILED: {last_line(row['error'])}"
    return table_line(cells)


def markdown(rows: Sequence[Row]) -> str:
    head = ["| Case | Figures | Ratio | Target |", "| --- | --- | ---: | --- |"]
    skipped = dict.fromkeys(f"- Skipped {row['skipped']}" for row in rows if "skipped" in row)
    return "\n".join([*head, *map(line, rows), "", *skipped]).rstrip()
