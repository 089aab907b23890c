"""Print the counts as a Markdown table: each scaled count, and its ratio to the floor."""

import argparse
from collections.abc import Sequence

from benchmarks import counts
from benchmarks.counts.figures import Figure, count
from benchmarks.counts.shapes import DEPTHS, SHAPES

Figures = dict[str, Figure]

LEGEND = """Scaled counts, not timings, with their ratios to the floor in brackets.
They are for one tree, except that those from "bytes held" on are for a fit.
"""


def _short(number: float) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= 0.9995 * size:
            return f"{number / size:.3g}{unit}"
    return f"{number:.3g}"


def _cell(figure: Figure) -> str:
    ratio = f" ({figure.value / figure.floor:.2f})" if figure.floor else ""
    return _short(figure.value) + ratio


def markdown(columns: dict[str, Figures], halved: Sequence[Figures]) -> str:
    """`halved` has the same columns, from tables of half as many rows."""
    lines = [["Scaled count", *columns, "Check"], ["---"] * (len(columns) + 2)]
    for name in halved[0]:
        figures = [column[name] for column in columns.values()]
        changes = (abs(b[name].value / a.value - 1) for a, b in zip(figures, halved, strict=True))
        lines.append([name, *map(_cell, figures), f"{max(changes):.0%}"])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> None:
    argparse.ArgumentParser("python -m benchmarks.counts", description=counts.__doc__).parse_args()
    print(LEGEND + '"Check" is the largest change when half as many rows are simulated.')
    for depth in DEPTHS:
        columns = {shape.name: count(shape, depth) for shape in SHAPES}
        halved = [count(shape.halved(), depth) for shape in SHAPES]
        print(f"\nDepth {depth}:\n\n{markdown(columns, halved)}", end="", flush=True)


if __name__ == "__main__":
    main()
