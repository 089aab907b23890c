"""Compute the partitions of Dask collections, each on the worker that is likely to train on it."""

from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
from dask.base import collections_to_expr
from dask.core import flatten, get_dependencies
from distributed import Client, Future


def is_frame(value: Any) -> bool:
    """Whether this is a Dask data frame, series or index."""
    return dask.is_dask_collection(value) and hasattr(type(value), "map_partitions")


def by_rows(value: Any, name: str) -> Any:
    """A Dask collection whose partitions are whole rows."""
    if is_frame(value):
        return value
    if not isinstance(value, da.Array) or value.ndim not in (1, 2):
        raise TypeError(
            f"{name} must be a Dask data frame or series, or an array of one or two dimensions, "
            f"not {value!r}"
        )
    return value.rechunk({1: -1}) if value.ndim == 2 and value.numblocks[1] > 1 else value


def load(client: Client, collections: list[Any], workers: list[str]) -> list[list[Future[Any]]]:
    """Start computing, and return each collection's partitions.

    Frames are optimised together. Apart, X and y would each get their own shuffle, with its own
    order of the rows.
    """
    graph: dict[Any, Any] = {}
    keys: list[list[Any]] = [[] for _ in collections]
    for kind in (True, False):
        if places := [i for i, value in enumerate(collections) if is_frame(value) == kind]:
            expression = collections_to_expr([collections[i] for i in places]).optimize()
            graph.update(expression.__dask_graph__())
            found = expression.__dask_keys__()
            for place, own in zip(places, found if len(places) > 1 else [found], strict=True):
                keys[place] = list(flatten(own))
    if not keys:
        return []
    pins = _pin(graph, keys, workers)
    with dask.annotate(workers=pins, allow_other_workers=lambda key: bool(pins(key))):
        futures: list[list[Future[Any]]] = client.get(graph, keys, sync=False)
    return futures


def _pin(graph: dict[Any, Any], keys: list[list[Any]], workers: list[str]) -> Callable[[Any], Any]:
    """Where the first tasks of each run of partitions should go. Later tasks follow their input."""
    needs = {key: get_dependencies(graph, key) for key in graph}
    owners: dict[Any, str | None] = {}  # None if several workers need it
    stack: list[tuple[Any, str | None]] = [
        (key, workers[(2 * i + 1) * len(workers) // (2 * len(own))])
        for own in keys
        for i, key in enumerate(own)
    ]
    while stack:
        key, worker = stack.pop()
        if key not in owners or owners[key] not in (worker, None):
            owners[key] = None if key in owners else worker
            stack += [(other, owners[key]) for other in needs.get(key, ())]
    pins = {
        key: [worker]
        for key, worker in owners.items()
        if worker and not any(owners[other] or needs.get(other) for other in needs.get(key, ()))
    }
    return lambda key: pins.get(key, [])
