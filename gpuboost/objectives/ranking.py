"""Learning to rank by LambdaMART, with XGBoost's top-k pairs and its normalisations."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpuboost.arrays import Array
from gpuboost.formulas.elementary import exp, log1p
from gpuboost.formulas.machine import Machine, Memory
from gpuboost.formulas.primitives import formula, maximum, to_float, where
from gpuboost.formulas.scan import accumulate
from gpuboost.formulas.stages import FloatGrid, Floats, Ints
from gpuboost.objectives.base import Objective, refuse_labels, with_storage
from gpuboost.objectives.lambdas import PULL_BITS, Pairs
from gpuboost.objectives.point import Targets
from gpuboost.objectives.queries import Queries
from gpuboost.objectives.sample import Sample

DEFAULT_TOP = 32
MAX_EXPONENTIAL_GRADE = 31
_LN2 = 0.6931471805599453


def check_grades(name: str, labels: Array, *, exponential: bool) -> None:
    refuse_labels(name, labels, labels < 0, "at least 0")
    if exponential:
        wrong = (labels > MAX_EXPONENTIAL_GRADE) | (labels != np.floor(labels))
        expected = f"whole numbers up to {MAX_EXPONENTIAL_GRADE} unless ndcg_exp_gain is False"
        refuse_labels(name, labels, wrong, expected)


def check_relevance(name: str, labels: Array) -> None:
    refuse_labels(name, labels, (labels != 0) & (labels != 1), "0 or 1")


class _Ranked(NamedTuple):
    targets: FloatGrid  # the margins, [0, row]
    rows: Ints  # [place before ranking]
    grades: Floats  # [place before ranking]
    origins: Ints
    owners: Ints
    starts: Ints
    margins: Floats
    odds: Floats
    gains: Floats
    g_sums: Ints
    h_sums: Ints


@formula
def gather_ranked(data: _Ranked, _: int, place: int) -> None:
    origin = data.origins[place]
    margin = data.targets[0, data.rows[origin]]
    best = data.targets[0, data.rows[data.origins[data.starts[data.owners[place]]]]]
    data.margins[place] = margin
    data.odds[place] = margin - best
    data.gains[place] = data.grades[origin]


@formula
def start_pairs(data: _Ranked, _: int, place: int) -> None:
    """The part of a place's set-up that gathers nothing, and so vectorises."""
    data.odds[place] = exp(maximum(data.odds[place], -600.0))
    data.g_sums[place] = 0
    data.h_sums[place] = 0


class _Finish(NamedTuple):
    totals: Ints
    units: Floats
    weights: Floats
    factors: Floats  # [query]: from its integer sums to gradients
    rows: Ints
    origins: Ints
    owners: Ints
    g_sums: Ints
    h_sums: Ints
    gradients: FloatGrid
    hessians: FloatGrid


@formula
def damp_query(data: _Finish, _: int, query: int) -> None:
    """Scale a query's total pull t down to log2(1 + t), and clear it for the next round."""
    total = 2.0 * to_float(data.totals[query]) / data.units[query]
    damping = where(total > 0.0, log1p(total) / (maximum(total, 1e-300) * _LN2), 1.0)
    data.factors[query] = damping * data.weights[query] / data.units[query]
    data.totals[query] = 0


@formula
def scatter_ranked(data: _Finish, _: int, place: int) -> None:
    row, factor = data.rows[data.origins[place]], data.factors[data.owners[place]]
    data.gradients[0, row] = to_float(data.g_sums[place]) * factor
    data.hessians[0, row] = to_float(data.h_sums[place]) * factor


class PairwiseRanking(Objective):
    name = "rank:pairwise"
    metric = "ndcg"
    parameters: ClassVar[tuple[str, ...]] = ("lambdarank_num_pair_per_sample",)
    kind = "ranking"
    margin_unit = 1.0
    stored = True
    multi_output = False

    def __init__(self, params: Any, n_columns: int = 1) -> None:
        super().__init__(params, n_columns)
        self.top: int = params.lambdarank_num_pair_per_sample or DEFAULT_TOP
        self.exponential = params.ndcg_exp_gain is None or bool(params.ndcg_exp_gain)

    def default_metric(self) -> str:
        return f"{self.metric}@{self.top}"

    def check_training(self, sample: Sample) -> None:
        if max(sample.collective.gather(sample.queries.sizes.max(initial=0))) < 2:
            raise ValueError(f"{self.name} compares rows within a query, but each has one row")

    def _grades(self, queries: Queries) -> Array:
        return np.unique(queries.labels, return_inverse=True)[1].astype(np.float64)

    def _worths(self, machine: Machine, sample: Sample, ranked: _Ranked) -> tuple[Memory, Memory]:
        """`Pairs.above` and `Pairs.below`."""
        return machine.constant(np.ones(sample.n_rows)), machine.zeros((sample.n_rows,))

    def plan(self, machine: Machine, sample: Sample, targets: Targets) -> Targets:
        queries, places = sample.queries, (1, sample.n_rows)
        targets = with_storage(machine, targets)
        rows, owners, starts = map(machine.constant, (queries.rows, queries.owners, queries.starts))
        origins = queries.rank(machine, targets.margins, rows)
        margins, odds, gains = (machine.zeros(places[1:]) for _ in range(3))
        sums = [machine.zeros(places[1:], np.int64) for _ in range(2)]
        grades = machine.constant(self._grades(queries))
        ranked = _Ranked(
            targets.margins, rows, grades, origins, owners, starts, margins, odds, gains, *sums
        )
        machine.each(gather_ranked, ranked, places)
        machine.each(start_pairs, ranked, places)

        # A pull must fit `nearest_int`, and all those of a query an int64.
        pair_bits = np.frexp(queries.sizes * np.minimum(queries.sizes, self.top))[1]
        units = machine.constant(np.ldexp(1.0, np.minimum(62 - pair_bits, 50) - PULL_BITS))
        totals = machine.zeros(queries.sizes.shape, np.int64)
        above, below = self._worths(machine, sample, ranked)
        g_sums, h_sums = sums
        pairs = Pairs(
            margins,
            odds,
            gains,
            above,
            below,
            g_sums,
            h_sums,
            totals,
            units,
            starts,
            owners,
            self.top,
        )
        machine.add_pairs(pairs, queries.starts)

        weights, factors = machine.constant(queries.weights), machine.zeros(queries.sizes.shape)
        finish = _Finish(
            totals,
            units,
            weights,
            factors,
            rows,
            origins,
            owners,
            g_sums,
            h_sums,
            targets.values,
            targets.hessians,
        )
        machine.each(damp_query, finish, (1, len(queries.sizes)))
        machine.each(scatter_ranked, finish, places)
        return targets


class NdcgRanking(PairwiseRanking):
    name = "rank:ndcg"
    parameters = ("lambdarank_num_pair_per_sample", "ndcg_exp_gain")

    def check_labels(self, labels: Array) -> None:
        check_grades(self.name, labels, exponential=self.exponential)

    def _grades(self, queries: Queries) -> Array:
        return queries.gains(self.top, exponential=self.exponential)

    def _worths(self, machine: Machine, sample: Sample, ranked: _Ranked) -> tuple[Memory, Memory]:
        discounts = machine.constant(sample.queries.discounts())
        return discounts, discounts


class _Hits(NamedTuple):
    gains: Floats
    inverses: Floats  # [place]: 1 / (rank + 1)
    owners: Ints
    starts: Ints
    running: FloatGrid  # [(relevant rows, their sum of 1 / (rank + 1)), place], over all queries
    above: Floats
    below: Floats


@formula
def mark_hits(data: _Hits, _: int, place: int) -> None:
    data.running[0, place] = data.gains[place]
    data.running[1, place] = data.gains[place] * data.inverses[place]


@formula
def value_hits(data: _Hits, _: int, place: int) -> None:
    """A relevant row that moves gets another precision, and changes that of each one it passes."""
    query, hit = data.owners[place], data.gains[place]
    first, last = data.starts[query], data.starts[query + 1] - 1
    earlier = data.running[0, first] - data.gains[first]
    hits, n_relevant = data.running[0, place] - earlier, data.running[0, last] - earlier
    passed = data.running[1, place] - data.running[1, first]
    position, share = to_float(place - first + 1), 1.0 / maximum(n_relevant, 1.0)
    data.above[place] = ((hits + 1.0 - hit) / position - passed) * share
    data.below[place] = ((hits + hit) / position - passed) * share


class MapRanking(PairwiseRanking):
    name = "rank:map"
    metric = "map"

    def check_labels(self, labels: Array) -> None:
        check_relevance(self.name, labels)

    def _grades(self, queries: Queries) -> Array:
        return queries.labels

    def _worths(self, machine: Machine, sample: Sample, ranked: _Ranked) -> tuple[Memory, Memory]:
        # Whole numbers of 1 / unit add up exactly, whichever queries come before.
        n_rows, unit = sample.n_rows, float(1 << sample.sum_bits - 9)
        inverses = machine.constant(np.rint(unit / (sample.queries.ranks + 1)) / unit)
        running, above, below = map(machine.zeros, ((2, n_rows), (n_rows,), (n_rows,)))
        hits = _Hits(ranked.gains, inverses, ranked.owners, ranked.starts, running, above, below)
        machine.each(mark_hits, hits, (1, n_rows))
        accumulate(machine, running)
        machine.each(value_hits, hits, (1, n_rows))
        return above, below
