"""Find the schema of a table that may come in parts: batches, or the shares of processes.

Each part is surveyed alone. The findings add up in any order to those of the whole table.
"""

import collections
import dataclasses
import heapq
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.data.columns import CATEGORIES, LARGE, NUMBERS, Column
from gpuboost.data.device import DeviceArray
from gpuboost.data.encoding import has_values, parse_numbers
from gpuboost.data.libraries import is_sparse
from gpuboost.data.schema import MAX_BINS, MAX_CATEGORIES, MAX_ORIGIN, Schema
from gpuboost.data.sources import Source, name_column
from gpuboost.data.values import NANOSECONDS, TIME_KINDS, Time, Value, kind_of, sort_key

_FINE_SECONDS = 2**22  # up to here, float64 seconds resolve a nanosecond
_MIXER = 0x9E3779B97F4A7C15  # odd, so multiplying by it shuffles the 64-bit integers
_TEXT = {"strings", "bytes"}


@dataclasses.dataclass
class Findings:
    """What one column holds."""

    kinds: set[str] = dataclasses.field(default_factory=set)  # of its values, and CATEGORIES
    types: set[str] = dataclasses.field(default_factory=set)  # which count if there are no values
    counts: collections.Counter[Value] | None = dataclasses.field(
        default_factory=collections.Counter
    )  # None if some values were not counted
    low: float = math.inf  # of whole seconds or LARGE integers; any other number spans everything
    high: float = -math.inf
    large: set[int] = dataclasses.field(default_factory=set)  # an even sample of LARGE integers
    has_nanoseconds: bool = False

    def add(self, other: "Findings") -> None:
        self.kinds |= other.kinds
        self.types |= other.types
        if self.counts is None or other.counts is None:
            self.counts = None
        else:
            self.counts.update(other.counts)
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        if other.large:
            self.large = _thin(self.large | other.large)
        self.has_nanoseconds |= other.has_nanoseconds

    @property
    def is_categorical(self) -> bool:
        return not (self.kinds or self.types).isdisjoint({CATEGORIES, *_TEXT})


_ORDINARY = Findings({NUMBERS}, set(), None, -math.inf, math.inf)


@dataclasses.dataclass
class Survey:
    n_rows: int = 0
    columns: dict[int, Findings] = dataclasses.field(default_factory=dict)  # but ordinary numbers

    @classmethod
    def of(cls, surveys: Iterable["Survey"]) -> "Survey":
        total = cls()
        for part in surveys:
            for index in part.columns.keys() - total.columns.keys():
                total.columns[index] = Findings()
                total.columns[index].add(_ORDINARY if total.n_rows else Findings())
            for index, findings in total.columns.items():
                findings.add(part.columns.get(index, _ORDINARY if part.n_rows else Findings()))
            total.n_rows += part.n_rows
        return total


def survey_table(source: Source, types: Sequence[str] | None, counted: Collection[int]) -> Survey:
    """`types` are the user's `feature_types`. The values of the `counted` columns are counted."""
    if types is not None and (len(types) != source.shape[1] or not set(types) <= {"c", "q"}):
        raise ValueError(
            f"feature_types must give 'q' (a quantity) or 'c' (a category) for each of "
            f"{source.shape[1]} features, not {types!r}"
        )
    marked = {index for index, kind in enumerate(() if types is None else types) if kind == "c"}
    survey = Survey(source.shape[0])
    for index in sorted({*marked, *counted, *_unusual_columns(source)}):
        with source.naming(index):
            column = source.column(index)
            if index in marked:
                column = column.with_levels()._replace(kind=CATEGORIES)
            elif types is not None and column.levels is not None:
                column = parse_numbers(column)._replace(kind=NUMBERS)
            elif index in counted:
                column = column.with_levels()
            findings = _survey_array(column) if column.levels is None else _survey_levels(column)
            if source.is_text and types is None:
                _refuse_numbers_as_text(findings.counts or ())
            if findings is _ORDINARY:
                continue
            if findings.kinds and not findings.is_categorical and index not in counted:
                findings.counts = None  # a stream of quantities would fill the memory with them
            survey.columns[index] = findings
    return survey


def _unusual_columns(source: Source) -> Iterable[int]:
    """Those that may hold something other than ordinary numbers, or nothing."""
    whole, (n_rows, n_features) = source.whole, source.shape
    if whole is None:
        return range(n_features)
    if isinstance(whole, DeviceArray):
        return list(whole.integers_reaching(LARGE).tolist())
    is_csr, columns = is_sparse(whole), np.empty(0, np.intp)
    values = whole.data if is_csr else whole
    if _has_large(values):
        is_large = (values >= LARGE) | (values <= -LARGE)
        columns = whole.indices[is_large] if is_csr else np.flatnonzero(is_large.any(axis=0))
    elif n_rows and not is_csr:
        columns = np.flatnonzero(np.isnan(whole[:64]).all(axis=0))
    return list(np.unique(columns).tolist())


def _has_large(values: Array) -> bool:
    if values.dtype.kind not in "iu" or values.itemsize < 8 or not values.size:
        return False
    return bool(values.max() >= LARGE or values.min() <= -LARGE)


def _survey_array(column: Column) -> Findings:
    if not has_values(column):
        return Findings(types={column.kind})
    if column.kind == NUMBERS and not _has_large(column.values):
        return _ORDINARY
    values = column.present
    low, high = int(values.min()) // column.per_second, int(values.max()) // column.per_second
    if column.kind != NUMBERS:
        is_fine = column.per_second == NANOSECONDS and bool((values // 1000 * 1000 != values).any())
        return Findings({column.kind}, set(), None, low, high, has_nanoseconds=is_fine)
    large = values[(values >= LARGE) | (values <= -LARGE)].astype(values.dtype.name)
    hashes = np.sort(large.view(np.uint64) * np.uint64(_MIXER))
    hashes = np.append(hashes[:1], hashes[1:][hashes[1:] != hashes[:-1]])[:MAX_BINS]
    sample = (hashes * np.uint64(pow(_MIXER, -1, 2**64))).view(large.dtype)
    return Findings({NUMBERS}, set(), None, low, high, set(sample.tolist()))


def _survey_levels(column: Column) -> Findings:
    counts = collections.Counter(column.counts())
    findings = Findings(set(map(kind_of, counts)), {column.kind}, counts)
    if counts and column.kind == CATEGORIES:
        findings.kinds.add(CATEGORIES)
    if times := [value.nanoseconds for value in counts if isinstance(value, Time)]:
        findings.low, findings.high = min(times) // NANOSECONDS, max(times) // NANOSECONDS
        findings.has_nanoseconds = any(time % 1000 for time in times)
    elif NUMBERS in findings.kinds:
        large = {value for value in counts if type(value) is int and abs(value) >= LARGE}
        is_all = len(large) == len(counts)
        findings.low, findings.high = (min(large), max(large)) if is_all else (-math.inf, math.inf)
        findings.large = _thin(large)
    return findings


def _thin(integers: set[int]) -> set[int]:
    """Those with the lowest hashes, as `_survey_array` takes them."""
    return set(heapq.nsmallest(MAX_BINS, integers, lambda value: (value * _MIXER % 2**64, value)))


def _refuse_numbers_as_text(strings: Collection[Any]) -> None:
    """NumPy makes strings of all columns if one has any. Fractions are then not categories."""
    try:
        fractions = [string for string in strings if float(string) % 1 > 0]
    except ValueError:
        return
    if fractions:
        raise ValueError(
            f"it holds numbers as text, such as {fractions[0]!r}. Pass a data frame, or mark each "
            "column in feature_types"
        )


def settle_schema(header: Schema, survey_all: Callable[[Collection[int]], Survey]) -> Schema:
    """Complete `header`, which has the names and flags. `survey_all(counted)` covers all parts."""
    columns = survey_all(()).columns
    categorical = [index for index, found in sorted(columns.items()) if found.is_categorical]
    if any(columns[index].counts is None for index in categorical):  # plain numbers in some parts
        columns = survey_all(categorical).columns
    categories, times, origins = {}, {}, {}
    for index, found in sorted(columns.items()):
        name = name_column(header.names, index)
        _refuse_mixtures(found, name)
        if found.is_categorical:
            categories[index] = _choose_categories(found.counts or {})
            continue
        if kinds := (found.kinds or found.types).intersection(TIME_KINDS):
            times[index] = min(kinds)
        if not header.rounds_to_float32 and (origin := _choose_origin(found, name)):
            origins[index] = origin
    return header._replace(categories=categories, times=times, origins=origins)


def _refuse_mixtures(found: Findings, name: str) -> None:
    """Whole numbers among strings are codes. A word among fractions is more likely a slip."""
    if len(found.kinds) < 2 or CATEGORIES in found.kinds:
        return
    values = list(found.counts or ())
    if found.kinds.isdisjoint(_TEXT) or not all(isinstance(v, str | bytes | int) for v in values):
        words = [value for value in values if kind_of(value) in _TEXT]
        example = f", such as {min(words, key=sort_key)!r}" if words else ""
        raise ValueError(
            f"{name} mixes {' and '.join(sorted(found.kinds, key=lambda k: (k in _TEXT, k)))}"
            f"{example}. Convert it to one type, or mark it 'c' in feature_types"
        )


def _choose_categories(counts: dict[Value, int]) -> tuple[Value, ...]:
    """All values in sorted order, or the MAX_CATEGORIES most frequent ones."""
    values: list[Any] = list(counts)
    values.sort(key=None if len(set(map(type, values))) == 1 else sort_key)
    frequent = set(sorted(values, key=counts.__getitem__, reverse=True)[:MAX_CATEGORIES])
    return tuple(filter(frequent.__contains__, values))


def _choose_origin(found: Findings, name: str) -> int:
    """What to subtract so that float64 tells the values apart."""
    low, high = found.low, found.high
    if found.has_nanoseconds:
        return int(low) if high - low < _FINE_SECONDS <= max(-low, high) else 0
    is_all_large = low >= LARGE or high <= -LARGE
    if is_all_large and 2 * LARGE < max(-low, high) < MAX_ORIGIN and high - low <= LARGE:
        return int(low)
    by_float: dict[float, int] = {}
    for value in sorted(found.large):
        if (other := by_float.setdefault(float(value), value)) != value:
            raise ValueError(
                f"{name} holds the integers {other} and {value}, which float64 cannot tell apart, "
                "among others far from them. Mark it 'c' in feature_types, or convert it to floats"
            )
    return 0
