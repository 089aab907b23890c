"""One GPU for each worker, and NCCL between them."""

import contextlib
import importlib
import socket
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Any

import distributed

from gpuboost import devices
from gpuboost.collective import Collective
from gpuboost.dask.packing import SUM
from gpuboost.devices import DeviceError

if TYPE_CHECKING:
    from gpuboost.backends.cuda.memory import Buffer

_CALL_SECONDS = 2.0  # a call that takes longer is waiting for a peer
_JOIN_SECONDS = 0.1  # between looks at whether the fit has been stopped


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
        try:
            # A card that cannot start must fail before the gather, while no peer is inside NCCL.
            with self._cuda.Device(ordinal) as device:
                _ = device.mem_info
                own_id = nccl.get_unique_id() if collective.rank == 0 else None
        except (self._cuda.runtime.CUDARuntimeError, nccl.NcclError) as error:
            raise self._cannot_start(error) from error
        unique_id = collective.gather(own_id)[0]
        self._communicator = self._join(collective.size, unique_id, collective.rank)
        self._unaborted = [self._communicator]

    def _cannot_start(self, error: BaseException) -> DeviceError:
        return DeviceError(
            f"NCCL cannot start on cuda:{self.ordinal} of {socket.gethostname()} ({error}). "
            "With NCCL_DEBUG=WARN set, the workers' logs say why"
        )

    def _join(self, size: int, unique_id: Any, rank: int) -> Any:
        """NCCL waits for a lost peer for ever and cannot be interrupted, so a thread does that."""
        joined: Future[Any] = Future()

        def join() -> None:
            try:
                with self._cuda.Device(self.ordinal):
                    joined.set_result(self._nccl.NcclCommunicator(size, unique_id, rank))
            except Exception as error:
                joined.set_exception(error)

        threading.Thread(target=join, name="gpuboost-nccl", daemon=True).start()
        while not wait([joined], _JOIN_SECONDS).done:
            self._check()
        if error := joined.exception():
            raise self._cannot_start(error) from error
        return joined.result()

    def reduce(self, values: "Buffer", operation: int) -> None:
        """Queue a sum or a maximum in place, on the job's stream. The host does not wait."""
        nccl, stream = self._nccl, self._cuda.get_current_stream().ptr
        how = nccl.NCCL_SUM if operation == SUM else nccl.NCCL_MAX
        with self._calling:
            self._check()  # a fit is stopped before its communicator is aborted
            try:
                self._communicator.allReduce(
                    values.address, values.address, values.size, nccl.NCCL_INT64, how, stream
                )
            except nccl.NcclError:
                self._check()  # the reason for an abort says more than its effect
                raise

    def abort(self) -> None:
        """End the kernels that wait for peers, and free the communicator. Any thread may call."""
        is_between_calls = self._calling.acquire(timeout=_CALL_SECONDS)
        try:
            if self._unaborted:
                self._unaborted.pop().abort()
        finally:
            if is_between_calls:
                self._calling.release()
