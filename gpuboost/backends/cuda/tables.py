"""The binned tables on the GPU. Each dict is a struct of kernels/state.cuh."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from gpuboost.arrays import Array, starts_of
from gpuboost.backends.cuda import source
from gpuboost.backends.cuda.gpu import Gpu
from gpuboost.backends.cuda.ingest import Ingest
from gpuboost.backends.cuda.keys import threshold_keys
from gpuboost.backends.cuda.launch import Launch
from gpuboost.backends.cuda.memory import Buffer, absent
from gpuboost.backends.cuda.records import Segment
from gpuboost.backends.protocol import Problem, Table
from gpuboost.collective import Collective
from gpuboost.data.layout import Groups, arrange, divide, group_bytes
from gpuboost.data.sparse import SparseTable
from gpuboost.data.sparse_bins import bin_columns, bin_rows
from gpuboost.threads import Pool

RUN_BINS, RUN_FEATURES = 8192, 64  # the most that one block of search_ragged takes
MAX_GRID_HEIGHT = 65535
ORDERS_IN_FLIGHT = 32
# A column-major copy saves a partition up to 31 bytes a row. Beside the histograms of more byte
# features than this, that is too little to double the memory for.
MAX_COLUMNS = 1024


class DeviceTable(NamedTuple):
    bins: dict[str, Any]  # whose row-major bytes, if any, hold all features
    margins: Buffer  # float64 [output, row]


def group_width(n_features: int, block_shared_bytes: int) -> int:
    """The narrowest group that holds all features, or else the widest whose table fits."""
    widths = [width for width in source.WIDTHS if source.search_bytes(width) <= block_shared_bytes]
    return next((width for width in widths if width >= n_features), widths[-1])


class Tables:
    """Declares its buffers. Commit the GPU's memory, and then call `fill`.

    `layout` and `bins` are what histograms are built from. Under `colsample_bytree` they hold only
    a step's own byte features, which `order_features` packs from the columns.
    """

    def __init__(self, problem: Problem, pool: Pool, gpu: Gpu, collective: Collective) -> None:
        self._shared_bytes = min(collective.gather(gpu.block_shared_bytes))  # one layout for all
        self._problem, self._pool, self._gpu = problem, pool, gpu
        cuts, train = problem.cuts, problem.tables[0]
        self._layout = layout = arrange(
            cuts, train.features, problem.row_entries, source.RAGGED_TABLE_BINS, False
        )
        self._n_used = problem.byte_capacity(len(layout.bytes))
        self._packs = self._n_used > 0 and 0 < problem.settings["tree_features"] < len(layout.homes)
        self.homes = gpu.constant(layout.homes)
        self.ragged = self._declare_ragged()
        self.ragged_size = 2 * int(layout.ragged.offsets[-1])

        self.most_byte_bins = int(cuts.n_bins[layout.bytes].max(initial=0))
        self._whole, _ = self._declare_layout(len(layout.bytes))
        self.layout, self.byte_size = self._declare_layout(self._n_used)
        self.all = [self._declare_table(table, table is train) for table in problem.tables]
        self.bins = self.all[0].bins
        if self._packs:
            n_codes = self.layout["features"].size * len(train.features)
            self.bins = self.bins | {
                "rows": gpu.zeros(n_codes, np.uint8),
                "width": self.layout["width"],
            }

        self.ranks = gpu.zeros(
            len(layout.homes) if problem.settings["tree_features"] else 0, np.int32
        )
        order_bytes = 4 * (self.ranks.size + 2 * self.layout["features"].size)
        memory = gpu.pinned(order_bytes * ORDERS_IN_FLIGHT) if self.ranks.size else np.empty(0)
        orders = memory.view(np.int32).reshape(ORDERS_IN_FLIGHT, -1) if self.ranks.size else ()
        self._orders = itertools.cycle([(order, gpu.event()) for order in orders])

        self._dense = [
            t.features for t in problem.tables if not isinstance(t.features, SparseTable)
        ]
        if self._dense:
            self._ingest = Ingest(gpu, pool, self._dense)
            self._edges = gpu.zeros(len(cuts.edges), np.int64)
            self._edge_starts = gpu.constant(cuts.starts)

    def _group(self, features: Array, capacity: int) -> tuple[Groups, int]:
        width = group_width(capacity, self._shared_bytes)
        return group_bytes(features, self._problem.cuts.n_bins, width, capacity), width

    def _declare_layout(self, n_features: int) -> tuple[dict[str, Any], int]:
        """The Layout of the first byte features, and the numbers in its histogram."""
        groups, width = self._group(self._layout.bytes[:n_features], n_features)
        offsets = starts_of(groups.n_bins[::width]).astype(np.int32)
        layout = {
            "features": self._gpu.constant(groups.features),
            "n_bins": self._gpu.constant(groups.n_bins),
            "offsets": self._gpu.constant(offsets),
            "n_groups": groups.n_groups,
            "width": width,
        }
        return layout, int(offsets[-1]) * 2 * width

    def _declare_ragged(self) -> dict[str, Any]:
        gpu, groups = self._gpu, self._layout.ragged
        is_categorical = self._problem.cuts.is_categorical[groups.features]
        # A categorical feature counts as too large to share a run.
        starts = divide(np.where(is_categorical, RUN_BINS, groups.n_bins), RUN_BINS, RUN_FEATURES)
        order = np.argsort(~is_categorical[starts[:-1]], kind="stable")
        runs = Segment.zeros(len(order))
        runs["start"], runs["end"] = starts[order], starts[order + 1]
        return {
            "features": gpu.constant(groups.features),
            "offsets": gpu.constant(groups.offsets),
            "starts": gpu.constant(groups.starts),
            "zero_codes": gpu.constant(self._layout.zero_codes),
            "runs": gpu.constant(runs),
            "n_groups": groups.n_groups,
            "n_runs": len(runs),
            "n_categorical": int(is_categorical.sum()),
        }

    def _declare_table(self, table: Table, is_training: bool) -> DeviceTable:
        gpu, n_rows = self._gpu, len(table.features)
        n_bytes = self._whole["features"].size * n_rows
        n_features = len(self._layout.bytes)
        n_columns = n_features if is_training and (self._packs or n_features <= MAX_COLUMNS) else 0
        n_shorts = len(self._layout.ragged.features) * n_rows
        starts, cells = absent(np.int64), absent(np.uint32)
        if isinstance(table.features, SparseTable):
            columns = bin_columns(table.features, self._problem.cuts, self._pool)
            rows = bin_rows(table.features, columns, self._layout.ragged, self._pool)
            starts, cells, n_shorts = gpu.constant(rows.starts), gpu.constant(rows.cells), 0
        bins = {
            "rows": gpu.zeros(0 if is_training and self._packs else n_bytes, np.uint8),
            "columns": gpu.zeros(n_columns * n_rows, np.uint8),
            "short_rows": gpu.zeros(n_shorts if is_training else 0, np.uint16),
            "short_columns": gpu.zeros(n_shorts, np.uint16),
            "sparse_starts": starts,
            "sparse_cells": cells,
            "n_rows": n_rows,
            "width": self._whole["width"],
            "n_columns": n_columns,
        }
        if table.margins is not None:
            return DeviceTable(bins, gpu.constant(table.margins))
        return DeviceTable(bins, gpu.zeros(len(self._problem.base_margin) * n_rows, np.float64))

    def _bind(self, name: str, n_rows: int, n_groups: int, /, **arguments: Any) -> Launch:
        grid = (self._gpu.row_blocks(n_rows), min(n_groups, MAX_GRID_HEIGHT))
        return self._gpu.bind(source.table_source(), name, grid, source.ROW_THREADS, **arguments)

    def fill(self) -> None:
        """Bin the dense tables."""
        kinds = [("bin_bytes", "layout", self._whole), ("bin_shorts", "ragged", self.ragged)]
        for features, table in zip(self._dense, self.all, strict=False):  # all are dense or none
            self._gpu.upload(self._edges, threshold_keys(self._problem.cuts.edges, features.dtype))
            common = {"edges": self._edges, "edge_starts": self._edge_starts, "bins": table.bins}
            for chunk in self._ingest.chunks(features):
                for kernel, name, groups in kinds:
                    if n_groups := groups["n_groups"]:
                        arguments = {"chunk": chunk, name: groups, **common}
                        self._bind(kernel, chunk["n_rows"], n_groups, **arguments)()
        if self._packs:
            arguments = {"layout": self.layout, "homes": self.homes, "bins": self.bins}
            sizes = self.bins["n_rows"], self.layout["n_groups"]
            self._pack = self._bind("pack_bytes", *sizes, **arguments)

    def order_features(self, ranks: Array) -> None:
        uploads = [(self.ranks, ranks)]
        if self._packs:
            bytes_ = self._layout.bytes
            used = bytes_[ranks[bytes_] < self._problem.settings["tree_features"]]
            groups, _ = self._group(used, self._n_used)
            uploads.append((self.layout["features"], groups.features))
            uploads.append((self.layout["n_bins"], groups.n_bins))
        pinned, uploaded = next(self._orders)
        uploaded.synchronize()  # long since done, unless a round has very many steps
        for buffer, values in uploads:
            part, pinned = pinned[: len(values)], pinned[len(values) :]
            part[:] = values
            self._gpu.start_upload(buffer, part)
        uploaded.record()
        if self._packs:
            self._pack()
