"""Import only what is used. scikit-learn alone takes longer to import than a small fit to run."""

import contextlib
import gc
import importlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes very many objects, such as importing: collections would only slow it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def export(package: str, homes: Mapping[str, Sequence[str]]) -> None:
    """Give a package the modules of `homes` and their listed names, imported when first used.

    `__all__` has the names, and the modules that list none.
    """
    namespace = vars(sys.modules[package])
    home_of = {name: home for home, names in homes.items() for name in names}

    def find(name: str) -> Any:
        if name in home_of:
            with collector_paused():
                home = importlib.import_module(f"{package}.{home_of[name]}")
            namespace[name] = getattr(home, name)
            return namespace[name]
        if name in homes:
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    public = sorted([*home_of, *(home for home, names in homes.items() if not names)])
    namespace.update(
        __all__=public, __getattr__=find, __dir__=lambda: sorted({*namespace, *public})
    )


def is_instance(value: object, library: str, *classes: str) -> bool:
    """`isinstance` that imports nothing: a library that is not loaded can have made no value."""
    if (module := sys.modules.get(library)) is None:
        return False
    return any(isinstance(value, getattr(module, name, ())) for name in classes)
