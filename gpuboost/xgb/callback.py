"""XGBoost's training callbacks."""

import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from gpuboost.checks import check_number, suggest
from gpuboost.formats.atomic import replacing

# Set, then metric, then round. Under `cv` a score is a pair: the mean and the deviation.
Log: TypeAlias = dict[str, dict[str, list[Any]]]

_HIGHER_IS_BETTER = ("auc", "pre", "map", "ndcg")


class TrainingCallback:
    """`model` is a `Booster`, and `epoch` counts from this call's first round. True stops it."""

    EvalsLog: TypeAlias = Log

    def before_training(self, model: Any) -> Any:
        return model

    def after_training(self, model: Any) -> Any:
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: Log) -> bool:
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: Log) -> bool:
        return False


class LearningRateScheduler(TrainingCallback):
    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        if not callable(learning_rates) and not hasattr(learning_rates, "__len__"):
            raise TypeError(f"learning_rates must be a function or a list, not {learning_rates!r}")
        self.learning_rates = learning_rates

    def before_iteration(self, model: Any, epoch: int, evals_log: Log) -> bool:
        rates = self.learning_rates
        if not callable(rates) and epoch >= len(rates):
            raise ValueError(f"learning_rates lists {len(rates)} rates for {epoch + 1} rounds")
        model.set_param("learning_rate", rates(epoch) if callable(rates) else rates[epoch])
        return False


class EarlyStopping(TrainingCallback):
    """Stop when a score has not improved by more than `min_delta` for `rounds` rounds.

    By default it is the last metric of the last set, and its name decides the direction.
    """

    def __init__(
        self,
        rounds: int,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool | None = False,
        min_delta: float = 0.0,
    ) -> None:
        self.rounds: int = check_number("early_stopping_rounds", rounds, 0, 2**31, whole=True)
        self.min_delta = check_number("min_delta", min_delta, 0.0, float("inf"))
        self.metric_name, self.data = metric_name, data_name
        self.maximize, self.save_best = maximize, save_best
        self.starting_round = self.current_rounds = 0  # the latter since the best one
        self._best: float | None = None

    def before_training(self, model: Any) -> Any:
        if self.save_best and hasattr(model, "cvfolds"):
            raise ValueError("save_best has no effect in cv, which returns no model")
        self.starting_round, self.current_rounds, self._best = model.num_boosted_rounds(), 0, None
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: Log) -> bool:
        if not evals_log:
            raise ValueError("early stopping needs an evaluation set and a metric")
        of_set = evals_log[_choose("evaluation set", self.data, evals_log)]
        metric = _choose("metric", self.metric_name, of_set)
        score, round = mean_of(of_set[metric][-1]), self.starting_round + epoch
        if score != score:
            raise ValueError(f"early stopping watches {metric}, which is NaN in round {round}")
        by_name = metric.startswith(_HIGHER_IS_BETTER) and metric != "mape"
        merit = score if (by_name if self.maximize is None else self.maximize) else -score
        if self._best is None or merit - self.min_delta > self._best:
            self._best, self.current_rounds = merit, 0
            model.set_attr(best_iteration=round, best_score=score)
        else:
            self.current_rounds += 1
        return self.current_rounds >= self.rounds

    def after_training(self, model: Any) -> Any:
        if not self.save_best or self._best is None:
            return model
        best = model[: model.best_iteration + 1]
        best.set_attr(**model.attributes())
        return best


class EvaluationMonitor(TrainingCallback):
    """Print the scores every `period` rounds, and those of the last round."""

    def __init__(
        self,
        rank: int = 0,
        period: int = 1,
        show_stdv: bool = False,
        logger: Callable[[str], None] | None = None,
    ) -> None:
        self.period = check_number("the period of printing", period, 1, 2**31, whole=True)
        self.show_stdv, self._logger = show_stdv, logger
        self._unprinted = ""

    def after_iteration(self, model: Any, epoch: int, evals_log: Log) -> bool:
        cells = [
            f"\t{name}-{metric}:{self._format(scores[-1])}"
            for name, of_set in evals_log.items()
            for metric, scores in of_set.items()
        ]
        self._unprinted = f"[{epoch}]{''.join(cells)}\n" if cells else ""
        if epoch % self.period == 0:
            self._print()
        return False

    def after_training(self, model: Any) -> Any:
        self._print()
        return model

    def _format(self, score: Any) -> str:
        has_deviation = self.show_stdv and isinstance(score, tuple)
        return f"{mean_of(score):.5f}" + (f"+{score[1]:.5f}" if has_deviation else "")

    def _print(self) -> None:
        line, self._unprinted = self._unprinted, ""
        if line and self._logger is not None:
            self._logger(line)
        elif line:
            print(line, end="", flush=True)


class TrainingCheckPoint(TrainingCallback):
    """Every `interval` rounds, save the model in `directory` as `name_round.ubj` or `.pkl`."""

    default_format = "ubj"

    def __init__(
        self, directory: Any, name: str = "model", as_pickle: bool = False, interval: int = 100
    ) -> None:
        self._directory, self._name, self._as_pickle = Path(directory), name, as_pickle
        self._interval = check_number("interval", interval, 1, 2**31, whole=True)

    def after_iteration(self, model: Any, epoch: int, evals_log: Log) -> bool:
        if epoch and epoch % self._interval == 0:
            stem = f"{self._name}_{model.num_boosted_rounds() - 1}"
            if self._as_pickle:
                with replacing(self._directory / f"{stem}.pkl") as path:
                    path.write_bytes(pickle.dumps(model))
            else:
                model.save_model(self._directory / f"{stem}.{self.default_format}")
        return False


def mean_of(score: Any) -> float:
    return float(score[0] if isinstance(score, tuple) else score)


def _choose(what: str, name: str | None, known: dict[str, Any]) -> str:
    if name and name not in known:
        raise ValueError(f"early stopping finds no {what} {name!r}. {suggest(name, known)}")
    return name or list(known)[-1]
