"""The mean of several models, trained as one whose rounds they take turns to add."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from gpuboost.automatic.encoding import Encoding
from gpuboost.booster import Booster
from gpuboost.data.dataset import Dataset, first_margins
from gpuboost.data.device import home_of, to_host
from gpuboost.data.sparse import Features
from gpuboost.evaluation import Evaluator
from gpuboost.in_step import InStep
from gpuboost.model.forest import Forest, concatenate, take_trees
from gpuboost.objectives.point import identity
from gpuboost.prediction import ALL_TREES, Predictor
from gpuboost.run import Run, Scores, curves_of, name_scores
from gpuboost.task import Task
from gpuboost.threads import Pool


class Member(NamedTuple):
    run: Run  # without evaluation sets, if it is part of a blend
    n_rounds: int
    encoding: Encoding


def decoded(booster: Booster, encoding: Encoding) -> Booster:
    """A model of an encoded table, as one of the user's."""
    return dataclasses.replace(
        booster,
        forest=encoding.decode(booster.forest),
        schema=encoding.schema,
        float64_features=encoding.originals(booster.float64_features),
        sparse_missing=encoding.sparse_missing,
    )


class Unblended(InStep):
    """Members that train in step, each for itself. The model is the first one's."""

    def __init__(self, members: list[Member]) -> None:
        super().__init__([member.run for member in members])
        self._encoding = members[0].encoding

    def booster(self, best: int | None = None) -> Booster:
        return decoded(super().booster(best), self._encoding)


class Blend:
    """Any first rounds of it hold the same share of each member's."""

    def __init__(self, members: list[Member], evals: dict[str, Dataset], task: Task) -> None:
        self._members = members
        first = members[0].run
        self.device, self.metrics, self.first_round = first.device, first.metrics, 0
        self.rounds_per_collect = min(member.run.rounds_per_collect for member in members)
        self.scores: list[Scores] = []
        counts = [member.n_rounds for member in members]
        times = np.concatenate([(np.arange(count) + 0.5) / count for count in counts])
        self._turns = np.repeat(np.arange(len(members)), counts)[np.argsort(times, kind="stable")]
        self._curves = _Curves(members, evals, task) if evals else None

    def advance(self, count: int) -> list[Scores]:
        turns = self._turns[len(self.scores) :][:count].tolist()
        rounds = [len(member.run.scores) for member in self._members]
        for index in sorted(set(turns)):
            self._members[index].run.advance(turns.count(index))
        for index in turns:
            rounds[index] += 1
            if self._curves is None:
                self.scores.append({})
            else:
                trees = self._members[index].run.forest(rounds[index] - 1, rounds[index])
                self.scores.append(self._curves.add(index, self._share(trees)))
        return self.scores[-count:]

    def _share(self, forest: Forest) -> Forest:
        nodes = forest.nodes.copy()
        nodes["value"] /= len(self._members)
        return forest._replace(nodes=nodes)

    def booster(self, best: int | None = None) -> Booster:
        turns = self._turns[: len(self.scores)]
        counts = np.bincount(turns, minlength=len(self._members)).tolist()
        parts = [
            decoded(run.booster(count - 1 if count < len(run.scores) else None), encoding)
            for (run, _, encoding), count in zip(self._members, counts, strict=True)
            if count
        ]
        forest = functools.reduce(concatenate, (part.forest for part in parts))
        trees = np.arange(len(forest.depths)).reshape(len(turns), -1)
        order = np.argsort(np.argsort(turns, kind="stable"))
        return dataclasses.replace(
            parts[0],
            forest=self._share(take_trees(forest, trees[order].reshape(-1))),
            n_rounds=len(turns),
            evals_result=curves_of(self.scores),
            best_iteration=None,
            best_score=None,
            float64_features=tuple(sorted({f for part in parts for f in part.float64_features})),
        )


class _Curves:
    """Scores the blend on the evaluation sets, which no member can do alone."""

    def __init__(self, members: list[Member], evals: dict[str, Dataset], task: Task) -> None:
        self._names, self._metrics = list(evals), task.metrics
        self._features: list[list[Features]] = [
            [m.encoding.encode(table).features_for(m.run.schema) for table in evals.values()]
            for m in members
        ]
        self._margins = [
            first_margins(table.base_margin, len(table), task.base_margin)
            for table in evals.values()
        ]
        self._evaluator = Evaluator(task, Pool(1))

    def add(self, member: int, trees: Forest) -> Scores:
        predictor = Predictor(trees)
        for features, margins in zip(self._features[member], self._margins, strict=True):
            device = "auto" if home_of(features) else "cpu"
            sums = predictor.predict(features, margins, identity, ALL_TREES, device, 1)
            margins[:] = to_host(sums)
        return name_scores(self._evaluator.scores(self._margins), self._names, self._metrics)
