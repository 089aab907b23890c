"""Where each feature is cut into bins.

A column with few distinct values gets a bin for each, however rare. The others get quantiles of
the rows with the lowest hashes. Both summaries merge across processes in any order, and a sparse
table gets the cuts of its dense form.
"""

import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from gpuboost.arrays import Array, starts_of
from gpuboost.collective import Collective, locate_rows
from gpuboost.data.chunks import ChunkedTable
from gpuboost.data.distinct import distinct_values
from gpuboost.data.quantiles import cut_columns, zeros_to_show
from gpuboost.data.sparse import Compressed, Features, SparseTable
from gpuboost.formulas.elementary import SAMPLING_CUTS, random_bits, random_stream
from gpuboost.jit import loop
from gpuboost.threads import Pool

SAMPLE_ROWS = 1 << 16

_DENSE_COLUMNS_PER_TASK = 16  # a cache line of float32
_SPARSE_COLUMNS_PER_TASK = 256
_BLOCK_ROWS = 256


class Cuts(NamedTuple):
    """A value's bin code is the last whose edge is not above it. Code 0 is a missing value.

    Category number `c` has code `c + 1`.
    """

    edges: Array  # float64 [starts[feature] + code]; -inf for codes 0 and 1
    starts: Array  # int64 [feature + 1]
    is_categorical: Array  # bool [feature]
    needs_float64: Array  # bool [feature]: float32 would carry more than stray rows across a cut

    @property
    def n_bins(self) -> Array:
        return np.diff(self.starts).astype(np.int32)


class _Sample(NamedTuple):
    """Some columns' values, one column after the other."""

    values: Array
    starts: Array  # int64 [column + 1]
    zeros: Array  # int64 [column]: further zeros, which `values` leaves out


def find_cuts(
    features: Features,
    counted: Array | None,
    n_categories: Mapping[int, int],
    max_bin: int,
    pool: Pool,
    collective: Collective,
) -> Cuts:
    """Quantiles are taken from the rows `counted`, which are those with weight, or from all."""
    n_features = features.shape[1]
    n_counted = len(features if counted is None else counted)
    first_row, total_rows = locate_rows(n_counted, collective)
    rows = _sample_rows(n_counted, first_row, total_rows, collective)
    rows = rows if counted is None else counted[rows]
    edges: list[Array] = [np.empty(0)] * n_features
    has_few_values, needs_float64 = np.zeros((2, n_features), np.bool_)

    def cut(columns: Array, per_task: int, sample_of: Callable[[Array], _Sample]) -> None:
        def cut_block(task: int) -> None:
            block = columns[task * per_task :][:per_task]
            table, n_bins = np.empty((len(block), max_bin)), np.empty(len(block), np.int32)
            few, is_fine = np.empty((2, len(block)), np.bool_)
            cut_columns(*sample_of(block), max_bin, table, n_bins, few, is_fine)
            used, ends = table[np.arange(max_bin) < n_bins[:, None]], np.cumsum(n_bins).tolist()
            rest = zip(block.tolist(), [0, *ends], ends, few.tolist(), strict=False)
            for column, start, end, is_few in rest:
                if is_few or not len(edges[column]):  # a second look counts only if it is complete
                    edges[column] = used[start:end]
            needs_float64[block] |= is_fine & (few | ~has_few_values[block])
            has_few_values[block] = few

        # The processes of a cluster must gather in the same order, so each uses one thread.
        work = 3 * features.size * len(columns) / n_features if collective.size == 1 else 0
        pool.for_each(work, cut_block, -(-len(columns) // per_task))

    quantities = np.setdiff1d(np.arange(n_features), list(n_categories))
    is_sampled = total_rows > SAMPLE_ROWS
    if isinstance(features, SparseTable):
        table, per_task = features.columns(pool), _SPARSE_COLUMNS_PER_TASK
        is_chosen, size = np.zeros(len(features), np.bool_), min(total_rows, SAMPLE_ROWS)
        is_chosen[rows], shown = True, zeros_to_show(size, max_bin)
        has_zeros = features.absent == 0
        size *= has_zeros
        cut(quantities, per_task, lambda i: _sparse(table, i, is_chosen, size, shown, collective))
        few = np.flatnonzero(has_few_values & is_sampled)
        is_chosen[:], size = True, locate_rows(len(features), collective)[1] * has_zeros
        cut(few, per_task, lambda i: _sparse(table, i, is_chosen, size, 1, collective))
    else:
        per_task, sampler = _DENSE_COLUMNS_PER_TASK, _sampler(features, rows)
        cut(quantities, per_task, lambda block: _dense(sampler(block), collective))
        if len(few := np.flatnonzero(has_few_values & is_sampled)):
            found = dict(zip(few, _distinct(features, few, max_bin, pool), strict=True))
            cut(few, per_task, lambda block: _listed([found[i] for i in block], collective))

    is_categorical = np.zeros(n_features, np.bool_)
    for feature, count in n_categories.items():
        edges[feature] = np.append([-np.inf, -np.inf], np.arange(1.0, count))
        is_categorical[feature] = True
    starts = starts_of(list(map(len, edges)))
    return Cuts(np.concatenate(edges), starts, is_categorical, needs_float64)


def _sampler(features: Array | ChunkedTable, rows: Array) -> Callable[[Array], Array]:
    if isinstance(features, ChunkedTable):
        return features.sampler(rows)

    def gather(columns: Array) -> Array:
        sample = np.empty((len(columns), len(rows)), features.dtype)
        _gather_columns(features, rows, columns, sample)
        return sample

    return gather


def _distinct(
    features: Array | ChunkedTable, columns: Array, limit: int, pool: Pool
) -> list[Array]:
    if isinstance(features, ChunkedTable):
        return features.distinct_values(columns, limit, pool)
    return distinct_values([features], features.dtype, len(features), columns, limit, pool)


def _dense(sample: Array, collective: Collective) -> _Sample:
    """`sample` is [column, row], and is sorted in place."""
    if collective.size > 1:
        sample = np.concatenate(collective.gather(sample), axis=1)
    sample.sort(axis=1)
    starts = np.arange(len(sample) + 1) * sample.shape[1]
    return _Sample(sample.reshape(-1), starts, np.zeros(len(sample), np.int64))


def _sparse(
    table: Compressed,
    columns: Array,
    is_chosen: Array,
    n_rows: int,
    shown: int,
    collective: Collective,
) -> _Sample:
    """The chosen rows, showing up to `shown` absent zeros.

    `n_rows` is their count in all processes, or 0 if absent entries are missing.
    """
    counts = np.empty(len(columns), np.int64)
    values = np.empty((table.starts[columns + 1] - table.starts[columns]).sum(), table.values.dtype)
    _gather_stored(table, columns, is_chosen, values, counts)
    parts = collective.gather((values, counts))
    absent = np.maximum(n_rows - sum(counts for _, counts in parts), 0)
    sample = _merge(parts, np.minimum(absent, shown))
    return sample._replace(zeros=np.maximum(absent - shown, 0))


def _listed(columns: list[Array], collective: Collective) -> _Sample:
    parts = collective.gather((np.concatenate(columns), np.array(list(map(len, columns)))))
    return _merge(parts, np.zeros(len(columns), np.int64))


def _merge(parts: list[tuple[Array, Array]], zeros: Array) -> _Sample:
    """Sort each column's values from all parts, which are (values, counts), with some zeros."""
    starts = starts_of(zeros + sum(counts for _, counts in parts))
    dtype = np.result_type(*(values for values, _ in parts))  # processes may differ in it
    merged, places = np.zeros(starts[-1], dtype), starts[:-1].copy()
    for values, counts in parts:
        _append(values.astype(dtype, copy=False), counts, places, merged)
    for start, end in itertools.pairwise(starts.tolist()):
        merged[start:end].sort()
    return _Sample(merged, starts, np.zeros_like(zeros))


@loop
def _gather_stored(
    table: Compressed, columns: Array, is_chosen: Array, values: Array, counts: Array
) -> None:
    total = 0
    for i in range(len(columns)):
        before = total
        for entry in range(table.starts[columns[i]], table.starts[columns[i] + 1]):
            values[total] = table.values[entry]
            total += is_chosen[table.indices[entry]]
        counts[i] = total - before


@loop
def _append(values: Array, counts: Array, places: Array, merged: Array) -> None:
    done = 0
    for column in range(len(counts)):
        source, target = values[done:], merged[places[column] :]
        for i in range(counts[column]):
            target[i] = source[i]
        done += counts[column]
        places[column] += counts[column]


def _sample_rows(n_rows: int, first_row: int, total_rows: int, collective: Collective) -> Array:
    """This process's share of the SAMPLE_ROWS rows with the lowest hashes, in order."""
    if total_rows <= SAMPLE_ROWS:
        return np.arange(n_rows)
    # Expect 1/8 more rows under this bound than are needed: 30 standard deviations to spare.
    bound = min((SAMPLE_ROWS * 9 // 8 << 64) // total_rows, 2**64 - 1)
    rows, hashes = np.empty(2 * SAMPLE_ROWS, np.int64), np.empty(2 * SAMPLE_ROWS, np.uint64)
    count = _low_hashes(n_rows, first_row, np.uint64(bound), rows, hashes)
    everyone = np.concatenate(collective.gather(hashes[:count]))
    last = np.partition(everyone, SAMPLE_ROWS - 1)[SAMPLE_ROWS - 1]
    sample: Array = rows[:count][hashes[:count] <= last]
    return sample


@loop
def _low_hashes(n_rows: int, first_row: int, bound: np.uint64, rows: Array, hashes: Array) -> int:
    stream = random_stream(0, SAMPLING_CUTS, 0, 0)
    count = 0
    for row in range(n_rows):
        bits = random_bits(stream, first_row + row)
        if bits <= bound and count < len(rows):
            rows[count], hashes[count] = row, bits
            count += 1
    return count


@loop
def _gather_columns(features: Array, rows: Array, columns: Array, sample: Array) -> None:
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = rows[start : start + _BLOCK_ROWS]
        for column in range(len(sample)):
            source, target = features[:, columns[column]], sample[column, start:]
            for i in range(len(block)):
                target[i] = source[block[i]]
