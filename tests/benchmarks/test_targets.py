"""The suites that print ratios beside targets, at toy sizes."""

import json

import pytest

import gpuboost
from benchmarks import inputs, ratios, serving
from benchmarks.__main__ import main
from benchmarks.comparison import Settings
from benchmarks.gpu_check import serving as serving_stage
from benchmarks.gpu_check.options import Options
from benchmarks.libraries import LIBRARIES

TOY = ["--scale", "1e-4", "--threads", "1", "--min-seconds", "0", "--repeats", "1"]


@pytest.fixture(autouse=True)
def _toy_forest(monkeypatch):
    monkeypatch.setattr(serving, "FORESTS", [(3, 3)])


def test_a_ratio_is_judged_by_its_target():
    row = ratios.ratio_row("case", {"a": 0.003, "b": 2e-4}, ("at most", 12))
    assert ratios.line(row) == "| case | a 3 ms / b 200 us | 15.00 | at most 12: MISSED |"


def test_serving_compares_every_task(tmp_path):
    pytest.importorskip("xgboost")
    assert main(["--suite", "serving", *TOY, "--output", str(tmp_path / "out.json")]) == 0
    rows = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert [row["ratio"] > 0 for row in rows] == [True] * 9


def test_serving_fails_if_the_results_differ(monkeypatch):
    pytest.importorskip("xgboost")
    right = gpuboost.Booster.shap_values
    monkeypatch.setattr(gpuboost.Booster, "shap_values", lambda *a, **k: right(*a, **k) + 0.5)
    rows = serving.run(Settings("cpu", 1, 1, 1e-4, 0))
    assert [row["error"] for row in rows if "error" in row] == ["the results differ by 0.5"]


def test_the_gpu_stage_times_host_and_gpu_input(simulate, tmp_path, monkeypatch):
    simulator = simulate()
    monkeypatch.setattr(serving_stage, "MIN_SECONDS", 0)
    monkeypatch.setattr(LIBRARIES["xgboost"], "module", "no_such_module")
    rows = list(serving_stage.run(Options(tmp_path, scale=1e-4, rounds=2)))
    assert [list(row["figures"]) for row in rows] == [["gpuboost"]] * 6
    assert {"predict_chunk", "shap_sweeps"} <= set(simulator.launches)


def test_inputs_compares_each_kind_of_frame(in_process, monkeypatch, capsys):
    for module in ("polars", "pyarrow", "xgboost"):
        pytest.importorskip(module)
    monkeypatch.setattr(inputs, "FRAME_ROUNDS", 2)
    monkeypatch.setattr(inputs, "GROWTH_ROUNDS", 2)
    assert main(["--suite", "inputs", *TOY]) == 0
    table = capsys.readouterr().out
    assert (table.count("at most 1.2:"), table.count("at most 12:")) == (6, 1)
