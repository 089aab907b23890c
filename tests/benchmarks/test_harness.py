import functools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest

from benchmarks import ROOT, provenance, show, timing
from benchmarks.__main__ import main
from benchmarks.case import Case
from benchmarks.cases import tree_params
from benchmarks.comparison import Settings, compare
from benchmarks.isolation import ProcessError, isolated
from benchmarks.labels import binary_labels, class_labels, real_labels
from benchmarks.libraries import LIBRARIES
from benchmarks.losses import log_loss, rmse
from benchmarks.memory import gpu_peak, host_peak
from benchmarks.summary import summarise
from benchmarks.synthetic import generated

ONCE = Settings("cpu", threads=1, repeats=1, scale=1.0, min_seconds=0)
ON_CPU = [name for name, library in LIBRARIES.items() if not library.why_absent("cpu")]


def toy(label=binary_labels, objective="binary:logistic", loss=log_loss, changes=(), **params):
    make = generated(1500, 5, label, *changes)
    return Case("toy", make, tree_params(objective, 3, **params), 15, loss)


@pytest.mark.parametrize(
    ("case", "without_learning"),
    [
        (toy(), np.log(2)),
        (toy(real_labels, "reg:squarederror", rmse), 1.0),
        (toy(class_labels(3), "multi:softprob", num_class=3), np.log(3)),
    ],
)
def test_every_library_learns_about_as_much(in_process, case, without_learning):
    rows = summarise(list(compare([case], ON_CPU, ONCE)))
    assert [row["library"] for row in rows] == ON_CPU
    for row in rows:
        assert row["loss"] < 0.95 * without_learning, row
        assert row["loss_ratio"] == pytest.approx(1, abs=0.12), row


def test_libraries_take_turns_and_each_repeat_has_other_data(in_process):
    rows = list(compare([toy()], ["gpuboost", "scikit-learn"], ONCE._replace(repeats=2)))
    turns = [(row["seed"], row["library"]) for row in rows]
    assert turns == [(0, "gpuboost"), (0, "scikit-learn"), (1, "gpuboost"), (1, "scikit-learn")]
    assert rows[0]["loss"] != rows[2]["loss"]


def test_a_feature_reaches_xgboost_and_skips_the_other_peers(in_process):
    case = toy(reg_alpha=20.0)
    pytest.importorskip("xgboost")
    ours, xgboost, other = compare([case], ["gpuboost", "xgboost", "scikit-learn"], ONCE)
    assert xgboost["loss"] == pytest.approx(ours["loss"], rel=0.02)
    assert other["skipped"] == "cannot express the case"


def test_a_peer_that_predicts_nan_fails_and_the_others_go_on(in_process, monkeypatch):
    monkeypatch.setattr(LIBRARIES["scikit-learn"], "fit", lambda *_: lambda test: test.y * np.nan)
    peer, ours = compare([toy()], ["scikit-learn", "gpuboost"], ONCE)
    assert "its predictions have no loss" in peer["error"]
    assert ours["loss"] < np.log(2)


def test_a_call_that_compiles_or_imports_does_not_count(monkeypatch):
    loop = numba.njit(lambda: 1)
    steps = [loop, lambda: monkeypatch.setitem(sys.modules, "a_new_module", os), loop, loop]
    timing.when_warm(lambda: steps.pop(0)())
    assert len(steps) == 1


def test_a_call_that_never_gets_warm_is_an_error(monkeypatch):
    with pytest.raises(RuntimeError, match="still loads code"):
        timing.when_warm(lambda: monkeypatch.setitem(sys.modules, f"new_{len(sys.modules)}", os))


def test_xgboost_may_not_fall_back_to_the_cpu(no_gpu):
    pytest.importorskip("xgboost")
    (row,) = compare([toy()], ["xgboost"], ONCE._replace(device="cuda"))
    assert "XGBoost trained on cpu, not on cuda" in row["error"]


def test_the_command_prints_a_table_and_saves_its_figures(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(LIBRARIES["catboost"], "module", "no_such_module")
    output = tmp_path / "new" / "result.json"
    options = "--cases small --libraries gpuboost catboost --scale 0.05 --repeats 1 --commit abc"
    assert main([*options.split(), "--min-seconds", "0", "--output", str(output)]) == 0
    printed = capsys.readouterr().out
    assert "| small | 500 x 20, 100 |" in printed
    assert "- Skipped catboost, not installed: small" in printed
    show.main([str(output)])
    assert capsys.readouterr().out == printed
    saved = json.loads(output.read_text())
    assert (saved["commit"], saved["versions"]["numpy"]) == ("abc", np.__version__)
    assert [row["library"] for row in saved["rows"]] == ["gpuboost", "catboost"]
    assert saved["summary"][0]["time_ratio"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--cases tiny", "The choices are 1k-rows"),
        ("--suite data", "needs --data"),
        ("--suite all --cases tall", "not allowed with"),
        ("--scale 0", "must be above 0"),
        ("--data no_such_folder", "datasets.json"),
    ],
)
def test_bad_options_are_explained(options, message, capsys):
    with pytest.raises(SystemExit):
        main(options.split())
    assert message in capsys.readouterr().err


def test_the_summary_has_median_times_mean_losses_and_ratios_on_common_seeds():
    def row(library, seed, **outcome):
        shape = {"case": "c", "rows": 1000, "features": 2, "rounds": 3, "gpu_bytes": None}
        return shape | {"library": library, "seed": seed, "host_bytes": seed * 2**20} | outcome

    rows = [row("gpuboost", i, seconds=s, loss=s / 10) for i, s in enumerate([1, 2, 9])]
    rows += [row("peer", 0, seconds=4, loss=0.2), row("peer", 1, error="Traceback\nBoom\n")]
    keys = "seconds", "time_ratio", "loss", "loss_ratio", "host_bytes"
    ours, peer = ([summary[key] for key in keys] for summary in summarise(rows))
    assert ours == pytest.approx([2, 1, 0.4, 1, 2 * 2**20])
    assert peer == pytest.approx([4, 4, 0.2, 2, 0])


def test_the_spread_of_the_ratio_leaves_out_the_spread_of_the_data():
    shape = dict.fromkeys(["case", "rows", "features", "rounds", "host_bytes", "gpu_bytes"], 1)
    rows = [
        shape | {"library": library, "seed": seed, "seconds": 1, "loss": factor * (1 + seed)}
        for library, factor in [("gpuboost", 1), ("peer", 2)]
        for seed in range(3)
    ]
    spreads = [(row["loss_spread"], row["loss_ratio_spread"]) for row in summarise(rows)]
    assert spreads == [(1, None), (2, 0)]


@pytest.mark.parametrize(
    ("function", "limit", "message"),
    [
        (functools.partial(int, "x"), None, "ValueError"),
        (functools.partial(os._exit, 3), None, "died with exit code 3"),
        (signal.pause, 0.1, "no result after 0.1 s"),
    ],
)
def test_a_process_that_fails_says_how(function, limit, message):
    with pytest.raises(ProcessError, match=message):
        isolated(function, limit)


@pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="needs Linux's peak")
def test_the_host_peak_counts_freed_memory_but_not_earlier_peaks():
    np.ones(2**27, np.uint8)
    with host_peak() as peak:
        np.ones(2**25, np.uint8)
    assert peak.n_bytes == pytest.approx(2**25, rel=0.25)


def test_the_gpu_peak_is_counted_from_the_start_of_the_block(simulate):
    simulate()
    memory = SimpleNamespace(used=500)
    sys.modules["pynvml"].nvmlDeviceGetMemoryInfo = lambda handle: memory
    with gpu_peak() as peak:
        memory.used = 800
    assert peak.n_bytes == 300


def test_a_copy_without_git_has_a_digest_but_no_commit(tmp_path):
    kernel = tmp_path / "kernels" / "a.cuh"
    kernel.parent.mkdir()
    kernel.write_text("one")
    before = provenance.source_digest(tmp_path)
    kernel.write_text("two")
    assert provenance.source_digest(tmp_path) != before
    assert provenance.find_commit(tmp_path) is None


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_checkout_names_its_commit():
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    assert provenance.find_commit(ROOT).removesuffix("-dirty") == head
