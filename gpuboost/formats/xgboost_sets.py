"""A forest's sets of categories as XGBoost has them: lists of the codes that go right."""

import dataclasses
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.booster import Booster
from gpuboost.data.schema import OPEN_CODES
from gpuboost.formats.xgboost_limits import check_listed, stored_categories
from gpuboost.model.forest import distinct_sets, members, words_of
from gpuboost.model.levels import turn

_SHORT_LIST = 32  # codes, for which turning a split round would save nothing


def as_saved(booster: Booster) -> Booster:
    """The same predictions, from nodes that have the numbers that XGBoost's file gives them.

    XGBoost sends unknown codes left, and we send them with missing values. Where those go right
    the split is turned. If no code can be unknown, a long list is turned whenever that shortens it.
    """
    forest, schema = booster.forest, booster.schema
    is_turned, counts = np.zeros(len(forest.nodes), np.bool_), schema.n_categories
    for feature, firsts, splits, places in distinct_sets(forest):
        words = words_of(forest.sets, firsts, counts[feature])
        turns = (words[:, 0] & 1 == 0) & (schema.codes.get(feature, OPEN_CODES) == OPEN_CODES)
        # A model with XGBoost's conventions keeps its numbers when it is loaded or continued.
        if not schema.absent_is_missing and _refuses_unknown(booster, feature):
            n_left = _count_left(words)
            n_right = counts[feature] - n_left
            turns = np.where(np.maximum(n_left, n_right) > _SHORT_LIST, n_left < n_right, turns)
        is_turned[splits] = turns[places]
    if not is_turned.any():
        return booster
    return dataclasses.replace(booster, forest=turn(forest, is_turned, schema.n_features, counts))


def _count_left(words: Array) -> Array:
    """Each set's categories, without the bit for missing values."""
    return np.array([int.from_bytes(own.tobytes()).bit_count() - int(own[0] & 1) for own in words])


def _refuses_unknown(booster: Booster, feature: int) -> bool:
    """XGBoost does, before any split, where it matches categories by value."""
    stored = stored_categories(booster, feature) or []
    return stored != list(range(len(stored)))


class Lists:
    def __init__(self, booster: Booster) -> None:
        self._sets, counts = booster.forest.sets, booster.schema.n_categories
        self.stored = {
            feature: stored_categories(booster, feature) or [0]  # None if no split uses it
            for feature in counts
        }
        self._codes = {
            feature: _codes_of(booster.schema.categories[feature], stored)
            for feature, stored in self.stored.items()
        }
        n_listed = 0
        for feature, firsts, _, places in distinct_sets(booster.forest):
            n_left = _count_left(words_of(self._sets, firsts, counts[feature]))
            n_listed += int((counts[feature] - n_left)[places].sum())
        check_listed(n_listed)

    def codes(self, feature: int, first: int) -> Array:
        codes, order = self._codes[feature]
        listed = codes[~members(self._sets, first, len(codes))[1:][order]]
        unused = codes.max(initial=0) + 1  # a list cannot be empty
        return listed if len(listed) else np.array([unused], np.int32)


def _codes_of(categories: tuple[Any, ...], stored: list[Any]) -> tuple[Array, Array]:
    """XGBoost's codes of our categories, increasing, and those categories' numbers."""
    known = {value: code for code, value in enumerate(stored)}
    codes = np.array([known.get(value, 0) for value in categories], np.int32)
    order = np.argsort(codes, kind="stable")
    return codes[order], order
