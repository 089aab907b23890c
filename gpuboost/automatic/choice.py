"""What the held-out rows say of the trials: which columns to ignore, and which recipes to blend."""

import functools
import itertools
import math
from collections.abc import Iterable

import numpy as np

from gpuboost.arrays import Array
from gpuboost.automatic.trial import Trial
from gpuboost.data.dataset import Dataset
from gpuboost.data.device import to_host
from gpuboost.evaluation import Evaluator
from gpuboost.metrics import Metric
from gpuboost.objectives.sample import Sample
from gpuboost.task import Task
from gpuboost.threads import Pool

MOST_MEMBERS = 3
# A blend varies less than a trial can show, so each further member is granted a share of the loss:
# a fixed one, and as much as some held-out rows have.
_FAVOUR, _FAVOUR_ROWS = 0.002, 8


class Judge:
    """Scores margins, which are [row, output] for each held-out part. Lower losses are better."""

    def __init__(self, task: Task, metric: Metric, parts: list[Dataset]) -> None:
        collective = task.samples[0].collective
        self.sign, self._parts = -1.0 if metric.higher_is_better else 1.0, parts
        samples = [Sample(part.labels, collective) for part in parts]
        n_rows = sum(collective.gather(sum(map(len, parts))))
        self._favour = _FAVOUR + _FAVOUR_ROWS / max(n_rows, 200)
        judged = task._replace(metrics=[metric], samples=[samples[0], *samples])
        self._evaluator = Evaluator(judged, Pool(1))

    def loss(self, margins: Iterable[Array]) -> float:
        by_part = self._evaluator.scores(margins)
        return self.sign * math.fsum(score for (score,) in by_part) / len(by_part)

    def find_useless(self, trial: Trial) -> frozenset[int]:
        """The features without whose SHAP values the trial's models do at least as well."""
        values = [
            to_host(model.shap_values(part)).reshape(*margins.shape, model.schema.n_features + 1)
            for model, part, margins in zip(trial.models, self._parts, trial.margins, strict=True)
        ]
        pairs, whole = list(zip(trial.margins, values, strict=True)), self.loss(trial.margins)
        return frozenset(
            feature
            for feature in range(trial.models[0].schema.n_features)
            if self.loss(margins - shares[..., feature] for margins, shares in pairs) <= whole
        )

    def choose_blend(self, trials: list[Trial]) -> tuple[list[Trial], float]:
        """The trials whose mean does best, and its score."""
        sizes, numbers = range(1, MOST_MEMBERS + 1), range(len(trials))
        losses = {}
        for blend in (b for size in sizes for b in itertools.combinations(numbers, size)):
            by_part = zip(*(trials[number].margins for number in blend), strict=True)
            losses[blend] = self.loss(
                functools.reduce(np.add, margins) / len(blend) for margins in by_part
            )
        best = min(losses, key=lambda b: losses[b] - self._favour * len(b) * abs(losses[b]))
        return [trials[number] for number in best], self.sign * losses[best]
