import subprocess
import sys
from types import SimpleNamespace

import pynvml
import pytest

from gpuboost import DeviceError, devices
from tests.fakes import FakeCard, fake_nvml
from tests.tables import fit, make_table

X, Y = make_table("binary", 200, 3)


@pytest.fixture(autouse=True)
def _every_job_is_large(monkeypatch):
    for name in ("GPU_TRAINING_CELLS", "GPU_ROUND_CELLS", "GPU_PREDICTION_WALKS"):
        monkeypatch.setattr(devices, name, 0)


def no_driver(simulate, monkeypatch):
    def fail():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_DRIVER_NOT_LOADED)

    sys.modules["pynvml"].nvmlInit = fail


def no_nvml_library(simulate, monkeypatch):
    def fail():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    sys.modules["pynvml"].nvmlInit = fail


def no_nvml_package(simulate, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", None)


def no_card(simulate, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", fake_nvml({}))


def no_cupy(simulate, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)


def no_cupy_cache(simulate, monkeypatch):
    def import_module(name):
        if name == "cupy":
            raise PermissionError("'/.cupy'")
        return sys.modules[name]

    monkeypatch.setattr(devices, "importlib", SimpleNamespace(import_module=import_module))


def hidden(simulate, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def cuda_sees_nothing(simulate, monkeypatch):
    simulate(bus_ids=(), cards={"0000:01:00.0": FakeCard()})


def old_card(simulate, monkeypatch):
    simulate(cards={"0000:3B:00.0": FakeCard("GTX 1080", capability=(6, 1))})


def full_card(simulate, monkeypatch):
    simulate(memory_bytes=1000)


def no_nvrtc(simulate, monkeypatch):
    def fail(**_):
        raise RuntimeError("libnvrtc.so.13: cannot open shared object file")

    monkeypatch.setattr(sys.modules["cupy"], "RawModule", fail)


@pytest.mark.parametrize(
    ("fault", "message", "warns"),
    [
        (no_driver, "no NVIDIA driver answered.*Driver Not Loaded", False),
        (no_nvml_library, "no NVIDIA driver answered.*Library Not Found", False),
        (no_cupy_cache, "CUPY_CACHE_DIR", True),
        (no_card, "reports no GPU", False),
        (hidden, "CUDA_VISIBLE_DEVICES hides every GPU", False),
        (no_nvml_package, "pip install nvidia-ml-py", True),
        (no_cupy, "CuPy cannot be imported.*cuda13 extra", True),
        (cuda_sees_nothing, "CUDA cannot start", True),
        (old_card, r"GTX 1080 has compute capability 6\.1, and 7\.5", True),
        (full_card, r"needs [\d,]+ bytes of GPU memory.* 1,000 free", True),
        (no_nvrtc, "could not compile.*libnvrtc", True),
    ],
)
def test_an_unusable_gpu(fault, message, warns, simulate, monkeypatch):
    simulate()
    fault(simulate, monkeypatch)
    with pytest.raises(DeviceError, match=f"device='cuda' cannot be used: .*{message}"):
        fit("binary", X, Y, device="cuda")
    if warns:  # the machine may well have a GPU, so the user should hear why it is idle
        with pytest.warns(RuntimeWarning, match=f"using the CPU: .*{message}"):
            booster = fit("binary", X, Y, device="auto")
    else:
        booster = fit("binary", X, Y, device="auto")
    assert booster.device == "cpu"
    with pytest.raises(DeviceError, match=message):
        booster.predict(X, device="cuda")


def test_cards_are_matched_by_bus_id(simulate):
    """CUDA sees two of NVML's three cards, in another order."""
    cards = {
        "0000:01:00.0": FakeCard("hidden", 2**40),
        "0000:02:00.0": FakeCard("empty", 2**31),
        "0000:03:00.0": FakeCard("busy", 2**30),
    }
    simulate(bus_ids=("0000:03:00.0", "0000:02:00.0"), cards=cards)
    names = [devices.find_card(device).name for device in ("auto", "cuda", "cuda:1")]
    assert names == ["empty", "busy", "empty"]
    assert fit("binary", X, Y, device="auto").device == "cuda:1"
    with pytest.raises(DeviceError, match="numbered from 0 to 1"):
        fit("binary", X, Y, device="cuda:2")


def test_only_large_batches_are_predicted_on_the_gpu(simulate, monkeypatch):
    simulator = simulate()
    booster = fit("binary", X, Y, device="cuda")
    monkeypatch.setattr(devices, "GPU_PREDICTION_WALKS", 3 * len(X))
    booster.predict(X[1:])
    assert "predict_chunk" not in simulator.launches
    booster.predict(X)
    assert "predict_chunk" in simulator.launches


def test_a_small_job_imports_neither_cupy_nor_nvml():
    script = (
        "import sys; from tests.tables import *;"
        "X, y = make_table('binary', 5000, 10); fit('binary', X, y, device='auto').predict(X);"
        "print([name for name in sys.modules if name.split('.')[0] in ('cupy', 'pynvml')])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
