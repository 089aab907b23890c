"""What users pass is read rightly or refused with its cause."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from gpuboost import Dataset, GPUBoostClassifier
from tests.tables import fit, make_table

X, Y = make_table("binary", 300, 4, levels=8, missing=0.1)
FRAME = pd.DataFrame(X, columns=["a", "b <", "c[0]", "d"])


def frozen(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def with_value(array, row, value):
    array = np.array(array, float)
    array[row] = value
    return array


@pytest.mark.parametrize(
    "table",
    [
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X[::-1].copy()[::-1],
        X.astype(">f8"),
        X.astype(np.float16),
        np.where(np.isnan(X), None, X),
        np.ma.masked_equal(np.nan_to_num(X, nan=9), 9),
        frozen(X),
        X.tolist(),
        scipy.sparse.csr_matrix(X),
        scipy.sparse.coo_array(X),
        FRAME,
        FRAME.astype("Float64"),
        pd.DataFrame(X),
    ],
)
def test_every_container_gives_the_same_model(device, table):
    plain, other = fit("binary", X, Y), fit("binary", table, frozen(Y * 1.0), device=device)
    assert other.fingerprint == plain.fingerprint
    assert (other.predict(table, device=device) == plain.predict(X)).all()


def test_a_float_array_is_not_copied_and_stays_writable():
    assert np.shares_memory(Dataset(X, Y).features, X)
    assert X.flags.writeable


def test_columns_are_matched_by_name():
    shuffled = FRAME[FRAME.columns[::-1]].assign(note="unused")
    evals = [(Dataset(FRAME, Y), "plain"), (Dataset(shuffled.drop(columns="note"), Y), "shuffled")]
    booster = fit("binary", FRAME, Y, evals=evals)
    assert (booster.predict(shuffled) == booster.predict(X)).all()
    assert booster.evals_result["plain"] == booster.evals_result["shuffled"]
    with pytest.raises(ValueError, match=r"lacks 1 of the training columns: \['d'\]"):
        booster.predict(FRAME.drop(columns="d"))


def test_predicting_on_the_wrong_width_gives_both_counts():
    with pytest.raises(ValueError, match="X has 3 features, but gpuboost is expecting 4"):
        fit("binary", X, Y).predict(X[:, :3])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X[:, 0], Y), r"two dimensions.*\(300,\)"),
        ((X[:0], Y[:0]), r"0 row\(s\).*minimum of 1"),
        ((X[:, :0], Y), r"0 feature\(s\).*minimum of 1"),
        ((X + 1j, Y), "Complex data not supported"),
        (([[1, 2], [3]], [0, 1]), "rows of equal length"),
        ((scipy.sparse.csr_array(([1.0], [9], [0, 1]), (1, 2)), [0]), "not a valid sparse"),
        ((X, None), "y to be passed"),
        ((X, Y[1:]), "y has 299 rows, but X has 300"),
        ((X, Y, np.c_[Y, Y]), r"one value for each row.*\(300, 2\)"),
        ((X, with_value(Y, [7, 9], np.nan)), "y is NaN or infinite in 2 of 300 rows.*row 7"),
        ((X, with_value(Y, 5, 2)), "between 0 and 1.*2, in row 5"),
        ((X, Y, with_value(Y, 3, np.inf)), "sample_weight is NaN or infinite.*row 3"),
        ((X, Y, with_value(Y, 4, -1)), "sample_weight is negative in 1 of.*row 4"),
        ((X, Y, 0 * Y), "zero in all 300 rows"),
    ],
)
def test_bad_data_is_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit("binary", *arguments)


@pytest.mark.parametrize("label", [3, -1, 0.5])
def test_softmax_needs_class_numbers(label):
    with pytest.raises(ValueError, match=r"whole numbers from 0 to 2.*row 1"):
        fit("classes", X, with_value(Y, 1, label))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", None, "b"], "missing in 1 of 3 rows; the first is row 1"),
        (["a", "b", np.nan], "missing.*row 2"),
        (pd.array(["a", pd.NA, "b"], "string"), "missing.*row 1"),
        ([0, np.nan, 1], "NaN or missing.*row 1"),
        ([0, 0.5, 1], "continuous"),
        (["a", 1, "b"], "different types"),
    ],
)
def test_bad_classes_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        GPUBoostClassifier().fit(X[:3], labels)


@pytest.mark.parametrize(
    ("table", "labels"),
    [(X, np.full(300, 2.5)), (np.ones((9, 2)), np.arange(9) - 1.5), ([[np.nan]], [2.5])],
)
def test_nothing_to_learn_gives_the_mean(device, table, labels):
    booster = fit("regression", table, labels, device=device)
    np.testing.assert_allclose(booster.predict(table, device=device), 2.5, atol=1e-7)
    assert booster.predict(np.asarray(table)[:0], device=device).shape == (0,)


def test_names_that_are_not_strings_are_matched_too():
    expected = fit("binary", X, Y).predict(X)
    for frame in (
        pd.DataFrame(X),
        FRAME.rename(columns={"d": 0}),
        pd.DataFrame(X, columns=[3, 1, 0, 2]),
    ):
        booster = fit("binary", frame, Y)
        assert (booster.predict(frame[frame.columns[::-1]]) == expected).all()
        assert (booster.predict(frame.to_numpy()) == expected).all()
    with pytest.raises(ValueError, match="lacks 1 of the training columns"):
        fit("binary", FRAME, Y).predict(FRAME.rename(columns={"d": 0}))


@pytest.mark.parametrize("null", [None, pd.NA])
def test_columns_of_objects_may_hold_numbers_and_nulls(null):
    booster, row = fit("binary", FRAME, Y), [null, 1.5, True, 0]
    expected = booster.predict([[np.nan, 1.5, 1, 0]])
    assert booster.predict(pd.DataFrame([row], columns=FRAME.columns, dtype=object)) == expected
    assert booster.predict([row]) == expected


def test_rows_without_weight_take_no_bins():
    far = np.random.default_rng(0).uniform(100, 200, (30_000, 4))
    weights = np.append(np.ones(300), np.zeros(30_000))
    padded = fit("binary", np.r_[X, far], np.append(Y, np.ones(30_000)), weights, gradient_limbs=2)
    np.testing.assert_allclose(padded.predict(X), fit("binary", X, Y).predict(X), atol=1e-6)


def test_callbacks_cannot_write_to_the_labels():
    def careless(margins, data):
        data.get_label()[:] = 0

    with pytest.raises(ValueError, match="read-only"):
        fit("regression", X, Y * 1.0, objective=careless)
