"""Importances, the trees as a frame, pictures, and other packages' views of a model."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpuboost
from gpuboost import plot

PRICE, KIND = r"$\oops{$ x_1", "_kind"


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    days, kinds = rng.integers(10, size=400), rng.choice(["$a$", "b", "c", None], 400)
    X = pd.DataFrame({PRICE: rng.normal(size=400), KIND: pd.Categorical(kinds), "unused" * 30: 0.0})
    X["day"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(2 * days, "D")
    y = 8.0 * (days >= 5) + 3 * (kinds == "$a$") + X[PRICE]
    data = gpuboost.Dataset(X, y)
    params = {"max_depth": 3, "device": "cpu", "n_jobs": 1}
    return gpuboost.train(params, data, 4, evals=[(data, "_$set$")]), X


@pytest.fixture
def pyplot():
    pytest.importorskip("matplotlib").use("Agg")
    module = pytest.importorskip("matplotlib.pyplot")
    yield module
    module.close("all")


def texts_of(ax):
    """All that the picture says, once it is drawn."""
    ax.figure.savefig(io.BytesIO(), dpi=30)
    found = ax.figure.findobj(lambda artist: hasattr(artist, "get_parse_math"))
    assert not any("$" in text.get_text() and text.get_parse_math() for text in found)
    return [text.get_text() for text in found]


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_the_frame_describes_each_node(fitted, backend):
    pytest.importorskip(backend)
    booster, X = fitted
    frame = booster.trees_to_frame(backend)
    frame = frame if backend == "pandas" else frame.to_pandas()
    root = frame.iloc[0][["feature", "condition", "left", "right", "cover"]]
    assert root.tolist() == ["day", "< 2024-03-10", 1, 2, 400]
    assert frame["feature"].isna().equals(frame["value"].notna())
    assert frame.groupby("tree")["depth"].max().tolist() == booster.forest.depths.tolist()
    splits = frame.groupby("feature")
    for kind, expected in {
        "count": splits.size(),
        "gain": splits["gain"].mean(),
        "total_cover": splits["cover"].sum(),
    }.items():
        assert_allclose(booster.importances(kind), expected.reindex(X.columns, fill_value=0))


def test_pictures_keep_names_as_plain_text(fitted, pyplot):
    booster, X = fitted
    assert {PRICE, KIND} <= set(texts_of(plot.importance(booster)))
    assert {PRICE, KIND} <= set(texts_of(plot.shap_summary(booster, X)))
    assert "_$set$" in texts_of(plot.learning_curves(booster))
    ax = pyplot.subplots()[1]
    assert plot.tree(booster, ax=ax) is ax
    assert {"day\n< 2024-03-10", "_kind\nis $a$", "yes", "no or missing"} <= set(texts_of(ax))


def test_wrong_choices_are_named(fitted):
    booster, _ = fitted
    with pytest.raises(ValueError, match="Did you mean 'total_gain'"):
        booster.importances("totalgain")
    with pytest.raises(ValueError, match="from 0 to 3"):
        plot.tree(booster, 4)
    with pytest.raises(ValueError, match="Did you mean 'rmse'"):
        plot.learning_curves(booster, "rmsee")


def test_the_shap_package_draws_an_explanation(fitted, pyplot):
    shap = pytest.importorskip("shap")
    booster, X = fitted
    explanation = booster.explanation(X[:60])
    assert_allclose(explanation.values.sum(1) + explanation.base_values, booster.predict(X[:60]))
    explanation.feature_names = ["price", "kind", "unused", "day"]
    shap.plots.waterfall(explanation[0], show=False)
    labels = [label.get_text() for label in pyplot.gcf().axes[0].get_yticklabels()]
    assert f"{X['day'][0].date()} = day" in labels
    for draw, part in [
        (shap.plots.beeswarm, explanation),
        (shap.plots.bar, explanation[0]),
        (shap.plots.scatter, explanation[:, "kind"]),
        (shap.plots.scatter, explanation[:, "day"]),
    ]:
        pyplot.close("all")
        draw(part, show=False)
        assert 0 < len(pyplot.gcf().axes[0].get_xticks()) < 12


def test_an_imported_model_has_xgboosts_values(tmp_path):
    xgboost = pytest.importorskip("xgboost")
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(500, 4)), columns=list("abcd")).mask(lambda x: x > 1.3)
    X["e"] = pd.Categorical(rng.choice(list("uvwxyz"), 500))
    y = (X["a"] > 0) * 1 + ((X["b"] > 0) ^ X["e"].isin(["u", "x"]) ^ (rng.random(500) < 0.1))
    data = xgboost.DMatrix(X, y, enable_categorical=True)
    theirs = xgboost.train({"objective": "multi:softprob", "num_class": 3, "nthread": 1}, data, 4)
    theirs.save_model(tmp_path / "model.json")
    ours = gpuboost.load_model(tmp_path / "model.json")
    assert_allclose(ours.shap_values(X), theirs.predict(data, pred_contribs=True), atol=1e-5)
    pairs = theirs.predict(data, pred_interactions=True)
    assert_allclose(ours.shap_interaction_values(X), pairs, atol=1e-5)
