"""Lay out the byte features that a tree uses as the columns of row-major groups.

Features with few bins share a column as the digits of one number, so that one addition to a
histogram serves them all. `unbundle` then adds up each feature's own histogram from the joint one.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cpu.cells import TABLE_STRIDE
from gpuboost.backends.cpu.state import Bundles, Columns, Places
from gpuboost.calls import claim, claim_all
from gpuboost.data.layout import BYTE_BINS, MAX_WIDTH
from gpuboost.formulas.primitives import formula
from gpuboost.jit import loop, signed, step, unsigned
from gpuboost.tree.capacity import Capacity
from gpuboost.tree.records import NONE

TABLE_CELLS = 2 * MAX_WIDTH * TABLE_STRIDE  # bundled features have their own, after all columns
PACK_ROWS = 2048

_ROWS_PER_CELL = 8  # what a job should have, to pay for unbundling a column


def most_joint_bins(capacity: Capacity, n_rows: int) -> int:
    """How large a bundle may get, by the rows of a typical job."""
    depths = range(min(capacity.max_depth, 32))
    jobs = sum(map(capacity.level, depths)) // capacity.n_outputs
    return min(n_rows * len(depths) // jobs // _ROWS_PER_CELL, BYTE_BINS)


def lowest_codes(columns: Columns, features: Array, n_bins: Array, most_bins: int) -> Array:
    """See Bundles.lowest. Only features that may be bundled are looked at."""
    lowest = np.zeros(len(n_bins), np.uint8)
    # The features come with the most bins first. One of two bins stays a digit of two values.
    first, end = np.searchsorted(-n_bins[features], [-(most_bins // 2 + 1), -2])
    lowest[features[first:end]] = columns.bytes[first:end].min(axis=1, initial=1)
    return lowest


class Choice(NamedTuple):
    """The features that a tree may use: those whose rank is below `n_used`."""

    ragged: Array  # see Layout
    bytes: Array
    n_bins: Array  # int32 [feature]
    ranks: Array  # int32 [feature]
    n_used: int
    most_bins: int  # of a bundle
    chosen: Array  # int32: room for the byte features in use
    starts: Array  # int32: and for where each column starts among them, and their end


@step
def find_columns(choice: Choice, lowest: Array) -> int:
    """Fill the room of `choice`, and return the number of columns.

    Each takes as many features as fit, so a subset of them never needs more columns.
    """
    count, n_columns, joint_bins = 0, 0, BYTE_BINS
    for feature in choice.bytes:
        if choice.ranks[feature] < choice.n_used:
            digits = choice.n_bins[feature] - lowest[feature]
            joint_bins *= digits
            if joint_bins > choice.most_bins:
                choice.starts[n_columns], joint_bins = count, digits
                n_columns += 1
            choice.chosen[count] = feature
            count += 1
    choice.starts[n_columns] = count
    return n_columns


@loop
def count_columns(choice: Choice, lowest: Array) -> int:
    return find_columns(choice, lowest)


@loop
def place_features(
    thread: int, tasks: Array, choice: Choice, places: Places, bundles: Bundles
) -> None:
    """Mark the ragged features that are not in use, and spread the others over the byte groups."""
    if not claim_all(tasks):
        return
    for position in range(len(choice.ragged)):
        feature = choice.ragged[position]
        places.features[position] = feature if choice.ranks[feature] < choice.n_used else NONE
    if not len(bundles.widths):
        return
    features, n_bins, starts = choice.chosen, choice.n_bins, choice.starts
    n_groups, n_columns = len(bundles.widths), find_columns(choice, bundles.lowest)
    width, first_group = (len(bundles.starts) - 1) // n_groups, len(places.starts) - 1 - n_groups
    position, done = places.starts[first_group], 0
    for group in range(n_groups):
        bundles.widths[group] = n_columns * (group + 1) // n_groups - done
        for column in range(width):
            bundles.starts[group * width + column] = position
            if column < bundles.widths[group]:
                first, end = starts[done], starts[done + 1]
                cell = (column + MAX_WIDTH * (end - first > 1)) * TABLE_STRIDE
                for i in range(first, end):
                    places.features[position], places.cells[position] = features[i], cell
                    places.offsets[position + 1] = places.offsets[position] + n_bins[features[i]]
                    cell += n_bins[features[i]]
                    position += 1
                done += 1
        places.starts[first_group + group + 1] = position
    bundles.starts[n_groups * width] = position


@formula
def _digits_of(places: Places, bundles: Bundles, position: int) -> tuple[int, int]:
    """A bundled feature's lowest code, and the number of its digits."""
    lowest = signed(bundles.lowest[places.features[position]])
    return lowest, places.offsets[position + 1] - places.offsets[position] - lowest


@loop
def pack_bundles(
    thread: int,
    tasks: Array,
    columns: Columns,
    places: Places,
    bundles: Bundles,
    words: Array,
    room: Array,
) -> None:
    """Fill the byte groups, seen as uint32 [group, row, word], four columns at a time."""
    n_groups, n_rows, n_words = words.shape
    for start in claim(tasks, n_rows, PACK_ROWS):
        own = room[thread, : min(n_rows - start, PACK_ROWS)]
        for group in range(n_groups):
            for word in range((bundles.widths[group] + 3) // 4):
                for i in range(len(own)):
                    own[i] = 0
                for byte in range(4):
                    column, unit = 4 * (group * n_words + word) + byte, 1 << 8 * byte
                    first, end = bundles.starts[column], bundles.starts[column + 1]
                    for position in range(first, end):
                        codes = columns.bytes[columns.homes[places.features[position]]][start:]
                        lowest, digits = _digits_of(places, bundles, position)
                        lowest *= end - first > 1
                        for i in range(len(own)):
                            own[i] += (codes[i] - lowest) * unit
                        unit *= digits
                target = words[group, start:, word]
                for i in range(len(own)):
                    target[i] = own[i]


@step
def unbundle(table: Array, words: int, places: Places, bundles: Bundles, starts: Array) -> None:
    """Move the sums of each joint histogram to its features. A cell has 1 or 2 `words`.

    `starts` are those of a group's columns. The highest digit's bins are stretches of the joint
    histogram, and their sum is the joint histogram of the other digits.
    """
    for column in range(len(starts) - 1):
        first, end = starts[column], starts[column + 1]
        if end - first < 2:
            continue
        joint, size = table[words * column * TABLE_STRIDE :], words
        for position in range(first, end):
            size *= _digits_of(places, bundles, position)[1]
        for position in range(end - 1, first - 1, -1):
            lowest, digits = _digits_of(places, bundles, position)
            own, size = table[words * (places.cells[position] + lowest) :], size // digits
            for digit in range(digits):
                for word in range(words):
                    total, i = 0, word
                    while i < size:
                        cell = unsigned(digit * size + i)
                        value, joint[cell] = joint[cell], 0
                        joint[unsigned(i)] += value
                        total, i = total + value, i + words
                    own[unsigned(words * digit + word)] = total
        joint[0] = joint[words - 1] = 0
