"""Read a file for a trained model: each column by the model's type, whatever it looks like."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpuboost.cli.messages import counted, field, listed, quoted, say
from gpuboost.cli.model import Model
from gpuboost.cli.reading.census import take_census
from gpuboost.cli.reading.columns import (
    Kind,
    Reading,
    as_text,
    convert,
    convert_all,
    is_text,
    spell,
)
from gpuboost.cli.reading.files import Batch, Cells, DataFile, open_data
from gpuboost.cli.reading.kinds import date_order
from gpuboost.cli.reading.numbers import MARKERS, present, read_numbers
from gpuboost.cli.settings import (
    Layout,
    Notation,
    Scoring,
    Selection,
)
from gpuboost.data.columns import LARGE
from gpuboost.data.schema import Schema
from gpuboost.data.values import kind_of, plain


class Part(NamedTuple):
    features: pa.Table
    base_margin: Any
    kept: list[tuple[str, Cells]]


class Rows:
    def __init__(
        self, model: Model, file: DataFile, layout: Layout, notation: Notation, chosen: Selection
    ) -> None:
        self._model, self._file = model, file
        self._notation = model.memory.notation_with(notation)
        self._offset = self._find_offset(chosen.offset or model.memory.offset)
        kept, ignored = file.find(chosen.keep or (), "--keep"), file.find(chosen.ignore, "--ignore")
        self._places = self._find_features(layout, kept, ignored)
        others = sorted(set(range(len(file.names))) - {*self._places, *ignored})
        others = [place for place in others if not _is_blank(file.names[place], place)]
        everything = [place for place in range(len(file.names)) if place not in ignored]
        self._kept = everything if chosen.keeps_all else kept or others
        # In a file of features alone, an empty row is one whose values are all missing.
        self._keeps_empty_rows = not others and not ignored

        schema = _spelled(model.booster.schema)
        self.booster = dataclasses.replace(model.booster, schema=schema)
        self.names = [file.names[place] for place in self._places]
        self._readings = [self._reading(schema, index) for index in range(schema.n_features)]
        self._find_date_orders()
        self._unseen = collections.Counter[str]()

    def _find_offset(self, given: str | None) -> int | None:
        if given is None and self._model.booster.needs_base_margin:
            raise ValueError(
                "the model was trained with offsets. Add --offset COLUMN or --offset 0"
            )
        self._has_offset = given is not None
        if given is None or (given == "0" and given not in self._file.names):
            return None
        return self._file.find([given], "--offset (0 is allowed)")[0]

    def _find_features(self, layout: Layout, kept: list[int], ignored: list[int]) -> list[int]:
        file, schema = self._file, self._model.booster.schema
        width, has_header = len(file.names), file.is_typed or layout.has_header is not False
        if schema.names and (has_header or width == self._model.memory.unnamed_width):
            if has_header and self._model.memory.unnamed_width and not file.is_typed:
                self._check_header(layout)
            places = file.find(schema.names, "the model")
            if needed := [file.names[place] for place in places if place in ignored]:
                raise ValueError(f"--ignore names {listed(needed)}, which the model needs")
            return places
        if has_header and not file.is_typed:
            self._check_header(layout)
        places = [place for place in range(width) if place not in (*ignored, self._offset)]
        if len(places) != schema.n_features:
            places = [place for place in places if place not in kept]
        if len(places) != schema.n_features:
            file.check_layout(())
            raise ValueError(
                f"{file.label} has {counted(len(places), 'column')}, but the model takes "
                f"{schema.n_features} by position. --keep or --ignore sets others aside"
            )
        return places

    def _check_header(self, layout: Layout) -> None:
        """Without names to look for, a first row of data would pass for a header and be lost."""
        names, schema = self._file.names, self._model.booster.schema
        if layout.has_header or names == list(map(str, range(len(names)))):
            return
        cells = present(pa.array(names), MARKERS)
        has_number = read_numbers(cells, self._notation)[1].null_count < len(names)
        categories = {str(value) for values in schema.categories.values() for value in values}
        if has_number or not categories.isdisjoint(names):
            raise ValueError(
                f"the first line of {self._file.label} looks like data: {listed(names)}. "
                "Add --no-header if it is, and otherwise --header"
            )

    def _reading(self, schema: Schema, index: int) -> Reading:
        order = self._notation.dates or self._model.memory.orders.get(self.names[index])
        order = order or self._model.memory.orders.get(self._model.feature_names[index])
        if index in schema.times:
            return Reading(Kind(schema.times[index]), order)
        if index not in schema.categories:
            return Reading(Kind.DIGITS if index in schema.origins else Kind.NUMBERS)
        known = schema.categories[index]
        if not known or isinstance(known[0], str):
            spellings = {text.strip(): text for text in known} | {text: text for text in known}
            return Reading(Kind.TEXT, categories=spellings)
        kind = kind_of(plain(known[0]) or 0)
        return Reading(
            Kind.CODES if kind == "numbers" else Kind(kind), order, is_lenient=kind == "numbers"
        )

    def _find_date_orders(self) -> None:
        """For columns whose dates needed no order in training, or were not text."""
        unknown = {
            place: index
            for index, (place, reading) in enumerate(zip(self._places, self._readings, strict=True))
            if reading.kind == Kind.DATES and not reading.order and is_text(self._file.types[place])
        }
        found = take_census(self._file, list(unknown), self._notation)[0] if unknown else {}
        for place, census in found.items():
            order = date_order(self._file.names[place], census)
            self._readings[unknown[place]] = self._readings[unknown[place]]._replace(order=order)

    def __iter__(self) -> Iterator[Part]:
        file, offset = self._file, [] if self._offset is None else [self._offset]
        for batch in file.batches([*self._places, *self._kept, *offset], self._keeps_empty_rows):
            columns = convert_all(file, batch, self._places, self._readings, self._notation)
            for index, cells in enumerate(columns):
                self._count_unseen(batch, index, cells)
            kept = [(file.names[place], batch.columns[place]) for place in self._kept]
            yield Part(pa.table(columns, self._model.feature_names), self._margins(batch), kept)
        if unseen := +self._unseen:
            cells = counted(unseen.total(), "cell")
            say(field("unseen", f"{cells} of {listed(list(unseen))}, read as missing"))

    def _count_unseen(self, batch: Batch, index: int, cells: Cells) -> None:
        place, reading = self._places[index], self._readings[index]
        if (reading.categories is not None or reading.is_lenient) and cells.null_count:
            lost = present(
                as_text(batch.columns[place].filter(cells.is_null())),
                MARKERS + self._notation.missing,
            )
            self._unseen[self.names[index]] += len(lost) - lost.null_count
        if reading.is_lenient:
            known = np.array(self.booster.schema.categories[index], np.float64)
            codes = np.asarray(cells.cast(pa.float64(), safe=False))
            self._unseen[self.names[index]] += int(
                (~np.isin(codes, known) & ~np.isnan(codes)).sum()
            )

    def _margins(self, batch: Batch) -> Any:
        if self._offset is None:
            return 0.0 if self._has_offset else None
        cells = convert(self._file, batch, self._offset, Reading(Kind.NUMBERS), self._notation)
        margins = np.asarray(cells.cast(pa.float64(), safe=False))
        if len(bad := batch.rows[~np.isfinite(margins)]):
            name = quoted(self._file.names[self._offset])
            raise ValueError(f"{self._file.label}, row {bad[0]:,}: {name} is missing or infinite")
        return margins


@contextlib.contextmanager
def open_rows(model: Model, path: Path, job: Scoring) -> Iterator[Rows]:
    with contextlib.ExitStack() as stack:
        yield Rows(
            model, open_data(path, job.layout, stack), job.layout, job.notation, job.selection
        )


def _is_blank(name: str, place: int) -> bool:
    """A first column without a name has row labels. Others come from trailing separators."""
    return place > 0 and name == f"Unnamed: {place}"


def _spelled(schema: Schema) -> Schema:
    """The same categories in the same order, as text unless a column of one type can hold them."""

    def of_one_type(known: tuple[Any, ...]) -> tuple[Any, ...]:
        values: list[Any] = [plain(value) for value in known]
        kinds = set(map(kind_of, values))
        is_exact = "numbers" not in kinds or (len(kinds) == 1 and max(map(abs, values)) < LARGE)
        if len(kinds) == 1 and is_exact and kinds != {"bytes"}:
            return known
        return tuple(map(spell, values))

    return schema._replace(
        categories={i: of_one_type(known) for i, known in schema.categories.items()}
    )
