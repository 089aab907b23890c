"""A model serves on a smaller host than the one that trained it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuboost import GPUBoostRegressor, devices, load_model, placement
from gpuboost.devices import DeviceError
from gpuboost.explain import values

X = np.random.default_rng(0).random((100, 3), np.float32)


def test_an_inherited_gpu_is_a_wish_and_a_named_one_a_demand(cuda, monkeypatch, tmp_path):
    trained = GPUBoostRegressor(n_estimators=2, device=cuda).fit(X, X[:, 0])
    predictions, shap_values = trained.predict(X), trained.shap_values(X)
    trained.save_model(tmp_path / "model.json")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(devices, "GPU_PREDICTION_WALKS", 0)
    monkeypatch.setattr(values, "_GPU_WORK", 0)
    loaded = load_model(tmp_path / "model.json")
    for model in (loaded, loaded.booster_, pickle.loads(pickle.dumps(trained))):
        assert_array_equal(model.predict(X), predictions)
        assert_array_equal(model.shap_values(X), shap_values)
        with pytest.raises(DeviceError, match="hides every GPU"):
            model.shap_values(X, device=cuda)
    with pytest.raises(DeviceError, match="hides every GPU"):
        loaded.booster_.predict(X, device=cuda)
    with pytest.raises(DeviceError, match="hides every GPU"):
        loaded.set_params(device="cuda:1").predict(X)


@pytest.mark.parametrize(("trained", "asked", "used"), [(64, None, 4), (2, None, 2), (64, 8, 8)])
def test_inherited_threads_fit_the_host(trained, asked, used, monkeypatch):
    monkeypatch.setattr(placement, "_count_cores", lambda: 4)
    assert placement.place(None, asked, True, {"device": "cpu", "n_jobs": trained}).n_jobs == used
