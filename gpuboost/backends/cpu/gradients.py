"""Measure, sample and quantise gradients. Two of these loops are compiled for each objective."""

import functools
from collections.abc import Callable
from typing import Any

from gpuboost.arrays import Array
from gpuboost.backends.cpu.histogram import has_wide_cells, upper_limbs_of
from gpuboost.backends.cpu.partition import left_first
from gpuboost.backends.cpu.state import STEP, Scratch, Segments
from gpuboost.calls import claim
from gpuboost.formulas.elementary import magnitude
from gpuboost.formulas.primitives import formula, maximum
from gpuboost.formulas.stages import Stage, stage_loop
from gpuboost.jit import atomic_add, atomic_max, loop, signed, step, unsigned
from gpuboost.tree.quantisation import (
    PROBES,
    limb_word,
    limbs_elected,
    limbs_wanted,
    probe_row,
    quantise,
    set_scale,
)
from gpuboost.tree.records import Scale, Settings
from gpuboost.tree.sampling import (
    THRESHOLD_STEPS,
    probe_chance,
    probe_logarithm,
    refine_threshold,
    sample_row,
    start_scale,
)


@formula
def _rows_of(shards: Array, shard: int) -> range:
    return range(unsigned(shards[shard]), unsigned(shards[shard + 1]))


@step
def _read_probes(g: Array, h: Array, scale: Scale, settings: Settings) -> None:
    g_logs = h_logs = count = 0
    for probe in range(PROBES):
        if g[probe] and h[probe]:
            g_logs += probe_logarithm(g[probe])
            h_logs += probe_logarithm(h[probe])
            count += 1
    start_scale(scale, g_logs, h_logs, count, settings)
    for _ in range(THRESHOLD_STEPS if settings.gradient_based else 0):
        chances = count = 0
        for probe in range(PROBES):
            if g[probe] or h[probe]:
                chances += probe_chance(g[probe], h[probe], scale)
                count += 1
        refine_threshold(scale, chances, count, settings)


@loop
def choose_scales(
    thread: int,
    tasks: Array,
    magnitudes: Array,
    scales: Array,
    counts: Array,
    learning_rate: Array,
    settings: Settings,
) -> None:
    """Set each tree's scale from `magnitudes`, and zero those for the next step."""
    step, rate = counts[STEP], learning_rate[0]
    for output in claim(tasks, len(scales), 1):
        scale, g, h = scales[output], magnitudes[output, 0], magnitudes[output, 1]
        if settings.gradient_based or settings.random_strength:
            _read_probes(g, h, scale, settings)
        limbs = 1
        for is_hessian in range(2):
            values = magnitudes[output, is_hessian]
            voters = want_two = want_three = 0
            for probe in range(PROBES):
                wanted = limbs_wanted(values[probe], values[PROBES], is_hessian == 1, settings)
                voters += wanted >= 1
                want_two += wanted >= 2
                want_three += wanted >= 3
                values[probe] = 0
            limbs = max(limbs, limbs_elected(voters, want_two, want_three, is_hessian == 1))
        set_scale(scale, g[PROBES], h[PROBES], limbs, step, output, rate, settings)
        g[PROBES] = h[PROBES] = 0


@functools.cache
def measuring_loop(read_gradient: Stage) -> Callable[..., None]:
    def measure(
        thread: int,
        tasks: Array,
        targets: Any,
        shards: Array,
        magnitudes: Array,
        settings: Settings,
    ) -> None:
        """Fill `magnitudes`, int64 [output, (g, h), probe], with the largest after the probes."""
        for task in claim(tasks, (len(shards) - 1) * len(magnitudes), 1):
            shard, output = divmod(task, len(magnitudes))
            largest_g = largest_h = 0
            for row in _rows_of(shards, shard):
                g, h = read_gradient(targets, output, row)
                largest_g = maximum(largest_g, magnitude(g))
                largest_h = maximum(largest_h, magnitude(h))
            atomic_max(magnitudes[output, 0], PROBES, largest_g)
            atomic_max(magnitudes[output, 1], PROBES, largest_h)

            start, end = settings.first_row + shards[shard], settings.first_row + shards[shard + 1]
            for probe in range(start >> settings.probe_shift, (end >> settings.probe_shift) + 1):
                if start <= probe_row(probe, settings) < end:
                    row = unsigned(probe_row(probe, settings) - settings.first_row)
                    g, h = read_gradient(targets, output, row)
                    magnitudes[output, 0, probe] = magnitude(g)
                    magnitudes[output, 1, probe] = magnitude(h)

    return stage_loop(measure, read_gradient)


@functools.cache
def quantising_loop(read_gradient: Stage, samples: bool) -> Callable[..., None]:
    def quantise_rows(
        thread: int,
        tasks: Array,
        targets: Any,
        segments: Segments,
        scales: Array,
        roots: Array,
        packed: Array,
        scratch: Scratch,
        settings: Settings,
    ) -> None:
        """Write the roots' entries, and add to `roots`, int64 [output, (g, h, rows)]."""
        first_row = settings.first_row
        for task in claim(tasks, len(segments.bounds) * len(scales), 1):
            shard, output = divmod(task, len(scales))
            scale, entries = scales[output], segments.entries[output]
            start, end = segments.shards[shard], segments.shards[shard + 1]
            left_out, spare = scratch.ways[thread], scratch.spare[thread]
            # A condition in the loop would be a masked store, which is slow on untouched pages.
            upper = segments.upper_limbs[output][start:] if has_wide_cells(scale, packed) else spare
            g_total = h_total = 0
            for row in _rows_of(segments.shards, shard):
                g, h = read_gradient(targets, output, row)
                if samples:
                    is_kept, g, h = sample_row(g, h, scale, first_row + signed(row), settings)
                    left_out[row - unsigned(start)] = not is_kept
                g_steps, h_steps = quantise(g, h, scale, first_row + signed(row))
                entries[row] = entry = limb_word(g_steps, h_steps, 0) << 32 | signed(row)
                upper[row - unsigned(start)] = upper_limbs_of(g_steps, h_steps, entry)
                g_total += g_steps
                h_total += h_steps
            if samples:
                end = start + left_first(entries[start:end], left_out, 1, 1, spare)
            segments.bounds[shard, output, 0], segments.bounds[shard, output, 1] = start, end
            atomic_add(roots[output], 0, g_total)
            atomic_add(roots[output], 1, h_total)
            atomic_add(roots[output], 2, end - start)

    return stage_loop(quantise_rows, read_gradient, samples)
