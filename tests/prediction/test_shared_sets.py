"""Splits may share a set of categories, as those of a default model do."""

import numpy as np
from numpy.testing import assert_array_equal

from gpuboost.model.forest import cut_trees, take_trees, with_more_categories
from tests.prediction.random_forests import CATEGORIES, draw_forest, draw_table, walk


def test_widened_sets_stay_shared_and_send_new_categories_with_missing_ones():
    random, more = np.random.default_rng(0), {1: 40, 4: 101}
    forest = draw_forest(random, 60, 1, 7, CATEGORIES)
    wider, X = with_more_categories(forest, CATEGORIES, more), draw_table(random, 300, float, more)
    unknown = X.copy()
    for feature, count in CATEGORIES.items():
        unknown[X[:, feature] >= count, feature] = np.nan
    assert_array_equal(walk(wider, X)[0], walk(forest, unknown)[0])
    assert len(wider.sets) <= 36 * (2 + 4) < (forest.nodes["set"] >= 0).sum()


def test_the_first_trees_keep_the_sets_that_later_ones_share():
    forest = draw_forest(np.random.default_rng(1), 4, 1, 7, CATEGORIES)
    first = cut_trees(take_trees(forest, np.tile(np.arange(4), 2)), 0, 4)
    assert len(first.sets) > first.nodes["set"].max() >= 0
