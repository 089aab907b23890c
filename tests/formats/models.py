"""Small models of each kind. `python -m tests.formats.models` saves those that have no fixture."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from gpuboost import (
    Dataset,
    GPUBoostClassifier,
    GPUBoostRanker,
    GPUBoostRegressor,
    formats,
    train,
)
from gpuboost.formats.native import VERSION
from gpuboost.params import plain

FIXTURES = Path(__file__).parent / "fixtures"
KINDS = ("booster", "classifier", "regressor", "ranker")


def table(n_rows=120):
    """Made by arithmetic, so that the fixtures do not depend on a random generator."""
    row = np.arange(n_rows)
    X = pd.DataFrame(
        {
            "size": np.where(row % 11 == 0, np.nan, row * 37 % 101 / 8),
            "town": pd.Categorical(np.array(["Oslo", "Köln", "a<b", None])[row * 7 % 13 % 4]),
            "day": np.datetime64("2024-01-01", "s") + (row * 5 % 17).astype("m8[D]"),
            "shop": pd.Categorical(row * 3 % 40 * 10),
        }
    )
    y = X["size"].fillna(3) / 4 + (X["town"] == "Köln") * 2 + row * 5 % 17 // 9 + row * 3 % 40 % 3
    return X, y.to_numpy()


def fit(kind):
    X, y = table()
    small = {"n_estimators": 3, "max_depth": 3, "n_jobs": 1}
    grades = (y // 3).astype(int)
    if kind == "booster":
        data = Dataset(X, y)
        params = small | {"objective": "reg:quantileerror", "quantile_alpha": [0.25, 0.75]}
        return train(params, data, evals=[(data, "train")], early_stopping_rounds=2)
    if kind == "classifier":
        labels = np.array(["low", "mid", "top"])[grades]
        return GPUBoostClassifier(**small, class_weight={"top": 2.0}).fit(X, labels)
    if kind == "regressor":
        return GPUBoostRegressor(**small, monotone_constraints={"size": 1}).fit(X, y)
    return GPUBoostRanker(**small).fit(X, grades, qid=np.arange(len(y)) // 10)


def dumps(model, kind):
    if kind == "booster":
        return formats.dumps(model)
    section = {"kind": kind, "params": plain(model.get_params())}
    return formats.dumps(model.booster_, {"estimator": section})


def outputs(model):
    X = table(24)[0]
    found = {"fingerprint": getattr(model, "booster_", model).fingerprint}
    for method in ("predict", "predict_proba"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(X).tolist()
    return found


if __name__ == "__main__":
    for kind in KINDS:
        if not (path := FIXTURES / f"v{VERSION}-{kind}.json").exists():
            model = fit(kind)
            path.write_bytes(dumps(model, kind))
            path.with_suffix(".expected").write_text(json.dumps(outputs(model)) + "\n")
