"""Results on disk and in print."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from benchmarks.custom import name_of

Row = dict[str, Any]  # one result, ready for JSON; it has the key "error" if it is a failure


def save(path: Path, document: Mapping[str, Any]) -> None:
    """Replace the file in one step, so that a process killed here leaves the old one whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps(document, indent=2, default=name_of) + "\n", encoding="utf-8")
    partial.replace(path)


def table_line(cells: Iterable[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def last_line(error: str) -> str:
    """The line of a traceback that names the cause."""
    return error.strip().splitlines()[-1]
