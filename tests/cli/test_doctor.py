import re
import sys
from types import SimpleNamespace

import pynvml
import pytest

from gpuboost.cli import doctor
from tests.fakes import FakeCard


@pytest.fixture
def machine(simulate, monkeypatch):
    def build(*cards, cuda=13000, installed=("cupy-cuda13x", "nvidia-cuda-nvrtc")):
        by_bus = {f"0000:0{number}:00.0": card for number, card in enumerate(cards)}
        simulate(tuple(by_bus), by_bus)
        nvml = sys.modules["pynvml"]
        nvml.nvmlDeviceGetHandleByIndex = cards.__getitem__
        nvml.nvmlSystemGetDriverVersion = lambda: "580.1"
        nvml.nvmlSystemGetCudaDriverVersion = lambda: cuda
        found = [SimpleNamespace(name=name, version="14.0") for name in installed]
        monkeypatch.setattr(doctor, "distributions", lambda: found)
        return nvml

    return build


def test_without_a_driver_the_cpu_is_enough(shell, machine):
    def fail():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    machine(FakeCard()).nvmlInit = fail
    report = shell("doctor").out
    assert "a container needs --gpus" in report
    assert "on the CPU alone" in report


def test_each_card_is_compared_with_the_cpu(shell, machine):
    machine(FakeCard("First"), FakeCard("Second"))
    report = shell("doctor").out
    fingerprints = re.findall(r"fingerprint (\w+)", report)
    assert fingerprints == fingerprints[:1] * 3
    assert "580.1, for CUDA up to 13.0" in report
    assert "First, Second" in report


def test_a_card_that_disagrees_or_is_too_old_fails(shell, machine, monkeypatch):
    machine(FakeCard(), FakeCard(capability=(6, 1)))
    monkeypatch.setattr(doctor, "_fingerprint", lambda device: device)
    report = shell("doctor", status=1).out
    assert re.search("cuda:0 .*DIFFERENT", report)
    assert re.search("cuda:1 .*compute capability 6.1", report)


@pytest.mark.parametrize(
    ("cuda", "installed", "cure"),
    [
        (13010, (), 'pip install "cupy-cuda13x'),
        (12040, (), 'pip install "cupy-cuda12x'),
        (12040, ("cupy-cuda13x",), 'pip uninstall -y cupy-cuda13x && pip install "cupy-cuda12x'),
        (13000, ("cupy-cuda12x",), "nvrtc]>=12.8,<13"),
        (11080, (), "update the NVIDIA driver"),
    ],
)
def test_the_missing_install_command_is_named(shell, machine, monkeypatch, cuda, installed, cure):
    machine(FakeCard(), cuda=cuda, installed=installed)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert cure in shell("doctor", status=1).out
