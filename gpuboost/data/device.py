"""Arrays that are already on a GPU, from any library that speaks DLPack."""

import contextlib
import importlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from gpuboost.arrays import Array, read_only
from gpuboost.data.chunks import ChunkedTable
from gpuboost.devices import Card, DeviceError
from gpuboost.threads import Pool

MANTISSA_BITS = {"bfloat16": 7, "float16": 10, "float32": 23, "float64": 52}

_DLPACK_CUDA = (2, 13)  # device memory and managed memory
_NO_CARD = contextlib.nullcontext()


def is_on_gpu(obj: Any) -> bool:
    if type(obj) is np.ndarray:  # the usual case, which one row's prediction should not wait for
        return False
    try:
        return type(obj).__dlpack_device__(obj)[0] in _DLPACK_CUDA
    except (AttributeError, BufferError, TypeError, ValueError):  # Arrow's strings, for one
        return False


def _cupy() -> Any:
    try:
        return importlib.import_module("cupy")
    except ImportError as error:
        raise DeviceError(
            f"an array on a GPU needs CuPy, which cannot be imported ({error}). "
            "Install gpuboost with its cuda12 or cuda13 extra"
        ) from error


def _ordinal(obj: Any) -> int:
    return int(obj.__dlpack_device__()[1])


def card_of(obj: Any) -> contextlib.AbstractContextManager[Any]:
    """The context in which an array's own methods work: its card, if it is on one."""
    return _cupy().cuda.Device(_ordinal(obj)) if is_on_gpu(obj) else _NO_CARD


def _finished(make: Callable[[Any], Any], ordinal: int) -> Any:
    """The CuPy array `make(cupy)`, ready for any stream. CuPy readies it for the current one."""
    cupy = _cupy()
    with cupy.cuda.Device(ordinal):
        array = make(cupy)
        cupy.cuda.get_current_stream().synchronize()
    return array


def _result(make: Callable[[Any], Any], shape: tuple[int, ...], dtype: Any, card: Card) -> Any:
    try:
        return _finished(make, card.ordinal)
    except MemoryError as error:
        n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        raise DeviceError(
            f"a result of shape {shape} needs {n_bytes:,} bytes of GPU memory. "
            "Pass fewer rows at a time"
        ) from error


def to_host(obj: Any) -> Any:
    """A NumPy copy of an array on a GPU. Anything else is returned as it is."""
    if not is_on_gpu(obj):
        return obj
    with card_of(obj):
        values = _cupy().from_dlpack(obj).get()
    return values.astype(np.float32) if values.dtype.name == "bfloat16" else values


def home_of(features: Any) -> Card | None:
    """The card that holds these features, if one does."""
    return features.card if isinstance(features, DeviceArray) else None


def beside(features: Any, result: Any) -> Any:
    """`result` where `features` are: a CuPy array on their card, if they are on one."""
    home = home_of(features)
    if home is None or not isinstance(result, np.ndarray):
        return result
    return _result(lambda cupy: cupy.asarray(result), result.shape, result.dtype, home)


def pick(values: Array, indices: Any) -> Any:
    """`values[indices]`, on the GPU if the indices are there and the values are numbers."""
    if not is_on_gpu(indices):
        return values.take(indices)
    if values.dtype.kind not in "biuf":
        return values.take(to_host(indices))
    with card_of(indices):
        return _cupy().asarray(values).take(indices)


class DeviceArray(ChunkedTable):
    """A two-dimensional array on a GPU, read as float32 if that is exact and else as float64.

    It is never copied whole or changed. A choice of rows, another `dtype` and columns that are
    replaced by host arrays are all applied as a chunk is read.
    """

    def __init__(self, obj: Any) -> None:
        self._array = array = _finished(lambda cupy: cupy.from_dlpack(obj), _ordinal(obj))
        self.stored_type: np.dtype[Any] = array.dtype
        if array.dtype.kind not in "biu" and array.dtype.name not in MANTISSA_BITS:
            raise ValueError(f"X must be an array of real numbers: its type is {array.dtype}")
        if len(array.shape) != 2:
            raise ValueError(
                f"X must have two dimensions (rows, features), but its shape is {array.shape}"
            )
        is_narrow = array.dtype.itemsize <= 2 or array.dtype == np.float32
        self.shape, self.dtype = array.shape, np.dtype(np.float32 if is_narrow else np.float64)
        self.address: int = array.data.ptr
        self.strides: tuple[int, int] = array.strides
        # The card is in use already, so there is nothing to ask NVML, which takes long to start.
        self.card = Card(_ordinal(obj), f"cuda:{_ordinal(obj)}", (0, 0), 0)
        self.rows: Array | None = None  # which of the array's rows these are, if not all
        self.replaced: Mapping[int, Array] = {}  # columns, each with all of the array's rows

    @property
    def is_plain(self) -> bool:
        """Whether kernels can read the array where it lies."""
        return self.dtype == self.stored_type and self.rows is None and not self.replaced

    @property
    def _is_long(self) -> bool:
        return self.stored_type.kind in "iu" and self.stored_type.itemsize == 8

    def _with(self, **changes: Any) -> Self:
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **changes)
        return changed

    def __reduce__(self) -> Any:
        """An address means nothing in another process, so a pickle holds a host array."""
        return read_only, (self[:],)

    def read_as(self, dtype: Any, replaced: Mapping[int, Array]) -> Self:
        return self._with(dtype=np.dtype(dtype), replaced=replaced)

    def take(self, rows: Array) -> Self:
        known = np.arange(len(self)) if self.rows is None else self.rows
        chosen = known[rows]  # which checks them, as kernels do not
        return self._with(rows=chosen, shape=(len(chosen), self.shape[1]))

    def chunks(self, pool: Pool | None = None) -> Iterator[Array]:
        from gpuboost.backends.cuda.cells import download

        return map(read_only, download(self, np.arange(self.shape[1])))

    def _download(self, columns: Array) -> Array:
        """A new host array [column, row]."""
        from gpuboost.backends.cuda.cells import download

        result, done = np.empty((len(columns), len(self)), self.dtype), 0
        for part in download(self, columns):
            result[:, done : done + len(part)] = part.T
            done += len(part)
        return result

    def __getitem__(self, rows: Array | slice) -> Array:
        wanted = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        return read_only(self.take(wanted)._download(np.arange(self.shape[1])).T)

    def stored_columns(self, columns: Array) -> Array:
        """A host array [row, column] of the values as they are stored."""
        if self._is_long:
            as_bits = self._with(stored_type=np.dtype(np.float64))  # which is copied unchanged
            return as_bits._download(columns).T.view(self.stored_type)
        values = self._download(columns).T
        return values.astype(self.stored_type) if self.stored_type.kind in "biu" else values

    def sampler(self, rows: Array) -> Callable[[Array], Array]:
        sample = self[rows].T
        return lambda columns: sample[columns]

    def distinct_values(self, columns: Array, limit: int, pool: Pool) -> list[Array]:
        from gpuboost.backends.cuda.survey import distinct_values

        return distinct_values(self, columns, limit)

    def integers_reaching(self, bound: int) -> Array:
        """The columns that hold a 64-bit integer of at least this magnitude."""
        from gpuboost.backends.cuda.survey import columns_reaching

        can_reach = self.size and self._is_long
        return columns_reaching(self, bound) if can_reach else np.empty(0, np.intp)

    def new_result(self, shape: tuple[int, ...], dtype: Any) -> Any:
        """An empty CuPy array on this card."""
        return _result(lambda cupy: cupy.empty(shape, dtype), shape, dtype, self.card)
