"""Say why a file could not be read, and which option cures it. Nothing here yields data."""

import codecs
import collections
import csv
import io
import itertools
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpuboost.cli.messages import counted

_SEPARATORS = (",", ";", "\t", "|", " ")
_TOP_LINES = 100
_LONGEST_LINE = 2_000_000  # DuckDB's limit
_OTHER_FORMATS = {
    b"PK\x03\x04": "an Excel workbook or a ZIP archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"ARROW1": "an Arrow or Feather file",
    b"SQLite f": "a SQLite database",
    b"\x93NUMPY": "a NumPy file",
    b"%PDF": "a PDF document",
    b"\x89HDF": "an HDF5 file",
    b"\xfd7zXZ": "an xz archive",
    b'{"': "JSON",
    b"[{": "JSON",
}


def other_format(head: bytes) -> str | None:
    return next((kind for start, kind in _OTHER_FORMATS.items() if head.startswith(start)), None)


def open_bytes(path: Path) -> Any:
    """The file's content, unpacked if its name ends in .gz or .zst."""
    compression = {".gz": "gzip", ".zst": "zstd"}.get(path.suffix.lower())
    return io.BufferedReader(pa.input_stream(path.open("rb"), compression))


def find_fault(
    path: Path, skip: int, separator: str | None, absent: Sequence[str], is_broken: bool
) -> str | None:
    """The rest of a sentence that starts with the file's name.

    `absent` are names that the header was expected to have. `is_broken` says that DuckDB has
    failed, or has found only one column, as it does when lines differ in their number of cells.
    """
    try:
        if is_broken and (fault := _encoding_fault(path)):
            return fault
        with _open_text(path) as file:
            top = list(itertools.islice(file, skip, skip + _TOP_LINES))
        if not top:
            return "has no lines after --skip"
        if max(map(len, top)) > _LONGEST_LINE:
            return f"has a line of over {_LONGEST_LINE:,} characters. Save the table as Parquet"
        separators = _SEPARATORS if separator is None else (separator,)
        fault = _header_fault(top, skip, separators, absent)
        return fault or (_line_fault(path, top, skip, separator) if is_broken else None)
    except OSError as error:
        return f"is damaged: {error}"
    except csv.Error:
        return None


def _open_text(path: Path) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig", "surrogateescape", newline="")


def _encoding_fault(path: Path) -> str | None:
    with open_bytes(path) as file:
        head = file.read(4)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "is in UTF-16. Add --encoding utf-16"
    if head.startswith((b"\x1f\x8b", b"BZh9")):
        return "is compressed. Unpack it, or if it is gzip end its name in .gz"
    if b"\0" in head:
        return f"is not UTF-8 text. Try --encoding utf-16-{'le' if head[0] else 'be'}"
    with _open_text(path) as file:
        for number, line in enumerate(file, 1):
            try:
                line.encode()
            except UnicodeError:
                return (
                    f"is not in UTF-8 (see line {number:,}). Name its --encoding; Excel in western "
                    "languages saves --encoding cp1252"
                )
    return None


def _split(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator[0]), [])]


def _header_fault(
    top: list[str], skip: int, separators: Sequence[str], absent: Sequence[str]
) -> str | None:
    """Look for an absent name further down, or under another separator."""
    for (number, line), separator in itertools.product(enumerate(top), separators):
        cells = _split(line, separator)
        if not absent or len(cells) < 2 or not set(cells) >= {name.strip() for name in absent}:
            continue
        if separator == " " and len(separators) > 1:
            continue  # a title or a longer name has the word
        if number and len(set(cells) - {""}) == len(list(filter(None, cells))):
            return _title_fault(skip + number)
        if not number and len(separators) > 1:
            return f"was split at the wrong character. Add --separator {_spelled(separator)}"
    return None


def _line_fault(path: Path, top: list[str], skip: int, separator: str | None) -> str | None:
    if separator is None:
        # The true separator is in most lines. Spaces are too common to count as evidence.
        counts = {s: sum(len(_split(line, s)) > 1 for line in top) for s in _SEPARATORS[:-1]}
        separator = max(counts, key=lambda s: (counts[s], bool(top) and s in top[0]))
    lines = [_split(line, separator) for line in top]
    for width, count in collections.Counter(map(len, filter(None, lines))).most_common(1):
        start = [*map(len, lines)].index(width)
        if count > 2 and any(lines[:start]) and not any(map(is_figure, lines[start])):
            return _title_fault(skip + start)
    return _ragged_fault(path, skip, separator)


def is_figure(cell: str) -> bool:
    return bool(cell) and not cell.strip("-.,0123456789")


def _ragged_fault(path: Path, skip: int, separator: str) -> str | None:
    with _open_text(path) as file:
        lines: Iterator[str] = itertools.islice(file, skip, None)
        reader = csv.reader(lines, delimiter=separator[0], strict=True, skipinitialspace=True)
        width, number = 0, skip + 1
        try:
            for cells in reader:
                width = width or len(cells)
                if cells and len(cells) != width:
                    return (
                        f"has {counted(len(cells), 'cell')} in line {number:,}, but {width} in its "
                        "first. Mend that line, --skip the lines above the header, or name the "
                        "--separator"
                    )
                number = skip + reader.line_num + 1
        except csv.Error:
            return f'has a stray " in line {number:,}. Within quotes it must be written ""'
        if isinstance(file.newlines, tuple) and width > 1:
            return "mixes kinds of line end. Add --encoding utf-8, which evens them"
    return None


def _title_fault(n_lines: int) -> str:
    return f"seems to have its header in line {n_lines + 1}. Add --skip {n_lines}"


def _spelled(separator: str) -> str:
    return "tab" if separator == "\t" else shlex.quote(separator)
