"""Call a function in a fresh process, so that libraries share no threads, caches or crashes."""

import multiprocessing
import os
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar

T = TypeVar("T")

# Importing these takes longer than many fits. A server imports them once, runs none, and forks.
_PRELOADED = ["benchmarks.measurement", "numba.np.arraymath", "pandas", "sklearn.ensemble"]


class ProcessError(RuntimeError):
    """The function raised, its process died, or it ran out of time."""


def isolated(function: Callable[[], T], limit_seconds: float | None = None) -> T:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(function, dict(os.environ), sender))
    process.start()
    sender.close()
    try:
        if not receiver.poll(limit_seconds):
            raise ProcessError(f"no result after {limit_seconds:g} s")
        outcome: T | ProcessError = receiver.recv()
    except EOFError:
        process.join()
        raise ProcessError(f"the process died with exit code {process.exitcode}") from None
    finally:
        process.join(timeout=5 if receiver.poll() else 0)
        process.kill()
        process.join()
        receiver.close()
    if isinstance(outcome, ProcessError):
        raise outcome
    return outcome


def _serve(function: Callable[[], object], environment: dict[str, str], sender: Connection) -> None:
    os.environ.clear()  # the server's is as old as the first call
    os.environ.update(environment)
    with sender:
        try:
            sender.send(function())
        except Exception:
            sender.send(ProcessError(traceback.format_exc()))
