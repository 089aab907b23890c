"""Back-end fixtures. Tests on a real GPU carry the `gpu` marker, so `pytest -m gpu` runs them."""

import functools
import sys

import pytest

from gpuboost.automatic import search, trial
from gpuboost.devices import DeviceError, find_card
from tests.fakes import FakeCard, fake_nvml
from tests.simulator import Simulator

REAL_GPU = pytest.param("gpu", marks=pytest.mark.gpu)


@functools.cache
def _why_no_gpu():
    try:
        find_card("cuda")
    except DeviceError as error:
        return str(error)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and _why_no_gpu():
        pytest.skip(f"no GPU: {_why_no_gpu()}")


@pytest.fixture
def simulate(monkeypatch):
    """A function that puts a simulated GPU behind `device="cuda"`, and returns the simulator."""

    def start(bus_ids=("0000:3B:00.0",), cards=None, **options):
        simulator = Simulator(bus_ids=bus_ids, **options)
        cards = cards or dict.fromkeys(bus_ids, FakeCard())
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setitem(sys.modules, "cupy", simulator.cupy)
        monkeypatch.setitem(sys.modules, "pynvml", fake_nvml(cards))
        return simulator

    return start


def _device(request, simulate):
    if request.param == "simulator":
        simulate()
    return "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(params=["cpu", "simulator", REAL_GPU])
def device(request, simulate):
    """The `device` parameter for each back end."""
    return _device(request, simulate)


@pytest.fixture(params=["simulator", REAL_GPU])
def cuda(request, simulate):
    """The `device` parameter for the CUDA back end, simulated and real."""
    return _device(request, simulate)


@pytest.fixture
def short_trials(monkeypatch):
    """The automatic defaults at five times their learning rate, for tests that fit many."""
    list_recipes = search.list_recipes

    def hurried(*args):
        recipes = list_recipes(*args)
        return [r.changed(learning_rate=5 * r.params["learning_rate"]) for r in recipes]

    monkeypatch.setattr(search, "list_recipes", hurried)
    monkeypatch.setattr(trial, "most_rounds", lambda rate: 30)
