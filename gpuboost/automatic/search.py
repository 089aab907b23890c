"""Try each recipe against held-out rows, and train a blend of the best on all rows."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuboost import boosting
from gpuboost.arrays import Array
from gpuboost.automatic.blend import Blend, Member, decoded
from gpuboost.automatic.choice import choose_blend
from gpuboost.automatic.encoding import Encoding, many_levelled
from gpuboost.automatic.holdout import hold_out
from gpuboost.automatic.recipes import Recipe, Size, list_recipes
from gpuboost.booster import Booster
from gpuboost.boosting import TrainingInterrupted, finish
from gpuboost.collective import Collective
from gpuboost.data.dataset import Dataset
from gpuboost.in_step import InStep
from gpuboost.objectives.sample import Sample
from gpuboost.params import Params, plain
from gpuboost.problem import check_tables
from gpuboost.run import Run, check_fit, open_run
from gpuboost.task import pose_task

# These count in rounds times the learning rate.
_PATIENCE, _LONGEST = 3.0, 100.0
_MOST_ROUNDS = 20_000
_TRIAL_RATE = 0.1  # a trial learns faster than the model that follows it


def fit(
    given: Mapping[str, Any],
    data: Dataset,
    evals: dict[str, Dataset],
    collective: Collective,
    earlier: Booster | None = None,
) -> Booster:
    """Train with the parameters that the user has `given`, on every process of the collective."""
    params = Params(**given)
    if isinstance(params.learning_rate, Sequence) and "n_estimators" not in given:
        rest = len(params.learning_rate) - (earlier.n_rounds if earlier else 0)
        params = dataclasses.replace(params, n_estimators=max(rest, 1))
    elif "n_estimators" not in given and earlier is None and _knows_its_loss(params):
        return _Search(given, params, data, evals, collective).fit()
    return boosting.fit(params, data, evals, collective, earlier)


def _knows_its_loss(params: Params) -> bool:
    return isinstance(params.objective, str) or params.eval_metric is not None


class _Trial(NamedTuple):
    loss: float
    recipe: Recipe  # with the rounds to train on all rows
    margins: list[Array]  # of each held-out part


class _Search:
    def __init__(
        self,
        given: Mapping[str, Any],
        params: Params,
        data: Dataset,
        evals: dict[str, Dataset],
        collective: Collective,
    ) -> None:
        self._started = time.monotonic()
        self._given, self._params, self._collective = given, params, collective
        self._data, self._evals, self._seed = data, evals, params.random_state or 0
        check_fit(params, data, evals, collective)
        labels = {name: table.labels for name, table in evals.items()}
        self._task = pose_task(params, data.labels, labels, collective, [data, *evals.values()])
        check_tables(params, data, evals, data.schema)
        sorts = "max_cat_to_onehot" in given or "max_cat_threshold" in given
        self._encodes = bool(many_levelled(data.schema)) and not sorts
        self._so_far: Booster | None = None  # the best trial's model, for Ctrl-C

    def fit(self) -> Booster:
        params, sample = self._params, self._task.samples[0]
        n_rows = sum(self._collective.gather(int((sample.all_weights > 0).sum())))
        size = Size(n_rows, sample.total_weight / n_rows)
        recipes = list_recipes(self._data.schema, size, self._task.objective, self._encodes)
        recipes = list(map(self._with_given, recipes))
        if self._evals and params.early_stopping_rounds:
            rounds = _most_rounds(recipes[0].params["learning_rate"])
            return self._train([recipes[0].changed(n_estimators=rounds)])

        folds, n_parts = hold_out(self._data, self._task, self._seed)
        if not folds:
            unwatched = {} if self._evals else {"early_stopping_rounds": None, "eval_metric": None}
            plain = dataclasses.replace(params, **unwatched)  # type: ignore[arg-type]
            return boosting.fit(plain, self._data, self._evals, self._collective)
        try:
            trials = self._try_all(recipes, folds, n_parts)
            samples = [Sample(held.labels, self._collective) for _, held in folds]
            chosen, score = choose_blend(self._task, samples, [trial.margins for trial in trials])
            recipes = [trials[number].recipe for number in chosen]
            del folds, samples, trials
            model = self._train(recipes)
        except KeyboardInterrupt as error:
            if self._so_far is None or isinstance(error, TrainingInterrupted):
                raise
            raise TrainingInterrupted(self._so_far) from None
        held_out = {self._task.metrics[-1].name: score}
        return dataclasses.replace(model, params=model.params | {"held_out": held_out})

    def _with_given(self, recipe: Recipe) -> Recipe:
        chosen = recipe.params | ({"max_depth": 0} if self._params.max_leaves else {})
        own = {name: getattr(self._params, name) for name in chosen if name in self._given}
        return recipe._replace(params=chosen | own)

    def _try_all(
        self, recipes: list[Recipe], folds: list[tuple[Dataset, Dataset]], n_parts: int
    ) -> list[_Trial]:
        """The best comes first. Under a time limit, the trials have half of it."""
        trials: list[_Trial] = []
        for recipe in recipes:
            is_late = time.monotonic() - self._started > (self._params.time_limit or math.inf) / 4
            if trials and any(self._collective.gather(is_late)):
                break
            phase = f"trial {len(trials) + 1} of {len(recipes)}"
            trial, model = self._try(recipe, folds, n_parts, phase)
            if all(trial.loss < other.loss for other in trials):
                self._so_far = model
            trials.append(trial)
        return sorted(trials, key=lambda trial: trial.loss)

    def _try(
        self, recipe: Recipe, folds: list[tuple[Dataset, Dataset]], n_parts: int, phase: str
    ) -> tuple[_Trial, Booster]:
        rate, speed = recipe.params["learning_rate"], 1.0
        if "learning_rate" not in self._given:
            speed = max(_TRIAL_RATE * recipe.pace / rate, 1.0)
            rate *= speed
        given = self._params
        patience = max(math.ceil(_PATIENCE * recipe.pace / _typical(rate)), 20)
        changes = {
            "learning_rate": rate,
            "n_estimators": _most_rounds(rate),
            "early_stopping_rounds": given.early_stopping_rounds or min(patience, 500),
            "eval_metric": given.metric_choices[-1:] or None,
            "time_limit": given.time_limit and given.time_limit / 2,
            "callbacks": None,
        }
        params = dataclasses.replace(given, **recipe.params | changes)
        with contextlib.ExitStack() as stack:
            opened = [
                self._open(stack, params, recipe, rest, {"held out": held}, number)
                for number, (rest, held) in enumerate(folds)
            ]
            trainer = InStep([run for run, _ in opened])
            try:
                model = finish(trainer, params, self._started, self._collective, phase)
            except TrainingInterrupted as error:
                self._so_far = self._so_far or decoded(error.booster, opened[0][1], self._data)
                raise KeyboardInterrupt from None
        margins = [
            _margins(run.booster(model.n_rounds - 1), encoding.encode(held), given.n_jobs)
            for (run, encoding), (_, held) in zip(opened, folds, strict=True)
        ]
        metric = trainer.metrics[-1]
        score = trainer.scores[model.n_rounds - 1]["held out"][metric.name]
        # More rows bear more rounds.
        rounds = round(model.n_rounds * speed * (1 + 0.75 / n_parts))
        loss = -score if metric.higher_is_better else score
        trial = _Trial(loss, recipe.changed(n_estimators=rounds), margins)
        return trial, decoded(model, opened[0][1], self._data)

    def _open(
        self,
        stack: contextlib.ExitStack,
        params: Params,
        recipe: Recipe,
        data: Dataset,
        evals: dict[str, Dataset],
        number: int,
    ) -> tuple[Run, Encoding]:
        seed, kind = (self._seed + number) % 2**63, recipe.categories if self._encodes else None
        sample = Sample(data.labels, self._collective)
        encoding = Encoding(data, sample, self._task.objective, kind, seed)
        params = encoding.translate(dataclasses.replace(params, random_state=seed))
        table = encoding.encode(data, is_training=True)
        tables = {name: encoding.encode(other) for name, other in evals.items()}
        return stack.enter_context(
            open_run(params, table, tables, None, self._collective)
        ), encoding

    def _train(self, recipes: list[Recipe]) -> Booster:
        evals = self._evals if len(recipes) == 1 else {}
        total = sum(recipe.params["n_estimators"] for recipe in recipes)
        patience = self._params.early_stopping_rounds if self._evals else None
        params = dataclasses.replace(
            self._params,
            **recipes[0].params | {"n_estimators": total, "early_stopping_rounds": patience},
        )
        with contextlib.ExitStack() as stack:
            members = []
            for number, recipe in enumerate(recipes):
                own = dataclasses.replace(self._params, **recipe.params)
                run, encoding = self._open(stack, own, recipe, self._data, evals, number)
                members.append(Member(run, own.n_estimators, encoding))
            blend = Blend(members, self._data, self._evals, self._task)
            try:
                model = finish(blend, params, self._started, self._collective)
            except TrainingInterrupted as error:
                raise TrainingInterrupted(self._described(error.booster, params, recipes)) from None
        return self._described(model, params, recipes)

    def _described(self, model: Booster, params: Params, recipes: list[Recipe]) -> Booster:
        chosen = tuple(
            {name: plain(value) for name, value in recipe.params.items()}
            | ({"categories": recipe.categories} if self._encodes else {})
            for recipe in recipes
        )
        if len(chosen) == 1:
            chosen[0]["n_estimators"] = model.n_rounds
        values = params.plain() | {"n_estimators": model.n_rounds, "recipes": list(chosen)}
        return dataclasses.replace(model, params=values)


def _margins(model: Booster, data: Dataset, n_jobs: int | None) -> Array:
    return np.asarray(model.add_trees(*model.read(data, None), "auto", n_jobs))


def _typical(rate: Any) -> float:
    """A schedule counts as a small rate."""
    return 0.05 if callable(rate) else float(rate)


def _most_rounds(rate: Any) -> int:
    return min(max(math.ceil(_LONGEST / _typical(rate)), 1000), _MOST_ROUNDS)
