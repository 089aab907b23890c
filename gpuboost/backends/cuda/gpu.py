"""One GPU for the length of one job. This is all of CuPy that the back end uses.

Memory comes straight from the CUDA runtime rather than from CuPy's pool, which belongs to the
user's other code too and keeps what is freed.
"""

import contextlib
import ctypes
import importlib
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuboost.arrays import Array
from gpuboost.backends.cuda.launch import Launch
from gpuboost.backends.cuda.memory import Allocation, Buffer
from gpuboost.backends.cuda.source import OPTIONS, ROW_THREADS
from gpuboost.devices import Card, DeviceError

_ROW_BLOCKS = 8  # on a multiprocessor
_OPTING_IN = threading.Lock()


@contextlib.contextmanager
def open_gpu(card: Card) -> Iterator["Gpu"]:
    """Make `card` and a new stream current. All memory is returned at the end, come what may."""
    cupy = importlib.import_module("cupy")
    with contextlib.ExitStack() as stack:
        try:
            device = stack.enter_context(cupy.cuda.Device(card.ordinal))
            stream = stack.enter_context(cupy.cuda.Stream(non_blocking=True))
            gpu = Gpu(cupy, card, device, stream, stack)
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise DeviceError(f"CUDA cannot start on {card.name} ({error})") from error
        yield gpu
        stream.synchronize()


def _release(free: Callable[[int], None], address: int, failure: type[Exception]) -> None:
    with contextlib.suppress(failure):  # after a fault every call repeats it, burying the first
        free(address)


class Gpu:
    def __init__(
        self, cupy: Any, card: Card, device: Any, stream: Any, cleanup: contextlib.ExitStack
    ) -> None:
        self._cupy, self._runtime, self._stream = cupy, cupy.cuda.runtime, stream
        self._cleanup = cleanup
        self.card = card
        self._free_bytes: int = device.mem_info[0]
        self._used_bytes = 0
        attributes = device.attributes
        self.multiprocessors: int = attributes["MultiProcessorCount"]
        self.block_shared_bytes: int = attributes["MaxSharedMemoryPerBlockOptin"]
        self.multiprocessor_shared_bytes: int = attributes["MaxSharedMemoryPerMultiprocessor"]
        self._pending: list[tuple[Buffer, Array | None]] = []
        self._modules: dict[str, Any] = {}

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Make this job's card and stream current again, after another job has been opened."""
        with self._cupy.cuda.Device(self.card.ordinal), self._stream:
            yield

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

    def commit(self) -> None:
        """Allocate all that was declared, or say how much memory that would take."""
        pending, self._pending = [item for item in self._pending if item[0].size], []
        needed, free = self._used_bytes, self._free_bytes
        shortage = DeviceError(
            f"the job needs {needed:,} bytes of GPU memory, and {self.card.name} has {free:,} free"
        )
        if needed > free:
            raise shortage
        for buffer, array in pending:
            try:
                buffer.allocation.address = self._runtime.malloc(buffer.n_bytes)
            except self._runtime.CUDARuntimeError as error:
                raise shortage from error
            self._cleanup.callback(
                _release, self._runtime.free, buffer.address, self._runtime.CUDARuntimeError
            )
            if array is None:
                self.clear(buffer)
            else:
                self.upload(buffer, array)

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
