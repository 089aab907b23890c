import numpy as np
import pytest

from gpuboost import Dataset, train
from gpuboost.params import Params

DATA = Dataset([[0.0], [1.0]], [0, 1])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_dept": 3}, "unknown parameter 'max_dept'. Did you mean 'max_depth'"),
        ({"eta": 0.1}, "Did you mean 'learning_rate'"),
        ({"objective": "binary:logistc"}, "Did you mean 'binary:logistic'"),
        ({"objective": "multi:softprob"}, "needs num_class"),
        ({"num_class": 3}, "num_class has no effect"),
        ({"max_depth": 2.0}, "max_depth must be a whole number"),
        ({"max_depth": True}, "max_depth must be a whole number"),
        ({"max_bin": 1}, "max_bin must be a whole number from 3 to"),
        ({"n_estimators": 0}, "n_estimators must be"),
        ({"learning_rate": 0}, "learning_rate must be a finite number above 0"),
        ({"learning_rate": np.nan}, "learning_rate must be a finite number"),
        ({"reg_lambda": -1}, "reg_lambda must be a finite number from 0"),
        ({"gamma": "1"}, "gamma must be a finite number from 0.*, not '1'"),
        ({"reg_alpha": "1"}, "reg_alpha must be"),
        ({"objective": "binary:logistic", "base_score": 1}, "strictly between 0 and 1"),
        ({"random_state": -1}, "random_state must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"device": "gpu"}, "device must be 'auto', 'cpu', 'cuda' or 'cuda:N'"),
        ({"early_stopping_rounds": 5}, "early_stopping_rounds needs an evaluation set"),
        ({"eval_metric": "mae"}, "eval_metric needs an evaluation set"),
        ({"subsample": 0}, "subsample must be a finite number above 0 and at most 1"),
        ({"colsample_bynode": 1.5}, "colsample_bynode must be"),
        ({"sampling_method": "gradient_based"}, "no effect unless subsample < 1"),
        ({"grow_policy": "leafwise"}, "unknown grow_policy 'leafwise'"),
        ({"max_leaves": 1}, "max_leaves must be at least 2"),
        ({"max_bin": 4097}, "max_bin must be a whole number from 3 to 4096"),
        ({"max_cat_threshold": 8}, "max_cat_threshold has no effect without categorical"),
        ({"learning_rate": [0.1, 0.2]}, "lists 2 rates for 100 rounds"),
        ({"learning_rate": lambda round: 1 - round}, r"learning_rate\(\d+\) must be"),
        ({"learning_rate": {1: 0.1}}, "learning_rate must be a finite number"),
        ({"callbacks": print}, "callbacks must be a list of functions"),
        ({"time_limit": 0}, "time_limit must be"),
        ({"monotone_constraints": [1, 0]}, "monotone_constraints must be.*list of 1 directions"),
        ({"monotone_constraints": [2]}, "must be -1, 0 or 1, but is 2"),
        ({"monotone_constraints": {"age": 1}}, "names 'age', but the columns of X have no names"),
        ({"interaction_constraints": [0]}, "interaction_constraints must be a list of lists"),
        ({"interaction_constraints": [[0, 1]]}, "has 1, but the features are 0 to 0"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        train({"n_estimators": 100} | params, DATA)


def test_numpy_numbers_become_plain_ones():
    params = Params(max_depth=np.int8(7), learning_rate=np.float32(0.5))
    assert (type(params.max_depth), type(params.learning_rate)) == (int, float)


def test_rounds_are_given_once():
    assert train({}, DATA, 4).n_rounds == train({"n_estimators": 4}, DATA, 4).n_rounds == 4
    with pytest.raises(ValueError, match="n_estimators is 3 in params, but 4"):
        train({"n_estimators": 3}, DATA, 4)


def test_evaluation_sets_need_distinct_names():
    with pytest.raises(TypeError, match=r"\(Dataset, name\) pairs"):
        train({}, DATA, evals=[DATA])
    with pytest.raises(ValueError, match="two evaluation sets are named 'a'"):
        train({}, DATA, evals=[(DATA, "a"), (DATA, "a")])
