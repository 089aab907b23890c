"""`gpuboost doctor`: what is installed, what is missing, and whether all devices agree."""

import importlib
import platform
from importlib.metadata import distributions
from typing import NamedTuple

import numpy as np

import gpuboost
from gpuboost.cli.messages import counted, field
from gpuboost.devices import DeviceError, find_card
from gpuboost.threads import count_cores

_INSTALL = {
    12: 'pip install "cupy-cuda12x>=14" "cuda-toolkit[cudart,nvrtc]>=12.8,<13"',
    13: 'pip install "cupy-cuda13x>=14" "cuda-toolkit[cudart,nvrtc]==13.*"',
}


class Driver(NamedTuple):
    version: str
    cuda: int  # the newest that it supports, as 1000 * major + 10 * minor
    cards: list[str]


def run_doctor() -> bool:
    """Print the report. False if a GPU is there but cannot be used, or gives another model."""
    _show("gpuboost", f"{gpuboost.__version__} on Python {platform.python_version()}")
    _show("CPU", f"{platform.machine()}, {counted(count_cores(), 'core')}")
    driver, builds = _report_driver(), _cupy_builds()
    _show("CuPy", ", ".join(f"{name} {v}" for name, v in builds.items()) or "not installed")
    expected = _fingerprint("cpu")
    _show("cpu", f"trained, fingerprint {expected[:16]}")
    if driver is None or not driver.cards:
        _show("verdict", "gpuboost works, on the CPU alone")
        return True
    try:
        find_card("auto")
        n_cards = importlib.import_module("cupy").cuda.runtime.getDeviceCount()
        results = [_check_card(ordinal, expected) for ordinal in range(n_cards)]
    except DeviceError as error:
        _show("cuda", f"unusable: {error}")
        results = []
    if results and all(results):
        _show("verdict", "gpuboost works, and all devices give the same model")
        return True
    if cure := _cure(driver, builds):
        _show("to mend", cure)
    _show("verdict", "gpuboost works on the CPU, but not on every GPU")
    return False


def _show(name: str, text: str) -> None:
    print(field(name, text), flush=True)


def _report_driver() -> Driver | None:
    nvml = importlib.import_module("pynvml")
    try:
        nvml.nvmlInit()
        try:
            handles = map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount()))
            cards = [nvml.nvmlDeviceGetName(handle) for handle in handles]
            driver = Driver(
                nvml.nvmlSystemGetDriverVersion(), nvml.nvmlSystemGetCudaDriverVersion(), cards
            )
        finally:
            nvml.nvmlShutdown()
    except nvml.NVMLError as error:
        _show("driver", f"no NVIDIA driver answered ({error})")
        _show("GPU", "none found. If there is one, check nvidia-smi; a container needs --gpus all")
        return None
    cuda = f"{driver.cuda // 1000}.{driver.cuda % 1000 // 10}"
    _show("driver", f"{driver.version}, for CUDA up to {cuda}")
    _show("GPU", ", ".join(driver.cards) or "none found")
    return driver


def _cupy_builds() -> dict[str, str]:
    """Importing CuPy could fail, and would not show that two builds have overwritten each other."""
    installed = ((d.name or "", d.version) for d in distributions())
    return {name: version for name, version in installed if name.partition("-")[0] == "cupy"}


def _cure(driver: Driver, builds: dict[str, str]) -> str | None:
    major = min(driver.cuda // 1000, max(_INSTALL))
    if major not in _INSTALL:
        return f"update the NVIDIA driver to one for CUDA {min(_INSTALL)} or newer"
    suited = [version for version in _INSTALL if version <= major]
    fitting = [version for version in suited if list(builds) == [f"cupy-cuda{version}x"]]
    if fitting:
        nvrtc = {"nvidia-cuda-nvrtc", f"nvidia-cuda-nvrtc-cu{fitting[0]}"}
        has_nvrtc = any(d.name in nvrtc for d in distributions())
        is_recent = int(next(iter(builds.values())).partition(".")[0]) >= 14
        return None if has_nvrtc and is_recent else _INSTALL[fitting[0]]
    return (f"pip uninstall -y {' '.join(builds)} && " if builds else "") + _INSTALL[major]


def _check_card(ordinal: int, expected: str) -> bool:
    device = f"cuda:{ordinal}"
    try:
        card, found = find_card(device), _fingerprint(device)
    except Exception as error:  # a broken CUDA install fails in many ways, and each is a finding
        _show(device, f"unusable: {str(error).strip().partition(chr(10))[0]}")
        return False
    verdict = "the same as" if found == expected else "DIFFERENT from"
    about = f"{card.name}, {card.free_bytes / 2**30:.1f} GiB free"
    _show(device, f"trained, fingerprint {found[:16]}, {verdict} the CPU's ({about})")
    return found == expected


def _fingerprint(device: str) -> str:
    """Of a small model with missing values, on a table that is the same on every machine."""
    X = (np.arange(1, 2001).reshape(500, 4) ** 2 % 1009).astype(np.float64)
    label = X[:, 0] + X[:, 1] > 2 * X[:, 2]
    X[::7, 1] = np.nan
    params = {"objective": "binary:logistic", "max_depth": 4, "device": device, "progress": False}
    return gpuboost.train(params, gpuboost.Dataset(X, label), 5).fingerprint
