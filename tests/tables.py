"""Seeded tables for tests."""

import numpy as np
import pandas as pd

from gpuboost import Dataset, train

OBJECTIVES = {
    "regression": {"objective": "reg:squarederror"},
    "binary": {"objective": "binary:logistic"},
    "classes": {"objective": "multi:softprob", "num_class": 3},
}


def make_table(task, n_rows, n_features, *, seed=0, missing=0.0, levels=None, dtype=np.float32):
    """Features and noisy labels. With `levels`, each feature has that many distinct values."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_features))
    if levels:
        X = np.floor(random.random(X.shape) * levels) / levels * 4 - 2
    signal = X[:, 0] + X[:, -1] * X[:, n_features // 2] + 0.5 * random.normal(size=n_rows)
    X[random.random(X.shape) < missing] = np.nan
    edges = {"regression": None, "binary": [0.3], "classes": [-0.3, 0.8]}[task]
    return X.astype(dtype), signal if edges is None else np.digitize(signal, edges)


def make_weights(n_rows, seed=0):
    """Uneven weights, which also keep different splits from tying."""
    return np.random.default_rng(seed + 1000).uniform(0.8, 2.0, n_rows)


def fit(task, X, y, weight=None, evals=(), **params):
    params = {"n_estimators": 3, "max_depth": 4, **OBJECTIVES[task], **params}
    return train(params, Dataset(X, y, weight), evals=evals)


def make_shops(n_rows, *, seed=0, n_shops=30, n_items=120):
    """A frame with two columns of many categories and one of few, and 0/1 labels."""
    effects, random = np.random.default_rng(99).normal(size=(2, 5000)), np.random.default_rng(seed)
    shop, item, size = (random.integers(count, size=n_rows) for count in (n_shops, n_items, 3))
    price = random.normal(size=n_rows)
    signal = price + effects[0, shop] + 0.5 * effects[1, item] + 0.5 * (size == 1)
    named = {"shop": shop, "item": item, "size": size}
    frame = pd.DataFrame({"price": price} | {k: [f"{k} {i}" for i in v] for k, v in named.items()})
    frame.loc[::17, "shop"] = None
    return frame, (signal + 0.5 * random.normal(size=n_rows) > 0).astype(int)
