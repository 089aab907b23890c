"""Which recipes to blend, judged by the mean of their margins on the held-out rows."""

import itertools
import math

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cpu.scoring import CpuScorer
from gpuboost.objectives.sample import Sample
from gpuboost.task import Task
from gpuboost.threads import Pool

MOST_MEMBERS = 3
_FAVOUR = 0.002  # of the loss, for each further member: a blend varies less than a trial can show


def choose_blend(
    task: Task, samples: list[Sample], margins: list[list[Array]]
) -> tuple[tuple[int, ...], float]:
    """The numbers of the recipes to blend, and the blend's score.

    `margins` are [recipe][part], each [row, output] of that part's sample.
    """
    metric = task.metrics[-1]
    sign = -1.0 if metric.higher_is_better else 1.0
    means = [np.zeros(part.shape[::-1]) for part in margins[0]]
    judged = task._replace(metrics=[metric], samples=[samples[0], *samples])
    scorer = CpuScorer(judged, [means[0], *means], Pool(1), samples[0].collective)

    def score(blend: tuple[int, ...]) -> float:
        for part, mean in enumerate(means):
            mean[:] = sum(margins[recipe][part].T for recipe in blend) / len(blend)
        scorer.evaluate()
        (by_part,) = scorer.collect()
        return math.fsum(value for (value,) in by_part) / len(means)

    sizes = range(1, MOST_MEMBERS + 1)
    blends = (b for size in sizes for b in itertools.combinations(range(len(margins)), size))
    scores = {blend: score(blend) for blend in blends}
    best = min(scores, key=lambda b: sign * scores[b] - _FAVOUR * len(b) * abs(scores[b]))
    return best, scores[best]
