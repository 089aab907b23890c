"""One fit in progress: a back end, and the rounds that it has finished."""

import contextlib
from collections.abc import Iterator

import numpy as np

from gpuboost import devices
from gpuboost.backends.cpu.backend import CpuBackend
from gpuboost.backends.protocol import Backend, Problem, Step
from gpuboost.booster import Booster
from gpuboost.collective import Collective
from gpuboost.data.dataset import Dataset
from gpuboost.data.device import home_of
from gpuboost.model.forest import concatenate
from gpuboost.params import Params
from gpuboost.problem import pose_problem
from gpuboost.threads import Pool
from gpuboost.tree.assembly import assemble_forest
from gpuboost.tree.grower import grow_round

Scores = dict[str, dict[str, float]]  # set, then metric


class Run:
    """Rounds are numbered from the first of the model that is continued, if there is one."""

    def __init__(
        self,
        params: Params,
        problem: Problem,
        backend: Backend,
        eval_names: list[str],
        earlier: Booster | None,
        collective: Collective,
    ) -> None:
        self._params, self._problem, self._backend = params, problem, backend
        self._eval_names, self._earlier, self._collective = eval_names, earlier, collective
        self.device, self.rounds_per_collect = backend.name, backend.rounds_per_collect
        self.metrics = problem.task.metrics
        self.first_round = 0 if earlier is None else earlier.n_rounds
        self.scores: list[Scores] = []  # of each finished round
        self._steps: list[Step] = []

    def advance(self, count: int) -> list[Scores]:
        """Train `count` more rounds, and return their scores."""
        start = self.first_round + len(self.scores)
        with self._backend.active():
            for round in range(start, start + count):
                rate = self._params.rate_at(round)
                grow_round(self._backend, self._collective, self._problem, round, rate)
            steps, scores = self._backend.collect(), self._backend.scorer.collect()
        for step in steps:
            self._check(step)
            self._steps.append(step)
        names = [metric.name for metric in self.metrics]
        for sets in scores:
            by_metric = (dict(zip(names, values, strict=True)) for values in sets)
            self.scores.append(dict(zip(self._eval_names, by_metric, strict=True)))
        return self.scores[-count:]

    def _check(self, step: Step) -> None:
        if step.scales["diverged"].any() or not np.isfinite(step.nodes["value"]).all():
            round = self.first_round + len(self._steps) // self._problem.steps_per_round
            raise FloatingPointError(
                f"training diverged in round {round}: a gradient or a leaf is not finite. Lower "
                "learning_rate, raise reg_lambda, set max_delta_step, or rescale the labels"
            )

    def booster(self, best: int | None = None) -> Booster:
        """The model so far, or up to the `best` of this run's rounds, counted from 0."""
        problem, n_rounds = self._problem, len(self.scores) if best is None else best + 1
        steps = self._steps[: n_rounds * problem.steps_per_round]
        forest = assemble_forest(steps, problem.cuts, problem.base_margin)
        curves = {
            name: {metric: [scores[name][metric] for scores in self.scores] for metric in first}
            for name, first in self.scores[0].items()
        }
        return Booster(
            forest=forest if self._earlier is None else concatenate(self._earlier.forest, forest),
            schema=problem.schema,
            objective=problem.task.objective,
            n_rounds=self.first_round + n_rounds,
            needs_base_margin=problem.has_offsets,
            device=self.device,
            params=self._params.plain(),
            evals_result=curves,
            best_iteration=None if best is None else self.first_round + best,
            best_score=None if best is None else watched_score(self.scores[best]),
        )


def watched_score(scores: Scores) -> float:
    """The last metric on the last set, which early stopping watches."""
    return list(list(scores.values())[-1].values())[-1]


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
        problem = pose_problem(params, data, evals, earlier, pool, collective)

        def on_cpu() -> Backend:
            return CpuBackend(problem, pool, collective)

        def on_gpu(card: devices.Card) -> Backend:
            from gpuboost.backends.cuda.backend import CudaBackend
            from gpuboost.backends.cuda.gpu import open_gpu

            with contextlib.ExitStack() as attempt:
                gpu = attempt.enter_context(open_gpu(card))
                backend = CudaBackend(problem, pool, gpu, collective)
                resources.push(attempt.pop_all())
            return backend

        cells = int(problem.row_entries * problem.capacity.all_rows)
        is_large = devices.is_large_fit(cells, params.n_estimators * params.num_parallel_tree)
        home = home_of(data.features)
        backend = devices.run_on_device(params.device, is_large, on_cpu, on_gpu, home)
        yield Run(params, problem, backend, list(evals), earlier, collective)
