"""Turn a column into the numbers that trees compare, as a schema says."""

import decimal
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.data.columns import NUMBERS, Column, float_type
from gpuboost.data.schema import Schema
from gpuboost.data.values import Time, Value, kind_of, plain


def encode(column: Column, schema: Schema, feature: int) -> Array:
    """Real numbers with NaN for missing values. Those that need no change are not copied."""
    if feature in schema.categories:
        return _number_categories(column.with_levels(), schema.categories[feature])
    kind, origin = schema.times.get(feature, NUMBERS), schema.origins.get(feature, 0)
    if column.levels is not None:
        levels = (parse_numbers(column) if kind == NUMBERS else column).levels or []
        return _look_up([_measure(level, kind, origin) for level in levels], np.float64, column)
    if column.kind != kind:
        if has_values(column):
            raise _other_kind(kind, column.kind)
        return np.full(len(column.values), np.nan, np.float32)
    values = column.values
    if kind != NUMBERS:
        seconds = values // column.per_second
        values = _less(seconds, origin) + (values - seconds * column.per_second) / column.per_second
    elif origin:
        values = _less(values, origin)
    if column.missing is not None:
        values = values.astype(float_type(values.dtype))
        values[column.missing] = np.nan
    return values


def has_values(column: Column) -> bool:
    """Whether any row of a column without levels is not missing."""
    if column.missing is None and (column.values[:64] == column.values[:64]).any():
        return True
    return bool((column.present == column.present).any())


def parse_numbers(column: Column) -> Column:
    """Read the text in a column that must hold quantities."""
    if column.levels is None or not any(type(level) is str for level in column.levels):
        return column
    used = column.counts()
    return column._replace(levels=[_parse(v) if v in used else None for v in column.levels])


def _parse(value: Value | None) -> Value | None:
    try:
        return plain(decimal.Decimal(value)) if isinstance(value, str) else value
    except ArithmeticError:
        raise ValueError(
            f"it must hold numbers, but has strings such as {value!r}. Convert it, or train with "
            "it as a categorical column"
        ) from None


def _measure(value: Any, kind: str, origin: int) -> float:
    if value is None:
        return np.nan
    if kind_of(value) != kind:
        raise _other_kind(kind, f"{kind_of(value)} such as {value!r}")
    try:
        if isinstance(value, Time):
            return value.seconds_after(origin)
        return float(value - origin if origin else value)
    except OverflowError:
        raise ValueError("it holds a number too large for float64") from None


def _other_kind(trained: str, given: str) -> ValueError:
    return ValueError(f"it was trained on {trained}, but now holds {given}. Convert it to match")


def _less(values: Array, origin: int) -> Array:
    """`values - origin` as float64, rounded once."""
    if values.dtype.kind not in "iu" or values.itemsize < 8 or not origin:
        return values.astype(np.float64) - float(origin)
    high, low = (values >> 32).astype(np.float64), (values & 0xFFFFFFFF).astype(np.float64)
    difference: Array = (high - float(origin >> 32)) * 2.0**32 + (low - (origin & 0xFFFFFFFF))
    return difference


def _number_categories(column: Column, categories: tuple[Any, ...]) -> Array:
    """A value that is none of the categories is missing."""
    known = {category: number for number, category in enumerate(categories)}
    numbers = [known.get(level, np.nan) for level in column.levels or []]
    if categories and not any(number == number for number in numbers):
        given = set(map(kind_of, column.counts()))
        if given and given.isdisjoint(map(kind_of, categories)):
            raise _other_kind(f"categories such as {categories[0]!r}", min(given))
    return _look_up(numbers, np.float32, column)


def _look_up(by_level: Sequence[float], dtype: type, column: Column) -> Array:
    by_row: Array = np.array([*by_level, np.nan], dtype)[column.values]
    return by_row
