"""One model, bit for bit, whatever computes it."""

import functools
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from gpuboost import Dataset, boosting, threads
from gpuboost.backends.cuda import ingest
from gpuboost.backends.cuda import state as cuda_state
from gpuboost.params import Params
from gpuboost.tree import capacity
from tests.cluster import run_cluster
from tests.tables import OBJECTIVES, fit, make_table, make_weights

# name: task, rows, features, the table's options, parameters
CASES = {
    "one feature": ("regression", 9000, 1, {}, {}),
    "missing": ("binary", 9000, 7, {"missing": 0.2}, {"reg_alpha": 0.3, "gamma": 0.2}),
    "weights, 33 features": ("binary", 6000, 33, {"weighted": True}, {}),
    "classes": ("classes", 12_000, 12, {"missing": 0.05, "weighted": True}, {}),
    "300 features": ("regression", 5000, 300, {"missing": 0.01}, {"max_bin": 100}),
    "tall": ("binary", 150_000, 5, {"missing": 0.1}, {"max_depth": 6}),
    "tall, two limbs": ("regression", 140_000, 20, {}, {"gradient_limbs": 2}),
    "three limbs": ("classes", 7000, 3, {"dtype": np.float64}, {"gradient_limbs": 3}),
    "few values": ("binary", 70_000, 40, {"levels": 3}, {"random_state": 7}),
    "wide bins": ("binary", 80_000, 11, {"missing": 0.1}, {"max_bin": 2000, "subsample": 0.9}),
    "best first": (
        "classes",
        9000,
        20,
        {},
        {"grow_policy": "lossguide", "max_leaves": 12, "max_depth": 0, "colsample_bytree": 0.5},
    ),
    "deep": ("regression", 3000, 4, {}, {"max_depth": 18, "reg_lambda": 0, "n_estimators": 2}),
}


def prepare(name):
    task, n_rows, n_features, options, params = CASES[name]
    options = dict(options)
    weights = make_weights(n_rows) if options.pop("weighted", False) else None
    X, y = make_table(task, n_rows, n_features, **options)
    return (X, y, weights), {"n_estimators": 3, "max_depth": 5, **OBJECTIVES[task], **params}


def rows_of(table, rows):
    return Dataset(*(None if part is None else part[rows] for part in table))


def outcome(name, **changes):
    """All that must be identical: the model, its scores and its predictions."""
    table, params = prepare(name)
    params |= {"device": "cpu", "n_jobs": 1} | changes
    booster = fit(CASES[name][0], *table, evals=[(rows_of(table, slice(900)), "some")], **params)
    predictions = booster.predict(table[0][:900], device=params["device"])
    return [booster.fingerprint, booster.evals_result, predictions.tolist()]


expected = functools.cache(outcome)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("n_jobs", [2, 5])
def test_threads(name, n_jobs, monkeypatch):
    monkeypatch.setattr(threads, "_THREAD_COST", 0.001)
    assert outcome(name, n_jobs=n_jobs) == expected(name)


@pytest.mark.parametrize("name", CASES)
def test_cuda(name, cuda):
    assert outcome(name, device=cuda, n_jobs=2) == expected(name)


@pytest.mark.parametrize("name", ["weights, 33 features", "tall, two limbs"])
def test_a_card_with_little_shared_memory(name, simulate):
    simulate(shared_bytes=64 * 1024, multiprocessors=7, order=1)
    assert outcome(name, device="cuda") == expected(name)


@pytest.mark.parametrize("budget", [0, 300_000])
def test_little_room_for_histograms(device, budget, monkeypatch):
    wanted = expected("tall")
    slots = capacity.Capacity.slots
    monkeypatch.setattr(
        capacity.Capacity, "slots", lambda self, rows, size, _: slots(self, rows, size, budget)
    )
    assert outcome("tall", device=device) == wanted


def test_small_chunks_and_every_histogram_kept(cuda, monkeypatch):
    monkeypatch.setattr(ingest, "CHUNK_BYTES", 10_000)
    monkeypatch.setattr(cuda_state, "KEEP_CELLS_PER_BIN", 0)
    assert outcome("classes", device=cuda) == expected("classes")


def test_a_generic_cpu():
    """No AVX and no rounding instruction. Numba keeps such code apart in its cache."""
    script = (
        "import json; from tests.test_fingerprints import CASES, outcome;"
        "print(json.dumps([outcome(name) for name in CASES]))"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert json.loads(output) == [expected(name) for name in CASES]


@pytest.mark.parametrize(
    "name", ["classes", "few values", "tall, two limbs", "wide bins", "best first"]
)
@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_rows_spread_over_workers(name, backend, simulate, monkeypatch):
    wanted = expected(name)[:2]
    simulate()
    monkeypatch.setattr(capacity, "CLUSTER_POOL_BYTES", 400_000)  # several batches a level
    table, params = prepare(name)
    shares = np.array([0, 0.01, 0.6, 1])

    def work(collective):
        data, some = (
            rows_of(table, slice(*(shares[collective.rank :][:2] * n_rows).astype(int)))
            for n_rows in (len(table[1]), 900)
        )
        booster = boosting.fit(Params(**params, device=backend), data, {"some": some}, collective)
        return [booster.fingerprint, booster.evals_result]

    assert run_cluster(3, work) == [wanted] * 3


def test_the_fingerprint_tells_models_apart():
    changes = [{}, {"random_state": 1}, {"learning_rate": 0.31}, {"base_score": 0.5}]
    assert len({outcome("missing", **change)[0] for change in changes}) == len(changes)
