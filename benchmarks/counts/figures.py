"""Scale a recording up to its shape's full size, and set each count beside its floor."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from benchmarks.counts.recording import Recording, record, waits_per_round
from benchmarks.counts.shapes import Shape, Shrinkage
from benchmarks.gpu_check import floors
from benchmarks.gpu_check.floors import CODE, ENTRY, LABEL, MARGIN, Growth
from gpuboost.data.layout import BYTE_BINS
from gpuboost.tree.quantisation import ROWS_PER_FLUSH

# What each array grows with. The others, such as the nodes, are as large as at full size.
BY_ROWS = {"entries", "upper_limbs", "margins", "labels", "extras", "normalisers"}
BY_CELLS = {"rows", "columns", "values"}
BY_BINS = {"sums", "kept", "edges"}
BY_GROUPS = {"splits"}
BY_TILES = {"moved", "left_rows"}  # only the atomics on them

HISTOGRAMS = ("build_histograms", "search_splits")
PARTITION = ("partition_rows",)
GRADIENTS = ("measure_gradients", "quantise_gradients", "add_leaves", "normalise")
FLOAT32 = 4


class Figure(NamedTuple):
    value: float
    floor: float


def count(shape: Shape, max_depth: int) -> dict[str, Figure]:
    case = shape.small_case(max_depth)
    table = case.make(0, 1).train
    recording = record(table, case.params, shape.shrinkage)
    growth = floors.measure_growth(recording.forest, table.X, max_depth)
    growth = Growth(*(rows * shape.shrinkage.rows for rows in growth))
    per_round = {
        "launches": Figure(len(recording.round), 2 * max_depth + 1),
        "host waits": Figure(waits_per_round(case.make(0, 0).train, case.params), 0),
        **_moved_bytes(recording, shape, growth),
        **_atomics(recording, shape, growth),
    }
    n_trees = shape.n_outputs
    per_tree = {name: Figure(f.value / n_trees, f.floor / n_trees) for name, f in per_round.items()}
    return per_tree | _per_fit(recording, shape)


def _size_factor(array: str, by: Shrinkage) -> float:
    rows = by.rows if array in BY_ROWS | BY_CELLS else 1
    features = by.features if array in BY_CELLS | BY_BINS | BY_GROUPS else 1
    return rows * features * (by.bins if array in BY_BINS else 1)


def _traffic_factor(kernel: str, array: str, by: Shrinkage) -> float:
    """Histograms do all their work once for each group of features, and the others only once."""
    features = by.features if kernel in HISTOGRAMS or array in BY_GROUPS else 1
    return features * _size_factor(array, by._replace(features=1))


def _bytes(recording: Recording, by: Shrinkage, of: Container[str]) -> float:
    return float(
        sum(
            traffic.bytes * _traffic_factor(kernel, recording.arrays[traffic.address].name, by)
            for kernel, all_traffic in recording.round
            for traffic in all_traffic
            if kernel in of and not traffic.is_shared
        )
    )


def _moved_bytes(recording: Recording, shape: Shape, growth: Growth) -> dict[str, Figure]:
    least = floors.growth_bytes(growth, shape.n_features, BYTE_BINS)

    def figure(kernels: Container[str]) -> Figure:
        floor = sum(size for names, size in least.items() if names[0] in kernels)
        return Figure(_bytes(recording, shape.shrinkage, kernels), floor)

    return {
        "bytes moved": figure({kernel for kernel, _ in recording.round}),
        "bytes of gradients": figure(GRADIENTS),
        "bytes of histograms": figure(HISTOGRAMS),
        "bytes of partitions": figure(PARTITION),
    }


def _atomics(recording: Recording, shape: Shape, growth: Growth) -> dict[str, Figure]:
    by, in_shared, in_global = shape.shrinkage, 0.0, 0.0
    for kernel, all_traffic in recording.round:
        for traffic in all_traffic:
            if traffic.is_shared:
                padding = traffic.idle_atomics  # fills each job's last step, whatever its rows
                in_shared += ((traffic.atomics - padding) * by.rows + padding) * by.features
            else:
                array = recording.arrays[traffic.address].name
                factor = by.rows if array in BY_TILES else _traffic_factor(kernel, array, by)
                in_global += traffic.atomics * factor
    # A node with more rows than a table holds must add up several tables.
    n_tables = np.ceil(growth.built[growth.built > ROWS_PER_FLUSH] / ROWS_PER_FLUSH).sum()
    return {
        "shared atomics": Figure(in_shared, 2 * shape.n_features * growth.built.sum()),
        "global atomics": Figure(in_global, 2 * shape.n_features * BYTE_BINS * n_tables),
    }


def _per_fit(recording: Recording, shape: Shape) -> dict[str, Figure]:
    by, arrays, n_cells = shape.shrinkage, recording.arrays, shape.n_rows * shape.n_features
    held = recording.device_bytes + sum(
        array.n_bytes * (_size_factor(array.name, by) - 1) for array in arrays.values()
    )
    uploaded = sum(
        size * (_size_factor(arrays[address].name, by) if address in arrays else 1)
        for address, size in recording.uploads
    )
    needed = n_cells * CODE + shape.n_rows * (LABEL + shape.n_outputs * (MARGIN + ENTRY))
    return {
        "bytes held": Figure(held, needed),
        "bytes uploaded": Figure(uploaded, (n_cells + shape.n_rows) * FLOAT32),
    }
