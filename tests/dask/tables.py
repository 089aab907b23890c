"""Tables in memory, and the same as Dask collections."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd

SHORT = {"n_estimators": 4, "max_depth": 4}
UNEVEN = (0, 0, 7, 400, 400, 530, 900)


def make_frame(n_rows=900):
    """Each town, and the label "rare", occurs only in one stretch of the rows."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b [m]", "c<"])
    X.loc[::7, "a"] = np.nan
    town = np.arange(n_rows) * 24 // n_rows
    X["town"] = pd.array([f"town {n * 7 % 24}" for n in town], "string")
    X["when"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(60, size=n_rows), "s")
    signal = X["b [m]"] + town % 3 + X["when"].dt.second / 30 + rng.normal(size=n_rows)
    labels = pd.Series(np.where(signal > 2, "high", "low"), dtype="string")
    labels[n_rows - 20 :] = "rare"
    return X, signal, labels


def split(frame, bounds=UNEVEN):
    """Partitions with these bounds, of which Dask knows nothing."""
    parts = [frame.iloc[first:end] for first, end in itertools.pairwise(bounds)]
    return dd.from_map(lambda part: part, parts, meta=frame.iloc[:0])
