"""SHAP values are Shapley values, with the same bits on every back end."""

import dataclasses
import importlib

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from gpuboost.backends.cpu import shap as cpu_shap
from gpuboost.backends.cuda import ingest
from gpuboost.explain.quadrature import gauss_legendre
from tests.explain.shapley import booster_with, brute_force, random_forest, random_rows

METHODS = ["shap_values", "shap_interaction_values"]


def small_model(seed, n_trees=6, n_outputs=2, n_features=6, depth=8):
    rng = np.random.default_rng(seed)
    forest = random_forest(
        rng,
        n_trees,
        n_outputs,
        lambda level, _: level < depth and rng.random() < 0.75,
        lambda _: rng.integers(n_features),
    )
    return booster_with(forest, n_features), random_rows(rng, 75, n_features)


@pytest.mark.parametrize("n", [2, 3, 4, 9, 60, 500])
def test_a_rule_integrates_polynomials_exactly(n):
    points, weights = gauss_legendre(n)
    powers = np.arange(2 * n)
    assert_allclose(points ** powers[:, None] @ weights, 1 / (powers + 1), rtol=1e-11)


@pytest.mark.parametrize("seed", range(3))
def test_values_and_interactions_match_brute_force(seed):
    booster, X = small_model(seed, depth=[3, 6, 8][seed])
    values, pairs = brute_force(booster.forest, X)
    assert_allclose(booster.shap_values(X), values, atol=1e-12)
    assert_allclose(booster.shap_interaction_values(X), pairs, atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_bits_depend_on_no_device_thread_or_batch(device, method, monkeypatch):
    booster, X = small_model(3, n_trees=60)
    explain = getattr(booster, method)
    expected = explain(X, device="cpu", n_jobs=1, base_margin=np.arange(75.0))
    monkeypatch.setattr(cpu_shap, "_BATCH_CELLS", 300)
    monkeypatch.setattr(cpu_shap, "_THREADED_WORK", 0)
    monkeypatch.setattr(ingest, "CHUNK_BYTES", 70 * 6 * 8)
    result = explain(X, device=device, n_jobs=3, base_margin=np.arange(75.0))
    assert result.tobytes() == expected.tobytes()
    assert_array_equal(explain(X[7:8], device=device, base_margin=7.0), expected[7:8])
    assert explain(X[:0], device=device).shape == (0, *expected.shape[1:])


def test_a_deep_tree_is_exact(device):
    """A chain on 150 features. Only the row's own leaf counts, so the values have a closed form."""
    n, rng = 150, np.random.default_rng(0)
    forest = random_forest(rng, 1, 1, lambda level, is_left: is_left and level < n, lambda i: i + 1)
    forest.nodes["value"], forest.nodes["value"][-2] = 0.0, 1.0
    forest.covers[1::2] = 0.99 ** np.arange(1, n + 1)
    forest.covers[2::2] = forest.covers[1::2] / 99
    booster, X = booster_with(forest, n + 1), np.full((1, n + 1), -9.0)
    values = booster.shap_values(X, device=device)
    assert_allclose(values[0, 1:-1], (1 - 0.99**n) / n, rtol=1e-11)
    assert_array_equal(values, booster.shap_values(X, device="cpu"))
    assert_allclose(booster.shap_interaction_values(X).sum(axis=-1), values, atol=1e-14)


@pytest.mark.parametrize("absent_is_missing", [False, True])
def test_a_sparse_table_means_its_dense_form(device, absent_is_missing):
    booster, X = small_model(4)
    schema = booster.schema._replace(n_features=500, absent_is_missing=absent_is_missing)
    booster = dataclasses.replace(booster, schema=schema)
    X = np.pad(np.where(X < -0.3, 0, X), [(0, 0), (0, 494)]).astype(np.float32)
    X[:, 0] = np.where(X[:, 0] == 0, 1, X[:, 0])
    dense = np.where(X == 0, np.nan, X) if absent_is_missing else X
    result = booster.shap_values(scipy.sparse.csr_array(X), device=device)
    assert_array_equal(result, booster.shap_values(dense, device="cpu"))


@pytest.mark.parametrize("scale", [1e-12, 1e20])
def test_values_add_up_to_the_margin_of_any_rounds(scale):
    booster, X = small_model(5, n_outputs=1)
    booster.forest.nodes["value"] *= scale
    for rounds in (None, (1, 4)):
        options = {"base_margin": scale * np.arange(75.0), "iteration_range": rounds}
        margins = booster.predict(X, output_margin=True, **options)
        assert_allclose(booster.shap_values(X, **options).sum(axis=1), margins, atol=1e-12 * scale)


def test_single_leaves_are_all_bias(device):
    booster, X = small_model(6, n_outputs=1, depth=0)
    values = booster.shap_values(X, device=device)
    assert not values[:, :-1].any()
    assert_allclose(values[:, -1], booster.predict(X))


def test_a_result_too_large_is_refused_with_its_size():
    booster, _ = small_model(7, n_outputs=1)
    booster = dataclasses.replace(booster, schema=booster.schema._replace(n_features=999_999))
    with pytest.raises(MemoryError, match="16,000,000,000,000 bytes"):
        booster.shap_interaction_values(scipy.sparse.csr_array((2, 999_999)))


@pytest.mark.parametrize("method", METHODS)
def test_a_gpu_array_gives_a_gpu_array(cuda, method):
    booster, X = small_model(8)
    explain, rows = getattr(booster, method), importlib.import_module("cupy").asarray(X)
    for device in (cuda, "cpu"):
        assert_array_equal(explain(rows, device=device).get(), explain(X, device="cpu"))
