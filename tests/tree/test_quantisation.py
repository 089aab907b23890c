import numpy as np
import pytest

from gpuboost import scalar_objective
from gpuboost.formulas.elementary import magnitude
from gpuboost.tree.quantisation import fixed_point_scale, limb_word
from tests.tables import fit, make_table


@pytest.fixture
def limbs_used(monkeypatch):
    """The number of limbs of every tree that is grown."""
    used = []
    monkeypatch.setattr(
        "gpuboost.run._check_step", lambda step, _: used.extend(step.scales["limbs"].tolist())
    )
    return used


@pytest.mark.parametrize(("limbs", "g_bits"), [(1, 15), (2, 30), (3, 46)])
def test_limbs_add_up_to_the_value(limbs, g_bits):
    random = np.random.default_rng(0)
    g = np.append(random.integers(-(2**g_bits), 2**g_bits, 999), [1 - 2**g_bits, 2**g_bits - 1])
    h = np.append(random.integers(0, 2 ** (16 * limbs), 999), [0, 2 ** (16 * limbs) - 1])
    words = [limb_word(g, h, limb) for limb in range(limbs)]
    g_limbs = [(word >> 16).astype(np.int16).astype(np.int64) for word in words]
    assert (sum(part << 16 * limb for limb, part in enumerate(g_limbs)) == g).all()
    assert (sum((word & 0xFFFF) << 16 * limb for limb, word in enumerate(words)) == h).all()


@pytest.mark.parametrize("largest", [1.0, 0.999, np.nextafter(1, 0), 3e-200, 7e250])
def test_the_scale_fills_a_limb_and_leaves_room_to_round_up(largest):
    assert 16383 <= np.ceil(largest * fixed_point_scale(magnitude(largest), 15)) <= 32767


@pytest.mark.parametrize("n_rows", [65536, 65537, 200_000])
@pytest.mark.parametrize("sign", [1, -1])
def test_extreme_rows_in_one_bin_do_not_overflow(device, n_rows, sign):
    weight = 65531 / 32768  # 65,531 steps of hessian and 32,765 of gradient
    y = np.full(n_rows, sign * 65530 / 65531)
    params = {"n_estimators": 1, "learning_rate": 1, "base_score": 0, "reg_lambda": 0}
    X, weights = np.zeros((n_rows, 1)), np.full(n_rows, weight)
    forest = fit("regression", X, y, weights, **params, gradient_limbs=1, device=device).forest
    assert forest.covers[0] == n_rows * weight
    assert forest.nodes["value"][0] == pytest.approx(y[0], rel=1e-9)


def test_rounding_is_unbiased(device):
    y = np.full(50_000, 1e-5)  # a sixth of a step, beside one label of 1
    y[0] = 1
    params = {"n_estimators": 1, "learning_rate": 1, "base_score": 0, "gradient_limbs": 1}
    booster = fit("regression", np.zeros((len(y), 1)), y, **params, device=device)
    assert booster.forest.nodes["value"][0] == pytest.approx(y.mean(), rel=0.02)


@pytest.mark.parametrize("task", ["regression", "binary", "classes"])
def test_ordinary_data_gets_one_limb_and_small_tables_two(device, task, limbs_used):
    fit(task, *make_table(task, 5000, 3), device=device)
    assert set(limbs_used) == {1}
    limbs_used.clear()
    fit(task, *make_table(task, 500, 3), device=device)
    assert set(limbs_used) == {2}


@pytest.mark.parametrize("outlier", [1e9, 1e12])
def test_one_huge_label_leaves_the_other_rows_their_fit(device, outlier):
    X, y = make_table("regression", 5000, 3)
    X[0] = 99  # a leaf of its own, where it keeps a huge gradient
    params = {"n_estimators": 15, "base_score": 0, "max_bin": 64, "device": device}
    X = X.round(1).clip(-3, 3) + (X > 50)
    plain = np.median(abs(fit("regression", X, y, **params).predict(X) - y))
    y[0] = outlier
    assert np.median(abs(fit("regression", X, y, **params).predict(X) - y)) < 1.2 * plain


def test_light_rows_do_not_vanish(device, limbs_used):
    X, y = make_table("regression", 6000, 3)
    light = X[:, 1] > 1  # one row in six, in a region of their own
    weights = np.where(light, 1.0, 1e6)
    params = {"n_estimators": 30, "max_depth": 6, "device": device}

    def light_error(**more):
        p = fit("regression", X, y, weights, **params, **more).predict(X)
        return np.mean((p - y)[light] ** 2)

    chosen = light_error()
    assert min(limbs_used) >= 2
    assert chosen < 1.05 * light_error(gradient_limbs=3)
    assert chosen < 0.7 * light_error(gradient_limbs=1)


@pytest.mark.parametrize(("factor", "shift"), [(1e-12, 0), (1e20, 0), (1e-150, 0), (1, 1e9)])
def test_the_scale_of_labels_does_not_matter(device, factor, shift):
    X, y = make_table("regression", 600, 4)
    plain = fit("regression", X, y, device=device).predict(X)
    moved = fit("regression", X, y * factor + shift, device=device).predict(X)
    np.testing.assert_allclose((moved - shift) / factor, plain, atol=1e-4)


@pytest.mark.parametrize("weight", [1e-6, 1 / 600, 1e-300])
def test_tiny_weights_learn_like_unit_weights(device, weight):
    X, y = make_table("regression", 600, 4)
    plain = fit("regression", X, y, device=device).predict(X)
    light = fit("regression", X, y, np.full(600, weight), device=device).predict(X)
    np.testing.assert_allclose(light, plain, atol=1e-6)


def test_divergence_names_the_round(device):
    X, y = make_table("regression", 100, 2)
    with pytest.raises(FloatingPointError, match=r"diverged in round \d.*learning_rate"):
        fit("regression", X, y, learning_rate=1e100, n_estimators=8, device=device)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_nan_gradient_of_either_sign_is_divergence(device, sign):
    @scalar_objective
    def undefined(margin, label):
        return sign * (margin / label), 1  # 0 / 0 in one row

    with pytest.raises(FloatingPointError, match="diverged in round 0"):
        fit("regression", [[0.0], [1.0]], [0.0, 1.0], objective=undefined, device=device)
