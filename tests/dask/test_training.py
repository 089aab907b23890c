"""On a real cluster, however the rows are divided, the model is that of one process."""

import pytest

pytest.importorskip("distributed")

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import clone

import gpuboost
from gpuboost import dask as gd
from gpuboost.dask import loading, placement
from tests.dask.tables import SHORT, make_frame, split

X, SIGNAL, LABELS = make_frame()
NUMBERS, Y = X.iloc[:, :3].to_numpy().copy(), SIGNAL.to_numpy()
GRADES = np.digitize(Y, [1, 2, 3])


def outcome(model):
    booster = getattr(model, "booster_", model)
    return booster.fingerprint, booster.evals_result, booster.best_iteration, booster.params


def assert_same(model, lazy, plain):
    """`lazy` and `plain` are the arguments of `fit`."""
    expected = model.to_local().fit(**plain)
    assert outcome(model.fit(**lazy)) == outcome(expected)


@pytest.mark.parametrize("n_workers", [1, 2, 3])
def test_uneven_and_empty_partitions_with_local_categories(client, n_workers, monkeypatch):
    workers = dict(list(client.nthreads().items())[:n_workers])
    monkeypatch.setattr(client, "nthreads", lambda: workers)
    model = gd.DaskGPUBoostClassifier(
        n_estimators=20, learning_rate=1.0, subsample=0.7, early_stopping_rounds=2
    ).set_params(eval_metric=["auc", "mlogloss"], class_weight="balanced")
    frame = split(X[:800], (0, 0, 7, 400, 400, 800)).astype({"town": "category"})
    assert not frame["town"].cat.known
    reordered = X[800:][X.columns[::-1]]
    labels = LABELS[100:].reset_index(drop=True)
    lazy = {"eval_set": [(split(reordered, (0, 1, 100)), LABELS[:100])], "client": client}
    plain = {"X": frame.compute(), "y": labels, "eval_set": [(reordered, LABELS[:100])]}
    assert_same(model, lazy | {"X": frame, "y": split(labels, (0, 333, 800))}, plain)
    assert model.n_estimators > model.booster_.n_rounds
    assert model.classes_.tolist() == ["high", "low", "rare"]


def test_the_automatic_defaults(client):
    model = gd.DaskGPUBoostRegressor(learning_rate=1.0, max_depth=2, early_stopping_rounds=2)
    weights = (np.arange(900) >= 300) * 1.0  # so the first worker holds out no rows
    lazy = {"X": split(X), "y": split(SIGNAL), "sample_weight": weights}
    assert_same(model, lazy, {"X": X, "y": SIGNAL, "sample_weight": weights})
    assert model.recipes_


def test_arrays_of_any_chunks_and_continued_training(client):
    kept = NUMBERS[:, 1] > -1
    whole = da.from_array(NUMBERS, chunks=(250, 2))
    lazy = gd.DaskDataset(
        whole[whole[:, 1] > -1],  # whose chunks have unknown sizes
        da.from_array(Y[kept], chunks=99),
        da.full(kept.sum(), 1e-6, chunks=500),
        base_margin=0.5,
    )
    plain = gpuboost.Dataset(NUMBERS[kept], Y[kept], np.full(kept.sum(), 1e-6), base_margin=0.5)
    two = gd.DaskDataset(NUMBERS[:2], Y[:2], base_margin=[0, 1]), "two"
    first = gd.train(SHORT, lazy, evals=[two])
    two = gpuboost.Dataset(NUMBERS[:2], Y[:2], base_margin=[0, 1]), "two"
    assert outcome(first) == outcome(gpuboost.train(SHORT, plain, evals=[two]))
    more = gd.train(SHORT, lazy, xgb_model=first)
    assert outcome(more) == outcome(gpuboost.train(SHORT, plain, xgb_model=first))


def test_long_histograms_and_sampled_cuts(client):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(70_000, 12)).astype(np.float32)
    table[:, 0] = rng.integers(3, size=len(table))
    y = table[:, :2] * table[:, 2:4]
    lazy = {"X": da.from_array(table, chunks=(9000, -1)), "y": da.from_array(y, chunks=(9000, 1))}
    assert_same(gd.DaskGPUBoostRegressor(n_estimators=2), lazy, {"X": table, "y": y})


def test_sparse_chunks_and_fewer_rows_than_workers(client):
    model, table = gd.DaskGPUBoostRegressor(**SHORT), np.fmax(NUMBERS, 0)
    sparse = da.from_array(table, chunks=(200, -1)).map_blocks(scipy.sparse.csr_array)
    assert_same(model, {"X": sparse, "y": Y}, {"X": table, "y": Y})
    assert_same(model, {"X": da.ones((1, 2)), "y": [3]}, {"X": np.ones((1, 2)), "y": [3]})


def test_partitions_that_lie_interleaved(client):
    workers = list(client.nthreads())
    parts = [client.scatter(X[i * 100 :][:100], workers[i % 3], hash=False) for i in range(9)]
    lazy = {"X": dd.from_delayed(parts, meta=X[:0]), "y": SIGNAL}
    assert_same(gd.DaskGPUBoostRegressor(**SHORT), lazy, {"X": X, "y": SIGNAL})


def test_rows_are_made_where_they_train_and_stay_there(client):
    workers = sorted(client.nthreads())[::-1]
    lazy = da.random.default_rng(0).random((600, 2), chunks=(100, 2)) + 1
    (parts,) = loading.load(client, [lazy], workers)
    distributed.wait(parts)
    homes = client.who_has(parts)
    assert [homes[part.key][0] for part in parts] == np.repeat(workers, 2).tolist()
    shares = placement.place(
        client, {None: {"X": lazy, "label": np.zeros(600)}}, workers[::-1], client.gather
    )
    assert list(shares) == workers


def test_parquet_with_columns_that_are_empty_in_some_files(client, tmp_path):
    frame = X.assign(
        count=pd.array([None] * 500 + [1, 2] * 200, "Int64"),
        word=pd.array([None] * 600 + ["a", "b"] * 150, "string"),
        large=2**60 + GRADES,
    )
    split(frame, (0, 300, 600, 900)).to_parquet(tmp_path)
    lazy = {"X": dd.read_parquet(tmp_path), "y": Y}
    assert_same(gd.DaskGPUBoostRegressor(**SHORT), lazy, {"X": frame, "y": Y})


def test_a_shuffle_keeps_each_row_with_its_label(client):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.integers(2, size=3000), "key": rng.integers(50, size=3000)})
    frame = dd.from_pandas(frame.assign(y=frame["x"], other=0.0), 12).shuffle("key")
    model = gd.DaskGPUBoostRegressor(n_estimators=1, learning_rate=1.0)
    model.fit(frame[["x"]], frame["y"])
    assert model.predict([[0], [1]]) == pytest.approx([0, 1], abs=0.01)


@pytest.mark.parametrize("form", ["qid", "mixed in partitions", "group"])
def test_queries_that_straddle_partitions(client, form):
    ids = pd.Series([f"q{n * 5 % 53}" for n in np.arange(900) // 17], dtype="string")
    if form == "mixed in partitions":
        ids = pd.Series(np.searchsorted([7, 400, 530], np.arange(900), "right") * 9 + ids.index % 9)
    plain = {"qid": ids, "eval_qid": [ids]}
    lazy = {"qid": split(ids), "eval_qid": [ids.to_numpy()]}
    if form == "group":
        lazy = plain = {"group": [500, 390, 10], "eval_group": [[900]]}
    model = gd.DaskGPUBoostRanker(**SHORT, eval_metric="ndcg@5")
    lazy = lazy | {"X": split(X), "y": GRADES, "eval_set": [(split(X), GRADES)]}
    assert_same(model, lazy, plain | {"X": X, "y": GRADES, "eval_set": [(X, GRADES)]})
    assert model.score(split(X), GRADES, qid=split(ids)) == model.score(X, GRADES, qid=ids)


def test_fits_at_once_from_threads_and_from_tasks(client):
    model = gd.DaskGPUBoostRegressor(**SHORT)
    lazy = da.from_array(NUMBERS, chunks=(100, 3))

    def fit(_):
        return clone(model).fit(lazy, Y).booster_.fingerprint

    in_tasks = client.map(fit, range(3))
    with ThreadPoolExecutor(2) as executor:
        found = [*executor.map(fit, range(2)), *client.gather(in_tasks)]
    assert found == [model.to_local().fit(NUMBERS, Y).booster_.fingerprint] * 5


def test_a_scalar_objective_and_survival_bounds(client):
    @gpuboost.scalar_objective
    def squared(margin, label):
        return margin - label, 1.0

    model = gd.DaskGPUBoostRegressor(**SHORT, objective=squared)
    assert_same(model, {"X": split(X), "y": Y}, {"X": X, "y": Y})
    bounds = np.column_stack([np.exp(Y), np.where(Y > 2, np.inf, np.exp(Y))])
    model = gd.DaskGPUBoostRegressor(**SHORT, objective="survival:aft")
    assert_same(model, {"X": split(X), "y": da.from_array(bounds, 200)}, {"X": X, "y": bounds})
    assert model.score(split(X), bounds) == model.score(X, bounds)


def test_the_manual_runs(client):
    page, names = (Path(__file__).parents[2] / "docs/dask.md").read_text(), {}
    for block in re.findall(r"```python\n(.*?)```", page, re.S)[1:]:  # the first starts a cluster
        exec(block, names)
    assert names["model"].booster_.fingerprint == names["local"].booster_.fingerprint


def test_a_missing_label_in_a_list_is_no_class(client):
    with pytest.raises(ValueError, match="missing in 450 of 900 rows; the first is row 1"):
        gd.DaskGPUBoostClassifier(**SHORT).fit(split(X), ["a", np.nan] * 450)


def test_callbacks_run_once_and_stop_all(client, tmp_path):
    def note(info):
        with (tmp_path / "rounds").open("a") as file:
            print(info.round, file=file)
        return info.round == 1

    model = gd.DaskGPUBoostRegressor(**SHORT, callbacks=[note]).fit(split(X), SIGNAL)
    assert model.booster_.n_rounds == 2
    assert (tmp_path / "rounds").read_text().split() == ["0", "1"]


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({}, {"label": Y[1:]}, "y has 899 rows, but X has 900"),
        ({}, {"label": None}, "y is None"),
        ({}, {"X": split(X, (0, 0))}, "X has 0 rows"),
        ({}, {"label": np.where(np.isin(X.index, [500, 800]), np.nan, Y)}, "2 of 900 .* row 500"),
        ({}, {"weight": Y * 0}, "zero in all 900 rows"),
        ({"max_dept": 2}, {}, "max_depth"),
        ({"objective": "survival:cox"}, {}, "survival:cox needs all rows in one process"),
        ({"objective": "rank:pairwise"}, {"qid": np.arange(900) % 9}, "qid are mixed across"),
    ],
)
def test_bad_input_is_refused_by_name(client, params, arguments, message):
    with pytest.raises(ValueError, match=message):
        gd.train(SHORT | params, gd.DaskDataset(**{"X": split(X), "label": Y} | arguments))
