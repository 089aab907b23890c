"""Saving and then loading is exact."""

import dataclasses
import datetime
import decimal
import json
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

from gpuboost import Booster, Dataset, formats, load_model, scalar_objective, train
from gpuboost.formats import values
from tests.formats import models


def assert_same(first, second):
    for name, array in first.forest._asdict().items():
        other = getattr(second.forest, name)
        assert other.dtype == array.dtype
        for field in array.dtype.names or [...]:
            assert other[field].tobytes() == array[field].tobytes(), (name, field)
    assert second.fingerprint == first.fingerprint
    assert type(second.objective) is type(first.objective)
    assert vars(second.objective) == vars(pickle.loads(pickle.dumps(first.objective)))
    for field in dataclasses.fields(Booster):
        if field.name not in ("forest", "objective"):
            assert repr(getattr(second, field.name)) == repr(getattr(first, field.name))


@pytest.fixture(scope="module")
def booster():
    return models.fit("booster")


@pytest.mark.parametrize("path", sorted(models.FIXTURES.glob("v*.json")), ids=lambda p: p.stem)
def test_old_files_predict_as_they_did(path):
    model = load_model(path)
    assert path.stem.split("-")[1] in type(model).__name__.lower()
    assert models.outputs(model) == json.loads(path.with_suffix(".expected").read_text())


@pytest.mark.parametrize("kind", models.KINDS[1:])
def test_an_estimator_comes_back(kind, tmp_path):
    model = models.fit(kind)
    model.save_model(tmp_path / "model.json")
    loaded = load_model(tmp_path / "model.json")
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert_same(model.booster_, loaded.booster_)
    assert formats.dumps(model.booster_) in pickle.dumps(model)
    assert_same(model.booster_, pickle.loads(pickle.dumps(model)).booster_)


def test_a_fingerprint_counts_the_members_of_sets_and_not_their_layout():
    data = Dataset(*models.table())
    short, long = (train({"n_jobs": 1}, data, n_rounds) for n_rounds in (2, 5))
    assert len(long.forest.sets) > len(short.forest.sets)
    assert long.rounds(0, 2).fingerprint == short.fingerprint

    def with_sets(sets, shift=0):
        nodes = short.forest.nodes.copy()
        nodes["set"][nodes["set"] >= 0] += shift
        return dataclasses.replace(short, forest=short.forest._replace(nodes=nodes, sets=sets))

    sets = short.forest.sets
    assert with_sets(np.append(~sets, sets), len(sets)).fingerprint == short.fingerprint
    assert with_sets(sets ^ np.uint32(2)).fingerprint != short.fingerprint


@pytest.mark.parametrize("seed", range(30))
def test_random_models_are_exact(seed):
    rng = np.random.default_rng(seed)
    X, y = models.table(int(rng.choice([1, 7, 300])))
    X["wild"] = rng.choice([-np.inf, -0.0, 5e-324, 1e308, np.inf, np.nan], len(X))
    y = (y + rng.normal(size=len(y)) + (X["wild"] > 0) * 3) * rng.choice([1e-200, 1, 1e200])
    params = {
        "max_depth": int(rng.choice([1, 4, 12])),
        "max_leaves": int(rng.choice([0, 5])),
        "grow_policy": str(rng.choice(["depthwise", "lossguide"])),
        "gamma": float(rng.choice([0, 5])),
        "num_parallel_tree": int(rng.choice([1, 2])),
        "max_cat_to_onehot": int(rng.choice([1, 100])),
        "subsample": 0.8,
        "n_jobs": 1,
    }
    labels = np.column_stack([y, -y][: rng.integers(1, 3)])
    data = Dataset(X, labels, base_margin=0.0 if seed % 5 == 0 else None)
    model = train(params, data, 2, xgb_model=train(params, data, 2))
    for part in (model, model.rounds(1, 4, 2)):
        content = formats.dumps(part)
        assert_same(part, formats.loads(content))
        assert formats.dumps(formats.loads(content)) == content


@scalar_objective
def halved(margin, label):
    return 0.5 * (margin - label), 0.5


@pytest.mark.parametrize(
    "params",
    [
        {"objective": halved},
        {"objective": lambda m, data: (m - 1, np.ones_like(m))},
        {"objective": lambda m, data: (m - 1, np.ones_like(m)), "num_class": 4},
        {"objective": "reg:tweedie", "tweedie_variance_power": 1.2},
        {"objective": "survival:aft", "aft_loss_distribution": "extreme"},
    ],
)
def test_objectives_come_back(params):
    X, y = models.table()
    model = train(params | {"n_jobs": 1}, Dataset(X, y // 3 + 1), 2)
    loaded = formats.loads(formats.dumps(model))
    assert_same(model, loaded)
    assert np.array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([3, 2**64 - 1], np.uint64),
        np.array([-1, 7], np.float16),
        np.array(["a", "\ud800é"], "U9"),
        np.array(["a", "b"], "T"),
        np.array([b"a", b"\xff"]),
        np.array(["a", "$float"], object),
        np.array(["2020-01-01", "2021-01-01"], "M8[ns]"),
        np.array([1, 2], "m8[h]"),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
        np.array([decimal.Decimal("1.50"), decimal.Decimal(10**30)]),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_classes_keep_their_type(booster, classes):
    loaded = formats.loads(formats.dumps(dataclasses.replace(booster, classes=classes))).classes
    assert loaded.dtype == classes.dtype
    assert repr(loaded.tolist()) == repr(classes.tolist())


def test_what_json_lacks_survives_in_strict_json(booster):
    extra = {"state": {1: True, False: None, "1": [math.inf, -0.0]}, "odd": {"$float": "nan"}}
    model = dataclasses.replace(
        booster, evals_result={"$pairs": {"auc": [math.nan, -math.inf]}}, best_score=math.nan
    )
    content = formats.dumps(model, extra)
    json.loads(content.decode("ascii"), parse_constant=pytest.fail)
    loaded, found = formats.read(content)
    assert_same(model, loaded)
    assert repr(found) == repr(extra)
    with pytest.raises(TypeError, match=r"cannot hold .* of type object"):
        values.encode([object()])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_editor_may_save_the_file_again(booster, tmp_path, encoding):
    text = json.dumps(json.loads(formats.dumps(booster)), indent="\t", ensure_ascii=False)
    (tmp_path / "model").write_text(f"\n{text}", encoding, newline="\r\n")
    assert_same(booster, load_model(tmp_path / "model"))


def test_parameters_may_come_and_go(booster):
    params = {"from_the_future": 1, "quantile_alpha": [0.25, 0.75]}
    section = {"kind": "regressor", "params": {"max_depth": 3, "from_the_future": 1}}
    content = formats.dumps(dataclasses.replace(booster, params=params), {"estimator": section})
    model = load_model(content)
    assert (model.max_depth, model.booster_.params["device"]) == (3, "auto")
    assert models.outputs(model) == models.outputs(booster)


def test_a_gpus_model_loads_without_cupy(cuda, tmp_path):
    X = np.arange(40.0).reshape(20, 2)
    model = train({"device": cuda}, Dataset(X, X[:, 0]), 2)
    model.save_model(tmp_path / "model.json")
    script = (
        "import sys; sys.modules['cupy'] = sys.modules['xgboost'] = None; import gpuboost; "
        "model = gpuboost.load_model(sys.argv[1]); print(model.device, model.predict([[8, 9]])[0])"
    )
    command = [sys.executable, "-c", script, tmp_path / "model.json"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output == f"cuda:0 {model.predict(X)[4]}\n"
