"""Where gpuboost stands in each case of a comparison, as one Markdown table."""

import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from benchmarks.libraries import BASELINE
from benchmarks.results import Row, last_line, table_line
from benchmarks.summary import summarise

REFERENCE = "xgboost"
_N_WORST = 3


class Standing(NamedTuple):
    case: str
    summaries: dict[str, Row]  # of each library that has figures

    @property
    def speed_ups(self) -> dict[str, float]:
        """Each peer's time over gpuboost's."""
        peers = ((name, row) for name, row in self.summaries.items() if name != BASELINE)
        return {name: row["time_ratio"] for name, row in peers if row["time_ratio"]}

    @property
    def fastest(self) -> str | None:
        return min(self.speed_ups, key=self.speed_ups.__getitem__, default=None)


def standings(rows: Sequence[Row]) -> list[Standing]:
    by_case = {row["case"]: Standing(row["case"], {}) for row in rows}
    for summary in summarise(rows):
        by_case[summary["case"]].summaries[summary["library"]] = summary
    return list(by_case.values())


def over_reference(cases: Iterable[Standing]) -> dict[str, float]:
    """The speed-up over XGBoost in each case that has one."""
    return {own.case: own.speed_ups[REFERENCE] for own in cases if REFERENCE in own.speed_ups}


def over_fastest(cases: Iterable[Standing]) -> dict[str, float]:
    """The speed-up over the fastest peer in each case that has one."""
    return {own.case: own.speed_ups[own.fastest] for own in cases if own.fastest}


def markdown(rows: Sequence[Row]) -> str:
    """The table, and under it the means, the worst cases, and what was skipped or failed."""
    cases = standings(rows)
    peers = [name for name in dict.fromkeys(row["library"] for row in rows) if name != BASELINE]
    head = ["Case", "Rows x features, rounds", f"{BASELINE} (s)", *peers, "Fastest peer"]
    head += ["Loss", "Loss / XGBoost's", "Loss / fastest's"]
    table = [head, ["---", "---", *["---:"] * (len(head) - 2)]]
    table += [_cells(own, peers, [row for row in rows if row["case"] == own.case]) for own in cases]
    return "\n".join([*map(table_line, table), "", *_verdicts(cases), *_notes(rows)]).rstrip()


def _cells(own: Standing, peers: Sequence[str], rows: Sequence[Row]) -> list[str]:
    failed = {row["library"] for row in rows if "error" in row}
    ours = own.summaries.get(BASELINE)

    def lacking(name: str | None) -> str:
        return "failed" if name in failed else "-"

    def speed_up(name: str | None) -> str:
        return f"{own.speed_ups[name]:.2f}" if name in own.speed_ups else lacking(name)

    def loss_over(name: str | None) -> str:
        theirs = own.summaries[name]["loss_ratio"] if name in own.summaries else None
        return f"{1 / theirs:.3f}" if theirs else "-"

    return [
        own.case,
        "{rows:,} x {features:,}, {rounds}".format_map(rows[0]),
        f"{ours['seconds']:.3g}" if ours else lacking(BASELINE),
        *map(speed_up, peers),
        speed_up(own.fastest),
        f"{ours['loss']:.5g}" if ours else "-",
        loss_over(REFERENCE),
        loss_over(own.fastest),
    ]


def _verdicts(cases: Sequence[Standing]) -> list[str]:
    least = over_fastest(cases)
    if not least:
        return []
    lines = ["- A peer's column is its time over gpuboost's."]
    for whom, ratios in {"XGBoost": over_reference(cases), "the fastest peer": least}.items():
        if ratios:
            mean = statistics.geometric_mean(ratios.values())
            lines.append(f"- Geometric mean against {whom}: {mean:.2f} ({len(ratios)} rows)")
    worst = sorted((own for own in cases if own.fastest), key=lambda own: least[own.case])
    named = (f"{own.case} {least[own.case]:.2f} ({own.fastest})" for own in worst[:_N_WORST])
    return [*lines, f"- Worst rows: {', '.join(named)}"]


def _notes(rows: Sequence[Row]) -> list[str]:
    skipped: dict[tuple[str, str], dict[str, None]] = {}
    for row in rows:
        if "skipped" in row:
            skipped.setdefault((row["library"], row["skipped"]), {})[row["case"]] = None
    notes = [f"- Skipped {name}, {why}: {', '.join(own)}" for (name, why), own in skipped.items()]
    notes += [
        f"- FAILED {row['library']} on {row['case']}: {last_line(row['error'])}"
        for row in rows
        if "error" in row
    ]
    return list(dict.fromkeys(notes))
