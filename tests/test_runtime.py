"""Threads, processes and the compile cache."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numba.core import caching, config

from gpuboost import compiling, jit
from gpuboost.calls import Call, claim
from gpuboost.threads import Pool, count_threads
from tests.tables import fit, make_table

X, Y = make_table("binary", 40_000, 20)


def train_and_predict():
    booster = fit("binary", X, Y, n_jobs=2)
    return booster.fingerprint, booster.predict(X).sum()


def test_fits_in_several_threads_agree():
    with ThreadPoolExecutor(3) as executor:
        results = [executor.submit(train_and_predict) for _ in range(6)]
    assert {result.result() for result in results} == {train_and_predict()}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_trains():
    expected = train_and_predict()
    with multiprocessing.get_context("fork").Pool(1) as children:
        assert children.apply_async(train_and_predict).get(timeout=120) == expected


@pytest.mark.parametrize(
    ("n_jobs", "limit", "threads"),
    [(None, "", 16), (-1, "", 16), (-3, "", 14), (-99, "", 1), (None, "4", 4), (40, "4", 40)],
)
def test_thread_counts(n_jobs, limit, threads, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert count_threads(n_jobs) == threads


@jit.loop
def _meet(thread, tasks, arrivals, failing_thread):
    """Ends only once each of three threads has taken a task."""
    for _ in claim(tasks, 3, 1):
        jit.atomic_add(arrivals, 3, 1)
        arrivals[thread] += 1
        while jit.atomic_load(arrivals, 3) % 3:
            jit.yield_core()
        if thread == failing_thread:
            raise KeyError


def test_helpers_wake_up_report_errors_and_end():
    before, arrivals = threading.active_count(), np.zeros(4, np.int64)
    call = Call(_meet, arrivals, -1)
    with Pool(3) as pool:
        for _ in range(3):
            pool.run(1e6, call)
            time.sleep(0.05)  # long enough to fall asleep
        assert arrivals.tolist() == [3, 3, 3, 9]
        for thread in (0, 2):
            with pytest.raises(RuntimeError, match="compiled loop"):
                pool.run(1e6, _meet, arrivals, thread)
        pool.run(1e6, call)
    assert threading.active_count() == before


def test_python_tasks_are_shared_and_report_errors():
    before = threading.active_count()
    everyone = threading.Barrier(3, timeout=60)  # passes only if each thread takes a task

    def fail_in_a_helper(_):
        everyone.wait()
        if threading.current_thread() is not threading.main_thread():
            raise KeyError("lost")

    with Pool(3) as pool:
        pool.for_each(1e9, lambda _: everyone.wait(), 3)
        assert not everyone.broken
        with pytest.raises(KeyError, match="lost"):
            pool.for_each(1e9, fail_in_a_helper, 3)
    assert threading.active_count() == before


def test_a_first_process_says_why_it_waits_and_a_second_compiles_nothing(tmp_path):
    script = """
import gc
from numba.core import event
from gpuboost import Dataset
from tests.tables import *
with event.install_recorder("numba:compile") as compiles:
    X, y = make_table("classes", 70_000, 3, levels=5)
    fit("classes", X, y, evals=[(Dataset(X, y), "same")], n_jobs=2).predict(X)
print(len(compiles.buffer), gc.isenabled())
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", script]
    first, second = (
        subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    count, collects = first.stdout.split()
    assert (int(count) > 0, collects, first.stderr) == (True, "True", f"{compiling.NOTICE}\n")
    assert (second.stdout, second.stderr) == ("0 True\n", "")


def test_loops_run_where_no_cache_can_be_written(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert jit.loop(lambda x: x + 1)(1) == 2


def test_processes_that_compile_at_once_cannot_swap_their_code(tmp_path, monkeypatch):
    def item(array):
        return array[0, 1]

    def open_anew():
        item.__qualname__ = "item"
        return jit.loop(item)

    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    by_rows = np.array([[0.0, 1.0], [2.0, 3.0]])
    assert open_anew()(by_rows) == 1
    (index,) = tmp_path.rglob("*.nbi")
    first_index = index.read_bytes()
    index.unlink()  # the second process looked before the first wrote it,
    assert open_anew()(by_rows.T) == 2
    index.write_bytes(first_index)  # and wrote its own index earlier, but its code later
    loaded = open_anew()
    assert loaded(by_rows) == 1
    assert loaded.stats.cache_hits
    assert jit.loop(lambda array: loaded(array) + 1, cache=False)(by_rows) == 2
