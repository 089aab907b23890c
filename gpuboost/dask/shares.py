"""Where a table is cut, so that each worker gets consecutive rows, and whole queries."""

from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.data.columns import as_array
from gpuboost.data.labels import as_column
from gpuboost.data.values import is_missing

_SLACK = 0.05  # the part of a share by which a cut may move, to leave a partition whole


def span_queries(qid: Any) -> dict[Any, tuple[int, int]]:
    """The first and the last row of each query in one partition. Training refuses missing ids."""
    ids = as_column(as_array(qid), "qid")
    if not len(ids):
        return {}
    if ids.dtype.kind == "O":
        ids = np.where(list(map(is_missing, ids)), np.array(None), ids)
    starts = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))
    ends = np.append(starts[1:], len(ids)) - 1
    spans: dict[Any, tuple[int, int]] = {}
    for query, first, last in zip(
        ids[starts].tolist(), starts.tolist(), ends.tolist(), strict=True
    ):
        spans[query] = spans.get(query, (first,))[0], last
    return spans


def between_queries(parts: list[dict[Any, tuple[int, int]]], starts: Array, n_shares: int) -> Array:
    """The rows before which a cut would divide no query, and the end.

    `parts` are the `span_queries` of partitions that begin at `starts`.
    """
    spans: dict[Any, tuple[int, int]] = {}
    for part, start in zip(parts, starts.tolist(), strict=False):
        for query, (first, last) in part.items():
            spans[query] = spans.get(query, (start + first,))[0], start + last
    firsts, lasts = np.array(list(spans.values())).T
    ends = np.append(firsts[1:], starts[-1])
    is_free = np.maximum.accumulate(lasts) < ends
    cuts, n_queries = np.append(0, ends[is_free]), np.diff(np.flatnonzero(is_free), prepend=-1)
    longest = max(starts[-1] / n_shares, np.diff(starts).max())
    if (is_tangled := (np.diff(cuts) > longest) & (n_queries > 1)).any():
        first, end = cuts[np.argmax(is_tangled) :][:2]
        raise ValueError(
            f"ranking needs each query on one worker, but the values of qid are mixed across the "
            f"partitions of rows {first:,} to {end - 1:,}. Sort or shuffle the frame by qid first"
        )
    return cuts


def cut_shares(starts: Array, allowed: Array | None, n_shares: int) -> Array:
    """The bounds of even shares, which may be empty. `starts` are those of X's partitions."""
    total = int(starts[-1])
    bounds = np.arange(n_shares + 1) * total // n_shares
    nearest = _nearest(starts, bounds)
    bounds = np.where(np.abs(nearest - bounds) <= _SLACK * total / n_shares, nearest, bounds)
    return bounds if allowed is None else _nearest(allowed, bounds)


def _nearest(choices: Array, wanted: Array) -> Array:
    return np.asarray(choices[np.searchsorted(choices[1:] + choices[:-1], 2 * wanted)])
