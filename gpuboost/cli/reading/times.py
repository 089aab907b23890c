"""Dates, times of day and durations from text, by DuckDB's parsers. Unreadable cells become null.

DuckDB's own guess would pick an order for 01/02/03, and only one format for all columns.
"""

import functools
import itertools
import threading
from collections.abc import Iterable

import pyarrow as pa

from gpuboost.cli.reading.engine import connect
from gpuboost.cli.reading.files import Cells

_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p")
_BY_ORDER = {
    "dmy": ("%d/%m/%y", "%d/%m/%Y"),
    "mdy": ("%m/%d/%y", "%m/%d/%Y"),
    "ymd": ("%y/%m/%d",),
}
_WITH_NAMES = [
    day.replace("%b", month)
    for day in ("%d %b %y", "%d %b %Y", "%b %d %y", "%b %d %Y", "%A %b %d %Y", "%A %d %b %Y")
    for month in ("%b", "%B")
]

_connection, _one_at_a_time = functools.cache(connect), threading.Lock()


def _parsed(text: str, days: Iterable[str]) -> str:
    clocks = ("", *(f" {clock}" for clock in _CLOCKS))
    formats = [day + clock for clock, day in itertools.product(clocks, days)]
    return f"try_strptime({text}, {formats})"


def _evaluate(cells: Cells, cases: dict[str, str]) -> Cells:
    """The expression of the first pattern that a cell matches. No user's text is in either."""
    whens = (f"WHEN regexp_matches(cell, '{pattern}') THEN {sql}" for pattern, sql in cases.items())
    encoded = cells.dictionary_encode()
    with _one_at_a_time:
        relation = _connection().from_arrow(pa.table({"cell": encoded.dictionary}))
        values = relation.project(f"CASE {' '.join(whens)} END").to_arrow_table().column(0)
    return values.combine_chunks().take(encoded.indices)


def read_dates(cells: Cells, order: str | None) -> Cells:
    """Without an `order`, only spellings that need none. A time without a zone is in UTC."""
    slashed = r"regexp_replace(cell, '^(\d+)[-/.](\d+)[-/.](\d+),?', '\1/\2/\3')"
    spaced = r"regexp_replace(cell, '\.?[-/, ]+', ' ', 'g')"
    iso = "try_cast(cell AS TIMESTAMPTZ)::TIMESTAMP"
    cases = {
        r"^\d{4}[-/.]\d\d?[-/.]\d": f"coalesce({iso}, {_parsed(slashed, ['%Y/%m/%d'])})",
        r"^\d{4}-\d\d$": "try_strptime(cell, '%Y-%m')",
        r"^[A-Za-z]{3,9}[- ]\d{4}$": f"try_strptime({spaced}, ['%b %Y', '%B %Y'])",
        r"^\d\d[A-Za-z]{3}\d{4}$": "try_strptime(cell, '%d%b%Y')",
        r"[A-Za-z]{3}.*\d\d": _parsed(spaced, _WITH_NAMES),
    }
    if order is not None:
        first = r"\d\d" if order == "ymd" else r"\d\d?"
        year = r"\d\d?" if order == "ymd" else r"(\d\d|\d{4})"
        cases[rf"^{first}[-/.]\d\d?[-/.]{year}\b"] = _parsed(slashed, _BY_ORDER[order])
    return _evaluate(cells, cases)


def read_times_of_day(cells: Cells) -> Cells:
    return _evaluate(cells, {r"^\d\d?:\d\d": f"try_strptime(cell, {list(_CLOCKS)})::TIME"})


def read_durations(cells: Cells) -> Cells:
    pattern = r"^(\d+ days?,? )?\d+:\d\d(:\d\d(\.\d+)?)?$|^\d+ days?$"
    ticks = "epoch_us(try_cast(replace(cell, ',', '') AS INTERVAL))"
    return _evaluate(cells, {pattern: ticks}).cast(pa.duration("us"))
