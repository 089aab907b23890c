"""`train` on a cluster."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from distributed import Client

from gpuboost import training
from gpuboost.booster import Booster
from gpuboost.boosting import RoundInfo
from gpuboost.checks import in_evaluation_set
from gpuboost.dask.cluster import fit_on_cluster
from gpuboost.dask.placement import Table
from gpuboost.data.dataset import Dataset
from gpuboost.params import Params, given_params


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class DaskDataset:
    """The arguments of a `Dataset`, as Dask arrays or frames. Nothing is read before `train`.

    An evaluation set is read with the columns and categories of the training set.
    """

    X: Any
    label: Any = None
    weight: Any = None
    _: dataclasses.KW_ONLY
    base_margin: Any = None
    qid: Any = None
    group: Any = None
    label_lower_bound: Any = None
    label_upper_bound: Any = None
    feature_types: Sequence[str] | None = None


def train(
    params: Mapping[str, Any],
    dtrain: DaskDataset,
    num_boost_round: int | None = None,
    *,
    evals: Iterable[tuple[DaskDataset, str]] = (),
    obj: Callable[..., Any] | None = None,
    early_stopping_rounds: int | None = None,
    callbacks: Sequence[Callable[[RoundInfo], bool | None]] | None = None,
    xgb_model: Booster | None = None,
    client: Client | None = None,
) -> Booster:
    """As `gpuboost.train`, on the workers of `client` or of the current client."""
    given = given_params(
        params,
        n_estimators=num_boost_round,
        objective=obj,
        early_stopping_rounds=early_stopping_rounds,
        callbacks=callbacks,
    )
    Params(**given)  # a wrong value fails before any data is read
    if not isinstance(dtrain, DaskDataset):
        raise TypeError(f"dtrain must be a DaskDataset(X, y), not {type(dtrain).__name__}")
    named = training.name_evals(evals, DaskDataset)
    tables = [_table(data) for data in (dtrain, *named.values())]
    fit = functools.partial(_train, list(named), dtrain.feature_types, xgb_model)
    return fit_on_cluster(client, fit, given, tables, list(named))


def _table(data: DaskDataset) -> Table:
    return {name: value for name, value in vars(data).items() if name != "feature_types"}


def _train(
    names: list[str],
    feature_types: Sequence[str] | None,
    earlier: Booster | None,
    params: dict[str, Any],
    tables: list[Table],
) -> Booster:
    data, evals = Dataset(**tables[0], feature_types=feature_types), []
    for name, table in zip(names, tables[1:], strict=True):
        with in_evaluation_set(name):
            evals.append((Dataset(**table, ref=data), name))
    return training.train(params, data, evals=evals, xgb_model=earlier)
