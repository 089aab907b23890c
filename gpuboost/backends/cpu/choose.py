"""Rate each node of a level by its best candidate, and split those that gain."""

from gpuboost.arrays import Array
from gpuboost.backends.cpu.state import ALL_NODES, Candidates, Rules, Trees
from gpuboost.calls import claim_all
from gpuboost.jit import loop
from gpuboost.tree.records import NONE, Settings
from gpuboost.tree.scoring import can_split, outranks, rate_node
from gpuboost.tree.splitting import split_node


@loop
def rate_nodes(
    thread: int, tasks: Array, trees: Trees, candidates: Array, settings: Settings
) -> None:
    """Move each node's best candidate to the first group's place, and set the node's score."""
    if not claim_all(tasks):
        return
    level = trees.level[0]
    for in_level in range(level.children - level.first):
        node = trees.nodes[level.first + in_level]
        scale = trees.scales[node.output]
        if can_split(node.rows, node.h, scale):
            for group in range(1, len(candidates)):
                other = candidates[group, in_level]
                if outranks(other.score, other.feature, other.bin, candidates[0, in_level]):
                    candidates[0, in_level] = other
            rate_node(node, candidates[0, in_level], scale, settings)


@loop
def split_nodes(
    thread: int, tasks: Array, trees: Trees, candidates: Candidates, rules: Rules, counts: Array
) -> None:
    """Split each node of the level that has a score."""
    if not claim_all(tasks):
        return
    nodes, level = trees.nodes, trees.level[0]
    for index in range(level.first, level.children):
        node, best, left = nodes[index], candidates.splits[0, index - level.first], level.end
        if node.score == 0.0:
            continue
        level.end += 2
        set, direction = (left - len(trees.scales)) // 2, rules.directions[best.feature]
        scale = trees.scales[node.output]
        split_node(node, nodes[left], nodes[left + 1], index, left, set, best, direction, scale)
        for word in range(trees.sets.shape[1] if best.set != NONE else 0):
            trees.sets[set, word] = candidates.sets[best.set, index - level.first, word]
        for word in range(rules.interactions.shape[1]):
            above = -1 if node.parent == NONE else rules.open_sets[index, word]
            still_open = above & rules.interactions[best.feature, word]
            rules.open_sets[left, word] = rules.open_sets[left + 1, word] = still_open
    counts[ALL_NODES] = level.end
