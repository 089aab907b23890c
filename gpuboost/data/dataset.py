"""A table with its labels, weights and offsets, checked."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from gpuboost.arrays import Array, read_only
from gpuboost.data import chunks
from gpuboost.data.agreement import together
from gpuboost.data.batches import Batches
from gpuboost.data.columns import as_floats
from gpuboost.data.features import read_features
from gpuboost.data.labels import read_labels, refuse_rows
from gpuboost.data.parts import Parts, collective_of
from gpuboost.data.schema import MAX_CATEGORIES, Schema
from gpuboost.data.sparse import Features
from gpuboost.data.views import ArrayView


class Dataset:
    """Rows to train or evaluate on. Nothing given here is ever modified.

    `X` is a two-dimensional array, a SciPy sparse matrix or a data frame, with NaN for missing
    values. Categorical and string columns are categories; `feature_types` marks each column as a
    category ("c") or a quantity ("q") instead. `label` has a number for each row, or one for each
    row and output. `base_margin` is an offset that takes the place of `base_score`. Ranking needs
    `qid` or the query sizes `group`, and `survival:aft` the two bounds. With `ref`, a training set
    or a schema, the columns are read as those were. `as_xgboost` rounds features to float32, takes
    a sparse table's absent entries as missing, and leaves small weights as they are.
    """

    def __init__(
        self,
        X: Any,
        label: Any = None,
        weight: Any = None,
        *,
        base_margin: Any = None,
        qid: Any = None,
        group: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_types: Sequence[str] | None = None,
        ref: "Dataset | Schema | None" = None,
        as_xgboost: bool = False,
    ) -> None:
        self._table, self.collective = X, collective_of(X)
        is_part = self.collective.size > 1
        self._rows: Array | None = None  # which of the table's rows these are, if not all
        features, schema = _read(X, _schema_of(ref), feature_types, as_xgboost)
        self.features: Features = features
        self.schema: Schema = schema
        for count, what in zip(features.shape, ("row", "feature"), strict=True):
            if count == 0 and not (is_part and what == "row"):
                raise ValueError(
                    f"X has 0 {what}(s) (shape={features.shape}) while a minimum of 1 is required."
                )
        bounds = {"label_lower_bound": label_lower_bound, "label_upper_bound": label_upper_bound}
        queries, n_rows = {"qid": qid, "group": group}, len(self)
        labels, self.base_margin = together(
            lambda: (
                read_labels(n_rows, label, weight, is_part=is_part, **queries, **bounds),
                None if base_margin is None else read_base_margin(base_margin, n_rows),
            ),
            self.collective,
            n_rows,
        )
        self.labels = dataclasses.replace(labels, lifts_weights=not as_xgboost)

    @classmethod
    def from_batches(
        cls,
        batches: Iterable[Any] | Callable[[], Iterable[Any]],
        *,
        feature_types: Sequence[str] | None = None,
        ref: "Dataset | Schema | None" = None,
        as_xgboost: bool = False,
    ) -> Self:
        """A table that need not fit in memory. Training keeps only its bins and labels.

        `batches` is read several times: it is an iterable that starts again, or a function that
        returns a new iterator. A batch is `(X, y)`, `(X, y, weight)`, or a dict of `X`, `label` and
        the other arguments that describe rows. The model is that of the joined batches.
        """
        source = Batches(batches, as_xgboost)
        schema = _schema_of(ref) or source.find_schema(feature_types)
        arguments: dict[str, Any] = source.take_arguments(schema)
        return cls(source, **arguments, ref=schema, as_xgboost=as_xgboost)

    def __len__(self) -> int:
        return len(self.features)

    def get_label(self) -> Array:
        return read_only(self.labels.label)

    def get_weight(self) -> Array:
        """The weights, or an empty array if there are none."""
        return np.empty(0) if self.labels.weight is None else read_only(self.labels.weight)

    def take(self, rows: Array) -> Self:
        """The rows with these numbers, which keep the whole table's categories."""
        part, rows = copy.copy(self), np.arange(len(self))[rows]
        part._rows = rows if self._rows is None else self._rows[rows]
        part.features, part.labels = _take(self.features, rows), self.labels.take(rows)
        part.base_margin = None if self.base_margin is None else self.base_margin[rows]
        return part

    def extend(self, schema: Schema) -> Schema:
        """Another table's schema, with the categories that only this one has, while they fit."""
        if schema == self.schema or not schema.categories:
            return schema
        own = self.schema
        places = {name: place for place, name in enumerate(own.names or ())}
        by_name = schema.names if own.names else None
        homes = {i: places.get(by_name[i], -1) if by_name else i for i in schema.categories}
        if not all(0 <= home < own.n_features for home in homes.values()):
            return schema  # reading the table will say what it lacks
        if not own.categories.keys() >= set(homes.values()):
            marked = {*own.categories, *homes.values()}
            types = ["c" if index in marked else "q" for index in range(own.n_features)]
            own = _read(self._table, None, types, own.absent_is_missing)[1]
        categories = {
            index: tuple(dict.fromkeys(known + own.categories[homes[index]]))[:MAX_CATEGORIES]
            for index, known in schema.categories.items()
        }
        return schema._replace(categories=categories)

    def features_for(self, schema: Schema) -> Features:
        """The features with the column order and the categories of another table's schema."""
        if schema == self.schema:
            return self.features
        features, _ = _read(self._table, schema, None, False)
        return features if self._rows is None else _take(features, self._rows)


def _schema_of(ref: Dataset | Schema | None) -> Schema | None:
    if not isinstance(ref, Dataset | Schema | None):
        raise TypeError(f"ref must be a Dataset or a model's schema, not {type(ref).__name__}")
    return ref.schema if isinstance(ref, Dataset) else ref


def _read(
    table: Any, schema: Schema | None, types: Sequence[str] | None, as_xgboost: bool
) -> tuple[Features, Schema]:
    if isinstance(table, Parts):
        schema = schema or table.find_schema(types, as_xgboost)
        return table.features(schema), schema
    if not isinstance(table, Batches):
        return read_features(table, schema, types, as_xgboost)
    schema = schema or table.find_schema(types)
    return table.features(schema), schema


def _take(features: Features, rows: Array) -> Features:
    """Many rows of a dense table are not copied."""
    if isinstance(features, np.ndarray):
        if len(rows) * features[:1].nbytes <= chunks.CHUNK_BYTES:
            return read_only(features[rows])  # as loops are compiled for
        features = ArrayView(features, features.dtype)
    return features.take(rows) if isinstance(features, chunks.ChunkedTable) else features[rows]


def read_base_margin(values: Any, n_rows: int) -> Array:
    """Return float64 [row, output], where one column stands for all outputs."""
    margins = as_floats(values, "base_margin").astype(np.float64, copy=False)
    if margins.ndim == 0:
        margins = np.full(n_rows, margins)
    if margins.ndim > 2 or len(margins) != n_rows:
        raise ValueError(f"base_margin has shape {margins.shape}, but X has {n_rows:,} rows")
    margins = margins[:, None] if margins.ndim == 1 else margins
    refuse_rows(~np.isfinite(margins), "base_margin is NaN or infinite")
    return margins


def first_margins(offsets: Array | None, n_rows: int, base_margin: Array) -> Array:
    """New margins [row, output]: the result of `read_base_margin`, or else the model's own."""
    if offsets is not None and offsets.shape[1] not in (1, len(base_margin)):
        raise ValueError(
            f"base_margin has {offsets.shape[1]} columns, but the model has "
            f"{len(base_margin)} outputs"
        )
    return np.full((n_rows, len(base_margin)), base_margin if offsets is None else offsets)
