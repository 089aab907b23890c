"""Typed views of device memory."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


@dataclasses.dataclass
class Allocation:
    n_bytes: int
    address: int = 0  # until it is committed, and for ever if it is empty


@dataclasses.dataclass(frozen=True)
class Buffer:
    """`size` elements of `dtype`, one after the other."""

    allocation: Allocation
    offset: int
    dtype: np.dtype[Any]
    size: int

    @property
    def address(self) -> int:
        return self.allocation.address + self.offset

    @property
    def n_bytes(self) -> int:
        return self.size * self.dtype.itemsize

    def part(self, first: int, size: int, dtype: DTypeLike | None = None) -> "Buffer":
        """The `size` elements of `dtype` that start at this buffer's element `first`."""
        offset = self.offset + first * self.dtype.itemsize
        part = Buffer(
            self.allocation, offset, np.dtype(self.dtype if dtype is None else dtype), size
        )
        if not self.offset <= offset <= offset + part.n_bytes <= self.offset + self.n_bytes:
            raise IndexError(f"{size} elements from {first} on are not in a buffer of {self.size}")
        return part


def foreign(address: int, size: int, dtype: DTypeLike) -> Buffer:
    """Device memory that someone else owns."""
    return Buffer(Allocation(size * np.dtype(dtype).itemsize, address), 0, np.dtype(dtype), size)


def absent(dtype: DTypeLike) -> Buffer:
    """An empty buffer, which a kernel gets as a null pointer."""
    return Buffer(Allocation(0), 0, np.dtype(dtype), 0)
