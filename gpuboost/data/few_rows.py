"""A short way for the few rows that a server gets, where reading by column would cost the most.

It takes only the common cases. For any other it returns None, and the full reader decides.
"""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from gpuboost.arrays import Array
from gpuboost.data.columns import SIMPLE_TYPES
from gpuboost.data.schema import Schema
from gpuboost.data.values import Time, plain

FEW_ROWS = 16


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


def _list_rows(table: Any, schema: Schema) -> list[list[Any]] | Array | None:
    """New lists of cells, or the finished array."""
    if type(table) is list:
        is_few = 0 < len(table) <= FEW_ROWS and all(type(row) in (list, tuple) for row in table)
        return list(map(list, table)) if is_few else None
    if is_pandas_dataframe(table):
        if not (0 < len(table) <= FEW_ROWS and tuple(table.columns.tolist()) == schema.names):
            return None
        table = table.to_numpy(object if schema.categories or schema.times else None)
    elif is_polars_dataframe(table) and not schema.times:  # whose rows would lose nanoseconds
        is_few = 0 < len(table) <= FEW_ROWS and tuple(table.columns) == schema.names
        return list(map(list, table.rows())) if is_few else None
    if type(table) is not np.ndarray or table.ndim != 2 or not 0 < len(table) <= FEW_ROWS:
        return None
    if table.shape[1] != schema.n_features or table.dtype.kind not in "biufO" or table.itemsize > 8:
        return None
    if table.dtype.kind == "O" or schema.categories or schema.times:
        return list(table.tolist())
    return table.astype(np.float64)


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
