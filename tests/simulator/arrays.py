"""The little of ``cupy.ndarray`` that the package uses, on simulated device memory."""

import ctypes
import weakref
from types import SimpleNamespace

import numpy as np

from .devices import Cards
from .errors import CUDARuntimeError, KernelError

DLPACK_CUDA = 2


class Arrays:
    """The functions that make arrays. Public methods carry CuPy's names."""

    def __init__(self, cards: Cards) -> None:
        self._cards = cards

    def empty(self, shape, dtype=float, order="C"):
        dtype, memory = np.dtype(dtype), self._cards.memory
        n_bytes = max(int(np.prod(shape)) * dtype.itemsize, 1)
        try:
            block = (ctypes.c_ubyte * n_bytes).from_address(memory.malloc(n_bytes))
        except CUDARuntimeError as error:
            raise MemoryError(n_bytes) from error  # the base of CuPy's OutOfMemoryError
        weakref.finalize(block, memory.free, ctypes.addressof(block)).atexit = False
        return ndarray(np.ndarray(shape, dtype, block, order=order), self, self._current())

    def asarray(self, a, dtype=None, order=None, *, copy=None, blocking=False):
        """The copy waits in the current stream, so that a reader who does not wait gets poison."""
        values = np.array(a, dtype, order=order or "K")
        array = self.empty(values.shape, values.dtype, "F" if np.isfortran(values) else "C")
        stream = self._cards.queues.user_stream().ptr
        self._cards.queues.submit(stream, lambda: np.copyto(array._values, values))
        return array

    def from_dlpack(self, array, *, device=None, copy=None):
        if array.__dlpack_device__() != (DLPACK_CUDA, self._current()):
            raise KernelError("the array is not on the current device")
        return array.__dlpack__(stream=self._cards.queues.user_stream().ptr)

    def _current(self) -> int:
        return self._cards.queues.current.devices[-1]


def _operation(name):
    def operate(self, *arguments, **options):
        return self._compute(
            lambda values, *rest: getattr(values, name)(*rest, **options), *arguments
        )

    return operate


class ndarray:
    def __init__(self, values: np.ndarray, arrays: Arrays, ordinal: int) -> None:
        self._values, self._arrays, self._ordinal = values, arrays, ordinal

    shape = property(lambda self: self._values.shape)
    strides = property(lambda self: self._values.strides)
    dtype = property(lambda self: self._values.dtype)
    size = property(lambda self: self._values.size)
    data = property(lambda self: SimpleNamespace(ptr=self._values.ctypes.data))

    def __len__(self) -> int:
        return len(self._values)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self._ordinal

    def __dlpack__(self, *, stream=None):
        return self

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __getitem__(self, index):
        """Slices and numbers only, which give views."""
        view = self._values[index]
        assert view.base is not None
        return ndarray(view, self._arrays, self._ordinal)

    def reshape(self, *shape):
        return ndarray(self._values.reshape(*shape, copy=False), self._arrays, self._ordinal)

    def get(self, stream=None, order="C", out=None, blocking=True):
        self._wait("copy")
        return self._values.copy(order)

    def _wait(self, label: str) -> None:
        queues = self._arrays._cards.queues
        queues.submit(queues.user_stream(self._ordinal).ptr, lambda: None, label)
        queues.user_stream(self._ordinal).synchronize()

    def _compute(self, function, *arguments):
        if self._ordinal != self._arrays._current():
            raise KernelError("the array is not on the current device")
        if any(isinstance(argument, np.ndarray) for argument in arguments):
            raise TypeError("Unsupported type <class 'numpy.ndarray'>")
        self._wait("memset")
        plain = (getattr(argument, "_values", argument) for argument in arguments)
        return self._arrays.asarray(function(self._values, *plain))

    def __imul__(self, factor):
        """Waits in the current stream, so that a reader who does not wait gets the old values."""
        queues, values = self._arrays._cards.queues, self._values
        queues.submit(queues.user_stream().ptr, lambda: np.multiply(values, factor, out=values))
        return self

    def __array_function__(self, function, types, arguments, options):
        assert function is np.concatenate
        first, *rest = arguments[0]
        return first._compute(lambda *parts: function(parts, **options), *rest)

    __sub__, __rsub__, __mul__ = map(_operation, ("__sub__", "__rsub__", "__mul__"))
    __gt__, __add__ = map(_operation, ("__gt__", "__add__"))
    astype, argmax, take = map(_operation, ("astype", "argmax", "take"))
