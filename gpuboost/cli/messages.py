"""Lines for a terminal, in which a file's text cannot move the cursor or start a new line."""

import sys
from collections.abc import Sequence

_LONGEST_CELL = 60
_MOST_LISTED = 8


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: str) -> None:
    """Comment on the work. Results go to standard output instead."""
    print(printable(text), file=sys.stderr, flush=True)


def field(name: str, text: str) -> str:
    return printable(f"{name:<12} {text}")


def quoted(value: object) -> str:
    is_long = isinstance(value, str) and len(value) > _LONGEST_CELL
    return repr(f"{str(value)[:_LONGEST_CELL]}..." if is_long else value)


def listed(values: Sequence[object]) -> str:
    rest = f" and {len(values) - _MOST_LISTED:,} more" if len(values) > _MOST_LISTED else ""
    return ", ".join(map(quoted, values[:_MOST_LISTED])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
