"""A table in batches, or shared among processes, is the same table."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from gpuboost import Dataset, train
from gpuboost.collective import SingleProcess
from gpuboost.data.agreement import agree_on_classes, agree_on_schema
from gpuboost.data.features import read_features
from tests.cluster import run_cluster
from tests.data.containers import as_pandas, as_pandas_objects, as_records, make_columns
from tests.tables import make_table

X, Y = make_table("regression", 90, 3)


def cut_up(edges, *arrays):
    ends = [0, *edges, None]
    return [tuple(a[start:end] for a in arrays) for start, end in itertools.pairwise(ends)]


@pytest.mark.parametrize("seed", range(3))
def test_batches_of_any_size_and_container_give_the_model_of_the_whole(device, seed):
    columns, y = make_columns(seed, 300)
    forms = [make(columns) for make in (as_pandas, as_records, as_pandas_objects)]
    forms[2] = forms[2].iloc[:, ::-1]
    parts = cut_up([0, 1, 3, 3, 40, 299], y, *forms)
    batches = [(part[1 + number % 3], part[0]) for number, part in enumerate(parts)]
    results = []
    for data, other in (
        (Dataset(forms[0], y), Dataset(forms[0][3:], y[3:])),
        (Dataset.from_batches(batches), Dataset.from_batches(lambda: iter(batches[4:]))),
    ):
        booster = train({"device": device, "max_depth": 3}, data, 3, evals=[(other, "other")])
        predictions = booster.predict(other, device=device).tolist()
        results.append((booster.fingerprint, booster.schema, booster.evals_result, predictions))
    assert results[0] == results[1]


def test_a_long_stream_gets_the_same_cuts_and_keeps_only_bins():
    X, y = make_table("binary", 400_000, 40, dtype=np.float64)
    X[:, 0], weights = np.round(X[:, 0]), np.arange(len(y)) % 5
    X[333_333, 0] = 0.5
    batches = cut_up(range(7001, len(y), 7001), X, y, weights)
    expected = train({"max_depth": 3}, Dataset(X, y, weights), 1)
    tracemalloc.start()
    booster = train({"max_depth": 3}, Dataset.from_batches(batches), 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert booster.fingerprint == expected.fingerprint
    assert peak < X.nbytes / 2


@pytest.mark.parametrize("as_xgboost", [False, True])
@pytest.mark.parametrize("last", [scipy.sparse.csc_array, np.asarray])
def test_sparse_batches(as_xgboost, last):
    dense = np.where(np.arange(90)[:, None] < 70, X.clip(0), X)
    batches = cut_up([20, 70], scipy.sparse.csr_array(dense), Y)
    batches[2] = last(dense[70:]), Y[70:]
    whole = Dataset(scipy.sparse.csr_array(dense), Y, as_xgboost=as_xgboost)
    streamed = Dataset.from_batches(batches, as_xgboost=as_xgboost)
    assert train({}, streamed, 2).fingerprint == train({}, whole, 2).fingerprint


def test_a_batch_may_be_a_dict_and_reuse_its_buffers():
    grades, qid = np.digitize(Y, [0, 1]) * 1.0, np.repeat(list("fedcba"), 15)

    def batches():
        rows, labels = np.empty((10, 3), np.float32), np.empty(10)
        for rows[:], labels[:], ids in cut_up(range(10, 90, 10), X, grades, qid):
            yield {"X": rows, "label": labels, "qid": ids, "base_margin": 0.5, "weight": None}

    sets = Dataset.from_batches(batches), Dataset(X, grades, qid=qid, base_margin=0.5)
    assert len({train({"objective": "rank:ndcg"}, data, 2).fingerprint for data in sets}) == 1


def test_a_stream_can_be_divided_and_can_continue_a_model():
    frame = pd.DataFrame({"x": X[:, 0], "word": [f"w{row // 9}" for row in range(90)]})
    first, rows = train({}, Dataset(frame[:40], Y[:40]), 2), np.arange(0, 90, 2)
    sets = Dataset(frame, Y), Dataset.from_batches(cut_up([11], frame, Y))
    assert len({train({}, data.take(rows), 2, xgb_model=first).fingerprint for data in sets}) == 1


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ([], "empty on a second pass"),
        ([(X[:50], Y[:50])], "first had 90 rows.*another number of rows"),
        ([(X, Y), (X, Y)], "another number of rows"),
        ([(X[::-1], Y[::-1])], "changed between two passes.*other values"),
        ([(X + 1, Y)], "other values"),
        ([(X, Y + 1)], "other values"),
    ],
)
@pytest.mark.parametrize("wrap", [np.asarray, lambda X: pd.DataFrame(X).astype({0: str})])
def test_a_source_that_changes_is_refused(later, message, wrap):
    batches = [(wrap(X), Y)]
    data = Dataset.from_batches(batches)
    batches[:] = [(wrap(rows), labels) for rows, labels in later]
    with pytest.raises(ValueError, match=message):
        train({}, data, 1)


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        (iter([(X, Y)]), "can be read only once"),
        ([], "the batches have none"),
        ([X], r"a batch must be \(X, y\).*not ndarray"),
        ([{"X": X, "y": Y}], r"not the keys \['X', 'y'\]"),
        ([(X, Y), (X, Y[1:])], "in batch 1: label has 89 rows, but X has 90"),
        ([(X, Y), (X[:, 1:], Y)], "one part of X has 3 features, and another 2"),
        ([(X, Y), (X, Y, Y * Y)], r"in batch 1: it has \['label', 'weight'\]"),
        ([(X, Y), (X, Y * np.nan)], "90 of 180 rows; the first is row 90"),
        ([([[0.5]], [0]), ([["n/a"]], [0])], "column 0 mixes numbers and strings, such as 'n/a'"),
    ],
)
def test_bad_batches_are_refused(batches, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Dataset.from_batches(batches)


def test_processes_agree_on_the_schema_of_the_joined_table():
    random = np.random.default_rng(0)
    ids = np.sort(random.integers(0, 6000, 12_000)) % 5000
    parts = [pd.DataFrame({"id": ids[i : i + 4000].astype(str)}) for i in (0, 4000, 8000)]
    differing = {
        "code": [7, "a", None],
        "when": [np.nan, np.datetime64(1_700_000_000, "s"), np.datetime64(17 * 10**17 + 1, "ns")],
        "large": [2**60 + 5, 2**60, None],
        "count": [1, 0.5, None],
    }
    parts = [p.assign(**{k: v[i] for k, v in differing.items()}) for i, p in enumerate(parts)]
    _, expected = read_features(pd.concat([part.astype(object) for part in parts]))
    assert expected.n_categories == {0: 4095, 1: 2}
    assert (expected.times, expected.origins) == ({2: "dates"}, {2: 1_700_000_000, 3: 2**60})
    shares = [[], [pd.DataFrame(), parts[0]], [parts[1].iloc[:, ::-1], parts[0][:0], parts[2]]]
    assert run_cluster(3, lambda c: agree_on_schema(shares[c.rank], c)) == [expected] * 3


def test_one_process_with_bad_input_fails_them_all():
    def work(collective):
        with pytest.raises(TypeError, match=r"column 0: .* not 'dict'"):
            agree_on_schema([[[{} if collective.rank else 1]]], collective)
        return True

    assert run_cluster(2, work) == [True, True]


def test_processes_agree_on_classes():
    shares = [[], [["b"], []], [pd.Series(["long", "a"])]]
    found = run_cluster(3, lambda c: agree_on_classes(shares[c.rank], c).tolist())
    assert found == [["a", "b", "long"]] * 3
    with pytest.raises(ValueError, match="different types"):
        agree_on_classes([np.array([1]), np.array(["a"])], SingleProcess())
