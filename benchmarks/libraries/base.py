"""What the harness asks of a library."""

import abc
import importlib.util
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from benchmarks.case import Procedure, Split, Table

Predict = Callable[[Table], Any]  # values or probabilities, shaped like XGBoost's

WARM_UP_ROUNDS = 2


class Task(NamedTuple):
    params: Mapping[str, Any]
    rounds: int
    device: str  # "cpu" or "cuda"
    threads: int | None  # None for all cores
    procedure: Procedure = Procedure.TRAIN


class Library(abc.ABC):
    module: str
    devices: tuple[str, ...] = ("cpu", "cuda")

    def why_absent(self, device: str) -> str | None:
        if device not in self.devices:
            return f"not run on {device}"
        return None if importlib.util.find_spec(self.module) else "not installed"

    def can_express(self, task: Task, table: Table) -> bool:
        return True

    def warm_up(self, task: Task, split: Split) -> None:
        """Load most of the code that a larger fit of the same kind runs."""
        self.fit(task._replace(rounds=WARM_UP_ROUNDS), self.place(split))

    def place(self, split: Split) -> Split:
        """Put the input where this library is to find it. This is not timed."""
        return split

    @abc.abstractmethod
    def fit(self, task: Task, split: Split) -> Predict:
        """Bin and train. All of this is timed. Only `Procedure.EVALUATE` sees the test table."""
