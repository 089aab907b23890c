import itertools

import numpy as np
import pandas as pd
import pytest

from gpuboost import Dataset, GPUBoostRegressor, train
from tests.tables import fit

STUMP = {"n_estimators": 1, "max_depth": 1, "learning_rate": 1, "reg_lambda": 0}


def make_frame(n_rows, n_levels, seed=0):
    """A column of strings, each with an effect of its own."""
    random = np.random.default_rng(seed)
    levels = random.integers(0, n_levels, n_rows)
    frame = pd.DataFrame({"x": random.normal(size=n_rows), "city": [f"c{i}" for i in levels]})
    return frame, np.random.default_rng(n_levels).normal(size=n_levels)[levels]


@pytest.mark.parametrize("seed", range(4))
def test_the_sorted_partition_is_the_best_of_all(device, seed):
    frame, y = make_frame(2000, 7 + seed, seed)
    frame.loc[y == y[0], "city"] = None
    groups = pd.Series(y).groupby(frame["city"].fillna("")).agg(["sum", "count"])
    total, best = groups.sum(), 0
    for size in range(1, len(groups)):
        for chosen in itertools.combinations(groups.index, size):
            left = groups.loc[list(chosen)].sum()
            parts = [(left, 1), (total - left, 1), (total, -1)]
            best = max(best, sum(sign * part["sum"] ** 2 / part["count"] for part, sign in parts))
    booster = fit("regression", frame, y, **STUMP, device=device)
    assert booster.forest.gains[0] == pytest.approx(best)
    error = np.sum((booster.predict(frame, device=device) - y) ** 2)
    assert error == pytest.approx(np.sum((y - y.mean()) ** 2) - best)


@pytest.mark.parametrize(
    ("params", "size"), [({"max_cat_to_onehot": 41}, 1), ({"max_cat_threshold": 3}, 3)]
)
def test_the_size_of_a_set_is_limited(device, params, size):
    frame, y = make_frame(4000, 40)
    forest = fit("regression", frame, y, **STUMP, **params, device=device).forest
    assert np.bitwise_count(forest.sets).sum() - forest.nodes["missing_left"][0] == size


def test_thousands_of_levels_are_learned(device):
    frame, y = make_frame(100_000, 3000)
    booster = fit(
        "regression",
        frame,
        y,
        n_estimators=4,
        max_cat_threshold=2000,
        learning_rate=1,
        device=device,
    )
    fresh, truth = make_frame(5000, 3000, seed=1)
    assert np.mean((booster.predict(fresh, device=device) - truth) ** 2) < 0.02


def test_beyond_4095_levels_the_rarest_count_as_missing():
    ids = np.append(np.arange(5000), np.repeat(np.arange(4990, 5000), 3))
    categories = Dataset(ids[:, None], ids, feature_types=["c"]).schema.categories[0]
    assert categories == (*range(4085), *range(4990, 5000))


def test_categories_are_matched_by_value(device):
    frame, y = make_frame(1500, 12)
    model = GPUBoostRegressor(n_estimators=5, device=device).fit(frame, y)
    expected = model.predict(frame)
    reordered = pd.Categorical(frame["city"], ["unused", *sorted(set(frame["city"]))[::-1]])
    for table in (frame.assign(city=reordered), frame.to_numpy(), frame.to_numpy().tolist()):
        assert (model.predict(table) == expected).all()
        assert (model.predict(table[:3]) == expected[:3]).all()
    again = GPUBoostRegressor(n_estimators=5).fit(frame.assign(city=reordered), y)
    assert again.booster_.fingerprint == model.booster_.fingerprint

    unseen, missing = frame.assign(city="elsewhere"), frame.assign(city=None)
    assert (model.booster_.predict(unseen, device=device) == model.predict(missing)).all()
    with pytest.raises(ValueError, match=r"column 'city'.* trained on .*'c0'.* holds numbers"):
        model.predict(frame.assign(city=reordered.codes))


def test_an_evaluation_set_uses_the_training_categories(device):
    frame, y = make_frame(1500, 12)
    some = frame["city"] > "c4"
    model = GPUBoostRegressor(n_estimators=5, device=device)
    model.fit(frame, y, eval_set=[(frame[some], y[some])])
    error = np.sqrt(np.mean((model.predict(frame[some]) - y[some]) ** 2))
    assert model.evals_result_["validation_0"]["rmse"][-1] == pytest.approx(error)


def test_numbers_can_be_marked_as_categories():
    codes = np.random.default_rng(0).choice([-3, 0, 7, 10**12], 400)
    y = np.isin(codes, [-3, 7]) * 1.0
    model = GPUBoostRegressor(**STUMP, feature_types=["c"]).fit(codes[:, None], y)
    np.testing.assert_allclose(model.predict(codes[:, None] * 1.0), y, atol=1e-6)
    with pytest.raises(ValueError, match=r"feature_types must give 'q'.* each of 1 features"):
        Dataset(codes[:, None], y, feature_types=["c", "q"])


def test_continued_training_learns_new_categories(device):
    frame, y = make_frame(6000, 70)
    is_old = frame["city"] > "c5"
    first = fit("regression", frame[is_old], y[is_old], n_estimators=10)
    params = {"device": device, "learning_rate": [0.0] * 11 + [0.7] * 20}
    assert (
        train(params, Dataset(frame, y), 1, xgb_model=first).predict(frame) == first.predict(frame)
    ).all()
    longer = train(params, Dataset(frame, y), 21, xgb_model=first)
    assert np.mean((longer.predict(frame, device=device) - y) ** 2) < 0.01


def test_evaluation_sets_are_read_like_the_training_set():
    frame, y = make_frame(300, 5)
    sets = [frame, frame.to_numpy(), frame[["city", "x"]].assign(when=pd.Timestamp(0))]
    model = GPUBoostRegressor(n_estimators=2, feature_types=["q", "c"])
    first, *others = model.fit(frame, y, eval_set=[(X, y) for X in sets]).evals_result_.values()
    assert others == [first, first]


def test_polars_frames_give_the_same_model():
    polars = pytest.importorskip("polars")
    frame, y = make_frame(500, 6)
    expected = fit("regression", frame, y)
    for dtype in (polars.String, polars.Categorical):
        table = polars.DataFrame(frame.to_dict("list"), {"x": polars.Float64, "city": dtype})
        booster = fit("regression", table, y)
        assert booster.fingerprint == expected.fingerprint
        nulls = polars.DataFrame({"x": [None], "city": polars.Series([None], dtype=dtype)})
        assert booster.predict(nulls) == expected.predict([[None, None]])
