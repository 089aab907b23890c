"""A table with its labels, weights and offsets, checked."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gpuboost.arrays import Array, read_only
from gpuboost.data.features import Schema, as_floats, read_features, with_categories_of
from gpuboost.data.labels import read_labels, refuse_rows
from gpuboost.data.sparse import Features


class Dataset:
    """Rows to train or evaluate on. Nothing given here is ever modified.

    `X` is a two-dimensional array, a SciPy sparse matrix or a data frame, with NaN for missing
    values. A frame's categorical and string columns are categories; `feature_types` marks each
    column as a category ("c") or a quantity ("q") instead. `label` has a number for each row, or
    one for each row and output. `base_margin` is an offset that takes the place of `base_score`.
    Ranking needs `qid` or the query sizes `group`, and `survival:aft` the two bounds. With
    `ref`, the columns are read as that training set's were.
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
        ref: "Dataset | None" = None,
        as_xgboost: bool = False,
    ) -> None:
        self._table = X
        self._rows: Array | None = None  # which of the table's rows these are, if not all
        self.features, schema = read_features(X, ref.schema if ref else None, feature_types)
        if as_xgboost:
            schema = schema._replace(rounds_to_float32=True, absent_is_missing=True)
            self.features, _ = read_features(X, schema)
        self.schema: Schema = schema
        n_rows, n_features = self.features.shape
        if n_rows == 0 or n_features == 0:
            raise ValueError(
                f"X needs at least one row and one feature, but its shape is {self.features.shape}"
            )
        self.labels = read_labels(
            n_rows,
            label,
            weight,
            qid=qid,
            group=group,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
        )
        self.labels = dataclasses.replace(self.labels, lifts_weights=not as_xgboost)
        self.base_margin = None if base_margin is None else read_base_margin(base_margin, n_rows)

    def __len__(self) -> int:
        return len(self.features)

    def get_label(self) -> Array:
        return read_only(self.labels.label)

    def get_weight(self) -> Array:
        """The weights, or an empty array if there are none."""
        return np.empty(0) if self.labels.weight is None else read_only(self.labels.weight)

    def take(self, rows: Array) -> Self:
        """The rows with these numbers, which keep the whole table's categories."""
        part = copy.copy(self)
        part._rows = rows if self._rows is None else self._rows[rows]
        part.features, part.labels = self.features[rows], self.labels.take(rows)
        if isinstance(part.features, np.ndarray):
            part.features = read_only(part.features)  # as loops are compiled for
        part.base_margin = None if self.base_margin is None else self.base_margin[rows]
        return part

    def extend(self, schema: Schema) -> Schema:
        """Another table's schema, with the categories that only this one has."""
        return schema if schema == self.schema else with_categories_of(self._table, schema)

    def features_for(self, schema: Schema) -> Features:
        """The features with the column order and the categories of another table's schema."""
        if schema == self.schema:
            return self.features
        features, _ = read_features(self._table, schema)
        return features if self._rows is None else features[self._rows]


def read_base_margin(values: Any, n_rows: int) -> Array:
    """Return float64 [row, output], where one column stands for all outputs."""
    margins = as_floats(values, "base_margin").astype(np.float64)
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
