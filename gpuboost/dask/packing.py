"""Int64 arrays as they travel: each block takes 0, 1 or 2 int32 words for a value.

Most sums in a histogram fit 32 bits, and small nodes leave many bins empty. A message is each
block's width, and then the blocks.
"""

import numpy as np

from gpuboost.arrays import Array
from gpuboost.jit import loop

BLOCK = 128
SUM, MAX, COPY = range(3)


def most_words(n_values: int) -> int:
    return 2 * n_values + -(-n_values // BLOCK)


@loop
def pack(values: Array, words: Array) -> int:
    """Fill the start of `words`, and return how many it took."""
    place = n_blocks = -(-len(values) // BLOCK)
    for block in range(n_blocks):
        source, target = values[block * BLOCK :][:BLOCK], words[place:]
        bits = overflow = 0
        for i in range(len(source)):
            target[i] = source[i]
            bits |= source[i]
            overflow |= source[i] + (1 << 31)
        width = 2 if overflow >> 32 else 1 if bits else 0
        if width == 2:
            upper = target[len(source) :]
            for i in range(len(source)):
                upper[i] = source[i] >> 32
        words[block] = width
        place += width * len(source)
    return place


@loop
def merge(words: Array, values: Array, operation: int) -> None:
    """Combine `values` with those that `words` holds."""
    place = n_blocks = -(-len(values) // BLOCK)
    for block in range(n_blocks):
        target, width = values[block * BLOCK :][:BLOCK], words[block]
        lower, upper = words[place:], words[place + len(target) :]
        place += width * len(target)
        if operation == SUM and width < 2:  # nearly all the work
            for i in range(len(target) * width):
                target[i] += lower[i]
            continue
        for i in range(len(target)):
            value = np.int64(lower[i] if width else 0)
            if width == 2:
                value = np.int64(upper[i]) << 32 | value & 0xFFFFFFFF
            if operation == SUM:
                value += target[i]
            target[i] = max(value, target[i]) if operation == MAX else value
