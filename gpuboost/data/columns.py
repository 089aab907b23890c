"""One column of NumPy, pandas, polars or Arrow, in a form that no longer depends on which."""

from typing import Any, NamedTuple

import numpy as np

from gpuboost.arrays import Array
from gpuboost.data.device import to_host
from gpuboost.data.libraries import is_arrow_table
from gpuboost.data.values import (
    DATES,
    DURATIONS,
    NANOSECONDS,
    TIMES_OF_DAY,
    Time,
    Value,
    count_ticks,
    is_missing,
    plain,
)
from gpuboost.lazy import is_instance

NUMBERS, CATEGORIES, OBJECTS = "numbers", "categories", "objects"
LARGE = 2**52  # float64 holds every whole number up to twice this
SIMPLE_TYPES = frozenset({float, int, bool, type(None)})  # NumPy converts these, None to NaN


class Column(NamedTuple):
    """Numbers, ticks of a clock, or each row's index among `levels`. It may view a user's data."""

    kind: str  # what its type promises: NUMBERS, a kind of time, "strings", CATEGORIES or OBJECTS
    values: Array  # [row]. The index -1 and NaN are missing
    missing: Array | None = None  # bool [row]: further missing rows, unless there are levels
    per_second: int = 1
    levels: list[Value | None] | None = None  # some may be missing, unused or repeated
    has_codes: bool = False  # the indices are those that the column's own type gives its levels

    @property
    def present(self) -> Array:
        return self.values if self.missing is None else self.values[~self.missing]

    def with_levels(self) -> "Column":
        if self.levels is not None:
            return self
        distinct, indices = np.unique(self.values, return_inverse=True)
        levels: list[Value | None] = [
            plain(v)
            if self.kind == NUMBERS
            else Time(self.kind, v * NANOSECONDS // self.per_second)
            for v in distinct.tolist()
        ]
        if self.missing is not None:
            indices[self.missing] = -1
        return Column(self.kind, indices, levels=levels)

    def counts(self) -> dict[Value, int]:
        """The rows that hold each value."""
        column, counts = self.with_levels(), dict[Value, int]()
        levels = column.levels or []
        by_level = np.bincount(np.add(column.values, 1, dtype=np.intp), minlength=len(levels) + 1)
        for level, count in zip(levels, by_level[1:].tolist(), strict=True):
            if count and level is not None:
                counts[level] = counts.get(level, 0) + count
        return counts


def from_numpy(array: Array, missing: Array | None = None) -> Column:
    if array.ndim != 1:
        raise ValueError(f"each of its cells holds {array.shape[1:]} values, not one")
    if np.ma.isMaskedArray(array):
        array, missing = np.ma.getdata(array), np.ma.getmaskarray(array)
    kind = array.dtype.kind
    if kind == "f" and array.itemsize > 8 and (np.abs(array) >= LARGE).any():
        kind = "O"  # a long double holds large integers exactly
    if kind in "biuf":
        return Column(NUMBERS, array, _if_any(missing))
    if kind in "mM":
        ticks, per_second = count_ticks(array)
        missing = np.isnat(array) if missing is None else missing | np.isnat(array)
        return Column(DATES if kind == "M" else DURATIONS, ticks, _if_any(missing), per_second)
    if kind == "c":
        raise ValueError("Complex data not supported; split it into real numbers")
    cells = (array if missing is None else np.ma.array(array, mask=missing)).tolist()
    return _from_objects(cells, OBJECTS if kind == "O" else "strings")


def _if_any(missing: Array | None) -> Array | None:
    return missing if missing is not None and missing.any() else None


def _from_objects(cells: list[Any], kind: str) -> Column:
    if kind == OBJECTS and (types := set(map(type, cells))) <= SIMPLE_TYPES and bool not in types:
        try:
            numbers = np.array(cells, np.float64)
            if int not in types or not (np.abs(numbers) >= LARGE).any():
                return Column(NUMBERS, numbers)
        except OverflowError:
            raise ValueError("it holds a number too large for float64") from None
    try:
        places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    except TypeError:  # `plain` names what has no hash
        return _from_objects(list(map(plain, cells)), kind)
    indices = np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))
    return Column(kind, indices, levels=list(map(plain, places)))


def from_pandas(series: Any) -> Column:
    import pandas

    dtype = series.dtype
    if isinstance(dtype, np.dtype | pandas.SparseDtype):
        return from_numpy(np.asarray(series.array))
    if isinstance(dtype, pandas.CategoricalDtype):
        levels = list(map(plain, dtype.categories.tolist()))
        return Column(CATEGORIES, series.array.codes, levels=levels, has_codes=True)
    if isinstance(dtype, pandas.ArrowDtype):
        import pyarrow

        return from_arrow(pyarrow.array(series.array))
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return from_numpy(np.asarray(series.array.tz_convert(None)))
    if isinstance(dtype, pandas.PeriodDtype):
        return from_numpy(np.asarray(series.array.start_time))
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        filled = series.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return from_numpy(filled, series.array.isna())
    indices, distinct = series.array.factorize()
    kind = "strings" if isinstance(dtype, pandas.StringDtype) else OBJECTS
    return Column(kind, indices, levels=list(map(plain, distinct.tolist())))


def from_arrow(array: Any) -> Column:
    import narwhals as nw
    import pyarrow as arrow

    if isinstance(array, arrow.Array):
        array = arrow.chunked_array([array])
    types, dtype = arrow.types, array.type
    if types.is_dictionary(dtype):
        return _from_dictionary(array, CATEGORIES)
    if types.is_time(dtype):
        ticks = from_arrow(array.cast(arrow.time64("ns")).cast(arrow.int64()))
        return ticks._replace(kind=TIMES_OF_DAY, per_second=NANOSECONDS)
    if types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype):
        return _from_dictionary(array.cast(arrow.large_string()).dictionary_encode(), "strings")
    return from_narwhals(nw.from_native(array, series_only=True))


def _from_dictionary(array: Any, kind: str) -> Column:
    """Each chunk may have a dictionary of its own."""
    levels: list[Value | None] = []
    parts, dictionary, first = [np.empty(0, np.int32)], None, 0
    for chunk in array.chunks:
        if dictionary is None or not chunk.dictionary.equals(dictionary):
            dictionary, first = chunk.dictionary, len(levels)
            levels += map(plain, dictionary.to_pylist())
        indices = chunk.indices.cast("int32").fill_null(-1).to_numpy()
        parts.append(np.where(indices < 0, -1, indices + first))
    return Column(kind, np.concatenate(parts), levels=levels, has_codes=not first)


def from_narwhals(series: Any) -> Column:
    import narwhals as nw

    dtype = series.dtype
    if dtype == nw.Time:
        ticks = from_narwhals(series.cast(nw.Int64))
        return ticks._replace(kind=TIMES_OF_DAY, per_second=NANOSECONDS)
    if dtype.is_float() or dtype.is_temporal():
        return from_numpy(series.to_numpy())  # a null becomes NaN or NaT, and a zone UTC
    if dtype == nw.Boolean or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        if not series.null_count():
            return from_numpy(series.to_numpy())
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return from_numpy(filled.to_numpy(), series.is_null().to_numpy())
    if isinstance(dtype, nw.Decimal) and 0 <= (scale := dtype.scale) <= 22:
        # A cast may be off in the last bit. Dividing two exact floats is not.
        digits = np.rint(series.cast(nw.Float64).to_numpy() * float(10**scale))
        if not (np.abs(digits) >= 1e14).any():
            return from_numpy(digits / float(10**scale))
    if isinstance(dtype, nw.Enum):
        codes = series.to_native().to_physical().cast(int).fill_null(-1)
        return Column(CATEGORIES, codes.to_numpy(), levels=list(dtype.categories), has_codes=True)
    if isinstance(dtype, nw.String | nw.Categorical):
        strings = series.drop_nulls().unique().cast(nw.String).to_list()
        codes = series.cast(nw.Enum(strings)).to_native().to_physical().cast(int).fill_null(-1)
        kind = "strings" if dtype == nw.String else CATEGORIES
        return Column(kind, codes.to_numpy(), levels=strings)
    return _from_objects(series.to_list(), OBJECTS)


def as_array(values: Any) -> Array:
    """Labels, weights or the like from any container. A null becomes NaN, NaT or None."""
    if is_arrow_table(values):
        return np.column_stack([as_array(column) for column in values.columns])
    if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        if is_instance(values.type, "pyarrow", "DictionaryType"):  # NumPy would fill its nulls
            values = values.cast(values.type.value_type)
    elif hasattr(values, "toarray"):
        values = values.toarray()
    array: Array = np.asanyarray(to_host(values))
    return np.asarray(array) if isinstance(array, np.matrix) else array


def as_floats(values: Any, name: str) -> Array:
    """Return an aligned float32 array if that type is exact for the values, and else float64."""
    try:
        array = as_array(values)
        if array.dtype.kind == "c":
            raise TypeError("Complex data not supported")
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype.kind == "O":  # pandas.NA has no float
            array = np.where(np.vectorize(is_missing, [bool])(array), np.nan, array)
        floats = array.astype(float_type(array.dtype), copy=False)
        return np.require(np.ma.filled(floats, np.nan), None, ["A", "E"])
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from error


def float_type(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """float32 if that holds all of these types exactly, and otherwise float64."""
    is_narrow = all(np.can_cast(dtype, np.float32) for dtype in set(dtypes))
    return np.dtype(np.float32 if is_narrow else np.float64)
