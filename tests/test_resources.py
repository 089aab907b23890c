"""Memory: estimated before a fit, and returned after it."""

import contextlib
import gc
import sys
import threading
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

from gpuboost import Dataset, DeviceError, GPUBoostClassifier, devices, resources, train
from gpuboost.params import Params
from tests.tables import OBJECTIVES, fit, make_table

X, Y = make_table("binary", 300, 4)


@pytest.mark.parametrize(
    ("task", "shape", "params", "is_sparse"),
    [
        ("binary", (400_000, 40), {}, False),
        ("classes", (600_000, 4), {}, False),
        ("binary", (300_000, 30), {"max_bin": 1000}, False),
        ("regression", (200_000, 30), {}, True),
    ],
)
def test_the_estimate_is_near_what_a_fit_takes(task, shape, params, is_sparse):
    features, y = make_table(task, *shape)
    if is_sparse:
        features = scipy.sparse.csr_array(features * (features > 0))
    data, params = Dataset(features, y), params | OBJECTIVES[task] | {"max_depth": 3, "n_jobs": 1}
    train(params, Dataset(features, y), 1)  # compiling takes memory too
    tracemalloc.start()
    train(params, data, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.5 * peak < resources.training_bytes(Params(**params), data, []) < 1.1 * peak


@pytest.mark.parametrize("n_estimators", [None, 5])
@pytest.mark.parametrize("device", ["cpu", "auto"])
def test_a_job_too_large_for_the_host_gives_both_sizes(monkeypatch, n_estimators, device):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(resources, "free_bytes", lambda: 4_000_000_000)
    ids = np.arange(120_000) % 60_000
    with pytest.raises(MemoryError, match=r"needs about [\d,]{14,} bytes.* 4,000,000,000 are free"):
        GPUBoostClassifier(n_estimators=n_estimators, device=device).fit(ids[:, None], ids)


@pytest.mark.parametrize(
    ("files", "free"),
    [
        ({}, 3072),
        ({"memory.max": "max\n", "memory.current": "5\n", "memory.stat": ""}, 3072),
        (
            {"memory.max": "900", "memory.current": "800", "memory.stat": "anon 7\nactive_file 30"},
            130,
        ),
    ],
)
def test_a_container_limits_the_free_memory(monkeypatch, tmp_path, files, free):
    for name, text in (files | {"meminfo": "MemAvailable:  2 kB\nSwapFree: 1 kB\n"}).items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_PROC", tmp_path)
    monkeypatch.setattr(resources, "_CGROUP", tmp_path)
    assert resources.free_bytes() == free


def test_a_job_too_large_for_the_gpu_runs_on_the_cpu_or_gives_both_sizes(simulate, monkeypatch):
    monkeypatch.setattr(devices, "is_large_fit", lambda *_: True)
    simulator = simulate(memory_bytes=20_000)
    sizes = r"needs [\d,]+ bytes of GPU memory, and .* has 20,000 free"
    with pytest.warns(RuntimeWarning, match=f"using the CPU: the job {sizes}"):
        assert fit("binary", X, Y).device == "cpu"
    with pytest.raises(DeviceError, match=sizes):
        fit("binary", X, Y, device="cuda")
    assert not simulator.launches


@pytest.mark.parametrize("failure", [None, KeyboardInterrupt, ZeroDivisionError])
def test_gpu_memory_is_returned_however_a_fit_ends(simulate, failure):
    simulator, in_use = simulate(), []

    def watch(info):
        in_use.append(simulator.bytes_in_use)
        if failure:
            raise failure

    with pytest.raises(failure) if failure else contextlib.nullcontext():  # which keeps the frames
        fit("binary", X, Y, device="cuda", callbacks=[watch])
    assert in_use[0] > 0
    assert simulator._memory.device_bytes == 0


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_two_hundred_fits_leave_nothing_behind(simulate, device):
    simulator, sizes, n_threads = simulate(), [], threading.active_count()
    tracemalloc.start()
    for index in range(201):
        booster = fit("binary", X[:40], Y[:40], n_estimators=1, max_depth=1, device=device)
        booster.predict(X[:9], device=device)
        simulator.log.clear()
        if index in (20, 110, 200):
            gc.collect()
            sys._clear_type_cache()  # which holds a bounded number of names
            traces = tracemalloc.take_snapshot().traces
            sizes.append(sum(t.size for t in traces if "simulator" not in t.traceback[0].filename))
    tracemalloc.stop()
    # A leak shows in both halves, and the resizing of one of Python's own tables in only one.
    assert np.diff(sizes).min() < 90 * 400  # a few small objects a fit, which the simulator keeps
    assert (simulator.bytes_in_use, threading.active_count()) == (0, n_threads)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"objective": "multi:softprob", "num_class": 70_000}, "from 2 to 65535"),
        ({"objective": "multi:softprob", "num_class": 60_000, "max_depth": 0}, "limit is 2,147"),
    ],
)
def test_limits_are_stated(params, message, monkeypatch):
    monkeypatch.setattr(resources, "free_bytes", lambda: None)
    with pytest.raises(ValueError, match=message):
        train(params, Dataset(np.zeros((20_000, 1)), np.zeros(20_000)), 1)
