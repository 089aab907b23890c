"""The boosting loop, and the reasons to end it."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from gpuboost.booster import Booster
from gpuboost.collective import Collective
from gpuboost.data.dataset import Dataset
from gpuboost.metrics import Metric
from gpuboost.params import Params
from gpuboost.progress import Progress
from gpuboost.run import Scores, open_run, watched_score

_NEGLIGIBLE = 3e-4
_BATCH_SECONDS = 0.2  # Ctrl-C cannot end the wait for a batch, and loses its rounds


class RoundInfo(NamedTuple):
    """What a callback gets after each round. It stops the fit by returning True."""

    round: int  # counted from 0, at the model's first round
    scores: Scores  # evaluation set, then metric
    booster: Callable[[], Booster]  # makes the model so far


class TrainingInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped a fit. `booster` is the model of the rounds that it had finished.

    From `cv`, that is the first fold's, and `boosters` has each fold's.
    """

    def __init__(self, *boosters: Booster) -> None:
        super().__init__(*boosters)
        self.booster, self.boosters = boosters[0], list(boosters)

    def __str__(self) -> str:
        return (
            f"training stopped with {self.booster.n_rounds} rounds. An estimator keeps them; "
            "otherwise they are this exception's .booster (at a prompt, sys.last_value.booster)"
        )


class Trainer(Protocol):
    """A `Run`, or several in step."""

    device: str
    rounds_per_collect: int
    first_round: int
    metrics: list[Metric]
    scores: list[Scores]  # of each finished round

    def advance(self, count: int) -> list[Scores]: ...

    def booster(self, best: int | None = None) -> Booster: ...


def boost(
    trainer: Trainer, params: Params, started: float, collective: Collective, trial: str = ""
) -> int | None:
    """Train until something says stop. Under early stopping, return the first best round.

    A named `trial` has no patience for gains that are negligible beside those so far.
    """
    patience = params.early_stopping_rounds
    sign = -1.0 if trainer.metrics[-1].higher_is_better else 1.0
    done, end, best, best_loss = 0, params.n_estimators, 0, math.inf
    gained_at, to_beat, first_loss = 0, math.inf, math.nan
    if not callable(params.learning_rate):
        params.rate_at(trainer.first_round + end - 1)  # a list that is too short fails at once
    is_watched = bool(params.callbacks) or params.time_limit is not None
    batch, largest_batch = 1, 1 if is_watched else trainer.rounds_per_collect

    with Progress(end, trainer.device, params.progress, trial) as progress:
        # A batch never passes the round at which early stopping could end the fit.
        while (count := min(min(end, gained_at + 1 + (patience or end)) - done, batch)) > 0:
            batch_started = time.monotonic()
            for scores in trainer.advance(count):
                loss = sign * watched_score(scores) if patience else math.inf
                if math.isnan(loss):
                    raise ValueError(
                        f"early stopping watches {trainer.metrics[-1].name}, which is NaN in round "
                        f"{trainer.first_round + done}"
                    )
                if loss < best_loss:
                    best, best_loss = done, loss
                first_loss = first_loss if done else loss
                if loss < to_beat:
                    gained_at = done
                    to_beat = loss - _NEGLIGIBLE * (first_loss - loss) if trial else loss
                done += 1
            progress.advance(count, scores)
            if largest_batch > 1:
                is_slow = any(collective.gather(time.monotonic() - batch_started > _BATCH_SECONDS))
                batch = max(batch // 2, 1) if is_slow else min(2 * batch, largest_batch)
            if is_watched:
                info = RoundInfo(trainer.first_round + done - 1, scores, trainer.booster)
                results = [callback(info) for callback in params.callbacks or ()]
                stops = [isinstance(result, bool | np.bool_) and bool(result) for result in results]
                stops.append(time.monotonic() - started >= (params.time_limit or math.inf))
                if any(collective.gather(any(stops))):
                    break
    return best if patience else None


def finish(
    trainer: Trainer, params: Params, started: float, collective: Collective, trial: str = ""
) -> Booster:
    """Train to the end and return the model. Ctrl-C raises `TrainingInterrupted`."""
    try:
        best = boost(trainer, params, started, collective, trial)
    except KeyboardInterrupt:
        if not trainer.scores:
            raise
        pick = np.argmax if trainer.metrics[-1].higher_is_better else np.argmin
        curve = map(watched_score, trainer.scores)
        best = int(pick(list(curve))) if params.early_stopping_rounds else None
        raise TrainingInterrupted(trainer.booster(best)) from None
    return trainer.booster(best)


def fit(
    params: Params,
    data: Dataset,
    evals: dict[str, Dataset],
    collective: Collective,
    earlier: Booster | None = None,
) -> Booster:
    """Train on this process's rows, in step with the other processes of the collective."""
    started = time.monotonic()
    for name in ("early_stopping_rounds", "eval_metric"):
        if getattr(params, name) is not None and not evals:
            raise ValueError(f"{name} needs an evaluation set")
    with open_run(params, data, evals, earlier, collective) as run:
        return finish(run, params, started, collective)
