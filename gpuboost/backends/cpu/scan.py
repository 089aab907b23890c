"""Score the splits of one feature in one node."""

from gpuboost.arrays import Array
from gpuboost.backends.cpu.histogram import unpack
from gpuboost.backends.cpu.vectors import (
    count_lanes,
    even_lanes,
    fill,
    lane_numbers,
    largest_lane,
    last_lane,
    load,
    odd_lanes,
    running_sums,
    store,
)
from gpuboost.formulas.lanes import LANES
from gpuboost.formulas.primitives import float_bits, formula, from_bits, maximum, to_float, where
from gpuboost.jit import signed, step, unsigned
from gpuboost.tree.records import NONE, Candidate, Node, Scale, Settings
from gpuboost.tree.scoring import (
    CODE_BITS,
    MOST_NOISE,
    bounded_score,
    category_key,
    joins_sets,
    outranks,
    propose,
    split_score,
    with_noise,
)

# The rows of Histograms.scans. The first three have g, and h in the next row.
BUILT, SIBLING, _SETS, _KEYS, SCAN_ROWS = 0, 2, 4, 6, 8

BLOCK_BINS = 96
_CODE_MASK = (1 << CODE_BITS) - 1


@formula
def scan(cells: Array, is_packed: bool, g_below: Array, h_below: Array) -> None:
    """Take the prefix sums of a feature's cells, and zero those."""
    whole, g_total, h_total = len(g_below) & -LANES, fill(0), fill(0)
    for bin in range(0, whole if is_packed else 0, LANES):
        sums = running_sums(load(cells, bin))
        g, h = unpack(g_total + sums)
        g_total = g_total + last_lane(sums)
        store(cells, bin, 0)
        store(g_below, bin, g)
        store(h_below, bin, h)
    for bin in range(0, 0 if is_packed else whole, LANES):
        low, high = load(cells, 2 * bin), load(cells, 2 * bin + LANES)
        g, h = running_sums(even_lanes(low, high)), running_sums(odd_lanes(low, high))
        store(cells, 2 * bin, 0)
        store(cells, 2 * bin + LANES, 0)
        store(g_below, bin, g_total + g)
        store(h_below, bin, h_total + h)
        g_total, h_total = g_total + last_lane(g), h_total + last_lane(h)

    g_sum, h_sum = (g_below[whole - 1], h_below[whole - 1]) if whole else (0, 0)
    for last in range(unsigned(whole), unsigned(len(g_below))):
        if is_packed:
            (g_own, h_own), cells[last] = unpack(cells[last]), 0
        else:
            pair = cells[last + last :]
            g_own, h_own, pair[0], pair[1] = pair[0], pair[1], 0, 0
        g_sum, h_sum = g_sum + g_own, h_sum + h_own
        g_below[last], h_below[last] = g_sum, h_sum


@formula
def subtract(whole: Array, part: Array, rest: Array) -> None:
    for bin in range(0, len(rest) - LANES + 1, LANES):
        store(rest, bin, load(whole, bin) - load(part, bin))
    for last in range(unsigned(len(rest) & -LANES), unsigned(len(rest))):
        rest[last] = whole[last] - part[last]


@formula
def add_absent(g_below: Array, h_below: Array, zero_code: int, node: Node) -> None:
    """Give the bin of 0 the rest of the node."""
    g, h = node.g - g_below[-1], node.h - h_below[-1]
    for bin in range(unsigned(zero_code), unsigned(len(g_below))):
        g_below[bin] += g
        h_below[bin] += h


@step
def cannot_win(
    g_below: Array, h_below: Array, offsets: Array, node: Node, scale: Scale, best: Candidate
) -> bool:
    """Whether a block of numeric features surely has no better split than `best`.

    Features of a few bins cost more to visit than to score, so this scores them in one loop.
    """
    missing, tops = 0, fill(0)
    for i in range(len(offsets)):
        first = unsigned(offsets[i] - offsets[0])
        missing |= g_below[first] | h_below[first]
    if missing:
        return False
    for bin in range(0, len(g_below), LANES):
        scores = split_score(load(g_below, bin), load(h_below, bin), node.g, node.h, scale)
        tops = maximum(tops, where(lane_numbers() < len(g_below) - bin, float_bits(scores), 0))
    top = largest_lane(tops)
    return top == 0 or from_bits(top) + MOST_NOISE * scale.noise < best.score


@formula
def _score(g: int, h: int, direction: int, node: Node, scale: Scale, bounded: bool) -> int:
    """A split's score as an integer, which sorts like it since it is never negative."""
    if bounded:
        return float_bits(bounded_score(g, h, node.g, node.h, direction, node, scale))
    return float_bits(split_score(g, h, node.g, node.h, scale))


@formula
def balanced_range(h_below: Array, node: Node, scale: Scale) -> tuple[int, int]:
    """The prefix sums worth trying, to within a vector: the others leave a child too light."""
    first, end, least = 0, len(h_below) - 1, scale.min_hessian
    while first + LANES < end and to_float(h_below[unsigned(first + LANES - 1)]) < least:
        first += LANES
    last, h_total = (end - 1) & -LANES, to_float(node.h)
    while last >= first and h_total - to_float(h_below[unsigned(last)] - h_below[0]) < least:
        end, last = last, last - LANES
    return first, end


@step
def search_sums(
    g_below: Array,
    h_below: Array,
    start: int,
    end: int,
    feature: int,
    direction: int,
    node: Node,
    scale: Scale,
    bounded: bool,
    best: Candidate,
) -> int:
    """Try the sums from `start` to `end` as the left child, with and without sum 0, the missing.

    If one beats `best` it takes its place, and its index is returned; otherwise NONE.
    """
    g_missing, h_missing, rules = g_below[0], h_below[0], (direction, node, scale, bounded)
    has_missing, reach = g_missing | h_missing != 0, MOST_NOISE * scale.noise
    tops, winners, indices = fill(0), fill(0), lane_numbers() + start
    for first in range(start, end, LANES):
        g, h = load(g_below, first), load(h_below, first)
        scores = _score(g, h, *rules)
        if has_missing:
            scores = maximum(scores, _score(g - g_missing, h - h_missing, *rules))
        if reach > 0.0 and count_lanes(from_bits(scores) + reach >= best.score):
            scores = float_bits(with_noise(from_bits(scores), feature, indices + 1, node, scale))
        scores = where(indices < end, scores, 0)
        winners, tops = where(scores > tops, indices, winners), maximum(scores, tops)
        indices = indices + LANES
    if not count_lanes(tops >= max(float_bits(best.score), 1)):
        return NONE
    top = largest_lane(tops)
    if not outranks(from_bits(top), feature, 0, best):
        return NONE

    i = -largest_lane(where(tops == top, -winners, -end))
    g_left, h_left = g_below[i], h_below[i]
    with_missing = from_bits(_score(g_left, h_left, *rules))
    without = from_bits(_score(g_left - g_missing, h_left - h_missing, *rules))
    found = from_bits(top), with_missing, without
    propose(best, feature, i + 1, *found, g_left, h_left, g_missing, h_missing, node)
    return i


@formula
def _insert(keys: Array, count: int, key: int) -> None:
    """Keep the lowest keys in order. `count` were offered before."""
    at = min(count, len(keys) - 1)
    if count < len(keys) or key < keys[at]:
        while at and key < keys[at - 1]:
            keys[at] = keys[at - 1]
            at -= 1
        keys[at] = key


@step
def search_categories(
    g_below: Array,
    h_below: Array,
    feature: int,
    node: Node,
    scale: Scale,
    settings: Settings,
    scans: Array,
    best: Candidate,
    words: Array,
) -> bool:
    """Try each category against the rest, and then sets from either end of their sorted order.

    Returns whether a split beat `best`; `words` then has its set.
    """
    n_bins, g_sets, h_sets = len(g_below), scans[_SETS], scans[_SETS + 1]
    g_missing, h_missing = g_below[0], h_below[0]
    g_sets[0], h_sets[0] = g_missing, h_missing
    g_later, h_later, g_single, h_single = g_below[1:], h_below[1:], g_sets[1:], h_sets[1:]
    for i in range(n_bins - 1):
        g_single[i] = g_later[i] - g_below[i] + g_missing
        h_single[i] = h_later[i] - h_below[i] + h_missing

    limit, count = min(settings.max_cat_threshold, n_bins), 0
    if n_bins - 1 >= settings.max_cat_to_onehot:
        for code in range(1, n_bins):
            if joins_sets(h_sets[code] - h_missing, scale):
                key = category_key(g_sets[code] - g_missing, h_sets[code] - h_missing, code, scale)
                _insert(scans[_KEYS, :limit], count, key)
                _insert(scans[_KEYS + 1, :limit], count, ~key)
                count += 1
    count = min(count, limit)
    for end in range(2):
        g, h = g_missing, h_missing
        for i in range(count):
            code = (scans[_KEYS + end, i] ^ -end) & _CODE_MASK
            g, h = g + g_sets[code] - g_missing, h + h_sets[code] - h_missing
            g_sets[n_bins + 2 * i + end], h_sets[n_bins + 2 * i + end] = g, h

    n_sums, bounded = n_bins + 2 * count, settings.bounded != 0
    winner = search_sums(g_sets, h_sets, 0, n_sums, feature, 0, node, scale, bounded, best)
    if winner == NONE:
        return False
    for word in range(len(words)):
        words[word] = where(word == 0, signed(best.missing_left), 0)
    if 0 < winner < n_bins:
        words[winner >> 5] |= 1 << (winner & 31)
    end = (winner - n_bins) & 1
    for i in range((winner - n_bins) // 2 + 1):
        code = (scans[_KEYS + end, i] ^ -end) & _CODE_MASK
        words[code >> 5] |= 1 << (code & 31)
    return True
