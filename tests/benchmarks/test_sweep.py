"""The suite "shapes", its table and its chart."""

import json

import numpy as np
import pytest

from benchmarks import show
from benchmarks.cases import N_ROWS, SHAPES
from benchmarks.comparison import Settings, compare
from benchmarks.features import FEATURES, feature
from benchmarks.libraries import LIBRARIES
from benchmarks.libraries.base import Task
from benchmarks.standings import markdown

pytest.importorskip("pandas")

CASES = {case.name: case for case in SHAPES}
PEERS = ["xgboost", "lightgbm", "catboost", "scikit-learn"]


def table_of(name, n_rows=2000):
    return CASES[name].make(0, n_rows / N_ROWS).train


def test_no_two_cases_share_a_name():
    assert len({case.name for case in [*SHAPES, *FEATURES]}) == len(SHAPES) + len(FEATURES)


def test_columns_are_what_their_cases_are_called():
    assert np.unique(table_of("0-1-columns").X).tolist() == [0, 1]
    counts = [len(np.unique(column)) for column in table_of("low-cardinality").X.T]
    assert (min(counts), max(counts)) == (3, 16)
    skewed = table_of("skewed").X
    assert (skewed.mean(axis=0) > 10 * np.median(skewed, axis=0)).all()
    assert (np.diff(table_of("sorted").X[:, :7], axis=0) >= 0).all()
    assert np.isnan(table_of("mostly-missing").X).mean() == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(("name", "limbs"), [("two-limbs", 2), ("depth-3", 1)])
def test_wide_weights_make_trees_elect_two_limbs(name, limbs):
    split = CASES[name].make(0, 0.05)

    def fingerprint(**params):
        task = Task({**CASES[name].params, **params}, 5, "cpu", 1)
        return LIBRARIES["gpuboost"].fit_models(task, split)[0].fingerprint

    assert [n for n in (1, 2, 3) if fingerprint(gradient_limbs=n) == fingerprint()] == [limbs]


@pytest.mark.parametrize("peer", PEERS)
@pytest.mark.parametrize(
    "case",
    [
        *map(CASES.get, ["best-first", "categories", "sparse", "ranking", "sampling", "eval-set"]),
        *map(feature, ["poisson", "weights"]),
    ],
    ids=lambda case: case.name,
)
def test_a_peer_takes_what_it_can_express_and_learns_about_as_much(in_process, peer, case):
    pytest.importorskip(LIBRARIES[peer].module)
    settings = Settings("cpu", 1, 1, 2000 / N_ROWS, 0)
    ours, theirs = compare([case._replace(rounds=3)], ["gpuboost", peer], settings)
    if peer == "scikit-learn" and case.name in ("sparse", "ranking", "sampling"):
        assert theirs["skipped"] == "cannot express the case"
    else:
        tolerance = 0.3 if case.name == "ranking" else 0.05  # there are only 40 queries
        assert theirs["loss"] == pytest.approx(ours["loss"], rel=tolerance)


def test_scikit_learn_declines_more_categories_than_bins():
    case = feature("categories-sorted")
    task = Task(case.params, 1, "cpu", 1)
    assert not LIBRARIES["scikit-learn"].can_express(task, case.make(0, 0.005).train)


def results():
    outcomes = {
        "a": [(1, 0.5), (8, 0.4), (2, 1.0)],
        "b": [(2, 0.5), (4, 0.5), {"error": "Traceback\nBoom\n"}],
        "c": [(1, 0.5), (4, 0.5), {"skipped": "too odd"}],
        "d": [(4, 0.5), (16, 0.5), (4, 0.25)],
        "e": [{"error": "Bang"}, (1, 0.5), (1, 0.5)],
    }
    shared = {"rows": 1000, "features": 2, "rounds": 3, "seed": 0}
    shared |= dict.fromkeys(["host_bytes", "gpu_bytes"])
    return [
        {"case": case, "library": library, **shared}
        | (outcome if isinstance(outcome, dict) else {"seconds": outcome[0], "loss": outcome[1]})
        for case, own in outcomes.items()
        for library, outcome in zip(["gpuboost", "xgboost", "other"], own, strict=True)
    ]


def test_the_table_has_a_line_for_each_case_and_then_the_means_and_the_worst():
    assert markdown(results()).splitlines()[2:] == [
        "| a | 1,000 x 2, 3 | 1 | 8.00 | 2.00 | 2.00 | 0.5 | 1.250 | 0.500 |",
        "| b | 1,000 x 2, 3 | 2 | 2.00 | failed | 2.00 | 0.5 | 1.000 | 1.000 |",
        "| c | 1,000 x 2, 3 | 1 | 4.00 | - | 4.00 | 0.5 | 1.000 | 1.000 |",
        "| d | 1,000 x 2, 3 | 4 | 4.00 | 1.00 | 1.00 | 0.5 | 1.000 | 2.000 |",
        "| e | 1,000 x 2, 3 | failed | - | - | - | - | - | - |",
        "",
        "- A peer's column is its time over gpuboost's.",
        "- Geometric mean against XGBoost: 4.00 (4 rows)",
        "- Geometric mean against the fastest peer: 2.00 (4 rows)",
        "- Worst rows: d 1.00 (other), a 2.00 (other), b 2.00 (xgboost)",
        "- Skipped other, too odd: c",
        "- FAILED other on b: Boom",
        "- FAILED gpuboost on e: Bang",
    ]


def test_the_chart_names_each_measured_case_and_both_means(tmp_path):
    pytest.importorskip("matplotlib")
    saved, chart = tmp_path / "result.json", tmp_path / "chart.svg"
    saved.write_text(json.dumps({"summary": [], "rows": results()}))
    show.main([str(saved), "--chart", str(chart)])
    svg = chart.read_text()
    assert [case for case in "abcde" if f">{case}</text>" in svg] == list("abcd")
    assert "over XGBoost (geometric mean 4.00x)" in svg
    assert "over the fastest peer (geometric mean 2.00x)" in svg
