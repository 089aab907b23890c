"""Assembles a stand-in for the ``cupy`` module, and counts what is asked of it."""

from collections.abc import Sequence
from types import ModuleType

from .arrays import Arrays
from .devices import Cards, Device
from .errors import CUDARuntimeError
from .kernels import Executor, RawModule
from .memory import DEVICE_TO_DEVICE, DEVICE_TO_HOST, HOST_ALLOC_DEFAULT, HOST_TO_DEVICE, Memory
from .streams import Event, Queues, Stream, get_elapsed_time

_HOST_CALLS = frozenset({"sync", "malloc", "copy", "memset"})


class Simulator:
    """A machine with simulated GPUs.

    Parameters
    ----------
    check_races
        Watch every access, to find races, uninitialised shared reads and host pointers, and to
        count bank conflicts. This is many times slower.
    counts_traffic
        Watch every access, to count atomics and bytes as ``native/traffic.cpp`` defines them.
    order
        The order in which blocks, warps and lanes run: 0 is forward, 1 is backward, and any larger
        number is the seed of a shuffle.
    multiprocessors, shared_bytes, memory_bytes
        The size of a card. `shared_bytes` is the most that a block can opt in to.
    bus_ids
        One PCI address for each card.

    Attributes
    ----------
    cupy
        The object to put in ``sys.modules["cupy"]``.
    log
        What the host has asked for, in order: a kernel's name, "sync", "malloc", "copy" or
        "memset". Clearing it resets `launches`, `synchronisations` and `allocations`.
    shared_access
        With `check_races`, a SharedAccess by kernel name, summed over the launches that have run.
    traffic
        With `counts_traffic`, each launch's kernel name and a Traffic for each allocation it used.
    """

    def __init__(
        self,
        check_races: bool = False,
        order: int = 2,
        multiprocessors: int = 2,
        shared_bytes: int = 227 * 1024,
        memory_bytes: int = 2**31,
        bus_ids: Sequence[str] = ("0000:3B:00.0",),
        counts_traffic: bool = False,
    ) -> None:
        self.log: list[str] = []
        queues = Queues(self.log)
        self._memory = Memory(queues, memory_bytes, lists_uploads=counts_traffic)
        executor = Executor(queues, check_races, counts_traffic, order, shared_bytes)
        cards = Cards(tuple(bus_ids), multiprocessors, shared_bytes, self._memory, queues)
        self.shared_access, self.traffic = executor.shared_access, executor.traffic
        arrays = Arrays(cards)
        self.cupy = _module(
            "cupy",
            cuda=_cuda_module(cards),
            RawModule=_bound(RawModule, _executor=executor),
            asarray=arrays.asarray,
            empty=arrays.empty,
            from_dlpack=arrays.from_dlpack,
        )

    @property
    def launches(self) -> list[str]:
        return [entry for entry in self.log if entry not in _HOST_CALLS]

    @property
    def synchronisations(self) -> int:
        return self.log.count("sync")

    @property
    def allocations(self) -> int:
        return self.log.count("malloc")

    @property
    def device_bytes(self) -> int:
        return self._memory.device_bytes

    @property
    def uploads(self) -> list[tuple[int, int]]:
        """With `counts_traffic`, the device address and the size of each copy from the host."""
        return self._memory.uploads

    @property
    def bytes_in_use(self) -> int:
        return self._memory.device_bytes + self._memory.pinned_bytes


def _cuda_module(cards: Cards) -> ModuleType:
    runtime = _module(
        "cupy.cuda.runtime",
        getDeviceCount=cards.getDeviceCount,
        malloc=cards.memory.malloc,
        free=cards.memory.free,
        hostAlloc=cards.memory.hostAlloc,
        freeHost=cards.memory.freeHost,
        memcpyAsync=cards.memory.memcpyAsync,
        memsetAsync=cards.memory.memsetAsync,
        memcpyHostToDevice=HOST_TO_DEVICE,
        memcpyDeviceToHost=DEVICE_TO_HOST,
        memcpyDeviceToDevice=DEVICE_TO_DEVICE,
        hostAllocDefault=HOST_ALLOC_DEFAULT,
        CUDARuntimeError=CUDARuntimeError,
    )
    return _module(
        "cupy.cuda",
        runtime=runtime,
        Device=_bound(Device, _cards=cards),
        Stream=_bound(Stream, _queues=cards.queues),
        Event=_bound(Event, _queues=cards.queues),
        get_current_stream=cards.queues.get_current_stream,
        get_elapsed_time=get_elapsed_time,
    )


def _module(name: str, **members: object) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(members)
    return module


def _bound(base: type, **state: object) -> type:
    """Tie a class to one simulator, leaving its constructor with CuPy's parameters alone."""
    return type(base.__name__, (base,), state)
