"""Move rows from nodes to their children, and add finished trees to margins."""

from gpuboost.arrays import Array
from gpuboost.backends.cpu.histogram import row_of
from gpuboost.backends.cpu.state import Columns, Scratch, Segments, Trees
from gpuboost.backends.cpu.vectors import can_compress, compress, count_lanes, load, store
from gpuboost.calls import claim
from gpuboost.formulas.lanes import LANES
from gpuboost.formulas.primitives import formula
from gpuboost.jit import atomic_add, loop, prefetch, signed, step, unsigned
from gpuboost.tree.records import NONE, Node
from gpuboost.tree.splitting import goes_left

_STRIDE = 64


@formula
def _skip(items: Array, at: int, row: int) -> int:
    """The first place from `at` on whose row is not below `row`: strides, then a binary search."""
    last = len(items) - 1
    while at + _STRIDE <= last and signed(row_of(items[at + _STRIDE])) < row:
        at += _STRIDE
    size = min(_STRIDE, last - at) + 1
    while size > 1:
        at += (size >> 1) * (signed(row_of(items[unsigned(at + (size >> 1) - 1)])) < row)
        size -= size >> 1
    return at + (signed(row_of(items[at])) < row)


@formula
def _read_sparse(entries: Array, rows: Array, codes: Array, zero_code: int, ways: Array) -> None:
    """Merge a segment with a column's stored entries. Both are sorted by row."""
    for i in range(len(entries)):
        ways[i] = zero_code
    i = at = 0
    while i < len(entries) and at < len(rows):
        i = _skip(entries, i, rows[at])
        if i < len(entries):
            row = signed(row_of(entries[i]))
            at = _skip(rows, at, row)
            if at < len(rows) and rows[at] == row:
                ways[i] = codes[at]
                at += 1


@step
def _read_codes(
    entries: Array, columns: Columns, node: Node, sets: Array, codes: Array
) -> tuple[int, int]:
    """Give each entry a code, and return the `bin` and `missing_left` that decide its way."""
    home = columns.homes[node.feature]
    if home >= 0:
        bytes_ = columns.bytes[home]
        for i in range(len(entries)):
            codes[i] = bytes_[row_of(entries[i])]
    elif len(columns.sparse_starts):
        start, end = columns.sparse_starts[~home], columns.sparse_starts[~home + 1]
        rows, stored = columns.sparse_rows[start:end], columns.shorts[0, start:end]
        _read_sparse(entries, rows, stored, columns.zero_codes[~home], codes)
    else:
        shorts = columns.shorts[~home]
        for i in range(len(entries)):
            codes[i] = shorts[row_of(entries[i])]
    if node.set == NONE:
        return signed(node.bin), signed(node.missing_left)
    words = sets[node.set]
    for i in range(len(entries)):
        codes[i] = ~words[codes[i] >> unsigned(5)] >> (codes[i] & unsigned(31)) & unsigned(1)
    return 1, 1


@step
def left_first(entries: Array, codes: Array, bin: int, missing_left: int, spare: Array) -> int:
    """Put the entries that go left first, keeping the order. Returns their number.

    An entry is written to both sides and only one side advances, so there is no branch.
    """
    left, whole = 0, len(entries) & -LANES if can_compress() else 0
    for i in range(0, whole, LANES):
        batch, are_left = load(entries, i), goes_left(load(codes, i), bin, missing_left)
        store(entries, left, compress(batch, are_left))
        store(spare, i - left, compress(batch, are_left ^ True))
        left += count_lanes(are_left)
    for i in range(whole, len(entries)):
        entries[unsigned(left)] = spare[unsigned(i - left)] = entries[unsigned(i)]
        left += goes_left(signed(codes[unsigned(i)]), bin, missing_left)
    right = entries[left:]
    for i in range(len(right)):
        right[i] = spare[i]
    return left


@formula
def _split_segment(
    entries: Array,
    columns: Columns,
    trees: Trees,
    index: int,
    bounds: Array,
    ways: Array,
    spare: Array,
) -> int:
    """Give a node's entries to its children. Returns the number that go left."""
    node = trees.nodes[index]
    bin, missing_left = _read_codes(entries, columns, node, trees.sets, ways)
    count = left_first(entries, ways, bin, missing_left, spare)
    middle = bounds[index, 0] + count
    bounds[node.left, 0], bounds[node.left, 1] = bounds[index, 0], middle
    bounds[node.left + 1, 0], bounds[node.left + 1, 1] = middle, bounds[index, 1]
    return count


@loop
def partition_rows(
    thread: int,
    tasks: Array,
    columns: Columns,
    segments: Segments,
    trees: Trees,
    scratch: Scratch,
    left_rows: Array,
) -> None:
    """Partition each shard, adding to `left_rows`, int64 [node of the level]."""
    level, ways, spare = trees.level[0], scratch.ways[thread], scratch.spare[thread]
    for shard in claim(tasks, len(segments.bounds), 1):
        bounds = segments.bounds[shard]
        for index in range(signed(level.first), signed(level.children)):
            node = trees.nodes[index]
            if node.left != NONE:
                entries = segments.entries[node.output, bounds[index, 0] : bounds[index, 1]]
                count = _split_segment(entries, columns, trees, index, bounds, ways, spare)
                atomic_add(left_rows, index - level.first, count)


@formula
def _after(nodes: Array, index: int) -> int:
    """The node that follows a subtree in depth-first order, or NONE."""
    while nodes[index].parent != NONE:
        parent = signed(nodes[index].parent)
        if index == nodes[parent].left:
            return index + 1
        index = parent
    return NONE


@loop
def add_leaves(
    thread: int,
    tasks: Array,
    columns: Columns,
    segments: Segments,
    trees: Trees,
    scratch: Scratch,
    margins: Array,
    is_training: bool,
) -> None:
    """Add each row's leaf to its margin. A task is one tree in one shard.

    The rows that grew the trees are in place down to the last searched level. The others, those
    that were not sampled and those of evaluation sets, go through the same partitions here.
    """
    nodes, ways, spare = trees.nodes, scratch.ways[thread], scratch.spare[thread]
    for task in claim(tasks, len(segments.bounds) * len(margins), 1):
        shard, output = divmod(task, len(margins))
        bounds, target = segments.bounds[shard], margins[output]
        start, end = segments.shards[shard], segments.shards[shard + 1]
        for row in range(start, end, LANES):  # memory delivers them much faster in order
            prefetch(target, row)
        for are_placed in range(signed(is_training), -1, -1):
            if not are_placed:
                bounds[output, 0] = bounds[output, 1] if is_training else start
                bounds[output, 1] = end
                for row in range(unsigned(start), unsigned(start if is_training else end)):
                    segments.entries[output, row] = row

            index = output
            while index != NONE:
                node = nodes[index]
                entries = segments.entries[output, bounds[index, 0] : bounds[index, 1]]
                if node.left == NONE or not len(entries):
                    value = node.value
                    for i in range(len(entries)):
                        target[row_of(entries[i])] += value
                elif index >= trees.level[0].first:
                    bin, missing_left = _read_codes(entries, columns, node, trees.sets, ways)
                    children = nodes[node.left :]
                    for i in range(len(entries)):
                        side = unsigned(not goes_left(signed(ways[i]), bin, missing_left))
                        target[row_of(entries[i])] += children[side].value
                else:
                    if not are_placed:
                        _split_segment(entries, columns, trees, index, bounds, ways, spare)
                    index = signed(node.left)
                    continue
                index = _after(nodes, index)
