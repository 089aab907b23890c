"""Cases from a folder of Parquet files, each with its label in the column `target`.

The folder's datasets.json is a list of objects with a "name", a "file" and a "task". A ranking
set has its queries in the column `qid`. Columns that are not numbers are categories.
"""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.case import Case, Loss, Split, Table, scale_rows
from benchmarks.cases import CATEGORY_PARAMS, MAX_DEPTH, ROUNDS, tree_params
from benchmarks.losses import deviance, log_loss, ndcg_shortfall, rmse
from gpuboost.arrays import Array

TEST_SHARE = 0.25

_TASKS: dict[str, tuple[str, Loss]] = {
    "binary": ("binary:logistic", log_loss),
    "multiclass": ("multi:softprob", log_loss),
    "regression": ("reg:squarederror", rmse),
    "count": ("count:poisson", deviance(1)),
    "ranking": ("rank:ndcg", ndcg_shortfall),
}


def real_cases(folder: Path) -> list[Case]:
    """A case for each data set whose task gpuboost can train."""
    cases = []
    for entry in json.loads((folder / "datasets.json").read_text(encoding="utf-8")):
        path, task = folder / entry["file"], entry["task"]
        if task in _TASKS:
            objective, loss = _TASKS[task]
            frame, params = _read(path), tree_params(objective, MAX_DEPTH)
            if "category" in set(map(str, frame.drop(columns="target").dtypes)):
                params |= CATEGORY_PARAMS
            if task == "multiclass":
                params["num_class"] = frame["target"].nunique()
            make = functools.partial(_split, path, task)
            cases.append(Case(entry["name"], make, params, ROUNDS, loss))
    return cases


def _read(path: Path) -> Any:
    """The file's table, with its features as float32 or as categories."""
    frame = pd.read_parquet(path)
    for name in frame.columns.difference(["target", "qid"]):
        is_number = pd.api.types.is_numeric_dtype(frame[name])
        frame[name] = frame[name].astype(np.float32 if is_number else "category")
    return frame.copy()  # in one block for each type


def _split(path: Path, task: str, seed: int, scale: float) -> Split:
    frame = _read(path)
    y, has_classes = frame.pop("target").to_numpy(), task in ("binary", "multiclass")
    if has_classes:
        y = np.unique(y, return_inverse=True)[1]
    extras = {"qid": pd.factorize(frame.pop("qid"))[0]} if task == "ranking" else {}
    is_numeric = frame.select_dtypes("category").empty

    def take(rows: Array) -> Table:
        rows = rows[: scale_rows(len(rows), scale)]
        X = np.ascontiguousarray(frame.iloc[rows]) if is_numeric else frame.iloc[rows]
        return Table(X, y[rows], {name: values[rows] for name, values in extras.items()})

    divide = functools.partial(train_test_split, test_size=TEST_SHARE, random_state=seed)
    if task == "ranking":
        qid = extras["qid"]
        order = np.argsort(qid, kind="stable")  # XGBoost needs sorted queries
        parts = [order[np.isin(qid[order], queries)] for queries in divide(np.unique(qid))]
    else:
        parts = divide(np.arange(len(y)), stratify=y if has_classes else None)
    return Split(*map(take, parts))
