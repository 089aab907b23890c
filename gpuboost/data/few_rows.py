"""A short way for the few rows that a server gets, where reading by column would cost the most.

It takes only the common cases. For any other it returns None, and the full reader decides.
"""

import itertools
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.data.columns import SIMPLE_TYPES
from gpuboost.data.libraries import is_arrow_table, is_pandas_frame, is_polars_frame
from gpuboost.data.schema import Schema
from gpuboost.data.sparse import SparseTable
from gpuboost.data.values import TIMES_OF_DAY, Time, plain
from gpuboost.lazy import is_instance

_MOST_ROWS = 16


def read_few_rows(table: Any, schema: Schema) -> Array | None:
    """A new float64 array."""
    rows = None if schema.origins else _list_rows(table, schema)
    if rows is None or isinstance(rows, np.ndarray):
        return rows
    try:
        for row in rows:
            if len(row) != schema.n_features or not _encode(row, schema):
                return None
        return np.array(rows, np.float64)
    except (TypeError, ValueError, OverflowError):
        return None


def read_few_sparse(table: Any, schema: Schema) -> SparseTable | None:
    """The table itself, checked only as far as NumPy's indexing needs. It is for prediction."""
    is_csr = is_instance(table, "scipy.sparse", "csr_array", "csr_matrix")
    if not is_csr or schema.categories or schema.times or schema.origins:
        return None
    if table.shape[1:] != (schema.n_features,) or not 0 < table.shape[0] <= _MOST_ROWS:
        return None
    if table.dtype != np.float32 and (table.dtype != np.float64 or schema.rounds_to_float32):
        return None
    starts, indices = table.indptr.tolist(), table.indices
    if starts[0] or starts != sorted(starts) or not starts[-1] == len(indices) == len(table.data):
        return None
    for first, end in itertools.pairwise(starts):
        row = indices[first:end]
        if len(row) and (row[0] < 0 or row[-1] >= schema.n_features or (row[1:] <= row[:-1]).any()):
            return None
    return SparseTable(table, np.nan if schema.absent_is_missing else 0.0)


def _list_rows(table: Any, schema: Schema) -> list[list[Any]] | Array | None:
    """New lists of cells, or the finished array."""
    if type(table) is list:
        is_few = 0 < len(table) <= _MOST_ROWS and all(type(row) in (list, tuple) for row in table)
        return list(map(list, table)) if is_few else None
    if is_pandas_frame(table):
        if not (0 < len(table) <= _MOST_ROWS and tuple(table.columns.tolist()) == schema.names):
            return None
        if schema.rounds_to_float32 and _has_stray_categories(table, schema):
            return None
        table = table.to_numpy(object if schema.categories or schema.times else None)
    elif is_polars_frame(table):
        return _polars_rows(table, schema) if _is_few(table, table.columns, schema) else None
    elif is_arrow_table(table):
        import pyarrow

        is_few = _is_few(table, table.schema.names, schema)
        if is_few and schema.rounds_to_float32:
            is_few = not any(map(pyarrow.types.is_dictionary, table.schema.types))
        return _arrow_rows(table, schema) if is_few else None
    if type(table) is not np.ndarray or table.ndim != 2 or not 0 < len(table) <= _MOST_ROWS:
        return None
    if table.shape[1] != schema.n_features or table.dtype.kind not in "biufO" or table.itemsize > 8:
        return None
    if table.dtype.kind == "O" or schema.categories or schema.times:
        return list(table.tolist())
    return table.astype(np.float64)


def _has_stray_categories(frame: Any, schema: Schema) -> bool:
    """Whether a quantity has come as a categorical column; see `codes.check_quantity`."""
    kinds = enumerate(frame.dtypes.tolist())
    return any(dtype.kind == "O" and index not in schema.categories for index, dtype in kinds)


def _is_few(table: Any, names: list[str], schema: Schema) -> bool:
    """Python's times lack nanoseconds, so NumPy's are used, but it has none for a time of day."""
    is_few = 0 < len(table) <= _MOST_ROWS and tuple(names) == schema.names
    return is_few and TIMES_OF_DAY not in schema.times.values()


def _polars_rows(table: Any, schema: Schema) -> list[list[Any]]:
    if not schema.times:
        return list(map(list, table.rows()))
    columns = [c.to_numpy() if c.dtype.is_temporal() else c.to_list() for c in table.get_columns()]
    return list(map(list, zip(*columns, strict=True)))


def _arrow_rows(table: Any, schema: Schema) -> list[list[Any]]:
    from pyarrow.types import is_temporal

    columns = [
        np.asarray(column) if i in schema.times and is_temporal(column.type) else column.to_pylist()
        for i, column in enumerate(table.columns)
    ]
    return list(map(list, zip(*columns, strict=True)))


def _encode(row: list[Any], schema: Schema) -> bool:
    """Change the row in place, and say whether it now holds only numbers and None."""
    for index, categories in schema.categories.items():
        value = plain(row[index])
        if index in schema.codes and value is not None and type(value) is not str:
            return False
        if value in categories:
            row[index] = categories.index(value)
        elif value is None or not categories or type(value) is type(categories[0]) is str:
            row[index] = None
        else:
            return False
    for index, kind in schema.times.items():
        value = plain(row[index])
        if value is not None and not (isinstance(value, Time) and value.kind == kind):
            return False
        row[index] = None if value is None else value.seconds_after(0)
    return SIMPLE_TYPES.issuperset(map(type, row))
