"""Let Optuna end a trial whose learning curve falls behind. See examples/tuning.py."""

from collections.abc import Mapping
from typing import Any

from gpuboost.boosting import RoundInfo
from gpuboost.checks import check_number, suggest
from gpuboost.xgb.callback import Log, TrainingCallback, mean_of

__all__ = ["PruningCallback", "XGBoostPruningCallback"]


class PruningCallback(TrainingCallback):
    """Report a score to `trial` every `interval` rounds, and raise `TrialPruned` when it says so.

    `observation_key` is "set-metric", such as "validation_0-auc", or "test-auc" under `cv`, where
    the score is the mean of the folds. The default is the last metric of the last set. The score
    must improve in the study's direction. It suits `train`, `cv` and the estimators, both
    gpuboost's and those of `gpuboost.xgb`.
    """

    def __init__(self, trial: Any, observation_key: str | None = None, interval: int = 1) -> None:
        self.trial, self.observation_key = trial, observation_key
        self.interval = check_number("interval", interval, 1, 2**31, whole=True)

    def __call__(self, info: RoundInfo) -> None:
        self._report(info.round, info.scores)

    def after_iteration(self, model: Any, epoch: int, evals_log: Log) -> bool:
        latest = {
            name: {metric: mean_of(scores[-1]) for metric, scores in of_set.items()}
            for name, of_set in evals_log.items()
        }
        self._report(epoch, latest)
        return False

    def __sklearn_clone__(self) -> "PruningCallback":
        """A deep copy of a trial would report to a copy of its study."""
        return self

    def _report(self, round: int, scores: Mapping[str, Mapping[str, float]]) -> None:
        import optuna

        by_key = {f"{name}-{m}": score for name, of in scores.items() for m, score in of.items()}
        if not by_key:
            raise ValueError("pruning needs an evaluation set, whose score it watches")
        key = self.observation_key or list(by_key)[-1]
        if key not in by_key:
            raise ValueError(f"there is no score named {key!r}. {suggest(key, by_key)}")
        if round % self.interval == 0:
            self.trial.report(by_key[key], round)
            if self.trial.should_prune():
                raise optuna.TrialPruned(f"{key} was {by_key[key]:.5g} in round {round}")


XGBoostPruningCallback = PruningCallback  # its name in optuna-integration
