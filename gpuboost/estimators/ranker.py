"""Learning to rank."""

import dataclasses
from typing import Any, Self

from gpuboost.booster import IterationRange
from gpuboost.data.dataset import Dataset
from gpuboost.data.labels import read_labels
from gpuboost.estimators.base import Estimator, EvalSet, PerSet, read_evals
from gpuboost.evaluation import score_margins
from gpuboost.task_params import TaskParams

_DEFAULT_OBJECTIVE = "rank:ndcg"


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class GPUBoostRanker(Estimator):
    """Gradient-boosted trees that order the rows of each query, under `rank:ndcg` by default.

    After `fit`, `booster_` holds the model and `evals_result_` the evaluation sets' scores.
    """

    kind = "ranker"

    lambdarank_num_pair_per_sample: int | None = None
    ndcg_exp_gain: bool | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        group: Any = None,
        base_margin: Any = None,
        eval_set: EvalSet = None,
        eval_qid: PerSet = None,
        eval_group: PerSet = None,
        sample_weight_eval_set: PerSet = None,
        base_margin_eval_set: PerSet = None,
        xgb_model: Any = None,
    ) -> Self:
        """Train on relevance grades `y`, or add rounds to a copy of `xgb_model`.

        `qid` names each row's query, in any row order. `group` instead gives the sizes of
        consecutive queries. A weight belongs to a whole query.
        """
        data = self._dataset(X, y, sample_weight, base_margin, qid, group, None)
        evals = read_evals(
            eval_set,
            self._dataset,
            data,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
            eval_qid=eval_qid,
            eval_group=eval_group,
        )
        self._train({"objective": _DEFAULT_OBJECTIVE}, data, evals, xgb_model)
        return self

    def _dataset(
        self, X: Any, y: Any, weight: Any, margin: Any, qid: Any, group: Any, ref: Dataset | None
    ) -> Dataset:
        if qid is None and group is None:
            raise ValueError("ranking needs qid or group, to tell the queries apart")
        types = self.feature_types
        return Dataset(
            X, y, weight, base_margin=margin, qid=qid, group=group, feature_types=types, ref=ref
        )

    def predict(
        self, X: Any, *, base_margin: Any = None, iteration_range: IterationRange = None
    ) -> Any:
        """Each row's score. Within a query, higher scores rank first."""
        return self._predict(X, base_margin, iteration_range)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None, group: Any = None
    ) -> float:
        """The mean NDCG of the queries. Only `rank:ndcg` has exponential gains by default."""
        return self._score(self.predict(X), y, sample_weight, qid=qid, group=group)

    def _score(self, margins: Any, y: Any, sample_weight: Any = None, **queries: Any) -> float:
        exponential = self.ndcg_exp_gain
        if exponential is None:
            exponential = self.objective in (None, _DEFAULT_OBJECTIVE)
        params = TaskParams(_DEFAULT_OBJECTIVE, eval_metric="ndcg", ndcg_exp_gain=exponential)
        labels = read_labels(len(margins), y, sample_weight, **queries)
        return score_margins(params, margins, labels, self.n_jobs)
