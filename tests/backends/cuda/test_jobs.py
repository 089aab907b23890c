"""A job shares the GPU with its caller's own work."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuboost import Dataset, DeviceError, cv, train
from gpuboost.backends.cuda.gpu import open_gpu
from gpuboost.devices import find_card
from tests.simulator.runtime import POISON

X = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
Y = X.sum(axis=1)
SHORT = {"n_estimators": 2, "max_depth": 2, "n_jobs": 1}
BUSES = ("0000:3B:00.0", "0000:5E:00.0")


def watch_user_code(fit, device, look):
    """What `look` returns inside each kind of code that a user can pass, and after the fit."""
    seen = set()

    def noting(kind, result):
        seen.add((kind, look()))
        return result

    params = SHORT | {
        "device": device,
        "objective": lambda margins, data: noting("objective", (margins, np.ones(len(margins)))),
        "eval_metric": lambda y, predictions: noting("metric", 0.0),
        "learning_rate": lambda round: noting("schedule", 0.3),
    }
    fit(params, Dataset(X, Y), callbacks=[lambda info: noting("callback", False)])
    noting("afterwards", None)
    assert len({kind for kind, _ in seen}) == 5
    return {value for _, value in seen}


def train_and_evaluate(params, data, **more):
    return train(params, data, evals=[(data, "all")], **more)


@pytest.mark.parametrize("fit", [train_and_evaluate, cv])
def test_user_code_runs_on_the_callers_stream(cuda, fit):
    streams = importlib.import_module("cupy").cuda
    before, own = streams.get_current_stream(), streams.Stream(non_blocking=True)
    own.use()
    try:
        assert watch_user_code(fit, cuda, lambda: streams.get_current_stream().ptr) == {own.ptr}
    finally:
        before.use()


def test_user_code_runs_on_the_callers_card(simulate):
    cupy = simulate(BUSES).cupy
    cards = watch_user_code(
        train_and_evaluate, "cuda:1", lambda: cupy.asarray(Y).__dlpack_device__()[1]
    )
    assert cards == {0}


def test_an_objective_may_predict_on_the_gpu(cuda):
    on_gpu = importlib.import_module("cupy").asarray(X)
    earlier = train(SHORT | {"device": "cpu"}, Dataset(X, Y))

    def objective(margins, data):
        return margins - earlier.predict(on_gpu, device=cuda).get(), np.ones(len(X))

    models = [train(SHORT | {"device": d}, Dataset(X, Y), obj=objective) for d in (cuda, "cpu")]
    assert models[0].fingerprint == models[1].fingerprint


def test_a_fit_waits_for_the_callers_writes(cuda):
    on_gpu = importlib.import_module("cupy").asarray(X)
    data = Dataset(on_gpu, Y)
    on_gpu *= 2
    expected = train(SHORT | {"device": "cpu"}, Dataset(2 * X, Y))
    assert train(SHORT | {"device": cuda}, data).fingerprint == expected.fingerprint


@pytest.mark.parametrize(
    ("method", "device", "spare"),
    [("predict", "cuda", 1000), ("predict_leaves", "cuda", 1000), ("shap_values", "auto", 3000)],
)
@pytest.mark.filterwarnings("ignore:gpuboost is using the CPU")
def test_a_result_that_does_not_fit_is_a_device_error(simulate, method, device, spare):
    on_gpu = simulate(memory_bytes=X.nbytes + spare).cupy.asarray(X)
    booster = train(SHORT | {"device": "cpu"}, Dataset(X, Y))
    with pytest.raises(DeviceError, match=r"needs [\d,]+ bytes of GPU memory. Pass fewer rows"):
        getattr(booster, method)(on_gpu, device=device)


def test_packed_constants_take_one_allocation_and_one_wait(simulate):
    simulator = simulate()
    arrays = [np.arange(size, dtype=np.uint8) for size in (3, 256, 0, 40)]
    with open_gpu(find_card("cuda")) as gpu:
        buffers = list(map(gpu.constant, arrays))
        gpu.commit(packed=True)
        assert (simulator.allocations, simulator.synchronisations) == (1, 1)
        for buffer, array in zip(buffers, arrays, strict=True):
            assert buffer.address % 16 == 0
            assert_array_equal(gpu.download(buffer), array)
        beyond = type(buffers[1])(buffers[1].allocation, 256, buffers[1].dtype, 256)
        assert set(gpu.download(beyond)) == {POISON}
    assert simulator.bytes_in_use == 0
