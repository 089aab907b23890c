"""One GPU for each worker, and NCCL between them."""

import contextlib
import importlib
import socket
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import distributed

from gpuboost import devices
from gpuboost.backends.cuda.memory import Buffer
from gpuboost.collective import Collective
from gpuboost.dask.packing import SUM
from gpuboost.devices import DeviceError

_CALL_SECONDS = 2.0  # a call that takes longer is waiting for a peer


def share_out(device: str, is_large: bool, collective: Collective) -> int | None:
    """The number of this worker's own GPU, or None if all workers use their CPUs."""
    if device == "cpu" or (device == "auto" and not any(collective.gather(is_large))):
        return None
    cards, problem = {}, None
    try:
        cards = _usable_cards(device)
    except DeviceError as error:
        problem = error
    offers = collective.gather((socket.gethostname(), cards, problem))
    try:
        return _deal(offers)[collective.rank]
    except DeviceError as error:
        if device != "auto":
            raise DeviceError(f"device={device!r} cannot be used: {error}") from error
        is_expected = all(isinstance(problem, devices.NoGpuError) for *_, problem in offers)
        if collective.rank == 0 and not is_expected:
            distributed.warn(f"gpuboost is using the CPU: {error}", RuntimeWarning)
    return None


def _usable_cards(device: str) -> dict[str, int]:
    """Ordinals by PCI bus id, which is the same in every process of a host."""
    first = devices.find_card(device)
    cuda = importlib.import_module("cupy").cuda
    with warnings.catch_warnings(action="ignore"):  # CuPy's own advice, which the error repeats
        if not importlib.import_module("cupy.cuda.nccl").available:
            raise DeviceError("NCCL is missing: pip install nvidia-nccl-cu13, or nvidia-nccl-cu12")
    cards = [first] if ":" in device else devices.visible_cards()
    usable = (card.ordinal for card in cards if card.capability >= devices.MIN_CAPABILITY)
    return {cuda.Device(ordinal).pci_bus_id: ordinal for ordinal in usable}


def _deal(offers: list[tuple[str, dict[str, int], DeviceError | None]]) -> list[int]:
    """Each worker takes the first card that it sees and that is still free."""
    taken: dict[tuple[str, str], int] = {}
    for host, cards, problem in offers:
        if problem is not None:
            raise DeviceError(f"on {host}, {problem}")
        if not (free := [bus for bus in cards if (host, bus) not in taken]):
            raise DeviceError(f"{host} has more workers than GPUs; start one worker for each GPU")
        taken[host, free[0]] = cards[free[0]]
    return list(taken.values())


@contextlib.contextmanager
def open_nccl(ordinal: int, collective: Collective, check: Callable[[], None]) -> Iterator["Nccl"]:
    """Fits take turns, since two communicators that are busy on the same GPUs can deadlock."""
    with distributed.Lock("gpuboost-gpus") if collective.rank == 0 else contextlib.nullcontext():
        nccl = Nccl(ordinal, collective, check)
        try:
            yield nccl
            collective.confirm()  # every worker has its last sum
        finally:
            nccl.abort()  # unlike `destroy`, this waits for no peer


class Nccl:
    """This is all of NCCL that gpuboost uses. `check` raises once the fit has been stopped."""

    def __init__(self, ordinal: int, collective: Collective, check: Callable[[], None]) -> None:
        self.ordinal, self._check = ordinal, check
        self._cuda = importlib.import_module("cupy").cuda
        self._nccl = nccl = importlib.import_module("cupy.cuda.nccl")
        self._calling = threading.Lock()
        unique_id = collective.gather(nccl.get_unique_id() if collective.rank == 0 else None)[0]
        with self._cuda.Device(ordinal):
            self._communicator: Any = nccl.NcclCommunicator(
                collective.size, unique_id, collective.rank
            )
        self._unaborted = [self._communicator]

    def reduce(self, values: Buffer, operation: int) -> None:
        """Queue a sum or a maximum in place, on the job's stream. The host does not wait."""
        nccl, stream = self._nccl, self._cuda.get_current_stream().ptr
        how = nccl.NCCL_SUM if operation == SUM else nccl.NCCL_MAX
        with self._calling:
            self._check()  # a fit is stopped before its communicator is aborted
            self._communicator.allReduce(
                values.address, values.address, values.size, nccl.NCCL_INT64, how, stream
            )

    def abort(self) -> None:
        """End the kernels that wait for peers, and free the communicator. Any thread may call."""
        is_between_calls = self._calling.acquire(timeout=_CALL_SECONDS)
        try:
            if self._unaborted:
                self._unaborted.pop().abort()
        finally:
            if is_between_calls:
                self._calling.release()
