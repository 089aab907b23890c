"""Random forests of any shape, and Shapley values straight from their definition."""

import dataclasses
import itertools
import math

import numpy as np

import gpuboost
from gpuboost.data.schema import Schema
from gpuboost.model.forest import Forest, ForestNode

N_CATEGORIES = 40  # of feature 0, so that a set has two words


def booster_with(forest, n_features):
    trained = gpuboost.train({"device": "cpu", "n_jobs": 1}, gpuboost.Dataset([[0.0]], [0.0]), 1)
    schema = Schema(n_features, None, {0: tuple(range(N_CATEGORIES))})
    n_rounds = len(forest.depths) // len(forest.base_margin)
    return dataclasses.replace(trained, forest=forest, schema=schema, n_rounds=n_rounds)


def random_forest(rng, n_trees, n_outputs, grow, pick):
    """`grow(depth, is_left)` says if a node splits, and `pick(depth)` on what. Sets are shared."""
    nodes, covers, starts, depths = [], [], [0], []
    for _ in range(n_trees):
        queue = [(0, True, 100.0)]
        for index, (depth, is_left, cover) in enumerate(queue):
            covers.append(cover)
            if not grow(depth, is_left):
                nodes.append((np.nan, rng.normal(), 0, index, 1, -1))
                continue
            feature = pick(depth)
            threshold, word = (rng.normal(), -1) if feature else (0.0, 2 * rng.integers(3))
            nodes.append((threshold, 0.0, feature, len(queue), rng.integers(2), word))
            share = rng.choice([0.0, 1e-300, 1.0, rng.random()], p=[0.04, 0.04, 0.04, 0.88])
            queue += [(depth + 1, True, cover * share), (depth + 1, False, cover * (1 - share))]
        starts.append(len(nodes))
        depths.append(queue[-1][0])
    return Forest(
        rng.normal(size=n_outputs),
        np.array(starts),
        np.array(depths, np.int32),
        np.array(nodes, ForestNode.dtype()),
        rng.integers(2**32, size=6, dtype=np.uint32),
        np.ones(len(nodes)),
        np.array(covers),
    )


def random_rows(rng, n_rows, n_features):
    X = rng.normal(size=(n_rows, n_features))
    X[:, 0] = rng.integers(N_CATEGORIES, size=n_rows)
    X[rng.random(X.shape) < 0.15] = np.nan
    return X


def expected_leaf(forest, root, X, known, index=0):
    node = forest.nodes[root + index]
    if node["left"] == index:
        return np.full(len(X), node["value"])
    left, right = (expected_leaf(forest, root, X, known, node["left"] + i) for i in (0, 1))
    if node["feature"] not in known:
        a, b = forest.covers[root + node["left"] :][:2]
        return (a * left + b * right) / (a + b) if a + b else (left + right) / 2
    x = X[:, node["feature"]]
    if node["set"] < 0:
        return np.where(
            np.where(np.isnan(x), node["missing_left"], x < node["threshold"]), left, right
        )
    codes = np.nan_to_num(x + 1).astype(int)
    return np.where(forest.sets[node["set"] + codes // 32] >> codes % 32 & 1, left, right)


def subsets(items):
    return [frozenset(s) for k in range(len(items) + 1) for s in itertools.combinations(items, k)]


def brute_force(forest, X):
    """Values [row, output, feature + 1], and interactions."""
    n, everyone = X.shape[1], set(range(X.shape[1]))
    worth = {}
    for known in subsets(everyone):
        leaves = np.array([expected_leaf(forest, root, X, known) for root in forest.starts[:-1]])
        worth[known] = leaves.reshape(-1, len(forest.base_margin), len(X)).sum(axis=0).T
    values = np.zeros((len(X), len(forest.base_margin), n + 1))
    pairs = np.zeros((*values.shape, n + 1))
    values[..., n] = worth[frozenset()] + forest.base_margin
    for i in everyone:
        for s in subsets(everyone - {i}):
            values[..., i] += (worth[s | {i}] - worth[s]) / (n * math.comb(n - 1, len(s)))
            for j in everyone - s - {i}:
                joint = worth[s | {i, j}] - worth[s | {i}] - worth[s | {j}] + worth[s]
                pairs[..., i, j] += joint / (2 * (n - 1) * math.comb(n - 2, len(s)))
    pairs[..., range(n + 1), range(n + 1)] = values - pairs.sum(axis=-1)
    return values, pairs
