"""A forest as a data frame."""

import functools
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.booster import Booster
from gpuboost.checks import suggest
from gpuboost.explain.wording import feature_names, value_text
from gpuboost.model.forest import Forest, distinct_sets, members

_BACKENDS = ("pandas", "polars", "pyarrow")
_SHORT_LIST = 32  # categories; a longer side is named by the other one if that is shorter


def trees_to_frame(booster: Booster, backend: Any = "pandas") -> Any:
    """A row for each node; docs/explanations.md lists the columns."""
    import narwhals as nw

    if backend not in _BACKENDS:
        raise ValueError(f"{backend!r} is not a data frame library. {suggest(backend, _BACKENDS)}")
    forest, n_outputs = booster.forest, len(booster.forest.base_margin)
    nodes, is_leaf = forest.nodes, forest.is_leaf
    trees = np.repeat(np.arange(len(forest.depths)), np.diff(forest.starts))
    names, origins = feature_names(booster.schema), np.zeros(booster.schema.n_features)
    origins[list(booster.schema.origins)] = list(map(float, booster.schema.origins.values()))
    thresholds = nodes["threshold"] + origins[nodes["feature"]]
    conditions, missing = _describe_splits(booster)
    features = np.array([*names, None], object)[np.where(is_leaf, -1, nodes["feature"])].tolist()
    columns = {
        "tree": trees,
        "round": trees // (len(forest.depths) // max(booster.n_rounds, 1) or 1),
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
    nodes, is_split = forest.nodes, ~forest.is_leaf
    conditions, missing = np.full((2, len(nodes)), None)
    missing[is_split] = np.array(["right", "left"], object)[nodes["missing_left"][is_split]]
    numeric = is_split & (nodes["set"] < 0)
    below = functools.cache(lambda feature, value: f"< {value_text(schema, feature, value)}")
    conditions[numeric] = [
        below(*pair) for pair in nodes[["feature", "threshold"]][numeric].tolist()
    ]
    for feature, firsts, splits, places in distinct_sets(forest):
        names = np.array([str(category) for category in schema.categories[feature]], object)
        texts = [_describe_set(names, members(forest.sets, f, len(names))[1:]) for f in firsts]
        conditions[splits] = np.array(texts, object)[places]
    return conditions.tolist(), missing.tolist()


def _describe_set(names: Array, goes_left: Array) -> str:
    if np.count_nonzero(goes_left) > max(len(names) // 2, _SHORT_LIST):
        return f"not in {{{', '.join(names[~goes_left].tolist())}}}"
    return f"in {{{', '.join(names[goes_left].tolist())}}}"
