"""A `Booster` from the document in one of XGBoost's JSON or UBJSON files."""

import itertools
import json
from typing import Any

import numpy as np

from gpuboost.arrays import Array, starts_of
from gpuboost.booster import Booster
from gpuboost.checks import OTHER_NAMES, check_number
from gpuboost.data.schema import CLOSED_CODES, CODES_ONLY, MAX_CATEGORIES, OPEN_CODES, Schema
from gpuboost.formats.errors import ModelFileError
from gpuboost.formats.foreign import FOREIGN
from gpuboost.formats.native import check_booster
from gpuboost.formats.objective import make_objective
from gpuboost.formats.xgboost_checksum import UNSEALED
from gpuboost.formats.xgboost_writer import NAMES, NEEDS_BASE_MARGIN, VERSION
from gpuboost.model.forest import Forest
from gpuboost.model.levels import LEAF, MISSING_RIGHT, Levels, link, require
from gpuboost.objectives import OBJECTIVES, Objective
from gpuboost.params import Params
from gpuboost.prediction import SOFTMAX
from gpuboost.task_params import MAX_OUTPUTS

Document = dict[str, Any]
_UNSET_PAIRS = 2**32 - 1


def read_document(document: Document) -> tuple[Booster, dict[str, Any]]:
    _check_version(document["version"])
    learner = document["learner"]
    model, weights = _find_trees(learner["gradient_booster"])
    objective, params = _read_objective(learner)
    order, params["num_parallel_tree"] = _order_trees(model, objective.n_outputs)
    trees = [model["trees"][index] for index in order]
    weights = np.ones(len(order)) if weights is None else np.array(weights, np.float32)[order]
    schema = _read_schema(learner, model)
    with np.errstate(all="ignore"):  # `link` refuses what is not finite
        levels = _read_levels(trees, weights, schema, _read_base_margin(learner, objective))
    attributes = dict(learner.get("attributes", {}))
    best_iteration, best_score = attributes.get("best_iteration"), attributes.get("best_score")
    forest = link(levels, schema.n_features, schema.n_categories)
    booster = Booster(
        forest=forest,
        schema=_open_codes(schema, forest),
        objective=objective,
        n_rounds=len(trees) // (objective.n_outputs * params["num_parallel_tree"]),
        needs_base_margin=NEEDS_BASE_MARGIN in attributes,
        device="cpu",
        params=params,
        evals_result={},
        best_iteration=None if best_iteration is None else int(best_iteration),
        best_score=None if best_score is None else float(best_score),
        predicts_classes=params["objective"] == SOFTMAX,
    )
    check_booster(booster)
    for name in (*UNSEALED, NAMES, NEEDS_BASE_MARGIN):
        attributes.pop(name, None)
    return booster, {"attributes": attributes}


def _check_version(version: Any) -> None:
    """A later major release may give the same fields another meaning."""
    if (major := int(version[0])) > VERSION[0]:
        raise ModelFileError(
            f"the file is from XGBoost {major}, but gpuboost reads those of up to XGBoost "
            f"{VERSION[0]}. Upgrade gpuboost"
        )


def _unsupported(what: str) -> ModelFileError:
    return ModelFileError(f"the XGBoost model {what}, which gpuboost cannot hold; use XGBoost")


def _find_trees(booster: Document) -> tuple[Document, Any]:
    """The trees, and under dart their weights."""
    if booster["name"] == "gblinear":
        raise _unsupported("is gblinear")
    model = booster.get("gbtree", booster)["model"]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in model["trees"]):
        raise _unsupported("has vector leaves (multi_strategy='multi_output_tree')")
    return model, booster.get("weight_drop", model.get("weight_drop"))


def _read_objective(learner: Document) -> tuple[Objective, dict[str, Any]]:
    section, sizes = learner["objective"], learner["learner_model_param"]
    name, params = OTHER_NAMES.get(section["name"], section["name"]), Params().plain()
    params["objective"] = section["name"]
    n_outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
    check_number("the outputs", n_outputs, 1, MAX_OUTPUTS, whole=True)
    if f"xgboost:{name}" in FOREIGN:
        return FOREIGN[f"xgboost:{name}"](None, n_outputs), params
    if name not in OBJECTIVES:
        raise _unsupported(f"has the objective {name!r}")
    for group in (group for group in section.values() if isinstance(group, dict)):
        for key in group.keys() & OBJECTIVES[name].parameters:
            text = group[key].replace("(", "[").replace(")", "]").replace(",]", "]")
            value = text if key == "aft_loss_distribution" else json.loads(text)
            params[key] = None if value == _UNSET_PAIRS else value
    if alphas := params["quantile_alpha"]:
        if np.any(np.diff(np.ravel(alphas)) <= 0):
            raise _unsupported("has quantiles that are not in rising order")
        n_outputs //= np.size(alphas)
    return make_objective(name, params, 1 if params["num_class"] else n_outputs), params


def _read_base_margin(learner: Document, objective: Objective) -> Array:
    scores = np.array(json.loads(learner["learner_model_param"]["base_score"]), np.float32)
    each = np.broadcast_to(scores, objective.n_outputs).tolist()
    return np.array([objective.margin_of(score) for score in each], np.float64)


def _order_trees(model: Document, n_outputs: int) -> tuple[Array, int]:
    """XGBoost keeps an output's parallel trees together, and we keep a step's outputs together."""
    text = model["gbtree_model_param"].get("num_parallel_tree", 1)
    n_trees = len(model["trees"])
    n_parallel = check_number("num_parallel_tree", int(text), 1, n_trees or 2**31, whole=True)
    require(n_trees % (n_outputs * n_parallel) == 0, "its trees do not make whole rounds")
    outputs = np.asarray(model["tree_info"], np.int64)
    order = np.argsort(outputs, kind="stable").reshape(n_outputs, -1).T.reshape(-1)
    is_even = np.array_equal(outputs[order], np.arange(n_trees) % n_outputs)
    require(is_even, "its outputs differ in their number of trees")
    return order, n_parallel


def _read_schema(learner: Document, model: Document) -> Schema:
    stored = model.get("cats", {}).get("enc", [])
    categorical = {i for i, kind in enumerate(learner.get("feature_types", [])) if kind == "c"}
    for tree in model["trees"]:
        nodes = tree.get("categories_nodes", [])
        categorical.update(int(tree["split_indices"][node]) for node in nodes)
    categories, codes = {}, {}
    for feature in categorical:
        values = _read_categories(stored[feature]) if stored else ()
        if len(values) > MAX_CATEGORIES:
            raise _unsupported(f"has over {MAX_CATEGORIES:,} categories in a feature")
        # Without values every code is a category: one that is in no set is not missing.
        categories[feature] = values or tuple(range(MAX_CATEGORIES))
        codes[feature] = CLOSED_CODES if stored else CODES_ONLY
    n_features = int(learner["learner_model_param"]["num_feature"])
    kept = learner.get("attributes", {}).get(NAMES, "[]")
    names = tuple(learner.get("feature_names") or json.loads(kept)) or None
    schema = Schema(n_features, names, categories, True, True, codes=codes)
    return Schema.from_json(schema.to_json())


def _open_codes(schema: Schema, forest: Forest) -> Schema:
    """XGBoost sends an unknown code left, so it can count as missing if that always goes left."""
    nodes = forest.nodes
    differing = set(nodes["feature"][(nodes["set"] >= 0) & (nodes["missing_left"] == 0)].tolist())
    closed = {feature for feature, kind in schema.codes.items() if kind == CLOSED_CODES}
    return schema._replace(codes={**schema.codes, **dict.fromkeys(closed - differing, OPEN_CODES)})


def _read_categories(column: Document) -> tuple[Any, ...]:
    if "offsets" not in column:
        return tuple(map(int, column["values"]))
    stored = column["utf8_bytes" if "utf8_bytes" in column else "values"]
    text = bytes(int(byte) & 255 for byte in stored)
    if "utf8_bytes" not in column and not text.isascii():
        return ()  # these releases cut such names at counts of characters, not of bytes
    return tuple(text[start:end].decode() for start, end in itertools.pairwise(column["offsets"]))


def _read_levels(trees: list[Document], weights: Array, schema: Schema, base: Array) -> Levels:
    sizes = np.array([len(tree["left_children"]) for tree in trees], np.int64)
    roots, owners = starts_of(sizes)[:-1], np.repeat(np.arange(len(trees)), sizes)

    def column(name: str, dtype: Any) -> Array:
        require([len(tree[name]) for tree in trees] == sizes.tolist(), f"{name} has a wrong length")
        arrays = [np.asarray(tree[name], dtype) for tree in trees]
        return np.concatenate([np.empty(0, dtype), *arrays])

    children = np.column_stack([column(f"{side}_children", np.int64) for side in ("left", "right")])
    nodes = _walk(children, roots, sizes, owners)
    is_split = children[nodes, 0] != -1
    splits, conditions = nodes[is_split], column("split_conditions", np.float32)
    features, missing_left = column("split_indices", np.int64), column("default_left", np.bool_)
    has_set = np.isin(features[splits], list(schema.categories))
    listed = _list_sets(trees, roots)
    require(all(node in listed for node in splits[has_set]), "a categorical split has no set")
    counts = schema.n_categories
    set_starts, sets = _pack_sets(
        (counts[features[node]], missing_left[node], listed[node]) for node in splits[has_set]
    )
    return Levels(
        base_margin=base,
        sizes=np.bincount(owners[nodes], minlength=len(trees)),
        kinds=np.where(is_split, MISSING_RIGHT + missing_left[nodes], LEAF).astype(np.uint8),
        values=np.where(is_split, 0.0, conditions[nodes] * weights[owners[nodes]].astype(float)),
        covers=column("sum_hessian", np.float32)[nodes].astype(np.float64),
        features=features[splits],
        thresholds=np.where(has_set, 0.0, conditions[splits].astype(np.float64)),
        gains=column("loss_changes", np.float32)[splits].astype(np.float64),
        set_starts=set_starts,
        sets=sets,
    )


def _walk(children: Array, roots: Array, sizes: Array, owners: Array) -> Array:
    """The nodes that the roots reach, which pruned ones are not, by tree and in level order."""
    require(sizes.all(), "a tree has no nodes")
    levels, n_reached = [roots], len(roots)
    while len(splits := levels[-1][children[levels[-1], 0] != -1]):
        trees, pairs = owners[splits, None], children[splits]
        require(((pairs > 0) & (pairs < sizes[trees])).all(), "a child is out of range")
        levels.append((pairs + roots[trees]).reshape(-1))
        n_reached += pairs.size
        require(n_reached <= len(owners), "a node has two parents or is its own ancestor")
    nodes = np.concatenate(levels)
    require(np.bincount(nodes).max(initial=0) <= 1, "a node has two parents")
    return nodes[np.argsort(owners[nodes], kind="stable")]


def _list_sets(trees: list[Document], roots: Array) -> dict[int, Array]:
    """The codes that each categorical split sends right."""
    listed = {}
    for tree, root in zip(trees, roots.tolist(), strict=True):
        codes = np.asarray(tree.get("categories", []), np.int64)
        parts = (tree.get(f"categories_{name}", []) for name in ("nodes", "segments", "sizes"))
        for node, start, size in zip(*parts, strict=True):
            listed[root + int(node)] = codes[start : start + size]
    return listed


def _pack_sets(splits: Any) -> tuple[Array, Array]:
    """Where each split's set starts, and the words. Equal sets are stored once."""
    known: dict[bytes, int] = {}
    starts, n_words = [], 0
    for n_categories, missing_left, codes in splits:
        if codes.max(initial=0) > MAX_CATEGORIES:  # an export lists that code for an empty side
            raise _unsupported(f"has over {MAX_CATEGORIES:,} categories in a feature")
        require(codes.min(initial=0) >= 0, "a category is negative")
        bits = np.zeros((n_categories // 32 + 1) * 32, np.bool_)
        bits[0], bits[1 : n_categories + 1] = missing_left, True
        bits[1:][codes[codes < n_categories]] = False
        words = np.packbits(bits, bitorder="little").tobytes()
        if words not in known:
            known[words], n_words = n_words, n_words + len(words) // 4
        starts.append(known[words])
    return np.array(starts, np.int64), np.frombuffer(b"".join(known), "<u4")
