"""Work that Numba does by default and we do not need.

This rests on its private parts, so pyproject.toml admits only the versions that it has run with.
"""

import uuid
from collections.abc import Callable
from typing import Any

from llvmlite import binding
from numba.core import caching, codegen, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target


class _LeanLoader(caching.CompileResultCacheImpl):  # type: ignore[misc]
    def rebuild(self, context: Any, payload: Any) -> Any:
        """Numba parses a loop's bitcode only to list its symbols, until another loop calls it."""
        (name, kind, (machine_code, bitcode)), function, *rest = payload
        symbols = function.llvm_func_name, function.llvm_cpython_wrapper_name
        listing = binding.parse_assembly("".join(f'@"{s}" = global i8 0\n' for s in symbols))
        library = name, kind, (machine_code, listing.as_bitcode())
        result = super().rebuild(context, (library, function, *rest))
        result.library._get_module_for_linking = lambda: binding.parse_bitcode(bitcode)
        return result


class _LeanCache(caching.FunctionCache):  # type: ignore[misc]
    """For code that never allocates.

    Before it reads a cache, Numba imports its whole compiler and SciPy's linear algebra, and builds
    its allocator. That takes longer than everything else in a small fit.
    """

    _impl_class = _LeanLoader

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def enable_caching(dispatcher: Any, allocates: bool) -> None:
    """Numba numbers a function's files, so two processes could give one name to different code."""
    cache = (caching.FunctionCache if allocates else _LeanCache)(dispatcher.py_func)
    cache._cache_file._data_name = lambda _: f"{cache._impl.filename_base}.{uuid.uuid4().hex}.nbc"
    dispatcher._cache = cache


class _Part(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that only ever runs linked into a caller, and is optimised and assembled there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def compile_part(function: Callable[..., Any], args: tuple[Any, ...], inline: bool) -> Any:
    """Numba's CompileResult for a function that does not allocate, to be called by others."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.forceinline = False, "numpy", inline
    contexts = cpu_target.typing_context, cpu_target.target_context
    with global_compiler_lock:
        library = _Part(cpu_target.target_context.codegen(), function.__qualname__)
        return compiler.compile_extra(*contexts, function, args, None, flags, {}, library)
