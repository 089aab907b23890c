import pytest

from gpuboost import GPUBoostRegressor

LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # its status pages need a port anyway
    "threads_per_worker": 1,
    "memory_limit": 0,
}


@pytest.fixture(scope="package")
def cluster():
    """Three one-thread worker processes on loopback."""
    distributed = pytest.importorskip("distributed")
    from tests.dask.tables import make_frame

    # The workers then find the compiled code on disk, rather than each compile it.
    GPUBoostRegressor(n_estimators=1).fit(*make_frame()[:2])
    with distributed.LocalCluster(n_workers=3, **LOOPBACK) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with cluster.get_client() as client:
        client.wait_for_workers(3, timeout=60)
        yield client
