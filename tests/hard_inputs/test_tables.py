"""Tables that trip up other boosting libraries, through every way in."""

import datetime

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.exceptions import DataConversionWarning

from gpuboost import Dataset, GPUBoostClassifier, GPUBoostRegressor, train

EXACT = {"n_estimators": 1, "max_depth": 8, "learning_rate": 1, "reg_lambda": 0}
STEPS = np.arange(60)
WORDS = np.array(["red", "green", "blue"])[STEPS % 3]
FRAME = pd.DataFrame({"size": STEPS // 6 * 1.0, "colour": WORDS})
Y = STEPS // 6 * 3.0 + STEPS % 3


def by_estimator(X, y, other, other_y, device):
    model = GPUBoostRegressor(**EXACT, device=device).fit(X, y, eval_set=[(other, other_y)])
    return model.predict(other), model.evals_result_["validation_0"]["rmse"][0]


def by_train(X, y, other, other_y, device):
    evals = [(Dataset(other, other_y), "other")]
    booster = train(EXACT | {"device": device}, Dataset(X, y), evals=evals)
    return booster.predict(other, device=device), booster.evals_result["other"]["rmse"][0]


def by_batches(X, y, other, other_y, device):
    data = Dataset.from_batches([(X[:1], y[:1]), (X[1:], y[1:])])
    evals = [(Dataset.from_batches([(other, other_y)]), "other")]
    booster = train(EXACT | {"device": device}, data, evals=evals)
    return booster.predict(evals[0][0], device=device), booster.evals_result["other"]["rmse"][0]


@pytest.fixture(params=[by_estimator, by_train, by_batches])
def way(request):
    return request.param


@pytest.fixture
def learns(way, device):
    """Assert that a fit on X predicts and evaluates `other` exactly."""

    def check(X, y, other=None, other_y=None):
        other, other_y = X if other is None else other, y if other_y is None else other_y
        predictions, error = way(X, y, other, other_y, device)
        np.testing.assert_allclose(predictions, other_y, atol=1e-5)
        assert error < 1e-5

    return check


def test_an_absent_entry_is_zero_in_sparse_and_dense_tables(learns):
    dense = STEPS[:, None] >> np.arange(4) & 1
    sparse, y = scipy.sparse.csr_matrix(dense), STEPS % 16 * 1.0
    learns(sparse, y, dense)
    learns(dense, y, sparse)


@pytest.mark.parametrize("dtype", ["int64", "float64", "datetime64[s]"])
def test_consecutive_epoch_seconds_are_told_apart(learns, dtype):
    learns((1_700_000_000 + STEPS).astype(dtype)[:, None], STEPS * 1.0)


def test_time_unit_and_zone_do_not_matter(learns):
    times = pd.Series((1_700_000_000 + STEPS).astype("datetime64[s]")).mask(STEPS == 59)
    elsewhere = times.dt.as_unit("ns").dt.tz_localize("UTC").dt.tz_convert("America/Lima")
    learns(times.to_frame("t"), STEPS * 1.0, elsewhere.to_frame("t"))


@pytest.mark.parametrize(
    "column",
    [
        2**63 - 60 + STEPS,
        -(2**63) + STEPS,
        np.uint64(2**64 - 60) + STEPS.astype(np.uint64),
        np.array([10**30 + step for step in range(60)]),
        (17 * 10**17 + STEPS).astype("datetime64[ns]"),
        STEPS * 2**57,
    ],
    ids=["int64", "negative", "uint64", "python", "nanoseconds", "wide"],
)
def test_values_beyond_float64_are_told_apart(way, column):
    rows = [[value, 0.5] for value in column]
    predictions, error = way(column[:, None], STEPS, column[:, None], STEPS, "cpu")
    np.testing.assert_allclose(predictions, STEPS, atol=1e-5)
    assert error < 1e-5
    np.testing.assert_allclose(way(rows, STEPS, rows[7:8], [7], "cpu")[0], 7, atol=1e-5)


def test_columns_in_another_order_are_matched_by_name(learns):
    learns(FRAME, Y, FRAME[["colour", "size"]])


def test_categories_are_matched_by_value(learns):
    numbered = FRAME.assign(colour=pd.Categorical(WORDS, ["red", "green", "blue"]))
    learns(
        numbered, Y, FRAME.assign(colour=pd.Categorical(WORDS, ["none", "blue", "red", "green"]))
    )
    learns(numbered, Y, FRAME.to_numpy())
    learns(numbered, Y, FRAME.to_numpy().astype(str))
    codes = pd.DataFrame({"code": pd.Categorical(STEPS % 3 * 10, [20, 0, 10])})
    learns(codes, STEPS % 3 * 1.0, STEPS[:, None] % 3 * 10.0)


def test_an_unseen_category_is_missing(learns):
    learns(FRAME.replace("red", None), Y, FRAME.replace("red", "pink"))


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow", "polars", "numpy"])
def test_string_and_nullable_columns(way, backend):
    frame, y = FRAME.mask((STEPS == 59)[:, None].repeat(2, 1)), Y
    if backend == "polars":
        polars = pytest.importorskip("polars")
        table = polars.from_pandas(frame).cast({"colour": polars.Categorical})
    elif backend == "numpy":
        table, y = WORDS[:, None], STEPS % 3 * 1.0
    else:
        pytest.importorskip("pyarrow")
        table = frame.convert_dtypes(dtype_backend=backend)
    predictions, error = way(table, y, table, y, "cpu")
    np.testing.assert_allclose(predictions, y, atol=1e-5)
    assert error < 1e-5


def test_codes_among_strings_are_categories(learns):
    learns(pd.DataFrame({"zip": [[10115, "SW1", 7][step % 3] for step in STEPS]}), STEPS % 3 * 1.0)


def test_infinities_and_odd_column_names(learns):
    values = np.array([-np.inf, 0, np.inf, np.nan])[STEPS % 4]
    learns(pd.DataFrame({"a[0] < b": values, " ": 1, "": 2}), STEPS % 4 * 1.0)


def test_nothing_to_learn_from_gives_the_mean(learns):
    learns(FRAME, np.full(60, 2.5))
    learns(FRAME.assign(size=1, colour="red", empty=None), Y, other_y=np.full(60, Y.mean()))
    learns(FRAME.assign(empty=np.nan), Y)
    learns(FRAME[:1], Y[:1] + 7, FRAME, np.full(60, 7.0))


@pytest.mark.parametrize(
    "classes",
    [["no", "yes"], [False, True], [-5, 3, 1000], [1.0, 4.0], [2**63, 2**63 + 1, -1], [b"a", b"b"]],
)
def test_class_labels_come_back_from_predict(device, classes):
    y = [classes[step % 3 % len(classes)] for step in STEPS]
    model = GPUBoostClassifier(n_estimators=3, device=device)
    model.fit(FRAME, y, eval_set=[(FRAME[:1], y[:1])])
    assert repr(model.predict(FRAME).tolist()) == repr(y)


def test_a_column_of_classes_is_flattened_with_a_warning():
    with pytest.warns(DataConversionWarning, match="column-vector y"):
        model = GPUBoostClassifier(n_estimators=3).fit(FRAME, FRAME[["colour"]])
    assert (model.predict(FRAME) == WORDS).all()


DATED = FRAME.assign(size=pd.to_datetime(STEPS, unit="D"))


@pytest.mark.parametrize(
    ("trained", "given", "message"),
    [
        (FRAME, FRAME[["colour"]], r"lacks 1 of the training columns: \['size'\]"),
        (FRAME, np.ones((60, 1)), "X has 1 features, but gpuboost is expecting 2 features"),
        (FRAME, np.ones((60, 3)), "X has 3 features, but gpuboost is expecting 2 features"),
        (FRAME, FRAME.assign(colour=1), "'colour': it was trained on categories.* holds numbers"),
        (FRAME, FRAME.assign(size="1,5"), "'size': it must hold numbers.* such as '1,5'"),
        (FRAME, DATED, "'size': it was trained on numbers, but now holds dates"),
        (DATED, FRAME, "'size': it was trained on dates, but now holds numbers"),
        (DATED, FRAME.assign(size="2020-01-02"), "'size': .*dates, but now holds strings"),
        (DATED, FRAME.assign(size=datetime.timedelta(1)), "dates, but now holds durations"),
    ],
)
def test_columns_that_differ_from_training_are_refused_by_name(way, trained, given, message):
    with pytest.raises(ValueError, match=message):
        way(trained, Y, given, Y, "cpu")
    model = GPUBoostRegressor(**EXACT).fit(trained, Y)
    for rows in (given, given[:1]):
        with pytest.raises(ValueError, match=message):
            model.predict(rows)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (FRAME, Y[:-1], r"has 5[89] rows, but X has (60|59)"),
        (FRAME[:0], Y[:0], "0 row|at least one row"),
        (FRAME.set_axis(["a", "a"], axis=1), Y, r"not distinct: \['a'\]"),
        (FRAME.assign(size=[*Y[1:] / 7, "n/a"]), Y, "'size' mixes numbers and strings.* 'n/a'"),
        (FRAME.assign(size=[*Y[1:], datetime.date.min]), Y, "'size' mixes dates and numbers"),
        (FRAME.assign(size=[[1]] * 60), Y, "'size': .* a string, a number or a time, not 'list'"),
        (FRAME.assign(size=1j), Y, "'size': Complex data not supported"),
        (FRAME.assign(size=(2**60 + STEPS) * (STEPS > 0)), Y, "'size' holds the integers 1152"),
        (np.c_[(Y / 7).astype(str), WORDS], Y, "column 0: it holds numbers as text"),
    ],
)
def test_tables_that_would_mislead_are_refused(way, X, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        way(X, y, X, y, "cpu")
