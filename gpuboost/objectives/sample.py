"""The labels and weights of one table, with the statistics that depend on all of its rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.collective import Collective, locate_rows
from gpuboost.data.agreement import together
from gpuboost.data.labels import Labels, check_any_weight
from gpuboost.objectives.queries import Queries
from gpuboost.sums import global_quantiles, global_sum, sum_bits


class Sample:
    def __init__(self, labels: Labels, collective: Collective, dataset: Any = None) -> None:
        self.labels, self.collective, self.dataset = labels, collective, dataset
        self.n_rows = len(labels)
        self._queries: Queries | None = None
        self.columns = np.ascontiguousarray(labels.label.reshape(-1, labels.n_columns).T)
        total_rows = locate_rows(self.n_rows, collective)[1]
        self.sum_bits = sum_bits(total_rows)
        self.weights, self.total_weight = np.empty(0), float(total_rows)  # empty if all are 1
        if (weights := labels.row_weight) is not None:
            check_any_weight(any(collective.gather(bool(weights.any()))), total_rows)
            self.weights, self.total_weight = (
                lift_weights(weights, collective)
                if labels.lifts_weights
                else (weights, global_sum(weights, collective))
            )

    @property
    def all_weights(self) -> Array:
        return self.weights if len(self.weights) else np.ones(self.n_rows)

    @property
    def queries(self) -> Queries:
        # This waits for other workers, and Python 3.11's cached_property has one lock for all fits.
        self._queries = self._queries or Queries(self.labels, self.collective)
        return self._queries

    def check(self, check: Callable[["Sample"], None]) -> None:
        """Run a check of each process's rows, and raise in all if it fails in any."""
        together(lambda: check(self), self.collective, self.n_rows)

    def mean(self, values: Array) -> float:
        """The weighted mean, over all processes, of a value for each row."""
        weighted = values * self.weights if len(self.weights) else np.asarray(values, np.float64)
        return global_sum(weighted, self.collective) / self.total_weight

    def quantiles(self, values: Array, alphas: tuple[float, ...]) -> list[float]:
        return global_quantiles(values, self.all_weights, alphas, self.collective)


def lift_weights(weights: Array, collective: Collective) -> tuple[Array, float]:
    """Raise the mean of the positive weights to 1 if it is lower. Returns them and their sum.

    Weights that sum to 1 would otherwise stay below `min_child_weight`, and nothing would split.
    """
    total = global_sum(weights, collective)
    positive = sum(collective.gather(int(np.count_nonzero(weights))))
    if total >= positive:
        return weights, total
    relative = weights / max(collective.gather(weights.max(initial=0)))  # equal ones become 1
    lifted = relative * (positive / global_sum(relative, collective))
    return lifted, global_sum(lifted, collective)
