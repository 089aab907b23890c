"""Try each recipe against held-out rows, and train a blend of the best on all rows."""

import bisect
import contextlib
import dataclasses
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from gpuboost import boosting
from gpuboost.automatic.blend import Blend, Unblended
from gpuboost.automatic.choice import Judge
from gpuboost.automatic.holdout import Holdout, hold_out
from gpuboost.automatic.recipes import Recipe, Size, list_recipes
from gpuboost.automatic.trial import Trial, most_rounds, open_member, run_trial
from gpuboost.booster import Booster
from gpuboost.boosting import TrainingInterrupted, finish
from gpuboost.collective import Collective
from gpuboost.data.dataset import Dataset
from gpuboost.metrics import make_metric
from gpuboost.params import Params, plain
from gpuboost.problem import check_tables
from gpuboost.run import check_fit
from gpuboost.task import pose_task

# In a longer table a useless column does no harm, and in a wider one too many would seem so.
_SCREENED_ROWS, _SCREENED_FEATURES = 20_000, 100
_INHERITED = (
    *("learning_rate", "max_depth", "reg_lambda", "path_smooth", "random_strength"),
    *("subsample", "colsample_bynode"),
)


def fit(
    given: Mapping[str, Any],
    data: Dataset,
    evals: dict[str, Dataset],
    collective: Collective,
    earlier: Booster | None = None,
) -> Booster:
    """Train with the parameters that the user has `given`, on every process of the collective."""
    params = Params.from_mapping(_inherited(earlier) | dict(given))
    if isinstance(params.learning_rate, Sequence) and "n_estimators" not in given:
        rest = len(params.learning_rate) - (earlier.n_rounds if earlier else 0)
        params = dataclasses.replace(params, n_estimators=max(rest, 1))
    elif "n_estimators" not in given and earlier is None and _knows_its_loss(params):
        return _Search(given, params, data, evals, collective).fit()
    return boosting.fit(params, data, evals, collective, earlier)


def _inherited(earlier: Booster | None) -> dict[str, Any]:
    """A model whose values were chosen goes on with them, on the columns as they are."""
    recipes = earlier.params.get("recipes") if earlier else None
    return {name: recipes[0].get(name) for name in _INHERITED} if recipes else {}


def _knows_its_loss(params: Params) -> bool:
    return isinstance(params.objective, str) or params.eval_metric is not None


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
        self._data, self._evals = data, evals
        check_fit(params, data, evals, collective)
        labels = {name: table.labels for name, table in evals.items()}
        self._task = pose_task(params, data.labels, labels, collective, [data, *evals.values()])
        check_tables(params, data, evals, data.schema)
        self._size = Size.of(self._task.samples[0])
        self._trials: list[Trial] = []
        self._is_half_done = False  # until then, the best trial is the better model

    def fit(self) -> Booster:
        params = self._params
        if self._evals and params.early_stopping_rounds:
            recipe = self._recipes()[0]
            rounds = most_rounds(recipe.params["learning_rate"])
            return self._train([recipe.changed(n_estimators=rounds)])
        if params.eval_metric is not None:  # a part that it cannot score is merely passed over
            self._task.metrics[-1].check(self._task.samples[0])
        holdout = hold_out(self._data, self._task, params.random_state or 0)
        if not holdout.pairs:
            if not self._evals:
                params = dataclasses.replace(params, early_stopping_rounds=None, eval_metric=None)
            return boosting.fit(params, self._data, self._evals, self._collective)

        try:
            recipes, score = self._search(holdout)
            del holdout, self._trials[1:]
            model = self._train(recipes)
        except KeyboardInterrupt as error:
            if not self._trials or (self._is_half_done and isinstance(error, TrainingInterrupted)):
                raise
            raise TrainingInterrupted(self._trials[0].models[0]) from None
        held_out = {self._task.metrics[-1].name: score}
        return dataclasses.replace(model, params=model.params | {"held_out": held_out})

    def _recipes(self, ignored: frozenset[int] = frozenset()) -> list[Recipe]:
        """With the user's values in place of the chosen ones."""
        given, schema = self._given, self._data.schema
        encodes = "max_cat_to_onehot" not in given and "max_cat_threshold" not in given
        recipes = []
        listed = list_recipes(schema, self._size, self._task.objective, encodes, ignored)
        for number, recipe in enumerate(listed):
            chosen = recipe.params | ({"max_depth": 0} if self._params.max_leaves else {})
            own = {name: getattr(self._params, name) for name in chosen if name in given}
            pace = None if "learning_rate" in given else recipe.pace
            recipes.append(recipe._replace(params=chosen | own, pace=pace, number=number))
        return recipes

    def _search(self, holdout: Holdout) -> tuple[list[Recipe], float]:
        """The recipes to blend, and their score. `_trials` keeps the best trial first."""
        params, task, trials = self._params, self._task, self._trials
        # A metric such as AUC can stop moving long before the predictions are right.
        if isinstance(params.objective, str):
            metric = make_metric(task.objective.default_metric(), task.objective, params)
            guide = metric.name
        else:
            metric, guide = task.metrics[-1], params.metric_choices[-1]
        params = dataclasses.replace(params, eval_metric=guide)
        parts = [held for _, held in holdout.pairs]
        judge, losses = Judge(task, metric, parts), list[float]()

        def attempt(recipe: Recipe) -> None:
            elapsed, limit = time.monotonic() - self._started, params.time_limit or math.inf
            if not trials or not any(self._collective.gather(elapsed > limit / 4)):
                title = f"trial {len(trials) + 1}"
                trial = run_trial(params, recipe, holdout, self._started, self._collective, title)
                place = bisect.bisect(losses, loss := judge.loss(trial.margins))
                losses.insert(place, loss)
                trials.insert(place, trial)

        recipes = self._recipes()
        for recipe in recipes:
            attempt(recipe)
        candidates, best = list(trials), trials[0]
        if len(recipes) > 1 and (useless := self._screen(judge, best)):
            screened = self._recipes(useless)
            attempt(screened[best.recipe.number])
            if trials[0] is not best:
                candidates[0], recipes = trials[0], screened
        chosen, score = Judge(task, task.metrics[-1], parts).choose_blend(candidates)
        rounds = [(trial.recipe.number, trial.recipe.params["n_estimators"]) for trial in chosen]
        return [recipes[number].changed(n_estimators=count) for number, count in rounds], score

    def _screen(self, judge: Judge, trial: Trial) -> frozenset[int]:
        """With several columns of labels, one loss would hide what the smaller ones need."""
        n_features = self._data.schema.n_features
        is_small = self._size.rows <= _SCREENED_ROWS and n_features <= _SCREENED_FEATURES
        if not is_small or self._data.labels.n_columns > 1:
            return frozenset()
        useless = judge.find_useless(trial)
        return useless if len(useless) < n_features else frozenset()

    def _train(self, recipes: list[Recipe]) -> Booster:
        given, evals = self._params, self._evals if len(recipes) == 1 else {}
        whole: dict[str, Any] = {
            "n_estimators": sum(recipe.params["n_estimators"] for recipe in recipes),
            "early_stopping_rounds": given.early_stopping_rounds if self._evals else None,
        }
        params = dataclasses.replace(given, **recipes[0].params | whole)
        with contextlib.ExitStack() as stack:
            members = []
            for number, recipe in enumerate(recipes):
                own = dataclasses.replace(given, **recipe.params)
                members.append(
                    open_member(stack, own, recipe, self._data, evals, number, self._collective)
                )
            is_blend = len(members) > 1
            trainer = Blend(members, self._evals, self._task) if is_blend else Unblended(members)
            try:
                model = finish(trainer, params, self._started, self._collective)
            except TrainingInterrupted as error:
                self._is_half_done = 2 * error.booster.n_rounds >= params.n_estimators
                raise TrainingInterrupted(_described(error.booster, params, recipes)) from None
        return _described(model, params, recipes)


def _described(model: Booster, params: Params, recipes: list[Recipe]) -> Booster:
    """The model with what was chosen for it."""
    chosen = [
        plain(recipe.params) | ({"categories": recipe.plan.kind} if recipe.plan.kind else {})
        for recipe in recipes
    ]
    if len(chosen) == 1:
        chosen[0]["n_estimators"] = model.n_rounds
    names = model.schema.names or range(model.schema.n_features)
    ignored = [names[feature] for feature in sorted(recipes[0].plan.ignored)]
    values = {"n_estimators": model.n_rounds, "recipes": chosen, "ignored": ignored}
    return dataclasses.replace(model, params=params.plain() | values)
