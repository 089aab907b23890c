"""Compiles the runtime and kernel modules with g++, and caches the libraries on disk."""

import fcntl
import functools
import hashlib
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from .errors import CompileError
from .translate import translate

PACKAGE = Path(__file__).resolve().parent
NATIVE = PACKAGE / "native"
CACHE = PACKAGE.parents[1] / ".cache" / "simulator"

_COMMON_FLAGS = (
    "-std=c++17",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-semantic-interposition",
    # Some distributions harden by default, in ways that forbid switching stacks.
    "-U_FORTIFY_SOURCE",
    "-fcf-protection=none",
    "-fno-stack-protector",
    f"-I{NATIVE}",
)
_KERNEL_FLAGS = (
    "-O1",
    "-g1",
    "-fno-builtin",
    "-fno-exceptions",
    "-fno-threadsafe-statics",
    "-fno-strict-aliasing",
    "-fno-math-errno",
    "-fno-plt",
    "-ffp-contract=off",
    "-fsanitize=bounds-strict,alignment,signed-integer-overflow,integer-divide-by-zero",
    "-fsanitize=shift-exponent,float-cast-overflow,return",
    "-fno-sanitize-recover=all",
)
_WATCHING_FLAGS = (
    "-fsanitize=thread",
    "--param=tsan-instrument-func-entry-exit=0",
    # Bank conflicts are grouped by code address, so a statement must not be duplicated.
    "-fno-thread-jumps",
    "-fno-tree-ch",
)


def build_runtime() -> Path:
    # As one translation unit it compiles faster, and the hooks can inline the checks.
    source = "".join(f'#include "{path.name}"\n' for path in sorted(NATIVE.glob("*.cpp")))
    return _cached(["runtime"], lambda library: _compile(source, ["-O2"], [], library))


def build_module(code: str, definitions: Sequence[str], watches_accesses: bool) -> Path:
    runtime = str(build_runtime())
    flags = [*_KERNEL_FLAGS, *(_WATCHING_FLAGS if watches_accesses else ())]

    def make(library: Path) -> None:
        preprocess = ["-std=c++17", "-nostdinc", *definitions, "-E", "-xc++", "-"]
        source = _gxx(preprocess, f'#line 1 "module.cu"\n{code}')
        _compile(translate(source), flags, [runtime], library)

    return _cached([code, runtime, *definitions, *flags], make)


def _compile(source: str, flags: Sequence[str], libraries: Sequence[str], target: Path) -> None:
    # Linking is a step of its own, or g++ would add the sanitisers' real libraries.
    object_file = str(target.with_suffix(".o"))
    _gxx([*_COMMON_FLAGS, *flags, "-xc++", "-c", "-", "-o", object_file], source)
    _gxx(["-shared", "-Wl,--no-undefined", object_file, *libraries, "-o", str(target)])


def _gxx(arguments: Sequence[str], source: str = "") -> str:
    result = subprocess.run(["g++", *arguments], input=source, capture_output=True, text=True)
    if result.returncode:
        raise CompileError(result.stderr)
    return result.stdout


def _cached(inputs: Sequence[str], make: Callable[[Path], None]) -> Path:
    digest = hashlib.sha256(repr((_toolchain_digest(), inputs)).encode()).hexdigest()
    library = CACHE / f"{digest[:24]}.so"
    if library.exists():
        return library
    CACHE.mkdir(parents=True, exist_ok=True)
    # The lock spares parallel test workers the same work; the rename hides half-written files.
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as folder:
                draft = Path(folder) / library.name
                make(draft)
                draft.replace(library)
    return library


@functools.cache
def _toolchain_digest() -> str:
    files = [*sorted(NATIVE.glob("*.*")), PACKAGE / "build.py", PACKAGE / "translate.py"]
    texts = [_gxx(["--version"]), *(path.read_text() for path in files)]
    return hashlib.sha256(repr(texts).encode()).hexdigest()
