"""The estimators in scikit-learn's checks and tools."""

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    parametrize_with_checks,
)

from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
from tests.tables import make_table, make_weights

X, Y = make_table("classes", 300, 4)
QID, WEIGHTS = np.arange(300) // 10, make_weights(300)
ESTIMATORS = [GPUBoostClassifier, GPUBoostRegressor, GPUBoostRanker]


def expected_failures(estimator):
    """As for scikit-learn's own HistGradientBoosting."""
    reason = "bins and held-out rows are chosen by rows, not by weight"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [GPUBoostClassifier(), GPUBoostRegressor()], expected_failed_checks=expected_failures
)
@pytest.mark.usefixtures("short_trials")
def test_checks_at_default_settings(estimator, check):
    check(estimator)


@parametrize_with_checks([GPUBoostClassifier(n_estimators=20), GPUBoostRegressor(n_estimators=20)])
def test_checks_with_given_rounds(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_parallel_search_over_a_pipeline_routes_metadata(kind):
    is_ranker = kind is GPUBoostRanker
    metadata = {"qid": QID} if is_ranker else {"sample_weight": WEIGHTS}
    with sklearn.config_context(enable_metadata_routing=True):
        requests = dict.fromkeys(metadata, True)
        model = kind(n_estimators=10).set_fit_request(**requests).set_score_request(**requests)
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        grid = {f"{kind.__name__.lower()}__max_depth": [1, 4]}
        search = GridSearchCV(
            make_pipeline(scaler, model), grid, cv=GroupKFold(3), n_jobs=2, error_score="raise"
        )
        search.fit(X, Y, groups=QID, **metadata)
    found = search.best_estimator_[-1]
    direct = clone(found).fit(StandardScaler().fit_transform(X), Y, **metadata)
    assert found.booster_.fingerprint == direct.booster_.fingerprint
    assert search.best_score_ > 0.4
