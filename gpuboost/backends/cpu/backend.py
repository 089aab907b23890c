"""The CPU back end: it hands each operation's loop to the thread pool."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cpu import binning, choose, gradients, memory
from gpuboost.backends.cpu.histogram import build_histograms
from gpuboost.backends.cpu.partition import add_leaves, partition_rows
from gpuboost.backends.cpu.plan import plan_histograms
from gpuboost.backends.cpu.row_major import RowMajor
from gpuboost.backends.cpu.scoring import CpuScorer
from gpuboost.backends.cpu.split import search_splits
from gpuboost.backends.cpu.state import (
    ALL_NODES,
    BUILT_ROWS,
    DEPTH,
    END_JOB,
    FIRST_JOB,
    JOBS,
    LEVEL_NODES,
    PIECES,
    SEARCHES,
    STEP,
    Candidates,
    Columns,
    Rules,
    Scratch,
    Segments,
    Trees,
)
from gpuboost.backends.protocol import Problem, Step, Table
from gpuboost.calls import Call
from gpuboost.collective import Collective
from gpuboost.data.layout import arrange
from gpuboost.threads import Pool
from gpuboost.tree.capacity import divide_jobs
from gpuboost.tree.quantisation import PROBES
from gpuboost.tree.records import Candidate, Level, Node, Scale

# Rough nanoseconds, for sharing work among threads.
_CELL_WORK, _BIN_WORK = 0.35, 0.4


class _Table(NamedTuple):
    columns: Columns
    segments: Segments
    margins: Array  # float64 [output, row]


def _copier(array: Array) -> Callable[[int], Array]:
    """Gives copies of an array's first rows. NumPy's own go through records field by field."""
    memory, dtype, (_, *shape) = array.reshape(-1).view(np.uint8).data, array.dtype, array.shape
    size = array[:1].nbytes
    return lambda count: np.ndarray((count, *shape), dtype, bytearray(memory[: count * size]))


class CpuBackend:
    name = "cpu"
    rounds_per_collect = 1

    def __init__(self, problem: Problem, pool: Pool, collective: Collective) -> None:
        self._problem, self._pool, self._settings = problem, pool, problem.settings
        self._distributed = collective.size > 1
        layout = arrange(
            problem.cuts,
            problem.tables[0].features,
            problem.row_entries,
            memory.RAGGED_TABLE_BINS,
            True,
        )
        self._layout = layout
        self._tables = [self._bin(table, table is problem.tables[0]) for table in problem.tables]
        columns, segments, margins = self._tables[0]
        self._ranks = np.zeros(len(problem.directions), np.int32)
        self._row_major = RowMajor(problem, layout, columns, self._ranks, pool)
        n_groups = len(self._row_major.places.starts) - 1
        self._limits, self._work, self._histograms = memory.make_histograms(
            problem, layout, n_groups, len(segments.bounds), pool.n_threads, self._distributed
        )
        self._counts = self._work.counts.data  # quicker to index

        # Several steps of a round must all see the margins from before it.
        self._round_margins = margins.copy() if problem.steps_per_round > 1 else margins
        others = (table.margins for table in self._tables[1:])
        self.scorer = CpuScorer(problem.task, [self._round_margins, *others], pool, collective)
        self._make_tables(n_groups)
        self._bind_loops()
        self._is_rated = False
        self._finished: list[Step] = []

    def _bin(self, table: Table, is_training: bool) -> _Table:
        problem, n_rows = self._problem, len(table.features)
        margins = table.margins
        if margins is None:
            margins = np.repeat(problem.base_margin[:, None], n_rows, axis=1)
        threads = self._pool.threads_for(margins.size * max(problem.row_entries, 8))
        return _Table(
            binning.bin_table(table.features, problem.cuts, self._layout, self._pool),
            memory.make_segments(n_rows, problem.capacity, threads, is_training=is_training),
            margins,
        )

    def _make_tables(self, n_groups: int) -> None:
        problem, capacity = self._problem, self._problem.capacity
        n_words, shape = int(self._settings["set_words"]), (n_groups, capacity.widest_search)
        self._trees = Trees(
            Node.zeros(capacity.nodes),
            np.zeros((capacity.nodes // 2, n_words), np.uint32),
            Level.zeros(1),
            Scale.zeros(capacity.n_outputs),
        )
        self._copiers = list(
            map(_copier, (self._trees.nodes, self._trees.sets, self._trees.scales))
        )
        self._rules = Rules(
            problem.cuts.is_categorical,
            self._ranks,
            problem.directions,
            problem.interactions,
            np.empty((capacity.nodes, problem.interactions.shape[1]), np.int64),
        )
        self._candidates = Candidates(
            Candidate.zeros(*shape), np.empty((*shape, n_words), np.uint32)
        )
        self._magnitudes = np.zeros((capacity.n_outputs, 2, PROBES + 1), np.int64)
        self._learning_rate = np.zeros(1)
        self._roots = np.zeros((capacity.n_outputs, 3), np.int64)
        self._left_rows = np.zeros(capacity.widest_search, np.int64)

    def _bind_loops(self) -> None:
        trees, settings, histograms = self._trees, self._settings, self._histograms
        columns, segments, margins = self._tables[0]
        longest = max(int(np.diff(table.segments.shards).max()) for table in self._tables)
        shape = self._pool.n_threads, longest + 1
        scratch = Scratch(memory.in_lines(*shape, dtype=np.uint16), memory.in_lines(*shape))

        samples, targets = bool(settings["subsample"] < 1), self.scorer.targets
        measure = gradients.measuring_loop(self.scorer.read_gradient)
        quantise = gradients.quantising_loop(self.scorer.read_gradient, samples)
        self._measure = Call(measure, targets, segments.shards, self._magnitudes, settings)
        arrays = segments, trees.scales, self._roots, histograms.packed, scratch
        self._quantise = Call(quantise, targets, *arrays, settings)

        rows = self._row_major
        jobs = histograms, rows.rows, rows.places, rows.bundles, segments, trees, self._work
        self._build = Call(build_histograms, *jobs)
        self._search = Call(search_splits, *jobs, self._rules, self._candidates, settings)
        self._partition = Call(partition_rows, columns, segments, trees, scratch, self._left_rows)
        self._add_leaves = [
            (
                own.size * (2 if own is margins and not samples else 5),
                Call(add_leaves, *arrays, trees, scratch, own, own is margins),
            )
            for *arrays, own in self._tables
        ]
        counts = self._work.counts
        scaling = self._magnitudes, trees.scales, counts, self._learning_rate
        self._choose_scales = Call(gradients.choose_scales, *scaling, settings)
        sums = self._roots, self._left_rows
        self._plan = Call(plan_histograms, trees, self._work, *sums, self._limits, settings)
        self._rate_nodes = Call(choose.rate_nodes, trees, self._candidates.splits, settings)
        self._split = Call(choose.split_nodes, trees, self._candidates, self._rules, counts)
        self._row_work = _CELL_WORK * self._problem.row_entries
        self._node_work = _BIN_WORK * histograms.kept.shape[3]

    def _run_on_jobs(self, call: Call, batch: range) -> None:
        counts = self._counts
        counts[FIRST_JOB], counts[END_JOB] = batch.start, batch.stop
        work = counts[BUILT_ROWS] * self._row_work + counts[SEARCHES] * self._node_work
        self._pool.run(work, call)

    def active(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def start_round(self) -> None:
        if self._problem.steps_per_round > 1:
            np.copyto(self._round_margins, self._tables[0].margins)
        self.scorer.prepare()

    def order_features(self, ranks: Array) -> None:
        self._ranks[:] = ranks
        self._row_major.follow_ranks()

    def measure_gradients(self) -> Array:
        self._pool.run(self._round_margins.size, self._measure)
        return self._magnitudes

    def quantise_gradients(self, step: int, learning_rate: float) -> Array:
        self._counts[STEP], self._learning_rate[0] = step, learning_rate
        self._choose_scales()
        self._pool.run(2 * self._round_margins.size, self._quantise)
        return self._roots

    def plan_histograms(self, depth: int) -> None:
        self._counts[DEPTH] = depth
        self._plan()
        self._is_rated = False

    def batches(self, depth: int) -> list[range]:
        return divide_jobs(self._counts[JOBS], len(self._histograms.pools), self._distributed)

    def build_histograms(self, depth: int, batch: range) -> Array:
        if self._counts[PIECES]:
            self._run_on_jobs(self._build, batch)
        return self._histograms.pools[: len(batch)]

    def search_splits(self, depth: int, batch: range) -> None:
        self._run_on_jobs(self._search, batch)

    def _rate(self) -> None:
        if not self._is_rated:
            self._rate_nodes()
        self._is_rated = True

    @contextlib.contextmanager
    def rated_nodes(self) -> Iterator[Array]:
        self._rate()
        yield self._trees.nodes[: self._trees.level["end"][0]]

    def choose_splits(self, depth: int) -> bool:
        self._rate()
        before = self._counts[ALL_NODES] if depth else len(self._roots)
        self._split()
        return self._counts[ALL_NODES] > before

    def partition_rows(self, depth: int) -> Array:
        self._pool.run(self._round_margins.size, self._partition)
        return self._left_rows[: self._counts[LEVEL_NODES]]

    def finish_trees(self) -> None:
        for work, call in self._add_leaves:
            self._pool.run(work, call)
        n_nodes, n_trees = self._counts[ALL_NODES], len(self._roots)
        nodes, sets, scales = self._copiers
        self._finished.append(Step(nodes(n_nodes), sets((n_nodes - n_trees) // 2), scales(n_trees)))

    def collect(self) -> list[Step]:
        finished, self._finished = self._finished, []
        return finished
