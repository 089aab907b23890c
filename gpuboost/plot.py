"""Pictures of a model, with matplotlib. Each takes a `Booster` or a fitted estimator.

Each draws on `ax`, or else on a new figure of a size that suits it, and returns the Axes.
"""

from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cpu.shap import dense_columns
from gpuboost.booster import Booster, booster_of
from gpuboost.checks import check_number, suggest
from gpuboost.data.device import to_host
from gpuboost.explain.diagram import draw_tree, lay_out
from gpuboost.explain.importance import KINDS
from gpuboost.explain.values import explain_table
from gpuboost.explain.wording import PLAIN_TEXT, feature_names, shorten

__all__ = ["importance", "learning_curves", "shap_summary", "tree"]

_NAME_LENGTH = 36
_GREY = "#9a9a9a"


def importance(
    model: Any, kind: str = "total_gain", *, max_features: int = 20, ax: Any = None
) -> Any:
    """Bars for the most important features; see `Booster.importances` for the kinds."""
    booster = booster_of(model)
    amounts = booster.importances(kind)
    shown = _largest(amounts, max_features)
    ax = _axes(ax, 7, 1.2 + 0.28 * len(shown))
    bars = ax.barh(range(len(shown)), amounts[shown], height=0.7)
    labels = [f"{x:,.0f}" if 100 <= x < 1e9 else f"{x:.3g}" for x in amounts[shown]]
    ax.bar_label(bars, labels, padding=3, fontsize="small")
    ax.margins(x=0.14)
    ax.set_xlim(left=0)
    ax.set_xlabel(KINDS[kind])
    _name_rows(ax, booster, shown)
    return ax


def learning_curves(model: Any, metric: str | None = None, *, ax: Any = None) -> Any:
    """One metric of each evaluation set, by round. The default is the last metric."""
    booster = booster_of(model)
    history = booster.evals_result
    metrics = list(dict.fromkeys(name for scores in history.values() for name in scores))
    if not metrics:
        raise ValueError("the model has no scores to draw: train it with eval_set or evals")
    metric = metrics[-1] if metric is None else metric
    if metric not in metrics:
        raise ValueError(f"the model has no scores of {metric!r}. {suggest(metric, metrics)}")
    ax = _axes(ax, 7, 4.2)
    curves = {name: scores[metric] for name, scores in history.items() if metric in scores}
    lines = [ax.plot(y, marker="o" if len(y) == 1 else "")[0] for y in curves.values()]
    labels = [shorten(name, _NAME_LENGTH) for name in curves]
    if booster.best_iteration is not None:
        lines.append(ax.axvline(booster.best_iteration, color=_GREY, linestyle="--"))
        labels.append(f"best round: {booster.best_iteration}")
    # Older versions of matplotlib leave out a label that starts with an underscore.
    legend = ax.legend(lines, ["label"] * len(lines), frameon=False)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN_TEXT)
    ax.set_xlabel("round")
    ax.set_ylabel(shorten(metric, _NAME_LENGTH), **PLAIN_TEXT)
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.25)
    return ax


def tree(model: Any, index: int = 0, *, max_depth: int = 4, ax: Any = None) -> Any:
    """One tree, from left to right. Splits below `max_depth` are counted but not drawn."""
    booster = booster_of(model)
    index = check_number("the tree's index", index, 0, len(booster.forest.depths) - 1, whole=True)
    diagram = lay_out(booster, index, check_number("max_depth", max_depth, 1, 200, whole=True))
    ax = _axes(ax, *diagram.inches)
    draw_tree(diagram, ax)
    return ax


def shap_summary(
    model: Any,
    X: Any,
    *,
    output: int | None = None,
    max_features: int = 15,
    ax: Any = None,
    **options: Any,
) -> Any:
    """A dot for each row's SHAP value of each leading feature, coloured by the feature's rank.

    A model with several outputs needs `output`. The options are those of `shap_values`.
    """
    booster = booster_of(model)
    n_outputs = len(booster.forest.base_margin)
    if output is None and n_outputs > 1:
        raise ValueError(f"the model has {n_outputs} outputs: choose one, as in output=0")
    output = check_number("output", output or 0, 0, n_outputs - 1, whole=True)
    features, result = explain_table(booster, X, False, **options)
    if not len(features):
        raise ValueError("X has no rows to draw")
    values = to_host(result)[:, output, :-1]
    shown = _largest(np.abs(values).mean(axis=0), max_features)
    ax = _axes(ax, 8, 1.6 + 0.38 * len(shown))
    ranks = np.column_stack([_ranks(column) for column in dense_columns(features, shown).T])
    ranks[:, np.isin(shown, list(booster.schema.categories))] = np.nan
    heights = np.column_stack([_swarm(column) for column in values[:, shown].T])
    colours = _pyplot().get_cmap("plasma").with_extremes(bad=_GREY)
    dots = ax.scatter(
        values[:, shown],
        heights + np.arange(len(shown)),
        c=ranks.reshape(-1),
        s=7,
        cmap=colours,
        vmin=0,
        vmax=1,
        linewidths=0,
        plotnonfinite=True,
        rasterized=True,
    )
    ax.axvline(0, color=_GREY, linewidth=0.8, zorder=0)
    ax.set_xlabel("SHAP value" + (f" for output {output}" if n_outputs > 1 else ""))
    bar = ax.figure.colorbar(dots, ax=ax, aspect=40)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("feature's value\n(grey: a category, or missing)", labelpad=-12)
    _name_rows(ax, booster, shown)
    return ax


def _pyplot() -> Any:
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise ImportError("pictures need matplotlib: pip install 'gpuboost[plot]'") from error
    return matplotlib.pyplot


def _axes(ax: Any, width: float, height: float) -> Any:
    return (
        _pyplot().subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax
    )


def _largest(amounts: Array, max_features: int) -> Array:
    count = check_number("max_features", max_features, 1, 2**31, whole=True)
    return np.argsort(-amounts, kind="stable")[:count]


def _name_rows(ax: Any, booster: Booster, features: Array) -> None:
    names = feature_names(booster.schema)
    labels = [shorten(names[feature], _NAME_LENGTH) for feature in features]
    ax.set_yticks(range(len(features)), labels, **PLAIN_TEXT)
    ax.set_ylim(len(features) - 0.4, -0.6)
    ax.spines[["top", "right"]].set_visible(False)


def _ranks(values: Array) -> Array:
    """From 0 for the lowest value to 1 for the highest, so that no outlier takes the scale."""
    ordered = np.sort(values[~np.isnan(values)])
    middles = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    known = np.where(np.isnan(values), np.nan, middles)
    if not len(ordered) or ordered[0] == ordered[-1]:
        return np.where(np.isnan(values), np.nan, 0.5)
    return np.asarray((known - np.nanmin(known)) / (np.nanmax(known) - np.nanmin(known)))


def _swarm(values: Array) -> Array:
    """Vertical offsets, which spread the dots further where there are more."""
    bins = ((values - values.min()) / (np.ptp(values) or 1) * 60).astype(int)
    density = np.bincount(bins)
    spread = np.sqrt((density[bins] - 1) / density.max())
    return np.asarray(spread * np.random.default_rng(0).uniform(-0.4, 0.4, len(values)))
