"""The picture of one tree. It grows to the right, so that each leaf has a line of its own."""

import textwrap
from typing import Any, NamedTuple

from gpuboost.booster import Booster
from gpuboost.explain.wording import PLAIN_TEXT, category_sides, feature_names, shorten, value_text

_COLUMN_INCHES, _ROW_INCHES, _FONT_POINTS = 2.6, 0.56, 9
_LINE_LENGTH = 29
_MOST_NAMED = 3  # categories of a split
_SPLIT, _HIDDEN, _RAISES, _LOWERS, _EDGE = "#f1f1f1", "#ffffff", "#fbdcc4", "#cfe2f3", "#8a8a8a"


class Box(NamedTuple):
    depth: int
    line: float
    text: str
    colour: str
    branches: tuple[tuple[float, str], ...] = ()  # each child's line, and the answer for it


class Diagram(NamedTuple):
    boxes: list[Box]
    n_columns: int
    n_lines: int

    @property
    def inches(self) -> tuple[float, float]:
        return self.n_columns * _COLUMN_INCHES + 0.1, self.n_lines * _ROW_INCHES + 0.4


def lay_out(booster: Booster, index: int, max_depth: int) -> Diagram:
    forest, names = booster.forest, feature_names(booster.schema)
    root, is_leaf = int(forest.starts[index]), forest.is_leaf
    boxes: list[Box] = []
    n_lines = 0

    def place(node: int, depth: int) -> float:
        nonlocal n_lines
        if is_leaf[node]:
            value = forest.nodes["value"][node]
            text = f"{value:+.4g}   (cover {forest.covers[node]:,.5g})"
            box = Box(depth, n_lines, text, _RAISES if value > 0 else _LOWERS)
        elif depth == max_depth:
            box = Box(depth, n_lines, f"{count_leaves(node):,} more leaves", _HIDDEN)
        else:
            condition, yes, missing = _question(booster, node)
            name = shorten(names[forest.nodes["feature"][node]], _LINE_LENGTH)
            left = root + int(forest.nodes["left"][node])
            branches = tuple(
                (place(left + side, depth + 1), answer + (" or missing" if side == missing else ""))
                for side, answer in ((yes, "yes"), (1 - yes, "no"))
            )
            text = "\n".join([name, *textwrap.wrap(condition, _LINE_LENGTH)])
            box = Box(depth, (branches[0][0] + branches[1][0]) / 2, text, _SPLIT, branches)
        boxes.append(box)
        n_lines += not box.branches
        return box.line

    def count_leaves(node: int) -> int:
        below = [node]
        for at in below:
            if not is_leaf[at]:
                below += [root + int(forest.nodes["left"][at]) + side for side in (0, 1)]
        return (len(below) + 1) // 2

    place(root, 0)
    return Diagram(boxes, max(box.depth for box in boxes) + 1, n_lines)


def _question(booster: Booster, node: int) -> tuple[str, int, int]:
    """A split's condition, and the sides (0 is left) of rows that meet it and of missing values."""
    split, schema = booster.forest.nodes[node], booster.schema
    if split["set"] < 0:
        threshold = value_text(schema, int(split["feature"]), split["threshold"], digits=6)
        return f"< {threshold}", 0, 1 - int(split["missing_left"])
    left, right, missing_left = category_sides(booster.forest, schema, node)
    side = int(len(right) < len(left))
    chosen, missing = (left, right)[side], 1 - missing_left
    if not chosen:
        return "is missing", side, missing
    named = ", ".join(shorten(name, 18) for name in chosen[:_MOST_NAMED])
    rest = f" or {len(chosen) - _MOST_NAMED} more" if len(chosen) > _MOST_NAMED else ""
    return f"is {named}{rest}", side, missing


def draw_tree(diagram: Diagram, ax: Any) -> None:
    """Text shrinks to fit an Axes that is smaller than the diagram."""
    size = ax.get_position().size * ax.figure.bbox.size / ax.figure.dpi
    points = _FONT_POINTS * min(1.0, *(1.3 * size / diagram.inches))
    style = {"fontsize": points, "ha": "center", "va": "center", **PLAIN_TEXT}
    for box in diagram.boxes:
        frame = {"boxstyle": "round,pad=0.35", "fc": box.colour, "ec": _EDGE, "lw": 0.7}
        ax.text(box.depth, box.line, box.text, bbox=frame, **style)
        for line, answer in box.branches:
            corners = [box.depth, box.depth, box.depth + 1], [box.line, line, line]
            ax.plot(*corners, color=_EDGE, linewidth=1.6 if "missing" in answer else 0.8, zorder=1)
            above = {"fontsize": 0.85 * points, "va": "bottom" if line < box.line else "top"}
            shift = 0.03 if line > box.line else -0.03
            ax.text(box.depth + 0.3, line + shift, answer, color="#444444", **style | above)
    ax.set(xlim=(-0.5, diagram.n_columns - 0.5), ylim=(diagram.n_lines - 0.4, -0.6))
    ax.set_axis_off()
