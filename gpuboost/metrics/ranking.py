"""NDCG and mean average precision: weighted means over queries, with ties broken by row."""

from typing import NamedTuple

import numpy as np

from gpuboost.arrays import Array
from gpuboost.formulas.machine import Machine
from gpuboost.formulas.primitives import formula
from gpuboost.formulas.scan import accumulate
from gpuboost.formulas.stages import FloatGrid, Floats, Ints
from gpuboost.metrics.base import Finish, Metric
from gpuboost.objectives import Objective
from gpuboost.objectives.point import Targets
from gpuboost.objectives.queries import Queries, check_queries
from gpuboost.objectives.ranking import check_grades, check_relevance
from gpuboost.objectives.sample import Sample
from gpuboost.sums import global_sum


class _Gains(NamedTuple):
    origins: Ints
    gains: Floats  # [place before ranking]
    worths: Floats  # [place]
    values: FloatGrid


class _Precisions(NamedTuple):
    hits: FloatGrid  # the running count of relevant rows, over all queries
    earlier: Floats  # [place]: the relevant rows of the queries before its own
    values: FloatGrid


@formula
def store_gains(data: _Gains, _: int, place: int) -> None:
    data.values[0, place] = data.gains[data.origins[place]] * data.worths[place]


@formula
def multiply_by_hits(data: _Precisions, _: int, place: int) -> None:
    data.values[0, place] = data.values[0, place] * (data.hits[0, place] - data.earlier[place])


class _ByQuery(Metric):
    """As in XGBoost, a query with no relevant row scores 1, or 0 if the name ends in a minus."""

    higher_is_better = True
    distributes = True

    def __init__(self, name: str, objective: Objective, top: int, exponential: bool) -> None:
        super().__init__(name, objective)
        if objective.n_outputs > 1:
            raise ValueError(f"{name} needs one output, but there are {objective.n_outputs}")
        self._top, self._exponential = top, exponential

    def _rank(
        self, machine: Machine, queries: Queries, targets: Targets, gains: Array, worths: Array
    ) -> _Gains:
        origins = queries.rank(machine, targets.margins, machine.constant(queries.rows))
        worths = worths * queries.weights[queries.owners] * (queries.ranks < self._top)
        data = _Gains(origins, machine.constant(gains), machine.constant(worths), targets.values)
        machine.each(store_gains, data, targets.values.shape)
        return data

    def _finish(self, sample: Sample) -> Finish:
        queries = sample.queries
        free = (queries.total(queries.labels) == 0) & (not self.name.endswith("-"))
        offset = global_sum(queries.weights * free, sample.collective)
        return lambda sums: (sums[0] + offset) / queries.count


class Ndcg(_ByQuery):
    def check(self, sample: Sample) -> None:
        check_queries(sample.labels)
        check_grades(self.name, sample.labels.label, exponential=self._exponential)

    def plan(self, machine: Machine, sample: Sample, targets: Targets) -> Finish:
        queries = sample.queries
        gains = queries.gains(self._top, exponential=self._exponential)
        self._rank(machine, queries, targets, gains, queries.discounts())
        return self._finish(sample)


class MeanAveragePrecision(_ByQuery):
    def check(self, sample: Sample) -> None:
        check_queries(sample.labels)
        check_relevance(self.name, sample.labels.label)

    def plan(self, machine: Machine, sample: Sample, targets: Targets) -> Finish:
        queries, shape = sample.queries, targets.values.shape
        relevant = queries.total(queries.labels)
        worths = 1.0 / (np.clip(relevant, 1, self._top)[queries.owners] * (queries.ranks + 1))
        data = self._rank(machine, queries, targets, queries.labels, worths)
        hits, ones = machine.zeros(shape), machine.constant(np.ones(sample.n_rows))
        machine.each(store_gains, data._replace(worths=ones, values=hits), shape)
        accumulate(machine, hits)
        earlier = machine.constant((np.cumsum(relevant) - relevant)[queries.owners])
        machine.each(multiply_by_hits, _Precisions(hits, earlier, targets.values), shape)
        return self._finish(sample)
