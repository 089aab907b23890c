"""Say why a file could not be read, and which option cures it. Nothing here yields data."""

import codecs
import csv
import io
import itertools
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpuboost.cli.messages import counted

_SEPARATORS = (",", ";", "\t", "|")
_TOP_LINES = 100
_OTHER_FORMATS = {
    b"PK\x03\x04": "an Excel workbook or a ZIP archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"ARROW1": "an Arrow or Feather file",
    b'{"': "JSON",
    b"{\n": "JSON",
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
        separators = _SEPARATORS if separator is None else (separator,)
        number, mark = _find_header(top, separators, absent)
        if number:
            return (
                f"seems to have its header in line {skip + number + 1}. Add --skip {skip + number}"
            )
        mark = mark or separator or max(separators, key=lambda s: sum(s in line for line in top))
        if is_broken:
            return _ragged_fault(path, skip, mark)
        if number == 0 and separator is None:
            spelled = "tab" if mark == "\t" else shlex.quote(mark)
            return f"was split at the wrong character. Add --separator {spelled}"
        return None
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
    if head.startswith((b"\x1f\x8b", b"BZh9", b"\xfd7zX")):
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


def _find_header(
    top: list[str], separators: Sequence[str], names: Sequence[str]
) -> tuple[int | None, str | None]:
    """The first line that has all of these names among its cells, and its separator."""
    wanted = {name.strip() for name in names}
    for (number, line), separator in itertools.product(enumerate(top), separators):
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
        if wanted and len(cells) > 1 and wanted <= set(cells) and not has_figure(cells):
            return number, separator
    return None, None


def has_figure(cells: Sequence[str]) -> bool:
    """Which makes a line look like data, and not like a header."""
    return any(cell and not cell.strip("-.,0123456789") for cell in cells)


def _ragged_fault(path: Path, skip: int, separator: str) -> str | None:
    with _open_text(path) as file:
        lines = itertools.islice(file, skip, None)
        reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
        width, number = 0, skip + 1
        try:
            for cells in reader:
                width = width or len(cells)
                if cells and len(cells) != width:
                    cure = "Mend or remove that line, or --skip the lines above the header"
                    if width == 1:
                        cure += ", or name the --separator"
                    elif number == skip + 2 and len(cells) == width + 1:
                        cure += ". From R, write it with row.names = FALSE"
                    found = counted(len(cells), "cell")
                    return f"has {found} in line {number:,}, but {width} in its first. {cure}"
                number = skip + reader.line_num + 1
        except csv.Error:
            return f'has a stray " or a huge cell in line {number:,}. Within quotes, write " as ""'
        if isinstance(file.newlines, tuple) and width > 1:
            return "mixes kinds of line end. Add --encoding utf-8, which evens them"
    return None
