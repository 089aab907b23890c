"""Whatever happens to one worker, the fit ends promptly everywhere."""

import pytest

pytest.importorskip("distributed")

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import distributed
import numpy as np

import gpuboost
from gpuboost import dask as gd
from gpuboost.dask import links
from tests.dask.tables import make_frame, split

X, SIGNAL, _ = make_frame()
ENDLESS = 10**6


def open_fits():
    return len(links._open)


def assert_idle(client):
    for _ in range(300):
        if not any(client.run(open_fits).values()) and not any(client.processing().values()):
            return
        time.sleep(0.1)
    pytest.fail("the workers are still busy")


def test_an_error_on_one_worker_reaches_the_caller(client):
    def objective(margins, data):
        if SIGNAL[899] in data.get_label() and np.ptp(margins):
            raise KeyError("only the last worker fails")
        return margins - data.get_label(), np.ones(len(margins))

    with pytest.raises(KeyError, match="only the last worker fails"):
        gd.train({}, gd.DaskDataset(split(X), SIGNAL), ENDLESS, obj=objective)
    assert_idle(client)


def test_an_error_in_a_partition_reaches_the_caller(client):
    broken = split(X).map_partitions(lambda part: 1 // 0, meta=X[:0])
    with pytest.raises(ZeroDivisionError):
        gd.train({}, gd.DaskDataset(broken, SIGNAL), 1)


def test_a_missing_gpu_is_an_error(client):
    if any(client.run(os.path.exists, "/dev/nvidiactl").values()):
        pytest.skip("the workers have a GPU")
    with pytest.raises(gpuboost.DeviceError, match="device='cuda' cannot be used: on "):
        gd.train({"device": "cuda"}, gd.DaskDataset(split(X), SIGNAL), 1)


def test_ctrl_c_stops_the_workers_and_keeps_the_rounds(client):
    own = os.getpid()
    press = [lambda info: info.round == 2 and os.kill(own, signal.SIGINT)]
    model = gd.DaskGPUBoostRegressor(n_estimators=ENDLESS, callbacks=press)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(gpuboost.TrainingInterrupted):
        model.fit(split(X), SIGNAL)
    signal.signal(signal.SIGINT, before)
    plain = gpuboost.GPUBoostRegressor(n_estimators=model.booster_.n_rounds).fit(X, SIGNAL)
    assert model.booster_.fingerprint == plain.booster_.fingerprint
    assert_idle(client)


def test_a_client_that_leaves_stops_the_workers(client, cluster):
    def leave(info):
        if info.round == 2:
            distributed.Event("training").set()

    with (
        distributed.Client(cluster, set_as_default=False) as other,
        ThreadPoolExecutor(1) as executor,
    ):
        data = gd.DaskDataset(split(X), SIGNAL)
        fit = executor.submit(gd.train, {}, data, ENDLESS, callbacks=[leave], client=other)
        assert distributed.Event("training", client).wait(60)
        other.close()
        assert fit.exception(60)
    assert_idle(client)


@pytest.mark.parametrize(("victim", "restarts"), [(0, True), (899, False)])
def test_a_killed_worker_is_an_error_and_the_call_resumes(
    client, cluster, tmp_path, victim, restarts
):
    """The worker that holds the row `victim` dies in round 5."""
    marker, rounds = tmp_path / "killed", tmp_path / "rounds"

    def objective(margins, data):
        if SIGNAL[victim] in data.get_label():
            with rounds.open("a") as file:
                file.write(".")
            if len(rounds.read_text()) == 6:
                marker.write_text(distributed.get_worker().address)
                os.kill(os.getpid(), signal.SIGKILL)
        return margins - data.get_label(), np.ones(len(margins))

    def forbid_restart(dask_worker):
        async def leave_dead():
            pass

        dask_worker.instantiate = leave_dead

    if not restarts:
        client.run(forbid_restart, nanny=True)
    params = {"checkpoint": tmp_path / "saved", "checkpoint_seconds": 0, "subsample": 0.8}
    data = gd.DaskDataset(split(X), SIGNAL)
    with pytest.raises(gd.WorkerLostError) as lost:
        gd.train(params, data, 8, obj=objective)
    assert marker.read_text() in str(lost.value)

    if restarts:
        client.wait_for_workers(3, timeout=60)
    resumed = gd.train(params, data, 8, obj=objective)
    assert len(rounds.read_text()) in (6 + 3, 6 + 4)  # round 4 may not have been written
    whole = gpuboost.train({"subsample": 0.8}, gpuboost.Dataset(X, SIGNAL), 8, obj=objective)
    assert resumed.fingerprint == whole.fingerprint
    assert_idle(client)
    if not restarts:
        (name,) = (k for k, v in cluster.workers.items() if v.worker_address == marker.read_text())
        cluster.sync(cluster.scale_down, [name])
        cluster.scale(3)
