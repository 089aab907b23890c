"""`train` and `cv`, with XGBoost's callbacks."""

import contextlib
import importlib.util
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuboost.checks import check_number
from gpuboost.cross_validation import Fold, check_folds
from gpuboost.xgb.booster import Booster
from gpuboost.xgb.callback import (
    EarlyStopping,
    EvaluationMonitor,
    LearningRateScheduler,
    Log,
    TrainingCallback,
)
from gpuboost.xgb.matrix import DMatrix, check_matrix
from gpuboost.xgb.parameters import Given, metrics_of, read_settings
from gpuboost.xgb.session import Evals, Function, Session

# These never look at the trees, so a GPU may be several rounds ahead of them.
_PATIENT = (EarlyStopping, EvaluationMonitor, LearningRateScheduler)
_BATCH_SECONDS = 0.2  # for as long as a batch takes, nothing prints and Ctrl-C waits
_HOOKS = ("before_training", "after_training", "before_iteration", "after_iteration")


def train(
    params: Given,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    evals: Evals | None = None,
    obj: Function | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: Log | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Iterable[TrainingCallback] | None = None,
    custom_metric: Function | None = None,
) -> Booster:
    """Train a model, or add rounds to a copy of `xgb_model`. Early stopping keeps every round."""
    watchers = _callbacks(callbacks, verbose_eval, False, early_stopping_rounds, maximize)
    booster = Booster(params, model_file=xgb_model)
    booster.set_attr(best_iteration=None, best_score=None)  # they would hide the new rounds
    for callback in watchers:
        # Optuna's takes any model that is not of XGBoost's own class for the folds of `cv`.
        if not type(callback).__module__.startswith("optuna_integration."):
            booster = _model_from(callback.before_training(booster))
    with Session(
        booster, dtrain, num_boost_round, list(evals or ()), obj, custom_metric
    ) as session:
        log, _ = _run(booster, [session], num_boost_round, watchers)
    for callback in watchers:
        booster = _model_from(callback.after_training(booster))
    if evals_result is not None:
        evals_result.update(log)
    return booster


class CVPack(NamedTuple):
    bst: Booster
    dtrain: DMatrix
    dtest: DMatrix


class _Folds:
    """What callbacks get as the model under `cv`."""

    def __init__(self, cvfolds: list[CVPack]) -> None:
        self.cvfolds = cvfolds

    def set_attr(self, **attributes: Any) -> None:
        for fold in self.cvfolds:
            fold.bst.set_attr(**attributes)

    def set_param(self, params: Any, value: Any = None) -> None:
        for fold in self.cvfolds:
            fold.bst.set_param(params, value)

    def __getattr__(self, name: str) -> Any:
        if name not in ("attr", "num_boosted_rounds", "best_iteration", "best_score"):
            raise AttributeError(f"cv has a model for each fold, and no {name}; see cvfolds")
        return getattr(self.cvfolds[0].bst, name)


def cv(
    params: Given,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: str | Sequence[str] = (),
    obj: Function | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Function | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Iterable[TrainingCallback] | None = None,
    shuffle: bool = True,
    custom_metric: Function | None = None,
) -> Any:
    """Each round's mean and deviation over the folds, up to the best round if it stops early."""
    check_matrix(dtrain, "dtrain")
    watchers = _callbacks(callbacks, verbose_eval, show_stdv, early_stopping_rounds, maximize)
    packs = []
    for train_rows, test_rows in _make_folds(dtrain, nfold, stratified, folds, seed, shuffle):
        own, test = dtrain.slice(train_rows), dtrain.slice(test_rows)
        given = params
        if fpreproc is not None:
            own, test, given = fpreproc(own, test, dict(params or {}))
        packs.append(CVPack(Booster(given), own, test))
    model = _Folds(packs)
    model.set_param(read_settings({"eval_metric": metrics or None}))

    for callback in watchers:
        model = _model_from(callback.before_training(model))
    with contextlib.ExitStack() as stack:
        sessions = [
            Session(bst, own, num_boost_round, [(own, "train"), (test, "test")], obj, custom_metric)
            for bst, own, test in packs
        ]
        sessions = list(map(stack.enter_context, sessions))
        log, stopped = _run(model, sessions, num_boost_round, watchers)
    end = model.best_iteration + 1 if stopped and model.attr("best_iteration") else None
    named = metrics_of(packs[0].bst.settings)
    keys = [(name, metric) for name, of_set in log.items() for metric in of_set]
    columns = {
        f"{name}-{metric}-{part}": [pair[index] for pair in log[name][metric][:end]]
        for name, metric in sorted(keys, key=lambda key: key[1] not in named)  # custom ones last
        for index, part in enumerate(("mean", "std"))
    }
    for callback in watchers:
        model = _model_from(callback.after_training(model))
    if as_pandas and importlib.util.find_spec("pandas"):
        import pandas

        return pandas.DataFrame(columns)
    return columns


def _run(
    model: Any, sessions: list[Session], n_rounds: int, callbacks: list[Any]
) -> tuple[Log, bool]:
    """Train the sessions in step. Returns the scores, and whether a callback stopped them."""
    check_number("the number of rounds", n_rounds, 0, 2**31 - 1, whole=True)
    log: Log = {}
    done, in_time = 0, 1
    while done < n_rounds:
        count = min(_rounds_at_once(sessions, callbacks), in_time, n_rounds - done)
        epochs, started = range(done, done + count), time.monotonic()
        for epoch in epochs:
            if any(callback.before_iteration(model, epoch, log) for callback in callbacks):
                return log, True
            for session in sessions:
                session.plan_round()
        for epoch, *folds in zip(epochs, *(session.advance() for session in sessions), strict=True):
            for name, of_set in folds[0].items():
                for metric, score in of_set.items():
                    if isinstance(model, _Folds):
                        scores = [fold[name][metric] for fold in folds]
                        score = (float(np.mean(scores)), float(np.std(scores)))
                    log.setdefault(name, {}).setdefault(metric, []).append(score)
            if any(callback.after_iteration(model, epoch, log) for callback in callbacks):
                return log, True
        is_slow = time.monotonic() - started > _BATCH_SECONDS
        done, in_time = epochs.stop, max(count // 2, 1) if is_slow else 2 * count
    return log, False


def _rounds_at_once(sessions: list[Session], callbacks: list[Any]) -> int:
    """Never so many as to pass the round at which early stopping could end the fit."""
    if any(type(callback) not in _PATIENT for callback in callbacks):
        return 1
    left = (c.rounds - c.current_rounds for c in callbacks if isinstance(c, EarlyStopping))
    return max(min([*left, *(session.rounds_at_once for session in sessions)]), 1)


def _callbacks(
    given: Iterable[Any] | None, period: Any, show_stdv: bool, patience: Any, maximize: bool | None
) -> list[Any]:
    callbacks = list({id(callback): callback for callback in given or ()}.values())
    for callback in callbacks:
        if not all(hasattr(callback, hook) for hook in _HOOKS):
            raise TypeError(f"a callback must be a callback.TrainingCallback, not {callback!r}")
    if period:
        callbacks.append(EvaluationMonitor(period=int(period), show_stdv=show_stdv))
    if patience:
        callbacks.append(EarlyStopping(patience, maximize=maximize))
    return callbacks


def _model_from(result: Any) -> Any:
    if not isinstance(result, Booster | _Folds):
        raise TypeError("a callback's before_training and after_training must return the model")
    return result


def _make_folds(
    data: DMatrix, nfold: int, stratified: bool, folds: Any, seed: int, shuffle: bool
) -> list[Fold]:
    """The same folds as XGBoost's, so that scores can be compared."""
    queries, labels = data.queries(), data.get_label()
    if folds is None:
        units = np.arange(data.num_row()) if queries is None else queries
        count = int(units.max(initial=0)) + 1
        check_number("nfold", nfold, 2, count, whole=True)
        if stratified:
            from sklearn.model_selection import StratifiedKFold

            folds = StratifiedKFold(nfold, shuffle=shuffle, random_state=seed if shuffle else None)
        else:
            order = np.random.RandomState(seed).permutation(count) if shuffle else np.arange(count)
            tested = (np.isin(units, part) for part in np.array_split(order, nfold))
            folds = [(np.flatnonzero(~marks), np.flatnonzero(marks)) for marks in tested]
    if hasattr(folds, "split"):
        folds = folds.split(np.empty((data.num_row(), 0)), labels)
    return check_folds(folds, data.num_row(), queries)
