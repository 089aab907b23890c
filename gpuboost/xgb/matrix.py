"""`DMatrix`: a table whose labels may still change. Training makes a `Dataset` of it."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse

from gpuboost.arrays import Array
from gpuboost.checks import suggest
from gpuboost.data.columns import as_array, as_floats
from gpuboost.data.dataset import Dataset
from gpuboost.data.features import read_features
from gpuboost.data.labels import read_labels
from gpuboost.data.schema import Schema
from gpuboost.data.sparse import SparseTable
from gpuboost.xgb import tables

_FLOAT_FIELDS = ("label", "weight", "base_margin", "label_lower_bound", "label_upper_bound")
_FIELDS = (*_FLOAT_FIELDS, "group", "qid")
_TYPES = ("c", "q", "float", "int", "i")


class DataIter(ABC):
    """A source of batches. A matrix reads all of them into memory, once."""

    def __init__(self, cache_prefix: str | None = None, *_: Any, **__: Any) -> None:
        self.cache_prefix = cache_prefix

    @abstractmethod
    def reset(self) -> None:
        """Go back to the first batch."""

    @abstractmethod
    def next(self, input_data: Callable[..., None]) -> bool:
        """Call `input_data(data=, label=, ...)` and return True, or return False at the end."""


class DMatrix:
    _copies = True

    def __init__(
        self,
        data: Any,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | None = None,
        nthread: int | None = None,
        *,
        enable_categorical: bool = True,
        **info: Any,
    ) -> None:
        """`info` is any other argument of `set_info`."""
        self.missing = np.nan if missing is None else missing
        self._info: dict[str, Array] = {}
        self._types: list[str] | None = None  # unless they are those of the table
        if isinstance(data, DataIter):
            self._read_batches(data)
        else:
            table = tables.open_table(data, missing)
            self._table = tables.snapshot(table) if self._copies else table
            self._names = tables.names_of(table)
        info |= {"label": label, "weight": weight, "base_margin": base_margin}
        self.set_info(feature_names=feature_names, feature_types=feature_types, **info)

    def _read_batches(self, source: DataIter) -> None:
        batches: list[DMatrix] = []
        source.reset()
        while source.next(lambda **batch: batches.append(DMatrix(missing=self.missing, **batch))):
            pass
        source.reset()
        if not batches:
            raise ValueError("the DataIter gave no batch")
        first = batches[0]
        if any(batch._info.keys() != first._info.keys() for batch in batches):
            raise ValueError(f"every batch must give what the first gave: {list(first._info)}")
        self._names, self._types = first._names, first._types
        self._table = tables.stack([batch.table_for(self._names) for batch in batches])
        self._info = {
            name: np.concatenate([b._info[name] for b in batches]) for name in first._info
        }

    def set_info(self, **info: Any) -> None:
        """Set any field of `set_float_info`, or `feature_names` or `feature_types`."""
        info = {name: value for name, value in info.items() if value is not None}
        if "group" in info and "qid" in info:
            raise ValueError("qid and group both say which rows form a query; give only one")
        for name, value in info.items():
            if name in ("feature_names", "feature_types"):
                setattr(self, name, value)
            else:
                self.set_float_info(name, value)

    def set_float_info(self, field: str, data: Any) -> None:
        _check_field(field)
        if field in ("group", "qid"):
            self._info.pop("group" if field == "qid" else "qid", None)
        self._info[field] = np.array(as_array(data) if field == "qid" else as_floats(data, field))
        if not self._info[field].size:  # what a getter returns for a field that is not set
            del self._info[field]

    def get_float_info(self, field: str) -> Array:
        """The field as float32, or an empty array."""
        _check_field(field)
        values = np.array(self._info.get(field, ()), np.float32)
        return values if values.shape[1:] not in ((), (1,)) else values.reshape(-1)

    def get_uint_info(self, field: str) -> Array:
        if field != "group_ptr":
            raise ValueError(f"the only field of whole numbers is 'group_ptr', not {field!r}")
        sizes = self.get_group()
        return np.append(0, np.cumsum(sizes)).astype(np.uint32) if len(sizes) else sizes

    def get_group(self) -> Array:
        queries = self.queries()
        return np.array(() if queries is None else np.bincount(queries), np.uint32)

    set_uint_info = set_float_info
    set_label = functools.partialmethod(set_float_info, "label")
    set_weight = functools.partialmethod(set_float_info, "weight")
    set_base_margin = functools.partialmethod(set_float_info, "base_margin")
    set_group = functools.partialmethod(set_float_info, "group")
    get_label = functools.partialmethod(get_float_info, "label")
    get_weight = functools.partialmethod(get_float_info, "weight")
    get_base_margin = functools.partialmethod(get_float_info, "base_margin")

    @property
    def feature_names(self) -> list[str] | None:
        return copy.copy(self._names)

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        self._names = check_names(names, self.num_col())
        self._table = tables.renamed(self._table, self._names)

    @property
    def feature_types(self) -> list[str] | None:
        return copy.copy(self._types) or tables.types_of(self._table)

    @feature_types.setter
    def feature_types(self, types: Sequence[str] | None) -> None:
        types = [types] * self.num_col() if isinstance(types, str) else types
        if types is not None and (len(types) != self.num_col() or not set(types) <= set(_TYPES)):
            raise ValueError(
                f"feature_types must give one of {_TYPES} for each of {self.num_col()} features, "
                f"not {types!r}"
            )
        self._types = None if types is None else list(types)

    def num_row(self) -> int:
        return int(self._table.shape[0])

    def num_col(self) -> int:
        return int(self._table.shape[1])

    def num_nonmissing(self) -> int:
        return int(self.get_data().nnz)

    def get_data(self) -> Any:
        """The values that are not missing, as a CSR matrix. Categories are numbered."""
        features = read_features(self._table)[0]
        if isinstance(features, SparseTable):
            stored = features.matrix.tocoo()
            values, rows, columns = stored.data, stored.row, stored.col
        else:
            values, (rows, columns) = features[:].reshape(-1), np.indices(features.shape)
        kept = ~np.isnan(values)
        places = (rows.reshape(-1)[kept], columns.reshape(-1)[kept])
        return scipy.sparse.csr_matrix((values[kept], places), features.shape, np.float32)

    def slice(self, rindex: Any, allow_groups: bool = False) -> Self:
        """The rows with these numbers. They keep their queries."""
        rows, part, info = np.asarray(rindex, np.intp), copy.copy(self), self._by_row()
        if (queries := self.queries()) is not None:
            info.pop("group", None)
            info["qid"] = queries
            if len(info.get("weight", queries)) != len(queries):
                info["weight"] = info["weight"][queries]
        part._table = tables.take_rows(self._table, rows)
        part._info = {name: values[rows] for name, values in info.items()}
        return part

    # The rest is for the adapter.

    def queries(self) -> Array | None:
        """Each row's query, numbered from 0."""
        qid, group, n_rows = self._info.get("qid"), self._info.get("group"), self.num_row()
        return read_labels(n_rows, np.zeros(n_rows), qid=qid, group=group).qid

    def offsets(self) -> Array | None:
        return by_row(self._info.get("base_margin"), self.num_row())

    def _by_row(self) -> dict[str, Any]:
        offsets = self.offsets()
        return self._info | ({} if offsets is None else {"base_margin": offsets})

    def table_for(self, names: Sequence[str] | None, by_name: bool = True) -> Any:
        """The table, for a model with columns of these names."""
        return tables.arranged(self._table, self._names, names, by_name)

    def dataset(self, has_bounds: bool, like: Schema | None = None) -> Dataset:
        """With `like`, the columns are those of that model or training set."""
        info, names = self._by_row(), self._names
        if not has_bounds:
            info = {name: values for name, values in info.items() if not name.endswith("_bound")}
        types = self._types and ["c" if kind == "c" else "q" for kind in self._types]
        table = self.table_for(like and like.names)
        if table is not self._table and like is not None:
            types = ["c" if index in like.categories else "q" for index in range(like.n_features)]
            names = list(like.names or ())
        data = Dataset(table, feature_types=types, as_xgboost=True, **info)
        if names:
            data.schema = data.schema._replace(names=tuple(names))
        return data


class QuantileDMatrix(DMatrix):
    """A `DMatrix` with a default for `max_bin`. Training bins the rows, so `ref` is not needed."""

    def __init__(
        self,
        data: Any,
        *args: Any,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        max_quantile_batches: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data, *args, **kwargs)
        self.max_bin = max_bin


class BorrowedMatrix(DMatrix):
    """A matrix that lasts for one call, and so needs no copy of its table."""

    _copies = False


def by_row(base_margin: Any, n_rows: int) -> Array | None:
    """XGBoost also takes the margins of several outputs as one flat list."""
    if base_margin is None:
        return None
    margins = as_array(base_margin)
    is_flat = margins.ndim == 1 and len(margins) > n_rows > 0 and len(margins) % n_rows == 0
    return margins.reshape(n_rows, -1) if is_flat else margins


def check_names(names: Sequence[str] | None, n_features: int) -> list[str] | None:
    listed = None if names is None else list(map(str, names))
    if listed is not None and not len(listed) == len(set(listed)) == n_features:
        raise ValueError(f"feature_names must be {n_features} distinct names, not {listed[:20]}")
    return listed


def check_matrix(data: object, name: str) -> None:
    if not isinstance(data, DMatrix):
        kind = f"{type(data).__module__}.{type(data).__name__}"
        raise TypeError(f"{name} must be a gpuboost.xgb.DMatrix, not a {kind}")


def _check_field(field: str) -> None:
    if field == "feature_weights":
        raise ValueError("gpuboost does not offer feature_weights; features are sampled evenly")
    if field not in _FIELDS:
        raise ValueError(f"a DMatrix has no field {field!r}. {suggest(field, _FIELDS)}")
