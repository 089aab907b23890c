"""Read a user's table as a matrix of floats, and match its columns to a model's."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse

from gpuboost.arrays import Array, read_only
from gpuboost.data.categories import (
    MAX_CATEGORIES,
    Factors,
    choose_categories,
    encode,
    factorise,
    is_missing,
)
from gpuboost.data.schema import MAX_ROWS
from gpuboost.data.schema import Schema as Schema
from gpuboost.data.sparse import Features, SparseTable

_CATEGORICAL_TYPES = (nw.Categorical, nw.Enum, nw.String)
_NARROW_TYPES = (nw.Float32, nw.Boolean, nw.Int8, nw.Int16, nw.UInt8, nw.UInt16)


def read_features(
    table: Any, schema: Schema | None = None, feature_types: Sequence[str] | None = None
) -> tuple[Features, Schema]:
    """Return `table` as float32 or float64, with NaN for missing values and numbered categories.

    A float array is not copied. With a `schema`, columns are matched by name if both have names,
    and otherwise by position. Without one, `feature_types` may mark columns as categorical ("c").
    """
    table, names = _open(table, schema)
    n_rows, n_features = table.shape
    if schema is not None and n_features != schema.n_features:
        raise ValueError(f"X has {n_features} features, but the model expects {schema.n_features}")
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows; the limit is {MAX_ROWS:,}")

    categorical = _find_categorical(table, feature_types) if schema is None else schema.categories
    categories = {}

    def encode_column(index: int, factors: Factors) -> Array:
        categories[index] = schema.categories[index] if schema else choose_categories(factors)
        if schema:
            _check_kind(factors, categories[index], names[index] if names else index)
        return encode(factors, categories[index])

    features: Features
    if scipy.sparse.issparse(table):
        features = _read_sparse(table, list(categorical), encode_column)
    else:
        if categorical or isinstance(table, nw.DataFrame):
            table = _read_columns(table, set(categorical), encode_column)
        features = read_only(as_floats(table, "X"))
    if schema is None:
        return features, Schema(n_features, names, categories)
    if isinstance(features, SparseTable):
        matrix = features.matrix.astype(np.float32) if schema.rounds_to_float32 else features.matrix
        features = SparseTable(matrix, np.nan if schema.absent_is_missing else 0.0)
    elif schema.rounds_to_float32:
        features = read_only(features.astype(np.float32, copy=False))
    return features, schema


def _open(table: Any, schema: Schema | None) -> tuple[Any, tuple[str, ...] | None]:
    """Return a two-dimensional array, sparse matrix or narwhals frame, and its column names."""
    if not isinstance(table, np.ndarray) and not scipy.sparse.issparse(table):
        frame = nw.from_native(table, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return _name_columns(frame, schema)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame; collect it first")
        table = _as_array(table)
    if table.ndim != 2:
        raise ValueError(
            f"X must have two dimensions (rows, features), but its shape is {table.shape}. "
            "Reshape your data with X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row"
        )
    return table, None


def _as_array(rows: Any) -> Array:
    try:
        array = np.asarray(rows)
    except (TypeError, ValueError) as error:
        raise ValueError(f"X must be an array of real numbers: {error}") from error
    return np.asarray(rows, object) if array.dtype.kind == "U" else array  # keep numbers as such


def _name_columns(
    frame: nw.DataFrame[Any], schema: Schema | None
) -> tuple[nw.DataFrame[Any], tuple[str, ...] | None]:
    """Put the columns in the order of `schema`. Names that are not strings count as their text."""
    names = tuple(map(str, frame.columns))
    positions = tuple(map(str, range(len(names))))
    is_unnamed = names == positions and not any(isinstance(name, str) for name in frame.columns)
    if len(set(names)) < len(names):
        raise ValueError(f"the column names of X are not distinct: {frame.columns}")
    if schema is None:
        return frame, None if is_unnamed else names
    expected, index = schema.names or positions, {name: i for i, name in enumerate(names)}
    if absent := [name for name in expected if name not in index]:
        if is_unnamed or schema.names is None:
            return frame, None
        raise ValueError(f"X lacks {len(absent)} of the training columns: {absent[:10]}")
    return frame if names == expected else frame[:, [index[name] for name in expected]], expected


def _find_categorical(table: Any, feature_types: Sequence[str] | None) -> list[int]:
    if feature_types is not None:
        if len(feature_types) != table.shape[1] or not set(feature_types) <= {"c", "q"}:
            raise ValueError(
                f"feature_types must give 'q' (a quantity) or 'c' (a category) for each of "
                f"{table.shape[1]} features, not {feature_types!r}"
            )
        return [index for index, kind in enumerate(feature_types) if kind == "c"]
    types = table.schema.values() if isinstance(table, nw.DataFrame) else ()
    return [index for index, dtype in enumerate(types) if isinstance(dtype, _CATEGORICAL_TYPES)]


def _check_kind(factors: Factors, categories: tuple[Any, ...], column: str | int) -> None:
    """Refuse numbers for a column of strings, and the reverse: every row would be missing."""
    given = {
        isinstance(v, str) for v in factors.values if isinstance(v, str | int | float) and v == v
    }
    if given and categories and given.isdisjoint(isinstance(v, str) for v in categories):
        raise ValueError(
            f"column {column!r} was trained on categories such as {categories[0]!r}, "
            f"but now holds {'strings' if True in given else 'numbers'}"
        )


def _read_columns(
    table: Any, categorical: set[int], encode_column: Callable[[int, Factors], Array]
) -> Array:
    is_frame = isinstance(table, nw.DataFrame)
    columns = list(table.iter_columns() if is_frame else table.T)
    quantities = [column for index, column in enumerate(columns) if index not in categorical]
    narrow = all(
        isinstance(column.dtype, _NARROW_TYPES) if is_frame else np.can_cast(column.dtype, "f4")
        for column in quantities
    )
    features = np.empty(table.shape, np.float32 if narrow else np.float64, order="F")
    for index, column in enumerate(columns):
        if index in categorical:
            if np.ma.isMaskedArray(column):
                column = np.array(column.tolist(), object)  # masked values become None
            features[:, index] = encode_column(index, factorise(column))
        elif not is_frame:
            features[:, index] = as_floats(column, f"column {index} of X")
        elif column.dtype.is_numeric() or column.dtype == nw.Boolean:
            features[:, index] = column.cast(nw.Float32 if narrow else nw.Float64).to_numpy()
        else:
            features[:, index] = _read_objects(column)
    return features


def _read_objects(column: nw.Series[Any]) -> Array:
    """A column without a numeric type may still hold only numbers and nulls."""
    values = [None if is_missing(value) else value for value in column.to_list()]
    if not all(isinstance(value, Real | Decimal | np.bool_ | None) for value in values):
        raise TypeError(
            f"column {column.name!r} has type {column.dtype}, but must hold numbers. "
            "Convert it, or train with it as a categorical column"
        )
    return np.array(values, np.float64)


def _read_sparse(
    table: Any, categorical: list[int], encode_column: Callable[[int, Factors], Array]
) -> SparseTable:
    matrix = scipy.sparse.csr_array(table)
    try:
        matrix.check_format()  # compiled loops trust the indices
    except ValueError as error:
        raise ValueError(f"X is not a valid sparse matrix: {error}") from error
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    matrix = scipy.sparse.csr_array(
        (as_floats(matrix.data, "X"), matrix.indices, matrix.indptr), matrix.shape
    )
    if categorical:
        values = matrix[:, categorical].toarray().T
        numbers = [
            encode_column(i, factorise(row)) for i, row in zip(categorical, values, strict=True)
        ]
        others = np.setdiff1d(np.arange(matrix.shape[1]), categorical)
        parts = [matrix[:, others], scipy.sparse.csr_array(np.column_stack(numbers))]
        matrix = scipy.sparse.hstack(parts, "csr")[:, np.argsort(np.append(others, categorical))]
        matrix.sort_indices()
    return SparseTable(matrix)


def as_floats(values: Any, name: str) -> Array:
    """Return an aligned float32 array if that type is exact for the values, and else float64."""
    try:
        array = np.asanyarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype.kind == "O":  # pandas.NA has no float
            array = np.where(np.vectorize(is_missing, [bool])(array), np.nan, array)
        dtype = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
        return np.require(np.ma.filled(array.astype(dtype, copy=False), np.nan), None, ["A", "E"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from error


def with_categories_of(table: Any, schema: Schema) -> Schema:
    """`schema` with the table's further categories appended, as far as there is room."""
    opened, _ = _open(table, schema)
    if not schema.categories or opened.shape[1] != schema.n_features:
        return schema
    types = ["c" if index in schema.categories else "q" for index in range(schema.n_features)]
    _, found = read_features(nw.to_native(opened, pass_through=True), None, types)
    categories = {
        index: tuple(dict.fromkeys(known + found.categories[index]))[:MAX_CATEGORIES]
        for index, known in schema.categories.items()
    }
    return schema._replace(categories=categories)
