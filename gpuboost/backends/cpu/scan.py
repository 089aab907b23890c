"""Score the splits of one feature in one node."""

from gpuboost.arrays import Array
from gpuboost.backends.cpu.histogram import unpack
from gpuboost.formulas.primitives import float_bits, formula, from_bits, maximum, where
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
BUILT, SIBLING, _SETS, _SCORES, _KEYS, _NOISY, SCAN_ROWS = 0, 2, 4, 6, 8, 10, 11

BLOCK_BINS = 96
_CODE_MASK = (1 << CODE_BITS) - 1


@formula
def scan_packed(cells: Array, g_below: Array, h_below: Array) -> None:
    """Take the prefix sums of a feature in a thread's table, and zero it."""
    total = 0
    for bin in range(len(g_below)):
        total += cells[bin]
        cells[bin] = total
    for bin in range(len(g_below)):
        g_below[bin], h_below[bin] = unpack(cells[bin])
        cells[bin] = 0


@formula
def scan_wide(pairs: Array, g_below: Array, h_below: Array) -> None:
    g = h = 0
    for bin in range(len(g_below)):
        g += pairs[2 * bin]
        h += pairs[2 * bin + 1]
        g_below[bin], h_below[bin] = g, h
    for i in range(2 * len(g_below)):
        pairs[i] = 0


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
    missing = top = 0
    for i in range(len(offsets)):
        first = unsigned(offsets[i] - offsets[0])
        missing |= g_below[first] | h_below[first]
    if missing:
        return False
    for i in range(len(g_below)):
        top = maximum(top, float_bits(split_score(g_below[i], h_below[i], node.g, node.h, scale)))
    return top == 0 or from_bits(top) + MOST_NOISE * scale.noise < best.score


@step
def search_sums(
    g_below: Array,
    h_below: Array,
    feature: int,
    direction: int,
    node: Node,
    scale: Scale,
    bounded: bool,
    scans: Array,
    best: Candidate,
) -> int:
    """Try each of these sums as the left child, with and without the first, the missing rows.

    If one beats `best` it takes its place, and its index is returned; otherwise NONE. Scores are
    never negative, so they are compared as integers, which lets the loops vectorise.
    """
    g_total, h_total, top = node.g, node.h, 0
    ways = 2 if g_below[0] or h_below[0] else 1
    for way in range(ways):
        g_less, h_less, scores = way * g_below[0], way * h_below[0], scans[_SCORES + way]
        if bounded:
            for i in range(len(g_below)):
                g, h = g_below[i] - g_less, h_below[i] - h_less
                score = float_bits(bounded_score(g, h, g_total, h_total, direction, node, scale))
                scores[i], top = score, maximum(top, score)
        else:
            for i in range(len(g_below)):
                g, h = g_below[i] - g_less, h_below[i] - h_less
                score = float_bits(split_score(g, h, g_total, h_total, scale))
                scores[i], top = score, maximum(top, score)
    with_missing, without = scans[_SCORES], scans[_SCORES + ways - 1]
    first, second = with_missing, without
    if scale.noise > 0.0 and top and from_bits(top) + MOST_NOISE * scale.noise >= best.score:
        first = second = scans[_NOISY]
        for i in range(len(g_below)):
            plain = from_bits(maximum(with_missing[i], without[i]))
            score = float_bits(with_noise(plain, feature, i + 1, node, scale))
            first[i], top = score, maximum(top, score)
    if not top or not outranks(from_bits(top), feature, 0, best):
        return NONE
    i = 0
    while first[i] != top and second[i] != top:
        i += 1
    found = from_bits(top), from_bits(with_missing[i]), from_bits(without[i])
    propose(best, feature, i + 1, *found, g_below[i], h_below[i], g_below[0], h_below[0], node)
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

    g_sets, h_sets, bounded = g_sets[: n_bins + 2 * count], h_sets, settings.bounded != 0
    winner = search_sums(g_sets, h_sets, feature, signed(0), node, scale, bounded, scans, best)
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
