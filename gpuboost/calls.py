"""Calls of a compiled loop that any thread can make again, without Python.

A threaded loop does nothing but the work that it gets from `claim`:

    @loop
    def double(thread, tasks, values):
        for start in claim(tasks, len(values), 4096):
            ...

Passing it dozens of arrays takes longer than a small level does, and needs the GIL. So the first
call finds no work, and leaves its machine arguments in `tasks` for `call_again`.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuboost.arrays import Array
from gpuboost.jit import atomic_add, loop, step

# The elements of `tasks`: the next task, the address to call, and the arguments.
NEXT, _ENTRY, _ARGUMENTS, _SLOTS = 0, 8, 9, 1024
NO_TASK = 1 << 62
FAILURE = "a compiled loop raised an exception"

_I64 = ir.IntType(64)
_ENTRY_TYPE = ir.FunctionType(ir.IntType(1), [_I64, _I64.as_pointer()])  # (thread, tasks): failed


class Call:
    """A threaded loop with its arguments. Only the contents of its arrays may change."""

    def __init__(self, function: Callable[..., None], *args: Any) -> None:
        self._function, self._args = function, args

    @functools.cached_property
    def tasks(self) -> memoryview:
        tasks = np.zeros(_SLOTS, np.int64)
        tasks[NEXT] = NO_TASK
        self._function(0, tasks, *self._args)
        return tasks.data

    @functools.cached_property
    def address(self) -> int:
        return np.asarray(self.tasks).ctypes.data

    def __call__(self) -> None:
        """Do all the work on this thread."""
        self.tasks[NEXT] = 0
        if _call_alone(self.address):
            raise RuntimeError(FAILURE)


def run_alone(function: Callable[..., None], *args: Any) -> None:
    """Do all of a threaded loop's work on this thread."""
    tasks = np.zeros(_ARGUMENTS, np.int64)
    tasks[_ENTRY] = -1
    function(0, tasks, *args)


def _argument_slots(builder: Any, tasks: Any, function: Any) -> list[Any]:
    """Numba's first two arguments receive a result and an exception. The third is the thread."""
    others = function.args[3:]
    if _ARGUMENTS + len(others) > _SLOTS:
        raise TypeError(f"{function.name} has too many arguments")
    return [
        builder.bitcast(builder.gep(tasks, [_I64(slot)]), argument.type.as_pointer())
        for slot, argument in enumerate(others, _ARGUMENTS)
    ]


def _write_entry(context: Any, function: Any) -> Any:
    entry = ir.Function(function.module, _ENTRY_TYPE, f"{function.name}.again")
    entry.linkage = "internal"
    builder, (thread, tasks) = ir.IRBuilder(entry.append_basic_block()), entry.args
    outputs = [cgutils.alloca_once(builder, output.type.pointee) for output in function.args[:2]]
    others = map(builder.load, _argument_slots(builder, tasks, function))
    code = builder.call(function, [*outputs, thread, *others], attrs=("noinline",))
    builder.ret(builder.icmp_signed(">", code, code.type(0)))
    return entry


def _declare_keep(typing_context: Any, tasks: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        function = builder.function
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        entry = builder.gep(data, [_I64(_ENTRY)])
        with builder.if_then(cgutils.is_null(builder, builder.load(entry)), likely=False):
            builder.store(builder.ptrtoint(_write_entry(context, function), _I64), entry)
            slots = _argument_slots(builder, data, function)
            for argument, slot in zip(function.args[3:], slots, strict=True):
                builder.store(argument, slot)

    return types.void(tasks), generate


def _declare_call(typing_context: Any, address: Any, thread: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        tasks = builder.inttoptr(args[0], _I64.as_pointer())
        entry = builder.load(builder.gep(tasks, [_I64(_ENTRY)]))
        return builder.call(builder.inttoptr(entry, _ENTRY_TYPE.as_pointer()), [args[1], tasks])

    return types.boolean(types.int64, types.int64), generate


_keep_arguments: Callable[[Array], None] = intrinsic(_declare_keep)
# Takes a call's address and a thread's number. Returns whether the loop raised an exception.
call_again: Callable[[int, int], bool] = intrinsic(_declare_call)


@loop
def _call_alone(address: int) -> bool:
    return call_again(address, 0)


@step
def _take_tasks(tasks: Array, stop: int, stride: int) -> Iterator[int]:
    task = atomic_add(tasks, NEXT, stride)
    while task < stop:
        yield task
        task = atomic_add(tasks, NEXT, stride)


def _claim(tasks: Array, stop: int, stride: int) -> Iterator[int]:
    """This thread's share of `range(0, stop, stride)`: whatever is next when it is free.

    It is inlined so as to see the arguments of the loop, which must therefore call it directly.
    """
    _keep_arguments(tasks)
    return _take_tasks(tasks, np.int64(stop), np.int64(stride))  # type: ignore[arg-type]


def _claim_all(tasks: Array) -> bool:
    """`claim` for work that cannot be shared: whether it falls to this thread."""
    _keep_arguments(tasks)
    return atomic_add(tasks, NEXT, 1) == 0


claim = cast(Callable[[Array, int, int], Iterator[int]], njit(inline="always")(_claim))
claim_all = cast(Callable[[Array], bool], njit(inline="always")(_claim_all))
