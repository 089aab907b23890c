"""XGBoost's descriptions of trees, made from its model file so that the two always agree."""

import dataclasses
import json
from typing import Any, NamedTuple

import numpy as np

import gpuboost
from gpuboost import formats


class Node(NamedTuple):
    feature: str | None  # None in a leaf
    condition: Any  # a leaf's value, a threshold, or the list of categories that say yes
    yes: int
    no: int
    missing: int
    gain: float
    cover: float
    digits: int = 9  # of a threshold

    @property
    def question(self) -> str:
        if self.feature is None:
            return f"leaf={self.condition:.9g}"
        if isinstance(self.condition, list):
            return f"{self.feature}:{{{','.join(map(str, self.condition))}}}"
        return f"{self.feature}<{self.condition:.{self.digits}g}"

    @property
    def stats(self) -> dict[str, float]:
        return ({} if self.feature is None else {"gain": self.gain}) | {"cover": self.cover}


class Tree(NamedTuple):
    output: int
    nodes: list[Node]


def read_trees(model: gpuboost.Booster, objective: str, names: list[str]) -> list[Tree]:
    if model.schema.rounds_to_float32:
        return _read_file(formats.xgboost_bytes(model, objective=objective, sparse=False), names)
    # The file cannot hold these thresholds, so it gets their ranks.
    nodes, origins = model.forest.nodes.copy(), model.schema.origins
    splits = ~model.forest.is_leaf & (nodes["set"] < 0)
    exact, nodes["threshold"][splits] = np.unique(nodes["threshold"][splits], return_inverse=True)
    schema = model.schema._replace(rounds_to_float32=True, times={}, origins={})
    forest, shifts = model.forest._replace(nodes=nodes), {names[f]: origins[f] for f in origins}

    def restored(node: Node) -> Node:
        if node.feature is None or isinstance(node.condition, list):
            return node
        threshold = float(exact[int(node.condition)]) + shifts.get(node.feature, 0)
        return node._replace(condition=threshold, digits=17)

    ranked = dataclasses.replace(model, forest=forest, schema=schema, float64_features=())
    trees = read_trees(ranked, objective, names)
    return [Tree(output, list(map(restored, own))) for output, own in trees]


def _read_file(content: bytes, names: list[str]) -> list[Tree]:
    model = json.loads(content)["learner"]["gradient_booster"]["model"]
    pairs = zip(model["tree_info"], model["trees"], strict=True)
    return [Tree(output, _read_nodes(tree, names)) for output, tree in pairs]


def _read_nodes(tree: dict[str, Any], names: list[str]) -> list[Node]:
    places = zip(*(tree[f"categories_{k}"] for k in ("nodes", "segments", "sizes")), strict=True)
    sets = {node: tree["categories"][first : first + size] for node, first, size in places}
    nodes = []
    for index, left in enumerate(tree["left_children"]):
        right = tree["right_children"][index]
        nodes.append(
            Node(
                None if left < 0 else names[tree["split_indices"][index]],
                sets.get(index, tree["split_conditions"][index]),
                *((right, left) if index in sets else (left, right)),
                left if tree["default_left"][index] else right,
                tree["loss_changes"][index],
                tree["sum_hessian"][index],
            )
        )
    return nodes


def _as_text(tree: Tree, with_stats: bool) -> str:
    lines, stack = [], [(0, 0)]
    while stack:
        index, depth = stack.pop()
        node = tree.nodes[index]
        text = node.question
        if node.feature is not None:
            text = f"[{text}] yes={node.yes},no={node.no},missing={node.missing}"
            stack += [(child, depth + 1) for child in sorted((node.yes, node.no), reverse=True)]
        if with_stats:
            text += "".join(f",{name}={value:.9g}" for name, value in node.stats.items())
        lines.append("\t" * depth + f"{index}:{text}\n")
    return "".join(lines)


def _as_json(tree: Tree, with_stats: bool) -> str:
    def describe(index: int, depth: int) -> dict[str, Any]:
        node = tree.nodes[index]
        stats = node.stats if with_stats else {}
        if node.feature is None:
            return {"nodeid": index, "leaf": node.condition, **stats}
        split = {"depth": depth, "split": node.feature, "split_condition": node.condition}
        ways = {"yes": node.yes, "no": node.no, "missing": node.missing}
        children = [describe(child, depth + 1) for child in sorted((node.yes, node.no))]
        return {"nodeid": index, **split, **ways, **stats, "children": children}

    return json.dumps(describe(0, 0))


def as_dot(tree: Tree, with_stats: bool, **styles: dict[str, Any]) -> str:
    """`styles` are Graphviz attributes for the `graph`, a `split`, a `leaf`, `yes` and `no`."""

    def listed(part: str, **attributes: Any) -> str:
        pairs = (attributes | styles.get(part, {})).items()
        return f"[ {' '.join(f'{name}={_quoted(value)}' for name, value in pairs)} ]"

    lines = [f"graph {listed('graph', rankdir='TB')}"]
    for index, node in enumerate(tree.nodes):
        stats = (f"\n{name}={value:.9g}" for name, value in node.stats.items() if with_stats)
        part = "leaf" if node.feature is None else "split"
        lines.append(f"{index} {listed(part, label=node.question + ''.join(stats))}")
        ways = (("yes", node.yes, "#0000FF"), ("no", node.no, "#FF0000"))
        for way, child, color in ways if node.feature is not None else ():
            label = f"{way}, missing" if child == node.missing else way
            lines.append(f"{index} -> {child} {listed(way, label=label, color=color)}")
    return "digraph {\n" + "".join(f"    {line}\n" for line in lines) + "}"


def _quoted(value: object) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"}
    return f'"{str(value).translate(str.maketrans(escapes))}"'


WRITERS = {"text": _as_text, "json": _as_json, "dot": as_dot}

_COLUMNS = {
    **dict.fromkeys(("Tree", "Target", "Node"), "Int64"),
    **{"ID": "string", "Feature": "string", "Split": "Float64"},
    **dict.fromkeys(("Yes", "No", "Missing"), "string"),
    **{"Gain": "Float64", "Cover": "Float64", "Category": "object"},
}


def to_frame(trees: list[Tree]) -> Any:
    import pandas

    rows = []
    for number, tree in enumerate(trees):
        for index, node in enumerate(tree.nodes):
            row = {"Tree": number, "Target": tree.output, "Node": index, "ID": f"{number}-{index}"}
            row |= {"Feature": "Leaf", "Gain": node.condition, "Cover": node.cover}
            if node.feature is not None:
                row |= {"Feature": node.feature, "Gain": node.gain}
                row["Category" if isinstance(node.condition, list) else "Split"] = node.condition
                ways = {"Yes": node.yes, "No": node.no, "Missing": node.missing}
                row |= {way: f"{number}-{child}" for way, child in ways.items()}
            rows.append([row.get(column) for column in _COLUMNS])
    return pandas.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def histogram(trees: list[Tree], feature: str, bins: int | None, as_pandas: bool) -> Any:
    """The upper edge and the count of each bin that holds some of a feature's thresholds."""
    values = [node.condition for tree in trees for node in tree.nodes if node.feature == feature]
    if any(isinstance(value, list) for value in values):
        raise ValueError(f"{feature!r} is categorical, and has no thresholds")
    counts, edges = np.histogram(values, max(min(len(set(values)), bins or len(values)), 1))
    table = np.column_stack((edges[1:], counts))[counts > 0]
    if not as_pandas:
        return table
    import pandas

    return pandas.DataFrame(table, columns=["SplitValue", "Count"])
