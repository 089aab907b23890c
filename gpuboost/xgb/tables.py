"""What XGBoost does to a table before it reads it: `missing`, names, types and batches."""

import importlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from gpuboost.arrays import starts_of
from gpuboost.data import sources
from gpuboost.data.columns import LARGE, as_floats
from gpuboost.data.device import DeviceArray, beside, card_of, is_on_gpu, to_host
from gpuboost.data.libraries import is_sparse

if TYPE_CHECKING:
    import narwhals as nw


def as_frame(table: Any) -> "nw.DataFrame[Any] | None":
    if isinstance(table, np.ndarray) or is_sparse(table):  # narwhals is slow to say no
        return None
    import narwhals as nw

    frame = nw.from_native(table, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def open_table(data: Any, missing: float | None) -> Any:
    """An array, a CSR matrix or a data frame, with NaN or null in place of `missing`."""
    if isinstance(data, str | os.PathLike):
        raise TypeError(
            "gpuboost.xgb takes a table, not a file's name. Read the file first, for example with "
            "pandas.read_csv or sklearn.datasets.load_svmlight_file"
        )
    if is_sparse(data):
        data = data.tocsr()
    elif isinstance(data, list | tuple):
        data = np.asarray(data) if np.asarray(data).dtype.kind in "biuf" else np.array(data, object)
    elif not isinstance(data, np.ndarray):
        import narwhals as nw

        opened = nw.from_native(data, pass_through=True, allow_series=True)
        if isinstance(opened, nw.Series):
            data = opened.to_frame().to_native()
        elif isinstance(opened, nw.LazyFrame):
            data = opened.collect().to_native()
        elif not isinstance(opened, nw.DataFrame) and not is_on_gpu(data):
            data = np.asarray(data)
    sources.check_shape(tuple(data.shape))
    return data if missing is None or missing != missing else _blank(data, np.float32(missing))


def _blank(table: Any, missing: np.float32) -> Any:
    """Large integers stay integers, since a float that could hold NaN would merge them."""
    if is_sparse(table):
        values, indices, starts = _blank(table.data, missing), table.indices, table.indptr
        if np.ma.isMaskedArray(values):  # an absent entry is missing too
            kept = ~np.ma.getmaskarray(values)
            values, indices = table.data[kept], indices[kept]
            starts = starts_of(kept)[starts]
        return type(table)((values, indices, starts), table.shape)
    if is_on_gpu(table):
        blanked = _blank(to_host(table), missing)
        return blanked if np.ma.isMaskedArray(blanked) else beside(DeviceArray(table), blanked)
    if (frame := as_frame(table)) is not None:
        return _blank_frame(frame, missing)
    values = np.array(as_floats(table, "X"))
    with np.errstate(over="ignore"):
        is_missing = values.astype(np.float32) == missing
    if table.dtype.kind in "iuO" and (np.abs(values[~is_missing]) >= LARGE).any():
        return np.ma.array(table, mask=is_missing | np.isnan(values))
    values[is_missing] = np.nan
    return values


def _blank_frame(frame: "nw.DataFrame[Any]", missing: np.float32) -> Any:
    import narwhals as nw

    def differs(column: nw.Series[Any]) -> nw.Series[Any]:
        """NumPy compares, since Arrow refuses to round a large integer."""
        with np.errstate(over="ignore"):
            marks = as_floats(column.to_numpy(), "X").astype(np.float32) != missing
        return nw.new_series(column.name, marks, backend=column.implementation)

    frame = frame.rename({name: str(name) for name in frame.columns})
    numeric = [column for column in frame.iter_columns() if column.dtype.is_numeric()]
    frame = frame.with_columns(nw.maybe_convert_dtypes(c) for c in numeric if c.dtype.is_integer())
    blanked = {
        column.name: nw.when(differs(column)).then(nw.col(column.name)) for column in numeric
    }
    return frame.with_columns(**blanked).to_native()


def integer_levels(table: Any) -> dict[int, tuple[Any, ...]]:
    """In the order of their codes, the integer categories of a frame that are not their codes."""
    if as_frame(table) is None:
        return {}
    source, found = sources.open_table(table, True), {}
    for index in (index for index, kind in enumerate(types_of(table) or ()) if kind == "c"):
        column = source.column(index)
        levels = column.levels if column.has_codes and column.levels else []
        if all(type(level) is int for level in levels) and levels != list(range(len(levels))):
            found[index] = tuple(levels)
    return found


def snapshot(table: Any) -> Any:
    """A copy, so that a matrix keeps its values when a script reuses the table."""
    if (frame := as_frame(table)) is not None:
        return frame.clone().to_native()
    if is_on_gpu(table):
        with card_of(table):
            return importlib.import_module("cupy").from_dlpack(table).copy()
    return table.copy()


def names_of(table: Any) -> list[str] | None:
    frame = as_frame(table)
    return None if frame is None else list(map(str, frame.columns))


def types_of(table: Any) -> list[str] | None:
    frame = as_frame(table)
    return None if frame is None else list(map(_type_name, frame.schema.values()))


def _type_name(dtype: Any) -> str:
    import narwhals as nw

    if isinstance(dtype, nw.Categorical | nw.Enum | nw.String):
        return "c"
    return "i" if dtype == nw.Boolean else "int" if dtype.is_integer() else "float"


def renamed(table: Any, names: Sequence[str] | None) -> Any:
    """A frame with other names for its columns. Any other table has none to change."""
    frame = as_frame(table)
    if frame is None or names is None or len(names) != len(frame.columns):
        return table
    if list(names) == frame.columns:
        return table
    return frame.rename(dict(zip(frame.columns, names, strict=True))).to_native()


def arranged(
    table: Any, names: Sequence[str] | None, wanted: Sequence[str] | None, by_name: bool = True
) -> Any:
    """A table whose columns are `names`, for a model whose columns are `wanted`.

    The core matches a frame's columns itself. Without `by_name`, other names go by position.
    """
    if not names or not wanted or list(names) == list(wanted):
        return table
    positions = {name: index for index, name in enumerate(names)}
    absent = [name for name in wanted if name not in positions]
    if absent and not by_name:
        return renamed(table, wanted)
    if as_frame(table) is not None:
        return table
    if absent:
        raise ValueError(f"X lacks {len(absent)} of the training columns: {absent[:10]}")
    return to_host(table)[:, [positions[name] for name in wanted]]


def take_rows(table: Any, rows: Any) -> Any:
    frame = as_frame(table)
    return to_host(table)[rows] if frame is None else frame[rows].to_native()


def stack(tables: Sequence[Any]) -> Any:
    if is_sparse(tables[0]):
        return scipy.sparse.vstack(tables, "csr")
    if as_frame(tables[0]) is None:
        join = np.ma.concatenate if any(map(np.ma.isMaskedArray, tables)) else np.concatenate
        return join(list(map(to_host, tables)))
    import narwhals as nw

    return nw.concat([nw.from_native(table) for table in tables]).to_native()
