"""One schema and one list of classes for a table that processes, or batches, hold in parts."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from gpuboost.arrays import Array
from gpuboost.collective import Collective
from gpuboost.data.classes import read_classes
from gpuboost.data.features import header_of
from gpuboost.data.labels import RowsError
from gpuboost.data.schema import Schema
from gpuboost.data.sources import Source, match_columns, open_table
from gpuboost.data.survey import Survey, settle_schema, survey_table

T = TypeVar("T")


def agree_on_schema(
    tables: Sequence[Any],
    collective: Collective,
    feature_types: Sequence[str] | None = None,
    as_xgboost: bool = False,
) -> Schema:
    """The schema of all processes' `tables`, one after the other. A process may have none."""

    def first_headers() -> list[tuple[bool, Schema]]:
        sources = (open_table(table, as_xgboost) for table in tables)
        return [(source.shape[0] == 0, header_of(source, as_xgboost)) for source in sources]

    headers = [header for own in _gather(first_headers, collective) for header in own]
    if not headers:
        raise ValueError("X needs at least one row, but it has no parts")
    header = min(headers, key=lambda pair: pair[0])[1]

    def sources() -> Iterator[Source]:
        return (open_table(table, as_xgboost) for table in tables)

    return survey_parts(header, sources, collective, feature_types)


def survey_parts(
    header: Schema,
    sources: Callable[[], Iterable[Source]],
    collective: Collective,
    feature_types: Sequence[str] | None,
) -> Schema:
    """Complete `header` from the parts that `sources` gives. It is called once or twice."""

    def survey_own(counted: Collection[int]) -> Iterator[Survey]:
        for source in sources():
            if source.shape[0] == 0 and source.shape[1] != header.n_features:
                continue
            if source.shape[1] != header.n_features:
                raise ValueError(
                    f"one part of X has {header.n_features} features, and another {source.shape[1]}"
                )
            yield survey_table(match_columns(source, header), feature_types, counted)

    def survey_all(counted: Collection[int]) -> Survey:
        return Survey.of(_gather(lambda: Survey.of(survey_own(counted)), collective))

    return settle_schema(header, survey_all)


def agree_on_classes(parts: Sequence[Any], collective: Collective) -> Array:
    """The sorted classes of all processes' parts of `y`, for `number_labels`."""
    own = together(
        lambda: [read_classes(y)[0] for y in parts if len(y)], collective, sum(map(len, parts))
    )
    found = collective.gather(own)
    classes = [own for process in found for own in process]
    if len({own.dtype.kind in "biuf" for own in classes}) > 1:  # NumPy would make text of numbers
        classes = [own.astype(object) for own in classes]
    return read_classes(np.concatenate(classes or [np.empty(0)]))[0]


def _gather(work: Callable[[], T], collective: Collective) -> list[T]:
    return collective.gather(together(work, collective))


def together(work: Callable[[], T], collective: Collective, n_rows: int = 0) -> T:
    """This process's result. Bad input in any is raised in all, so that none is left waiting.

    If `work` checks this process's `n_rows`, its error counts and numbers the rows of all.
    """
    if collective.size == 1:
        return work()
    own = None
    try:
        result = work()
    except (TypeError, ValueError) as error:
        own = error
    errors, counts = zip(*collective.gather((own, n_rows)), strict=True)
    for rank, first in enumerate(errors):
        if isinstance(first, RowsError) and any(counts):
            count = sum(
                e.count for e in errors if isinstance(e, RowsError) and e.kind == first.kind
            )
            row = sum(counts[:rank]) + first.first
            raise RowsError(first.kind, first.template, count, sum(counts), row)
        if first is not None:
            raise first
    return result
