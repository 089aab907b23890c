"""A forest as a data frame."""

from typing import Any

import narwhals as nw
import numpy as np

from gpuboost.arrays import Array
from gpuboost.booster import Booster
from gpuboost.checks import suggest
from gpuboost.explain.wording import category_sides, feature_names, value_text
from gpuboost.model.forest import Forest

_BACKENDS = ("pandas", "polars", "pyarrow")


def trees_to_frame(booster: Booster, backend: Any = "pandas") -> Any:
    """A row for each node; docs/explanations.md lists the columns."""
    if backend not in _BACKENDS:
        raise ValueError(f"{backend!r} is not a data frame library. {suggest(backend, _BACKENDS)}")
    forest, n_outputs = booster.forest, len(booster.forest.base_margin)
    nodes, is_leaf = forest.nodes, forest.is_leaf
    trees = np.repeat(np.arange(len(forest.depths)), np.diff(forest.starts))
    names, origins = feature_names(booster.schema), np.zeros(booster.schema.n_features)
    origins[list(booster.schema.origins)] = list(map(float, booster.schema.origins.values()))
    thresholds = nodes["threshold"] + origins[nodes["feature"]]
    conditions, missing = _describe_splits(booster)
    features = [
        None if leaf else names[f] for f, leaf in zip(nodes["feature"], is_leaf, strict=True)
    ]
    columns = {
        "tree": trees,
        "round": trees // (len(forest.depths) // booster.n_rounds),
        "output": trees % n_outputs,
        "node": np.arange(len(nodes)) - forest.starts[trees],
        "depth": node_depths(forest),
        "feature": nw.new_series("feature", features, nw.String, backend=backend),
        "condition": nw.new_series("condition", conditions, nw.String, backend=backend),
        "threshold": np.where(nodes["set"] >= 0, np.nan, thresholds),
        "missing": nw.new_series("missing", missing, nw.String, backend=backend),
        "left": np.where(is_leaf, -1, nodes["left"]),
        "right": np.where(is_leaf, -1, nodes["left"] + 1),
        "gain": np.where(is_leaf, np.nan, forest.gains),
        "cover": forest.covers.copy(),
        "value": np.where(is_leaf, nodes["value"], np.nan),
    }
    if backend == "pandas":  # whose casts to text would spell out None
        columns |= {"feature": features, "condition": conditions, "missing": missing}
    return nw.from_dict(columns, backend=backend).to_native()


def node_depths(forest: Forest) -> Array:
    depths, is_leaf = np.zeros(len(forest.nodes), np.int64), forest.is_leaf
    lefts = forest.nodes["left"] + np.repeat(forest.starts[:-1], np.diff(forest.starts))
    level, depth = forest.starts[:-1], 0
    while len(level):
        depths[level], children = depth, lefts[level[~is_leaf[level]]]
        level, depth = np.append(children, children + 1), depth + 1
    return depths


def _describe_splits(booster: Booster) -> tuple[list[str | None], list[str | None]]:
    """For each node, the condition for going left and the way of missing values."""
    forest, schema = booster.forest, booster.schema
    conditions: list[str | None] = [None] * len(forest.nodes)
    missing = conditions.copy()
    splits = np.flatnonzero(~forest.is_leaf).tolist()
    fields = forest.nodes[["feature", "threshold", "set", "missing_left"]][splits].tolist()
    for node, (feature, threshold, first_word, missing_left) in zip(splits, fields, strict=True):
        if first_word < 0:
            conditions[node] = f"< {value_text(schema, feature, threshold)}"
        else:
            left, _, missing_left = category_sides(forest, schema, node)
            conditions[node] = f"in {{{', '.join(left)}}}"
        missing[node] = "left" if missing_left else "right"
    return conditions, missing
