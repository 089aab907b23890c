"""XGBoost holds everything in float32. So does the adapter, unless that would lose what counts."""

from typing import Any

import numpy as np

import gpuboost
from gpuboost.arrays import Array
from gpuboost.data.chunks import ChunkedTable
from gpuboost.data.sparse import Features, SparseTable
from gpuboost.formats.xgboost_limits import loses_leaves
from gpuboost.objectives.point import identity

_SAMPLE_ROWS, _SAMPLE_CELLS, _FEWEST_ROWS = 4096, 1 << 20, 256
_BINS = 256  # values that share a float32 are no loss if they would share a bin too
_STRAYS = 1 / 32  # of a column's values may meet by chance
_NOISE, _LARGEST_NOISE = 2.0**-36, 1e-7  # arithmetic leaves such gaps, as in 0.1 + 0.2 - 0.3


def sample_of(features: Features) -> Any:
    """Some rows, always the same ones, as a host array or a CSR array."""
    n_rows, width = len(features), features.size // len(features) + 1
    count = min(n_rows, _SAMPLE_ROWS, max(_SAMPLE_CELLS // width, _FEWEST_ROWS))
    rows = np.sort(np.random.default_rng(0).choice(n_rows, count, replace=False))
    if isinstance(features, ChunkedTable):
        return features.sampler(rows)(np.arange(features.shape[1])).T
    return features.matrix[rows] if isinstance(features, SparseTable) else features[rows]


@np.errstate(over="ignore")
def merges(sample: Any) -> bool:
    """Whether float32 would merge values of a column that deserve bins of their own."""
    if sample.dtype == np.float32:
        return False
    columns, values = _distinct(sample)
    rounded = values.astype(np.float32)
    if (rounded == values).all():
        return False
    firsts = _firsts(columns, rounded)
    lasts, owners = np.append(firsts[1:], len(values)) - 1, columns[firsts]
    counts, largest = np.bincount(columns), np.zeros(sample.shape[1])
    np.maximum.at(largest, columns, np.abs(values))
    is_real = values[lasts] - values[firsts] > np.minimum(largest * _NOISE, _LARGEST_NOISE)[owners]
    lost = (lasts - firsts) * (is_real & ((lasts - firsts) * _BINS > counts[owners]))
    return bool((np.bincount(owners, lost) > counts * _STRAYS).any())


def _distinct(sample: Any) -> tuple[Array, Array]:
    """The distinct finite values with their columns, sorted by column and then by value."""
    if isinstance(sample, np.ndarray):
        columns = np.arange(sample.shape[1]).repeat(len(sample))
        values = np.sort(sample.T, axis=1).reshape(-1)
    else:
        order = np.lexsort((sample.data, sample.indices))
        columns, values = sample.indices[order], sample.data[order]
    kept = _firsts(columns, values)
    kept = kept[np.isfinite(values[kept])]
    return columns[kept], values[kept]


def _firsts(columns: Array, values: Array) -> Array:
    is_first = np.ones(len(values), np.bool_)
    is_first[1:] = (columns[1:] != columns[:-1]) | (values[1:] != values[:-1])
    return np.flatnonzero(is_first)


def label_type(labels: Array) -> type:
    is_fine = labels.size and merges(sample_of(labels.reshape(len(labels), -1)))
    return np.float64 if is_fine else np.float32


def prediction_type(model: gpuboost.Booster) -> type:
    """float64 if float32 would lose the leaves beside the base margin, as for labels near 1e9."""
    if model.objective.link is not identity or not model.n_rounds:
        return np.float32
    return np.float64 if loses_leaves(model.forest).any() else np.float32
