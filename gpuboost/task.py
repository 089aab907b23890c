"""Pose what a fit learns: check the labels, and settle the objective, base margin and metrics."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuboost.arrays import Array
from gpuboost.checks import in_evaluation_set
from gpuboost.collective import Collective
from gpuboost.data.agreement import together
from gpuboost.data.labels import Labels
from gpuboost.metrics import Metric, make_metric
from gpuboost.metrics.gathered import Gathered
from gpuboost.objectives import Objective
from gpuboost.objectives.sample import Sample
from gpuboost.task_params import MAX_OUTPUTS, TaskParams


class Task(NamedTuple):
    objective: Objective
    base_margin: Array  # float64 [output]
    metrics: list[Metric]
    samples: list[Sample]  # the training set, and then each evaluation set
    scales: Array  # float64 [output]: the objective's first `Point.scale`


def pose_task(
    params: TaskParams,
    train: Labels,
    evals: dict[str, Labels],
    collective: Collective,
    datasets: Sequence[Any] | None = None,
) -> Task:
    """`datasets` are what callbacks get, training set first."""
    if train.n_columns > MAX_OUTPUTS:
        raise ValueError(f"y has {train.n_columns:,} columns, but the most is {MAX_OUTPUTS:,}")
    objective = params.make_objective(train.n_columns)
    choices = params.metric_choices or [objective.default_metric()]
    metrics = [make_metric(choice, objective, params) for choice in choices]
    names = [metric.name for metric in metrics]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"eval_metric has {name!r} twice")
    if collective.size > 1:
        if not objective.distributes:
            raise ValueError(
                f"{objective.name} needs all rows in one process, not {collective.size}"
            )
        metrics = [metric if metric.distributes else Gathered(metric) for metric in metrics]

    together(functools.partial(objective.check, train), collective, len(train))
    samples = [Sample(train, collective, datasets[0] if datasets else train)]
    objective.check_training(samples[0])
    for name, labels in evals.items():
        with in_evaluation_set(name):
            if labels.n_columns != train.n_columns:
                raise ValueError(
                    f"y has {labels.n_columns} columns, but {train.n_columns} in training"
                )
            together(functools.partial(objective.check, labels), collective, len(labels))
            samples.append(Sample(labels, collective))
            for metric in metrics:
                samples[-1].check(metric.check)

    if params.base_score is None:
        base_margin = objective.base_margin(samples[0])
    else:
        base_margin = [objective.margin_of(params.base_score)] * objective.n_outputs
    scales = np.array(objective.scales(samples[0]), np.float64)
    return Task(objective, np.array(base_margin, np.float64), metrics, samples, scales)
