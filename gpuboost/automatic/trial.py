"""Training one recipe: as a trial against held-out rows, or as a member of the final blend."""

import contextlib
import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from gpuboost.arrays import Array
from gpuboost.automatic.blend import Member, Unblended, decoded
from gpuboost.automatic.encoding import Encoding
from gpuboost.automatic.holdout import Holdout
from gpuboost.automatic.recipes import Recipe
from gpuboost.booster import Booster
from gpuboost.boosting import finish
from gpuboost.collective import Collective
from gpuboost.data.dataset import Dataset
from gpuboost.objectives.sample import Sample
from gpuboost.params import Params
from gpuboost.run import open_run

_TRIAL_RATE = 0.1  # a trial learns faster than the model that follows it
_PATIENCE, _LONGEST = 3.0, 100.0  # in rounds times the learning rate
_MOST_ROUNDS = 20_000


class Trial(NamedTuple):
    recipe: Recipe  # with the rounds to train on all rows
    models: list[Booster]  # for each held-out part
    margins: list[Array]  # [row, output] of that part


def open_member(
    stack: contextlib.ExitStack,
    params: Params,
    recipe: Recipe,
    data: Dataset,
    evals: dict[str, Dataset],
    number: int,
    collective: Collective,
) -> Member:
    """`params` already has the recipe's. Each `number` has its own seed."""
    seed = ((params.random_state or 0) + number) % 2**63
    objective = params.make_objective(data.labels.n_columns)
    sample = Sample(data.labels, collective)
    encoding = Encoding(data, sample, objective, recipe.plan, seed)
    params = encoding.translate(dataclasses.replace(params, random_state=seed))
    table = encoding.encode(data, is_training=True)
    tables = {name: encoding.encode(other) for name, other in evals.items()}
    run = stack.enter_context(open_run(params, table, tables, None, collective))
    return Member(run, params.n_estimators, encoding)


def run_trial(
    given: Params,
    recipe: Recipe,
    holdout: Holdout,
    started: float,
    collective: Collective,
    title: str,
) -> Trial:
    """Under a time limit, the trials have half of it."""
    rate = recipe.params["learning_rate"]
    speed = max(_TRIAL_RATE * recipe.pace / rate, 1.0) if recipe.pace else 1.0
    rate = rate * speed if recipe.pace else rate
    patience = min(max(math.ceil(_PATIENCE * (recipe.pace or 1) / _typical(rate)), 20), 500)
    changes = {
        "learning_rate": rate,
        "n_estimators": most_rounds(rate),
        "early_stopping_rounds": given.early_stopping_rounds or patience,
        "time_limit": given.time_limit and given.time_limit / 2,
        "callbacks": None,
    }
    params = dataclasses.replace(given, **recipe.params | changes)
    with contextlib.ExitStack() as stack:
        members = [
            open_member(stack, params, recipe, rest, {"held out": held}, number, collective)
            for number, (rest, held) in enumerate(holdout.pairs)
        ]
        first = finish(Unblended(members), params, started, collective, title)
    models = [first, *(decoded(m.run.booster(first.n_rounds - 1), m.encoding) for m in members[1:])]
    margins = [
        np.asarray(model.add_trees(*model.read(held, None), given.device, given.n_jobs))
        for model, (_, held) in zip(models, holdout.pairs, strict=True)
    ]
    n_rounds = round(first.n_rounds * speed * (1 + 0.75 / holdout.n_parts))  # more rows bear more
    return Trial(recipe.changed(n_estimators=n_rounds), models, margins)


def most_rounds(rate: Any) -> int:
    return min(max(math.ceil(_LONGEST / _typical(rate)), 1000), _MOST_ROUNDS)


def _typical(rate: Any) -> float:
    """A schedule counts as a small rate."""
    return 0.05 if callable(rate) else float(rate)
