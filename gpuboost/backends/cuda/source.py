"""The text of each CUDA module: what is printed from Python, and then the kernels."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuboost.backends.cuda.keys import order_key
from gpuboost.backends.cuda.records import Branch, Counts, Segment
from gpuboost.data.layout import BYTE_BINS
from gpuboost.data.schema import MAX_BINS
from gpuboost.formulas import elementary
from gpuboost.formulas.primitives import maximum
from gpuboost.formulas.symbolic import print_formula, print_record
from gpuboost.model import compact
from gpuboost.model.compact import LargeNode, Outline, SmallNode
from gpuboost.tree import quantisation, sampling, scoring, splitting
from gpuboost.tree.records import NONE, Candidate, Job, Level, Node, Scale, Settings

# Fused multiply-add would round differently from the CPU.
OPTIONS = ("--std=c++17", "--fmad=false")

WIDTHS = (4, 8, 16, 32)  # features in a group
ROW_THREADS = 256
ROW_BLOCKS = 4  # the fewest on a multiprocessor
NODE_THREADS = 512
BUILD_THREADS = 1024  # one block fills a multiprocessor, so that few tables are flushed
RAGGED_THREADS = 384
RAGGED_TABLE_BINS = 8192  # 64 KB, which every card has
TILE_ROWS = 8 * ROW_THREADS
PREDICT_THREADS = 768  # the most in a block
SIGNED, UNSIGNED, FLOATING = range(3)  # the kinds of number in kernels/cells.cu

RECORDS = (Settings, Scale, Node, Level, Job, Candidate, Branch, Segment, Counts, Outline)

_CONSTANTS = {
    "NONE": NONE,
    "MAX_BINS": MAX_BINS,
    "BYTE_BINS": BYTE_BINS,
    "INFINITY_BITS": elementary.INFINITY_BITS,
    "LIMB_BITS": quantisation.LIMB_BITS,
    "ROWS_PER_FLUSH": quantisation.ROWS_PER_FLUSH,
    "PROBES": quantisation.PROBES,
    "ROW_THREADS": ROW_THREADS,
    "ROW_BLOCKS": ROW_BLOCKS,
    "NODE_THREADS": NODE_THREADS,
    "BUILD_THREADS": BUILD_THREADS,
    "TILE_ROWS": TILE_ROWS,
}

# A wheel has the kernels inside the package, and a checkout beside it.
_PACKAGE = Path(__file__).parents[2]
_KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"


def _larger(a: float, b: float) -> float:
    return maximum(a, b)


def _read(name: str) -> str:
    return f'#line 1 "{name}"\n' + (_KERNELS / name).read_text(encoding="utf-8")


def join(
    files: list[str],
    constants: dict[str, int],
    *formulas: Callable[..., Any],
    text: str = "",
    **renamed: Callable[..., Any],
) -> str:
    parts = [_read("prelude.cuh"), '#line 1 "printed"\n']
    for name, value in (_CONSTANTS | constants).items():
        parts.append(f"constexpr {'int' if value < 2**31 else 'i64'} {name} = {int(value)};\n")
    parts += map(print_record, RECORDS)
    with np.errstate(over="ignore"):  # the hash's constants wrap around, as they should
        parts += map(print_formula, formulas)
    parts += (print_formula(function, name) for name, function in renamed.items())
    parts += map(_read, ["block.cuh", "state.cuh"])
    parts += ['#line 1 "text"\n', text, *map(_read, files)]
    return "".join(parts)


@functools.cache
def table_source() -> str:
    """The kernels that read a user's table."""
    return join(["keys.cuh", "binning.cu"], {}, order_key)


@functools.cache
def cell_source() -> str:
    """The kernels that read an array that is already on the GPU."""
    return join(
        ["keys.cuh", "cells.cu"],
        {"SIGNED": SIGNED, "UNSIGNED": UNSIGNED, "FLOATING": FLOATING},
        order_key,
        elementary.power_of_two,
        elementary.nearest_int,
        elementary.random_bits,
    )


@functools.cache
def predict_source(key_bytes: int, is_small: bool, keys_are_shared: bool, has_sets: bool) -> str:
    node = SmallNode if is_small else LargeNode
    constants = {
        "PREDICT_THREADS": PREDICT_THREADS,
        "KEYS_ARE_SHARED": keys_are_shared,
        "HAS_SETS": has_sets,
        "MISSING_LEFT": compact.MISSING_LEFT,
        "CATEGORY": compact.CATEGORY,
        "CODES": compact.CODES,
    }
    types = f"using TreeNode = {node.__name__};\nusing SlotKey = u{8 * key_bytes};\n"
    return join(["keys.cuh", "predict.cu"], constants, order_key, text=print_record(node) + types)


@functools.cache
def link_source(link: Callable[[float], float]) -> str:
    return join(["links.cu"], {}, linked=link, exponential=elementary.exp)


@functools.cache
def gradient_source(reader: str) -> str:
    """`reader` is an objective's `Targets` and `read_gradient`."""
    return join(
        ["ways.cuh", "gradients.cu"],
        {"THRESHOLD_STEPS": sampling.THRESHOLD_STEPS},
        elementary.magnitude,
        quantisation.probe_row,
        quantisation.limbs_wanted,
        quantisation.limbs_elected,
        quantisation.set_scale,
        quantisation.quantise,
        quantisation.limb_word,
        sampling.probe_logarithm,
        sampling.start_scale,
        sampling.probe_chance,
        sampling.refine_threshold,
        sampling.sample_row,
        splitting.goes_left,
        text=reader,
    )


@functools.cache
def level_source() -> str:
    """The kernels of the level loop that see no histogram."""
    return join(
        ["ways.cuh", "plan.cu", "choose.cu", "partition.cu"],
        {},
        scoring.outranks,
        scoring.can_split,
        scoring.rate_node,
        splitting.enter_level,
        splitting.start_root,
        splitting.plan_child,
        splitting.split_node,
        splitting.goes_left,
    )


class Scoring(NamedTuple):
    """What a search is compiled for."""

    bounded: bool
    noisy: bool


def _search_source(files: list[str], constants: dict[str, int], rules: Scoring) -> str:
    return join(
        ["search.cuh", *files],
        {"BOUNDED": rules.bounded, "NOISY": rules.noisy, **constants},
        scoring.split_score,
        scoring.bounded_score,
        scoring.with_noise,
        scoring.outranks,
        scoring.propose,
        scoring.can_split,
        scoring.joins_sets,
        scoring.category_key,
        sampling.is_sampled,
        larger=_larger,
    )


@functools.cache
def byte_source(width: int, search_blocks: int, rules: Scoring) -> str:
    """Histograms and searches of byte features in groups of `width`."""
    constants = {
        "WIDTH": width,
        "SEARCH_BLOCKS": search_blocks,
        "SEARCH_THREADS": search_threads(search_blocks, rules),
    }
    return _search_source(["histogram.cu", "split.cu"], constants, rules)


@functools.cache
def ragged_source(rules: Scoring) -> str:
    constants = {"RAGGED_THREADS": RAGGED_THREADS, "RAGGED_TABLE_BINS": RAGGED_TABLE_BINS}
    return _search_source(["ragged_histogram.cu", "ragged_split.cu"], constants, rules)


def search_threads(search_blocks: int, rules: Scoring) -> int:
    """The threads of a block of `search_splits`, when that many blocks share a multiprocessor.

    A thread needs 96 registers, or 128 with bounds or noise. Where two tables fit, one block
    scores while the other waits for rows.
    """
    return (512 if any(rules) else 640) // search_blocks


def table_bytes(width: int) -> int:
    """The dynamic shared memory of a histogram's table (see kernels/histogram.cu)."""
    return BYTE_BINS * 2 * max(width, 16) * 4


def search_bytes(width: int) -> int:
    """A bound on all the shared memory of a block of `search_splits`."""
    return table_bytes(width) + 14 * 1024
