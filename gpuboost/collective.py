"""The seam for clusters: everything that depends on all rows passes through a collective."""

from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Collective(Protocol):
    """Processes that each hold consecutive rows, in order of rank, and make the same calls."""

    rank: int
    size: int
    spare_bytes: int | None  # what this process may still take, if it has a limit of its own

    def sum(self, values: Any) -> None:
        """Replace an int64 array, on the host or a GPU, by its sum over the processes."""

    def max(self, values: Any) -> None:
        """Replace an int64 array, on the host or a GPU, by its maximum over the processes."""

    def gather(self, value: T) -> list[T]:
        """Return each process's Python object, in order of rank."""

    def choose_device(self, device: str, is_large: bool) -> str:
        """This process's `device`, such that all use their CPU or all a GPU."""

    def confirm(self) -> None:
        """Raise if any process has abandoned a sum on a GPU, which leaves wrong values in all."""


class SingleProcess:
    """The collective of a process that holds all the rows."""

    rank = 0
    size = 1
    spare_bytes: int | None = None

    def sum(self, values: Any) -> None:
        pass

    def max(self, values: Any) -> None:
        pass

    def gather(self, value: T) -> list[T]:
        return [value]

    def choose_device(self, device: str, is_large: bool) -> str:
        return device

    def confirm(self) -> None:
        pass


def locate_rows(n_rows: int, collective: Collective) -> tuple[int, int]:
    """Return the global number of this process's first row, and the count of all rows."""
    counts = collective.gather(n_rows)
    return sum(counts[: collective.rank]), sum(counts)
