"""The training rows' codes as histograms read them, for the features that a tree may use."""

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cpu import binning, bundles, memory
from gpuboost.backends.cpu.state import Columns
from gpuboost.backends.protocol import Problem
from gpuboost.calls import Call
from gpuboost.data.layout import Layout
from gpuboost.jit import repeated
from gpuboost.threads import Pool
from gpuboost.tree.records import NONE


class RowMajor:
    """`rows`, `places` and `bundles` stay the same arrays, whichever features are in use."""

    def __init__(self, problem: Problem, layout: Layout, columns: Columns, pool: Pool) -> None:
        self._layout, self._pool, self._n_bins = layout, pool, problem.cuts.n_bins
        features = problem.tables[0].features
        self._most_bins = bundles.most_joint_bins(problem.capacity, len(features))
        self._lowest = bundles.lowest_codes(columns, layout.bytes, self._n_bins, self._most_bins)
        self._starts = np.empty(len(layout.bytes) + 1, np.int32)
        self._find, self._place = repeated(bundles.find_bundles), repeated(bundles.place_bundles)

        n_bytes = problem.byte_capacity(len(layout.bytes))
        n_columns = min(self._count_columns(layout.bytes), n_bytes)
        self.bundles, width = memory.make_bundles(n_columns, self._lowest)
        n_groups = len(self.bundles.widths)
        self.places = memory.make_places(layout, n_bytes, n_groups)
        self.rows = binning.make_rows(features, columns, layout, n_groups, width, pool)
        room = memory.in_lines(pool.n_threads, bundles.PACK_ROWS, dtype=np.uint32)
        arrays = columns, self.places, self.bundles, self.rows.bytes.view("<u4"), room
        self._pack, self._pack_work = (
            Call(bundles.pack_bundles, *arrays),
            n_bytes * len(features) / 8,
        )
        if int(problem.settings["tree_features"]) in (0, len(self._n_bins)):
            self._lay_out(layout.bytes)

    def use(self, is_used: Array) -> None:
        """Keep only these features, given as bool [feature]."""
        ragged, bytes_ = self._layout.ragged.features, self._layout.bytes
        self.places.features[: len(ragged)] = np.where(is_used[ragged], ragged, NONE)
        self._lay_out(bytes_[is_used[bytes_]])

    def _count_columns(self, features: Array) -> int:
        return self._find(features, self._n_bins, self._lowest, self._most_bins, self._starts)

    def _lay_out(self, features: Array) -> None:
        if len(self.bundles.widths):
            starts = self._starts[: self._count_columns(features) + 1]
            self._place(features, self._n_bins, starts, self.places, self.bundles)
            self._pool.run(self._pack_work, self._pack)
