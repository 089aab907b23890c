"""A `Booster` as one of XGBoost's JSON or UBJSON files."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.booster import Booster
from gpuboost.formats import ubjson
from gpuboost.formats import xgboost_limits as limits
from gpuboost.formulas.elementary import exp, expm1
from gpuboost.objectives import Softmax
from gpuboost.objectives.base import linked
from gpuboost.objectives.logistic import sigmoid

Document = dict[str, Any]
_VERSION = [3, 2, 0]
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
) -> bytes:
    """The content of a "json" or "ubj" file.

    `objective` may be "multi:softmax" or "binary:logitraw", in place of the model's own.
    """
    if kind not in ("json", "ubj"):
        raise ValueError(f"XGBoost's formats are 'json' and 'ubj', not {kind!r}")
    limits.check_exportable(booster)
    document = {"learner": _learner(booster, attributes, objective), "version": _VERSION}
    if kind == "ubj":
        return ubjson.dumps(document)
    compact = (",", ":")  # and unescaped, since XGBoost does not decode \u
    text = json.dumps(document, default=np.ndarray.tolist, separators=compact, ensure_ascii=False)
    return text.encode()


def to_xgboost(booster: Booster) -> Any:
    """The same model as an `xgboost.Booster`."""
    import xgboost

    return xgboost.Booster(model_file=bytearray(xgboost_bytes(booster, "ubj")))


def _learner(booster: Booster, attributes: Mapping[str, str] | None, asked: str | None) -> Document:
    schema, n_outputs = booster.schema, booster.objective.n_outputs
    objective = _objective(booster, asked)
    base_scores, rest = _base_scores(booster, objective["name"])
    if attributes is None:
        best = {"best_iteration": booster.best_iteration, "best_score": booster.best_score}
        attributes = {key: str(value) for key, value in best.items() if value is not None}
    names = list(schema.names or ())
    types = ["c" if index in schema.categories else "float" for index in range(schema.n_features)]
    has_classes = isinstance(booster.objective, Softmax)
    return {
        "attributes": dict(attributes),
        # XGBoost refuses a table with such names, so nothing could be predicted by them.
        "feature_names": [] if set("".join(names)) & set("[]<") else names,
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
    if (name, asked) in ((Softmax.name, "multi:softmax"), ("binary:logistic", "binary:logitraw")):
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


def _model(booster: Booster, rest: Array) -> Document:
    n_trees, n_outputs = len(booster.forest.depths), booster.objective.n_outputs
    n_parallel = n_trees // (booster.n_rounds * n_outputs) if n_trees else 1
    order = np.arange(n_trees).reshape(-1, n_parallel, n_outputs).swapaxes(1, 2).reshape(-1)
    stored = {
        feature: limits.stored_categories(booster, feature) or [0]  # None if no split uses it
        for feature in booster.schema.categories
    }
    return {
        "cats": _cats(stored, booster.schema.n_features),
        "gbtree_model_param": {"num_parallel_tree": str(n_parallel), "num_trees": str(n_trees)},
        "iteration_indptr": list(range(0, n_trees + 1, n_parallel * n_outputs)),
        "tree_info": (order % n_outputs).tolist(),
        "trees": list(_trees(booster, order, rest, stored)),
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


def _trees(
    booster: Booster, order: Array, rest: Array, stored: dict[int, list[Any]]
) -> Iterator[Document]:
    forest, n_features = booster.forest, booster.schema.n_features
    covers = forest.covers / max(forest.covers.max(initial=0) / _LARGEST_COVER, 1)
    codes = {}  # XGBoost's, of each of our categories
    for feature, values in stored.items():
        known = {value: code for code, value in enumerate(values)}
        codes[feature] = np.array([known.get(v, 0) for v in booster.schema.categories[feature]])
    for number, index in enumerate(order.tolist()):
        span = np.arange(forest.starts[index], forest.starts[index + 1])
        nodes = forest.nodes[span]
        places, listed = _turn_sets(nodes, forest.sets, codes)
        nodes, span = nodes[places], span[places]
        is_leaf = np.isnan(nodes["threshold"])
        parents = np.full(len(nodes), _NO_PARENT, np.int32)
        for side in (0, 1):
            parents[nodes["left"][~is_leaf] + side] = np.flatnonzero(~is_leaf)
        weights = limits.to_float32(nodes["value"] + (rest[index] if index < len(rest) else 0))
        thresholds = limits.round_thresholds(np.where(is_leaf, 0, nodes["threshold"]))
        sizes = {"num_feature": str(n_features), "num_nodes": str(len(nodes))}
        tree = {
            "base_weights": weights,
            "default_left": np.where(is_leaf, 0, nodes["missing_left"]).astype(np.uint8),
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
        }
        splits = np.flatnonzero(nodes["set"] >= 0)
        yield tree | _categories(splits, [listed[split] for split in places[splits]])


def _turn_sets(
    nodes: Array, sets: Array, codes: dict[int, Array]
) -> tuple[Array, dict[int, list[int]]]:
    """The nodes' new order, and the codes that each categorical split sends right.

    XGBoost sends unknown codes left, and we send them with missing values. Where those go right,
    the children change places, and `nodes` is changed to send missing values left.
    """
    places, listed = np.arange(len(nodes)), {}
    for split in np.flatnonzero(nodes["set"] >= 0).tolist():
        known, first = codes[nodes["feature"][split]], nodes["set"][split]
        words = sets[first : first + len(known) // 32 + 1].astype("<u4").view(np.uint8)
        bits = np.unpackbits(words, count=len(known) + 1, bitorder="little").astype(np.bool_)
        if not bits[0] and bits.any():
            left = nodes["left"][split]
            places[left], places[left + 1] = left + 1, left
            nodes["missing_left"][split], bits = 1, ~bits
        unused = int(known.max(initial=0)) + 1  # a set cannot be empty
        listed[split] = np.sort(known[~bits[1:]]).tolist() or [unused]
    return places, listed


def _categories(splits: Array, listed: list[list[int]]) -> Document:
    sizes = np.array([len(codes) for codes in listed], np.int64)
    return {
        "categories": np.array([code for codes in listed for code in codes], np.int32),
        "categories_nodes": splits.astype(np.int32),
        "categories_segments": np.cumsum(sizes) - sizes,
        "categories_sizes": sizes,
    }
