"""The ctypes view of the C++ runtime. The structures mirror those in ``native/``."""

import ctypes
import functools
import re
import shutil
import subprocess
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

from .build import NATIVE, build_runtime

POISON = 0xF7


class Parameter(ctypes.Structure):
    _fields_ = (("kind", c_int), ("size", c_int), ("offset", c_int))


class KernelInfo(ctypes.Structure):
    _fields_ = (
        ("entry", c_void_p),
        ("parameters", POINTER(Parameter)),
        ("parameter_count", c_int),
        ("max_threads", c_int),
        ("image_begin", c_void_p),
        ("image_end", c_void_p),
    )


class Traffic(ctypes.Structure):
    _fields_ = (
        ("address", c_void_p),
        ("size", c_size_t),
        ("is_shared", c_bool),
        ("bytes", c_uint64),
        ("atomics", c_uint64),
        ("idle_atomics", c_uint64),
    )


class Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", c_void_p),
        ("arguments", c_char_p),
        ("argument_bytes", c_int),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("dynamic_shared_bytes", c_int),
        ("static_shared_limit", c_int),
        ("order", c_int),
        ("check_races", c_int),
        ("counts_traffic", c_int),
        ("shared_access", c_uint64 * 4),
        ("traffic", POINTER(Traffic)),
        ("traffic_count", c_int),
    )


@functools.cache
def runtime() -> ctypes.PyDLL:
    """Load the runtime. Its state is global, and PyDLL guards it by holding the GIL in a call."""
    library = ctypes.PyDLL(str(build_runtime()))
    for function, result, argument in (
        (library.simt_launch, c_char_p, POINTER(Launch)),
        (library.simt_malloc, c_void_p, c_size_t),
        (library.simt_free, c_bool, c_void_p),
        (library.simt_is_device_address, c_bool, c_void_p),
    ):
        function.restype, function.argtypes = result, [argument]
    return library


def with_source_lines(message: str, library: Path) -> str:
    """Replace each ``<0x...>`` code offset in a failure message with its file and line."""
    if shutil.which("addr2line") is None:
        return message
    return re.sub(r"<(0x[0-9a-f]+)>", lambda match: _source_line(match[1], library), message)


def _source_line(offset: str, library: Path) -> str:
    command = ["addr2line", "--inlines", "--basenames", "-e", str(library), offset]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    frames = re.findall(r"^([^:?\n]+):(\d+)", output, re.MULTILINE)
    lines = [f"{file}:{line}" for file, line in frames if not (NATIVE / file).exists()]
    return " called from ".join(lines) or "an unknown line"
