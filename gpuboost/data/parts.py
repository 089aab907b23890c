"""The tables that one process holds of a larger one. They are read where they lie."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy

from gpuboost.arrays import Array, read_only, starts_of
from gpuboost.collective import Collective, SingleProcess
from gpuboost.data.agreement import agree_on_schema
from gpuboost.data.chunks import ChunkedTable, host_chunks
from gpuboost.data.columns import float_type
from gpuboost.data.features import read_features
from gpuboost.data.schema import Schema
from gpuboost.data.sparse import Features, SparseTable, as_dense
from gpuboost.threads import Pool


class Parts:
    """As the `X` of a fit, this makes it one of all the collective's rows.

    There is at least one table, which may have no rows.
    """

    def __init__(self, tables: Sequence[Any], collective: Collective) -> None:
        self._tables, self.collective = tables, collective

    def find_schema(self, feature_types: Sequence[str] | None, as_xgboost: bool) -> Schema:
        return agree_on_schema(self._tables, self.collective, feature_types, as_xgboost)

    def features(self, schema: Schema) -> Features:
        """Sparse only if every process's tables are, since all must lay out histograms alike."""
        parts = [read_features(table, schema)[0] for table in self._tables]
        sparse = [part for part in parts if isinstance(part, SparseTable)]
        if all(self.collective.gather(len(sparse) == len(parts))):
            matrix = scipy.sparse.vstack([part.matrix for part in sparse], "csr")
            return SparseTable(matrix, sparse[0].absent)
        dense = list(map(as_dense, parts))
        return dense[0] if len(dense) == 1 else _Stack(dense)


def collective_of(X: Any) -> Collective:
    return X.collective if isinstance(X, Parts) else SingleProcess()


class _Stack(ChunkedTable):
    def __init__(self, parts: list[Array | ChunkedTable]) -> None:
        self._parts, self._starts = parts, starts_of(list(map(len, parts)))
        self.shape = int(self._starts[-1]), parts[0].shape[1]
        self.dtype = float_type(*(part.dtype for part in parts))

    def chunks(self, pool: Pool | None = None) -> Iterator[Array]:
        most = next(self.row_slices(), slice(1)).stop
        for part in self._parts:
            for _, chunk in host_chunks(part, pool):
                for first in range(0, len(chunk), most):
                    yield read_only(chunk[first : first + most].astype(self.dtype, copy=False))

    def sampler(self, rows: Array) -> Callable[[Array], Array]:
        """`rows` are in order. Each part finds its own, without reading the others."""
        shares = np.split(rows, np.searchsorted(rows, self._starts[1:-1]))
        found = zip(self._parts, shares, self._starts, strict=False)
        sample = np.concatenate([part[own - first] for part, own, first in found], dtype=self.dtype)
        return lambda columns: np.ascontiguousarray(sample[:, columns].T)
