"""The device memory for growing trees. Each dict is a struct of kernels/state.cuh."""

from typing import Any

import numpy as np

from gpuboost.backends.cuda import source
from gpuboost.backends.cuda.gpu import Gpu
from gpuboost.backends.cuda.records import Branch, Counts, Segment
from gpuboost.backends.cuda.report import Report
from gpuboost.backends.cuda.tables import Tables
from gpuboost.backends.protocol import Problem
from gpuboost.collective import Collective
from gpuboost.tree.quantisation import MAX_LIMBS, PROBES, ROWS_PER_FLUSH
from gpuboost.tree.records import Candidate, Job

# Storing a word of a bin and reading it back moves 16 bytes, and adding a cell to it about 1.
KEEP_CELLS_PER_BIN = 16
HISTOGRAM_SHARE = 8  # kept and ragged histograms each take at most this fraction of what is left
RAGGED_POOL_BYTES = 1 << 30
MIN_POOL_ROWS = 2048
TASKS_PER_BLOCK = 8


class State:
    """Declare this last, since the histograms take a share of the memory that is left."""

    def __init__(self, problem: Problem, tables: Tables, gpu: Gpu, collective: Collective) -> None:
        self._problem, self._gpu = problem, gpu
        capacity, n_rows = problem.capacity, tables.bins["n_rows"]
        n_outputs, level_size = capacity.n_outputs, capacity.widest_search
        set_words, n_words = int(problem.settings["set_words"]), problem.interactions.shape[1]

        self.report = report = Report(gpu, capacity, set_words)
        self.trees: dict[str, Any] = {
            "nodes": report.nodes,
            "branches": gpu.zeros(capacity.nodes, Branch.dtype()),
            "sets": report.sets,
            "level": report.level,
            "scales": report.scales,
            "set_words": set_words,
        }
        self.rules = {
            "homes": tables.homes,
            "ranks": tables.ranks,
            "directions": gpu.constant(problem.directions),
            "interactions": gpu.constant(problem.interactions),
            "open_sets": gpu.zeros(capacity.nodes * n_words, np.int64),
            "n_words": n_words,
        }
        self.roots = gpu.zeros(n_outputs * 3, np.int64)
        self.left_rows = gpu.zeros(level_size, np.int64)
        self.segments = {
            "entries": gpu.zeros(2 * n_outputs * n_rows, np.int64),
            "upper_limbs": gpu.zeros((MAX_LIMBS - 1) * n_outputs * n_rows, np.uint32),
            "bounds": gpu.zeros(capacity.nodes, Segment.dtype()),
            "roots": self.roots,
            "tile_starts": gpu.zeros(level_size + 1, np.int64),
            "moved": gpu.zeros(level_size, np.int64),
            "left_rows": self.left_rows,
            "n_rows": n_rows,
            "n_outputs": n_outputs,
        }
        self.work = {
            "jobs": gpu.zeros(level_size, Job.dtype()),
            "job_starts": gpu.zeros(level_size + 1, np.int64),
            "pool_nodes": gpu.zeros(level_size, np.int32),
            "pool_starts": gpu.zeros(level_size + 1, np.int64),
            "counts": gpu.zeros(1, Counts.dtype()),
        }
        self.magnitudes = gpu.zeros(n_outputs * 2 * (PROBES + 1), np.int64)
        n_groups, n_runs = tables.layout["n_groups"], tables.ragged["n_runs"]
        self.candidates = {
            "splits": gpu.zeros((n_groups + n_runs) * level_size, Candidate.dtype()),
            "sets": gpu.zeros(tables.ragged["n_categorical"] * level_size * set_words, np.uint32),
            "level_size": level_size,
            "n_groups": n_groups,
            "n_runs": n_runs,
        }
        self._declare_histograms(tables, collective)

    def _declare_histograms(self, tables: Tables, collective: Collective) -> None:
        distributed = collective.size > 1
        gpu, capacity = self._gpu, self._problem.capacity
        n_groups, width = tables.layout["n_groups"], tables.layout["width"]
        byte_size, ragged_size = tables.byte_size, tables.ragged_size
        two_fit = 2 * source.search_bytes(width) <= gpu.multiprocessor_shared_bytes
        self.search_share = 2 if two_fit else 1
        resident = gpu.multiprocessors * self.search_share
        self.search_blocks = min(resident, capacity.widest_search * n_groups)

        # One block builds a job alone if that cannot hold up the level, nor overflow its table.
        share = capacity.all_rows * n_groups // (TASKS_PER_BLOCK * resident)
        pool_rows = min(max(share, MIN_POOL_ROWS), ROWS_PER_FLUSH)
        self.pool_rows, n_pools = capacity.pools(pool_rows, 8 * byte_size, distributed)

        # A cluster's processes must agree on their jobs and batches, whatever memory each has.
        budget = max(min(collective.gather(gpu.spare_bytes)), 0) // HISTOGRAM_SHARE
        self.keep_rows = self._problem.keep_rows(KEEP_CELLS_PER_BIN)
        # A slot holds one word of each bin, and a node needs `keep_rows` rows for each slot.
        n_kept = capacity.slots(self.keep_rows, 8 * (byte_size + ragged_size), budget)
        self.n_slots = min(2 * n_kept, capacity.all_rows // self.keep_rows)
        affordable = max(min(budget, RAGGED_POOL_BYTES) // max(8 * ragged_size, 1), 1)
        if distributed:
            affordable = capacity.pools(0, 8 * ragged_size, distributed)[1]

        def declare(size: int, n_pools: int, more: int) -> dict[str, Any]:
            return {
                "sums": gpu.zeros(n_pools * size + more, np.int64),
                "kept": gpu.zeros(2 * self.n_slots * (size // 2), np.int64),
                "size": size,
                "n_pools": n_pools,
                "n_slots": self.n_slots,
            }

        group_size = 2 * width * tables.most_byte_bins
        self.bytes = declare(byte_size, n_pools, self.search_blocks * group_size)
        self.ragged = declare(ragged_size, min(affordable, capacity.widest_search), 0)
