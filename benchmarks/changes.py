"""What can be changed in a generated table."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from benchmarks.case import Table

Change = Callable[[Table, Generator], Table]

MEAN_QUERY_ROWS = 50


def as_flags(table: Table, rng: Generator) -> Table:
    """Columns of 0 and 1, with ones in from a half to a fortieth of the rows."""
    return table._replace(X=(np.linspace(0, 2, table.X.shape[1]) < table.X).astype(np.float32))


def as_few_values(table: Table, rng: Generator) -> Table:
    """Columns of 3 to 16 whole numbers."""
    n_values = np.linspace(3, 16, table.X.shape[1]).round()
    values = np.minimum(np.floor(ndtr(table.X) * n_values), n_values - 1)
    return table._replace(X=values.astype(np.float32))


def as_skewed(table: Table, rng: Generator) -> Table:
    """Log-normal columns, of which every other one is 0 in five rows of six."""
    X = np.exp(3 * table.X)
    X[:, ::2] *= table.X[:, ::2] > 1
    return table._replace(X=X)


def as_sorted(table: Table, rng: Generator) -> Table:
    """Rows in order of the first column. A quarter of the columns rise with it, as dates do."""
    order = np.argsort(table.X[:, 0])
    X = table.X[order]
    for column in range(1, X.shape[1] // 4):
        X[:, column] = np.floor(X[:, 0] * 3**column)
    return table._replace(X=X, y=table.y[order])


def with_missing(table: Table, rng: Generator, share: float = 0.2) -> Table:
    return table._replace(X=np.where(rng.random(table.X.shape) < share, np.nan, table.X))


def with_weights(table: Table, rng: Generator, sigma: float = 1.0) -> Table:
    return _with(table, weight=rng.lognormal(sigma=sigma, size=len(table.y)))


def with_offsets(table: Table, rng: Generator) -> Table:
    """A base margin that accounts for a part of each real label."""
    offsets = rng.standard_normal(len(table.y), np.float32)
    return _with(table._replace(y=table.y + offsets), base_margin=offsets)


def with_queries(table: Table, rng: Generator) -> Table:
    """Queries of uneven sizes, in the sorted order that XGBoost needs."""
    return _with(table, qid=np.cumsum(rng.random(len(table.y)) < 1 / MEAN_QUERY_ROWS))


def with_bounds(table: Table, rng: Generator) -> Table:
    """Signed survival times as the bounds of `survival:aft`."""
    upper = np.where(table.y > 0, table.y, np.inf)
    return _with(table._replace(y=None), label_lower_bound=np.abs(table.y), label_upper_bound=upper)


def _with(table: Table, **extras: Any) -> Table:
    return table._replace(extras={**table.extras, **extras})
