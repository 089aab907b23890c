"""The parameters worth trying on a table, by its size and task."""

import math
from typing import Any, NamedTuple

from gpuboost.automatic.encoding import SHUFFLES, STATISTICS, count_columns, many_levelled
from gpuboost.data.schema import Schema
from gpuboost.formulas.elementary import log
from gpuboost.objectives import Objective

SEARCH_CELLS = 4_000_000  # rows x features x outputs, up to which several recipes are tried
_WIDE_BIN_CELLS = 1_000_000


class Recipe(NamedTuple):
    params: dict[str, Any]
    categories: str  # how columns of many categories are encoded


class Size(NamedTuple):
    rows: int
    row_weight: float  # the mean

    def between(self, small: float, large: float) -> float:
        """From `small` at 10,000 rows to `large` at a million, evenly in the logarithm."""
        place = float(log(self.rows / 1e4) / log(100.0))
        return small + (large - small) * min(max(place, 0.0), 1.0)


def list_recipes(schema: Schema, size: Size, objective: Objective, encodes: bool) -> list[Recipe]:
    """The first suits most tables. The others suit some, and err differently, so blend well."""
    levels = sorted(many_levelled(schema).values()) if encodes else []
    cells = size.rows * schema.n_features * objective.n_outputs
    width = count_columns(schema, STATISTICS, objective.n_outputs) if levels else schema.n_features
    # Of many features, few are enough for one tree.
    few = min(1.0, 8 / math.sqrt(width))
    rate = size.between(0.035, 0.1) * (2 if objective.kind == "classes" else 1)
    noise = size.row_weight if objective.margin_unit else 1.0
    if objective.kind == "ranking":  # whose gradients are not a likelihood's
        noise /= 10

    def recipe(
        depth: float, by_tree: float, by_node: float, rows: float, strength: float, smooth: float
    ) -> dict[str, Any]:
        return {
            "learning_rate": round(rate, 3),
            "max_depth": round(depth),
            "min_child_weight": 0.01 * size.row_weight,
            "reg_lambda": size.between(0.3, 5) * size.row_weight,
            "path_smooth": smooth * size.row_weight,
            "random_strength": strength * noise,
            "subsample": rows,
            "colsample_bytree": math.ceil(by_tree * width) / width,
            "colsample_bynode": by_node,
        }

    usual = recipe(size.between(6, 10), size.between(0.6, 0.8) * few, 0.7, 1.0, 3, 3)
    if cells <= _WIDE_BIN_CELLS:
        usual["max_bin"] = 1024
    recipes = [Recipe(usual, STATISTICS)]
    if cells <= SEARCH_CELLS:
        recipes.append(Recipe(recipe(size.between(5, 7), few, 0.6, 0.7, 4, 3), STATISTICS))
        recipes.append(Recipe(recipe(size.between(9, 12), 0.7 * few, 0.5, 0.9, 3, 10), STATISTICS))
        if len(levels) >= 2 and levels[-1] > 100:
            # Deep trees on a few shuffled columns find the combinations of categories that matter.
            share = min(5 / len(levels), 1.0) * len(levels) / count_columns(schema, SHUFFLES, 0)
            deep = recipe(16, 1.0, 1.0, 1.0, 20, 0) | {"reg_lambda": 3 * size.row_weight}
            deep |= {"colsample_bytree": max(share, 0.05), "learning_rate": round(2 * rate, 3)}
            recipes.append(Recipe(deep, SHUFFLES))
    return recipes
