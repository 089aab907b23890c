"""Read a user's table as floats, with NaN for missing values and numbered categories."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from gpuboost.arrays import Array, read_only
from gpuboost.data.codes import check_quantity, decode
from gpuboost.data.columns import float_type
from gpuboost.data.device import DeviceArray
from gpuboost.data.encoding import encode
from gpuboost.data.few_rows import read_few_rows
from gpuboost.data.libraries import is_sparse
from gpuboost.data.schema import MAX_ROWS, Schema
from gpuboost.data.sources import Source, match_columns, open_table
from gpuboost.data.sparse import Features, SparseTable, compress
from gpuboost.data.survey import settle_schema, survey_table
from gpuboost.data.views import ArrayView, ColumnsView

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def read_features(
    table: Any,
    schema: Schema | None = None,
    feature_types: Sequence[str] | None = None,
    as_xgboost: bool = False,
) -> tuple[Features, Schema]:
    """Return `table` as float32 or float64, and its schema. A large table is not copied.

    With a `schema`, columns are matched by name if both have names, and otherwise by position.
    Without one, `feature_types` may mark columns as categorical ("c") or as quantities ("q").
    """
    if schema is None:
        source = open_table(table, as_xgboost)
        header = header_of(source, as_xgboost)
        schema = settle_schema(header, lambda counted: survey_table(source, feature_types, counted))
        return convert(source, schema), schema
    if type(table) is np.ndarray and _is_ready(table, schema):
        return read_only(table), schema
    if (rows := read_few_rows(table, schema)) is not None:
        return _read_array(rows, schema), schema
    source = open_table(table, schema.absent_is_missing)
    return convert(match_columns(source, schema), schema), schema


def header_of(source: Source, as_xgboost: bool) -> Schema:
    """As much of a schema as is known without looking at the values."""
    return Schema(source.shape[1], source.names, {}, as_xgboost, as_xgboost)


def _is_ready(array: Array, schema: Schema) -> bool:
    dtype, shape = array.dtype, array.shape
    return (
        (dtype == _FLOAT32 or (dtype == _FLOAT64 and not schema.rounds_to_float32))
        and len(shape) == 2
        and shape[1] == schema.n_features
        and shape[0] <= MAX_ROWS
        and not (schema.categories or schema.times or schema.origins)
        and array.flags.aligned
    )


def convert(source: Source, schema: Schema) -> Features:
    """`source` has the schema's columns, in its order."""
    whole, special = source.whole, sorted({*schema.categories, *schema.times, *schema.origins})
    if is_sparse(whole):
        return _read_sparse(source, schema, special)
    if isinstance(whole, DeviceArray):
        encoded = {index: _encode(source, schema, index) for index in special}
        return whole.read_as(_dtype(schema, whole, *encoded.values()), encoded)
    if whole is not None and not special:
        return _read_array(whole, schema)
    columns = [_encode(source, schema, index) for index in range(schema.n_features)]
    return ColumnsView(columns, source.shape[0], _dtype(schema, *columns)).or_array()


def _encode(source: Source, schema: Schema, index: int) -> Array:
    with source.naming(index):
        column = source.column(index)
        if kind := schema.codes.get(index):
            may_hold_values = source.is_frame or source.whole is None
            column = decode(column, schema.categories[index], kind, may_hold_values)
        elif schema.rounds_to_float32 and index not in schema.categories:
            check_quantity(column)
        return encode(column, schema, index)


def _dtype(schema: Schema, *parts: Any) -> np.dtype[Any]:
    return _FLOAT32 if schema.rounds_to_float32 else float_type(*(part.dtype for part in parts))


def _read_array(array: Array, schema: Schema) -> Features:
    dtype = _dtype(schema, array)
    if array.dtype == dtype and array.flags.aligned:
        return read_only(array)
    return ArrayView(array, dtype).or_array()


def _read_sparse(source: Source, schema: Schema, special: list[int]) -> SparseTable:
    """The `special` columns are encoded, and so are dense for a moment."""
    matrix, absent = source.whole, np.nan if schema.absent_is_missing else 0.0
    encoded = [compress(_encode(source, schema, index)[:, None], absent) for index in special]
    dtype = _dtype(schema, matrix, *encoded)

    def cast(part: Any) -> Any:
        with np.errstate(over="ignore"):
            values = np.require(part.data, dtype, ["A"])
        return scipy.sparse.csr_array((values, part.indices, part.indptr), part.shape)

    if not special:
        return SparseTable(cast(matrix), absent)
    others = np.setdiff1d(np.arange(schema.n_features), special)
    joined = scipy.sparse.hstack([cast(part) for part in (matrix[:, others], *encoded)], "csr")
    joined = joined[:, np.argsort(np.append(others, special))]
    joined.sort_indices()
    return SparseTable(joined, absent)
