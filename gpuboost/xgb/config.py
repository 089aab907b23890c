"""The global settings. `verbosity=0` silences warnings, and `nthread` is the default of models."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

from gpuboost.checks import suggest

_DEFAULTS = MappingProxyType(
    {"nthread": 0, "use_cuda_async_pool": False, "use_rmm": False, "verbosity": 1}
)
_config: ContextVar[Mapping[str, Any]] = ContextVar("config", default=_DEFAULTS)


def get_config() -> dict[str, Any]:
    return dict(_config.get())


def set_config(**new_config: Any) -> None:
    for name in new_config:
        if name not in _DEFAULTS:
            raise ValueError(f"unknown global setting {name!r}. {suggest(name, _DEFAULTS)}")
    given = {name: value for name, value in new_config.items() if value is not None}
    _config.set(get_config() | given)


@contextlib.contextmanager
def config_context(**new_config: Any) -> Iterator[None]:
    before = _config.get()
    set_config(**new_config)
    try:
        yield
    finally:
        _config.set(before)


def warn(message: str, verbosity: int | None) -> None:
    if get_config()["verbosity"] if verbosity is None else verbosity:
        warnings.warn(message, UserWarning, stacklevel=2)
