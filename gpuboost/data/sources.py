"""Open a user's table, whatever holds it, and match its columns to a model's."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from gpuboost.arrays import Array
from gpuboost.data.columns import (
    LARGE,
    Column,
    from_arrow,
    from_narwhals,
    from_numpy,
    from_pandas,
)
from gpuboost.data.device import DeviceArray, is_on_gpu
from gpuboost.data.libraries import is_arrow_table, is_pandas_frame, is_sparse
from gpuboost.data.schema import MAX_FEATURES, MAX_ROWS, Schema


class Source(NamedTuple):
    """A table whose columns are read only when they are asked for."""

    shape: tuple[int, int]
    names: tuple[str, ...] | None
    column: Callable[[int], Column]
    whole: Any = None  # if it holds only numbers in one piece: an array, CSR array or DeviceArray
    is_text: bool = False  # an array of strings, to which numbers may have been converted
    is_frame: bool = False  # so that even the positions of its columns are labels

    @contextlib.contextmanager
    def naming(self, index: int) -> Iterator[None]:
        """Put a column's name before any error about it."""
        try:
            yield
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{name_column(self.names, index)}: {error}") from error


def name_column(names: tuple[str, ...] | None, index: int) -> str:
    return f"column {names[index] if names else index!r}"


def open_table(table: Any, absent_is_missing: bool = False) -> Source:
    if is_sparse(table):
        return _open_sparse(table, absent_is_missing)
    if isinstance(table, list | tuple):
        return _open_array(_as_array(table))
    if isinstance(table, np.ndarray):
        return _open_array(table)
    if is_on_gpu(table):
        return _open_device(DeviceArray(table))
    if is_pandas_frame(table):
        return _open_pandas(table, absent_is_missing)
    if is_arrow_table(table):
        return _open_frame(table.shape, table.column_names, lambda i: from_arrow(table.column(i)))
    return _open_other(table, absent_is_missing)


def _open_other(table: Any, absent_is_missing: bool) -> Source:
    """A frame of any library that narwhals knows, or else whatever NumPy can convert."""
    import narwhals as nw

    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first, or use Dataset.from_batches")
    if not isinstance(frame, nw.DataFrame):
        return _open_array(_as_array(table))
    if frame.implementation.is_pandas_like():
        return _open_pandas(frame.to_pandas(), absent_is_missing)
    if not frame.implementation.is_polars():
        return open_table(frame.to_arrow())
    names = frame.columns
    return _open_frame(frame.shape, names, lambda i: from_narwhals(frame.get_column(names[i])))


def check_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) != 2:
        raise ValueError(
            f"X must have two dimensions (rows, features), but its shape is {shape}. "
            "Reshape your data with X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row"
        )
    for count, limit, what in zip(
        shape, (MAX_ROWS, MAX_FEATURES), ("rows", "features"), strict=True
    ):
        if count > limit:
            raise ValueError(f"X has {count:,} {what}; the limit is {limit:,}")
    return shape[0], shape[1]


def _as_array(rows: Any) -> Array:
    """NumPy would turn numbers among strings into text, and round large integers among floats."""
    try:
        array = np.asarray(rows)
    except (TypeError, ValueError) as error:
        raise ValueError(f"X must be rows of equal length: {error}") from error
    if array.ndim == 0:
        raise TypeError(f"X must be an array or a data frame, not {type(rows).__name__}")
    kind = array.dtype.kind
    may_differ = kind in "USmM" or (kind == "f" and (np.abs(array) >= np.float64(LARGE)).any())
    if may_differ and array.ndim == 2 and isinstance(rows, list | tuple):
        return np.array(list(map(list, rows)), object)
    return array


def _open_array(array: Array) -> Source:
    if not np.ma.isMaskedArray(array):
        array = np.asarray(array)  # a matrix's columns would have two dimensions
    if (names := array.dtype.names) and array.ndim == 1:
        return _open_frame((len(array), len(names)), names, lambda i: from_numpy(array[names[i]]))
    shape, kind = check_shape(array.shape), array.dtype.kind
    column = functools.cache(lambda i: from_numpy(array[:, i]))
    is_whole = kind in "biuf" and array.itemsize <= 8 and not np.ma.isMaskedArray(array)
    return Source(shape, None, column, array if is_whole else None, kind in "UST")


def _open_device(array: DeviceArray) -> Source:
    column = functools.cache(lambda i: from_numpy(array.stored_columns(np.array([i]))[:, 0]))
    return Source(check_shape(array.shape), None, column, array)


def _open_frame(
    shape: tuple[int, ...], labels: Sequence[Any], column: Callable[[int], Column]
) -> Source:
    """Names that are not strings count as their text, unless they are only the positions."""
    shape, names = check_shape(shape), tuple(map(str, labels))
    if len(set(names)) < len(names):
        repeated = [name for name, count in collections.Counter(names).items() if count > 1]
        raise ValueError(f"the column names of X are not distinct: {repeated[:10]}")
    has_text = any(isinstance(label, str) for label in labels)
    is_unnamed = not has_text and names == _positions(shape[1])
    return Source(shape, None if is_unnamed else names, functools.cache(column), is_frame=True)


def _positions(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _open_pandas(frame: Any, absent_is_missing: bool) -> Source:
    import pandas

    series = functools.cache(lambda: [column for _, column in frame.items()])
    source = _open_frame(frame.shape, frame.columns.tolist(), lambda i: from_pandas(series()[i]))
    dtypes, sparse = frame.dtypes.tolist(), pandas.SparseDtype
    if not frame.size or any(dtype.kind not in "biuf" for dtype in dtypes):
        return source
    if all(isinstance(dtype, np.dtype) and dtype == dtypes[0] for dtype in dtypes):
        top = frame.iloc[:1]
        if np.may_share_memory(top.to_numpy(), top.to_numpy()):  # so it is a view
            return _open_array(frame.to_numpy())._replace(names=source.names, is_frame=True)
    elif not absent_is_missing and all(
        isinstance(dtype, sparse) and dtype.subtype == dtypes[0].subtype and dtype.fill_value == 0
        for dtype in dtypes
    ):
        return _open_sparse(frame.sparse.to_coo(), False)._replace(
            names=source.names, is_frame=True
        )
    return source


def _open_sparse(table: Any, absent_is_missing: bool) -> Source:
    shape = check_shape(table.shape)
    if table.dtype.kind not in "biuf":
        raise ValueError(f"Complex data not supported: X is {table.dtype}, not real numbers")
    try:
        if table.format == "csc":
            scipy.sparse.csc_array(table).check_format()
        matrix = scipy.sparse.csr_array(table)
        matrix.check_format()  # compiled loops trust the indices
    except ValueError as error:
        raise ValueError(f"X is not a valid sparse matrix: {error}") from error
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    by_column = functools.cache(matrix.tocsc)

    def column(index: int) -> Column:
        stored = slice(*by_column().indptr[index : index + 2])
        rows = by_column().indices[stored]
        values, missing = np.zeros(shape[0], matrix.dtype), np.full(shape[0], absent_is_missing)
        values[rows], missing[rows] = by_column().data[stored], False
        return from_numpy(values, missing)

    return Source(shape, None, column, matrix)


def match_columns(source: Source, schema: Schema) -> Source:
    """The schema's columns in its order: by name if both have names, and else by position."""
    if source.is_frame and source.names != schema.names:
        expected = schema.names or _positions(schema.n_features)
        places = {name: i for i, name in enumerate(source.names or _positions(source.shape[1]))}
        if not (absent := [name for name in expected if name not in places]):
            order = [places[name] for name in expected]
            whole = source.whole[:, order] if is_sparse(source.whole) else None
            if whole is not None:
                whole.sort_indices()
            shape = source.shape[0], len(order)
            return Source(
                shape, schema.names, lambda i: source.column(order[i]), whole, is_frame=True
            )
        if schema.names and source.names:
            raise ValueError(f"X lacks {len(absent)} of the training columns: {absent[:10]}")
    check_width(source.shape[1], schema)
    return source._replace(names=source.names or schema.names)


def check_width(n_features: int, schema: Schema) -> None:
    if n_features != schema.n_features:
        raise ValueError(
            f"X has {n_features} features, but gpuboost is expecting {schema.n_features} features "
            "as input"
        )
