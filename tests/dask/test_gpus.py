"""Workers with a simulated GPU each. They are threads of this process, as the simulator is."""

import pytest

pytest.importorskip("distributed")

import importlib.metadata
import inspect
import re
import sys
import threading

import distributed
import numpy as np

import gpuboost
from gpuboost import dask as gd
from gpuboost import devices
from tests.dask.conftest import LOOPBACK
from tests.dask.fake_nccl import CONSTANTS, fake_nccl
from tests.dask.tables import SHORT, make_frame, split

X, SIGNAL, _ = make_frame()
BUSES = ("0000:3B:00.0", "0000:5E:00.0")


@pytest.fixture(scope="module")
def client():
    with distributed.Client(processes=False, n_workers=2, **LOOPBACK) as own:
        yield own


@pytest.fixture
def cards(simulate, monkeypatch):
    def start(bus_ids=BUSES):
        nccl, communicators = fake_nccl(simulate(bus_ids))
        monkeypatch.setitem(sys.modules, "cupy.cuda.nccl", nccl)
        return nccl, communicators

    return start


def train(device, **more):
    data = gd.DaskDataset(split(X), SIGNAL)
    return gd.train(SHORT | {"device": device}, data, evals=[(data, "all")], **more)


def on_one_cpu(**more):
    data = gpuboost.Dataset(X, SIGNAL)
    return gpuboost.train(SHORT | {"device": "cpu"}, data, evals=[(data, "all")], **more)


@pytest.mark.parametrize("device", ["cuda", "auto"])
def test_each_worker_takes_its_own_gpu(client, cards, device, monkeypatch):
    monkeypatch.setattr(devices, "is_large_fit", lambda *sizes: True)
    _, communicators = cards()
    model, expected = train(device), on_one_cpu()
    assert (model.fingerprint, model.evals_result) == (expected.fingerprint, expected.evals_result)
    assert model.device == "cuda:0"
    assert sorted((c._device, c._is_aborted) for c in communicators) == [(0, True), (1, True)]


@pytest.mark.parametrize(("n_cards", "message"), [(1, "more workers than GPUs"), (2, "NCCL is")])
def test_all_use_a_gpu_or_none_does(client, cards, n_cards, message, monkeypatch):
    monkeypatch.setattr(devices, "is_large_fit", lambda *sizes: True)
    nccl, _ = cards(BUSES[:n_cards])
    nccl.available = n_cards == 1
    with pytest.raises(gpuboost.DeviceError, match=message):
        train("cuda")
    with pytest.warns(RuntimeWarning, match=message):
        assert train("auto").device == "cpu"


def test_a_failure_aborts_the_others_and_saves_no_wrong_round(client, cards, tmp_path):
    def objective(margins, data):
        if SIGNAL[899] in data.get_label() and len(set(margins)) > 20 and not failed.exists():
            failed.touch()
            raise KeyError("the last worker fails")
        return margins - data.get_label(), np.ones(len(margins))

    (_, communicators), failed = cards(), tmp_path / "failed"
    params, data = SHORT | {"checkpoint": tmp_path}, gd.DaskDataset(split(X), SIGNAL)
    with pytest.raises(KeyError, match="the last worker fails"):
        gd.train(params | {"device": "cuda"}, data, obj=objective)
    assert all(communicator._is_aborted for communicator in communicators)
    (saved,) = map(gpuboost.load_model, tmp_path.glob("*.json"))
    assert np.array_equal(
        saved.predict(X), on_one_cpu(obj=objective).predict(X, iteration_range=(0, saved.n_rounds))
    )


def test_no_worker_waits_for_a_peer_that_cannot_join(client, cards):
    (nccl, _), released = cards(), threading.Event()
    working = nccl.NcclCommunicator

    def join(ndev, commId, rank):
        if rank:
            raise nccl.NcclError("NCCL_ERROR_SYSTEM_ERROR")
        released.wait()

    nccl.NcclCommunicator = join
    try:
        with pytest.raises(gpuboost.DeviceError, match=r"NCCL cannot start on cuda:1 .*SYSTEM"):
            train("cuda")
        nccl.NcclCommunicator = working
        assert train("cuda").fingerprint == on_one_cpu().fingerprint
    finally:
        released.set()


def test_a_job_beyond_a_workers_memory_limit_is_refused(client, monkeypatch):
    monkeypatch.setattr(client.cluster.workers[1].memory_manager, "memory_limit", 20_000)
    monkeypatch.setattr(client.cluster.workers[1].memory_manager, "memory_pause_fraction", False)
    with pytest.raises(MemoryError, match=r"needs about [\d,]+ bytes on a worker"):
        train("cpu")


def test_the_fake_has_the_signatures_of_cupy(simulate):
    """CuPy's binding cannot be imported without NCCL, but Cython's signatures are in its file."""
    (name, *_) = importlib.metadata.packages_distributions().get("cupy") or pytest.skip("no CuPy")
    files = importlib.metadata.files(name)
    (path,) = (file for file in files if re.search(r"cuda/libs/nccl\..*\.so$", str(file)))
    binary, (fake, _) = path.read_binary(), fake_nccl(simulate())

    def real(name):
        declared = re.search(rb"\0" + re.escape(name.encode()) + rb"\(([^)]*)\)", binary)[
            1
        ].decode()
        return [part.split()[-1] for part in declared.split(",") if part and "=" not in part]

    for name in ("allReduce", "abort"):
        own = inspect.signature(getattr(fake.NcclCommunicator, name)).parameters
        assert list(own) == real(f"NcclCommunicator.{name}")
    assert list(inspect.signature(fake.NcclCommunicator).parameters) == real("NcclCommunicator")
    assert real("get_unique_id") == []
    assert all(constant.encode() in binary for constant in [*CONSTANTS, "NcclError"])
