"""Where the adapter leaves XGBoost's conventions for tables: precision, absent entries, batches."""

import pickle
import weakref

import numpy as np
import pytest
import scipy.sparse

import gpuboost.xgb as xgb

pd = pytest.importorskip("pandas")

RNG = np.random.default_rng(0)
STEPS = np.arange(600) % 60
SECONDS = 1_700_000_000 + STEPS
WAVE = np.sin(STEPS * 2.0)
SIGNED = RNG.choice([-2.0, 0, 0, 0, 1, 3], size=(400, 4))
TARGET = 2 * (SIGNED[:, 0] == 0) + SIGNED[:, 1] * SIGNED[:, 2] + (SIGNED[:, 3] == 1)
EXACT = {"eta": 1, "lambda": 0, "max_depth": 0, "grow_policy": "lossguide", "max_leaves": 64}


def fingerprint(booster):
    return booster.to_gpuboost().fingerprint


class Parts(xgb.DataIter):
    def __init__(self, make, count):
        super().__init__()
        self.make, self.count = make, count

    def reset(self):
        self.index = 0

    def next(self, input_data):
        if self.index < self.count:
            input_data(**self.make(self.index))
        self.index += 1
        return self.index <= self.count


@pytest.mark.parametrize(
    "column",
    [
        SECONDS,
        SECONDS.astype(float),
        SECONDS * 10**9 - STEPS * (10**9 - 1),
        1.7e9 + STEPS / 1000,
        np.where(STEPS == 0, 0, SECONDS),
        pd.to_datetime(SECONDS, unit="s", utc=True),
    ],
    ids=["int64", "float64", "nanoseconds", "milliseconds", "beside 0", "datetime"],
)
def test_values_that_float32_merges_are_told_apart(column, tmp_path):
    table = pd.DataFrame({"when": column})
    data, log = xgb.DMatrix(table, WAVE), {}
    again = xgb.DMatrix(table, WAVE)
    booster = xgb.train(EXACT, data, 1, [(again, "again")], evals_result=log, verbose_eval=False)
    more = xgb.train(EXACT, data, 1, xgb_model=pickle.loads(pickle.dumps(booster)))
    model = xgb.XGBRegressor(n_estimators=1, **EXACT).fit(table, WAVE)
    for p in (booster.predict(data), more.predict(data), model.predict(table)):
        assert p.dtype == np.float32
        np.testing.assert_allclose(p, WAVE, atol=1e-3)
    assert log["again"]["rmse"][0] < 1e-3
    with pytest.raises(ValueError, match=r"cannot hold this model: .*column 'when'"):
        model.save_model(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "make", [np.array, np.ndarray.tolist, scipy.sparse.csr_array, pd.DataFrame]
)
def test_seconds_are_told_apart_in_any_table_and_beside_a_marker(make):
    table = make(np.where(STEPS == 0, -1, SECONDS)[:, None])
    data = xgb.DMatrix(table, WAVE, missing=-1)
    np.testing.assert_allclose(xgb.train(EXACT, data, 1).predict(data), WAVE, atol=1e-3)


def test_sparse_nanoseconds_beside_a_marker_are_refused_and_not_merged():
    table = scipy.sparse.csr_array(np.where(STEPS == 0, -1, 17 * 10**17 + STEPS)[:, None])
    with pytest.raises(ValueError, match="float64 cannot tell apart"):
        xgb.train({}, xgb.DMatrix(table, WAVE, missing=-1), 1)


@pytest.mark.parametrize("make", [np.array, np.ndarray.tolist, pd.DataFrame, "polars", "pyarrow"])
def test_nanoseconds_are_told_apart_beside_a_marker(make):
    column = np.where(STEPS == 0, -1, 17 * 10**17 + STEPS)
    if isinstance(make, str):
        constructor = {"polars": "DataFrame", "pyarrow": "table"}[make]
        table = getattr(pytest.importorskip(make), constructor)({"when": column})
    else:
        table = make(column[:, None])
    data = xgb.DMatrix(table, WAVE, missing=-1)
    assert data.num_nonmissing() == np.count_nonzero(STEPS)
    booster = xgb.train(EXACT, data.slice(range(300)), 1)
    for p in (booster.predict(data), booster.inplace_predict(table, missing=-1)):
        np.testing.assert_allclose(p, WAVE, atol=1e-3)


@pytest.mark.parametrize("column", [SECONDS, pd.to_datetime(SECONDS, unit="s")])
def test_dumps_show_thresholds_that_no_file_could(column):
    booster = xgb.train({}, xgb.DMatrix(pd.DataFrame({"when": column}), STEPS > 20), 1)
    assert booster.get_dump()[0].startswith("0:[when<1700000020.5]")
    assert booster.trees_to_dataframe().Split[0] == 1_700_000_020.5


def test_the_unit_and_zone_of_times_do_not_matter():
    times = pd.Series(pd.to_datetime(SECONDS, unit="s", utc=True))
    model = xgb.XGBRegressor(n_estimators=1, **EXACT).fit(times, WAVE)
    other = times.dt.tz_convert("+09:00").dt.as_unit("ms")
    np.testing.assert_allclose(model.predict(other), WAVE, atol=1e-3)


def test_ordinary_float64_is_rounded_so_that_files_predict_the_same():
    rng = np.random.default_rng(1)
    prices = rng.integers(0, 10**5, 600) / 100
    noisy = (prices + rng.integers(0, 9, 600) / 10) - prices  # nine values, but for rounding
    latitudes, over_a_year = rng.normal(40.7, 0.03, 600), SECONDS + rng.integers(0, 3e7, 600)
    table = np.column_stack((noisy, latitudes, over_a_year, rng.normal(size=600)))
    data = xgb.DMatrix(table, noisy + WAVE)
    booster = xgb.train({}, data, 3)
    rounded = xgb.train({}, xgb.DMatrix(table.astype(np.float32), noisy + WAVE), 3)
    assert fingerprint(booster) == fingerprint(rounded)
    loaded = xgb.Booster(model_file=booster.save_raw())
    assert (loaded.predict(data, pred_leaf=True) == booster.predict(data, pred_leaf=True)).all()


@pytest.mark.parametrize("types", [None, ["c", "q", "q", "c"]])
def test_sparse_and_dense_forms_agree_here_and_in_xgboost(types):
    xgboost = pytest.importorskip("xgboost")
    dense = SIGNED if types is None else np.where([1, 0, 0, 1], np.abs(SIGNED), SIGNED)
    forms = (scipy.sparse.csr_matrix(dense), dense)
    matrices = [xgb.DMatrix(form, TARGET, feature_types=types) for form in forms]
    boosters = [xgb.train({"eta": 0.8}, matrix, 3) for matrix in matrices]
    loaded = xgb.Booster(model_file=boosters[0].save_raw())
    boosters += [xgb.train({"eta": 0.8}, matrices[0], 2, xgb_model=m) for m in (*boosters, loaded)]
    assert fingerprint(boosters[0]) == fingerprint(boosters[1])
    at_once = xgb.train({"eta": 0.8}, matrices[1], 5)
    assert (boosters[2].predict(matrices[1]) == at_once.predict(matrices[1])).all()
    for booster in boosters:
        p, shap = booster.predict(matrices[1]), booster.predict(matrices[1], pred_contribs=True)
        assert np.corrcoef(p, TARGET)[0, 1] > 0.99
        theirs = xgboost.Booster({"nthread": 1}, model_file=booster.save_raw())
        for form, matrix in zip(forms, matrices, strict=True):
            assert (booster.predict(matrix) == p).all()
            assert (booster.predict(matrix, pred_contribs=True) == shap).all()
            np.testing.assert_allclose(theirs.inplace_predict(form), p, atol=1e-5)


@pytest.mark.parametrize("make", [np.array, scipy.sparse.csr_array])
def test_evaluation_sets_score_as_the_model_predicts(make):
    holed = np.where(RNG.random(SIGNED.shape) < 0.3, np.nan, SIGNED)
    holed[::7, 3] = 9  # a new category
    sets = {"sparse": scipy.sparse.csr_array(holed), "dense": holed}
    model = xgb.XGBRegressor(n_estimators=3, feature_types=["q", "q", "q", "c"])
    model.fit(make(SIGNED), TARGET, eval_set=[(X, TARGET) for X in sets.values()], verbose=False)
    error = np.sqrt(np.mean((model.predict(holed) - TARGET) ** 2))
    for scores in model.evals_result().values():
        assert scores["rmse"][-1] == pytest.approx(error, rel=1e-5)


@pytest.mark.parametrize("sign", ["marker", "stored NaN", "stored 0"])
def test_absent_is_missing_where_the_table_shows_it(sign):
    sparse = scipy.sparse.csr_array(SIGNED)
    sparse.data[::9] = {"marker": -1, "stored NaN": np.nan, "stored 0": 0}[sign]
    dense = np.where(SIGNED == 0, np.nan, sparse.toarray())
    missing = -1 if sign == "marker" else None
    boosters = [xgb.train({}, xgb.DMatrix(X, TARGET, missing=missing), 2) for X in (sparse, dense)]
    assert fingerprint(boosters[0]) == fingerprint(boosters[1])


def test_a_model_of_xgboosts_keeps_its_meaning_of_absent():
    xgboost = pytest.importorskip("xgboost")
    sparse = scipy.sparse.csr_matrix(SIGNED)
    theirs = xgboost.train({"nthread": 1}, xgboost.DMatrix(sparse, TARGET), 2)
    more = xgb.train({"eta": 1}, xgb.DMatrix(sparse, TARGET), 9, xgb_model=theirs.save_raw())
    for form in (sparse, SIGNED):
        expected = theirs.inplace_predict(form)
        np.testing.assert_allclose(more[:2].inplace_predict(form), expected, atol=1e-5)
    assert np.mean((more.inplace_predict(sparse) - TARGET) ** 2) < 0.05


def test_batches_are_streamed():
    alive, most = weakref.WeakValueDictionary(), []

    def make(index):
        rows = slice(40 * index, 40 * index + 40)
        alive[len(most)] = table = SIGNED[rows].copy()
        most.append(len(alive))
        return {"data": table, "label": TARGET[rows], "feature_names": list("abcd")}

    whole, data = xgb.DMatrix(SIGNED, TARGET), xgb.QuantileDMatrix(Parts(make, 10))
    booster, log = xgb.train({}, whole, 2), {}
    streamed = xgb.train({}, data, 2, [(xgb.DMatrix(Parts(make, 10)), "set")], evals_result=log)
    assert (fingerprint(streamed), streamed.feature_names) == (fingerprint(booster), list("abcd"))
    assert float(booster.eval(whole).split(":")[1]) == pytest.approx(log["set"]["rmse"][-1])
    for flags in ({}, {"pred_leaf": True}, {"pred_contribs": True}):
        assert (streamed.predict(data, **flags) == booster.predict(whole, **flags)).all()
    assert max(most) <= 3


@pytest.mark.parametrize("kind", ["frame", "sparse"])
def test_batches_make_the_model_of_the_whole_table(kind):
    table = scipy.sparse.csr_array(SIGNED)
    if kind == "frame":
        table = pd.DataFrame({"when": SECONDS[:400], "word": SIGNED[:, 0].astype(str).tolist()})
    info = {"label": TARGET, "weight": 1 + WAVE[:400], "base_margin": WAVE[:400]}

    def make(index):
        parts = info | {"data": table}
        return {name: values[100 * index : 100 * index + 100] for name, values in parts.items()}

    data, whole = xgb.DMatrix(Parts(make, 4)), xgb.DMatrix(table, **info)
    assert (data.feature_names, data.feature_types) == (whole.feature_names, whole.feature_types)
    assert xgb.cv({}, data, 1).equals(xgb.cv({}, whole, 1))
    first = xgb.train({}, data, 2)
    more = xgb.train({}, data, 1, xgb_model=first)
    assert (more.predict(data) == xgb.train({}, whole, 3).predict(whole)).all()


def test_batches_that_change_are_refused():
    data = xgb.DMatrix(Parts(lambda _: {"data": RNG.random((9, 2)), "label": np.ones(9)}, 2))
    with pytest.raises(ValueError, match="changed between two passes"):
        xgb.train({}, data, 1)
    with pytest.raises(ValueError, match="the batches have none"):
        xgb.DMatrix(Parts(None, 0))
