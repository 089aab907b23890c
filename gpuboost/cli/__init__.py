"""The command line. See docs/cli.md.

`app` declares the commands, and `train`, `predict`, `explain` and `doctor` carry them out. Files
come in through `reading`: for training by a `plan` into `tables`, and for a `model` as `rows`.
"""

import gc
import importlib.util
import signal
import sys
import warnings
from collections.abc import Sequence

from gpuboost.cli.messages import say
from gpuboost.devices import DeviceError
from gpuboost.lazy import is_instance

_NEEDED = ("duckdb", "pyarrow", "typer")
_YOUNG_OBJECTS = 200_000  # between collections: more than all the imports make


def main() -> int:
    """The program's entry point, which may change what belongs to the whole process."""
    if missing := [name for name in _NEEDED if importlib.util.find_spec(name) is None]:
        return _fail(f"the command line needs the cli extra: pip install {' '.join(missing)}")
    # `docker stop` and job schedulers then keep the finished rounds and remove temporary files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(_YOUNG_OBJECTS)
    status = run(sys.argv[1:])
    gc.freeze()  # every file is closed, and collecting at exit takes longer than a small fit
    return status


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status. Bad input is one line on standard error."""
    import typer

    from gpuboost.cli.app import app

    try:
        return app(list(arguments) or ["--help"], "gpuboost", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _fail(error.format_message(), status=2)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        return _fail(str(error) or "the machine is out of memory")
    except (ValueError, TypeError, ArithmeticError, DeviceError) as error:
        return _fail(str(error))
    except Exception as error:
        if not (
            is_instance(error, "duckdb", "Error") or is_instance(error, "pyarrow", "ArrowException")
        ):
            raise
        return _fail(str(error).partition("\n")[0])


def _fail(message: str, status: int = 1) -> int:
    say(f"error: {message}")
    return status
