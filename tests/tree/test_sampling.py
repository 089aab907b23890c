import numpy as np
import pytest

from tests.forests import features_of, paths_of, trees_of
from tests.tables import fit, make_table

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3000, 20))
NOISE = RANDOM.normal(size=3000)  # every feature is as good as any other


@pytest.fixture
def roots(monkeypatch):
    """The root of every tree that is grown."""
    found = []
    monkeypatch.setattr("gpuboost.run._check_step", lambda step, _: found.append(step.nodes[0]))
    return found


def test_uniform_sampling_takes_another_share_for_each_tree(device, roots):
    fit("regression", X, NOISE, subsample=0.3, n_estimators=6, device=device)
    counts = [root["rows"] for root in roots]
    assert counts == [root["cover"] for root in roots]
    assert len(set(counts)) > 3
    assert np.abs(np.array(counts) - 900).max() < 100


@pytest.mark.parametrize("unit", [1e-12, 1, 1e20])
def test_sampling_by_gradient_keeps_the_large_ones_and_is_unbiased(device, roots, unit):
    y = np.random.default_rng(0).lognormal(0, 2, 40_000)
    params = {"sampling_method": "gradient_based", "subsample": 0.1, "base_score": 0}
    fit("regression", np.zeros((len(y), 1)), y * unit, **params, n_estimators=1, device=device)
    assert roots[0]["rows"] == pytest.approx(4000, rel=0.3)
    assert roots[0]["cover"] == pytest.approx(len(y), rel=0.1)
    total = roots[0]["value"] / 0.3 * (roots[0]["cover"] + 1) / unit
    assert total == pytest.approx(y.sum(), rel=0.02)  # uniform sampling would miss by about 10%


@pytest.mark.parametrize("max_bin", [256, 1000])
def test_each_tree_has_its_own_features(device, max_bin):
    params = {"colsample_bytree": 0.25, "max_bin": max_bin, "n_estimators": 20, "max_depth": 6}
    used = [
        features_of(nodes)
        for nodes in trees_of(fit("regression", X, NOISE, **params, device=device))
    ]
    assert max(map(len, used)) == 5
    assert len(set().union(*used)) == 20


def test_each_level_has_its_own_features(device):
    params = {"colsample_bytree": 0.5, "colsample_bylevel": 0.2, "max_depth": 6, "n_estimators": 8}
    trees = trees_of(fit("regression", X, NOISE, **params, min_child_weight=20, device=device))
    levels = [
        {path[depth] for path in paths_of(nodes) if len(path) > depth}
        for nodes in trees
        for depth in range(6)
    ]
    assert max(map(len, levels)) == 2
    assert 4 < max(len(features_of(nodes)) for nodes in trees) <= 10


@pytest.mark.parametrize("name", ["colsample_bytree", "colsample_bylevel", "colsample_bynode"])
def test_a_feature_is_offered_with_the_given_chance(name):
    params = {name: 0.3, "n_estimators": 400, "learning_rate": 1e-6, "max_depth": 2}
    trees = trees_of(fit("regression", X, X[:, 7], **params))
    roots, lefts, rights = np.array([nodes["feature"][:3] == 7 for nodes in trees]).T
    assert roots.mean() == pytest.approx(0.3, abs=0.07)
    again = {"colsample_bytree": 1, "colsample_bylevel": 0.3, "colsample_bynode": 0.3}[name]
    assert lefts[roots].mean() == pytest.approx(again, abs=0.13)
    assert rights[lefts].mean() == pytest.approx(0.3 if "node" in name else 1, abs=0.13)


def test_a_tree_without_rows_is_a_leaf_of_zero(device):
    X, y = make_table("regression", 5, 2)
    booster = fit("regression", X, y, subsample=1e-9, reg_lambda=0, device=device)
    assert booster.forest.nodes["value"].tolist() == [0, 0, 0]
