import pytest

pytest.importorskip("distributed")

import dask.array as da
import numpy as np
import pandas as pd

import gpuboost
from gpuboost import dask as gd
from gpuboost import xgb
from tests.dask.tables import SHORT, make_frame, split

X, SIGNAL, LABELS = make_frame()
NUMBERS = X.iloc[:, :3].to_numpy().copy()


@pytest.mark.parametrize(
    "y", [LABELS, SIGNAL > 2, np.column_stack([SIGNAL > 1, SIGNAL > 2])], ids=["3", "2", "several"]
)
def test_a_classifier_predicts_lazily_what_the_plain_one_does(client, y):
    model = gd.DaskGPUBoostClassifier(**SHORT).fit(split(X), y)
    plain, frame = model.to_local(), X[X.columns[::-1]].set_axis(X.index * 2)
    for method in ("predict", "predict_proba", "decision_function"):
        expected = getattr(plain, method)(X)
        result = getattr(model, method)(split(frame)).compute()
        assert result.index.equals(frame.index)
        assert np.array_equal(result.to_numpy(), expected)
        assert np.array_equal(getattr(model, method)(X), expected)
    assert model.predict_proba(split(X)).columns.tolist() == model.classes_.tolist()
    first = {"iteration_range": (0, 1)}
    assert np.array_equal(model.apply(split(X), **first).compute(), plain.apply(X, **first))
    assert np.array_equal(model.predict(split(X), **first).compute(), plain.predict(X, **first))
    assert model.score(split(X), y) == plain.score(X, y)


def test_arrays_with_offsets_hold_the_model_once(client):
    offsets = np.linspace(0, 1, 900)
    booster = gpuboost.train(SHORT, gpuboost.Dataset(NUMBERS, SIGNAL, base_margin=offsets))
    lazy = da.from_array(NUMBERS, chunks=((0, 300, 600), (1, 2)))
    result = gd.predict(booster, lazy, base_margin=da.from_array(offsets, chunks=70))
    assert result.shape == (900,)
    assert sum("gpuboost-model" in str(key) for key in result.dask) == 1
    assert np.array_equal(result.compute(), booster.predict(NUMBERS, base_margin=offsets))
    frame = split(pd.DataFrame(NUMBERS))
    result = gd.predict(booster, frame, base_margin=split(pd.Series(offsets)))
    assert np.array_equal(result.compute(), booster.predict(NUMBERS, base_margin=offsets))
    with pytest.raises(ValueError, match="0 is allowed"):
        gd.predict(booster, lazy)
    with pytest.raises(ValueError, match="has 2 features, but gpuboost is expecting 3"):
        gd.predict(booster, lazy[:, :2], base_margin=0)


def test_shap_values(client):
    model = gd.DaskGPUBoostClassifier(**SHORT).fit(split(X), LABELS)
    assert np.array_equal(model.shap_values(split(X)).compute(), model.shap_values(X))


def test_it_saves_and_loads_as_the_plain_estimator(client, tmp_path):
    model = gd.DaskGPUBoostRegressor(**SHORT).fit(split(X), SIGNAL)
    model.save_model(tmp_path / "model.json")
    loaded = gpuboost.load_model(tmp_path / "model.json")
    assert type(loaded) is gpuboost.GPUBoostRegressor
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(gd.predict(loaded, split(X)).compute(), model.predict(X))
    assert model.score(split(X), split(SIGNAL)) == loaded.score(X, SIGNAL)


def test_a_model_that_predicts_classes_gives_one_column(client):
    matrix = xgb.DMatrix(NUMBERS, np.arange(900) % 3)
    saved = xgb.train({"objective": "multi:softmax", "num_class": 3}, matrix, 2).save_raw()
    booster, lazy = gpuboost.load_model(saved), da.from_array(NUMBERS, chunks=400)
    for options in ({}, {"output_margin": True}):
        result, expected = gd.predict(booster, lazy, **options), booster.predict(NUMBERS, **options)
        assert result.shape == expected.shape
        assert np.array_equal(result.compute(), expected)
