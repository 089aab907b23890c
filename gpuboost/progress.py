"""The progress bar."""

import sys
import warnings
from collections.abc import Mapping
from typing import Any, Self

DELAY_SECONDS = 1.0  # a fit shorter than this shows nothing


class Progress:
    """With `show=None` the bar appears on long fits, and only in a terminal or a notebook.

    The bar of a named `phase` gives way to the next.
    """

    def __init__(self, n_rounds: int, device: str, show: bool | None, phase: str = "") -> None:
        self._bar: Any = None
        in_notebook = "ipykernel" in sys.modules
        in_terminal = sys.stderr is not None and sys.stderr.isatty()
        if show or (show is None and (in_notebook or in_terminal)):
            with warnings.catch_warnings(action="ignore"):  # without ipywidgets, a text bar is fine
                from tqdm.auto import tqdm
            delay = 0 if show else DELAY_SECONDS
            title = f"gpuboost ({device}) {phase}".strip()
            self._bar = tqdm(total=n_rounds, desc=title, unit="round", delay=delay, leave=not phase)

    def advance(self, rounds: int, scores: Mapping[str, Mapping[str, float]]) -> None:
        if self._bar is not None:
            status = (
                f"{name} {metric} {score:.5g}"
                for name, of_set in scores.items()
                for metric, score in of_set.items()
            )
            self._bar.set_postfix_str(", ".join(status), refresh=False)
            self._bar.update(rounds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
