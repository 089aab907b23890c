"""What the user has said, checked before any file is opened. `--help` needs no more than this."""

import dataclasses
import enum
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from gpuboost.checks import check_device, check_n_jobs
from gpuboost.devices import DeviceError, find_card

STANDARD_STREAM = Path("-")

Order = Literal["dmy", "mdy", "ymd"]
ORDERS: tuple[str, ...] = get_args(Order)


class TaskName(enum.StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"
    RANKING = "ranking"


class Layout(NamedTuple):
    """What the user has said about a CSV file."""

    separator: str | None = None
    encoding: str | None = None
    skip: int = 0
    has_header: bool | None = None  # None assumes one


@dataclasses.dataclass(frozen=True)
class Notation:
    """What the user has said about the spelling of cells."""

    decimal: str | None = None
    thousands: str | None = None
    dates: str | None = None  # one of ORDERS
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, mark in (("decimal", self.decimal), ("thousands", self.thousands)):
            if mark not in (None, ".", ","):
                raise ValueError(f"--{name} must be '.' or ',', not {mark!r}")
        if self.decimal and self.decimal == self.thousands:
            raise ValueError("--decimal and --thousands must differ")

    @property
    def point(self) -> str:
        return self.decimal or ("," if self.thousands == "." else ".")


class Roles(NamedTuple):
    """The columns that the user has named for training."""

    target: Sequence[str]
    weight: str | None = None
    query: str | None = None
    offset: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()


class Selection(NamedTuple):
    """The columns that the user has named for a trained model."""

    keep: Sequence[str] | None = None  # None keeps those that are not features
    keeps_all: bool = False
    ignore: Sequence[str] = ()
    offset: str | None = None


class Scoring(NamedTuple):
    """What `predict` and `explain` share."""

    model: Path
    layout: Layout
    notation: Notation
    selection: Selection
    running: dict[str, Any]


def layout_of(
    separator: str | None, encoding: str | None, skip: int, header: bool | None
) -> Layout:
    separator = "\t" if separator in ("tab", "\\t") else separator
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"--separator must be one character or 'tab', not {separator!r}")
    if not 0 <= skip < 2**31:
        raise ValueError(f"--skip must be a number of lines, not {skip}")
    return Layout(separator, encoding, skip, header)


def notation_of(
    decimal: str | None, thousands: str | None, dates: Order | None, missing: list[str] | None
) -> Notation:
    words = tuple(word.strip() for word in missing or ())
    return Notation(decimal, thousands, dates, words)


def require_device(device: str) -> None:
    """Fail before a large file is read."""
    check_device(device)
    try:
        if device.startswith("cuda"):
            find_card(device)
    except DeviceError as error:
        raise DeviceError(f"--device {device} cannot be used: {error}") from error


def running_of(device: str | None, threads: int | None) -> dict[str, Any]:
    """Where a trained model runs. The machine that trained it has no say."""
    require_device(device or "auto")
    check_n_jobs(threads)
    return {"device": device or "auto", "n_jobs": -1 if threads is None else threads}
