"""A table that is read again from its source, a batch at a time, whenever it is needed."""

import collections
import contextlib
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from gpuboost.arrays import Array, read_only
from gpuboost.collective import SingleProcess
from gpuboost.data.agreement import survey_parts
from gpuboost.data.chunks import ChunkedTable, host_chunks
from gpuboost.data.columns import as_array, as_floats, float_type
from gpuboost.data.device import to_host
from gpuboost.data.features import convert, header_of
from gpuboost.data.libraries import is_sparse
from gpuboost.data.schema import Schema
from gpuboost.data.sources import Source, check_shape, match_columns, open_table
from gpuboost.data.sparse import Features, SparseTable, as_dense
from gpuboost.threads import Pool

_BOUNDS = ("label_lower_bound", "label_upper_bound")
ARGUMENTS = ("X", "label", "weight", "base_margin", "qid", "group", *_BOUNDS)


class Batches:
    """Each pass compares checksums with the first, since cuts, bins and labels must all agree."""

    def __init__(self, batches: Iterable[Any] | Callable[[], Iterable[Any]], as_xgboost: bool):
        if isinstance(batches, Iterator):
            raise TypeError(
                "batches is an iterator, which can be read only once. Pass a list, a function "
                "that returns a new iterator, or an object whose __iter__ starts again"
            )
        if not isinstance(batches, Iterable) and not callable(batches):
            raise TypeError(f"batches must be iterable or a function, not {type(batches).__name__}")
        self._start = batches.__iter__ if isinstance(batches, Iterable) else batches
        self._as_xgboost = as_xgboost
        self._checksums: dict[Any, int] | None = None  # of the first pass, once it has ended
        self._parts: dict[str, list[Array]] = {}
        self._dtypes: set[np.dtype[Any]] = set()
        self._is_sparse = True
        self.n_rows = 0

    def find_schema(self, feature_types: Sequence[str] | None) -> Schema:
        sources = self._sources(None)
        first = next(sources)
        passes = [itertools.chain([first], sources)]  # the first goes on where it is
        header = header_of(first, self._as_xgboost)
        del first
        return survey_parts(
            header,
            lambda: passes.pop() if passes else self._sources(None),
            SingleProcess(),
            feature_types,
        )

    def take_arguments(self, schema: Schema) -> dict[str, Array]:
        """All of `Dataset`'s arguments but X, joined."""
        if self._checksums is None:
            collections.deque(self._sources(schema), 0)
        joined = {}
        while self._parts:
            name, parts = self._parts.popitem()
            if len({part.shape[1:] for part in parts}) > 1:
                raise ValueError(f"the batches differ in the number of columns of {name}")
            if len({part.dtype.kind in "biuf" for part in parts}) > 1:
                parts = [part.astype(object) for part in parts]
            joined[name] = np.concatenate(parts)
        return joined

    def features(self, schema: Schema) -> Features:
        """Sparse batches are joined, as their bins would take as much room as they do."""
        dtype = np.dtype(np.float64) if schema.origins else float_type(*self._dtypes)
        dtype = np.dtype(np.float32) if schema.rounds_to_float32 else dtype
        if not self._is_sparse:
            return _Stream(self, schema, dtype)
        absent = np.nan if schema.absent_is_missing else 0.0
        parts = [part.matrix for part in self.tables(schema) if isinstance(part, SparseTable)]
        return SparseTable(scipy.sparse.vstack(parts, "csr"), absent)

    def tables(self, schema: Schema) -> Iterator[Features]:
        for source in self._sources(schema):
            yield convert(match_columns(source, schema), schema)

    def _sources(self, schema: Schema | None) -> Iterator[Source]:
        """One pass over the batches that have rows. The first keeps their labels."""
        checksums, n_rows = collections.defaultdict[Any, int](int), 0
        is_first = self._checksums is None
        absent_is_missing = self._as_xgboost if schema is None else schema.absent_is_missing
        for number, batch in enumerate(self._start()):
            with _naming(number):
                table, given = _unpack(batch)
                source = open_table(to_host(table), absent_is_missing)
                if not source.shape[0]:
                    continue
                arguments = {name: _read(name, given[name], source.shape[0]) for name in given}
                n_rows = check_shape((n_rows + source.shape[0], source.shape[1]))[0]
                for key, values in itertools.chain(arguments.items(), _contents(source)):
                    checksums[key] = zlib.crc32(_bytes_of(values), checksums[key])
                if is_first:
                    self._keep(source, arguments, n_rows)
            if n_rows > self.n_rows:
                break
            yield source
        if is_first and not n_rows:
            raise ValueError("X needs at least one row, but the batches have none")
        if not n_rows:
            raise ValueError("the batches were empty on a second pass; they must start again")
        if not is_first and (n_rows != self.n_rows or checksums != self._checksums):
            change = "other values" if n_rows == self.n_rows else "another number of rows"
            raise ValueError(
                f"the batches changed between two passes: the first had {self.n_rows:,} rows, and "
                f"this one has {change}. Each pass must give the same rows in the same order"
            )
        self._checksums = checksums

    def _keep(self, source: Source, arguments: dict[str, Array], n_rows: int) -> None:
        if self.n_rows and arguments.keys() != self._parts.keys():
            raise ValueError(f"it has {sorted(arguments)}, but the first has {sorted(self._parts)}")
        for name, values in arguments.items():
            self._parts.setdefault(name, []).append(values.copy())  # a source may reuse its buffer
        self._dtypes.add(np.dtype(np.float64) if source.whole is None else source.whole.dtype)
        self._is_sparse &= is_sparse(source.whole)
        self.n_rows = n_rows


class _Stream(ChunkedTable):
    def __init__(self, batches: Batches, schema: Schema, dtype: np.dtype[Any]) -> None:
        self._batches, self._schema = batches, schema
        self.shape, self.dtype = (batches.n_rows, schema.n_features), dtype

    def chunks(self, pool: Pool | None = None) -> Iterator[Array]:
        for table in self._batches.tables(self._schema):
            for _, chunk in host_chunks(as_dense(table), pool):
                yield read_only(chunk.astype(self.dtype, copy=False))


@contextlib.contextmanager
def _naming(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"in batch {number}: {error}") from error


def _unpack(batch: Any) -> tuple[Any, dict[str, Any]]:
    if isinstance(batch, tuple | list) and len(batch) in (2, 3):
        batch = dict(zip(ARGUMENTS, batch, strict=False))
    if not isinstance(batch, Mapping) or "X" not in batch or not set(batch) <= set(ARGUMENTS):
        found = f"the keys {list(batch)}" if isinstance(batch, Mapping) else type(batch).__name__
        raise TypeError(
            f"a batch must be (X, y), (X, y, weight), or a dict with 'X' and any of "
            f"{', '.join(ARGUMENTS[1:])}; not {found}"
        )
    return batch["X"], {k: v for k, v in batch.items() if k != "X" and v is not None}


def _read(name: str, given: Any, n_rows: int) -> Array:
    values = as_array(given) if name == "qid" else as_floats(given, name)
    if name == "base_margin" and values.ndim == 0:
        values = np.full(n_rows, values)
    if values.ndim == 0:
        raise ValueError(f"{name} must have one value for each row")
    count = values.sum(dtype=np.float64) if name == "group" else len(values)
    if count != n_rows:
        raise ValueError(f"{name} has {count:,.0f} rows, but X has {n_rows:,}")
    return values[:, 0] if values.shape[1:] == (1,) else values


def _contents(source: Source) -> Iterator[tuple[Any, Array]]:
    """Arrays that hold the whole table, and that other batch sizes would only cut differently."""
    if is_sparse(source.whole):
        lengths = np.diff(source.whole.indptr).astype(np.int64)
        yield from enumerate([lengths, source.whole.indices.astype(np.int64), source.whole.data])
    elif source.whole is not None and source.names is None:
        yield "X", source.whole
    else:
        for index in range(source.shape[1]):
            try:
                column = source.column(index)
            except (TypeError, ValueError):
                continue  # if the model needs this column, reading it will say what is wrong
            if column.levels is not None:
                yield index, np.array([*map(_checksum, column.levels), 0], np.uint32)[column.values]
            else:
                is_missing = False if column.missing is None else column.missing
                yield index, column.present
                yield ~index, np.broadcast_to(is_missing, len(column.values))


def _checksum(value: Any) -> int:
    return 0 if value is None else zlib.crc32(ascii(value).encode())


def _bytes_of(values: Array) -> Any:
    if values.dtype.kind not in "biufmM":
        return np.array([*map(_checksum, values.tolist())], np.uint32).data
    if values.itemsize > 8:  # a long double has padding
        values = values.astype(np.float64)
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8).data
