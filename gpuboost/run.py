"""One fit in progress: a back end, and the rounds that it has finished."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from gpuboost import devices
from gpuboost.backends.cpu.backend import CpuBackend
from gpuboost.backends.protocol import Backend, Problem, Step
from gpuboost.booster import Booster
from gpuboost.checkpoint import Checkpoint
from gpuboost.collective import Collective
from gpuboost.data.dataset import Dataset
from gpuboost.data.device import home_of
from gpuboost.data.sparse import sparse_missing
from gpuboost.metrics import Metric
from gpuboost.model.forest import Forest, concatenate, cut_trees
from gpuboost.params import Params
from gpuboost.problem import pose_problem
from gpuboost.resources import check_host_memory, check_worker_memory, training_bytes
from gpuboost.threads import Pool
from gpuboost.tree.assembly import assemble_forest
from gpuboost.tree.grower import grow_round

T = TypeVar("T")
Scores = dict[str, dict[str, float]]  # set, then metric


class Run:
    """Rounds are numbered from the first of the model that is continued, if there is one.

    The rounds of a checkpoint are replayed rather than trained, so that early stopping and
    callbacks see what they would have seen.
    """

    def __init__(
        self,
        params: Params,
        problem: Problem,
        backend: Backend,
        eval_names: list[str],
        earlier: Booster | None,
        checkpoint: Checkpoint | None,
        collective: Collective,
    ) -> None:
        self._params, self._problem, self._backend = params, problem, backend
        self._eval_names, self._checkpoint, self._collective = eval_names, checkpoint, collective
        self.device, self.rounds_per_collect = backend.name, backend.rounds_per_collect
        self.metrics, self.schema = problem.task.metrics, problem.schema
        self.first_round = 0 if earlier is None else earlier.n_rounds
        self.scores: list[Scores] = []  # of each finished round
        stored = checkpoint.stored if checkpoint else None
        self._given = stored or earlier  # the rounds before `_steps`
        self._stored_scores = _scores_of(stored, self.first_round) if stored else []
        self._steps: list[Step] = []
        self._sparse_missing = sparse_missing(problem.tables[0].features, collective)
        if self._sparse_missing is False and earlier is not None:
            self._sparse_missing = bool(earlier.sparse_missing)

    def advance(self, count: int) -> list[Scores]:
        """Finish `count` more rounds, and return their scores."""
        end = len(self.scores) + count
        self.scores += self._stored_scores[len(self.scores) : end]
        if len(self.scores) < end:
            self._train(range(self.first_round + len(self.scores), self.first_round + end))
            self.save(is_last=False)
        return self.scores[-count:]

    def _train(self, rounds: range) -> None:
        rates = list(map(self._params.rate_at, rounds))  # a user's code, so not on our stream
        with self._backend.active():
            for round, rate in zip(rounds, rates, strict=True):
                grow_round(self._backend, self._collective, self._problem, round, rate)
            steps, scores = self._backend.collect(), self._backend.scorer.collect()
        self._collective.confirm()
        for index, step in enumerate(steps):
            _check_step(step, rounds[index // self._problem.steps_per_round])
        self._steps += steps
        self.scores += [name_scores(sets, self._eval_names, self.metrics) for sets in scores]

    def save(self, *, is_last: bool) -> None:
        """Write the checkpoint, if one is due."""
        checkpoint, n_rounds = self._checkpoint, self.first_round + len(self.scores)
        if checkpoint and self.scores and checkpoint.wants(n_rounds, is_last=is_last):
            checkpoint.save(self.booster())

    def forest(self, first: int, end: int) -> Forest:
        """The trees of these rounds, counted from the model's first."""
        problem, given = self._problem, self._given
        n_given, n_steps = given.n_rounds if given else 0, problem.steps_per_round
        parts = []
        if given and first < n_given:
            n_trees = n_steps * len(problem.base_margin)
            parts.append(cut_trees(given.forest, first * n_trees, min(end, n_given) * n_trees))
        if end > n_given:
            steps = self._steps[max(first - n_given, 0) * n_steps : (end - n_given) * n_steps]
            parts.append(assemble_forest(steps, problem.cuts, problem.base_margin))
        return functools.reduce(concatenate, parts)

    def booster(self, best: int | None = None) -> Booster:
        """The model so far, or up to the `best` of this run's rounds, counted from 0."""
        problem = self._problem
        n_rounds = self.first_round + (len(self.scores) if best is None else best + 1)
        fine = set(np.flatnonzero(problem.cuts.needs_float64).tolist())
        return Booster(
            forest=self.forest(0, n_rounds),
            schema=problem.schema,
            objective=problem.task.objective,
            n_rounds=n_rounds,
            needs_base_margin=problem.has_offsets,
            device=self.device,
            params=self._params.plain(),
            evals_result=curves_of(self.scores),
            best_iteration=None if best is None else self.first_round + best,
            best_score=watched_score(self.scores[best])
            if best is not None and self._eval_names
            else None,
            float64_features=tuple(
                sorted(fine.union(self._given.float64_features if self._given else ()))
            ),
            sparse_missing=self._sparse_missing,
        )


def _check_step(step: Step, round: int) -> None:
    n_finite = np.count_nonzero(np.isfinite(step.nodes["value"]))  # quicker than `all`
    if np.count_nonzero(step.scales["diverged"]) or n_finite < len(step.nodes):
        raise FloatingPointError(
            f"training diverged in round {round}: a gradient or a leaf is not finite. Lower "
            "learning_rate, raise reg_lambda, set max_delta_step, or rescale the labels"
        )


def name_scores(sets: list[list[float]], names: list[str], metrics: list[Metric]) -> Scores:
    """One round of a scorer's results, by the names of its sets and metrics."""
    return {
        name: {metric.name: score for metric, score in zip(metrics, values, strict=True)}
        for name, values in zip(names, sets, strict=True)
    }


def curves_of(rounds: list[Scores]) -> dict[str, dict[str, list[float]]]:
    return {
        name: {metric: [scores[name][metric] for scores in rounds] for metric in first}
        for name, first in (rounds[0] if rounds else {}).items()
    }


def _scores_of(booster: Booster, first_round: int) -> list[Scores]:
    """The inverse of `curves_of`."""
    curves = booster.evals_result.items()
    return [
        {name: {metric: curve[index] for metric, curve in own.items()} for name, own in curves}
        for index in range(booster.n_rounds - first_round)
    ]


def watched_score(scores: Scores) -> float:
    """The last metric on the last set, which early stopping watches."""
    return list(list(scores.values())[-1].values())[-1]


def _place(
    params: Params,
    data: Dataset,
    evals: dict[str, Dataset],
    collective: Collective,
    on_cpu: Callable[[], T],
    on_gpu: Callable[[devices.Card], T],
) -> T:
    def checked_on_cpu() -> T:
        needed = training_bytes(params, data, list(evals.values()))
        check_worker_memory(needed, collective.spare_bytes)
        check_host_memory(needed)
        return on_cpu()

    n_outputs = params.make_objective(data.labels.n_columns).n_outputs
    cells = sum(collective.gather(data.features.size)) * n_outputs
    is_large = devices.is_large_fit(cells, params.n_estimators * params.num_parallel_tree)
    home = home_of(data.features)
    device = collective.choose_device(params.device, is_large or home is not None)
    return devices.run_on_device(device, is_large, checked_on_cpu, on_gpu, home)


def check_fit(
    params: Params, data: Dataset, evals: dict[str, Dataset], collective: Collective
) -> None:
    """Refuse at once a device that is not there, and a job too large for the host."""
    _place(params, data, evals, collective, lambda: None, lambda card: None)


@contextlib.contextmanager
def open_run(
    params: Params,
    data: Dataset,
    evals: dict[str, Dataset],
    earlier: Booster | None,
    collective: Collective,
) -> Iterator[Run]:
    """Bin this process's rows on the device that `params` asks for, and hold its memory."""
    earlier = None if earlier is None else earlier.for_table(data)
    with Pool(params.n_jobs) as pool, contextlib.ExitStack() as resources:

        @functools.cache
        def pose() -> tuple[Problem, Checkpoint | None]:
            saves = params.checkpoint is not None
            checkpoint = Checkpoint(params, data, evals, earlier, collective) if saves else None
            given = (checkpoint.stored if checkpoint else None) or earlier
            return pose_problem(params, data, evals, given, pool, collective), checkpoint

        def on_cpu() -> Backend:
            return CpuBackend(pose()[0], pool, collective)

        def on_gpu(card: devices.Card) -> Backend:
            from gpuboost.backends.cuda.backend import CudaBackend
            from gpuboost.backends.cuda.gpu import hold_gpu

            problem = pose()[0]
            with contextlib.ExitStack() as attempt:
                gpu = attempt.enter_context(hold_gpu(card))
                with gpu.current():
                    backend = CudaBackend(problem, pool, gpu, collective)
                resources.push(attempt.pop_all())
            return backend

        backend = _place(params, data, evals, collective, on_cpu, on_gpu)
        problem, checkpoint = pose()
        run = Run(params, problem, backend, list(evals), earlier, checkpoint, collective)
        try:
            yield run
        finally:
            run.save(is_last=True)
