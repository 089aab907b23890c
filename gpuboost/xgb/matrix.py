"""`DMatrix`: a table whose labels may still change. Training makes a `Dataset` of it."""

import copy
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy

from gpuboost.arrays import Array, starts_of
from gpuboost.checks import suggest
from gpuboost.data.columns import as_array, as_floats
from gpuboost.data.dataset import Dataset
from gpuboost.data.features import read_features
from gpuboost.data.labels import read_labels
from gpuboost.data.schema import Schema
from gpuboost.data.sparse import SparseTable
from gpuboost.xgb import precision, tables
from gpuboost.xgb.stream import DataIter, Stream

_FLOAT_FIELDS = ("label", "weight", "base_margin", "label_lower_bound", "label_upper_bound")
_FIELDS = (*_FLOAT_FIELDS, "group", "qid")
_TYPES = ("c", "q", "float", "int", "i")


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
            self._table: Any = Stream(data, missing)
            self._names = self._table.names
            self.set_info(**self._table.info)
        else:
            table = tables.open_table(data, missing)
            self._table = tables.snapshot(table) if self._copies else table
            self._names = tables.names_of(table)
        info |= {"label": label, "weight": weight, "base_margin": base_margin}
        self.set_info(feature_names=feature_names, feature_types=feature_types, **info)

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
        """The field as float32, unless that would merge labels. It is empty if it is not set."""
        _check_field(field)
        values = self._info.get(field, np.empty(0))
        values = values.astype(precision.label_type(values) if field == "label" else np.float32)
        return values if values.shape[1:] not in ((), (1,)) else values.reshape(-1)

    def get_uint_info(self, field: str) -> Array:
        if field != "group_ptr":
            raise ValueError(f"the only field of whole numbers is 'group_ptr', not {field!r}")
        sizes = self.get_group()
        return starts_of(sizes).astype(np.uint32) if len(sizes) else sizes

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
        if not isinstance(self._table, Stream) or self._table.names not in (None, self._names):
            self._table = tables.renamed(self._whole(), self._names)

    @property
    def feature_types(self) -> list[str] | None:
        own = self._table.types if isinstance(self._table, Stream) else tables.types_of(self._table)
        return copy.copy(self._types or own)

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
        features = read_features(self._whole())[0]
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
        part._table = tables.take_rows(self._whole(), rows)
        part._info = {name: values[rows] for name, values in info.items()}
        return part

    # The rest is for the adapter.

    def queries(self) -> Array | None:
        """Each row's query, numbered from 0."""
        qid, group, n_rows = self._info.get("qid"), self._info.get("group"), self.num_row()
        return read_labels(n_rows, np.zeros(n_rows), qid=qid, group=group).qid

    def integer_levels(self) -> dict[int, tuple[Any, ...]]:
        table = self._table
        return table.levels if isinstance(table, Stream) else tables.integer_levels(table)

    def offsets(self) -> Array | None:
        return by_row(self._info.get("base_margin"), self.num_row())

    def _by_row(self) -> dict[str, Any]:
        offsets = self.offsets()
        return self._info | ({} if offsets is None else {"base_margin": offsets})

    def _whole(self) -> Any:
        return self._table.joined() if isinstance(self._table, Stream) else self._table

    def _arranged(self, like: Schema | None, by_name: bool = True) -> Any:
        if like is None or not like.names or self._names in (None, list(like.names)):
            return self._table
        return tables.arranged(self._whole(), self._names, like.names, by_name)

    def table_for(self, like: Schema, by_name: bool) -> Any:
        """What a model with this schema predicts from."""
        table = self._arranged(like, by_name)
        if isinstance(table, Stream):
            return Dataset(table, np.zeros(self.num_row()), ref=like)
        return table

    def _labels(self, has_bounds: bool) -> dict[str, Any]:
        info = self._by_row()
        return {name: info[name] for name in info if has_bounds or not name.endswith("_bound")}

    def dataset(self, has_bounds: bool, like: Schema) -> Dataset:
        """The rows, read as those of a model or a training set were."""
        return Dataset(self._arranged(like), ref=like, as_xgboost=True, **self._labels(has_bounds))

    def survey(self, has_bounds: bool, like: Schema | None) -> Dataset:
        """The rows with categories of their own, unrounded, and with 0 for absent entries."""
        table, names = self._arranged(like), self._names
        types = self._types and ["c" if kind == "c" else "q" for kind in self._types]
        if table is not self._table and like is not None:
            types = ["c" if index in like.categories else "q" for index in range(like.n_features)]
            names = list(like.names or ())
        data = Dataset(table, feature_types=types, **self._labels(has_bounds))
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
