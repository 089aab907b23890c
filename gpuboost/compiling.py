"""What happens while Numba compiles one of our loops, which it does only if the cache has none."""

import contextlib
import logging
import math
import time
from typing import Any

from numba.core import event

from gpuboost.lazy import collector_paused

PATIENCE_SECONDS = 1.0
NOTICE = (
    "gpuboost is compiling its loops for this processor, which takes some seconds. "
    "They are cached, so later runs start at once."
)


class Watcher(event.Listener):  # type: ignore[misc]
    """Says once why the program waits, and holds back the garbage collector.

    The compiler makes so many objects that collections would take a tenth of its time.
    """

    def __init__(self) -> None:
        self._depth = 0  # Numba compiles in one thread at a time
        self._pause = contextlib.ExitStack()
        self._patience, self._since = PATIENCE_SECONDS, 0.0

    def on_start(self, compilation: Any) -> None:
        if self._depth:
            self._count_time()
        elif compilation.data["dispatcher"].py_func.__module__.startswith("gpuboost."):
            self._since = time.monotonic()
            self._pause.enter_context(collector_paused())
        else:
            return
        self._depth += 1

    def on_end(self, compilation: Any) -> None:
        if self._depth:
            self._depth -= 1
            if not self._depth:
                self._pause.close()
            self._count_time()

    def _count_time(self) -> None:
        now = time.monotonic()
        self._patience, self._since = self._patience - (now - self._since), now
        if self._patience < 0:
            self._patience = math.inf
            logging.getLogger("gpuboost").warning(NOTICE)
