"""The simulator offers nothing that the real CuPy lacks."""

import inspect
import re
from types import ModuleType

import pytest

from . import Simulator
from .arrays import ndarray
from .kernels import RawKernel

cupy = pytest.importorskip("cupy")


def counterparts(fake, real):
    """Yield each public member of `fake`, at any depth, with the member of `real` of that name."""
    yield fake, real
    if isinstance(fake, ModuleType) or (isinstance(fake, type) and not issubclass(fake, Exception)):
        for name in dir(fake):
            if not name.startswith("_"):
                yield from counterparts(getattr(fake, name), getattr(real, name))


def parameters(function):
    try:
        names = list(inspect.signature(function).parameters)
    except ValueError:
        # Cython writes the signature, with C types, on the first line of the docstring.
        declared = function.__doc__.splitlines()[0]
        names = re.findall(r"(\w+)(?:=(?:\(\)|[^,)]+))?[,)]", declared)
    return [name for name in names if name != "self"]


def test_every_name_constant_and_keyword_is_real():
    pairs = list(counterparts(Simulator().cupy, cupy))
    assert len(pairs) > 25
    for fake, real in pairs:
        if isinstance(fake, int):
            assert fake == real
        elif isinstance(fake, type):
            assert set(parameters(fake)) <= set(parameters(real)), fake
        elif callable(fake):
            assert parameters(fake) == parameters(real), fake


def test_arrays_have_only_real_members():
    own = {"_wait", "_compute", "__module__", "__dict__", "__weakref__"}
    own |= {"__firstlineno__", "__static_attributes__"}
    assert set(vars(ndarray)) - own <= set(dir(cupy.ndarray))
    assert parameters(ndarray.get) == parameters(cupy.ndarray.get)


def test_kernels_take_the_real_keywords():
    assert hasattr(cupy.RawKernel, "max_dynamic_shared_size_bytes")
    assert parameters(RawKernel.__call__) == ["grid", "block", "args", "shared_mem"]
    assert r"grid, block, args, \*, shared_mem=0" in cupy.RawKernel.__call__.__doc__
