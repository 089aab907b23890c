"""A chart of gpuboost's speed-up in each case of a comparison."""

import statistics
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.standings import Standing, over_fastest, over_reference

_TICKS = (0.1, 0.2, 0.5, 1, 1.5, 2, 3, 5, 10, 20, 50, 100)
_MARGIN = 1.15
_ROW_INCHES = 0.19


def draw(cases: Sequence[Standing], path: Path) -> None:
    """A line for each case, the best at the top. The suffix of `path` chooses the format."""
    fastest, reference = over_fastest(cases), over_reference(cases)
    if not fastest:
        raise ValueError("no case has times of both gpuboost and a peer")
    names = sorted(fastest, key=fastest.__getitem__)
    figure = Figure((6.8, 1.0 + _ROW_INCHES * len(names)), layout="constrained")
    axes = figure.add_subplot(xscale="log")
    # A ring and a dot both show where XGBoost is the fastest peer.
    ring = {"s": 52, "facecolors": "white", "edgecolors": "#d95f02", "linewidths": 1.3}
    dot = {"s": 20, "color": "#1f5fa8"}
    for whom, ratios, style in (("XGBoost", reference, ring), ("the fastest peer", fastest, dot)):
        if ratios:
            label = (
                f"over {whom} (geometric mean {statistics.geometric_mean(ratios.values()):.2f}x)"
            )
            places = [names.index(name) for name in ratios]
            axes.scatter(list(ratios.values()), places, label=label, zorder=3, **style)  # type: ignore[arg-type]

    shown = [1.0, *fastest.values(), *reference.values()]
    axes.axvline(1, color="0.3", linewidth=0.9)
    axes.set_xticks(_TICKS, [f"{tick:g}x" for tick in _TICKS])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(names)), names)
    axes.set(xlim=(min(shown) / _MARGIN, max(shown) * _MARGIN), ylim=(-0.7, len(names) - 0.3))
    axes.set_xlabel("gpuboost's speed-up in a whole fit", fontsize=9)
    axes.tick_params(length=0, labelsize=8.5)
    axes.grid(color="0.91", linewidth=0.7)
    axes.set_frame_on(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize=8.5)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpuboost"}):
        figure.savefig(path, metadata={"Date": None})
