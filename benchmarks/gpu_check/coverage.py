"""The feature cases that between them reach every kernel, if each is evaluated and predicted.

Objectives and metrics bring their own stage kernels, so all of them are here.
"""

from benchmarks.features import LEVELS, N_FEATURES, OBJECTIVES, feature

_METRICS = {
    "plain": ["logloss", "error", "auc", "aucpr"],
    "classes": ["mlogloss", "merror", "auc", "aucpr"],
    "gamma": ["gamma-deviance", "mape"],
}
_TREES = [
    "categories-one-hot",
    "categories-sorted",
    "subsample-gradient",
    "colsample-bytree",
    "lossguide",
    "max-bin-4096",
    "parallel-trees",
    "monotone",
    "interaction",
    "sparse-one-hot",
]

COVERING = [
    *(feature(case.name, eval_metric=_METRICS.get(case.name)) for case in OBJECTIVES),
    *map(feature, _TREES),
]

# Noise selects other variants of the search. Categories are ragged, and the other columns bytes.
_NOISE = {"random_strength": 3.0, "path_smooth": 3.0, "random_state": 0}
_RISING = (0,) * len(LEVELS) + (1,) * (N_FEATURES - len(LEVELS))
NOISY = [
    feature("categories-sorted", **_NOISE)._replace(name="noisy"),
    feature("categories-sorted", monotone_constraints=_RISING, **_NOISE)._replace(
        name="noisy-monotone"
    ),
]
