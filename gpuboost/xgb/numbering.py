"""Number a model's nodes as its XGBoost file will, so that leaves, dumps and files agree."""

import dataclasses

import numpy as np

import gpuboost
from gpuboost.model.levels import link, unlink


def as_saved(model: gpuboost.Booster) -> gpuboost.Booster:
    """The same predictions, with missing values going left at every categorical split."""
    forest = model.forest
    is_turned = (forest.nodes["set"] >= 0) & (forest.nodes["missing_left"] == 0)
    if not is_turned.any():
        return model
    nodes, is_leaf = forest.nodes.copy(), forest.is_leaf
    nodes["missing_left"][is_turned] = 1
    counts, turned = model.schema.n_categories, nodes[is_turned]
    sizes = np.array([counts[feature] // 32 + 1 for feature in turned["feature"].tolist()])
    firsts = np.cumsum(sizes) - sizes
    complements = ~forest.sets[np.arange(sizes.sum()) + np.repeat(turned["set"] - firsts, sizes)]
    nodes["set"][is_turned] = len(forest.sets) + firsts

    roots = np.repeat(forest.starts[:-1], np.diff(forest.starts))  # [node]
    levels = [forest.starts[:-1]]
    while len(splits := levels[-1][~is_leaf[levels[-1]]]):
        sides = np.column_stack((is_turned[splits], ~is_turned[splits]))
        levels.append(((roots[splits] + nodes["left"][splits])[:, None] + sides).reshape(-1))
    order = np.concatenate(levels)
    order = order[np.argsort(roots[order], kind="stable")]
    moved = forest._replace(
        nodes=nodes[order],
        sets=np.append(forest.sets, complements),
        gains=forest.gains[order],
        covers=forest.covers[order],
    )
    return dataclasses.replace(model, forest=link(unlink(moved), model.schema.n_features, counts))
