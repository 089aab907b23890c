"""Give each worker its rows of every table, moving as few as consecutive shares allow."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import dask
import numpy as np
import scipy
from dask.array.core import concatenate_lookup
from distributed import Client, Future

from gpuboost.arrays import Array, starts_of
from gpuboost.checks import in_evaluation_set
from gpuboost.collective import Collective
from gpuboost.dask.loading import by_rows, load
from gpuboost.dask.shares import between_queries, cut_shares, span_queries
from gpuboost.data.columns import as_array
from gpuboost.data.labels import read_labels
from gpuboost.data.parts import Parts

Table = dict[str, Any]  # X, and the arguments of `Dataset` that describe its rows
Share = dict[str, list[Any]]  # the pieces of each, for one worker
Gather = Callable[[list[Future[Any]]], list[Any]]

_SPOKEN = {"label": "y", "weight": "sample_weight"}


class _Column(NamedTuple):
    parts: list[Any]  # futures, or one value in the client's memory
    starts: Array  # int64 [part + 1]

    def overlaps(self, first: int, end: int) -> Iterator[tuple[Any, int, int, int]]:
        """Each part with its length and its rows in a range; or else no rows of a full part."""
        if first == end:
            place = int(np.argmax(np.diff(self.starts)))
            yield self.parts[place], int(np.diff(self.starts)[place]), 0, 0
        for part, (start, stop) in zip(self.parts, itertools.pairwise(self.starts), strict=True):
            if max(first, start) < min(end, stop):
                yield part, stop - start, max(first, start) - start, min(end, stop) - start


def place(
    client: Client, tables: dict[str | None, Table], workers: list[str], gather: Gather
) -> dict[str, list[Share]]:
    """Each table's share for each worker that takes part, in order of rank.

    The first table, without a name, is the training set. `gather` waits for futures.
    """
    lazy = {
        (title, name): by_rows(value, _SPOKEN.get(name, name))
        for title, table in tables.items()
        for name, value in table.items()
        if dask.is_dask_collection(value) and name != "group"
    }
    loaded = dict(zip(lazy, load(client, list(lazy.values()), workers), strict=True))
    shares: dict[str, list[Share]] = {}
    for title, table in tables.items():
        with in_evaluation_set(title):
            own = {name: parts for (whose, name), parts in loaded.items() if whose == title}
            columns = _measure(client, table, own, gather)
            bounds = _cut(client, columns, len(shares or workers), gather)
        if not shares:
            bounds = np.unique(bounds)  # a worker without training rows stays out
            shares = {worker: [] for worker in _match(client, columns["X"], bounds, workers)}
        constants = {k: [v] for k, v in table.items() if k not in columns and k != "group"}
        for worker, (first, end) in zip(shares, itertools.pairwise(bounds), strict=True):
            pieces = {k: _take(client, v, first, end, worker) for k, v in columns.items()}
            shares[worker].append(constants | pieces)
    return shares


def open_share(share: Share, collective: Collective) -> Table:
    """On a worker: the arguments for its `Dataset`."""
    joined = {name: _join(pieces) for name, pieces in share.items() if name != "X"}
    return joined | {"X": Parts(share["X"], collective)}


def _join(pieces: list[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if hasattr(pieces[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(pieces, ignore_index=True)
    widest = max(pieces, key=lambda piece: getattr(piece, "__array_priority__", 0))
    return concatenate_lookup.dispatch(type(widest))(pieces)


def _length(part: Any) -> int:
    return len(part) if isinstance(part, list | tuple) else int(part.shape[0])


def _rows(part: Any, first: int, end: int) -> Any:
    return getattr(part, "iloc", part)[first:end]


def _measure(
    client: Client, table: Table, loaded: dict[str, list[Future[Any]]], gather: Gather
) -> dict[str, _Column]:
    """The arguments that have a value for each row."""
    lengths = {name: client.map(_length, parts) for name, parts in loaded.items()}
    columns = {k: _Column(v, starts_of(gather(lengths[k]))) for k, v in loaded.items()}
    for name, value in table.items():
        if name not in loaded and name != "group" and value is not None:
            if hasattr(value, "tocsr"):
                value = value.tocsr()
            elif not isinstance(value, list | tuple) and not hasattr(value, "shape"):
                value = as_array(value)
            if getattr(value, "shape", True):  # a single value goes to all workers
                columns[name] = _Column([value], np.array([0, _length(value)]))
    if "X" not in columns:
        raise TypeError(f"X must be an array or a data frame, not {type(table['X']).__name__}")
    if not columns.keys() & {"label", "label_lower_bound"}:
        raise ValueError(
            f"y must have a value for each row, but the target y is {table['label']!r}"
        )
    if not (n_rows := int(columns["X"].starts[-1])):
        raise ValueError("X has 0 rows, but at least 1 is required")
    if table.get("group") is not None:
        (group,) = dask.compute(table["group"], scheduler=client, traverse=False)
        queries = read_labels(n_rows, np.zeros(n_rows), qid=table.get("qid"), group=group).qid
        columns["qid"] = _Column([queries], np.array([0, n_rows]))
    for name, column in columns.items():
        if column.starts[-1] != n_rows:
            raise ValueError(
                f"{_SPOKEN.get(name, name)} has {column.starts[-1]:,} rows, but X has {n_rows:,}. "
                "On Dask it needs a value for each row"
            )
    return columns


def _cut(client: Client, columns: dict[str, _Column], n_shares: int, gather: Gather) -> Array:
    allowed = None
    if "qid" in columns and n_shares > 1:
        parts, starts = columns["qid"]
        if isinstance(parts[0], Future):
            spans = gather(client.map(span_queries, parts))
        else:  # its partitions count as those of X
            starts = columns["X"].starts
            spans = [span_queries(_rows(parts[0], *ends)) for ends in itertools.pairwise(starts)]
        allowed = between_queries(spans, starts, n_shares)
    return cut_shares(columns["X"].starts, allowed, n_shares)


def _match(client: Client, X: _Column, bounds: Array, workers: list[str]) -> list[str]:
    """A worker for each share, such that the most rows stay where they are."""
    homes = client.who_has(X.parts) if isinstance(X.parts[0], Future) else {}
    kept = np.zeros((len(bounds) - 1, len(workers)))
    for rank, ends in enumerate(itertools.pairwise(bounds)):
        for part, _, first, end in X.overlaps(*ends) if homes else ():
            kept[rank] += np.isin(workers, homes.get(part.key, ())) * (end - first)
    _, chosen = scipy.optimize.linear_sum_assignment(kept, maximize=True)
    return [workers[index] for index in chosen]


def _take(client: Client, column: _Column, first: int, end: int, worker: str) -> list[Any]:
    """A partition is cut where it lies. Dask then moves the pieces to the task that needs them."""
    pieces = []
    for part, length, start, stop in column.overlaps(first, end):
        if not isinstance(part, Future):
            pieces += client.scatter([_rows(part, start, stop)], [worker], hash=False)
        else:
            is_whole = stop - start == length
            pieces.append(part if is_whole else client.submit(_rows, part, int(start), int(stop)))
    return pieces
