"""A forest's sets of categories as XGBoost has them: lists of the codes that go right."""

from typing import Any, NamedTuple

import numpy as np

from gpuboost.arrays import Array
from gpuboost.booster import Booster
from gpuboost.data.schema import OPEN_CODES
from gpuboost.formats.xgboost_limits import check_listed, stored_categories
from gpuboost.model.forest import distinct_sets, members

_SHORT_LIST = 32  # codes, for which turning a split round would save nothing


class _Feature(NamedTuple):
    codes: Array  # int32: XGBoost's code of each of our categories, increasing
    order: Array  # those categories
    zero: int  # the bit of the category 0, or else of missing values
    follows_missing: bool  # an unknown code does
    is_by_value: bool  # so that XGBoost refuses an unknown category before it reaches a split


class Lists:
    """XGBoost sends unknown codes left, and we send them with missing values. Where those go right
    the split is *turned*: its children change places. If no code can be unknown, a long list is
    turned whenever that shortens it.
    """

    def __init__(self, booster: Booster) -> None:
        self._sets = booster.forest.sets
        self.stored = {
            feature: stored_categories(booster, feature) or [0]  # None if no split uses it
            for feature in booster.schema.categories
        }
        self._features = {f: _describe(booster, f, values) for f, values in self.stored.items()}
        self._turned: set[tuple[int, int]] = set()
        n_listed = 0
        for feature, firsts, _, places in distinct_sets(booster.forest):
            for first, uses in zip(firsts.tolist(), np.bincount(places).tolist(), strict=True):
                n_listed += uses * self._choose_side(feature, first)
        check_listed(n_listed)

    def _bits(self, feature: int, first: int) -> Array:
        return members(self._sets, first, len(self._features[feature].codes))

    def _choose_side(self, feature: int, first: int) -> int:
        """Returns the length of the list."""
        about, bits = self._features[feature], self._bits(feature, first)
        n_left = int(np.count_nonzero(bits[1:]))
        n_right = len(bits) - 1 - n_left
        turns = not bits[0] and about.follows_missing
        if about.is_by_value and max(n_left, n_right) > _SHORT_LIST:
            turns = n_left < n_right
        if turns:
            self._turned.add((feature, first))
            return n_left
        return n_right

    def turns(self, feature: int, first: int) -> bool:
        return (feature, first) in self._turned

    def codes(self, feature: int, first: int) -> Array:
        about, bits = self._features[feature], self._bits(feature, first)
        codes = about.codes[bits[1:][about.order] == self.turns(feature, first)]
        unused = about.codes.max(initial=0) + 1  # a list cannot be empty
        return codes if len(codes) else np.array([unused], np.int32)

    def sends_zero_left(self, feature: int, first: int) -> bool:
        """Before any turning."""
        return bool(self._bits(feature, first)[self._features[feature].zero])


def _describe(booster: Booster, feature: int, stored: list[Any]) -> _Feature:
    schema, known = booster.schema, {value: code for code, value in enumerate(stored)}
    categories = schema.categories[feature]
    codes = np.array([known.get(value, 0) for value in categories], np.int32)
    order = np.argsort(codes, kind="stable")
    zero = categories.index(0) + 1 if 0 in categories else 0
    # A model with XGBoost's conventions keeps its nodes' numbers, which its dumps show.
    is_by_value = stored != list(range(len(stored))) and not schema.rounds_to_float32
    follows_missing = schema.codes.get(feature, OPEN_CODES) == OPEN_CODES
    return _Feature(codes[order], order, zero, follows_missing, is_by_value)
