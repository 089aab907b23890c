"""Find each node's best split from prefix sums of its histogram.

Prefix sums commute with subtraction, so only a built histogram is scanned: its sibling's sums are
the parent's kept ones minus its own.
"""

from gpuboost.arrays import Array
from gpuboost.backends.cpu.histogram import TOUCH_SHIFT, fill_group
from gpuboost.backends.cpu.scan import (
    BLOCK_BINS,
    BUILT,
    SIBLING,
    add_absent,
    balanced_range,
    cannot_win,
    scan,
    search_categories,
    search_sums,
    subtract,
)
from gpuboost.backends.cpu.state import (
    DEPTH,
    END_JOB,
    FIRST_JOB,
    Bundles,
    Candidates,
    Histograms,
    Places,
    Rows,
    Rules,
    Segments,
    Trees,
    Work,
)
from gpuboost.calls import claim
from gpuboost.formulas.lanes import LANES
from gpuboost.formulas.primitives import formula
from gpuboost.jit import loop, prefetch, signed, step, unsigned
from gpuboost.tree.records import NONE, Candidate, Settings
from gpuboost.tree.sampling import is_sampled
from gpuboost.tree.scoring import can_split


@step
def _may_use(
    feature: int, index: int, depth: int, trees: Trees, rules: Rules, settings: Settings
) -> bool:
    node = trees.nodes[index]
    scale = trees.scales[node.output]
    if settings.tree_features and not is_sampled(
        rules.ranks[feature], depth, node, scale, settings
    ):
        return False
    n_words = rules.interactions.shape[1]
    if n_words == 0 or depth == 0 or trees.nodes[node.parent].feature == feature:
        return True
    shared = 0
    for word in range(n_words):
        shared |= rules.interactions[feature, word] & rules.open_sets[index, word]
    return shared != 0


@formula
def _sums_at(
    kept: Array, slot: int, start: int, end: int, scans: Array, scan_row: int
) -> tuple[Array, Array]:
    """Where a block's prefix sums go: into the node's slot, if it has one."""
    if slot == NONE:
        return scans[scan_row, : end - start], scans[scan_row + 1, : end - start]
    return kept[slot, 0, start:end], kept[slot, 1, start:end]


@formula
def _end_of_block(places: Places, group: int, first: int) -> int:
    """Features are searched a block at a time: one, or as many as have BLOCK_BINS together."""
    end, limit = first + 1, places.offsets[first] + BLOCK_BINS
    while end < places.starts[group + 1] and places.offsets[end + 1] <= limit:
        end += 1
    return end


@formula
def _sums_of_feature(
    places: Places, position: int, block_start: int, g: Array, h: Array
) -> tuple[Array, Array]:
    start = unsigned(places.offsets[position] - block_start)
    end = unsigned(places.offsets[position + 1] - block_start)
    return g[start:end], h[start:end]


@formula
def _is_untouched(touched: Array, start: int, end: int) -> bool:
    is_touched = False
    for i in range(start >> TOUCH_SHIFT, ((end - 1) >> TOUCH_SHIFT) + 1):
        is_touched |= touched[i]
    return not is_touched


@formula
def _search_block(
    g: Array,
    h: Array,
    first: int,
    end: int,
    index: int,
    best: Candidate,
    words: Array,
    group: int,
    depth: int,
    places: Places,
    trees: Trees,
    rules: Rules,
    settings: Settings,
    scans: Array,
) -> None:
    """Improve a node's `best` from its prefix sums for the positions from `first` to `end`."""
    node, bounded = trees.nodes[index], settings.bounded != 0
    scale = trees.scales[node.output]
    is_restricted = settings.tree_features > 0 or rules.interactions.shape[1] > 0
    may_screen = end - first > 2 and not bounded and settings.set_words == 0
    if may_screen and cannot_win(g, h, places.offsets[first:end], node, scale, best):
        return
    for position in range(first, end):
        feature = signed(places.features[position])
        if feature == NONE or (
            is_restricted and not _may_use(feature, index, depth, trees, rules, settings)
        ):
            continue
        own_g, own_h = _sums_of_feature(places, position, places.offsets[first], g, h)
        if not rules.is_categorical[feature]:
            tried, direction = balanced_range(own_h, node, scale), rules.directions[feature]
            search_sums(own_g, own_h, *tried, feature, direction, node, scale, bounded, best)
        elif search_categories(own_g, own_h, feature, node, scale, settings, scans, best, words):
            best.set = group


@loop
def search_splits(
    thread: int,
    tasks: Array,
    histograms: Histograms,
    rows: Rows,
    places: Places,
    bundles: Bundles,
    segments: Segments,
    trees: Trees,
    work: Work,
    rules: Rules,
    candidates: Candidates,
    settings: Settings,
) -> None:
    """Fill `candidates`. A task is one job in one group.

    Tasks go group by group, so that a group's bins are read from memory once for all nodes.
    """
    nodes, first_node, depth = trees.nodes, trees.level[0].first, work.counts[DEPTH]
    kept, parents = histograms.kept[depth & 1], histograms.kept[1 - (depth & 1)]
    scans, touched = histograms.scans[thread], histograms.touched[thread]
    first_job, is_sparse = work.counts[FIRST_JOB], len(places.zero_codes) > 0
    n_jobs = work.counts[END_JOB] - first_job

    for task in claim(tasks, n_jobs * (len(places.starts) - 1), 1):
        group, number = divmod(task, n_jobs)
        job = work.jobs[first_job + number]
        built, n_nodes = nodes[job.node], 1 if job.sibling == NONE else 2
        scale, origin = trees.scales[built.output], places.offsets[places.starts[group]]
        if job.pool == NONE:
            what = job.node, group, 0, len(segments.bounds), NONE
            is_packed = fill_group(
                thread, histograms, rows, places, bundles, segments, trees, *what
            )
            table = histograms.packed[thread] if is_packed else histograms.wide[thread]
            cells = places.cells
        else:
            is_packed, table, cells = False, histograms.pools[job.pool - first_job], places.offsets
        may_skip = len(touched) > 0 and job.pool == NONE and n_nodes == 1 and built.slot == NONE
        candidates.splits[group, job.node - first_node].score = 0.0
        if n_nodes == 2:
            candidates.splits[group, job.sibling - first_node].score = 0.0

        end_position = signed(places.starts[group])
        while end_position < places.starts[group + 1]:
            first, end_position = end_position, _end_of_block(places, group, end_position)
            start, end = places.offsets[first], places.offsets[end_position]
            if may_skip and _is_untouched(touched, start - origin, end - origin):
                continue
            if places.features[first] == NONE and not is_sparse:  # it is a block alone, and empty
                continue
            g, h = _sums_at(kept, built.slot, start, end, scans, BUILT)
            for position in range(first, end_position):
                own_g, own_h = _sums_of_feature(places, position, start, g, h)
                scan(table[unsigned(cells[position] * (2 - is_packed)) :], is_packed, own_g, own_h)
                if is_sparse:
                    add_absent(own_g, own_h, places.zero_codes[position], built)

            for is_sibling in range(n_nodes):
                index = signed(job.sibling if is_sibling else job.node)
                node, best = nodes[index], candidates.splits[group, index - first_node]
                if is_sibling:
                    parent, g_built, h_built = parents[nodes[node.parent].slot], g, h
                    g, h = _sums_at(kept, node.slot, start, end, scans, SIBLING)
                    subtract(parent[0, start:end], g_built, g)
                    subtract(parent[1, start:end], h_built, h)
                    for bin in range(end, 2 * end - start, LANES):  # arrives during the search
                        prefetch(parent[0], bin)
                        prefetch(parent[1], bin)
                if can_split(node.rows, node.h, scale):
                    words = candidates.sets[group, index - first_node]
                    context = depth, places, trees, rules, settings, scans
                    _search_block(g, h, first, end_position, index, best, words, group, *context)
        for i in range(len(touched)):
            touched[i] = False
