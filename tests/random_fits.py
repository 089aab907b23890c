"""Seeded draws of data and parameters, in which every feature meets every other."""

import numpy as np
import scipy.sparse

from gpuboost import Dataset, scalar_objective, train
from gpuboost.formulas import sqrt


@scalar_objective
def smooth_absolute(margin, label):
    root = sqrt(1 + (margin - label) ** 2)
    return (margin - label) / root, 1 / root


def array_squared(margins, data):
    return margins - data.get_label(), np.ones_like(margins)


def _ranked(signal, random):
    qid = random.integers(0, len(signal) // 20 + 1, len(signal))
    return {"label": np.digitize(signal, [0, 1]), "qid": qid}


def _bounds(signal, random):
    time = np.exp(signal / 2)
    upper = np.where(random.random(len(time)) < 0.3, np.inf, time)
    return {"label_lower_bound": time, "label_upper_bound": upper}


def _plain(transform):
    return lambda signal, random: {"label": transform(signal)}


_REAL, _POSITIVE = _plain(np.array), _plain(lambda signal: np.exp(signal / 2))

# Parameters, and a function from the signal to the arguments of Dataset.
TASKS = [
    ({"objective": "reg:squarederror"}, _REAL),
    ({"objective": "binary:logistic", "scale_pos_weight": 2.0}, _plain(lambda s: s > 0.5)),
    ({"objective": "multi:softprob", "num_class": 3}, _plain(lambda s: np.digitize(s, [0, 1]))),
    ({"objective": "reg:squarederror"}, _plain(lambda s: np.c_[s, s * s])),
    ({"objective": "reg:absoluteerror"}, _REAL),
    ({"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]}, _REAL),
    ({"objective": "reg:pseudohubererror"}, _REAL),
    ({"objective": "reg:squaredlogerror"}, _POSITIVE),
    ({"objective": "count:poisson"}, _plain(lambda s: np.floor(np.exp(s / 2)))),
    ({"objective": "reg:gamma"}, _POSITIVE),
    ({"objective": "reg:tweedie"}, _POSITIVE),
    ({"objective": "rank:ndcg"}, _ranked),
    ({"objective": "survival:cox"}, _plain(lambda s: np.exp(-s / 2))),
    ({"objective": "survival:aft"}, _bounds),
    ({"objective": smooth_absolute}, _REAL),
    ({"objective": array_squared}, _REAL),
]


def draw_fit(seed, n_rows=None):
    """Return parameters, X and the other arguments of Dataset."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def sometimes(chance=0.3):
        return random.random() < chance

    n_rows, n_features = n_rows or pick(40, 700, 5000, 12_000), pick(2, 5, 13, 37)
    X = random.normal(size=(n_rows, n_features))
    is_category = random.random(n_features) < pick(0, 0, 0.3, 1)
    for column in range(n_features):
        levels = pick(3, 40, 600) if is_category[column] else pick(0, 0, 2, 30)
        if levels:
            X[:, column] = np.floor(random.random(n_rows) ** 2 * levels)
    is_sparse = sometimes()
    X[random.random(X.shape) < (pick(0.5, 0.95) if is_sparse else 0)] = 0
    signal = np.sin(X[:, :5] * 1.3).sum(axis=1) + 0.5 * random.normal(size=n_rows)
    X[random.random(X.shape) < pick(0, 0.1)] = np.nan
    X = X.astype(pick(np.float32, np.float64))

    task, make_labels = TASKS[seed % len(TASKS)]
    extras = make_labels(signal, random) | {"feature_types": np.where(is_category, "c", "q")}
    if sometimes() and "qid" not in extras and task["objective"] is not array_squared:
        extras["weight"] = random.lognormal(0, pick(0.3, 4), n_rows)
    if sometimes(0.2):
        extras["base_margin"] = random.normal(0, 0.2, n_rows)

    params = task | {"n_estimators": 3, "max_depth": pick(1, 3, 6), "random_state": seed}
    options = {
        "learning_rate": [0.5, 0.2, 0.1, 0.1],
        "max_depth": pick(0, 14),
        "max_leaves": pick(2, 7, 20),
        "grow_policy": "lossguide",
        "max_bin": pick(3, 40, 700, 4096),
        "min_child_weight": pick(0, 0.05, 10),
        "reg_lambda": pick(0, 30),
        "reg_alpha": 0.5,
        "gamma": 0.3,
        "max_delta_step": 0.4,
        "num_parallel_tree": 2,
        "subsample": pick(0.05, 0.6),
        "colsample_bytree": pick(0.2, 0.7),
        "colsample_bylevel": 0.6,
        "colsample_bynode": 0.6,
        "monotone_constraints": (random.integers(-1, 2, n_features) * ~is_category).tolist(),
        "interaction_constraints": random.integers(0, n_features, (pick(2, 70), 3)).tolist(),
        "gradient_limbs": pick(1, 2, 3),
    }
    if is_category.any():
        options |= {"max_cat_to_onehot": pick(1, 50), "max_cat_threshold": pick(2, 500)}
    params |= {name: value for name, value in options.items() if sometimes()}
    if seed % 3 == 1:
        params |= {"random_strength": pick(0.5, 30), "path_smooth": pick(0, 5)}
    if "subsample" in params and sometimes(0.5):
        params["sampling_method"] = "gradient_based"
    if params["max_depth"] in (0, 14) and n_rows > 700:
        params.setdefault("max_leaves", 30)  # the simulator is slow on thousands of nodes
    return params, scipy.sparse.csr_array(X) if is_sparse else X, extras


def run_fit(params, X, extras, xgb_model=None, **changes):
    """Train with the training rows as an evaluation set."""
    data = Dataset(X, **extras)
    return train(params | changes, data, evals=[(data, "same")], xgb_model=xgb_model)
