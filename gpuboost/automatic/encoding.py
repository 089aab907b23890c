"""Columns of many categories as numbers to train on, and the trees back as ordinary ones.

Each such number is a function of the category, so a threshold on it is a set of categories. A
training row's target statistic leaves out its random block of rows, since its own label would give
the answer away.
"""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from gpuboost.arrays import Array, read_only
from gpuboost.automatic.draws import draw_below
from gpuboost.automatic.statistics import BLOCKS, Column, Tally, list_targets
from gpuboost.collective import locate_rows
from gpuboost.data.chunks import CHUNK_BYTES, ChunkedTable, host_chunks
from gpuboost.data.dataset import Dataset
from gpuboost.data.schema import Schema
from gpuboost.data.sparse import Features, SparseTable, as_dense, compress, sparse_missing
from gpuboost.formulas.elementary import ORDERING_ROWS
from gpuboost.model.forest import Forest
from gpuboost.objectives import Objective
from gpuboost.objectives.sample import Sample
from gpuboost.params import Params
from gpuboost.threads import Pool
from gpuboost.tree.constraints import read_directions, read_interaction_sets

STATISTICS, SHUFFLES = "target statistics", "random orders"

FEW_LEVELS = 16  # up to here, sorting a node's categories does as well


def many_levelled(schema: Schema, ignored: frozenset[int]) -> dict[int, int]:
    counts = sorted(schema.n_categories.items())
    return {f: count for f, count in counts if count > FEW_LEVELS and f not in ignored}


class Plan(NamedTuple):
    kind: str | None  # how columns of many categories are encoded, if they are
    sorted_levels: int  # one with no more categories than this also stays as it is
    ignored: frozenset[int]  # features


class Encoding:
    """The features that are neither replaced nor ignored come first, and then the new columns."""

    def __init__(
        self,
        data: Dataset,
        sample: Sample,
        objective: Objective,
        plan: Plan,
        seed: int,
    ) -> None:
        self.schema = schema = data.schema
        kind, sorted_levels, ignored = plan
        self.sparse_missing = sparse_missing(data.features, sample.collective)  # encoding hides NaN
        levels = many_levelled(schema, ignored) if kind else {}
        replaced = [feature for feature, count in levels.items() if count > sorted_levels]
        self._kept = np.setdiff1d(np.arange(schema.n_features), [*replaced, *ignored])
        self._changes_nothing = not (levels or ignored)
        self._columns: list[Column] = []
        self._blocks: Array | None = None
        if levels:
            rows = np.arange(len(data)) + locate_rows(len(data), sample.collective)[0]
            self._blocks = draw_below(BLOCKS, rows, seed, ORDERING_ROWS).astype(np.uint8)
            targets = list_targets(sample, objective) if kind == STATISTICS else []
            for feature, codes in _read_codes(data.features, list(levels)).items():
                tally = Tally(feature, levels[feature] + 1, codes, self._blocks, sample)
                self._columns += [tally.counts(), *map(tally.statistic, targets)]
                self._columns += tally.orders(seed) if kind == SHUFFLES else []
        self._sources = np.append(self._kept, [c.feature for c in self._columns]).astype(np.int32)

    def encode(self, table: Dataset, *, is_training: bool = False) -> Dataset:
        if self._changes_nothing:
            return table
        schema, encoded = self.schema, copy.copy(table)
        places = enumerate(self._kept.tolist())
        categories = {i: schema.categories[f] for i, f in places if f in schema.categories}
        encoded.schema = Schema(len(self._sources), None, categories)
        features = table.features_for(schema)
        blocks = self._blocks if is_training else None
        if isinstance(features, SparseTable):
            codes = _read_codes(features, [column.feature for column in self._columns])
            new = (_look_up(c, codes[c.feature], blocks)[:, None] for c in self._columns)
            parts = [features.matrix[:, self._kept], *(compress(c, features.absent) for c in new)]
            encoded.features = SparseTable(scipy.sparse.hstack(parts, "csr"), features.absent)
        else:
            lazy = _Encoded(features, self._kept, self._columns, blocks)
            encoded.features = lazy[:] if lazy.size * lazy.itemsize <= 4 * CHUNK_BYTES else lazy
        return encoded

    def translate(self, params: Params) -> Params:
        """The constraints, for the encoded table's columns."""
        if self._changes_nothing:
            return params
        schema, changes = self.schema, dict[str, Any]()
        if params.monotone_constraints is not None:
            directions = read_directions(params.monotone_constraints, schema)
            changes["monotone_constraints"] = directions[self._sources].tolist()
        if params.interaction_constraints is not None:
            sets = read_interaction_sets(params.interaction_constraints, schema)
            changes["interaction_constraints"] = [
                np.flatnonzero(np.isin(self._sources, list(features))).tolist() for features in sets
            ]
        if not any(feature in schema.categories for feature in self._kept):
            changes |= {"max_cat_to_onehot": None, "max_cat_threshold": None}
        return dataclasses.replace(params, **changes)

    def originals(self, features: tuple[int, ...]) -> tuple[int, ...]:
        """Those of an encoded table's features that are the user's own, by their numbers there."""
        return tuple(int(self._kept[f]) for f in features if f < len(self._kept))

    def decode(self, forest: Forest) -> Forest:
        """A forest for the user's table. Nodes that make the same split share a set."""
        if self._changes_nothing:
            return forest
        nodes, sets = forest.nodes.copy(), [forest.sets]
        inner = np.where(forest.is_leaf, -1, nodes["feature"])
        nodes["feature"] = np.where(forest.is_leaf, 0, self._sources[inner])
        for place, column in enumerate(self._columns, len(self._kept)):
            for missing_left in (0, 1):
                at = np.flatnonzero(
                    (inner == place) & (forest.nodes["missing_left"] == missing_left)
                )
                thresholds, which = np.unique(nodes["threshold"][at], return_inverse=True)
                bits = np.zeros((len(thresholds), -(-len(column.values) // 32) * 32), np.bool_)
                goes_left = column.values < thresholds[:, None]
                bits[:, : len(column.values)] = np.where(
                    np.isnan(column.values), missing_left, goes_left
                )
                words = np.packbits(bits, axis=1, bitorder="little").view("<u4")
                nodes["set"][at] = sum(map(len, sets)) + which * words.shape[1]
                nodes["threshold"][at], nodes["missing_left"][at] = 0.0, bits[which, 0]
                sets.append(words.reshape(-1))
        return forest._replace(nodes=nodes, sets=np.concatenate(sets, dtype=np.uint32))


def _to_codes(numbers: Array) -> Array:
    return np.asarray(np.fmax(numbers + 1, 0), np.uint16)


def _read_codes(features: Features, columns: list[int]) -> dict[int, Array]:
    if not columns:
        return {}
    if isinstance(features, SparseTable):
        part = SparseTable(features.matrix[:, columns], features.absent)
        codes = _to_codes(np.asarray(as_dense(part))).T
    else:
        parts = [_to_codes(chunk[:, columns]).T for _, chunk in host_chunks(features)]
        codes = np.concatenate([np.empty((len(columns), 0), np.uint16), *parts], axis=1)
    return dict(zip(columns, codes, strict=True))


def _look_up(column: Column, codes: Array, blocks: Array | None) -> Array:
    return np.asarray(column.values[codes] if blocks is None else column.training[codes, blocks])


class _Encoded(ChunkedTable):
    def __init__(
        self, whole: Array | ChunkedTable, kept: Array, columns: list[Column], blocks: Array | None
    ) -> None:
        self._whole, self._kept, self._columns, self._blocks = whole, kept, columns, blocks
        self.shape, self.dtype = (len(whole), len(kept) + len(columns)), whole.dtype

    def chunks(self, pool: Pool | None = None) -> Iterator[Array]:
        n_rows = next(self.row_slices(), slice(1)).stop
        for first, chunk in host_chunks(self._whole, pool):
            for start in range(0, len(chunk), n_rows):
                yield self._encode(chunk[start : start + n_rows], first + start)

    def _encode(self, rows: Array, first: int) -> Array:
        encoded = np.empty((len(rows), self.shape[1]), self.dtype, order="F")
        encoded[:, : len(self._kept)] = rows[:, self._kept]
        blocks = None if self._blocks is None else self._blocks[first : first + len(rows)]
        codes = _read_codes(rows, sorted({column.feature for column in self._columns}))
        for place, column in enumerate(self._columns, len(self._kept)):
            encoded[:, place] = _look_up(column, codes[column.feature], blocks)
        return read_only(encoded)
