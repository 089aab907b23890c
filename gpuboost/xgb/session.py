"""The core's `Run`, stepped as XGBoost steps a booster, with its `obj` and `custom_metric`."""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import gpuboost
from gpuboost.arrays import Array
from gpuboost.checks import in_evaluation_set
from gpuboost.collective import SingleProcess
from gpuboost.data.columns import as_floats
from gpuboost.data.dataset import Dataset
from gpuboost.metrics import CustomMetric
from gpuboost.objectives import Objective
from gpuboost.objectives.custom import ArrayObjective
from gpuboost.params import Params
from gpuboost.run import Run, Scores, open_run
from gpuboost.task_params import TaskParams
from gpuboost.xgb import parameters, reading, zeros
from gpuboost.xgb.matrix import DMatrix, check_matrix
from gpuboost.xgb.parameters import Settings
from gpuboost.xgb.results import as_output, custom_scores

if TYPE_CHECKING:
    from gpuboost.xgb.booster import Booster

Evals = Sequence[tuple[DMatrix, str]]
Function = Callable[..., Any]

_CUSTOM_BASE_SCORE = 0.5  # where XGBoost starts when it cannot estimate the intercept
_PREDICTIONS = "predictions"  # the name of the metric that only keeps them for `custom_metric`


class _Steered(ArrayObjective):
    """A named objective with a user's gradients. The name decides base score and metrics."""

    def __init__(self, params: Any, named: Objective) -> None:
        super().__init__(params)
        self.named = named
        self.n_outputs, self.kind, self.shape = named.n_outputs, named.kind, named.shape
        vars(self).update(link=named.link, loss=getattr(named, "loss", None))

    def default_metric(self) -> str:
        return self.named.default_metric()

    def margin_of(self, base_score: float) -> float:
        return self.named.margin_of(base_score)

    def transform(self, margins: Array) -> None:
        """Beside a custom objective, a custom metric gets margins."""


@dataclasses.dataclass(frozen=True)
class _Params(Params):
    gradients: Function | None = None

    def make_objective(self, n_label_columns: int = 1) -> Objective:
        named = super().make_objective(n_label_columns)
        return named if self.gradients is None else _Steered(TaskParams(self.gradients), named)


class Session:
    """Adds rounds to `booster`. The run is open from the first of them to the end of `with`."""

    def __init__(
        self,
        booster: "Booster",
        dtrain: DMatrix,
        n_rounds: int,
        evals: Evals = (),
        obj: Function | None = None,
        custom_metric: Function | None = None,
    ) -> None:
        check_matrix(dtrain, "dtrain")
        self.booster, self._dtrain, self._n_rounds = booster, dtrain, n_rounds
        self._evals, self._obj, self._custom_metric = check_evals(evals), obj, custom_metric
        self._types = dtrain.feature_types  # a frame's take longer to find than a round to train
        self._resources = contextlib.ExitStack()
        self._run: Run | None = None
        self._settings: Settings = {}  # those that the run was opened with
        self._rates: dict[int, float] = {}
        self._sets: dict[str, Dataset] = {}
        self._predictions: list[Array] = []
        self.rounds_at_once = 1  # how many it pays to advance by

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        with self._resources:
            self.booster.settle()

    def plan_round(self) -> None:
        """Fix the next round's learning rate, which a callback may just have set."""
        round = self.booster.num_boosted_rounds() + len(self._rates)
        self._rates[round] = parameters.rate_of(self.booster.settings)

    def advance(self) -> list[Scores]:
        """Train the rounds that were planned, and return their scores."""
        settings = self.booster.settings | {"learning_rate": None}
        if self._run is None or settings != self._settings:
            self._resources.close()
            self._run, self._settings = self._open(settings), settings
        is_first = self.booster.num_boosted_rounds() == 0
        rounds = self._run.advance(len(self._rates))
        self.booster.grown(self._model, max(self._rates) + 1, self._types)
        self._rates.clear()
        if is_first:
            _check_weights(self._dtrain, self.booster, settings)
        return [self._scores(scores) for scores in rounds] if self._sets else [{} for _ in rounds]

    def _open(self, settings: Settings) -> Run:
        has_bounds = parameters.objective_name(settings) == "survival:aft"
        data, earlier, free = reading.training_set(self._dtrain, has_bounds, self.booster.settle())
        schema, self._free = data.schema, free
        self._dtype = self._dtrain.get_label().dtype

        metrics: list[Any] = parameters.metrics_of(settings) if self._evals else []
        if self._custom_metric is not None:
            metrics = [*metrics, CustomMetric(self._keep, name=_PREDICTIONS)]
        self._sets = {}
        for name, matrix in self._evals.items() if metrics else ():
            with in_evaluation_set(name):
                self._sets[name] = (
                    data
                    if matrix is self._dtrain
                    else reading.evaluation_set(matrix, has_bounds, schema, free)
                )

        values: Settings = {"max_bin": getattr(self._dtrain, "max_bin", None) or Params.max_bin}
        values |= parameters.trees_of(settings, schema) | parameters.running_of(settings)
        values |= parameters.task_of(settings, metrics)
        if earlier is None and data.base_margin is None:
            given = parameters.base_score_of(settings)
            values["base_score"] = _CUSTOM_BASE_SCORE if given is None and self._obj else given
        params = _Params(
            n_estimators=self._n_rounds,
            learning_rate=self._rates.__getitem__,
            gradients=self._obj and self._gradients,
            **values,
        )
        earlier = earlier and _continued(earlier, params)
        opening = open_run(params, data, self._sets, earlier, SingleProcess())
        run = self._resources.enter_context(opening)
        self.rounds_at_once = run.rounds_per_collect
        return run

    def _model(self) -> gpuboost.Booster:
        assert self._run is not None
        model = zeros.redirected(self._run.booster(), self._free)
        params = {name: value for name, value in model.params.items() if name != "gradients"}
        params["learning_rate"] = parameters.rate_of(self.booster.settings)
        params["eval_metric"] = self.booster.settings.get("eval_metric") if self._sets else None
        objective = getattr(model.objective, "named", model.objective)
        return dataclasses.replace(model, objective=objective, params=params)

    def _gradients(self, margins: Array, _: Dataset) -> tuple[Array, Array]:
        assert self._obj is not None
        pair = self._obj(margins.astype(self._dtype), self._dtrain)
        g, h = (as_floats(values, "the objective's result") for values in pair)
        if g.shape in ((margins.size,), (margins.size, 1)) and h.size == g.size:
            g, h = g.reshape(margins.shape), h.reshape(margins.shape)
        return g, np.maximum(h, 0)

    def _keep(self, labels: Array, predictions: Array, sample_weight: Any = None) -> float:
        self._predictions.append(predictions)
        return 0.0

    def _scores(self, scores: Scores) -> Scores:
        if self._custom_metric is None:
            return scores
        name, merged = parameters.objective_name(self._settings), {}
        for key, matrix in self._evals.items():
            values = self._predictions.pop(0)
            if self._obj is None and name == parameters.LOGIT_RAW:
                with np.errstate(divide="ignore"):
                    values = np.log(values) - np.log1p(-values)
            values = as_output(values, None if self._obj else name, self._dtype)
            merged[key] = {m: score for m, score in scores[key].items() if m != _PREDICTIONS}
            merged[key] |= custom_scores(self._custom_metric, values, matrix, merged[key])
        return merged


def _continued(earlier: gpuboost.Booster, params: _Params) -> gpuboost.Booster:
    """The core continues only under the same objective. These changes keep margins' meaning."""
    objective = copy.copy(earlier.objective)
    if objective.kind == "binary":
        objective.shape = params.scale_pos_weight or 1.0
    if params.gradients is not None:
        objective = _Steered(TaskParams(params.gradients), objective)
    return dataclasses.replace(earlier, objective=objective)


def check_evals(evals: Evals | None) -> dict[str, DMatrix]:
    named: dict[str, DMatrix] = {}
    for pair in evals or ():
        if not isinstance(pair, tuple | list) or len(pair) != 2 or not isinstance(pair[1], str):
            raise TypeError("evals must be a list of (DMatrix, name) pairs")
        check_matrix(pair[0], f"the evaluation set {pair[1]!r}")
        if pair[1] in named:
            raise ValueError(f"two evaluation sets are named {pair[1]!r}")
        named[pair[1]] = pair[0]
    return named


def _check_weights(dtrain: DMatrix, booster: "Booster", settings: Settings) -> None:
    """Refuse weights that keep the first round from splitting, where weights of 1 would not."""
    weights = dtrain.get_weight()
    if not len(weights):
        return
    forest = booster.to_gpuboost().forest
    hessian = forest.covers[forest.starts[:-1]].max()
    mean = float(weights.sum(dtype=np.float64)) / max(int(np.count_nonzero(weights)), 1)
    needed = 2 * settings.get("min_child_weight", Params.min_child_weight)
    if forest.is_leaf.all() and needed * mean <= hessian < needed:
        raise ValueError(
            f"the weights are too small for any split: their mean is {mean:.3g}, so the hessians "
            f"add up to {hessian:.3g}, and two leaves need twice min_child_weight, {needed:g}. "
            "Scale the weights to a mean of 1, or lower min_child_weight and reg_lambda"
        )
