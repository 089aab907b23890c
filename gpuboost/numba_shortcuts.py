"""Work that Numba does by default and we do not need. All use of its private parts is here."""

from collections.abc import Callable
from typing import Any

from numba.core import caching, codegen, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target


class _LeanCache(caching.FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def cache_leanly(dispatcher: Any) -> None:
    """`enable_caching` for code that never allocates.

    Before it reads a cache, Numba imports its whole compiler and SciPy's linear algebra, and builds
    its allocator. That takes longer than everything else in a small fit.
    """
    dispatcher._cache = _LeanCache(dispatcher.py_func)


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
