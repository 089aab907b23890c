"""Checks of parameters' values and names, with messages that give the cure."""

import contextlib
import difflib
import math
import re
from collections.abc import Iterable, Iterator
from numbers import Integral, Real
from typing import Any

# XGBoost's other spellings, which an error message points away from.
OTHER_NAMES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "seed": "random_state",
    "nthread": "n_jobs",
    "reg:linear": "reg:squarederror",
    "multi:softmax": "multi:softprob",
}


def is_number(value: object, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def check_number(
    name: str, value: Any, low: float, high: float, *, whole: bool = False, above: bool = False
) -> Any:
    """Return `value` as an int or a finite float from `low` to `high`; `above` excludes `low`."""
    if is_number(value, Integral if whole else Real):
        number = int(value) if whole else float(value)
        if (low < number if above else low <= number) and number <= high and abs(number) < math.inf:
            return number
    lowest, highest = (f"{bound}" if whole else f"{bound:g}" for bound in (low, high))
    if low == -math.inf:
        bounds = "" if high == math.inf else f" of at most {highest}"
    elif above:
        bounds = f" above {lowest}" + ("" if high == math.inf else f" and at most {highest}")
    else:
        bounds = f" of at least {lowest}" if high == math.inf else f" from {lowest} to {highest}"
    kind = "whole" if whole else "finite"
    raise ValueError(f"{name} must be a {kind} number{bounds}, not {value!r}")


def suggest(name: object, names: Iterable[str]) -> str:
    """A sentence that gives the nearest of `names`, or all of them if none is near."""
    choices = list(names)
    spellings = {known: known for known in choices}
    spellings |= {other: known for other, known in OTHER_NAMES.items() if known in spellings}
    nearest = difflib.get_close_matches(str(name), spellings, n=1)
    if nearest:
        return f"Did you mean {spellings[nearest[0]]!r}?"
    return f"The choices are {', '.join(choices)}."


def check_device(device: object) -> None:
    if not isinstance(device, str) or not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", device):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}")


def check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (not is_number(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(
            f"n_jobs must be a number of threads, or None or -1 for all cores, not {n_jobs!r}"
        )


@contextlib.contextmanager
def in_evaluation_set(name: str | None) -> Iterator[None]:
    """Say which set a ValueError is about. None stands for the training set, and says nothing."""
    try:
        yield
    except ValueError as error:
        if name is None:
            raise
        raise ValueError(f"in the evaluation set {name!r}: {error}") from error
