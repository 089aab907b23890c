"""The container never changes the model, and is neither modified nor copied whole."""

import copy
import datetime
import importlib
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from gpuboost import Dataset, GPUBoostClassifier, train
from gpuboost.data import chunks
from gpuboost.data.classes import read_classes
from gpuboost.data.features import read_features
from gpuboost.data.schema import MAX_FEATURES, Schema
from tests.data.containers import CONTAINERS, as_pandas, as_rows, make_columns
from tests.tables import fit, make_table


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("seed", range(4))
def test_a_mixed_table_gives_one_model_in_every_container(container, seed):
    columns, y = make_columns(seed)
    rows, table = as_rows(columns), container(columns)
    before = copy.deepcopy(table)
    plain, other = (fit("regression", X, y, n_estimators=8) for X in (rows, table))
    assert other.fingerprint == plain.fingerprint
    assert other.schema.identity() == plain.schema.identity()
    assert Schema.from_json(other.schema.to_json()) == other.schema
    expected = plain.predict(rows)
    assert (plain.predict(table) == expected).all()
    assert (other.predict(rows) == expected).all()
    np.testing.assert_array_equal(Dataset(table, y).features, Dataset(rows, y).features)
    assert repr(table) == repr(before)


@pytest.mark.parametrize("container", [as_rows, *CONTAINERS])
def test_a_few_rows_are_read_like_many(container):
    columns, _ = make_columns(5, 40)
    table = container(columns)
    whole = read_features(table)[1]
    for schema in (whole, whole._replace(origins={})):  # an origin rules out the short way
        features, _ = read_features(table, schema)
        for row in range(len(features)):
            one, _ = read_features(table[row : row + 1], schema)
            np.testing.assert_array_equal(one, features[row : row + 1])


@pytest.mark.parametrize(
    "dtype", ["?", "u1", "i2", ">i4", "u8", ">i8", "f2", ">f4", "g", "M8[s]", ">m8[s]", "O"]
)
def test_every_type_of_array(dtype):
    X = np.random.default_rng(0).integers(0, 2 if dtype == "?" else 100, (200, 3))
    y = X @ [1.0, -2.0, 3.0]
    table = np.asfortranarray(X[::-1, ::-1].astype(dtype))[::-1, ::-1]
    booster, expected = fit("regression", table, y), fit("regression", X * 1.0, y)
    assert booster.fingerprint == expected.fingerprint
    assert (booster.predict(table) == expected.predict(X)).all()
    assert (booster.predict(table[:2]) == expected.predict(X[:2])).all()


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia", "pandas"])
def test_every_sparse_format(form):
    X = np.random.default_rng(0).integers(-9, 4, (40, 5)).clip(0)
    y, types = X @ np.arange(5.0), ["q", "c", "q", "q", "c"]
    table = pd.DataFrame(X).astype(pd.SparseDtype(int, 0))
    if form != "pandas":
        table = scipy.sparse.coo_matrix(X).asformat(form)
    for marks in (None, types):
        sparse, dense = (train({}, Dataset(t, y, feature_types=marks), 3) for t in (table, X))
        assert sparse.fingerprint == dense.fingerprint
        assert (sparse.predict(table) == dense.predict(X)).all()


def test_under_xgboosts_conventions_features_are_rounded_and_weights_kept():
    X = 1.7e9 + np.arange(40.0)[:, None]
    data = Dataset(X, np.arange(40), np.full(40, 1e-3), as_xgboost=True)
    np.testing.assert_array_equal(data.features, X.astype(np.float32))
    for rows in (X, X[:1], X.tolist(), pd.DataFrame(X), scipy.sparse.csr_array(X)):
        assert read_features(rows, data.schema)[0].dtype == np.float32
    light = Dataset(X - 1.7e9, np.arange(40), np.full(40, 1e-3), as_xgboost=True)
    assert np.ptp(train({}, light.take(np.arange(30)), 2).predict(light)) == 0


def test_tables_of_many_chunks_give_the_same_model(device, monkeypatch):
    X, y = make_table("regression", 70_000, 3, missing=0.1)
    X[:, 1] = np.round(X[:, 1])
    some = np.flatnonzero(np.arange(len(X)) % 50)
    expected = [fit("regression", X[rows], y[rows], n_estimators=1) for rows in (slice(None), some)]
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 100_000)
    for table in (X.astype(">f4"), pd.DataFrame(X).astype({1: float})):
        data = Dataset(table, y)
        assert isinstance(data.features, chunks.ChunkedTable)
        for part, model in zip((data, data.take(some)), expected, strict=True):
            booster = train({"max_depth": 4, "device": device}, part, 1)
            assert booster.fingerprint == model.fingerprint
        assert (booster.predict(table, device=device) == booster.predict(X)).all()
        np.testing.assert_array_equal(data.take(some).take([5, 2, 5]).features, X[some][[5, 2, 5]])


@pytest.mark.parametrize("kind", ["array", "swapped", "frame", "mixed frame", "categories", "take"])
def test_a_float32_table_is_never_copied_whole(kind, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 100_000)
    X, y = make_table("regression", 20_000, 100, levels=5)
    tables = {"swapped": X.astype(">f4"), "frame": pd.DataFrame(X)}
    tables["mixed frame"] = pd.DataFrame(X).assign(count=1, word="a")
    types = ["c"] + ["q"] * 99 if kind == "categories" else None
    tracemalloc.start()
    data = Dataset(tables.get(kind, X), y, feature_types=types)
    data = data.take(np.arange(19_000)) if kind == "take" else data
    n_rows = sum(len(chunk) for _, chunk in chunks.host_chunks(data.features))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert n_rows == len(data)
    assert peak < X.nbytes / 4


def test_long_doubles_and_lists_of_arrays_lose_nothing():
    if np.finfo(np.longdouble).nmant > 60:
        large = np.array([[2**60], [2**60 + 1]], np.longdouble)
        assert read_features(large)[0].tolist() == [[0], [1]]
    features, schema = read_features(list(np.array([[0], [10**9]], "datetime64[ns]")))
    assert (features.tolist(), schema.times) == ([[0], [1]], {0: "dates"})


@pytest.mark.parametrize("digits", [13, 20])
def test_decimals_become_the_nearest_floats(digits):
    polars, arrow = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    drawn = np.random.default_rng(0).integers(-(10**13), 10**13, 500).tolist()
    values = [Decimal(value * 10 ** (digits - 13) + 1).scaleb(-7) for value in drawn]
    for make in (pd.DataFrame, polars.DataFrame, arrow.table):
        assert read_features(make({"a": values}))[0][:, 0].tolist() == list(map(float, values))


def test_a_frame_of_one_block_is_viewed():
    frame = pd.DataFrame(make_table("regression", 50, 3)[0])
    assert np.shares_memory(Dataset(frame, np.ones(50)).features, frame[0].to_numpy())


def test_categories_of_every_type():
    days = pd.date_range("2020-01-01", periods=3)
    same = [
        [days, days.date, days.to_period("D"), days.tz_localize("UTC").tz_convert("Asia/Tokyo")],
        [pd.interval_range(0, 3), pd.interval_range(0.0, 3.0), ["(0, 1]", "(1, 2]", "(2, 3]"]],
        [[1, 2, 3], [1.0, 2.0, 3.0], np.float32([1, 2, 3])],
        [[b"a", b"b", b"\xff"]],
        [[datetime.time(hour) for hour in range(3)]],
    ]
    codes = np.arange(30) % 3
    for spellings in same:
        frames = [pd.DataFrame({"a": pd.Categorical.from_codes(codes, s)}) for s in spellings]
        booster = fit("regression", frames[0], codes % 2, learning_rate=1, reg_lambda=0)
        assert Schema.from_json(booster.schema.to_json()) == booster.schema
        for frame in (*frames, *(frame.astype(object) for frame in frames)):
            np.testing.assert_allclose(booster.predict(frame), codes % 2, atol=1e-6)


def test_label_containers():
    polars, arrow = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    X, y = make_table("classes", 60, 2)
    numbers, words = y.tolist(), [f"w{label}" for label in y]
    makers = [tuple, pd.Series, pd.array, pd.Categorical, pd.Index, polars.Series, arrow.array]
    makers += [lambda v: arrow.chunked_array([v[:9], v[9:]]).dictionary_encode()]
    expected = GPUBoostClassifier(n_estimators=2).fit(X, words).predict(X).tolist()
    fingerprint = fit("regression", X, y, y + 1).fingerprint
    for make in makers:
        assert (
            GPUBoostClassifier(n_estimators=2).fit(X, make(words)).predict(X).tolist() == expected
        )
        assert (
            fit("regression", X, make(numbers), make((y + 1).tolist())).fingerprint == fingerprint
        )
        with pytest.raises(ValueError, match=r"1 of 60 rows; the first is row 59"):
            Dataset(X, make([*numbers[1:], None]))
        with pytest.raises(ValueError, match=r"1 of 60 rows; the first is row 59"):
            GPUBoostClassifier(n_estimators=2).fit(X, make([*words[1:], None]))
    for make in (pd.DataFrame, polars.DataFrame, arrow.table):
        assert (Dataset(X, make({"a": y, "b": y * 0.5})).get_label() == np.c_[y, y / 2]).all()


@pytest.mark.parametrize(
    ("shape", "message"),
    [((2**31, 2), "2,147,483,648 rows; the limit"), ((2, MAX_FEATURES + 1), "features; the limit")],
)
def test_a_table_beyond_the_limits_is_refused_before_it_is_read(shape, message):
    for table in (np.broadcast_to(np.int8(0), shape), scipy.sparse.coo_array(shape)):
        with pytest.raises(ValueError, match=message):
            Dataset(table, [0])


def test_an_unused_column_is_not_read():
    columns, y = make_columns(0)
    frame = as_pandas(columns)
    booster = fit("regression", frame, y)
    wider = frame.iloc[:, ::-1].assign(notes=[{}] * len(y))
    assert (booster.predict(wider) == booster.predict(frame)).all()


@pytest.mark.parametrize("types", [None, ["q", "c", "q"]])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_arrays_on_a_gpu_are_read_like_those_on_the_host(cuda, dtype, types):
    X = np.random.default_rng(0).integers(0, 9, (200, 3))
    y = X @ [1, 2, 3] // 20
    X = np.add(X, [0, 0, 2**60 * (dtype is np.int64)]).astype(dtype)
    host = GPUBoostClassifier(n_estimators=2, feature_types=types).fit(X, y, y + 1)
    on_gpu = [importlib.import_module("cupy").asarray(values) for values in (X, y, y + 1)]
    data = Dataset(*on_gpu, feature_types=types)
    assert data.schema == host.booster_.schema
    assert read_classes(on_gpu[1])[0].tolist() == host.classes_.tolist()
    boosters = [
        train({"device": cuda}, own, 2) for own in (data, Dataset(X, y, y + 1, feature_types=types))
    ]
    assert boosters[0].fingerprint == boosters[1].fingerprint
