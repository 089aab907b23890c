"""The suite "shapes": training on tables of many sizes and kinds, one row of the sweep each.

Most cases differ from 200,000 x 28 with 100 rounds of depth 6 in one respect. Where a round is
costly there are fewer, but enough that growing trees takes longer than binning.
"""

import functools
from typing import Any

from benchmarks import changes, labels
from benchmarks.case import Case, Maker, Procedure
from benchmarks.losses import log_loss, ndcg_shortfall
from benchmarks.synthetic import generated, generated_frame, generated_sparse

N_ROWS, N_FEATURES, ROUNDS, MAX_DEPTH = 200_000, 28, 100, 6
LEVELS = (3, 5, 10, 20, 50, 100, 250)  # scikit-learn takes at most 255
# XGBoost's defaults for these depend on its version.
CATEGORY_PARAMS = {"max_cat_to_onehot": 4, "max_cat_threshold": 64}


def tree_params(objective: Any, max_depth: int, **others: Any) -> dict[str, Any]:
    """Spell out the parameters whose defaults differ between libraries."""
    return {
        "objective": objective,
        "max_depth": max_depth,
        "learning_rate": 0.1,
        "max_bin": 256,
        "reg_lambda": 1.0,
        "min_child_weight": 1.0,
    } | others


def binary_case(name: str, n_rows: int, n_features: int, *, rounds: int, max_depth: int) -> Case:
    return _binary(name, generated(n_rows, n_features), rounds, max_depth)


def _binary(
    name: str, make: Maker, rounds: int = ROUNDS, max_depth: int = MAX_DEPTH, **params: Any
) -> Case:
    return Case(name, make, tree_params("binary:logistic", max_depth, **params), rounds, log_loss)


def _dense(*table_changes: changes.Change) -> Maker:
    return generated(N_ROWS, N_FEATURES, labels.binary_labels, *table_changes)


SHAPES = [
    binary_case("1k-rows", 1000, 20, rounds=100, max_depth=6),
    binary_case("small", 10_000, 20, rounds=100, max_depth=6),
    binary_case("tall", 1_000_000, 28, rounds=100, max_depth=8),
    binary_case("10m-rows", 10_000_000, 13, rounds=30, max_depth=6),
    binary_case("5-features", 500_000, 5, rounds=100, max_depth=6),
    binary_case("wide", 100_000, 500, rounds=20, max_depth=8),
    binary_case("2000-features", 10_000, 2000, rounds=30, max_depth=6),
    _binary("depth-3", _dense(), rounds=200, max_depth=3),
    _binary("depth-14", _dense(), rounds=10, max_depth=14),
    _binary("best-first", _dense(), max_depth=0, grow_policy="lossguide", max_leaves=63),
    Case(
        "26-classes",
        generated(20_000, 16, labels.class_labels(26)),
        tree_params("multi:softprob", MAX_DEPTH, num_class=26),
        50,
        log_loss,
    ),
    _binary("0-1-columns", generated(N_ROWS, 100, labels.binary_labels, changes.as_flags)),
    _binary("low-cardinality", _dense(changes.as_few_values)),
    _binary("skewed", _dense(changes.as_skewed)),
    _binary("sorted", _dense(changes.as_sorted)),
    _binary("mostly-missing", _dense(functools.partial(changes.with_missing, share=0.9))),
    _binary("categories", generated_frame(N_ROWS, N_FEATURES, LEVELS), **CATEGORY_PARAMS),
    _binary("sparse", generated_sparse(N_ROWS, 1000, 20, one_hot=False), rounds=50),
    Case(
        "ranking",
        generated(N_ROWS, N_FEATURES, labels.class_labels(5), changes.with_queries),
        tree_params("rank:ndcg", MAX_DEPTH),
        50,
        ndcg_shortfall,
    ),
    _binary("sampling", _dense(), subsample=0.8, colsample_bytree=0.8, random_state=0),
    _binary("two-limbs", _dense(functools.partial(changes.with_weights, sigma=3.0))),
    _binary("eval-set", _dense())._replace(procedure=Procedure.EVALUATE),
]
