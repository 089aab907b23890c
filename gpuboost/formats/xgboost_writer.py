"""A `Booster` as one of XGBoost's JSON or UBJSON files."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gpuboost.arrays import Array, starts_of
from gpuboost.booster import Booster
from gpuboost.data.schema import CODES_ONLY
from gpuboost.formats import ubjson
from gpuboost.formats import xgboost_limits as limits
from gpuboost.formats.xgboost_checksum import UNSEALED, seal
from gpuboost.formats.xgboost_sets import Lists, as_saved
from gpuboost.formulas.elementary import exp, expm1
from gpuboost.model.zeros import differing_splits, redirect_missing
from gpuboost.objectives import Softmax
from gpuboost.objectives.base import linked
from gpuboost.objectives.logistic import sigmoid
from gpuboost.prediction import SOFTMAX

Document = dict[str, Any]
# Attributes, which XGBoost keeps unread.
NEEDS_BASE_MARGIN, NAMES = "gpuboost_needs_base_margin", "gpuboost_feature_names"
VERSION = [3, 2, 0]
_NO_PARENT = 2**31 - 1
_INT64 = 15  # XGBoost's number for the type of integer categories
_LARGEST_COVER = 1e30
# base_score is a prediction. These are the margins that XGBoost gets back from it in float32.
_BASE_MARGINS: dict[Any, tuple[int, int]] = {sigmoid: (-13, 4), exp: (-13, 80), expm1: (-4, 80)}


def xgboost_bytes(
    booster: Booster,
    kind: str = "json",
    attributes: Mapping[str, str] | None = None,
    objective: str | None = None,
    sparse: bool | None = None,
) -> bytes:
    """The content of a "json" or "ubj" file.

    `objective` may be "multi:softmax" or "binary:logitraw", in place of the model's own. With
    `sparse`, missing values go the way of 0, since XGBoost reads absent entries as missing. That is
    the default for a model that was trained on a sparse table.
    """
    if kind not in ("json", "ubj"):
        raise ValueError(f"XGBoost's formats are 'json' and 'ubj', not {kind!r}")
    limits.check_exportable(booster)
    booster = as_saved(booster)
    sparse = booster.sparse_missing is not None if sparse is None else sparse
    if sparse and not booster.schema.absent_is_missing:
        splits = differing_splits(booster.forest, booster.schema)
        limits.check_absent(booster, len(splits))
        booster = dataclasses.replace(booster, forest=redirect_missing(booster.forest, splits))
    document = {"learner": _learner(booster, attributes, objective), "version": VERSION}
    return seal(ubjson.dumps(document) if kind == "ubj" else _json_bytes(document))


def _json_bytes(document: Document) -> bytes:
    """A tree at a time, since the encoder holds each number of its input as a string of its own."""

    def dumps(value: Any) -> bytes:
        compact = (",", ":")  # and unescaped, since XGBoost does not decode \u
        text = json.dumps(value, default=np.ndarray.tolist, separators=compact, ensure_ascii=False)
        return text.encode()

    model = document["learner"]["gradient_booster"]["model"]
    trees, model["trees"] = model["trees"], []
    head, tail = dumps(document).rsplit(b'"trees":[]', 1)
    parts = [b"," * bool(index) + dumps(tree) for index, tree in enumerate(trees)]
    return b"".join([head, b'"trees":[', *parts, b"]", tail])


def to_xgboost(booster: Booster, sparse: bool | None = None) -> Any:
    """The same model as an `xgboost.Booster`."""
    import xgboost

    return xgboost.Booster(model_file=bytearray(xgboost_bytes(booster, "ubj", sparse=sparse)))


def _learner(booster: Booster, attributes: Mapping[str, str] | None, asked: str | None) -> Document:
    schema, n_outputs = booster.schema, booster.objective.n_outputs
    objective = _objective(booster, asked)
    base_scores, rest = _base_scores(booster, objective["name"])
    if attributes is None:
        best = {"best_iteration": booster.best_iteration, "best_score": booster.best_score}
        attributes = {key: str(value) for key, value in best.items() if value is not None}
    names, own = list(schema.names or ()), dict(UNSEALED)
    if set("".join(names)) & set("[]<"):  # XGBoost refuses every table that has such names
        own[NAMES], names = json.dumps(names), []
    if booster.needs_base_margin:
        own[NEEDS_BASE_MARGIN] = "1"
    types = ["c" if index in schema.categories else "float" for index in range(schema.n_features)]
    has_classes = isinstance(booster.objective, Softmax)
    return {
        "attributes": own | {key: text for key, text in attributes.items() if key not in own},
        "feature_names": names,
        "feature_types": types if schema.categories else [],
        "gradient_booster": {"model": _model(booster, rest), "name": "gbtree"},
        "learner_model_param": {
            "base_score": f"[{','.join(f'{score:.8E}' for score in base_scores)}]",
            "boost_from_average": "0",
            "num_class": str(n_outputs if has_classes else 0),
            "num_feature": str(schema.n_features),
            "num_target": str(1 if has_classes else n_outputs),
        },
        "objective": objective,
    }


def _objective(booster: Booster, asked: str | None) -> Document:
    """Each release reads the groups of parameters that it knows for the name, and needs them."""
    objective, params = booster.objective, booster.params
    name = "reg:squarederror" if objective.name == "custom" else objective.name
    if objective.link is expm1:
        name = "reg:squaredlog1perror"
    asked = asked or params["objective"]
    if (name, asked) in ((Softmax.name, SOFTMAX), ("binary:logistic", "binary:logitraw")):
        name = asked

    def given(**defaults: Any) -> dict[str, str]:
        return {key: str(params.get(key) or default) for key, default in defaults.items()}

    groups = {"reg_loss_param": given(scale_pos_weight=1)}
    if name.startswith("multi:"):
        groups = {"softmax_multiclass_param": {"num_class": str(objective.n_outputs)}}
    elif name.startswith("rank:"):
        gain = {"ndcg_exp_gain": str(int(params.get("ndcg_exp_gain") in (None, True)))}
        groups = {"lambdarank_param": given(lambdarank_num_pair_per_sample=2**32 - 1) | gain}
    elif name == "reg:quantileerror":
        alphas = json.dumps(np.ravel(objective.shape).tolist())
        groups = {"quantile_loss_param": {"quantile_alpha": alphas}}
    elif name == "reg:pseudohubererror":
        groups = {"pseudo_huber_param": given(huber_slope=1)}
    elif name == "reg:tweedie":
        groups = {"tweedie_regression_param": given(tweedie_variance_power=objective.shape)}
    elif name == "count:poisson":
        groups = {"poisson_regression_param": given(max_delta_step=0.7)}
    elif name == "survival:aft":
        aft = given(aft_loss_distribution="normal", aft_loss_distribution_scale=1)
        groups = {"aft_loss_param": aft}
    return {"name": name, **groups}


def _base_scores(booster: Booster, name: str) -> tuple[Array, Array]:
    """XGBoost's base_score, and the rest of the base margin, which the first trees take."""
    margins, link = booster.forest.base_margin, booster.objective.link
    if link not in _BASE_MARGINS or name == "binary:logitraw":
        return margins, np.zeros_like(margins)
    kept = np.clip(margins, *_BASE_MARGINS[link]) if booster.n_rounds else margins
    return linked(link, kept), margins - kept


def tree_order(booster: Booster) -> Array:
    """Our trees in XGBoost's order, which keeps together the parallel trees of an output."""
    n_trees, n_outputs = len(booster.forest.depths), booster.objective.n_outputs
    by_step = np.arange(n_trees).reshape(-1, _count_parallel(booster), n_outputs)
    return by_step.swapaxes(1, 2).reshape(-1)


def _count_parallel(booster: Booster) -> int:
    n_trees = len(booster.forest.depths)
    return n_trees // (booster.n_rounds * booster.objective.n_outputs) if n_trees else 1


def _model(booster: Booster, rest: Array) -> Document:
    n_trees, n_outputs = len(booster.forest.depths), booster.objective.n_outputs
    n_parallel, order, lists = _count_parallel(booster), tree_order(booster), Lists(booster)
    stored = {} if CODES_ONLY in booster.schema.codes.values() else lists.stored
    return {
        "cats": _cats(stored, booster.schema.n_features),
        "gbtree_model_param": {"num_parallel_tree": str(n_parallel), "num_trees": str(n_trees)},
        "iteration_indptr": list(range(0, n_trees + 1, n_parallel * n_outputs)),
        "tree_info": (order % n_outputs).tolist(),
        "trees": list(_trees(booster, order, rest, lists)),
    }


def _cats(stored: dict[int, list[Any]], n_features: int) -> Document:
    """The categories' values, by which XGBoost 3.1 and later match a frame's."""
    columns, segments, ranks = list[Document](), [0] if stored else [], list[int]()
    for feature in range(n_features if stored else 0):
        values = stored.get(feature, [])
        if values and not isinstance(values[0], str):
            columns.append({"type": _INT64, "values": np.array(values, np.int64)})
        else:
            values = [value.encode() for value in values]
            offsets = np.cumsum([0, *map(len, values)] if values else [], dtype=np.int32)
            text = np.frombuffer(b"".join(values), np.uint8)
            columns.append({"offsets": offsets, "utf8_bytes": text, "values": text.view(np.int8)})
        ranks += sorted(range(len(values)), key=values.__getitem__)
        segments.append(len(ranks))
    return {
        "enc": columns,
        "feature_segments": np.array(segments, np.int32),
        "sorted_idx": np.array(ranks, np.int32),
    }


def _trees(booster: Booster, order: Array, rest: Array, lists: Lists) -> Iterator[Document]:
    forest, n_features = booster.forest, booster.schema.n_features
    covers = forest.covers / max(forest.covers.max(initial=0) / _LARGEST_COVER, 1)
    for number, index in enumerate(order.tolist()):
        span = slice(forest.starts[index], forest.starts[index + 1])
        nodes = forest.nodes[span]
        is_leaf = np.isnan(nodes["threshold"])
        parents = np.full(len(nodes), _NO_PARENT, np.int32)
        for side in (0, 1):
            parents[nodes["left"][~is_leaf] + side] = np.flatnonzero(~is_leaf)
        weights = limits.to_float32(nodes["value"] + (rest[index] if index < len(rest) else 0))
        thresholds = limits.round_thresholds(np.where(is_leaf, 0, nodes["threshold"]))
        sizes = {"num_feature": str(n_features), "num_nodes": str(len(nodes))}
        yield {
            "base_weights": weights,
            "default_left": (~is_leaf & (nodes["missing_left"] != 0)).astype(np.uint8),
            "id": number,
            "left_children": np.where(is_leaf, -1, nodes["left"]),
            "loss_changes": limits.to_float32(forest.gains[span]),
            "parents": parents,
            "right_children": np.where(is_leaf, -1, nodes["left"] + 1),
            "split_conditions": np.where(is_leaf, weights, thresholds),
            "split_indices": nodes["feature"],
            "split_type": (nodes["set"] >= 0).astype(np.uint8),
            "sum_hessian": limits.to_float32(covers[span]),
            "tree_param": {"num_deleted": "0", **sizes, "size_leaf_vector": "1"},
            **_categories(nodes, lists),
        }


def _categories(nodes: Array, lists: Lists) -> Document:
    splits = np.flatnonzero(nodes["set"] >= 0)
    listed = [lists.codes(*pair) for pair in nodes[["feature", "set"]][splits].tolist()]
    sizes = np.array([len(codes) for codes in listed], np.int64)
    return {
        "categories": np.concatenate([np.empty(0, np.int32), *listed]),
        "categories_nodes": splits.astype(np.int32),
        "categories_segments": starts_of(sizes)[:-1],
        "categories_sizes": sizes,
    }
