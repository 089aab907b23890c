"""The CUDA back end: it binds each kernel to its buffers once, and then only queues launches.

Grids are fixed and kernels read their work from device memory, so a round allocates nothing. It
waits for the GPU only where most launches would otherwise be empty, or under `max_leaves`.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cuda import source
from gpuboost.backends.cuda.gpu import Gpu
from gpuboost.backends.cuda.launch import Launch
from gpuboost.backends.cuda.memory import Buffer, absent
from gpuboost.backends.cuda.records import Branch
from gpuboost.backends.cuda.scoring import CudaScorer
from gpuboost.backends.cuda.source import NODE_THREADS, ROW_THREADS
from gpuboost.backends.cuda.state import State
from gpuboost.backends.cuda.tables import DeviceTable, Tables
from gpuboost.backends.protocol import Problem, Step
from gpuboost.collective import Collective
from gpuboost.threads import Pool
from gpuboost.tree.capacity import divide_jobs
from gpuboost.tree.quantisation import PROBES
from gpuboost.tree.records import NONE, Node

BLIND_DEPTH = 12  # from this level on, the host asks whether a tree still grows


class _Kind(NamedTuple):
    """The kernels for the byte features, or those for the ragged ones."""

    build: Launch
    search: Launch
    histograms: dict[str, Any]
    all_pooled: bool


class CudaBackend:
    def __init__(self, problem: Problem, pool: Pool, gpu: Gpu, collective: Collective) -> None:
        self._problem, self._gpu = problem, gpu
        self.name = f"cuda:{gpu.card.ordinal}"
        self._tables = tables = Tables(problem, pool, gpu, collective)
        # Several steps of a round must all see the margins from before it.
        margins, has_steps = [table.margins for table in tables.all], problem.steps_per_round > 1
        self._round_margins = gpu.zeros(margins[0].size, np.float64) if has_steps else margins[0]
        self.scorer = CudaScorer(problem.task, [self._round_margins, *margins[1:]], gpu, collective)
        self._state = state = State(problem, tables, gpu, collective)
        gpu.commit()

        self.scorer.bind()
        archived_rounds = max(state.report.max_steps // problem.steps_per_round, 1)
        self.rounds_per_collect = min(self.scorer.rounds_per_collect, archived_rounds)
        self._fuses = not has_steps and not self.scorer.needs_preparation
        self._leaves_are_due = False  # whether the next measurement adds the latest trees
        self._bind_gradients()
        self._bind_levels()
        self._kinds = self._bind_histograms(collective.size > 1)
        tables.fill()
        if problem.tables[0].margins is None:
            self._start_margins()

    def _start_margins(self) -> None:
        """Margins begin at zero, and the base margins reach them as trees of a single leaf."""
        base_margin = self._problem.base_margin
        nodes, branches = Node.zeros(len(base_margin)), Branch.zeros(len(base_margin))
        nodes["value"], branches["left"] = base_margin, NONE
        self._gpu.upload(self._state.trees["nodes"], nodes)
        self._gpu.upload(self._state.trees["branches"], branches)
        for add_leaves in self._add_leaves:
            add_leaves()

    def _bind_gradients(self) -> None:
        gpu, state, tables = self._gpu, self._state, self._tables
        n_outputs, targets = self._problem.capacity.n_outputs, self.scorer.targets
        code = source.gradient_source(self.scorer.gradient_source)
        bind = functools.partial(gpu.bind, code, trees=state.trees)

        def bind_walk(name: str, table: DeviceTable, height: int, **more: Any) -> Launch:
            grid = (gpu.row_blocks(table.bins["n_rows"]), height)
            arrays = {"bins": table.bins, "ragged": tables.ragged, "margins": table.margins}
            return bind(name, grid, ROW_THREADS, **arrays, **more)

        def bind_leaves(table: DeviceTable) -> Launch:
            # Outputs get blocks of their own only as far as the rows leave the card idle.
            n_rows = table.bins["n_rows"]
            height = gpu.row_blocks(n_rows * n_outputs) // gpu.row_blocks(n_rows)
            return bind_walk("add_leaves", table, height, n_outputs=n_outputs)

        self._add_leaves = list(map(bind_leaves, tables.all))
        scales = {"magnitudes": state.magnitudes, "settings": self._problem.settings}
        self._measure = bind_walk(
            "measure_gradients", tables.all[0], n_outputs, adds_leaves=0, targets=targets, **scales
        )
        bind = functools.partial(bind, segments=state.segments, settings=self._problem.settings)
        self._scale = bind(
            "choose_scales", (n_outputs,), PROBES, step=0, learning_rate=0.0, **scales
        )
        grid = (gpu.row_blocks(tables.bins["n_rows"]), n_outputs)
        self._quantise = bind("quantise_gradients", grid, ROW_THREADS, targets=targets)

    def _bind_levels(self) -> None:
        gpu, state, tables = self._gpu, self._state, self._tables
        bind = functools.partial(
            gpu.bind, source.level_source(), trees=state.trees, segments=state.segments
        )
        self._plan = bind(
            "plan_histograms",
            (1,),
            NODE_THREADS,
            work=state.work,
            depth=0,
            keep_rows=state.keep_rows,
            n_slots=state.n_slots,
            pool_rows=state.pool_rows,
            settings=self._problem.settings,
        )
        self._choose = bind(
            "choose_splits", (1,), NODE_THREADS, rates=1, splits=1, **self._searching()
        )
        grid = (gpu.row_blocks(self._problem.capacity.all_rows),)
        self._partition = bind(
            "partition_rows", grid, ROW_THREADS, bins=tables.bins, ragged=tables.ragged, depth=0
        )

    def _searching(self) -> dict[str, Any]:
        state = self._state
        return {
            "rules": state.rules,
            "candidates": state.candidates,
            "settings": self._problem.settings,
        }

    def _bind_histograms(self, distributed: bool) -> list[_Kind]:
        gpu, state, tables, settings = self._gpu, self._state, self._tables, self._problem.settings
        scoring = source.Scoring(bool(settings["bounded"]), bool(settings["random_strength"]))
        kinds = []
        jobs = {"trees": state.trees, "work": state.work, "depth": 0, "first_job": 0, "end_job": 0}
        rows = {"bins": tables.bins, "segments": state.segments}

        if tables.layout["n_groups"]:
            width = tables.layout["width"]
            code, shared = (
                source.byte_source(width, state.search_share, scoring),
                source.table_bytes(width),
            )
            bind = functools.partial(
                gpu.bind, code, layout=tables.layout, histograms=state.bytes, **jobs, **rows
            )
            build = bind("build_histograms", (gpu.multiprocessors,), source.BUILD_THREADS, shared)
            threads = source.search_threads(state.search_share, scoring)
            search = bind(
                "search_splits", (state.search_blocks,), threads, shared, **self._searching()
            )
            kinds.append(_Kind(build, search, state.bytes, distributed))

        if tables.ragged["n_groups"]:
            code, shared = source.ragged_source(scoring), 8 * source.RAGGED_TABLE_BINS
            bind = functools.partial(
                gpu.bind, code, ragged=tables.ragged, histograms=state.ragged, **jobs
            )
            grid = (2 * gpu.multiprocessors,)
            rules = {"rules": state.rules, "settings": settings}
            build = bind("build_ragged", grid, source.RAGGED_THREADS, shared, **rows, **rules)
            search = bind("search_ragged", grid, ROW_THREADS, **self._searching())
            kinds.append(_Kind(build, search, state.ragged, True))
        return kinds

    def active(self) -> contextlib.AbstractContextManager[None]:
        return self._gpu.current()

    def start_round(self) -> None:
        if self._problem.steps_per_round > 1:
            self._gpu.copy(self._round_margins, self._tables.all[0].margins)
        self.scorer.prepare()

    def order_features(self, ranks: Array) -> None:
        self._tables.order_features(ranks)

    def measure_gradients(self) -> Buffer:
        self._measure(adds_leaves=self._leaves_are_due)
        return self._state.magnitudes

    def quantise_gradients(self, step: int, learning_rate: float) -> Buffer:
        self._scale(step=step, learning_rate=learning_rate)
        self._quantise()
        return self._state.roots

    def plan_histograms(self, depth: int) -> None:
        self._plan(depth=depth)

    def batches(self, depth: int) -> list[tuple[_Kind, range]]:
        n_jobs = self._problem.capacity.level(depth)
        if any(kind.all_pooled and 2 * kind.histograms["n_pools"] < n_jobs for kind in self._kinds):
            n_jobs = int(self._gpu.download(self._state.work["counts"])["jobs"][0])
        return [
            (kind, jobs)
            for kind in self._kinds
            for jobs in divide_jobs(n_jobs, kind.histograms["n_pools"], kind.all_pooled)
        ]

    def build_histograms(self, depth: int, batch: tuple[_Kind, range]) -> Buffer:
        kind, jobs = batch
        kind.build(depth=depth, first_job=jobs.start, end_job=jobs.stop)
        if not kind.all_pooled:
            return absent(np.int64)
        sums: Buffer = kind.histograms["sums"]
        return sums.part(0, len(jobs) * kind.histograms["size"])

    def search_splits(self, depth: int, batch: tuple[_Kind, range]) -> None:
        kind, jobs = batch
        kind.search(depth=depth, first_job=jobs.start, end_job=jobs.stop)

    def _level(self) -> Any:
        return self._gpu.download(self._state.report.level)[0]

    @contextlib.contextmanager
    def rated_nodes(self) -> Iterator[Array]:
        self._choose(rates=1, splits=0)
        buffer = self._state.report.nodes.part(0, int(self._level()["end"]))
        nodes = self._gpu.download(buffer)
        yield nodes
        self._gpu.upload(buffer, nodes)

    def choose_splits(self, depth: int) -> bool:
        is_rated = self._problem.capacity.max_leaves > 0
        self._choose(rates=not is_rated, splits=1)
        if depth < BLIND_DEPTH and not is_rated:
            return True
        level = self._level()
        return bool(level["end"] > level["children"])

    def partition_rows(self, depth: int) -> Buffer:
        self._partition(depth=depth)
        return self._state.left_rows.part(0, self._problem.capacity.level(depth))

    def finish_trees(self) -> None:
        for add_leaves in self._add_leaves[self._fuses :]:
            add_leaves()
        self._leaves_are_due = self._fuses
        self._state.report.archive()

    def collect(self) -> list[Step]:
        return self._state.report.collect()
