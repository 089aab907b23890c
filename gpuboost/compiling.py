"""What happens while Numba compiles one of our loops, which it does only if the cache has none."""

import gc
import logging
import math
import time
from typing import Any

from numba.core import event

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
        self._depth, self._collects = 0, False  # Numba compiles in one thread at a time
        self._patience, self._since = PATIENCE_SECONDS, 0.0

    def on_start(self, compilation: Any) -> None:
        if self._depth:
            self._count_time()
        elif compilation.data["dispatcher"].py_func.__module__.startswith("gpuboost."):
            self._collects, self._since = gc.isenabled(), time.monotonic()
            gc.disable()
        else:
            return
        self._depth += 1

    def on_end(self, compilation: Any) -> None:
        if self._depth:
            self._depth -= 1
            if self._collects and not self._depth:
                gc.enable()
            self._count_time()

    def _count_time(self) -> None:
        now = time.monotonic()
        self._patience, self._since = self._patience - (now - self._since), now
        if self._patience < 0:
            self._patience = math.inf
            logging.getLogger("gpuboost").warning(NOTICE)
