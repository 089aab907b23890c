"""Write a table, a batch at a time, as CSV or Parquet. A file appears whole or not at all."""

import contextlib
import itertools
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from gpuboost.cli.messages import counted, field, say
from gpuboost.cli.reading.columns import as_text
from gpuboost.cli.reading.files import Cells
from gpuboost.cli.reading.numbers import matches
from gpuboost.cli.settings import (
    STANDARD_STREAM,
)
from gpuboost.formats.atomic import replacing

Columns = list[tuple[str, Cells]]

_FORMULA = r"^\s*[-=+@]|^[\t\r]"
_SIGNED_NUMBER = r"^ *[-+]\p{Sc}?[.,]?\d[\d.,]*([eE][-+]?\d+)? ?[%\p{Sc}]? *$"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".feather", ".arrow", ".zip", ".zst")


class _TrialOnly(Exception):
    pass


def check_output(path: Path, inputs: Sequence[Path | None]) -> None:
    """Fail before the work, not after it."""
    if path == STANDARD_STREAM:
        return
    for other in inputs:
        if other and path.is_file() and other.exists() and path.samefile(other):
            raise ValueError(f"-o {path} would overwrite the input {other}. Choose another name")
    try:
        with contextlib.suppress(_TrialOnly), replacing(path):
            raise _TrialOnly
    except OSError as error:
        raise ValueError(
            f"-o {path}: {error.strerror}. Name a file in a folder that you may write to"
        ) from error


def check_table_output(path: Path, inputs: Sequence[Path | None]) -> None:
    check_output(path, inputs)
    if path.suffix.lower() in _NOT_WRITTEN:
        raise ValueError(f"-o {path}: the output is .csv, .tsv, .csv.gz or .parquet")


def write_table(path: Path, parts: Iterable[tuple[Columns, Columns]]) -> None:
    """Each part has columns kept from the input, and new ones."""
    tables = (_join(kept, new) for kept, new in parts)
    first, n_rows = next(tables), 0
    suffixes = path.name.lower().split(".")[1:]
    with contextlib.ExitStack() as stack:
        sink: Any = sys.stdout.buffer
        if path != STANDARD_STREAM:
            sink = stack.enter_context(stack.enter_context(replacing(path)).open("wb"))
        is_terminal, is_parquet = sink.isatty(), suffixes[-1:] in (["parquet"], ["pq"])
        if suffixes[-1:] == ["gz"]:
            sink = stack.enter_context(pa.output_stream(sink, "gzip"))
        if is_parquet:
            writer = stack.enter_context(pq.ParquetWriter(sink, first.schema))
        else:
            options = pyarrow.csv.WriteOptions(delimiter="\t" if "tsv" in suffixes[-2:] else ",")
            schema = _as_inert_text(first[:0], is_terminal).schema
            writer = stack.enter_context(pyarrow.csv.CSVWriter(sink, schema, write_options=options))
        for table in itertools.chain([first], tables):
            writer.write_table(table if is_parquet else _as_inert_text(table, is_terminal))
            n_rows += len(table)
    sys.stdout.flush()
    if path != STANDARD_STREAM:
        say(field("wrote", f"{path}: {counted(n_rows, 'row')}"))


def _join(kept: Columns, new: Columns) -> pa.Table:
    """A kept column whose name is taken gets a number, so that `prediction` is never an old one."""
    columns: dict[str, Cells] = {}
    for name, cells in new + kept:
        names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        columns[next(free for free in names if free not in columns)] = cells
    order = list(columns)
    return pa.table(columns).select(order[len(new) :] + order[: len(new)])


def _as_inert_text(table: pa.Table, is_terminal: bool) -> pa.Table:
    names = _inert(pa.array(table.column_names), is_terminal).to_pylist()
    return pa.table([_inert(cells, is_terminal) for cells in table.columns], names)


def _inert(cells: Cells, is_terminal: bool) -> Cells:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if pa.types.is_primitive(cells.type) or pa.types.is_decimal(cells.type):
        return cells
    cells = as_text(cells)
    is_formula = pc.and_not(matches(cells, _FORMULA), matches(cells, _SIGNED_NUMBER))
    cells = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
    return pc.replace_substring_regex(cells, _CONTROLS, "\ufffd") if is_terminal else cells
