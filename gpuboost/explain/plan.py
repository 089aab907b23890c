"""All of TreeSHAP that depends on no row. It also fixes the order of every sum.

A *sweep* walks one tree for a few points of its quadrature rule. An output's sweeps are divided
into *sections*, each summed from 0, and the sections are added in order. That lets a GPU work on
them at once and still get the CPU's bits.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.arrays import Array, starts_of
from gpuboost.explain.quadrature import gauss_legendre
from gpuboost.explain.walk import Walk, walk_forest
from gpuboost.formulas.records import Int32, Record
from gpuboost.model.forest import Forest

WIDTHS = (2, 3, 4)  # the points of a sweep
_MAX_SECTIONS = 32
_MOVES_PER_SLOT = 16  # the fewest in a section, to pay for adding up its sums


class Sweep(Record):
    offset: int  # plus a split's number, this is the split's row of `points`
    first_move: Int32
    end_move: Int32


class Point(Record):
    """See gpuboost/explain/formulas.py."""

    known: float
    slope: float


class Plan(NamedTuple):
    used: Array  # int32 [column]: the features that the forest splits on
    splits: Array  # Split [split]
    moves: Array  # int32 [move]
    sets: Array  # uint32 [word]
    sweeps: Array  # Sweep [sweep], by output
    output_starts: Array  # int64 [output + 1]: first sweeps
    weights: Array  # float64 [sweep, point]
    points: Array  # Point [split of a sweep, point]
    means: Array  # float64 [output]: what the trees add to the bias
    n_levels: int  # of splits
    n_moves: int  # of all sweeps

    def count_slots(self, interactions: bool) -> int:
        """A row's sums: one for each column, or one for each pair (i, j) with j <= i."""
        n = len(self.used)
        return n * (n + 1) // 2 if interactions else n

    def sections(self, interactions: bool) -> Array:
        """int32 [output, section + 1]: first sweeps."""
        moves_per_slot = self.n_moves // max(len(self.means) * self.count_slots(interactions), 1)
        n_sections = min(max(moves_per_slot // _MOVES_PER_SLOT, 1), _MAX_SECTIONS)
        starts = self.output_starts[:, None]
        parts = (starts[1:] - starts[:-1]) * np.arange(n_sections + 1) // n_sections
        return np.asarray(starts[:-1] + parts, np.int32)

    def row_work(self, interactions: bool) -> int:
        """Roughly the nanoseconds that one core spends on a row."""
        return self.n_moves * (1 + interactions * self.n_levels // 2) + 1


def make_plan(forest: Forest) -> Plan:
    used = np.unique(forest.nodes["feature"][~forest.is_leaf])
    walk = walk_forest(forest, used)
    needed = (walk.n_features + 1) // 2
    most = int(needed.max(initial=1))
    width = min(WIDTHS, key=lambda width: (-(-most // width), width))
    counts = -(-needed // width)  # each tree's sweeps

    by_output = np.arange(len(counts)).reshape(-1, len(walk.means)).T
    order = by_output.reshape(-1)
    trees = np.repeat(order, counts[order])
    rules = [gauss_legendre(int(count) * width) for count in counts[order] if count]
    ts, weights = (
        np.concatenate([np.empty(0), *(rule[part] for rule in rules)]).reshape(-1, width)
        for part in (0, 1)
    )
    sweeps, points = _tabulate(walk, trees, ts)
    return Plan(
        used,
        walk.splits,
        walk.moves,
        forest.sets.copy(),
        sweeps,
        starts_of(counts[by_output].sum(axis=1)),
        weights,
        points,
        walk.means,
        n_levels=int(walk.splits["level"].max(initial=0)) + 1,
        n_moves=int(counts @ np.diff(walk.move_starts)),
    )


def _tabulate(walk: Walk, trees: Array, ts: Array) -> tuple[Array, Array]:
    """The sweeps of these trees at the points `ts` [sweep, point], and their splits' `Point`s."""
    sweeps, sizes = Sweep.zeros(len(trees)), np.diff(walk.split_starts)[trees]
    sweeps["offset"] = starts_of(sizes)[:-1] - walk.split_starts[trees]
    sweeps["first_move"], sweeps["end_move"] = walk.move_starts[trees], walk.move_starts[trees + 1]
    shares = walk.paths["own_share"][np.arange(sizes.sum()) - np.repeat(sweeps["offset"], sizes)]
    points = Point.zeros(len(shares), ts.shape[1])
    for column, sweep_ts in zip(points.T, ts.T, strict=True):
        t = np.repeat(sweep_ts, sizes)
        evidence = t + (1 - t) * shares  # Bayes's rule: the path was followed, or else drawn
        column["known"], column["slope"] = t / evidence, shares / (evidence * evidence)
    return sweeps, points
