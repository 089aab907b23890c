"""Compiling loops with Numba: a safe disk cache, and the machine operations that Numba lacks."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import event
from numba.extending import intrinsic, lower_builtin, type_callable

from gpuboost.compiling import Watcher
from gpuboost.numba_shortcuts import compile_part, enable_caching

F = TypeVar("F", bound=Callable[..., Any])

# Loops do not allocate. Without Numba's runtime they also count no references to array views.
_OPTIONS = {"error_model": "numpy", "_nrt": False}

# Numba turns a sum of signed and unsigned integers, or a variable that holds both, into a float.
signed = cast(Callable[[Any], int], np.int64)
# An unsigned index spares the check for negative ones, which is slow and prevents vectorising.
unsigned = cast(Callable[[Any], int], np.uint64)


_PACKAGE = Path(__file__).parent

event.register("numba:compile", Watcher())


@functools.cache
def _source_digest() -> str:
    """A digest of the modules that have compiled code."""
    sources = (path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))
    marks = b"@formula", b"gpuboost.jit", b"numba"
    compiled = (source for source in sources if any(mark in source for mark in marks))
    return hashlib.sha256(b"".join(compiled)).hexdigest()[:12]


def loop(function: F, *, cache: bool = True, allocates: bool = False) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    Numba checks only the function's own file for changes, so the name of the cache file also
    holds a digest of all compiled code.
    """
    function.__qualname__ += f"_{_source_digest()}"
    compiled = njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS | {"_nrt": allocates})(function)
    if cache:
        with contextlib.suppress(RuntimeError):  # no folder is writable: each process compiles
            enable_caching(compiled, allocates)
    return cast(F, compiled)


def allocating_loop(function: F) -> F:
    """A `loop` that may make arrays and lists."""
    return loop(function, allocates=True)


def step(function: F, *, inline: bool = False) -> F:
    """Let compiled code call a function, which stays a plain one for Python.

    Numba's own `register_jitable` would compile it again for each kind of caller, and for int32
    arguments. Here they are widened.
    """
    compiled = functools.cache(lambda args: compile_part(function, args, inline))

    @functools.wraps(function)
    def typer(*args: Any) -> Any:
        plain = tuple(types.int64 if arg == types.int32 else types.unliteral(arg) for arg in args)
        return compiled(plain).signature

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        part = compiled(signature.args)
        context.add_linking_libs([part.library])
        return context.call_internal(builder, part.fndesc, signature, args)

    type_callable(function)(lambda context: typer)
    lower_builtin(function, types.VarArg(types.Any))(generate)
    return function


def element_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of element args[1] of the contiguous array args[0]."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        prototype = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], prototype)
        address = builder.bitcast(element_address(context, builder, signature, args), pointer)
        builder.call(function, [address, int32(0), int32(3), int32(1)])  # read, keep, data

    return types.void(array, types.int64), generate


def _load(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = element_address(context, builder, signature, args)
        return builder.load_atomic(address, "seq_cst", 8)

    return types.int64(array, types.int64), generate


def _atomic(operation: str) -> Any:
    def declare(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address = element_address(context, builder, signature, args)
            return builder.atomic_rmw(operation, address, args[2], "seq_cst")

        return types.int64(array, types.int64, types.int64), generate

    return intrinsic(declare)


# Each takes a contiguous array and an index. The atomics work on int64 and return the old value.
prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)
atomic_load: Callable[[Any, Any], int] = intrinsic(_load)
atomic_add: Callable[[Any, Any, int], int] = _atomic("add")
atomic_max: Callable[[Any, Any, int], int] = _atomic("max")
atomic_exchange: Callable[[Any, Any, int], int] = _atomic("xchg")

# Offers the core to any other thread that is ready to run.
yield_core: Callable[[], int] = types.ExternalFunction(
    "SwitchToThread" if os.name == "nt" else "sched_yield", types.int32()
)
