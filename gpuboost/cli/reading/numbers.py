"""Numbers as people and spreadsheets write them."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli.reading.files import Cells
from gpuboost.cli.settings import Notation

# Missing in any column. In one of numbers or times, no other reading of the second list is likely.
TEXT_MARKERS = ("", "#N/A", "#NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "\\N")
MARKERS = (*TEXT_MARKERS, "NA", "na", "None", "Null", "NAN", "-nan", "-NaN", "NaT", "?", ".")

_PLAIN = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_SPACES = " \u00a0\u202f"
_GROUPERS = f"{_SPACES}'\u2019"  # none of these is a decimal mark anywhere
# Digits in any notation; or a fraction beside a short word, such as a unit.
_NUMBER_LIKE = (
    rf"^[-+\x{{2212}}(]?\p{{Sc}}?[-{_SPACES}]?"
    rf"(\d{{1,3}}([.,{_GROUPERS}]\d{{2,3}})*[.,{_GROUPERS}]\d{{3}}([.,]\d+)?|\d*[.,]?\d+)"
    rf"([eE][-+]?\d+)?[{_SPACES}]?[\p{{Sc}}%]?[-)]?$"
    rf"|^-?[\d.,]*\d[.,]\d+[{_SPACES}]\pL{{1,3}}$"
    rf"|^([A-Z]{{3}}[{_SPACES}]|\pL+\$ ?)[\d.,]*\d[.,]\d\d$"
)


def present(cells: Cells, markers: tuple[str, ...]) -> Cells:
    """Text without the spaces around it, and null in place of the markers."""
    cells = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return pc.if_else(pc.is_in(cells, pa.array(markers, pa.string())), None, cells)


def matches(cells: Cells, pattern: str) -> Cells:
    return pc.match_substring_regex(cells, pattern).fill_null(False)


def is_number_like(cells: Cells) -> Cells:
    return matches(cells, _NUMBER_LIKE)


def read_numbers(cells: Cells, notation: Notation) -> tuple[Cells, Cells, set[str]]:
    """Each cell's plain spelling and float64, or null; and the currency and percent signs met."""
    if notation.point == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
        plain = cells if notation.point == "." else pc.replace_substring(cells, ",", ".")
        try:
            plain[:64].cast(pa.float64())  # a cast that fails for many cells is slow
            return plain, plain.cast(pa.float64()), set()
        except pa.ArrowInvalid:
            pass
    encoded = cells.dictionary_encode()
    plain, units = _respell(encoded.dictionary, notation)
    return plain.take(encoded.indices), plain.cast(pa.float64()).take(encoded.indices), units


def _respell(cells: Cells, notation: Notation) -> tuple[Cells, set[str]]:
    point, groupers = re.escape(notation.point), f"[{_GROUPERS}{notation.thousands or ''}]"
    whole = rf"[1-9]\d{{0,2}}(?:{groupers}\d{{2,3}})*{groupers}\d{{3}}|\d*"
    digits = rf"(?:{whole})(?:{point}\d*)?(?:[eE][-+]?\d+)?|(?i:inf|infinity)"
    cells = pc.replace_substring_regex(cells, r"^\((.+)\)$|^\x{2212}(.+)$", r"-\1\2")
    parts = pc.extract_regex(
        cells,
        rf"^(?P<sign>[-+]?)(?:(?P<before>\p{{Sc}})[{_SPACES}]*)?(?P<inner>-?)(?P<digits>{digits})"
        rf"[{_SPACES}]?(?P<after>[\p{{Sc}}%]?)$",
    )
    sign, before, inner, number, after = parts.flatten()
    number = pc.replace_substring(pc.replace_substring_regex(number, groupers, ""), ",", ".")
    exponent = pc.if_else(pc.equal(after, "%"), "e-2", "")
    plain = pc.binary_join_element_wise(sign, inner, number, exponent, "")
    is_read = matches(plain, _PLAIN)
    units = pc.binary_join_element_wise(before, after, "").filter(is_read).unique()
    return pc.if_else(is_read, plain, None), set(units.to_pylist())


def suggest_notation(cells: Any) -> str | None:
    """The options under which all of these cells are numbers."""
    choices = {
        "--decimal ,": Notation(","),
        "--thousands ,": Notation(".", ","),
        "--decimal , --thousands .": Notation(",", "."),
        "--decimal .": Notation("."),
    }
    fitting = [name for name, way in choices.items() if not _respell(cells, way)[0].null_count]
    if "--decimal ." in fitting:
        return "--decimal ."
    if fitting[:2] == ["--decimal ,", "--thousands ,"]:
        return "--decimal , or --thousands ,"
    return fitting[0] if fitting else None
