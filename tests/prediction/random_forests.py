"""Forests of any shape, and the obvious way to walk them."""

import numpy as np

from gpuboost.model.forest import Forest, ForestNode

N_FEATURES = 6
CATEGORIES = {1: 5, 4: 100}
EDGES = [0.0, -0.0, 1e-45, -1e-45, 1e-320, 0.1, -0.1, 1.0, 3e38, 1e300, np.inf, -np.inf]


def draw_forest(random, n_trees, n_outputs, depth, categories, chance=0.85):
    """Each level has at least one split, so a low `chance` of others gives lopsided trees."""
    sets = random.integers(0, 2**32, 40, np.uint32)  # which the nodes share
    trees = []
    for tree_depth in (depths := random.integers(0, depth + 1, n_trees).astype(np.int32)):
        nodes, level = [], 1
        for remaining in range(tree_depth, -1, -1):
            splits = random.random(level) < chance
            splits[random.integers(level)] = True
            splits &= remaining > 0
            left = len(nodes) + level
            for is_split in splits:
                feature, value = random.integers(N_FEATURES), random.normal()
                if not is_split:
                    nodes.append((np.nan, value, 0, len(nodes), 1, -1))
                    continue
                threshold = random.choice(EDGES) if random.random() < 0.3 else random.normal()
                split = (0.0, random.integers(36)) if feature in categories else (threshold, -1)
                nodes.append((split[0], value, feature, left, random.integers(2), split[1]))
                left += 2
            level = 2 * splits.sum()
        trees.append(np.array(nodes, ForestNode.dtype()))
    nodes = np.concatenate(trees, dtype=ForestNode.dtype())
    starts, zeros = np.cumsum([0, *map(len, trees)]), np.zeros(len(nodes))
    return Forest(random.normal(size=n_outputs), starts, depths, nodes, sets, zeros, zeros)


def draw_table(random, n_rows, dtype, categories):
    X = random.normal(size=(n_rows, N_FEATURES))
    X = np.where(random.random(X.shape) < 0.5, random.choice(EDGES, X.shape), X)
    for feature, count in categories.items():
        X[:, feature] = random.integers(count, size=n_rows)
    X[random.random(X.shape) < 0.15] = np.nan
    with np.errstate(over="ignore", under="ignore"):
        return X.astype(dtype)


def walk(forest, X):
    """Return the leaves and the margins."""
    X, leaves = X.astype(np.float64), np.zeros((len(X), len(forest.depths)), np.int32)
    margins = np.tile(forest.base_margin, (len(X), 1))
    for tree, root in enumerate(forest.starts[:-1]):
        for _ in range(forest.depths[tree]):
            nodes = forest.nodes[root + leaves[:, tree]]
            values, has_set = X[np.arange(len(X)), nodes["feature"]], nodes["set"] >= 0
            right = np.where(
                np.isnan(values), ~nodes["missing_left"] & 1, values >= nodes["threshold"]
            )
            codes = np.nan_to_num(values[has_set] + 1).astype(int)
            right[has_set] = ~forest.sets[nodes["set"][has_set] + codes // 32] >> codes % 32 & 1
            leaves[:, tree] = nodes["left"] + right
        margins[:, tree % margins.shape[1]] += forest.nodes["value"][root + leaves[:, tree]]
    return leaves, margins
