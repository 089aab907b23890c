"""One GPU for the length of one job. This is all of CuPy that the back end uses.

Memory comes straight from the CUDA runtime rather than from CuPy's pool, which belongs to the
user's other code too and keeps what is freed.
"""

import contextlib
import ctypes
import importlib
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from gpuboost.arrays import Array
from gpuboost.backends.cuda.launch import Launch
from gpuboost.backends.cuda.memory import Allocation, Buffer
from gpuboost.backends.cuda.source import OPTIONS, ROW_THREADS
from gpuboost.devices import Card, DeviceError

T = TypeVar("T")

_ALIGNMENT = 256  # as of every CUDA allocation
_ROW_BLOCKS = 8  # on a multiprocessor
_OPTING_IN = threading.Lock()


@contextlib.contextmanager
def hold_gpu(card: Card) -> Iterator["Gpu"]:
    """A job with a new stream, for work inside `Gpu.current`. It frees its memory, come what may.

    The stream starts after all that the caller has queued on this card, which may write to arrays
    that the job reads.
    """
    cupy = importlib.import_module("cupy")
    with contextlib.ExitStack() as cleanup:
        try:
            with cupy.cuda.Device(card.ordinal) as device:
                stream = cupy.cuda.Stream(non_blocking=True)
                gpu = Gpu(cupy, card, device, stream, cleanup)
                callers_work = gpu.event()
                callers_work.record(cupy.cuda.get_current_stream())
                gpu.wait_for(callers_work)
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise DeviceError(f"CUDA cannot start on {card.name} ({error})") from error
        try:
            yield gpu
            stream.synchronize()
        finally:
            with gpu.card_current():
                cleanup.close()


@contextlib.contextmanager
def open_gpu(card: Card) -> Iterator["Gpu"]:
    """A job whose card and stream are current from its start to its end."""
    with hold_gpu(card) as gpu, gpu.current():
        yield gpu


def _release(free: Callable[[int], None], address: int, failure: type[Exception]) -> None:
    with contextlib.suppress(failure):  # after a fault every call repeats it, burying the first
        free(address)


class Gpu:
    def __init__(
        self, cupy: Any, card: Card, device: Any, stream: Any, cleanup: contextlib.ExitStack
    ) -> None:
        self._cupy, self._runtime, self._stream = cupy, cupy.cuda.runtime, stream
        self._cleanup = cleanup
        self._callers = contextlib.ExitStack()  # closing it restores the caller's card and stream
        self.card = card
        self._free_bytes: int = device.mem_info[0]
        self._used_bytes = 0
        attributes = device.attributes
        self.multiprocessors: int = attributes["MultiProcessorCount"]
        self.block_shared_bytes: int = attributes["MaxSharedMemoryPerBlockOptin"]
        self.multiprocessor_shared_bytes: int = attributes["MaxSharedMemoryPerMultiprocessor"]
        self._pending: list[tuple[Buffer, Array | None]] = []
        self._modules: dict[str, Any] = {}

    def card_current(self) -> Any:
        """A context that is enough for copies, which name their stream."""
        return self._cupy.cuda.Device(self.card.ordinal)

    def _enter(self) -> None:
        self._callers.enter_context(self.card_current())
        # The end of `with stream` would forget a stream that the caller has chosen with `use`.
        self._callers.callback(self._cupy.cuda.get_current_stream().use)
        self._stream.use()

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Make this job's card and stream current, and then the caller's again. Never nested."""
        with self._callers:
            self._enter()
            yield

    def as_caller(self, function: Callable[[], T]) -> T:
        """From inside `current`, run what may be a user's code on the caller's card and stream."""
        self._callers.close()
        try:
            return function()
        finally:
            self._enter()

    @property
    def spare_bytes(self) -> int:
        """The memory that is free beyond all that has been declared."""
        return self._free_bytes - self._used_bytes

    def _declare(self, size: int, dtype: np.dtype[Any], contents: Array | None) -> Buffer:
        buffer = Buffer(Allocation(size * dtype.itemsize), 0, dtype, size)
        self._pending.append((buffer, contents))
        self._used_bytes += buffer.n_bytes
        return buffer

    def zeros(self, size: int, dtype: DTypeLike) -> Buffer:
        """Declare a buffer. It exists after the next `commit`."""
        return self._declare(size, np.dtype(dtype), None)

    def constant(self, array: Array) -> Buffer:
        """Declare a buffer that starts as a copy of `array`."""
        return self._declare(array.size, array.dtype, array)

    def commit(self, *, packed: bool = False) -> None:
        """Allocate all that was declared, or say how much memory that would take.

        `packed` constants share one allocation, which is quicker for a short job.
        """
        pending, self._pending = [item for item in self._pending if item[0].size], []
        if self._used_bytes > self._free_bytes:
            raise self._shortage()
        if packed:
            self._allocate([buffer for buffer, array in pending if array is not None])
        sources = []  # which must live until the wait
        for buffer, array in pending:
            if not buffer.address:
                self._allocate([buffer])
            if array is None:
                self.clear(buffer)
            else:
                sources.append(np.ascontiguousarray(array))
                self.start_upload(buffer, sources[-1])
        if sources:
            self._stream.synchronize()

    def _shortage(self) -> DeviceError:
        return DeviceError(
            f"the job needs {self._used_bytes:,} bytes of GPU memory, "
            f"and {self.card.name} has {self._free_bytes:,} free"
        )

    def _allocate(self, buffers: list[Buffer]) -> None:
        """One block for all. An unwritten gap follows each, in which checkers see a stray read."""
        if not buffers:
            return
        spans = ((buffer.n_bytes // _ALIGNMENT + 2) * _ALIGNMENT for buffer in buffers[:-1])
        offsets, runtime = [0, *itertools.accumulate(spans)], self._runtime
        try:
            address = runtime.malloc(offsets[-1] + buffers[-1].n_bytes)
        except runtime.CUDARuntimeError as error:
            raise self._shortage() from error
        self._cleanup.callback(_release, runtime.free, address, runtime.CUDARuntimeError)
        for buffer, offset in zip(buffers, offsets, strict=True):
            buffer.allocation.address = address + offset

    def pinned(self, n_bytes: int) -> Array:
        """Page-locked host bytes, which upload while the host goes on.

        The array owns them, since a thread or a traceback may hold it after the job has failed.
        """
        runtime = self._runtime
        try:
            address = runtime.hostAlloc(n_bytes, runtime.hostAllocDefault)
        except runtime.CUDARuntimeError as error:
            raise DeviceError(f"{n_bytes:,} bytes of host memory cannot be pinned") from error
        memory = (ctypes.c_ubyte * n_bytes).from_address(address)
        weakref.finalize(memory, _release, runtime.freeHost, address, runtime.CUDARuntimeError)
        return np.asarray(memory)

    def event(self) -> Any:
        """A marker to `record()` in the stream and later `synchronize()` with."""
        return self._cupy.cuda.Event(disable_timing=True)

    def second_stream(self) -> Any:
        """For uploads that run beside the kernels. Order it with `wait_event` and `wait_for`."""
        return self._cupy.cuda.Stream(non_blocking=True)

    def wait_for(self, event: Any) -> None:
        """Hold back what is queued from now on until `event`. The host does not wait."""
        self._stream.wait_event(event)

    def clear(self, buffer: Buffer) -> None:
        self._runtime.memsetAsync(buffer.address, 0, buffer.n_bytes, self._stream.ptr)

    def _copy(self, target: int, source: int, n_bytes: int, kind: int, stream: Any = None) -> None:
        self._runtime.memcpyAsync(target, source, n_bytes, kind, (stream or self._stream).ptr)

    def upload(self, buffer: Buffer, array: Array) -> None:
        """Copy `array` to the start of `buffer`, and wait."""
        array = np.ascontiguousarray(array, buffer.dtype)
        self.start_upload(buffer, array)
        self._stream.synchronize()

    def start_upload(self, buffer: Buffer, array: Array, stream: Any = None) -> None:
        """Queue the copy of a contiguous array, which must not change until it is done."""
        part, kind = buffer.part(0, array.size), self._runtime.memcpyHostToDevice
        self._copy(part.address, array.ctypes.data, part.n_bytes, kind, stream)

    def start_download(self, array: Array, buffer: Buffer) -> None:
        """Queue the copy of `buffer` to the start of a contiguous array that can hold it."""
        kind = self._runtime.memcpyDeviceToHost
        self._copy(array.ctypes.data, buffer.address, buffer.n_bytes, kind)

    def download(self, buffer: Buffer) -> Array:
        """Wait for the stream and return a copy of `buffer`."""
        array = np.empty(buffer.size, buffer.dtype)
        self.start_download(array, buffer)
        self._stream.synchronize()
        return array

    def copy(self, target: Buffer, source: Buffer) -> None:
        part = target.part(0, source.size, source.dtype)
        self._copy(part.address, source.address, part.n_bytes, self._runtime.memcpyDeviceToDevice)

    def row_blocks(self, n_rows: int) -> int:
        """The grid for a kernel whose threads stride over rows."""
        return max(1, min(-(-n_rows // ROW_THREADS), self.multiprocessors * _ROW_BLOCKS))

    def bind(
        self,
        source: str,
        name: str,
        grid: tuple[int, ...],
        threads: int,
        shared_bytes: int = 0,
        /,
        **arguments: Any,
    ) -> Launch:
        """Compile the kernel `name` of `source`, if need be, and give it its arguments."""
        try:
            if source not in self._modules:
                self._modules[source] = self._cupy.RawModule(code=source, options=OPTIONS)
            kernel = self._modules[source].get_function(name)
        except Exception as error:  # CuPy, NVRTC's loader and the driver each have their own types
            raise DeviceError(
                f"CuPy could not compile the kernels ({error}). Installing gpuboost with its "
                "cuda12 or cuda13 extra brings NVRTC and the headers that CuPy needs"
            ) from error
        # Other threads' jobs share the kernel, and may be about to launch it with more.
        if shared_bytes and shared_bytes > kernel.max_dynamic_shared_size_bytes:
            with _OPTING_IN:
                granted = kernel.max_dynamic_shared_size_bytes
                kernel.max_dynamic_shared_size_bytes = max(shared_bytes, granted)
        return Launch(kernel, source, name, grid, threads, shared_bytes, arguments)
