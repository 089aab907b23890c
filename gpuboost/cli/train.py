"""`gpuboost train`."""

import contextlib
import dataclasses
import itertools
import json
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import typer

from gpuboost import formats, training
from gpuboost.automatic.holdout import hold_out
from gpuboost.booster import Booster
from gpuboost.boosting import TrainingInterrupted
from gpuboost.cli import tables
from gpuboost.cli.messages import counted, field, listed, say
from gpuboost.cli.model import Memory
from gpuboost.cli.output import check_output
from gpuboost.cli.plan import Plan, make_plan
from gpuboost.cli.reading.files import DataFile, open_data
from gpuboost.cli.settings import STANDARD_STREAM, Layout, Notation, Roles, TaskName, require_device
from gpuboost.cli.tasks import Goal, choose_goal, stated_task
from gpuboost.collective import SingleProcess
from gpuboost.data.dataset import Dataset
from gpuboost.objectives import OBJECTIVES
from gpuboost.params import NO_CHECKPOINT, Params, given_params
from gpuboost.task import pose_task

INTERRUPTED = 130
_VALID = "validation"
# Shown before the loss, which stays last since that is the one that early stopping watches.
_PLAIN_METRICS = {"binary:logistic": "error", "multi:softprob": "merror", "reg:squarederror": "mae"}


class Job(NamedTuple):
    data: Path
    output: Path
    valid: Path | None
    roles: Roles
    layout: Layout
    notation: Notation
    task: TaskName | None
    params: dict[str, Any]
    drops_unlabelled: bool
    streams: bool | None
    scores: bool


def read_params(settings: Sequence[str], **options: Any) -> dict[str, Any]:
    """`settings` are NAME=VALUE, where a value that is not JSON is text."""
    params = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, such as subsample=0.8, not {setting!r}")
        params[name] = _read_value(text)
    for name, value in options.items():
        if value is not None and name in params:
            raise ValueError(f"{name} is given both by --set and by an option of its own")
    params = given_params(options | params)
    if "objective" in params and str(params["objective"]) not in OBJECTIVES:
        Params(objective=str(params["objective"]))  # which names the nearest
    require_device(params.get("device", "auto"))
    return params


def _read_value(text: str) -> Any:
    for read in (json.loads, float, lambda text: {"True": True, "False": False}[text]):
        with contextlib.suppress(ValueError, KeyError):
            return read(text)
    return text


def run_training(job: Job) -> None:
    if job.output == STANDARD_STREAM:
        raise ValueError("a model needs a file: -o model.json")
    check_output(job.output, [job.data, job.valid])
    if job.output.suffix.lower() in (".csv", ".tsv", ".parquet", ".gz"):
        raise ValueError(f"-o names the model, which is JSON, but {job.output} is a table's name")
    objective = job.params.get("objective")
    task = stated_task(job.task, objective, job.roles.query is not None)
    with contextlib.ExitStack() as stack:
        file = open_data(job.data, job.layout, stack)
        _check_header(file, job)
        if job.valid and job.valid != STANDARD_STREAM:
            job.valid.stat()  # a wrong name fails before a large file is read
        plan = make_plan(file, job.roles, job.notation, task)
        streams = tables.is_large(plan) if job.streams is None else job.streams
        table = tables.Table(file, plan, streams, job.drops_unlabelled, stack)
        goal = choose_goal(table.targets, task, objective)
        Params.from_mapping(params := goal.params | job.params)
        data = table.dataset(goal.labels(table.targets, table.label))
        with table.naming_rows():
            _check_metrics(params, data)
        valid, evals = None, []
        if job.valid:
            valid = _read_valid(job.valid, job, plan, streams, stack)
            evals = [(valid.dataset(goal.labels(valid.targets, valid.label), data), _VALID)]
        _describe(table.label, plan, data, goal, streams)

        own = job.params | NO_CHECKPOINT
        own |= {"feature_types": table.feature_types(), "progress": None}
        extra = {
            "estimator": {"kind": goal.estimator, "params": own},
            "cli": Memory.of(plan, file, job.layout).to_json(),
        }
        started = time.monotonic()
        try:
            booster = _fit(params, data, evals)
        except TrainingInterrupted as error:
            _keep_partial(dataclasses.replace(error.booster, classes=goal.classes), job, extra)
            raise typer.Exit(INTERRUPTED) from None
        except ValueError as error:
            about = valid if valid and _VALID in str(error) else table
            raise ValueError(about.with_file_rows(str(error))) from error
        booster = dataclasses.replace(booster, classes=goal.classes)
        formats.save_model(booster, job.output, extra=extra)
        rounds, seconds = counted(booster.n_rounds, "round"), time.monotonic() - started
        print(field("model", f"{job.output}: {rounds} on {booster.device} in {seconds:.1f} s"))
        print(field("fingerprint", booster.fingerprint), flush=True)
        if job.scores:
            print(field(_VALID, _score(booster, params, data, valid)))


def _check_header(file: DataFile, job: Job) -> None:
    """A target given by its position could match a cell in a first line of data."""
    positions = list(map(str, range(len(file.names))))
    is_assumed = job.layout.has_header is None and not file.is_typed
    if is_assumed and file.names != positions and set(job.roles.target) <= set(positions):
        raise ValueError(
            f"{file.label} starts with {listed(file.names)}. Add --no-header if that is data, "
            "and otherwise --header"
        )


def _check_metrics(params: dict[str, Any], data: Dataset) -> None:
    """Otherwise an unsuitable one would fail only after the fit, or switch the trials off."""
    if "eval_metric" in params:
        task = pose_task(Params.from_mapping(params), data.labels, {}, SingleProcess())
        for metric in task.metrics:
            task.samples[0].check(metric.check)


def _read_valid(
    path: Path, job: Job, plan: Plan, streams: bool, stack: contextlib.ExitStack
) -> tables.Table:
    try:
        file = open_data(path, job.layout, stack)
        return tables.Table(file, plan, streams, job.drops_unlabelled, stack)
    except ValueError as error:
        if re.search(r"--(decimal|thousands|dates|encoding|skip|separator)", str(error)):
            raise ValueError(f"{error}. Options apply to both files, so save them alike") from error
        raise


def _describe(label: str, plan: Plan, data: Dataset, goal: Goal, streams: bool) -> None:
    names, schema = list(plan.features), data.schema
    size = f"{counted(len(data), 'row')} and {counted(len(names), 'feature')}"
    say(field("data", f"{label}: {size}{', streamed' if streams else ''}"))
    by_kind: dict[str, list[str]] = {}
    for index, name in enumerate(names):
        kind = "categories" if index in schema.categories else schema.times.get(index, "numbers")
        order = plan.features[name].order
        by_kind.setdefault(f"{kind} ({order})" if order else kind, []).append(name)
    for kind, own in by_kind.items():
        say(field(kind, listed(own)))
    for reason, own in plan.left_out.items():
        say(field("left out", f"{listed(own)} ({reason})"))
    say(field("task", f"{goal.task} {goal.reason}"))


def _with_metrics(params: dict[str, Any]) -> dict[str, Any]:
    objective = params["objective"]
    if "eval_metric" in params or objective not in _PLAIN_METRICS:
        return params
    return params | {"eval_metric": [_PLAIN_METRICS[objective], OBJECTIVES[objective].metric]}


def _fit(params: dict[str, Any], data: Dataset, evals: list[tuple[Dataset, str]]) -> Booster:
    if evals:
        params = _with_metrics(params)
    elif "n_estimators" in params:
        if "early_stopping_rounds" in params:
            raise ValueError("early_stopping_rounds needs --valid FILE, or else no --rounds")
        params = params | {"eval_metric": None}  # it is for the score of held-out rows
    return training.train(params, data, evals=evals)


def _score(
    booster: Booster, params: dict[str, Any], data: Dataset, valid: tables.Table | None
) -> str:
    if valid is not None:
        return f"{_last_scores(booster)} on {valid.label}"
    if scores := booster.params.get("held_out"):
        return f"{_spelled(scores)} on held-out rows, in the best trial"
    # Given the rounds, the library holds nothing out, so a second fit does.
    checked = Params.from_mapping(params)
    task = pose_task(checked, data.labels, {}, SingleProcess())
    folds, _ = hold_out(data, task, checked.random_state or 0)
    if not folds:
        return "none, as held-out rows could not judge this table. Add --valid FILE"
    rest, held = folds[0]
    again = _with_metrics(params) | NO_CHECKPOINT | {"n_estimators": booster.n_rounds}
    second = training.train(again | {"time_limit": None}, rest, evals=[(held, _VALID)])
    return f"{_last_scores(second)} on {counted(len(held), 'held-out row')}, in a second fit"


def _last_scores(booster: Booster) -> str:
    curves = booster.evals_result[_VALID]
    return _spelled({metric: curve[booster.n_rounds - 1] for metric, curve in curves.items()})


def _spelled(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{metric} {score:.5g}" for metric, score in scores.items())


def _keep_partial(booster: Booster, job: Job, extra: Mapping[str, Any]) -> None:
    """Under a new name, since neither an earlier model nor a later step should meet it."""
    numbers = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (job.output.with_stem(f"{job.output.stem}.partial{number}") for number in numbers)
    path = next(path for path in paths if not path.exists())
    formats.save_model(booster, path, extra=extra)
    say(f"stopped after {counted(booster.n_rounds, 'round')}, which are saved in {path}")
