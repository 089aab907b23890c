"""Open a CSV or Parquet file as names and batches of cells. A CSV file's cells stay text."""

import abc
import codecs
import contextlib
import difflib
import glob
import io
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from gpuboost.arrays import Array
from gpuboost.cli.messages import listed, printable, quoted
from gpuboost.cli.reading import diagnosis
from gpuboost.cli.reading.engine import connect
from gpuboost.cli.settings import STANDARD_STREAM, Layout
from gpuboost.progress import DELAY_SECONDS

Cells = Any  # an Arrow array
T = TypeVar("T")

BATCH_CELLS = 2_000_000
FEWEST_BATCH_ROWS = 2048


class Batch(NamedTuple):
    rows: Array  # as the user counts them: from 1, and in a CSV file from its top
    columns: dict[int, Cells]  # by their places in the file

    def take(self, is_kept: Array) -> "Batch":
        if is_kept.all():
            return self
        columns = {place: cells.filter(is_kept) for place, cells in self.columns.items()}
        return Batch(self.rows[is_kept], columns)


def each_column(function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """`map` on all cores, since Arrow releases the GIL. The leftmost error is raised."""
    with ThreadPoolExecutor(pa.cpu_count()) as executor:
        return list(executor.map(function, *arguments))


class DataFile(abc.ABC):
    label: str  # how messages name it
    names: list[str]
    types: list[Any]  # Arrow's
    is_typed: bool  # so that whoever wrote it has chosen which columns are text

    @abc.abstractmethod
    def _read(self, places: Sequence[int], keeps_empty_rows: bool) -> Iterator[Batch]: ...

    def batches(self, places: Sequence[int], keeps_empty_rows: bool = False) -> Iterator[Batch]:
        """One pass over these columns, in the file's order. There is at least one batch."""
        title = printable(f"reading {self.label}")
        options = {"unit": "row", "unit_scale": True, "leave": False, "disable": None}
        with tqdm(desc=title, delay=DELAY_SECONDS, **options) as bar:
            is_empty = True
            for batch in self._read(list(dict.fromkeys(places)), keeps_empty_rows):
                is_empty = False
                yield batch
                bar.update(len(batch.rows))
        if is_empty:
            columns = {place: pa.array([], self.types[place]) for place in places}
            yield Batch(np.empty(0, np.int64), columns)

    @property
    def batch_rows(self) -> int:
        return max(BATCH_CELLS // len(self.names), FEWEST_BATCH_ROWS)

    def find(self, wanted: Sequence[str], role: str) -> list[int]:
        """The place of each name. Spaces around a name count only if they tell two apart."""
        exact, trimmed = dict[str, list[int]](), dict[str, list[int]]()
        for place, name in enumerate(self.names):
            exact.setdefault(name, []).append(place)
            trimmed.setdefault(name.strip(), []).append(place)
        found = {name: exact.get(name) or trimmed.get(name.strip(), []) for name in wanted}
        if absent := [name for name in wanted if not found[name]]:
            self._refuse_absent(absent, role)
        if repeated := [name for name, places in found.items() if len(places) > 1]:
            raise ValueError(
                f"{self.label} has several columns named {listed(repeated)}. Rename all but one"
            )
        return [found[name][0] for name in wanted]

    def _refuse_absent(self, absent: list[str], role: str) -> NoReturn:
        self.check_layout(absent)
        folded = {name.casefold(): name for name in self.names}
        near = difflib.get_close_matches(absent[0].casefold(), folded, n=1)
        hint = f"Its columns are {listed(self.names)}"
        if near and len(absent) == 1:
            hint = f"Did you mean {quoted(folded[near[0]])}?"
        elif not self.is_typed and len(self.names) == 1:
            hint += ". If that is several, name the --separator"
        elif not self.is_typed and self.names[0] != "0" and diagnosis.has_figure(self.names):
            hint += ". If those are data, add --no-header"
        raise ValueError(f"{self.label} has no column {listed(absent)} for {role}. {hint}")

    def check_layout(self, absent: Sequence[str]) -> None:
        """Raise if columns seem to be absent only because the file was split wrongly."""


class ParquetFile(DataFile):
    """Arrow reads it as pandas would: DuckDB renames columns and drops categories and durations."""

    is_typed = True

    def __init__(self, path: Path, label: str, stack: contextlib.ExitStack) -> None:
        self.label = label
        with self._naming():
            self._file = pq.ParquetFile(stack.enter_context(path.open("rb")), pre_buffer=False)
        self.names, self.types = self._file.schema_arrow.names, self._file.schema_arrow.types
        if not self.names:
            raise ValueError(f"{label} has no columns")

    def _read(self, places: Sequence[int], keeps_empty_rows: bool) -> Iterator[Batch]:
        first = 1
        names = [self.names[place] for place in places]
        self.find(names, "reading")  # which refuses a repeated name
        with self._naming():
            for batch in self._file.iter_batches(self.batch_rows, columns=names):
                columns = {place: batch.column(self.names[place]) for place in places}
                yield Batch(np.arange(first, first + len(batch)), columns)
                first += len(batch)

    @contextlib.contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowInvalid, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise ValueError(f"{self.label} is a damaged Parquet file: {reason}") from error


class CsvFile(DataFile):
    """DuckDB finds the separator and the line ends.

    It is not left to find titles or comments, since it would drop rows of data as such.
    """

    is_typed = False

    def __init__(self, path: Path, label: str, layout: Layout) -> None:
        self.label, self._path, self._layout = label, path, layout
        self._has_header = layout.has_header is not False
        with self._naming():
            self._relation = connect().read_csv(
                glob.escape(str(path.absolute())),
                header=False,  # DuckDB would rename columns that differ only by case
                all_varchar=True,
                sep=layout.separator,
                skiprows=layout.skip,
                quotechar='"',
                escapechar='"',
                comment="",
                hive_partitioning=False,
            )
            top = next(iter(self._relation.limit(1).fetchall()), None)
        if top is None:
            raise ValueError(f"{label} is empty{' after --skip' if layout.skip else ''}")
        self.types = [pa.string()] * len(top)
        # Columns without names get those that pandas would give them.
        self.names = [
            (name or "").strip() or f"Unnamed: {place}" if self._has_header else str(place)
            for place, name in enumerate(top)
        ]
        if not self._has_header:  # so no absent name will show that the split is wrong
            self.check_layout(())
            if layout.separator is None and any(";" in (cell or "") for cell in top):
                raise ValueError(f"{label} could be split at ';' too. Name its --separator")

    def _read(self, places: Sequence[int], keeps_empty_rows: bool) -> Iterator[Batch]:
        first, to_skip = self._layout.skip + 1, int(self._has_header)
        with self._naming(), self._relation.to_arrow_reader(self.batch_rows) as reader:
            for batch in reader:
                is_kept = np.full(len(batch), keeps_empty_rows)
                for cells in batch.columns:
                    if not is_kept.all():
                        is_kept |= np.asarray(cells.is_valid())
                is_kept[:to_skip], to_skip = False, 0
                columns = {place: batch.column(place) for place in places}
                yield Batch(np.arange(first, first + len(batch)), columns).take(is_kept)
                first += len(batch)

    def check_layout(self, absent: Sequence[str]) -> None:
        if fault := self._fault(absent, is_broken=len(self.names) == 1):
            raise ValueError(f"{self.label} {fault}")

    def _fault(self, absent: Sequence[str], is_broken: bool) -> str | None:
        layout = self._layout
        return diagnosis.find_fault(self._path, layout.skip, layout.separator, absent, is_broken)

    @contextlib.contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, pa.ArrowInvalid, OSError) as error:
            reason = str(error).partition("\n")[0]
            if isinstance(error, duckdb.InterruptException) or reason.startswith("INTERRUPT"):
                raise KeyboardInterrupt from None
            fault = self._fault((), is_broken=True) or f"cannot be read as CSV: {reason}"
            raise ValueError(f"{self.label} {fault}") from error


def open_data(path: Path, layout: Layout, stack: contextlib.ExitStack) -> DataFile:
    """The file stays readable until `stack` closes."""
    label = "standard input" if path == STANDARD_STREAM else str(path)
    if ":/" in label and not path.exists():
        raise ValueError(f"{label} is not a file on this machine. Download it, or pipe it to '-'")
    if path == STANDARD_STREAM or not path.is_file():
        path = _copy_stream(path, stack)
    with path.open("rb") as file:
        head = file.read(8)
    if head.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return ParquetFile(path, label, stack)
    if kind := diagnosis.other_format(head):
        raise ValueError(f"{label} is {kind}. Save the table as CSV or Parquet")
    if layout.encoding is not None:
        path = _recode(path, label, layout.encoding, stack)
    return CsvFile(path, label, layout)


def temporary_path(name: str, stack: contextlib.ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpuboost-")), name)


def _copy_stream(path: Path, stack: contextlib.ExitStack) -> Path:
    """A pipe can be read only once."""
    source = sys.stdin.buffer if path == STANDARD_STREAM else stack.enter_context(path.open("rb"))
    copy = temporary_path("input", stack)
    with copy.open("wb") as file:
        shutil.copyfileobj(source, file)
    return copy


def _recode(path: Path, label: str, encoding: str, stack: contextlib.ExitStack) -> Path:
    """A copy in UTF-8 with plain line ends. DuckDB itself lacks cp1252 and most other encodings."""
    copy = temporary_path("input.csv", stack)
    try:
        with (
            io.TextIOWrapper(diagnosis.open_bytes(path), codecs.lookup(encoding).name) as source,
            copy.open("w", encoding="utf-8", newline="") as file,
        ):
            shutil.copyfileobj(source, file)
    except LookupError:
        raise ValueError(
            f"--encoding {encoding!r} is unknown. Common ones are utf-8, utf-16 and cp1252"
        ) from None
    except UnicodeError as error:
        raise ValueError(f"{label} is not in the --encoding {encoding}: {error}") from error
    return copy
