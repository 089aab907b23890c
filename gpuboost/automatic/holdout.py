"""The rows that a fit holds out, to judge its recipes and their rounds by."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from gpuboost.arrays import Array, starts_of
from gpuboost.automatic.draws import draw_below
from gpuboost.collective import Collective, locate_rows
from gpuboost.data.dataset import Dataset
from gpuboost.data.labels import Labels
from gpuboost.formulas.elementary import HOLDING_OUT
from gpuboost.objectives import SquaredError
from gpuboost.objectives.sample import Sample
from gpuboost.task import Task

FEWEST_ROWS = 10
WANTED_ROWS = 6000  # further parts are held out, in turn, until this many rows have been
MOST_PARTS = 4
ENOUGH_ROWS = 50_000  # a part shrinks from a fifth to a twentieth rather than pass this
_OUTLIER = 1e4


class Holdout(NamedTuple):
    pairs: list[tuple[Dataset, Dataset]]  # the rest, and a held-out part
    n_parts: int  # that the table was cut into


def hold_out(data: Dataset, task: Task, seed: int) -> Holdout:
    """There are no pairs if held-out rows could not tell a good model from a bad one."""
    sample, objective = task.samples[0], task.objective
    collective = sample.collective
    total = locate_rows(len(data), collective)[1]
    n_parts = min(max(total // ENOUGH_ROWS, 5), 20)
    if total < FEWEST_ROWS or (objective.name == SquaredError.name and _has_outliers(sample)):
        return Holdout([], n_parts)
    if (qid := data.labels.qid) is not None and objective.kind == "ranking":
        order = np.argsort(np.argsort(data.labels.query_starts))  # as the rows come
        parts = _deal(np.zeros_like(order), n_parts, seed, collective)[order[qid]]
    else:
        parts = _deal(_strata(sample, objective.kind), n_parts, seed, collective)

    pairs = []
    has_weight = sample.all_weights > 0
    for part in range(min(math.ceil(WANTED_ROWS * n_parts / total), MOST_PARTS)):
        is_held = (parts == part) & has_weight
        counts = (int(is_held.sum()), int((has_weight & ~is_held).sum()))
        if all(map(sum, zip(*collective.gather(counts), strict=True))):
            rest, held = data.take(np.flatnonzero(~is_held)), data.take(np.flatnonzero(is_held))
            if objective.kind == "binary" and objective.shape != 1 and held.labels.n_columns == 1:
                held.labels = _weigh_positives(held.labels, objective.shape)
            if _can_judge(task, rest, held):
                pairs.append((rest, held))
    return Holdout(pairs, n_parts)


def _strata(sample: Sample, kind: str) -> Array:
    labels: Array = sample.columns[0]
    if kind == "classes":
        return labels.astype(np.int64)
    return (labels > {"binary": 0.5, "cox": 0.0}.get(kind, math.inf)).astype(np.int64)


def _deal(strata: Array, n_parts: int, seed: int, collective: Collective) -> Array:
    """Each row's part, or -1 if it is alone in its stratum.

    A stratum's rows go round the parts, starting each lap at a random one.
    """
    size = max(collective.gather(int(strata.max(initial=0)))) + 1
    own = np.bincount(strata, minlength=size)
    counts = np.array(collective.gather(own))
    totals = counts.sum(axis=0)
    # Were the rows of all processes sorted by stratum, these would be their places.
    shifts = starts_of(totals)[:-1] + counts[: collective.rank].sum(axis=0)
    order = np.argsort(strata.astype(np.uint16), kind="stable")
    places = np.empty(len(strata), np.int64)
    places[order] = np.arange(len(strata)) + np.repeat(shifts - starts_of(own)[:-1], own)
    parts = (places + draw_below(n_parts, places // n_parts, seed, HOLDING_OUT)) % n_parts
    return np.where(totals[strata] > 1, parts, -1)


def _has_outliers(sample: Sample) -> bool:
    """Whether a few labels are so far out that a squared error would measure nothing else."""
    for column in sample.columns:
        distances = np.abs(column - sample.quantiles(column, (0.5,))[0])
        share = sample.mean(distances > 0)
        usual, largest = sample.quantiles(distances, (1 - 0.1 * share, 1.0))
        if largest > _OUTLIER * usual:
            return True
    return False


def _weigh_positives(labels: Labels, factor: Any) -> Labels:
    """A metric ignores scale_pos_weight, and would stop a model for following it."""
    weights = np.where(labels.label == 1, factor, 1.0)
    given = labels.row_weight
    return dataclasses.replace(labels, weight=weights if given is None else weights * given)


def _can_judge(task: Task, rest: Dataset, held: Dataset) -> bool:
    collective = task.samples[0].collective
    try:
        task.objective.check_training(Sample(rest.labels, collective))
        Sample(held.labels, collective).check(task.metrics[-1].check)
    except ValueError:
        return False
    return True
