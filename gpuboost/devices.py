"""Choosing between the CPU and a GPU, and saying why a GPU cannot be used."""

import importlib
import os
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple, TypeVar

T = TypeVar("T")

# The sizes from which device="auto" looks for a GPU. Below them a CPU takes about as long as
# starting CUDA does (a second or so), or a round is too short to cover its kernel launches.
GPU_TRAINING_CELLS = 2_000_000_000  # rows x features x trees
GPU_ROUND_CELLS = 1_000_000  # rows x features x outputs
GPU_PREDICTION_WALKS = 500_000_000  # rows x trees

MIN_CAPABILITY = (7, 5)


class DeviceError(RuntimeError):
    """A GPU was asked for and cannot be used."""


class NoGpuError(DeviceError):
    """This process has no GPU at all, so that the CPU is no surprise."""


class Card(NamedTuple):
    ordinal: int  # CUDA's number, which honours CUDA_VISIBLE_DEVICES
    name: str
    capability: tuple[int, int]
    free_bytes: int


def is_large_fit(cells_per_round: int, n_rounds: int) -> bool:
    return cells_per_round >= GPU_ROUND_CELLS and cells_per_round * n_rounds >= GPU_TRAINING_CELLS


def is_large_prediction(n_rows: int, n_trees: int) -> bool:
    return n_rows * n_trees >= GPU_PREDICTION_WALKS


def run_on_device(
    device: str,
    is_large: bool,
    on_cpu: Callable[[], T],
    on_gpu: Callable[[Card], T],
    home: Card | None = None,
) -> T:
    """Run a job where `device` says. Under "auto", an unusable GPU leaves it to the CPU.

    A table that lies on the card `home` is used there, whatever its size, unless another is named.
    """
    if device == "cpu" or (device == "auto" and not is_large and home is None):
        return on_cpu()
    try:
        is_home = home is not None and device in ("auto", "cuda", f"cuda:{home.ordinal}")
        return on_gpu(home if home and is_home else find_card(device))
    except DeviceError as error:
        if device != "auto":
            raise DeviceError(f"device={device!r} cannot be used: {error}") from error
        if not isinstance(error, NoGpuError):
            warnings.warn(f"gpuboost is using the CPU: {error}", RuntimeWarning, stacklevel=3)
    return on_cpu()


def find_card(device: str) -> Card:
    """The card that `device` names: the first for "cuda", the emptiest for "auto"."""
    cards = visible_cards()
    if device == "auto":
        card = max(cards, key=lambda card: (card.capability >= MIN_CAPABILITY, card.free_bytes))
    elif (ordinal := int(device.partition(":")[2] or 0)) < len(cards):
        card = cards[ordinal]
    else:
        raise DeviceError(f"the visible GPUs are numbered from 0 to {len(cards) - 1}")
    if card.capability < MIN_CAPABILITY:
        found, needed = (".".join(map(str, pair)) for pair in (card.capability, MIN_CAPABILITY))
        raise DeviceError(f"{card.name} has compute capability {found}, and {needed} is needed")
    return card


def visible_cards() -> list[Card]:
    if os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1"):
        raise NoGpuError("CUDA_VISIBLE_DEVICES hides every GPU")
    try:
        nvml = importlib.import_module("pynvml")
    except ImportError as error:
        raise DeviceError("NVML's bindings are missing: pip install nvidia-ml-py") from error
    try:
        nvml.nvmlInit()
    except nvml.NVMLError as error:
        raise NoGpuError(
            f"no NVIDIA driver answered ({error}). Check that nvidia-smi works; "
            "a container needs --gpus"
        ) from error
    try:
        if nvml.nvmlDeviceGetCount() == 0:
            raise NoGpuError("the NVIDIA driver reports no GPU")
        return _match_cards(nvml, _import_cupy(nvml.nvmlSystemGetCudaDriverVersion()))
    except nvml.NVMLError as error:
        raise DeviceError(f"NVML failed ({error})") from error
    finally:
        nvml.nvmlShutdown()


def _import_cupy(driver_version: int) -> ModuleType:
    try:
        return importlib.import_module("cupy")
    except ImportError as error:
        extra = "cuda13" if driver_version >= 13000 else "cuda12"
        raise DeviceError(
            f"CuPy cannot be imported ({error}). Install gpuboost with its {extra} extra"
        ) from error
    except OSError as error:
        raise DeviceError(
            f"CuPy cannot start ({error}). Set CUPY_CACHE_DIR to a folder that can be written"
        ) from error


def _match_cards(nvml: ModuleType, cupy: ModuleType) -> list[Card]:
    """NVML ignores CUDA_VISIBLE_DEVICES and numbers cards differently, so match by PCI bus id."""
    cards = []
    try:
        for ordinal in range(cupy.cuda.runtime.getDeviceCount()):
            device = cupy.cuda.Device(ordinal)
            handle = nvml.nvmlDeviceGetHandleByPciBusId(device.pci_bus_id)
            try:
                free_bytes = nvml.nvmlDeviceGetMemoryInfo(handle).free
            except nvml.NVMLError:  # MIG slices and unified memory; asking CUDA costs a context
                free_bytes = device.mem_info[0]
            capability = tuple(nvml.nvmlDeviceGetCudaComputeCapability(handle))
            cards.append(Card(ordinal, nvml.nvmlDeviceGetName(handle), capability, free_bytes))
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise DeviceError(
            f"CUDA cannot start ({error}). Check CUDA_VISIBLE_DEVICES, and that the driver "
            "supports CuPy's version of CUDA"
        ) from error
    return cards
