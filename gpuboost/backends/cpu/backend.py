"""The CPU back end: it hands each operation's loop to the thread pool."""

import contextlib
from collections.abc import Iterator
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
    BUILT_ROWS,
    END_JOB,
    FIRST_JOB,
    JOBS,
    PIECES,
    SEARCHES,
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
from gpuboost.jit import repeated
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
        self._row_major = RowMajor(problem, layout, columns, pool)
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
        self._rules = Rules(
            problem.cuts.is_categorical,
            np.zeros(len(problem.directions), np.int32),
            problem.directions,
            problem.interactions,
            np.empty((capacity.nodes, problem.interactions.shape[1]), np.int64),
        )
        self._candidates = Candidates(
            Candidate.zeros(*shape), np.empty((*shape, n_words), np.uint32)
        )
        self._magnitudes = np.zeros((capacity.n_outputs, 2, PROBES + 1), np.int64)
        self._roots = np.zeros((capacity.n_outputs, 3), np.int64)
        self._left_rows = np.zeros(capacity.widest_search, np.int64)

    def _bind_loops(self) -> None:
        trees, settings, histograms = self._trees, self._settings, self._histograms
        columns, segments, margins = self._tables[0]
        longest = max(int(np.diff(table.segments.shards).max()) for table in self._tables)
        shape = self._pool.n_threads, longest + 1
        scratch = Scratch(memory.in_lines(*shape, dtype=np.uint16), memory.in_lines(*shape))

        samples, targets = bool(settings["subsample"] < 1), self.scorer.targets
        loops = gradients.loops_for(self.scorer.read_gradient, self.scorer.cacheable, samples)
        self._measure = Call(loops.measure, targets, segments.shards, self._magnitudes, settings)
        arrays = segments, trees.scales, self._roots, histograms.packed, scratch
        self._quantise = Call(loops.quantise, targets, *arrays, settings)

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
        self._choose_scales = repeated(gradients.choose_scales)
        self._plan = repeated(plan_histograms)
        self._rate_nodes, self._split = repeated(choose.rate_nodes), repeated(choose.split_nodes)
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
        self._rules.ranks[:] = ranks
        if (n_used := self._settings["tree_features"]) < len(ranks):
            self._row_major.use(ranks < n_used)

    def measure_gradients(self) -> Array:
        self._pool.run(self._round_margins.size, self._measure)
        return self._magnitudes

    def quantise_gradients(self, step: int, learning_rate: float) -> Array:
        scales = self._trees.scales
        self._choose_scales(self._magnitudes, scales, step, learning_rate, self._settings)
        self._roots.fill(0)
        self._pool.run(2 * self._round_margins.size, self._quantise)
        return self._roots

    def plan_histograms(self, depth: int) -> None:
        arrays = self._trees, self._work, self._roots, self._left_rows
        self._plan(*arrays, depth, self._limits, self._settings)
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
            self._rate_nodes(self._trees, self._candidates.splits, self._settings)
        self._is_rated = True

    def _nodes(self) -> Array:
        return self._trees.nodes[: self._trees.level.item()[-1]]

    @contextlib.contextmanager
    def rated_nodes(self) -> Iterator[Array]:
        self._rate()
        yield self._nodes()

    def choose_splits(self, depth: int) -> bool:
        self._rate()
        return self._split(self._trees, self._candidates, self._rules)

    def partition_rows(self, depth: int) -> Array:
        _, first, end, _ = self._trees.level.item()
        left_rows = self._left_rows[: end - first]
        left_rows.fill(0)
        self._pool.run(self._round_margins.size, self._partition)
        return left_rows

    def finish_trees(self) -> None:
        for work, call in self._add_leaves:
            self._pool.run(work, call)
        nodes, scales = self._nodes(), self._trees.scales
        sets = self._trees.sets[: (len(nodes) - len(scales)) // 2]
        self._finished.append(Step(nodes.copy(), sets.copy(), scales.copy()))

    def collect(self) -> list[Step]:
        finished, self._finished = self._finished, []
        return finished
