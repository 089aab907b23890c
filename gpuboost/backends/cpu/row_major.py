"""The training rows' codes as histograms read them, for the features that a tree may use."""

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cpu import binning, bundles, commons, memory
from gpuboost.backends.cpu.state import Columns
from gpuboost.backends.protocol import Problem
from gpuboost.calls import Call
from gpuboost.data.layout import Layout
from gpuboost.threads import Pool


class RowMajor:
    """`rows`, `places` and `bundles` stay the same arrays, whichever features are in use.

    `ranks` is the array in which the back end keeps the step's order of the features: zeros so far.
    """

    def __init__(
        self, problem: Problem, layout: Layout, columns: Columns, ranks: Array, pool: Pool
    ) -> None:
        features, n_bins = problem.tables[0].features, problem.cuts.n_bins
        most_bins = bundles.most_joint_bins(problem.capacity, len(features))
        lowest = bundles.lowest_codes(columns, layout.bytes, n_bins, most_bins)
        n_used = int(problem.settings["tree_features"]) or len(ranks)
        room = np.empty((2, len(layout.bytes) + 1), np.int32)
        choice = bundles.Choice(
            layout.ragged.features, layout.bytes, n_bins, ranks, n_used, most_bins, *room
        )

        n_bytes = problem.byte_capacity(len(layout.bytes))
        n_columns = min(bundles.count_columns(choice, lowest), n_bytes)
        self.bundles, width = memory.make_bundles(n_columns, lowest)
        n_groups = len(self.bundles.widths)
        self.places = memory.make_places(layout, n_bytes, n_groups)
        self.rows = binning.make_rows(features, columns, layout, n_groups, width, pool)

        words = memory.in_lines(pool.n_threads, bundles.PACK_ROWS, dtype=np.uint32)
        arrays = columns, self.places, self.bundles, self.rows.bytes.view("<u4"), words
        self._place = Call(bundles.place_features, choice, self.places, self.bundles)
        self._pack = Call(bundles.pack_bundles, *arrays)
        self._find_commons = Call(commons.find_commons, self.rows.bytes, self.bundles)
        self._pool, self._pack_work = pool, n_bytes * len(features) / 8
        self._is_sampled = n_used < len(ranks)
        if not self._is_sampled:
            self._lay_out()

    def follow_ranks(self) -> None:
        if self._is_sampled:
            self._lay_out()

    def _lay_out(self) -> None:
        self._place()
        self._pool.run(self._pack_work, self._pack)
        self._pool.run(100 * len(self.bundles.starts), self._find_commons)
