"""Ctrl-C, and checkpoints."""

import functools
import os
import shutil
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from gpuboost import (
    Dataset,
    GPUBoostClassifier,
    GPUBoostRegressor,
    TrainingInterrupted,
    cv,
    load_model,
    run,
    threads,
    train,
)
from gpuboost.calls import claim
from gpuboost.jit import loop
from tests.random_fits import draw_fit, run_fit
from tests.tables import fit, make_shops, make_table

X, Y = make_table("binary", 500, 4)


@pytest.fixture
def rounds(monkeypatch):
    """Counts the rounds that are trained. After `rounds.limit` of them comes Ctrl-C."""
    grow_round = run.grow_round

    def counted(*args):
        if counted.count == counted.limit:
            raise KeyboardInterrupt
        counted.count += 1
        grow_round(*args)

    counted.count, counted.limit = 0, None
    monkeypatch.setattr(run, "grow_round", counted)
    return counted


def test_an_interrupted_estimator_keeps_its_rounds(device, rounds):
    rounds.limit = 3
    model, labels = GPUBoostClassifier(n_estimators=50, device=device), np.array(["a", "b"])[Y]
    with pytest.raises(KeyboardInterrupt) as caught:
        model.fit(X, labels)
    rounds.limit, kept = None, model.booster_.n_rounds
    assert 1 <= kept <= 3  # a GPU loses the batch in flight
    assert caught.value.booster is model.booster_
    shorter = GPUBoostClassifier(n_estimators=kept).fit(X, labels)
    assert model.booster_.fingerprint == shorter.booster_.fingerprint
    np.testing.assert_array_equal(model.predict(X), shorter.predict(X))


def test_interrupted_early_stopping_keeps_the_best_round(rounds):
    rounds.limit, evals = 30, [(Dataset(*make_table("binary", 500, 4, seed=1)), "new")]
    with pytest.raises(TrainingInterrupted) as caught:
        fit("binary", X, Y, evals=evals, n_estimators=99, early_stopping_rounds=99, learning_rate=1)
    booster = caught.value.booster
    assert booster.n_rounds == np.argmin(booster.evals_result["new"]["logloss"]) + 1 < 30


@pytest.mark.parametrize(("share", "batch"), [(0.02, 1), (0.5, 1), (0.99, 1), (0.99, 32)])
def test_any_phase_of_a_default_fit_leaves_a_model(rounds, short_trials, share, batch, monkeypatch):
    monkeypatch.setattr(run.CpuBackend, "rounds_per_collect", batch)  # as a GPU does
    frame, y = make_shops(400)
    GPUBoostClassifier().fit(frame, y)
    rounds.count, rounds.limit, model = 0, int(rounds.count * share), GPUBoostClassifier()
    with pytest.raises(TrainingInterrupted):
        model.fit(frame, y)
    assert model.score(frame, y) > 0.65


@loop
def _count_for_long(thread, tasks, counts):
    for _ in claim(tasks, 1 << 33, 1):
        counts[thread] += 1


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_real_signal_ends_a_compiled_loop(n_jobs):
    counts, done = np.zeros(2, np.int64), threading.Event()

    def interrupt():
        while not counts.any() and not done.wait(0.01):
            pass
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.siginterrupt(signal.SIGINT, False)  # as polars leaves it
    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt), threads.Pool(n_jobs) as pool:
            pool.run(1e12, _count_for_long, counts)
    finally:
        done.set()
        signal.signal(signal.SIGINT, before)
    assert counts.sum() < 1 << 33
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gpuboost")]


@pytest.mark.parametrize("seed", range(16))
def test_any_fit_resumes_to_the_same_model(seed, rounds, tmp_path):
    params, features, extras = draw_fit(seed, n_rows=300)
    whole = run_fit(params, features, extras)
    rounds.count, rounds.limit = 0, 2
    with pytest.raises(TrainingInterrupted):
        run_fit(params, features, extras, checkpoint=tmp_path)
    rounds.count, rounds.limit = 0, None
    resumed = run_fit(params, features, extras, checkpoint=tmp_path)
    assert rounds.count == 1
    assert (resumed.fingerprint, resumed.evals_result) == (whole.fingerprint, whole.evals_result)


def test_a_checkpoint_moves_between_devices(cuda, rounds, tmp_path):
    fit("binary", X, Y, n_estimators=4, checkpoint=tmp_path, device=cuda)
    resumed = fit("binary", X, Y, n_estimators=6, checkpoint=tmp_path, device="cpu")
    assert rounds.count == 6
    assert resumed.fingerprint == fit("binary", X, Y, n_estimators=6).fingerprint


@pytest.mark.parametrize("extra", [1, 4])
def test_a_resumed_fit_stops_early_where_the_whole_one_does(rounds, tmp_path, extra):
    frame, y = make_shops(600)
    data, evals = Dataset(frame[:400], y[:400]), [(Dataset(frame[400:], y[400:]), "new")]
    params = {"objective": "binary:logistic", "n_estimators": 99, "early_stopping_rounds": 5}
    whole = train(params, data, evals=evals)
    rounds.count, rounds.limit = 0, whole.n_rounds + extra
    with pytest.raises(TrainingInterrupted):
        train(params | {"checkpoint": tmp_path}, data, evals=evals)
    rounds.limit = None
    resumed = train(params | {"checkpoint": tmp_path}, data, evals=evals)
    assert rounds.count == whole.n_rounds + 5
    assert (resumed.fingerprint, resumed.best_score) == (whole.fingerprint, whole.best_score)


def test_interrupted_cv_keeps_each_folds_rounds(rounds):
    rounds.limit = 7
    with pytest.raises(TrainingInterrupted) as caught:
        cv({"objective": "binary:logistic"}, Dataset(X, Y), 9)
    assert [booster.n_rounds for booster in caught.value.boosters] == [3, 2, 2]


def test_cv_resumes(rounds, tmp_path):
    params, data = {"objective": "binary:logistic", "checkpoint": tmp_path}, Dataset(X, Y)
    first, second = cv(params, data, 4), cv(params, data, 4)
    assert rounds.count == 12
    np.testing.assert_array_equal(first.predictions, second.predictions)


def scaled_loss(factor):
    return lambda margins, data: (factor * (margins - data.get_label()), np.ones(len(margins)))


def test_other_data_or_parameters_never_resume(tmp_path):
    changed = X.copy()
    changed[250, 2] += 1
    jobs = [
        (X, Y, {}),
        (changed, Y, {}),
        (X[::-1], Y[::-1], {}),
        (X, 1 - Y, {}),
        (X, Y, {"weight": np.arange(500.0)}),
        (X, Y, {"max_depth": 2}),
        (X, Y, {"learning_rate": lambda round: 0.1}),
        (X, Y, {"learning_rate": lambda round: 0.2}),
        (X, Y, {"objective": scaled_loss(1)}),
        (X, Y, {"objective": scaled_loss(2)}),
    ]
    for features, y, params in jobs:
        saved = fit("binary", features, y, checkpoint=tmp_path, **params)
        assert saved.fingerprint == fit("binary", features, y, **params).fingerprint
    assert len(list(tmp_path.iterdir())) == len(jobs)


class Scaled:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, y, margins):
        return scaled(y, margins, self.factor)


def scaled(y, margins, factor):
    return factor * (margins - y), np.ones(len(y))


@pytest.mark.parametrize(
    "make",
    [
        Scaled,
        lambda factor: Scaled(np.full(500, factor)).__call__,
        lambda factor: functools.partial(scaled, factor=factor),
        lambda factor: lambda y, margins: scaled(y, margins, factor),
    ],
)
def test_functions_that_differ_in_a_captured_value_are_told_apart(make, rounds, tmp_path):
    models = [
        GPUBoostRegressor(objective=make(f), n_estimators=2, checkpoint=tmp_path) for f in (1, 2, 1)
    ]
    first, other, again = (model.fit(X, Y).booster_.fingerprint for model in models)
    assert first == again != other
    assert rounds.count == 4


def test_a_checkpoint_that_cannot_be_written_costs_no_model(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="checkpoint must be a folder"):
        fit("binary", X, Y, checkpoint=tmp_path / "file")
    folder = tmp_path / "folder"
    with pytest.warns(RuntimeWarning, match="checkpoint was not written"):
        booster = fit(
            "binary", X, Y, checkpoint=folder, callbacks=[lambda _: shutil.rmtree(folder, True)]
        )
    assert booster.n_rounds == 3


def test_a_damaged_checkpoint_is_named(tmp_path):
    fit("binary", X, Y, checkpoint=tmp_path)
    (path,) = tmp_path.iterdir()
    assert load_model(path).n_rounds == 3
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(ValueError, match=f"delete the damaged.*{path.name}"):
        fit("binary", X, Y, checkpoint=tmp_path)


KILLED_JOB = """
import itertools, os, signal, sys
from gpuboost import GPUBoostClassifier, run
from tests.tables import make_shops

counter, grow_round = itertools.count(), run.grow_round
def grow_or_die(*args):
    if next(counter) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    grow_round(*args)
run.grow_round = grow_or_die
GPUBoostClassifier(checkpoint=sys.argv[1], checkpoint_seconds=0.01).fit(*make_shops(400))
"""


@pytest.mark.parametrize("share", [0.4, 0.97])
def test_a_killed_default_fit_resumes_to_the_same_model(rounds, tmp_path, share):
    whole = GPUBoostClassifier().fit(*make_shops(400))
    total, rounds.count = rounds.count, 0
    command = [sys.executable, "-c", KILLED_JOB, tmp_path, str(int(total * share))]
    killed = subprocess.run(command, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})
    assert killed.returncode == -signal.SIGKILL
    resumed = GPUBoostClassifier(checkpoint=tmp_path).fit(*make_shops(400))
    assert 0 < rounds.count < total * 0.8
    assert resumed.booster_.fingerprint == whole.booster_.fingerprint
    assert resumed.recipes_ == whole.recipes_
