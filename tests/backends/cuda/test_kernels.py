"""What the simulator can tell about the kernels: races, bank conflicts, launches and waits."""

import gc
import re

import numpy as np
import pytest

from gpuboost import Dataset, train
from gpuboost.backends.cuda import source, state, tables
from gpuboost.backends.cuda.gpu import open_gpu
from gpuboost.backends.cuda.scoring.modules import scoring_source
from gpuboost.devices import find_card
from tests.random_fits import draw_fit, run_fit
from tests.tables import fit, make_table, make_weights

PLAIN = source.Scoring(bounded=False, noisy=False)
ALL_SOURCE = source.table_source() + source.gradient_source("") + source.level_source()
ALL_SOURCE += source.byte_source(32, 2, PLAIN) + source.ragged_source(PLAIN)
KERNELS = set(re.findall(r"__launch_bounds__\(.*?\)\s*(\w+)\(", ALL_SOURCE))


@pytest.mark.parametrize(
    ("task", "n_features", "limbs"),
    [("regression", 3, 1), ("binary", 7, 2), ("classes", 14, 1), ("binary", 40, 1)],
)
def test_no_races_and_no_bank_conflicts(task, n_features, limbs, simulate, monkeypatch):
    simulator = simulate(check_races=True, multiprocessors=3)
    monkeypatch.setattr(state, "KEEP_CELLS_PER_BIN", 4)
    X, y = make_table(task, 5000, n_features, missing=0.1)
    params = {"n_estimators": 2, "gradient_limbs": limbs, "device": "cuda"}
    evals = [(Dataset(X[:600], y[:600]), "some")]
    fit(task, X, y, make_weights(len(y)), evals, **params).predict(X[:600], device="cuda")

    for name in ("build_histograms", "search_splits"):
        access = simulator.shared_access[name]
        assert access.atomics > 0
        assert access.atomic_conflicts == 0
    assert simulator.shared_access["build_histograms"].conflicts == 0


def test_no_kernel_races_under_any_feature(simulate, monkeypatch):
    simulator = simulate(check_races=True, multiprocessors=3)
    monkeypatch.setattr(state, "KEEP_CELLS_PER_BIN", 0.1)
    for seed in range(0, 320, 16):
        params, X, extras = draw_fit(seed, 2500)
        booster = run_fit(params, X, extras, n_estimators=2, device="cuda")
        booster.predict(X[:100], base_margin=0, device="cuda")
    assert set(simulator.launches) >= KERNELS


def test_no_kernel_races_in_explaining_an_array_on_the_gpu(simulate):
    simulator = simulate(check_races=True, multiprocessors=3)
    X, y = make_table("binary", 500, 6)
    booster = fit("binary", X, y, max_depth=9)
    on_gpu = simulator.cupy.asarray(X[:70].astype(np.float16))
    for explain in (booster.shap_values, booster.shap_interaction_values, booster.predict_leaves):
        np.testing.assert_array_equal(explain(on_gpu).get(), explain(on_gpu.get(), device="cpu"))


def test_a_tree_takes_few_launches_and_never_waits(simulate):
    simulator = simulate()
    booster = fit("binary", *make_table("binary", 8000, 28), max_depth=8, device="cuda")
    assert booster.forest.depths.tolist() == [8, 8, 8]
    starts = [i for i, call in enumerate(simulator.log) if call == "measure_gradients"]
    one_tree = simulator.log[starts[1] : simulator.log.index("copy", starts[1]) + 1]
    assert one_tree.count("choose_splits") == 8  # so the copy is the one that sets the tree aside
    assert len(one_tree) <= 48
    assert set(one_tree) - KERNELS == {"copy"}


def test_a_very_wide_table_is_stored_only_by_row(cuda, monkeypatch):
    monkeypatch.setattr(tables, "MAX_COLUMNS", 32)
    X, y = make_table("binary", 600, 40, missing=0.1)
    for params in ({}, {"colsample_bytree": 0.5}):
        found, expected = (fit("binary", X, y, device=d, **params) for d in (cuda, "cpu"))
        assert found.fingerprint == expected.fingerprint


def test_histograms_of_one_word_are_subtracted_from_those_of_two(cuda):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=70_000), rng.integers(9, size=70_000)])
    data = Dataset(X, X[:, 0] + X[:, 1] % 3, feature_types=["q", "c"])
    params = {"max_depth": 4, "gradient_limbs": 1}
    found, expected = (train(params | {"device": d}, data, 1) for d in (cuda, "cpu"))
    assert set(expected.forest.nodes["feature"].tolist()) >= {0, 1}
    assert found.fingerprint == expected.fingerprint


def test_memory_is_returned_after_success_and_failure(simulate, monkeypatch):
    simulator = simulate()
    X, y = make_table("binary", 500, 3)
    fit("binary", X, y, device="cuda").predict(X, device="cuda")
    assert simulator.allocations > 0
    assert simulator.bytes_in_use == 0

    def interrupt(step, round):
        raise KeyboardInterrupt

    monkeypatch.setattr("gpuboost.run._check_step", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit("binary", X, y, device="cuda")
    gc.collect()
    assert simulator.bytes_in_use == 0


def test_arguments_are_checked_against_the_declaration(cuda):
    with open_gpu(find_card(cuda)) as gpu:
        losses = gpu.constant(np.array([1.0, 2.0, 4.0]))
        largest = gpu.constant(np.array([4.0]).view(np.int64))
        total = gpu.zeros(1, np.int64)
        good = {"values": losses, "n_rows": 3, "largest": largest, "bits": 5, "totals": total}

        def bind(grid=(1,), **changes):
            code = scoring_source()
            return gpu.bind(code, "add_fixed_point", grid, source.ROW_THREADS, **(good | changes))

        with pytest.raises(TypeError, match="values is not allocated"):
            bind()
        gpu.commit()
        bind()()
        assert gpu.download(total).tolist() == [7 * 4]
        for changes in ({"values": total}, {"values": np.ones(3)}, {"n_rows": 3.0}, {"rows": 3}):
            with pytest.raises(TypeError, match="add_fixed_point"):
                bind(**changes)
        with pytest.raises(OverflowError):
            bind(bits=2**31)
        with pytest.raises(ValueError, match="empty grid"):
            bind(grid=(0,))
        with pytest.raises(IndexError):
            losses.part(2, 2)
