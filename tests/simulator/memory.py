"""Device and pinned memory, and the copies between them. Public methods carry CuPy's names."""

import ctypes
import mmap
import operator
import weakref

from .errors import OUT_OF_MEMORY, CUDARuntimeError, KernelError
from .runtime import POISON, runtime
from .streams import Queues

HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE = 1, 2, 3
HOST_ALLOC_DEFAULT = 0

Allocations = dict[int, int]  # sizes by address

# Pinned memory gives its pages back when freed but stays mapped. Otherwise pytest would crash on
# printing an array that views it.
_pinned_mappings: dict[int, mmap.mmap] = {}

# What collected simulators left allocated. It is released later, because finalisers in the same
# garbage may still free some of it.
_abandoned: list[tuple[Allocations, Allocations]] = []


class Memory:
    def __init__(self, queues: Queues, capacity: int, lists_uploads: bool) -> None:
        _release_abandoned()
        self.capacity = capacity
        self.uploads: list[tuple[int, int]] = []
        self._queues, self._lists_uploads = queues, lists_uploads
        self._device: Allocations = {}
        self._pinned: Allocations = {}
        self._freed_pinned: Allocations = {}
        weakref.finalize(self, _abandoned.append, (self._device, self._pinned))

    @property
    def device_bytes(self) -> int:
        return sum(self._device.values())

    @property
    def pinned_bytes(self) -> int:
        return sum(self._pinned.values())

    def malloc(self, size: int) -> int:
        size = _unsigned(size)
        with self._queues.lock:
            self._queues.log.append("malloc")
            if size == 0:
                return 0
            fits = self.device_bytes + size <= self.capacity
            address = runtime().simt_malloc(size) if fits else None
            if address is None:
                raise CUDARuntimeError(OUT_OF_MEMORY)
            self._device[address] = size
            return address

    def hostAlloc(self, size: int, flags: int) -> int:
        size = _unsigned(size)
        if flags != HOST_ALLOC_DEFAULT:
            raise KernelError("hostAlloc takes only hostAllocDefault")
        with self._queues.lock:
            self._queues.log.append("malloc")
            if size == 0:
                return 0
            mapping = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
            address = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
            ctypes.memset(address, POISON, size)
            _pinned_mappings[address] = mapping
            self._pinned[address] = size
            return address

    def free(self, ptr: int) -> None:
        if address := _unsigned(ptr):
            self._queues.when_idle(lambda: self._free_device(address))

    def freeHost(self, ptr: int) -> None:
        if address := _unsigned(ptr):
            self._queues.when_idle(lambda: self._free_pinned(address))

    def memsetAsync(self, ptr: int, value: int, size: int, stream: int) -> None:
        ptr, value, size = _unsigned(ptr), operator.index(value), _unsigned(size)
        self._require_device(ptr, size)
        self._queues.submit(stream, lambda: ctypes.memset(ptr, value, size), "memset")

    def memcpyAsync(self, dst: int, src: int, size: int, kind: int, stream: int) -> None:
        dst, src, size = _unsigned(dst), _unsigned(src), _unsigned(size)
        source: int | bytes = src
        waits = False
        if kind == HOST_TO_DEVICE:
            self._require_device(dst, size)
            if self._lists_uploads:
                self.uploads.append((dst, size))
            if self._is_pageable(src, size):
                source = bytes((ctypes.c_char * size).from_address(src))
        elif kind == DEVICE_TO_HOST:
            self._require_device(src, size)
            waits = self._is_pageable(dst, size)
        elif kind == DEVICE_TO_DEVICE:
            self._require_device(dst, size)
            self._require_device(src, size)
            if abs(dst - src) < size:
                raise KernelError("the two sides of a copy overlap")
        else:
            raise KernelError(f"unknown kind of copy: {kind!r}")
        self._queues.submit(stream, lambda: ctypes.memmove(dst, source, size), "copy")
        if waits:
            self._queues.synchronise(stream)

    def _free_device(self, address: int) -> None:
        if address not in self._device:
            raise KernelError(f"free of {address:#x}, which is not a live device allocation")
        size = self._device.pop(address)
        if not runtime().simt_free(address):
            raise KernelError(f"out-of-bounds write before an allocation of {size} bytes")

    def _free_pinned(self, address: int) -> None:
        if address not in self._pinned:
            raise KernelError(f"freeHost of {address:#x}, which is not a live pinned allocation")
        self._freed_pinned[address] = self._pinned.pop(address)
        _pinned_mappings[address].madvise(mmap.MADV_DONTNEED)

    def _require_device(self, address: int, size: int) -> None:
        if size and not _lies_in(self._device, address, size):
            raise KernelError(f"{address:#x} is not in a live device allocation")

    def _is_pageable(self, address: int, size: int) -> bool:
        """Check the host side of a copy, and tell whether it is ordinary memory."""
        if size == 0 or _lies_in(self._pinned, address, size):
            return False
        if address == 0 or runtime().simt_is_device_address(address):
            raise KernelError(f"{address:#x} is not host memory")
        if _lies_in(self._freed_pinned, address, size):
            raise KernelError(f"{address:#x} is in pinned memory that was freed")
        return True


def _unsigned(value: int) -> int:
    value = operator.index(value)
    if value < 0:
        raise OverflowError(f"a size or an address cannot be negative: {value}")
    return value


def _lies_in(allocations: Allocations, address: int, size: int) -> bool:
    """Tell whether the bytes start in an allocation, and raise if they run past its end."""
    # A copy, because another thread or a finaliser may free memory during the loop.
    for start, length in allocations.copy().items():
        if start <= address < start + length:
            if address + size > start + length:
                raise KernelError(
                    f"out-of-bounds: {size} bytes at offset {address - start} "
                    f"of an allocation of {length} bytes"
                )
            return True
    return False


def _release_abandoned() -> None:
    while _abandoned:
        device, pinned = _abandoned.pop()
        for address in device:
            runtime().simt_free(address)
        for address in pinned:
            _pinned_mappings[address].madvise(mmap.MADV_DONTNEED)
