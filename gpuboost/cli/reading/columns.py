"""Convert a column's cells to its kind. A cell that does not fit is an error, never a guess."""

import contextlib
import enum
import functools
import shlex
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli.messages import quoted
from gpuboost.cli.reading import times
from gpuboost.cli.reading.files import Batch, Cells, DataFile, each_column
from gpuboost.cli.reading.numbers import (
    MARKERS,
    is_number_like,
    matches,
    present,
    read_numbers,
    suggest_notation,
)
from gpuboost.cli.settings import ORDERS, Notation
from gpuboost.data import values

# As spreadsheets write them in English, German and French.
TRUTH = {"false": 0, "true": 1, "falsch": 0, "wahr": 1, "faux": 0, "vrai": 1}
_DOTTED = r"^\d\d?\.\d"


class Kind(enum.StrEnum):
    NUMBERS = "numbers"
    INTEGERS = "integers"  # too large for float64
    DIGITS = "digits"  # numbers of any size, which the library reads from their plain spelling
    BOOLEANS = "booleans"
    CODES = "codes"  # categories that are numbers
    TEXT = "text"
    DATES = values.DATES
    TIMES_OF_DAY = values.TIMES_OF_DAY
    DURATIONS = values.DURATIONS
    STORED = "stored"  # as a Parquet file has it


class Reading(NamedTuple):
    """How one column is read."""

    kind: Kind
    order: str | None = None  # of day, month and year
    markers: tuple[str, ...] = MARKERS  # cells that are missing, beside those of the notation
    categories: Mapping[str, str] | None = None  # a model's, by each spelling that finds them
    is_lenient: bool = False  # a cell that does not fit is a category that the model has not seen
    cure: str = ""  # a further way out of a cell that does not fit


def is_text(dtype: pa.DataType) -> bool:
    types = pa.types
    return bool(
        types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype)
    )


def is_number(dtype: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_integer(dtype) or types.is_floating(dtype) or types.is_decimal(dtype))


def spell(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_text(cells: Cells) -> Cells:
    """Cells of any type. Arrow has no text for lists, or for bytes that are not UTF-8."""
    if not isinstance(cells.type, pa.BaseExtensionType):
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return cells.cast(pa.string())
    return pa.array([None if v is None else spell(v) for v in cells.to_pylist()], pa.string())


def convert(
    file: DataFile, batch: Batch, place: int, reading: Reading, notation: Notation
) -> Cells:
    cells, kind = batch.columns[place], reading.kind
    dtype = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if reading.categories is not None:
        return _match_categories(cells, reading.categories)
    if kind == Kind.STORED or not (is_text(dtype) or kind == Kind.TEXT):
        return cells
    cells = present(cells, reading.markers + notation.missing)
    result = _parse(cells, reading, notation)
    if result.null_count > cells.null_count and not reading.is_lenient:
        is_bad = pc.and_(result.is_null(), cells.is_valid())
        first = pc.index(is_bad, True).as_py()
        where, name = f"{file.label}, row {batch.rows[first]:,}", file.names[place]
        if cells[first].as_py() == name:
            raise ValueError(f"{where} repeats the header. Remove that row")
        raise ValueError(
            f"{where}: column {quoted(name)} {_complaint(cells.filter(is_bad), reading)}"
        )
    return result


def convert_all(
    file: DataFile,
    batch: Batch,
    places: Iterable[int],
    readings: Iterable[Reading],
    notation: Notation,
) -> list[Cells]:
    return each_column(functools.partial(convert, file, batch, notation=notation), places, readings)


def _parse(cells: Cells, reading: Reading, notation: Notation) -> Cells:
    match reading.kind:
        case Kind.TEXT:
            return cells.dictionary_encode()
        case Kind.BOOLEANS:
            return _read_truth(cells).cast(pa.bool_())
        case Kind.DATES:
            if reading.order == "mdy" and notation.dates is None:
                # Where dates have dots the day comes first, whatever another file had.
                cells = pc.if_else(matches(cells, _DOTTED), None, cells)
            return times.read_dates(cells, reading.order or notation.dates)
        case Kind.TIMES_OF_DAY:
            return times.read_times_of_day(cells)
        case Kind.DURATIONS:
            return times.read_durations(cells)
    plain, numbers, _ = read_numbers(cells, notation)
    if reading.kind == Kind.INTEGERS:
        return pc.utf8_ltrim(plain, "+").cast(pa.int64())
    if reading.kind == Kind.DIGITS:
        return plain
    if numbers.null_count == len(numbers):  # a model knows booleans as numbers
        return _read_truth(cells).cast(pa.float64())
    return numbers


def _read_truth(cells: Cells) -> Cells:
    return pa.array(TRUTH.values()).take(pc.index_in(pc.utf8_lower(cells), pa.array(list(TRUTH))))


def _match_categories(cells: Cells, categories: Mapping[str, str]) -> Cells:
    encoded = as_text(cells).dictionary_encode()
    spellings = encoded.dictionary.to_pylist()
    # pandas writes 7 as 7.0 in a column of numbers that has a gap.
    forms = ((text, text.strip(), text.strip().removesuffix(".0")) for text in spellings)
    known = [next((categories[form] for form in own if form in categories), None) for own in forms]
    return pa.array(known, pa.string()).take(encoded.indices)


def _complaint(bad: Cells, reading: Reading) -> str:
    cell = bad[0].as_py()
    is_numeric = reading.kind in (Kind.NUMBERS, Kind.INTEGERS, Kind.DIGITS, Kind.CODES)
    what = "numbers" if is_numeric else reading.kind
    cure = f"Mend it, or add --missing {shlex.quote(cell[:40])}"
    if is_numeric and is_number_like(bad[:1])[0].as_py():
        options = suggest_notation(bad.filter(is_number_like(bad)))
        cure = f"Add {options} to read it" if options else "Write plain numbers"
    if reading.kind == Kind.DATES:
        what = f"{reading.order or ''} dates".strip()
        cure = f"Write it like 2024-01-31, or add --missing {shlex.quote(cell[:40])}"
        unread = {order: times.read_dates(bad, order).is_null() for order in ORDERS}
        counts = {order: left.true_count for order, left in unread.items() if not left[0].as_py()}
        if orders := [order for order, count in counts.items() if count == min(counts.values())]:
            cure = f"If all have that order, add --dates {' or '.join(orders)}"
    return f"should hold {what}, but has {quoted(cell)}. {cure}{reading.cure}"
