"""Arrays that are already on a GPU train and predict as their host copies do."""

import gc
import importlib
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuboost import Dataset, GPUBoostClassifier, GPUBoostRegressor, cv, train
from gpuboost.backends.cuda import ingest
from gpuboost.backends.cuda.gpu import Gpu
from gpuboost.data import chunks, cuts
from gpuboost.data.device import DeviceArray, is_on_gpu
from gpuboost.devices import DeviceError
from tests.tables import fit, make_table

X, Y = make_table("classes", 600, 5, missing=0.1)


class Foreign:
    """Another library's array, which offers nothing but DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


@pytest.fixture
def upload(cuda, monkeypatch):
    monkeypatch.setattr(ingest, "CHUNK_BYTES", 5000)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 5000)
    return importlib.import_module("cupy").asarray


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
)
def test_every_bit_pattern_is_read_as_numpy_reads_it(dtype, upload):
    bits = np.random.default_rng(0).integers(0, 256, (400, 3 * np.dtype(dtype).itemsize), np.uint8)
    host = (bits & 1 if dtype == "?" else bits).view(dtype)
    table = DeviceArray(upload(host))
    with np.errstate(invalid="ignore"):  # signalling NaNs
        assert_array_equal(table[:], host.astype(np.result_type(host, np.float32)), strict=True)
    assert_array_equal(table.stored_columns(np.array([2, 0])), host[:, [2, 0]])


def test_rounding_to_float32_keeps_subnormals(upload):
    host = np.random.default_rng(0).normal(size=(300, 4)) * [1e-45, 1e-38, 1.0, 3e38]
    with np.errstate(over="ignore"):
        expected = host.astype(np.float32)
    assert_array_equal(DeviceArray(upload(host)).read_as(np.float32, {})[:], expected, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_any_type_and_strides_give_the_same_model(dtype, upload):
    host = (np.nan_to_num(X * 100) if dtype == np.int16 else X).astype(dtype)
    doubled = upload(np.repeat(host, 2, axis=0))
    expected = fit("classes", host, Y, device="cpu")
    for array in (upload(host), upload(np.asfortranarray(host)), doubled[::2]):
        booster = fit("classes", Foreign(array), upload(Y), device="auto")
        assert (booster.fingerprint, booster.device) == (expected.fingerprint, "cuda:0")
        assert_array_equal(booster.predict(Foreign(array)).get(), expected.predict(host))
    backwards = booster.predict_leaves(doubled[::-2]).get()
    assert_array_equal(backwards, expected.predict_leaves(host[::-1]), strict=True)
    assert booster.predict(doubled[:0]).shape == (0, 3)


def test_only_a_sample_visits_the_host(upload, monkeypatch):
    monkeypatch.setattr(cuts, "SAMPLE_ROWS", 512)
    host, y = make_table("binary", 20_000, 4)
    host[:, 1], host[:, 2] = np.arange(len(host)) % 3 - 1, 0
    host[[77, 5000], 2] = -1e-44, 5  # so rare that only a search of all rows finds them
    y[[77, 5000]] = 1 - y[[77, 5000]]
    downloaded, start_download = [], Gpu.start_download

    def watch(gpu, array, buffer):
        downloaded.append(buffer.n_bytes)
        start_download(gpu, array, buffer)

    monkeypatch.setattr(Gpu, "start_download", watch)
    array, options = upload(host), {"n_estimators": 1, "max_depth": 2, "device": "auto"}
    booster = fit("binary", array, y, **options)
    booster.predict(array)
    assert sum(downloaded) < host.nbytes / 8
    assert booster.fingerprint == fit("binary", host, y, **options).fingerprint
    found = DeviceArray(array).distinct_values(np.array([2, 1, 0]), 8, None)
    assert_array_equal(np.sort(found[0]), np.float32([-1e-44, 0, 5]))
    assert_array_equal(np.sort(found[1]), [-1, 0, 1])
    assert len(found[2]) >= 8


def test_categories_and_huge_integers(upload):
    host = np.nan_to_num(X * 3).astype(np.int64)
    host[:, 0] += 2**60
    params, types = {"n_estimators": 3, "device": "auto"}, list("qqcqc")
    booster = train(params, Dataset(upload(host), Y, feature_types=types))
    expected = train(params, Dataset(host, Y, feature_types=types))
    assert booster.fingerprint == expected.fingerprint
    assert list(booster.schema.origins) == [0]
    host[::3, 4] = 99
    assert_array_equal(booster.predict(upload(host)).get(), expected.predict(host))


def test_the_cpu_downloads_it_and_still_answers_on_the_gpu(upload):
    booster = fit("classes", upload(X), Y, device="cpu")
    assert (booster.fingerprint, booster.device) == (fit("classes", X, Y).fingerprint, "cpu")
    for n_rows in (1, len(X)):
        assert_array_equal(booster.predict(upload(X[:n_rows])).get(), booster.predict(X[:n_rows]))


def test_offsets_folds_mixed_sets_and_further_rounds(upload):
    params, offsets = {"n_estimators": 2, "max_depth": 3, "device": "auto"}, X[:, 0] > 0

    def outcomes(place):
        data = Dataset(place(X), place(Y), place(Y + 1.0), base_margin=place(offsets))
        evals = [(Dataset(X[:99], Y[:99], base_margin=0), "host"), (data, "own")]
        booster = train(params, data, evals=evals, xgb_model=train(params, data))
        predicted = booster.predict(place(X), base_margin=place(offsets))
        predicted = predicted.get() if is_on_gpu(predicted) else predicted
        scores = cv(params, Dataset(place(X), place(Y)), nfold=2)
        return booster.fingerprint, booster.evals_result, predicted.tolist(), str(scores)

    assert outcomes(upload) == outcomes(np.asarray)


@pytest.mark.parametrize(
    "y", [Y * 10, Y > 0, np.column_stack([Y > 0, Y > 1])], ids=["classes", "binary", "labels"]
)
def test_classifiers_answer_on_the_gpu(y, upload):
    model = GPUBoostClassifier(n_estimators=2, max_depth=3).fit(upload(X), upload(y))
    for method in (model.predict, model.predict_proba, model.decision_function, model.apply):
        assert_array_equal(method(upload(X)).get(), method(X), strict=True)
    assert model.score(upload(X), upload(y)) == model.score(X, y)


def test_regressors_and_labels_that_a_gpu_cannot_hold(upload):
    model = GPUBoostRegressor(n_estimators=2).fit(upload(X), upload(Y))
    assert model.score(upload(X), upload(Y)) == model.score(X, Y)
    named = GPUBoostClassifier(n_estimators=2).fit(upload(X), np.array(["a", "b", "c"])[Y])
    assert_array_equal(named.predict(upload(X)), named.predict(X), strict=True)


def test_automatic_settings_with_an_evaluation_set(upload):
    def outcome(place):
        model = GPUBoostRegressor(max_depth=1, learning_rate=1.0, device="cpu")
        model.fit(place(X[:60]), place(Y[:60]), eval_set=[(place(X[60:90]), place(Y[60:90]))])
        return model.booster_.fingerprint, model.evals_result_

    assert outcome(upload) == outcome(np.asarray)


def test_an_array_that_declines_dlpack_is_on_the_host():
    arrow = pytest.importorskip("pyarrow")
    assert not any(is_on_gpu(arrow.array(values)) for values in (["a"], [1, None], [1.0], [True]))


def test_a_pickle_holds_the_values(upload):
    assert_array_equal(pickle.loads(pickle.dumps(DeviceArray(upload(X)))), X)


def test_what_is_not_a_table_is_refused(upload, monkeypatch):
    booster, array = fit("classes", X, Y), upload(X)
    cases = {"two dimensions": X[0], "real numbers": X + 1j, "4 features": X[:, :4]}
    for message, wrong in cases.items():
        with pytest.raises(ValueError, match=message):
            booster.predict(upload(wrong))
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(DeviceError, match="needs CuPy"):
        booster.predict(array)


def test_it_stays_on_its_own_card_and_leaks_nothing(simulate):
    simulator = simulate(bus_ids=("0000:01:00.0", "0000:02:00.0"))
    with simulator.cupy.cuda.Device(1):
        array = simulator.cupy.asarray(X)
    model = GPUBoostClassifier(n_estimators=2).fit(array, Y)
    assert model.booster_.device == "cuda:1"
    assert model.predict(array).__dlpack_device__()[1] == 1
    elsewhere = model.booster_.predict(array, device="cuda:0")
    assert elsewhere.__dlpack_device__()[1] == 1
    assert_array_equal(elsewhere.get(), model.predict_proba(X))
    del elsewhere
    gc.collect()
    assert simulator.bytes_in_use == X.nbytes
