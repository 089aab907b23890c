"""Size and allocate the arrays of `state`."""

import numpy as np

from gpuboost.arrays import CACHE_LINE, Array, aligned_zeros
from gpuboost.backends.cpu.bundles import TABLE_CELLS
from gpuboost.backends.cpu.commons import BLOCK_ROWS
from gpuboost.backends.cpu.histogram import MAX_PACKED_BINS, ROWS_AHEAD, TOUCH_SHIFT
from gpuboost.backends.cpu.plan import Limits
from gpuboost.backends.cpu.scan import BLOCK_BINS, SCAN_ROWS
from gpuboost.backends.cpu.state import N_COUNTS, Bundles, Histograms, Places, Segments, Work
from gpuboost.backends.protocol import Problem
from gpuboost.data.layout import MAX_WIDTH, Layout
from gpuboost.tree.capacity import Capacity
from gpuboost.tree.records import Job

RAGGED_TABLE_BINS = 1 << 14  # such a table stays in the L2 cache
SHARD_ROWS = 1 << 15  # and so do a shard's entries, margins and columns
SEGMENT_ROWS = 64  # deep trees get fewer shards, so that segments average at least this
KEEP_CELLS_PER_BIN = 4  # see Capacity.slots
HISTOGRAM_BYTES = 1 << 30  # the budget for kept histograms
TASKS_PER_THREAD = 4


def make_places(layout: Layout, n_bytes: int, n_groups: int) -> Places:
    """The ragged features' places, and room for `n_bytes` more in `n_groups` groups."""
    ragged = layout.ragged
    offsets = ragged.offsets
    cells = offsets[:-1] - np.repeat(offsets[ragged.starts[:-1]], np.diff(ragged.starts))
    return Places(
        _extended(ragged.features, n_bytes),
        _extended(offsets, n_bytes),
        _extended(cells, n_bytes),
        _extended(ragged.starts, n_groups),
        layout.zero_codes,
    )


def _extended(array: Array, count: int) -> Array:
    return np.concatenate([array, np.zeros(count, array.dtype)])


def make_bundles(n_columns: int, lowest: Array) -> tuple[Bundles, int]:
    """Room for these columns in the fewest groups, and the groups' width: a multiple of four."""
    n_groups = -(-n_columns // MAX_WIDTH)
    width = max(-(-n_columns // (4 * max(n_groups, 1))), 1) * 4
    starts, widths = np.zeros(n_groups * width + 1, np.int32), np.zeros(n_groups, np.int32)
    commons, skips = np.zeros((n_groups, MAX_WIDTH), np.uint8), np.zeros(n_groups, np.bool_)
    return Bundles(starts, widths, lowest, commons, skips), width


def make_segments(n_rows: int, capacity: Capacity, threads: int, *, is_training: bool) -> Segments:
    widest = capacity.widest_search // capacity.n_outputs
    wanted = min(n_rows // SHARD_ROWS, n_rows // SEGMENT_ROWS // widest)
    n_shards = (wanted // threads + 1) * threads
    return Segments(
        np.arange(n_shards + 1) * n_rows // n_shards,
        np.zeros((capacity.n_outputs, n_rows + ROWS_AHEAD), np.int64),
        np.empty((capacity.n_outputs, n_rows if is_training else 0), np.int64),
        np.empty((n_shards, capacity.nodes, 2), np.int32),
    )


def in_lines(*shape: int, dtype: type = np.int64) -> Array:
    """Zeros whose last axis grows to whole cache lines, so that threads share none."""
    per_line = CACHE_LINE // np.dtype(dtype).itemsize
    return aligned_zeros((*shape[:-1], -(-shape[-1] // per_line) * per_line), dtype)


def make_histograms(
    problem: Problem, layout: Layout, n_groups: int, n_shards: int, threads: int, distributed: bool
) -> tuple[Limits, Work, Histograms]:
    capacity, ragged, all_bins = problem.capacity, layout.ragged, problem.cuts.n_bins
    tallest_bytes = all_bins[layout.bytes[: problem.byte_capacity(len(layout.bytes))]]
    n_bins = int(ragged.n_bins.sum() + tallest_bytes.sum())
    group_bins = int(np.diff(ragged.offsets[ragged.starts]).max(initial=TABLE_CELLS))
    can_pack = group_bins <= MAX_PACKED_BINS
    keep_rows = problem.keep_rows(KEEP_CELLS_PER_BIN)

    # A job is shared among threads when it alone would hold up the level.
    share = capacity.all_rows * n_groups // (2 * TASKS_PER_THREAD * threads)
    piece_rows = max(share, 4 * keep_rows, 4096)
    pool_rows = piece_rows if n_shards > 1 and threads > 1 else capacity.all_rows
    pool_rows, n_pools = capacity.pools(pool_rows, 16 * n_bins, distributed)
    n_slots = capacity.slots(keep_rows, 16 * n_bins, HISTOGRAM_BYTES)

    work = Work(
        Job.zeros(capacity.widest_search),
        np.empty((capacity.widest_search + capacity.all_rows // piece_rows, 3), np.int32),
        np.zeros(N_COUNTS, np.int64),
    )
    # A categorical feature has a candidate for each code, and up to two more for sets.
    longest_scan = max(int(all_bins.max()), BLOCK_BINS)
    longest_scan *= 3 if problem.cuts.is_categorical.any() else 1
    histograms = Histograms(
        in_lines(threads, group_bins if can_pack else 0),
        in_lines(threads, 2 * group_bins),
        in_lines(threads, 0 if can_pack else (group_bins >> TOUCH_SHIFT) + 1, dtype=np.bool_),
        in_lines(threads, 2 * BLOCK_ROWS),
        np.zeros((n_pools, 2 * n_bins), np.int64),
        np.zeros(n_pools * n_groups, np.int64),
        in_lines(2, n_slots, 2, n_bins),
        in_lines(threads, SCAN_ROWS, longest_scan + 1),
        in_lines(threads, (BLOCK_ROWS + 1) * MAX_WIDTH, dtype=np.uint32),
    )
    return Limits(keep_rows, n_slots, pool_rows, piece_rows, n_shards), work, histograms
