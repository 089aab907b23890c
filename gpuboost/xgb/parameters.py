"""From XGBoost's parameters, with their aliases and loose values, to the core's."""

import ast
import contextlib
import dataclasses
import difflib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gpuboost.checks import OTHER_NAMES, check_number, is_number, suggest
from gpuboost.data.schema import Schema
from gpuboost.metrics import check_metric, parameters_of
from gpuboost.objectives import OBJECTIVES
from gpuboost.params import Params
from gpuboost.prediction import SOFTMAX
from gpuboost.task_params import TaskParams
from gpuboost.xgb.config import get_config, warn

Given = Mapping[str, Any] | Iterable[tuple[str, Any]] | None
Settings = dict[str, Any]  # by the core's names, with values parsed, and without None

LOGIT_RAW = "binary:logitraw"
# These train as another objective does, and differ only in what `predict` returns.
TRAINED_AS = {SOFTMAX: "multi:softprob", LOGIT_RAW: "binary:logistic"}

TASK = [field.name for field in dataclasses.fields(TaskParams)]
TREES = (
    *("max_depth", "max_leaves", "grow_policy", "max_bin", "min_child_weight", "reg_lambda"),
    *("reg_alpha", "gamma", "max_delta_step", "num_parallel_tree", "subsample", "sampling_method"),
    *("colsample_bytree", "colsample_bylevel", "colsample_bynode", "monotone_constraints"),
    *("interaction_constraints", "max_cat_to_onehot", "max_cat_threshold", "random_state"),
)
_RUNNING = ("learning_rate", "n_jobs", "device", "gpu_id", "disable_default_eval_metric")
# These tune XGBoost's own machinery, or matter only beside a choice that is refused.
_WITHOUT_EFFECT = (
    *("verbosity", "validate_parameters", "max_cached_hist_node", "sparse_threshold", "use_rmm"),
    *("extmem_single_page", "fail_on_invalid_gpu_id", "seed_per_iteration", "refresh_leaf"),
    *("sample_type", "normalize_type", "skip_drop", "lambdarank_bias_norm", "num_target"),
    *("num_feature", "top_k", "feature_selector", "debug_synchronize"),
)
# A name at least this like one that has an effect is a slip. LightGBM's names are less alike.
_NEAR = 0.82
_ARGUMENTS = ("n_estimators", "early_stopping_rounds", "enable_categorical")  # of the estimators
# Parameters of which only some values are offered.
_OFFERED: dict[str, tuple[Any, ...]] = {
    "booster": ("gbtree",),
    "tree_method": ("hist", "gpu_hist", "auto", "approx", "exact"),
    "updater": ("grow_quantile_histmaker", "grow_gpu_hist"),
    "process_type": ("default",),
    "multi_strategy": ("one_output_per_tree",),
    "rate_drop": (0,),
    "one_drop": (0,),
    "boost_from_average": (1,),
    "lambdarank_pair_method": ("topk",),
    "lambdarank_unbiased": (False,),
    "lambdarank_normalization": (True,),
    "lambdarank_score_normalization": (True,),
}
_KNOWN = (*TASK, *TREES, *_RUNNING, *_OFFERED, *_WITHOUT_EFFECT)
_OTHER_METRICS = ("gamma-nloglik", "pre", "ams", "interval-regression-accuracy", "expectile")


def read_settings(given: Given) -> Settings:
    """A list of pairs may name `eval_metric` several times. Otherwise the last value holds."""
    settings: Settings = {}
    strays = []
    for key, raw in given.items() if isinstance(given, Mapping) else given or ():
        name, value = OTHER_NAMES.get(key, key), _parse(raw)
        if value is None:
            continue
        if name not in _KNOWN:
            _refuse_misspelling(key)
            strays.append(key)
        elif name in _OFFERED and value not in _OFFERED[name]:
            choices = ", ".join(map(repr, _OFFERED[name]))
            raise ValueError(f"gpuboost does not offer {name}={value!r}. The choices are {choices}")
        elif name == "eval_metric":
            listed = value if isinstance(value, list | tuple) else [value]
            settings[name] = list(dict.fromkeys([*settings.get(name, ()), *map(_metric, listed)]))
        else:
            settings[name] = value
    if strays:
        warn(f"the parameters {strays} are not used", settings.get("verbosity"))
    if settings.get("tree_method") in ("approx", "exact"):
        message = (
            f"gpuboost trains with histograms, also for tree_method={settings['tree_method']!r}"
        )
        warn(message, settings.get("verbosity"))
    return settings


def _refuse_misspelling(name: object) -> None:
    """XGBoost only warns of unknown parameters, so working scripts are full of them."""
    names = {*_KNOWN, *OTHER_NAMES, *_ARGUMENTS} - set(_WITHOUT_EFFECT)
    nearest = difflib.get_close_matches(str(name).lower(), names, 1, _NEAR)
    if nearest and name not in _ARGUMENTS:
        raise ValueError(f"unknown parameter {name!r}. Did you mean {nearest[0]!r}?")


def _parse(value: Any) -> Any:
    """XGBoost passes every value as text, so "0.1", "true" and "(1, 0)" mean what they say."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if not isinstance(value, str):
        return value
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval({"true": "True", "false": "False", "": "None"}.get(value, value))
    return value


def _metric(name: object) -> str:
    """A metric that only XGBoost has is refused when something is to be scored, and not before."""
    if not isinstance(name, str):
        raise TypeError(f"eval_metric takes names, not {name!r}; a function is a custom_metric")
    if name.partition("@")[0] not in _OTHER_METRICS:
        check_metric(name)
    return name


def objective_name(settings: Settings) -> str:
    default = SOFTMAX if settings.get("num_class", 0) not in (0, 1) else "reg:squarederror"
    name = settings.get("objective", default)
    if not isinstance(name, str):
        raise TypeError(f"objective must be a name, not {name!r}; train takes a function as obj")
    return "reg:squarederror" if name == "reg:linear" else name


def task_of(settings: Settings, metrics: Sequence[Any]) -> Settings:
    """The fields of `TaskParams` that the objective or one of the metrics reads."""
    name = objective_name(settings)
    task = {"objective": TRAINED_AS.get(name, name), "eval_metric": list(metrics) or None}
    if task["objective"] not in OBJECTIVES:
        raise ValueError(f"gpuboost has no objective {name!r}. {suggest(name, OBJECTIVES)}")
    used = [*OBJECTIVES[task["objective"]].parameters]
    used += [parameter for metric in metrics for parameter in parameters_of(metric)]
    return task | {name: settings[name] for name in used if name in settings}


def base_score_of(settings: Settings) -> Any:
    """XGBoost's files and `intercept_` give it as a list."""
    score = settings.get("base_score")
    return score[0] if isinstance(score, list | tuple) and len(set(score)) == 1 else score


def trees_of(settings: Settings, schema: Schema) -> Settings:
    """The parameters of trees, without those that would have no effect on this table."""
    trees = {name: settings[name] for name in TREES if name in settings}
    if not schema.categories:
        trees = {name: value for name, value in trees.items() if not name.startswith("max_cat_")}
    if trees.get("sampling_method") == "gradient_based" and trees.get("subsample", 1) == 1:
        del trees["sampling_method"]
    if is_number(directions := trees.get("monotone_constraints")):  # "(1)" is read as a number
        directions = [directions]
    if isinstance(directions, list | tuple):
        trees["monotone_constraints"] = [*directions, *[0] * (schema.n_features - len(directions))]
    if trees.get("interaction_constraints") in ([], ()):
        del trees["interaction_constraints"]
    if isinstance(trees.get("random_state"), int):
        trees["random_state"] %= 2**63
    return trees


def rate_of(settings: Settings) -> float:
    rate = settings.get("learning_rate", Params.learning_rate)
    return float(check_number("learning_rate", rate, 0.0, math.inf))


def running_of(settings: Settings) -> Settings:
    """`device` and `n_jobs`, also from the ways in which older XGBoost asks for a GPU."""
    device = settings.get("device")
    if device is None:
        on_gpu = "gpu_hist" in f"{settings.get('tree_method')} {settings.get('updater')}"
        device = f"cuda:{max(settings.get('gpu_id', 0), 0)}" if on_gpu else "auto"
    n_jobs = settings.get("n_jobs") or get_config()["nthread"] or None
    return {"device": str(device).replace("gpu", "cuda"), "n_jobs": n_jobs}


def metrics_of(settings: Settings) -> list[str]:
    """The names of the metrics to report, which may be none."""
    if settings.get("eval_metric") or settings.get("disable_default_eval_metric"):
        return list(settings.get("eval_metric", ()))
    return [TaskParams(**task_of(settings, ())).make_objective().default_metric()]
