"""What users can ask of a prediction, and where it may run."""

import copy
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from gpuboost import Dataset, formats, prediction, train
from gpuboost.backends.cpu import predict as cpu_predict
from gpuboost.backends.cuda import predict as cuda_predict
from tests.prediction.random_forests import walk
from tests.tables import fit, make_table

X, Y = make_table("classes", 500, 4, missing=0.1)


@pytest.fixture(scope="module")
def booster():
    return fit("classes", X, Y, n_estimators=4, num_parallel_tree=2, subsample=0.8, device="cpu")


@pytest.mark.parametrize(
    "task",
    [
        {"objective": "reg:squarederror"},
        {"objective": "count:poisson"},
        {"objective": "multi:softprob", "num_class": 3},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.49, 0.5, 0.51]},
    ],
    ids=lambda task: task["objective"],
)
def test_links_give_the_same_bits_everywhere(task, cuda):
    model = train(task | {"n_estimators": 5, "device": "cpu"}, Dataset(X, Y))
    offsets = np.random.default_rng(0).normal(size=(len(X), model.objective.n_outputs))
    for given in (None, offsets):
        expected = model.predict(X, base_margin=given, output_margin=True).reshape(len(X), -1)
        model.objective.transform(expected)
        for device in ("cpu", cuda):
            result = model.predict(X, base_margin=given, device=device)
            assert_array_equal(result, expected.squeeze(), strict=True)
    assert_array_equal(model.predict(X[:3]), model.predict(X)[:3])


@pytest.mark.parametrize("n_rows", [2, 500])
def test_a_range_of_rounds(n_rows, booster, device):
    rows = X[:n_rows]
    for given, (start, stop) in {(1, 3): (1, 3), (0, 0): (0, 4), (3, 0): (3, 4)}.items():
        leaves, margins = walk(booster.rounds(start, stop).forest, rows)
        options = {"iteration_range": given, "device": device}
        assert_array_equal(booster.predict_leaves(rows, **options), leaves, strict=True)
        assert_array_equal(booster.predict(rows, output_margin=True, **options), margins)
        assert_array_equal(
            booster.predict(rows, output_margin=True, iteration_range=given), margins
        )


@pytest.mark.parametrize("given", [(0, 5), (-1, 2), (2, 2), (3, 1), (4, 0), (0.5, 2), 3, (1, 2, 3)])
def test_a_wrong_range_is_refused(given, booster):
    with pytest.raises(ValueError, match="iteration_range"):
        booster.predict(X, iteration_range=given)


def test_a_few_rows_are_checked_like_many(booster):
    with pytest.raises(ValueError, match="3 features"):
        booster.predict(X[:1, :3])
    with pytest.raises(ValueError, match="two dimensions"):
        booster.predict(X[0])
    offset = train({"n_estimators": 1}, Dataset(X, Y, base_margin=np.zeros(len(X))))
    with pytest.raises(ValueError, match="base_margin"):
        offset.predict(X[:1])
    assert offset.predict_leaves(X[:1]).shape == (1, 1)


def test_a_few_sparse_rows_are_checked_like_many(booster):
    dense = np.nan_to_num(X[:3]) * (X[:3] > 0)
    for n_rows in (1, 3):
        rows = dense[:n_rows]
        assert_array_equal(booster.predict(scipy.sparse.csr_matrix(rows)), booster.predict(rows))
    repeated = scipy.sparse.csr_array(([-1.0, 2, 1.5], [0, 2, 0], [0, 3]), (1, 4))
    assert_array_equal(booster.predict(repeated), booster.predict([[0.5, 0, 2, 0]]))
    repeated.indices[2] = 4
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        booster.predict(repeated)


def test_a_small_batch_starts_no_thread(booster, monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", None)
    assert len(booster.predict(np.tile(X, (10, 1)), n_jobs=8)) == 5000


def test_threads_share_a_model(booster):
    fresh, sizes = pickle.loads(pickle.dumps(booster)), [1, 500, 3, 100] * 10
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda size: fresh.predict(X[:size]), sizes))
    for result in results:
        assert_array_equal(result, booster.predict(X)[: len(result)])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_predicts_with_threads(booster, monkeypatch):
    monkeypatch.setattr(prediction, "THREADED_WALKS", 0)
    many = np.tile(X, (10, 1))
    expected = booster.predict(many, n_jobs=2)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(booster.predict(many, n_jobs=2), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_copies_leave_the_compact_form_behind(booster):
    fresh = booster.rounds()
    before = pickle.dumps(fresh)
    fresh.predict(X)
    assert pickle.dumps(fresh) == before
    assert formats.dumps(fresh) in before
    twin = copy.deepcopy(fresh)
    twin.params.clear()
    assert twin.fingerprint == fresh.fingerprint
    assert fresh.params


def test_a_long_prediction_comes_back_to_python_between_slices(booster, monkeypatch):
    seen = []

    def interrupt(link, margins):
        seen.append(len(margins))
        raise KeyboardInterrupt

    monkeypatch.setattr(cpu_predict, "SLICE_WORK", 10_000)
    monkeypatch.setattr(cpu_predict, "apply_link", interrupt)
    with pytest.raises(KeyboardInterrupt):
        booster.predict(X)
    assert 0 < seen[0] < len(X) / 2


def test_neither_the_table_nor_the_result_has_to_fit_the_card(booster, simulate, monkeypatch):
    simulate(memory_bytes=60_000)
    monkeypatch.setattr(cuda_predict, "RESULT_BYTES", 10_000)
    many = np.tile(X, (10, 1))
    assert_array_equal(booster.predict(many, device="cuda"), booster.predict(many))
    assert_array_equal(booster.predict_leaves(many, device="cuda"), booster.predict_leaves(many))
