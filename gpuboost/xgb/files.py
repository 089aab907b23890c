"""A booster's model and parameters as XGBoost's files and configuration have them."""

import dataclasses
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gpuboost
from gpuboost import formats
from gpuboost.checks import OTHER_NAMES
from gpuboost.data.schema import OPEN_CODES, Schema
from gpuboost.formats.atomic import replacing
from gpuboost.params import Params
from gpuboost.task_params import TaskParams
from gpuboost.xgb import parameters
from gpuboost.xgb.matrix import check_names
from gpuboost.xgb.parameters import Settings


def save(fname: Any, save_raw: Callable[[str], bytearray]) -> None:
    path = Path(fname).expanduser()
    content = save_raw("json" if path.suffix.lower() == ".json" else "ubj")
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def read(source: Any) -> tuple[gpuboost.Booster, Settings, dict[str, str]]:
    """The model, the parameters that it fixes, and its attributes."""
    if isinstance(source, str | os.PathLike):
        source = Path(source).expanduser()
    elif not isinstance(source, bytes | bytearray):
        kind = f"{type(source).__module__}.{type(source).__name__}"
        raise TypeError(f"a model is a Booster, a path or the result of save_raw, not a {kind}")
    model, extra = formats.read(source)
    return *adopt(model), extra.get("attributes", {})


def adopt(model: gpuboost.Booster) -> tuple[gpuboost.Booster, Settings]:
    """A model as the adapter would have trained it, and the parameters that it fixes."""
    name, objective = model.params["objective"] or "reg:squarederror", model.objective
    if objective.name == parameters.LOGIT_RAW:
        objective = TaskParams(parameters.TRAINED_AS[name]).make_objective(objective.n_outputs)
        params = model.params | {"objective": objective.name}
        model = dataclasses.replace(model, objective=objective, params=params)
    # The settings say whether `predict` gives classes.
    model = dataclasses.replace(model, schema=_by_value(model.schema), predicts_classes=False)
    settings = {key: model.params[key] for key in ("num_parallel_tree", *objective.parameters)}
    return model, parameters.read_settings(settings | {"objective": name})


def _by_value(schema: Schema) -> Schema:
    """Categories that are their own codes need no decoding, and can then take in new ones."""
    codes = {
        feature: kind
        for feature, kind in schema.codes.items()
        if kind != OPEN_CODES or any(v != code for code, v in enumerate(schema.categories[feature]))
    }
    return schema._replace(codes=codes)


def with_names(model: gpuboost.Booster, names: Sequence[str] | None) -> gpuboost.Booster:
    checked = check_names(names, model.schema.n_features)
    schema = model.schema._replace(names=tuple(checked) if checked else None)
    return dataclasses.replace(model, schema=schema)


def base_scores(model: gpuboost.Booster) -> list[float]:
    """Each output's intercept: a prediction, except that those of classes are margins."""
    scores = model.forest.base_margin[None].copy()
    if model.objective.kind != "classes":
        model.objective.transform(scores)
    return list(map(float, scores[0]))


def configuration(settings: Settings, model: gpuboost.Booster | None) -> dict[str, Any]:
    def text(values: Mapping[str, Any]) -> dict[str, str]:
        return {name: str(value) for name, value in values.items() if value is not None}

    names = ("learning_rate", *parameters.TREES)
    trees = {name: settings.get(name, getattr(Params, name)) for name in names}
    trees |= {alias: trees[name] for alias, name in OTHER_NAMES.items() if name in trees}
    objective = parameters.objective_name(settings)
    task = {name: settings.get(name) for name in parameters.TASK if name != "eval_metric"}
    learner = {
        "generic_param": text(parameters.running_of(settings) | {"seed": trees["seed"] or 0}),
        "gradient_booster": {"name": "gbtree", "tree_train_param": text(trees)},
        "learner_train_param": text(task | {"booster": "gbtree", "objective": objective}),
        "metrics": [{"name": name} for name in parameters.metrics_of(settings)],
        "objective": {"name": objective},
    }
    if model is not None:
        has_classes, n_outputs = model.objective.kind == "classes", model.objective.n_outputs
        sizes = {
            "num_class": n_outputs * has_classes,
            "num_target": 1 if has_classes else n_outputs,
        }
        sizes["num_feature"] = model.schema.n_features
        learner["learner_model_param"] = text(sizes) | {
            "base_score": json.dumps(base_scores(model))
        }
    return {"learner": learner}


def configured(config: dict[str, Any]) -> Settings:
    """The parameters in a configuration, which may also be one of XGBoost's own."""
    learner = config["learner"]
    found = learner["gradient_booster"]["tree_train_param"] | learner["learner_train_param"]
    found |= learner["generic_param"] | {"eval_metric": [m["name"] for m in learner["metrics"]]}
    known = ("learning_rate", "device", "n_jobs", *parameters.TREES, *parameters.TASK)
    return {name: value for name, value in found.items() if name in known and value != "[]"}
