"""SHAP values and interaction values on the GPU; see kernels/shap.cu."""

import functools
import math
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cuda.gpu import Gpu, open_gpu
from gpuboost.backends.cuda.ingest import Chunk, Ingest
from gpuboost.backends.cuda.memory import Buffer, foreign
from gpuboost.backends.cuda.source import ROW_THREADS, join
from gpuboost.data.sparse import Features
from gpuboost.devices import Card
from gpuboost.explain import formulas, walk
from gpuboost.explain.plan import Plan, Point, Sweep
from gpuboost.formulas.symbolic import print_record
from gpuboost.model.keys import order_key, threshold_keys
from gpuboost.threads import Pool

SHAP_THREADS = 64
CHUNK_WORK = 2_000_000_000  # in one core's nanoseconds: a slow card still soon hears Ctrl-C
_CHUNK_BYTES = 1 << 30
_FEWEST_BLOCKS = 2  # on a multiprocessor, for stacks to be in shared memory
_GLOBAL_BLOCKS = 8  # on a multiprocessor, when they are not
_MOST_LINES = 256  # of a grid


def _frame_size(width: int, interactions: bool) -> int:
    return 2 + (2 + interactions) * width


@functools.cache
def shap_source(width: int, interactions: bool, in_shared: bool) -> str:
    moves = ("DOWN", "TWIG", "ACROSS", "UP_TWO", "KIND_BITS", "KIND_MASK")
    constants = {
        "WIDTH": width,
        "INTERACTIONS": interactions,
        "IN_SHARED": in_shared,
        "FRAME": _frame_size(width, interactions),
        "SHAP_THREADS": SHAP_THREADS,
        **{name: getattr(walk, name) for name in moves},
    }
    return join(
        ["keys.cuh", "shap.cu"],
        constants,
        order_key,
        formulas.split_lean,
        formulas.first_chance,
        formulas.split_mean,
        formulas.split_effect,
        formulas.side_sway,
        text="".join(map(print_record, (walk.Split, Sweep, Point))),
    )


def device_result(features: Any, shape: tuple[int, ...]) -> Any:
    """An empty CuPy array beside a `DeviceArray`."""
    return features.new_result(shape, np.float64)


def fill_shap(
    plan: Plan, features: Features, biases: Array, result: Any, pool: Pool, card: Card
) -> None:
    """Fill `result`, on the host or on this card: [row, output, feature + 1, (feature + 1)]."""
    row_size, is_host = math.prod(result.shape[1:]), isinstance(result, np.ndarray)
    with open_gpu(card) as gpu:
        job = _Job(gpu, plan, features.dtype, result.shape)
        row_bytes = 8 * (job.row_sums + len(plan.used) + row_size)
        fitting = min(_CHUNK_BYTES, gpu.spare_bytes // 2) // row_bytes
        ingest = Ingest(gpu, pool, [features], max(min(job.timely_rows, fitting), 1))
        chunk_rows = ingest.chunk_rows(features)
        job.declare_room(chunk_rows)
        if is_host:
            room = gpu.zeros(chunk_rows * row_size, np.float64)
        else:
            room = foreign(result.data.ptr, result.size, result.dtype)
        gpu.commit(packed=True)
        for chunk in ingest.chunks(features):
            rows = slice(chunk["first_row"], chunk["first_row"] + chunk["n_rows"])
            out = room.part(0 if is_host else rows.start * row_size, chunk["n_rows"] * row_size)
            job.queue(chunk, biases[rows], out)
            if is_host:
                gpu.start_download(result[rows].reshape(-1), out)
            done = gpu.event()
            done.record()
            done.synchronize()


class _Job:
    """Declares the plan on the GPU, and queues the kernels of a chunk."""

    def __init__(self, gpu: Gpu, plan: Plan, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        interactions, width = len(shape) == 4, plan.weights.shape[1]
        sections, n_slots = plan.sections(interactions), plan.count_slots(interactions)
        self._gpu, self._side, self._used = gpu, shape[-1], gpu.constant(plan.used)
        self._counts = {"n_outputs": shape[1], "n_sections": sections.shape[1] - 1}
        self._all_sections = math.prod(self._counts.values())
        self.row_sums = self._all_sections * n_slots
        wave = gpu.multiprocessors * _GLOBAL_BLOCKS * SHAP_THREADS // self._all_sections
        self.timely_rows = max(CHUNK_WORK // plan.row_work(interactions), wave)

        # A split with only leaves below it stays in registers.
        stack_size = max(plan.n_levels - 1, 1) * _frame_size(width, interactions)
        stack_bytes = 8 * stack_size * SHAP_THREADS
        self._in_shared = _FEWEST_BLOCKS * stack_bytes <= gpu.block_shared_bytes
        self._shared_bytes = stack_bytes * self._in_shared
        self._source = shap_source(width, interactions, self._in_shared)
        self._plan: dict[str, Any] = {
            "splits": gpu.constant(plan.splits.view(np.uint8)),
            "thresholds": gpu.constant(
                threshold_keys(plan.splits["threshold"], dtype).astype("i8")
            ),
            "moves": gpu.constant(plan.moves),
            "sets": gpu.constant(plan.sets),
            "sweeps": gpu.constant(plan.sweeps.view(np.uint8)),
            "sections": gpu.constant(sections),
            "weights": gpu.constant(plan.weights),
            "points": gpu.constant(plan.points.view(np.uint8)),
            "n_slots": n_slots,
            "stack_size": stack_size,
        }

    def _blocks(self, n_rows: int) -> int:
        tasks = -(-n_rows // SHAP_THREADS) * self._all_sections
        return tasks if self._in_shared else min(tasks, self._gpu.multiprocessors * _GLOBAL_BLOCKS)

    def declare_room(self, n_rows: int) -> None:
        gpu, stack_size = self._gpu, 0 if self._in_shared else self._plan["stack_size"]
        self._keys = gpu.zeros(n_rows * self._used.size, np.int64)
        self._sums = gpu.zeros(n_rows * self.row_sums, np.float64)
        self._biases = gpu.zeros(n_rows * self._counts["n_outputs"], np.float64)
        self._stacks = gpu.zeros(self._blocks(n_rows) * SHAP_THREADS * stack_size, np.float64)

    def queue(self, chunk: Chunk, biases: Array, out: Buffer) -> None:
        gpu, n_rows, bind = self._gpu, chunk["n_rows"], self._gpu.bind
        gpu.upload(self._biases, biases)
        gpu.clear(self._sums)
        gpu.clear(out)
        grid = (gpu.row_blocks(n_rows), min(self._used.size, _MOST_LINES))
        columns = {"used": self._used, "n_columns": self._used.size}
        table, sums = {"chunk": chunk, "keys": self._keys}, {"sums": self._sums, **self._counts}
        bind(self._source, "shap_keys", grid, ROW_THREADS, **table, **columns)()
        shape = (self._blocks(n_rows),), SHAP_THREADS, self._shared_bytes
        walking = {"plan": self._plan, "stacks": self._stacks, **table, **sums}
        bind(self._source, "shap_sweeps", *shape, **walking)()
        sizes = {"n_rows": n_rows, "n_slots": self._plan["n_slots"], "side": self._side}
        adding = {"biases": self._biases, "result": out, **sizes, **columns, **sums}
        bind(self._source, "shap_results", grid, ROW_THREADS, **adding)()
