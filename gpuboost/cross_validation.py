"""`cv`: one model for each fold, trained in step so that all stop at the same round."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.booster import Booster
from gpuboost.boosting import RoundInfo, TrainingInterrupted, boost
from gpuboost.checks import check_number
from gpuboost.collective import SingleProcess
from gpuboost.data.dataset import Dataset
from gpuboost.data.device import to_host
from gpuboost.in_step import InStep
from gpuboost.params import Params
from gpuboost.run import open_run
from gpuboost.training import check_dataset

Fold = tuple[Array, Array]  # the numbers of its training rows and of its test rows


@dataclasses.dataclass(frozen=True, eq=False)
class CVResult:
    scores: dict[str, Array]  # each metric on the test rows, [round, fold]
    predictions: Array  # of each row by the models that tested it; NaN if none did
    boosters: list[Booster]  # of each fold
    folds: list[Fold]
    best_iteration: int | None  # by the mean over the folds; None without early stopping


def cv(
    params: Mapping[str, Any],
    dtrain: Dataset,
    num_boost_round: int | None = None,
    *,
    nfold: int | None = None,
    stratified: Any = False,
    groups: Any = None,
    folds: Any = None,
    obj: Callable[..., Any] | None = None,
    early_stopping_rounds: int | None = None,
    callbacks: Sequence[Callable[[RoundInfo], bool | None]] | None = None,
) -> CVResult:
    """Cross-validate `train`, and predict every row out of fold.

    There are `nfold` (3) folds, shuffled by `random_state`. `stratified` is True to balance the
    labels, or each row's stratum. Rows with the same `groups` value stay together, as do those of
    a query. `folds` is instead a scikit-learn splitter, or a list of (training, test) row numbers.
    """
    started = time.monotonic()
    checked = Params.from_mapping(
        params,
        n_estimators=num_boost_round,
        objective=obj,
        early_stopping_rounds=early_stopping_rounds,
        callbacks=callbacks,
    )
    check_dataset(dtrain)
    splits = _make_folds(dtrain, nfold, stratified, groups, folds, checked.random_state or 0)
    tests = [dtrain.take(rows) for _, rows in splits]

    process = SingleProcess()
    with contextlib.ExitStack() as stack:
        runs = [
            stack.enter_context(open_run(checked, dtrain.take(rows), {"test": test}, None, process))
            for (rows, _), test in zip(splits, tests, strict=True)
        ]
        trainer = _Folds(runs)
        try:
            best = boost(trainer, checked, started, process)
        except KeyboardInterrupt:
            if not trainer.scores:
                raise
            raise TrainingInterrupted(*(run.booster() for run in runs)) from None
        boosters = [run.booster(best) for run in runs]

    by_fold = [booster.predict(test) for booster, test in zip(boosters, tests, strict=True)]
    totals, counts = np.zeros((2, len(dtrain), *by_fold[0].shape[1:]))
    for (_, rows), predictions in zip(splits, by_fold, strict=True):
        np.add.at(totals, rows, to_host(predictions))
        np.add.at(counts, rows, 1)
    curves = [booster.evals_result["test"] for booster in boosters]
    return CVResult(
        {metric: np.column_stack([fold[metric] for fold in curves]) for metric in curves[0]},
        totals / np.where(counts, counts, np.nan),
        boosters,
        splits,
        best,
    )


class _Folds(InStep):
    def booster(self, best: int | None = None) -> Booster:
        raise ValueError("cv has one model for each fold; they are in its result")


def _make_folds(
    data: Dataset, nfold: int | None, stratified: Any, groups: Any, folds: Any, seed: int
) -> list[Fold]:
    has_strata, qid = np.ndim(stratified) > 0, data.labels.qid
    is_stratified = has_strata or bool(stratified)
    if folds is None:
        from sklearn import model_selection

        is_grouped = groups is not None or qid is not None
        kind = ("Stratified" if is_stratified else "") + ("Group" if is_grouped else "")
        count = check_number("nfold", 3 if nfold is None else nfold, 2, len(data), whole=True)
        splitter = getattr(model_selection, f"{kind}KFold")
        folds = splitter(count, shuffle=True, random_state=seed % 2**32)
    elif nfold is not None or is_stratified:
        raise ValueError("nfold and stratified have no effect when folds is given")

    takes_groups = hasattr(folds, "split") and _takes_groups(folds)
    if groups is not None and not takes_groups:
        raise ValueError("groups has no effect, since these folds do not use it")
    if hasattr(folds, "split"):
        groups = qid if groups is None and takes_groups else groups
        strata = stratified if has_strata else data.get_label()
        folds = folds.split(np.empty((len(data), 0)), strata, groups)
    return check_folds(folds, len(data), qid)


def _takes_groups(splitter: Any) -> bool:
    from sklearn.utils.metadata_routing import get_routing_for_object

    return bool(get_routing_for_object(splitter).consumes("split", ["groups"]))


def check_folds(folds: Any, n_rows: int, qid: Array | None) -> list[Fold]:
    if not isinstance(folds, Iterable):
        raise TypeError(f"folds must be a splitter or a list, not {folds!r}; a number is nfold")
    splits = [(_check_rows(a, n_rows), _check_rows(b, n_rows)) for a, b in folds]
    if not splits:
        raise ValueError("folds is empty")
    if qid is not None and any(np.isin(qid[test], qid[rows]).any() for rows, test in splits):
        raise ValueError(
            "a fold has rows of one query on both sides; folds must keep queries whole"
        )
    return splits


def _check_rows(given: Any, n_rows: int) -> Array:
    rows = np.asarray(given)
    is_list = rows.ndim == 1 and rows.size and rows.dtype.kind in "iu"
    if not is_list or rows.min() < 0 or rows.max() >= n_rows:
        raise ValueError(f"each side of a fold must list some row numbers from 0 to {n_rows - 1}")
    return rows
