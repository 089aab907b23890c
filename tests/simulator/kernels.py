"""Modules of CUDA source, and the launch of their kernels."""

import ctypes
import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .arguments import Signature
from .build import build_module
from .errors import CompileError, KernelError
from .runtime import KernelInfo, Launch, Traffic, runtime, with_source_lines
from .streams import Queues

SHARED_BYTES_WITHOUT_OPT_IN = 48 * 1024
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)


@dataclass
class SharedAccess:
    """Warp-level instructions on shared memory, and the wavefronts that bank conflicts add."""

    atomics: int = 0
    atomic_conflicts: int = 0
    accesses: int = 0
    conflicts: int = 0

    def add(self, atomics: int, atomic_conflicts: int, accesses: int, conflicts: int) -> None:
        self.atomics += atomics
        self.atomic_conflicts += atomic_conflicts
        self.accesses += accesses
        self.conflicts += conflicts


@dataclass
class Executor:
    """How one simulator runs kernels, and what it has counted in them."""

    queues: Queues
    check_races: bool
    counts_traffic: bool
    order: int
    shared_bytes: int
    shared_access: dict[str, SharedAccess] = field(default_factory=dict)
    traffic: list[tuple[str, list[Traffic]]] = field(default_factory=list)

    def run(self, name: str, library: Path, launch: Launch) -> None:
        launch.order, launch.check_races = self.order, self.check_races
        launch.counts_traffic = self.counts_traffic
        if failure := runtime().simt_launch(launch):
            raise KernelError(f"{name}: {with_source_lines(failure.decode(), library)}")
        if self.check_races:
            self.shared_access.setdefault(name, SharedAccess()).add(*launch.shared_access)
        if self.counts_traffic:
            counted = launch.traffic[: launch.traffic_count]
            self.traffic.append((name, list(map(Traffic.from_buffer_copy, counted))))


class RawKernel:
    def __init__(self, executor: Executor, name: str, library: Path) -> None:
        self._executor, self._name, self._library = executor, name, library
        try:
            self._info = KernelInfo.in_dll(ctypes.CDLL(str(library)), f"simt_kernel_{name}")
        except ValueError:
            raise KernelError(f'the module has no extern "C" kernel named {name}') from None
        self._signature = Signature(name, self._info)
        self._opt_in: int | None = None

    @property
    def max_dynamic_shared_size_bytes(self) -> int:
        return SHARED_BYTES_WITHOUT_OPT_IN if self._opt_in is None else self._opt_in

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size: int) -> None:
        if not 0 <= size <= self._executor.shared_bytes:
            raise KernelError(
                f"{self._name}: cannot opt in to {size} bytes of shared memory "
                f"on a card with {self._executor.shared_bytes}"
            )
        self._opt_in = size

    def __call__(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        args: Sequence[object],
        *,
        shared_mem: int = 0,
    ) -> None:
        queues = self._executor.queues
        stream = queues.current_stream()
        arguments = self._signature.pack(args)
        launch = Launch(
            kernel=ctypes.addressof(self._info),
            arguments=arguments,
            argument_bytes=len(arguments),
            grid=self._checked_shape("grid", grid, MAX_GRID),
            block=self._checked_block(block),
            dynamic_shared_bytes=shared_mem,
            static_shared_limit=self._room_for_static_shared(shared_mem),
        )
        work = functools.partial(self._executor.run, self._name, self._library, launch)
        queues.submit(stream.ptr, work, self._name)

    def _checked_shape(
        self, what: str, shape: tuple[int, ...], limits: tuple[int, ...]
    ) -> tuple[int, ...]:
        if not isinstance(shape, tuple) or not 1 <= len(shape) <= 3:
            raise TypeError(f"{self._name}: the {what} must be a tuple of 1 to 3 integers")
        padded = (*map(operator.index, shape), 1, 1)[:3]
        if min(padded) < 1 or any(map(operator.gt, padded, limits)):
            raise KernelError(f"{self._name}: invalid {what} {shape}")
        return padded

    def _checked_block(self, block: tuple[int, ...]) -> tuple[int, ...]:
        padded = self._checked_shape("block", block, MAX_BLOCK)
        limit = min(self._info.max_threads, MAX_BLOCK[0])
        if math.prod(padded) > limit:
            raise KernelError(f"{self._name}: block {block} is over the bound of {limit} threads")
        return padded

    def _room_for_static_shared(self, dynamic: int) -> int:
        if not 0 <= dynamic <= self.max_dynamic_shared_size_bytes:
            raise KernelError(
                f"{self._name}: {dynamic} bytes of shared memory need "
                "a larger max_dynamic_shared_size_bytes"
            )
        if self._opt_in is None:
            return SHARED_BYTES_WITHOUT_OPT_IN - dynamic
        # The driver weighs the opt-in against the card's limit, whatever a launch then asks for.
        return min(SHARED_BYTES_WITHOUT_OPT_IN, self._executor.shared_bytes - self._opt_in)


class RawModule:
    _executor: Executor

    def __init__(self, code: str, *, options: tuple[str, ...] = ()) -> None:
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self._code, self._options = code, options

    def get_function(self, name: str) -> RawKernel:
        return RawKernel(self._executor, name, self._library)

    @functools.cached_property
    def _library(self) -> Path:
        if "--fmad=false" not in self._options:
            raise CompileError("pass --fmad=false, or a GPU would round differently from the CPU")
        definitions = [option for option in self._options if option.startswith("-D")]
        watches = self._executor.check_races or self._executor.counts_traffic
        return build_module(self._code, definitions, watches)
