"""Rows grouped by query, and the step that ranks each query by margin.

A *place* is an index into the grouped rows. Once they are ranked, a place less the start of its
query is a rank.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuboost.arrays import Array, starts_of
from gpuboost.collective import Collective
from gpuboost.data.agreement import together
from gpuboost.data.labels import Labels, refuse_rows
from gpuboost.formulas.elementary import log, sort_key
from gpuboost.formulas.machine import Machine, Memory
from gpuboost.formulas.primitives import formula
from gpuboost.formulas.stages import FloatGrid, Ints
from gpuboost.sums import global_sum


class _Keys(NamedTuple):
    margins: FloatGrid
    rows: Ints
    keys: Ints


@formula
def key_by_query(data: _Keys, _: int, place: int) -> None:
    data.keys[place] = -sort_key(data.margins[0, data.rows[place]])


def check_queries(labels: Labels) -> Array:
    """Return each row's query. Raises unless there are queries, each with one weight."""
    if labels.qid is None:
        raise ValueError("ranking needs qid or group, to say which rows form a query")
    if (weights := labels.row_weight) is not None:
        heaviest = np.zeros(labels.qid.max(initial=-1) + 1)
        np.maximum.at(heaviest, labels.qid, weights)
        refuse_rows(
            weights != heaviest[labels.qid],
            "ranking weighs whole queries, but sample_weight differs within the query",
        )
    return labels.qid


class Queries:
    """This process's queries, none of which has rows in another."""

    def __init__(self, labels: Labels, collective: Collective) -> None:
        qid = together(lambda: check_queries(labels), collective, len(labels))
        self.rows = np.argsort(qid, kind="stable")  # [place]
        self.owners = qid[self.rows]  # [place]: its query
        self.labels: Array = labels.label[self.rows]  # [place]
        self.sizes = np.bincount(qid)
        self.count = sum(collective.gather(len(self.sizes)))  # in all processes
        self.starts = starts_of(self.sizes)
        self.ranks = np.arange(len(self.rows)) - self.starts[self.owners]  # [place]
        self.weights = np.ones(len(self.sizes))  # [query], with a mean of 1
        if (given := labels.row_weight) is not None:
            weights = given[self.rows[self.starts[:-1]]]
            weights = weights / max(collective.gather(weights.max(initial=0)))
            self.weights = weights * (self.count / global_sum(weights, collective))

    def total(self, values: Array) -> Array:
        """Each query's sum of a value for each place, added in order."""
        return np.asarray(np.bincount(self.owners, values), np.float64)

    def discounts(self) -> Array:
        """1 / log2(rank + 2) at each place."""
        ranks: Any = np.arange(self.sizes.max(initial=0)) + 2.0
        table: Array = np.asarray(log(2.0) / log(ranks))
        return np.asarray(table[self.ranks])

    def gains(self, top: int, *, exponential: bool) -> Array:
        """Each place's gain, as a share of the best DCG that the query's `top` ranks can have."""
        gains = np.ldexp(1.0, self.labels.astype(np.int32)) - 1.0 if exponential else self.labels
        best_first = gains[np.lexsort((-gains, self.owners))]
        ideal = self.total(best_first * self.discounts() * (self.ranks < top))
        return np.asarray(gains / np.where(ideal > 0, ideal, 1.0)[self.owners])

    def rank(self, machine: Machine, margins: Memory, rows: Memory) -> Memory:
        """Append the ranking, best first and ties by row. Returns where each place's row was."""
        keys = machine.zeros(self.rows.shape, np.int64)
        machine.each(key_by_query, _Keys(margins, rows, keys), (1, len(self.rows)))
        return machine.sort(keys, self.starts, stable=True).origins
