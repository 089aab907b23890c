"""Single values in one plain form, whichever library they come from."""

import dataclasses
import datetime
import sys
import uuid
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from gpuboost.arrays import Array

DATES, DURATIONS, TIMES_OF_DAY = TIME_KINDS = ("dates", "durations", "times of day")
NANOSECONDS = 10**9
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": NANOSECONDS}

_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


@dataclasses.dataclass(frozen=True, order=True)
class Time:
    """A date, a duration or a time of day, without its unit and zone."""

    kind: str  # one of TIME_KINDS
    nanoseconds: int  # since 1970 began in UTC, or since midnight

    def seconds_after(self, origin: int) -> float:
        whole, rest = divmod(self.nanoseconds, NANOSECONDS)
        return (whole - origin) + rest / NANOSECONDS

    def __repr__(self) -> str:
        whole, rest = divmod(self.nanoseconds, NANOSECONDS)
        if self.kind == DURATIONS or abs(whole) >= 2**62:
            return f"{Decimal(self.nanoseconds) / NANOSECONDS:f} s"
        text = f"{np.datetime64(whole, 's')}{f'.{rest:09}'.rstrip('0').rstrip('.')}"
        return text.removesuffix("T00:00:00") if self.kind == DATES else text.partition("T")[2]


Value = bool | int | float | Decimal | str | bytes | Time


def plain(value: Any) -> Value | None:
    """None if the value is missing. Equal values give equal results: 2.0 gives 2, for one."""
    if type(value) in (str, int, bool, bytes, Time):
        same: Value = value
        return same
    if isinstance(value, np.datetime64 | np.timedelta64):
        ticks, per_second = count_ticks(np.array([value]))
        kind = DATES if isinstance(value, np.datetime64) else DURATIONS
        return None if np.isnat(value) else Time(kind, int(ticks[0]) * NANOSECONDS // per_second)
    if isinstance(value, np.bool_ | np.integer | np.str_ | np.bytes_):
        return plain(value.item())
    if isinstance(value, float | Decimal | Real):
        return _plain_number(value)
    if isinstance(value, str):
        return str.__str__(value)  # of a subclass, such as an enum
    if isinstance(value, uuid.UUID):
        return str(value)
    if isinstance(value, datetime.date | datetime.timedelta | datetime.time):
        return None if is_missing(value) else _plain_time(value)
    if value is None or value is np.ma.masked:
        return None
    if (pandas := sys.modules.get("pandas")) is not None:
        if isinstance(value, pandas.Period):
            return plain(value.start_time)
        if isinstance(value, pandas.Interval):
            left, right = "[" if value.closed_left else "(", "]" if value.closed_right else ")"
            return f"{left}{plain(value.left)!r}, {plain(value.right)!r}{right}"
        if value is pandas.NA:
            return None
    raise TypeError(
        f"every cell of the argument must be a string, a number or a time, "
        f"not {type(value).__name__!r}"
    )


def _plain_number(value: Any) -> Value | None:
    if value != value:
        return None
    if abs(value) < 2**256 and value == int(value):
        return int(value)
    if isinstance(value, Decimal) and Decimal(repr(float(value))) != value:
        return Decimal(f"{value:f}".rstrip("0")) if 1e-99 < abs(value) < 2**256 else value
    return float(value)


def _plain_time(value: Any) -> Time:
    if isinstance(value, datetime.timedelta):
        microseconds = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
        return Time(DURATIONS, microseconds * 1000 + getattr(value, "nanoseconds", 0))
    if isinstance(value, datetime.time):
        elapsed = datetime.datetime.combine(_EPOCH, value.replace(tzinfo=None)) - _EPOCH
        return Time(TIMES_OF_DAY, elapsed // _MICROSECOND * 1000)
    seconds, rest = (value.toordinal() - _EPOCH.toordinal()) * 86_400, 0
    if isinstance(value, datetime.datetime):
        seconds += value.hour * 3600 + value.minute * 60 + value.second
        ahead = (value.utcoffset() or datetime.timedelta()) // _MICROSECOND
        rest = (value.microsecond - ahead) * 1000 + getattr(value, "nanosecond", 0)
    return Time(DATES, seconds * NANOSECONDS + rest)


def count_ticks(times: Array) -> tuple[Array, int]:
    """NumPy's dates or durations as int64, and the ticks in a second."""
    unit, multiple = np.datetime_data(times.dtype)
    if unit in ("ps", "fs", "as"):
        raise ValueError(f"times in {unit} are finer than nanoseconds; convert them to numbers")
    if unit not in TICKS_PER_SECOND or multiple != 1 or not times.dtype.isnative:
        unit = unit if unit in TICKS_PER_SECOND else "s"
        times = times.astype(f"{times.dtype.kind}8[{unit}]")
    return times.view(np.int64), TICKS_PER_SECOND[unit]


def is_missing(value: object) -> bool:
    """True for None, NaN, NaT, and pandas.NA, whose comparisons give neither True nor False."""
    same: object = value == value
    return value is None or not (same is True or same is np.True_)


def kind_of(value: Value) -> str:
    if isinstance(value, Time):
        return value.kind
    return "strings" if isinstance(value, str) else "bytes" if type(value) is bytes else "numbers"


def sort_key(value: Value) -> tuple[str, Any]:
    return kind_of(value), value
