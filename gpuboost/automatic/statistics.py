"""Numbers that stand for the categories of one column. All sums are of integers, and global."""

from typing import NamedTuple

import numpy as np

from gpuboost.arrays import Array
from gpuboost.automatic.draws import draw_below
from gpuboost.formulas.elementary import SHUFFLING_CATEGORIES
from gpuboost.objectives import Objective
from gpuboost.objectives.sample import Sample
from gpuboost.sums import largest_magnitude
from gpuboost.tree.quantisation import fixed_point_scale

MOST_TARGETS = 8
BLOCKS = 4
_PRIOR_ROWS = 3  # draw a rare category towards the mean
ORDERS = 10
_PLACES = 255  # in a random order, so that each has a bin


class Column(NamedTuple):
    feature: int
    values: Array  # float32 [code], where code 0 is missing
    training: Array  # float32 [code, block]: what a training row has instead


def list_targets(sample: Sample, objective: Objective) -> list[Array]:
    """Each label column, or whether a row is of each frequent class: centred, weighted, whole."""
    columns = list(sample.columns[:MOST_TARGETS])
    if objective.kind == "classes":
        counts = np.bincount(columns[0].astype(np.intp), minlength=objective.n_outputs)
        frequent = np.argsort(-sum(sample.collective.gather(counts)), kind="stable")
        columns = [columns[0] == number for number in frequent[:MOST_TARGETS]]
    centred = ((column - sample.mean(column)) * sample.all_weights for column in columns)
    return [_to_integers(values, sample)[0] for values in centred]


def _to_integers(values: Array, sample: Sample) -> tuple[Array, float]:
    largest = max(sample.collective.gather(largest_magnitude(values)))
    scale = float(fixed_point_scale(largest, sample.sum_bits))
    return np.floor(values * scale + 0.5).astype(np.int64), scale


class Tally:
    def __init__(
        self, feature: int, n_codes: int, codes: Array, blocks: Array, sample: Sample
    ) -> None:
        self._feature, self._n_codes, self._sample = feature, n_codes, sample
        self._cells = codes.astype(np.intp) * BLOCKS + blocks
        weights, scale = _to_integers(sample.all_weights, sample)
        self._rows = self._add_up((sample.all_weights > 0).astype(np.int64))[:, -1]
        prior = _PRIOR_ROWS * scale * sample.total_weight / self._rows.sum()
        self._weights = self._add_up(weights) + prior

    def _add_up(self, values: Array) -> Array:
        """[code, block + 1]: the sums without each block, and then over all."""
        sums = np.zeros(self._n_codes * BLOCKS, np.int64)
        np.add.at(sums, self._cells, values)
        self._sample.collective.sum(sums)
        by_block = sums.reshape(-1, BLOCKS)
        whole = by_block.sum(axis=1, keepdims=True)
        return np.hstack([whole - by_block, whole])

    def _fixed(self, values: Array, training: Array) -> Column:
        by_block = np.broadcast_to(training.astype(np.float32)[:, None], (len(values), BLOCKS))
        return Column(self._feature, values.astype(np.float32), by_block)

    def counts(self) -> Column:
        """How many other rows have the category, as a new row would count them."""
        return self._fixed(self._rows, self._rows - 1)

    def statistic(self, target: Array) -> Column:
        means = (self._add_up(target) / self._weights).astype(np.float32)
        return Column(self._feature, means[:, -1], means[:, :-1])

    def orders(self, seed: int) -> list[Column]:
        codes, columns = np.arange(self._n_codes), []
        for variant in range(self._feature * ORDERS, (self._feature + 1) * ORDERS):
            places = draw_below(_PLACES, codes, seed, SHUFFLING_CATEGORIES, variant)
            values = np.where((codes == 0) | (self._rows == 0), np.nan, places)
            columns.append(self._fixed(values, values))
        return columns
