"""Decide from its census what kind of column a text column is.

A column that is mostly numbers or times is given that kind, so that its other cells are refused
by name and it never becomes categories unasked.
"""

import re
import shlex
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.arrays import Array
from gpuboost.cli.messages import listed, quoted
from gpuboost.cli.reading import times
from gpuboost.cli.reading.census import Census
from gpuboost.cli.reading.columns import TRUTH, Kind, Reading, is_number
from gpuboost.cli.reading.files import Cells
from gpuboost.cli.reading.numbers import TEXT_MARKERS, is_number_like, matches
from gpuboost.cli.settings import ORDERS, Notation
from gpuboost.data.columns import LARGE

_MOST = 0.9  # of a column's cells
_PADDED_SHARE = 0.02  # fewer leading zeros are slips
_FEW_WORDS = 10  # more kinds of word than this are no slips
_FEW_UNITS = 3
_FEWEST_NAMES = 50  # fewer rows may all differ by chance
_ID_NAME = re.compile(r"(?i:^(id|index|unnamed: \d+)$|[_ .]id$)|[a-z]I[dD]$")
_WITH_UNIT = r"^-?\d[\d.,]* ?(?P<unit>[\pL°][\pL/²³.]{0,7})$"
# In any language, so that dates which cannot be read are refused.
_DATE_LIKE = (
    r"^(\pL+,? )?(\d\d?(\pL\pL)?[-./ ]+(de )?\pL{3,}|\pL{3,}\.? \d\d?(\pL\pL)?)"
    r"[-./, ]+(de )?(19|20)\d\d\b"
    r"|^\d\d?(-\pL{3,9}\.?-|\. \pL{3,9}\.? )\d\d\b"
    r"|^\d\d?[-./] ?\d\d?[-./] ?(19|20)\d\d\b|^(19|20)\d\d[-./年년] ?\d\d?[-./月월] ?\d\d?(\D|$)"
)


def choose_reading(name: str, census: Census, notation: Notation, cure: str) -> Reading:
    """`cure` is the option that would make the column categories."""
    words = pa.array(list(census.words), pa.string())
    cure = f". If it holds categories, add {cure}"
    if are_booleans(census):
        return Reading(Kind.BOOLEANS, cure=cure)
    if _are_codes(census):
        return as_categories(census)
    is_odd = np.asarray(is_number_like(words))
    is_measured = bool(census.has_fractions or is_odd.any())
    if _prevail(census, is_odd, census.n_numbers, is_measured):
        return as_numbers(name, census, cure)
    if not matches(words, r"\d").true_count:
        return as_categories(census)
    _refuse_units(name, census, words, cure)
    by_order, is_date_like = _read_in_each_order(census), np.asarray(matches(words, _DATE_LIKE))
    if _prevail(census, np.any([is_date_like, *by_order.values()], axis=0)):
        return Reading(Kind.DATES, notation.dates or _best_order(name, census, by_order), cure=cure)
    readers: dict[Kind, Callable[[Cells], Cells]] = {
        Kind.TIMES_OF_DAY: times.read_times_of_day,
        Kind.DURATIONS: times.read_durations,
    }
    fits = {kind: _read(read(words)) for kind, read in readers.items()}
    kind = max(fits, key=lambda kind: int(fits[kind].sum()))
    return Reading(kind, cure=cure) if _prevail(census, fits[kind]) else as_categories(census)


def are_booleans(census: Census) -> bool:
    words = census.words
    return bool(words) and not census.n_numbers and all(word.lower() in TRUTH for word in words)


def as_numbers(name: str, census: Census, cure: str = "") -> Reading:
    signs = census.units - {""}
    if len(signs) > 1 or ("%" in signs and "" in census.units):
        units = listed(sorted(signs)) + (" and none" if "" in census.units else "")
        raise ValueError(f"column {quoted(name)} mixes the units {units}. Convert it to one{cure}")
    if census.may_have_thousands_dots:
        example = max(census.spellings or ["1.200"], key=lambda text: (text[-1] == "0", len(text)))
        raise ValueError(
            f"in column {quoted(name)} the dot of {example} may mark thousands. "
            "Add --thousands . if it does, and otherwise --decimal ."
        )
    is_large = census.has_integers_only and LARGE <= census.largest < 2**63
    return Reading(Kind.INTEGERS if is_large else Kind.NUMBERS, cure=cure)


def as_categories(census: Census) -> Reading:
    """Numbers stay numbers, as pandas would read them, unless that merges two spellings."""
    spellings = census.spellings or set()
    is_exact = census.largest < LARGE and len(set(map(float, spellings))) == len(spellings)
    if census.n_numbers and not census.n_words and is_exact:
        return Reading(Kind.CODES)
    return as_text(census)


def as_text(census: Census) -> Reading:
    """NA is missing, unless it stands among codes of two capitals, as Namibia's does."""
    n_codes = sum(bool(re.fullmatch("[A-Z]{2}", word)) for word in census.words)
    has_codes = 2 * n_codes > len(census.words)
    return Reading(Kind.TEXT, markers=TEXT_MARKERS if has_codes else (*TEXT_MARKERS, "NA"))


def as_stored(dtype: pa.DataType) -> Reading:
    """Typed cells are never converted. The kind is for a validation file that has them as text."""
    tests = {
        Kind.NUMBERS: is_number,
        Kind.BOOLEANS: pa.types.is_boolean,
        Kind.DURATIONS: pa.types.is_duration,
        Kind.TIMES_OF_DAY: pa.types.is_time,
        Kind.DATES: pa.types.is_temporal,
    }
    return Reading(next((kind for kind, test in tests.items() if test(dtype)), Kind.STORED))


def date_order(name: str, census: Census) -> str | None:
    """The order of day, month and year in a column that must hold dates."""
    return _best_order(name, census, _read_in_each_order(census))


def has_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def names_rows(name: str, census: Census, reading: Reading) -> bool:
    """Whether each row has a value of its own that says nothing about any other row."""
    if reading.kind == Kind.TEXT:
        is_long = census.n_present >= (2 if has_id_name(name) else _FEWEST_NAMES)
        numbers_differ = census.n_distinct_numbers == census.n_numbers
        if is_long and numbers_differ and census.words.total() == len(census.words):
            return True
    is_whole = census.has_integers_only and not census.n_words and census.n_numbers > 1
    is_distinct = census.is_increasing or len(census.spellings or ()) == census.n_numbers
    return has_id_name(name) and is_whole and is_distinct


def option_for(option: str, name: str) -> str:
    return f"{option} {shlex.quote(name)}"


def _are_codes(census: Census) -> bool:
    """Whole numbers with leading zeros, such as postcodes, or with more digits than any count."""
    if census.n_words or not census.has_integers_only or census.units != {""}:
        return False
    is_padded = census.n_padded >= _PADDED_SHARE * census.n_numbers
    return census.largest >= 2**63 or (is_padded and census.spellings is not None)


def _refuse_units(name: str, census: Census, words: Cells, cure: str) -> None:
    """Many numbers with few units are measurements. "36 months" and "60 months" are categories."""
    units = pc.extract_regex(words, _WITH_UNIT).flatten()[0]
    has_unit = _read(units)
    is_varied = has_unit.sum() > 2 * _FEW_WORDS and len(units.drop_null().unique()) <= _FEW_UNITS
    if is_varied and _prevail(census, has_unit, census.n_numbers):
        example = quoted(words[int(has_unit.argmax())].as_py())
        raise ValueError(
            f"column {quoted(name)} holds numbers with units, such as {example}. "
            f"Write plain numbers{cure}"
        )


def _read(values: Cells) -> Array:
    return np.asarray(values.is_valid())


def _read_in_each_order(census: Census) -> dict[str | None, Array]:
    """Which words are dates."""
    words = pa.array(list(census.words), pa.string())
    return {order: _read(times.read_dates(words, order)) for order in (None, *ORDERS)}


def _prevail(census: Census, is_fit: Array, n_numbers: int = 0, is_measured: bool = False) -> bool:
    """Whether the words that fit a kind, with `n_numbers`, make the other cells look like slips."""
    counts = np.array(list(census.words.values()))
    n_fit = n_numbers + census.n_words * counts[is_fit].sum() / max(counts.sum(), 1)
    distinct = int(is_fit.sum()) + (census.n_distinct_numbers if n_numbers else 0)
    others = len(counts) + census.n_distinct_numbers - distinct
    if n_fit >= _MOST * census.n_present:
        return True
    return distinct > others and (others <= _FEW_WORDS or is_measured)


def _best_order(name: str, census: Census, by_order: dict[str | None, Array]) -> str | None:
    """The order that reads the most cells. If it misses any, conversion will name the first."""
    most = max(int(is_read.sum()) for is_read in by_order.values())
    best = [order for order, is_read in by_order.items() if is_read.sum() == most]
    if None in best or len(best) == 1:
        return best[0]
    example = list(census.words)[int(np.argmax(by_order[best[0]] & ~by_order[None]))]
    raise ValueError(
        f"column {quoted(name)} has dates such as {quoted(example)}, whose order is unclear. "
        f"Add --dates {' or '.join(map(str, best))}"
    )
