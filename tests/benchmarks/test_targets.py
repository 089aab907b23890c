"""The suites that print ratios beside targets, at toy sizes."""

import json
import runpy
import sys
from pathlib import Path

import pytest

import gpuboost
from benchmarks import interfaces, programs, ratios, scaling, serving, startup
from benchmarks.__main__ import main
from benchmarks.comparison import Settings
from benchmarks.gpu_check import serving as serving_stage
from benchmarks.gpu_check.options import Options
from benchmarks.libraries import LIBRARIES
from gpuboost.threads import Pool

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


def run_here(*arguments, **environment):
    """Stands in for `run_python`, since a new interpreter takes seconds."""
    flag, program, *options = map(str, arguments)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [flag, *options])
        if flag == "-c":
            exec(program, {})
            return
        with pytest.raises(SystemExit) as ending:
            runpy.run_module(program, run_name="__main__")
        assert not ending.value.code


def test_every_interface_is_compared(monkeypatch):
    for module in ("duckdb", "polars", "pyarrow", "typer", "xgboost"):
        pytest.importorskip(module)
    monkeypatch.setattr(interfaces, "isolated", lambda function: function())
    monkeypatch.setattr(interfaces, "run_python", run_here)
    monkeypatch.setattr(interfaces, "SHAPES", [(200, 12)])
    monkeypatch.setattr(interfaces, "ROUNDS", 2)
    rows = list(interfaces.run(Settings("cpu", 1, 1, 1.0, 0)))
    assert [list(row["figures"]) for row in rows] == [["xgboost", "gpuboost"]] * 8


def test_cold_starts_have_empty_caches_and_warm_ones_take_turns(monkeypatch):
    pytest.importorskip("xgboost")
    starts = []

    def note(flag, program, NUMBA_CACHE_DIR=None):
        starts.append((program, NUMBA_CACHE_DIR and list(Path(NUMBA_CACHE_DIR).iterdir())))

    monkeypatch.setattr(startup, "run_python", note)
    rows = list(startup.run(Settings("cpu", 1, 1, 1.0, 0)))
    assert [row["target"] for row in rows] == ["below 1"] * 2 + ["at most 1.5"] * 3
    assert [cache for _, cache in starts[:3]] == [[], [], None]
    assert ["xgboost" in program for program, _ in starts[2:]] == [False, True] * 12
    for program in {program for program, _ in starts if "100)" in program or "=100" in program}:
        run_here("-c", program)


def test_a_program_that_fails_is_a_failed_row():
    def race(libraries):
        programs.run_python("-c", "import os; raise SystemExit(os.environ['WHY'])", WHY="Boom")

    row = ratios.against_xgboost("case", race, ["gpuboost", "xgboost"])
    assert ratios.line(row) == "| case |  |  | FAILED: Boom |"


def test_only_work_that_threads_would_share_is_not_serial(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(scaling.time, "perf_counter", lambda: now[0])

    def spend(seconds):
        now[0] += seconds

    def fit():
        spend(1)
        with Pool(1) as pool:
            pool.run(0, lambda *_: spend(2))
            pool.run(1e7, lambda *_: spend(4))
            pool.for_each(1e7, lambda _: spend(8), 2)

    assert scaling.serial_seconds(fit) == (3, 23)


def test_amdahls_fraction_follows_from_the_speed_up(monkeypatch):
    monkeypatch.setattr(scaling, "CASES", [scaling.CASES[-1]._replace(rounds=2)])
    speed_up, measured, implied = (
        row["ratio"] for row in scaling.run(Settings("cpu", 1, 1, 0.005, 0))
    )
    assert 0 < measured < 1
    assert 1 / (implied + (1 - implied) / 2) == pytest.approx(speed_up)
