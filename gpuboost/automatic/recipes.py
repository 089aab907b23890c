"""The parameters worth trying on a table, by its size and task."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuboost.automatic.encoding import SHUFFLES, STATISTICS, Plan, many_levelled
from gpuboost.automatic.statistics import MOST_TARGETS, ORDERS
from gpuboost.data.schema import Schema
from gpuboost.formulas.elementary import log
from gpuboost.objectives import Objective
from gpuboost.objectives.sample import Sample
from gpuboost.sums import global_quantiles

SEARCH_CELLS = 4_000_000  # rows x features x outputs, up to which several recipes are tried
_SORTED_ROWS = 100  # for each category
_WIDE_BIN_ROWS, _WIDE_BIN_CELLS = 2000, 1_000_000


class Recipe(NamedTuple):
    params: dict[str, Any]
    plan: Plan
    pace: float | None  # its learning rate over the usual one; None if the rate is the user's
    number: int = 0  # its place in the list

    def changed(self, **changes: Any) -> "Recipe":
        return self._replace(params=self.params | changes)


class Size(NamedTuple):
    rows: int
    row_weight: float  # the median, but at least 1

    @classmethod
    def of(cls, sample: Sample) -> "Size":
        """Rows without weight do not count."""
        counts, collective = (sample.all_weights > 0) * 1.0, sample.collective
        rows = sum(collective.gather(int(np.count_nonzero(counts))))
        if not any(collective.gather(len(sample.weights))):
            return cls(rows, 1.0)
        return cls(
            rows, max(*global_quantiles(sample.all_weights, counts, (0.5,), collective), 1.0)
        )

    def between(self, small: float, large: float) -> float:
        """From `small` at 10,000 rows to `large` at a million, evenly in the logarithm."""
        place = float(log(self.rows / 1e4) / log(100.0))
        return small + (large - small) * min(max(place, 0.0), 1.0)


def list_recipes(
    schema: Schema, size: Size, objective: Objective, encodes: bool, ignored: frozenset[int]
) -> list[Recipe]:
    """The first suits most tables. The others suit some, and err differently, so blend well."""
    levels = sorted(many_levelled(schema, ignored).values()) if encodes else []
    n_features = schema.n_features - len(ignored)
    cells = size.rows * n_features * objective.n_outputs
    # An encoded column gives way to its counts and its statistics.
    encoded = n_features + len(levels) * min(objective.n_outputs, MOST_TARGETS)
    # Of many features, few are enough for one tree.
    few = min(1.0, 8 / math.sqrt(encoded))
    hessian = size.row_weight * (2 / objective.n_outputs if objective.kind == "classes" else 1)
    noise = size.row_weight if objective.margin_unit else 1.0
    if objective.kind == "ranking":  # whose gradients are not a likelihood's
        noise /= 10

    def recipe(
        depth: float,
        by_tree: float,
        by_node: float,
        *,
        rows: float = 1.0,
        strength: float = 3.0,
        penalty: float = 1.0,
        smooth: float = 3.0,
        damping: float = 0.0,
        sorts: bool = False,
    ) -> Recipe:
        # Statistics cannot tell apart categories that differ only in their interactions.
        sorted_levels = size.rows // _SORTED_ROWS if sorts else 0
        n_sorted = sum(count <= sorted_levels for count in levels)
        width = encoded + n_sorted
        damps = "hessian_damping" in objective.parameters
        pace = 2.0 if objective.kind == "classes" else 1 + damping * damps
        params = {
            "learning_rate": round(size.between(0.04, 0.1) * pace, 3),
            "max_depth": round(depth),
            # This also keeps light categories out of sorted sets.
            "min_child_weight": round(size.between(0.25, 5) if n_sorted else 0.01, 2) * hessian,
            "reg_lambda": round(size.between(0.3, 5) * penalty, 3) * hessian,
            "path_smooth": smooth * hessian,
            "random_strength": strength * noise,
            "subsample": rows,
            "colsample_bytree": min(max(math.ceil(by_tree * width), 3) / width, 1.0),
            "colsample_bynode": by_node,
        }
        params |= {"hessian_damping": damping} if damps else {}
        return Recipe(params, Plan(STATISTICS if levels else None, sorted_levels, ignored), pace)

    usual = recipe(size.between(6, 10), size.between(0.6, 0.8) * few, 0.7, damping=0.5, sorts=True)
    if cells > SEARCH_CELLS:
        return [usual]
    # With next to no penalty, trees go on widening the margins of data that they already fit.
    light = recipe(
        size.between(5, 7), few, 0.4, rows=0.8, strength=4, penalty=0.1, smooth=0, damping=1.0
    )
    if size.rows >= _WIDE_BIN_ROWS and cells <= _WIDE_BIN_CELLS:
        usual, light = usual.changed(max_bin=1024), light.changed(max_bin=1024)
    recipes = [usual, light, recipe(size.between(9, 12), 0.7 * few, 0.5, rows=0.9, smooth=10)]
    # Every split is the greediest, which finds interactions that no single column hints at.
    plain = recipe(size.between(6, 8), 1.0, 1.0, strength=0, penalty=3, smooth=0)
    rate = round(2 * plain.params["learning_rate"], 3)
    plain = plain._replace(plan=Plan(None, 0, ignored), pace=2 * (plain.pace or 1))
    recipes.append(plain.changed(learning_rate=rate, min_child_weight=hessian / 2))
    every = many_levelled(schema, frozenset()).values() if encodes else []
    if len(every) >= 2 and max(every) > 100:
        # Deep trees on a few shuffled columns find the combinations of categories that matter.
        share = max(min(len(levels), 5) / (n_features + len(levels) * ORDERS), 0.05)
        deep = recipe(18, 1.0, 1.0, strength=20, smooth=0)._replace(plan=Plan(SHUFFLES, 0, ignored))
        rate = round(1.5 * deep.params["learning_rate"], 3)
        recipes.append(
            deep.changed(colsample_bytree=share, reg_lambda=4 * hessian, learning_rate=rate)
        )
    return recipes
