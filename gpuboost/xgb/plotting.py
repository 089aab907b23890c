"""XGBoost's plots, with its arguments."""

import importlib
from collections.abc import Mapping
from typing import Any

from gpuboost.checks import check_number
from gpuboost.formats.xgboost_writer import tree_order
from gpuboost.xgb import dumps
from gpuboost.xgb.booster import starting_from


def plot_importance(
    booster: Any,
    ax: Any = None,
    height: float = 0.2,
    *,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Importance score",
    ylabel: str | None = "Features",
    fmap: Any = "",
    importance_type: str = "weight",
    max_num_features: int | None = None,
    grid: bool = True,
    show_values: bool = True,
    values_format: str = "{v}",
    **kwargs: Any,
) -> Any:
    """Draw a model's `get_score`, or a dict of scores, as bars. `kwargs` go to `Axes.barh`."""
    from matplotlib import pyplot

    is_scores = isinstance(booster, Mapping)
    scores = booster if is_scores else starting_from(booster).get_score(fmap, importance_type)
    if not scores:
        raise ValueError("there is nothing to draw, since no tree has a split")
    count = len(scores) if max_num_features is None else max_num_features
    names = sorted(scores, key=scores.__getitem__)
    names = names[-check_number("max_num_features", count, 1, 2**31, whole=True) :]
    values = [scores[name] for name in names]

    ax = pyplot.subplots(layout="constrained")[1] if ax is None else ax
    bars = ax.barh(range(len(names)), values, height=height, **kwargs)
    if show_values:
        ax.bar_label(bars, [values_format.format(v=_short(v)) for v in values], padding=3)
    ax.set_yticks(range(len(names)), names, parse_math=False, usetex=False)
    ax.set(xlim=xlim or (0, 1.15 * values[-1] or 1), ylim=ylim or (-1, len(names)))
    texts = {"title": title, "xlabel": xlabel, "ylabel": ylabel}
    ax.set(**{name: text for name, text in texts.items() if text is not None})
    ax.grid(grid)
    return ax


def _short(value: float) -> float:
    return value if value == int(value) else float(f"{value:.6g}")


def plot_tree(
    booster: Any,
    *,
    num_trees: int | None = None,
    tree_idx: int = 0,
    ax: Any = None,
    max_depth: int = 6,
    **styles: Any,
) -> Any:
    """Draw one tree as `gpuboost.plot.tree` does, which needs no Graphviz and takes no styles."""
    from gpuboost import plot

    model = starting_from(booster).to_gpuboost()
    index = tree_order(model)[tree_idx if num_trees is None else num_trees]
    return plot.tree(model, int(index), max_depth=max_depth, ax=ax)


def to_graphviz(
    booster: Any,
    *,
    fmap: Any = "",
    num_trees: int | None = None,
    tree_idx: int = 0,
    yes_color: str = "#0000FF",
    no_color: str = "#FF0000",
    condition_node_params: dict[str, Any] | None = None,
    leaf_node_params: dict[str, Any] | None = None,
    with_stats: bool = False,
    **graph: Any,
) -> Any:
    """One tree as a `graphviz.Source`. `graph` has attributes such as `rankdir`."""
    tree = starting_from(booster).trees(fmap)[tree_idx if num_trees is None else num_trees]
    text = dumps.as_dot(
        tree,
        with_stats,
        graph={name: value for name, value in graph.items() if value is not None},
        split=condition_node_params or {},
        leaf=leaf_node_params or {},
        yes={"color": yes_color},
        no={"color": no_color},
    )
    return importlib.import_module("graphviz").Source(text)
