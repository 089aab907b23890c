"""`train`, the functional way in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from gpuboost import automatic
from gpuboost.booster import Booster
from gpuboost.boosting import RoundInfo
from gpuboost.data.dataset import Dataset
from gpuboost.params import given_params

T = TypeVar("T")


def train(
    params: Mapping[str, Any],
    dtrain: Dataset,
    num_boost_round: int | None = None,
    *,
    evals: Iterable[tuple[Dataset, str]] = (),
    obj: Callable[..., Any] | None = None,
    early_stopping_rounds: int | None = None,
    callbacks: Sequence[Callable[[RoundInfo], bool | None]] | None = None,
    xgb_model: Booster | None = None,
) -> Booster:
    """Train a model on `dtrain`, or add rounds to a copy of `xgb_model`.

    `params` are those of docs/parameters.md. `num_boost_round` and `obj` are other ways to give
    `n_estimators` and `objective`. Each `(dataset, name)` of `evals` is scored after every round,
    and early stopping watches the last metric of the last.
    """
    given = given_params(
        params,
        n_estimators=num_boost_round,
        objective=obj,
        early_stopping_rounds=early_stopping_rounds,
        callbacks=callbacks,
    )
    check_dataset(dtrain)
    if not isinstance(xgb_model, Booster | None):
        raise TypeError(f"xgb_model must be a Booster, not {type(xgb_model).__name__}")

    return automatic.fit(given, dtrain, name_evals(evals, Dataset), dtrain.collective, xgb_model)


def name_evals(evals: Iterable[tuple[T, str]], kind: type[T]) -> dict[str, T]:
    named: dict[str, T] = {}
    for pair in evals:
        match pair:
            case (dataset, str(name)) if isinstance(dataset, kind):
                if name in named:
                    raise ValueError(f"two evaluation sets are named {name!r}")
                named[name] = dataset
            case _:
                raise TypeError(f"evals must be a list of ({kind.__name__}, name) pairs")
    return named


def check_dataset(dtrain: object) -> None:
    if not isinstance(dtrain, Dataset):
        raise TypeError(f"dtrain must be a Dataset(X, y), not {type(dtrain).__name__}")
