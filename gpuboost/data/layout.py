"""How binned features are arranged: in groups that share one histogram table.

A dense feature of up to 256 bins is stored in bytes. The others are *ragged*: 16-bit codes if the
table is dense, and only the stored entries if it is sparse.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.arrays import Array, starts_of
from gpuboost.data.cuts import Cuts
from gpuboost.data.sparse import Features, SparseTable
from gpuboost.tree.records import NONE

BYTE_BINS = 256
MAX_WIDTH = 32  # features in a dense group
_ENTRIES_PER_GROUP = 8  # what a sparse row should have in each group, to pay for visiting it


class Groups(NamedTuple):
    """Features by position. Padding has the feature NONE and one bin."""

    features: Array  # int32 [position]
    n_bins: Array  # int32 [position]
    starts: Array  # int32 [group + 1]: first positions

    @property
    def offsets(self) -> Array:
        """int64 [position + 1]: the bins before each position."""
        return starts_of(self.n_bins)

    @property
    def n_groups(self) -> int:
        return len(self.starts) - 1


class Layout(NamedTuple):
    bytes: Array  # int32: the byte features, those with the most bins first
    ragged: Groups
    homes: Array  # int32 [feature]: its place among `bytes`, or ~position among the ragged
    zero_codes: Array  # int32 [ragged position]: the code of an absent entry; empty if dense


def arrange(
    cuts: Cuts, features: Features, row_entries: float, table_bins: int, byte_categories: bool
) -> Layout:
    """A ragged group has about `table_bins` bins, or more if sparse rows would be cut too fine.

    `row_entries` is the mean number of stored entries in a row.
    """
    n_bins, is_sparse = cuts.n_bins, isinstance(features, SparseTable)
    is_byte = (n_bins <= BYTE_BINS) & (byte_categories | ~cuts.is_categorical) & (not is_sparse)
    order = np.argsort(-n_bins, kind="stable").astype(np.int32)
    bytes_, ragged = order[is_byte[order]], np.flatnonzero(~is_byte).astype(np.int32)
    homes = np.empty(len(n_bins), np.int32)
    homes[bytes_], homes[ragged] = np.arange(len(bytes_)), ~np.arange(len(ragged))

    zero_codes, max_width = np.empty(0, np.int32), MAX_WIDTH
    if isinstance(features, SparseTable):
        zero_codes = (np.add.reduceat(cuts.edges <= 0, cuts.starts[:-1]) - 1).astype(np.int32)
        zero_codes *= features.absent == 0  # otherwise an absent entry is missing
        most_groups = max(int(row_entries // _ENTRIES_PER_GROUP), 1)
        table_bins = max(table_bins, len(cuts.edges) // most_groups + int(n_bins.max()))
        max_width = len(ragged)
    starts = divide(n_bins[ragged], table_bins, max_width)
    return Layout(bytes_, Groups(ragged, n_bins[ragged], starts), homes, zero_codes)


def divide(n_bins: Array, max_bins: int, max_width: int) -> Array:
    """The starts of runs of features with at most `max_bins` bins, unless one has more alone."""
    ends, starts = np.cumsum(n_bins, dtype=np.int64), [0]
    while (first := starts[-1]) < len(n_bins):
        fitting = int(np.searchsorted(ends, ends[first] - n_bins[first] + max_bins, "right"))
        starts.append(min(max(fitting, first + 1), first + max_width))
    return np.array(starts, np.int32)


def group_bytes(features: Array, n_bins: Array, width: int, capacity: int) -> Groups:
    """Put byte features in groups of `width`, with room for `capacity` of them.

    The features come with the most bins first, so a group's histogram is no taller than its
    features need, and any subset fits the histograms of the first features.
    """
    size = -(-capacity // width) * width
    groups = Groups(
        np.full(size, NONE, np.int32),
        np.ones(size, np.int32),
        np.arange(0, size + 1, width, dtype=np.int32),
    )
    groups.features[: len(features)] = features
    groups.n_bins[: len(features)] = n_bins[features]
    return groups
