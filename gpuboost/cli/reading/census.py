"""What the text columns of a file hold, from one pass over all rows in bounded memory."""

import collections
import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli.reading.files import Cells, DataFile, each_column
from gpuboost.cli.reading.numbers import MARKERS, matches, present, read_numbers
from gpuboost.cli.settings import Notation
from gpuboost.data.schema import MAX_CATEGORIES

MOST_WORDS = 50_000
_LATE_WORDS = 200  # taken from each batch once there are MOST_WORDS
_PADDED = r"^0\d\d"


class Census:
    """A word is any cell that is neither missing nor a number."""

    def __init__(self, notation: Notation) -> None:
        self._notation = notation
        self.n_numbers = self.n_words = 0
        self._spellings: list[Cells] | None = [pa.array([], pa.string())]  # each is distinct
        self._n_unmerged = 0
        self.words = collections.Counter[str]()  # all of them, or the first and a sample
        self.units: set[str] = set()  # currency and percent signs
        self.largest = 0.0
        self.has_fractions = False
        self.has_integers_only = True  # as spelled: no point, exponent or infinity
        self.n_padded = 0  # such as 007, but not the 07 of a month or an hour
        self.is_increasing = True
        self._last = -math.inf
        self._may_be_grouped = notation.decimal is None and notation.thousands is None
        self._has_zero_group = self._has_no_group = False

    @property
    def n_present(self) -> int:
        return self.n_numbers + self.n_words

    @property
    def n_distinct_numbers(self) -> int:
        self._merge_spellings()
        return MAX_CATEGORIES + 1 if self._spellings is None else len(self._spellings[0])

    @property
    def spellings(self) -> set[str] | None:
        """Of the numbers, unless there are too many."""
        self._merge_spellings()
        return None if self._spellings is None else set(self._spellings[0].to_pylist())

    @property
    def may_have_thousands_dots(self) -> bool:
        """As in 950, 1.200, 13.475: a fixed format would write 950.000, and a shortest one 1.2."""
        return self._may_be_grouped and self._has_zero_group and self._has_no_group

    def add(self, cells: Cells) -> None:
        cells = present(cells, MARKERS + self._notation.missing).drop_null()
        plain, values, units = read_numbers(cells, self._notation)
        if values.null_count:
            self._add_words(cells.filter(values.is_null()))
        if values.null_count < len(values):
            self.units |= units or {""}
            self._add_numbers(plain.drop_null(), values.drop_null())

    def _add_words(self, words: Cells) -> None:
        self.n_words += len(words)
        if len(self.words) >= MOST_WORDS:
            words = words[:: max(len(words) // _LATE_WORDS, 1)]
        distinct, counts = (part.to_pylist() for part in words.value_counts().flatten())
        self.words.update(dict(zip(distinct, counts, strict=True)))

    def _add_numbers(self, plain: Cells, numbers: Cells) -> None:
        values = numbers.to_numpy()
        self.n_numbers += len(values)
        self.largest = max(self.largest, float(np.abs(values).max()))
        self.has_fractions |= bool((values != np.floor(values)).any())
        self.is_increasing &= bool(values[0] > self._last and (values[1:] > values[:-1]).all())
        self._last = values[-1]
        if self._spellings is None and self.has_fractions and not self._may_be_grouped:
            self.has_integers_only = False
            return
        distinct = pc.unique(plain)
        if self._spellings is not None:
            self._spellings.append(distinct)
            self._n_unmerged += len(distinct)
            if self._n_unmerged > MAX_CATEGORIES:
                self._merge_spellings()
        self.has_integers_only = self.has_integers_only and _all(distinct, r"^[-+]?\d+$")
        if not self.has_fractions and _any(distinct, _PADDED):
            self.n_padded += matches(plain, _PADDED).true_count
        if self._may_be_grouped:
            self._may_be_grouped = _all(distinct, r"^-?(0|[1-9]\d{0,2}(\.\d{3})?)$")
        if self._may_be_grouped:
            self._has_zero_group |= _any(distinct, r"\.\d\d0$")
            self._has_no_group |= _any(distinct, r"^-?[1-9]\d*$")

    def _merge_spellings(self) -> None:
        if self._spellings and self._n_unmerged:
            merged = self._spellings[-1]
            if len(merged) <= MAX_CATEGORIES:
                merged = pc.unique(pa.chunked_array(self._spellings))
            self._spellings = [merged] if len(merged) <= MAX_CATEGORIES else None
            self._n_unmerged = 0


def _all(cells: Cells, pattern: str) -> bool:
    return all(pc.all(matches(part, pattern)).as_py() for part in (cells[:64], cells))


def _any(cells: Cells, pattern: str) -> bool:
    return bool(pc.any(matches(cells, pattern)).as_py())


def take_census(
    file: DataFile, places: Sequence[int], notation: Notation
) -> tuple[dict[int, Census], int]:
    """The census of these columns, and the number of rows."""
    found, n_rows = {place: Census(notation) for place in places}, 0
    for batch in file.batches(places):
        n_rows += len(batch.rows)
        each_column(Census.add, found.values(), map(batch.columns.get, found))
    return found, n_rows
