"""Run one round on a simulated card that is scaled down like its table, and record all it does."""

import contextlib
import importlib
import itertools
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from unittest import mock

from benchmarks.case import Table
from benchmarks.counts.shapes import MULTIPROCESSORS, Shrinkage
from gpuboost import Dataset
from gpuboost.backends.cuda import ingest, state, tables
from gpuboost.backends.cuda.backend import CudaBackend
from gpuboost.backends.cuda.gpu import Gpu
from gpuboost.backends.cuda.launch import Launch
from gpuboost.backends.cuda.memory import Buffer
from gpuboost.model.forest import Forest
from gpuboost.params import Params
from gpuboost.run import Run, open_run

_ROW_LIMITS = re.compile(r"\b(ROWS_PER_FLUSH|MIN_STRETCH) = (\d+);")
_USING_ROW_LIMITS = ("plan_histograms", "build_histograms", "search_splits")


class Named(NamedTuple):
    name: str  # of the argument or struct field by which kernels know it
    n_bytes: int


class Recording(NamedTuple):
    forest: Forest
    round: list[tuple[str, list[Any]]]  # Simulator.traffic, from one choice of scales to the next
    arrays: dict[int, Named]  # by device address
    device_bytes: int
    uploads: list[tuple[int, int]]  # see Simulator.uploads


class _RoundEndedError(Exception):
    pass


def record(table: Table, params: Mapping[str, Any], shrinkage: Shrinkage) -> Recording:
    arrays: dict[int, Named] = {}
    card = {"multiprocessors": round(MULTIPROCESSORS / shrinkage.features), "counts_traffic": True}
    with (
        _simulated(**card) as simulator,
        _shrunk(shrinkage, arrays),
        _open(table, params) as run,
    ):
        run.advance(1)
        forest, held, uploads = run.forest(0, 1), simulator.device_bytes, simulator.uploads[:]
        stop = mock.patch.object(CudaBackend, "quantise_gradients", side_effect=_RoundEndedError)
        with stop, contextlib.suppress(_RoundEndedError):
            run.advance(1)
    round_ = simulator.traffic[simulator.launches.index("choose_scales") :]
    return Recording(forest, round_, arrays, held, uploads)


def waits_per_round(table: Table, params: Mapping[str, Any]) -> float:
    """In a full batch of rounds. The host never sees the trees grow, so these need not."""
    with _simulated() as simulator, _open(table, {**params, "min_child_weight": 1e9}) as run:
        simulator.log.clear()
        run.advance(run.rounds_per_collect)
        calls = [call for call, _ in itertools.groupby(simulator.log)]  # a repeat waits for nothing
        return calls.count("sync") / run.rounds_per_collect


def _open(table: Table, params: Mapping[str, Any]) -> contextlib.AbstractContextManager[Run]:
    data = Dataset(table.X, table.y)
    return open_run(Params(**params, device="cuda", n_jobs=1), data, {}, None, data.collective)


@contextlib.contextmanager
def _simulated(**options: Any) -> Iterator[Any]:
    fakes, pytest = map(importlib.import_module, ["tests.fakes", "pytest"])
    simulator = importlib.import_module("tests.simulator").Simulator(bus_ids=["0"], **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        patch.setitem(sys.modules, "cupy", simulator.cupy)
        patch.setitem(sys.modules, "pynvml", fakes.fake_nvml({"0": fakes.FakeCard()}))
        yield simulator


@contextlib.contextmanager
def _shrunk(shrinkage: Shrinkage, arrays: dict[int, Named]) -> Iterator[None]:
    """Divide every limit on rows, so that jobs take the paths that they take at full size."""
    rows, features, bins = shrinkage
    plain_bind, row_blocks = Gpu.bind, Gpu.row_blocks

    def bind(gpu: Gpu, source: str, name: str, /, *shape: Any, **arguments: Any) -> Launch:
        arrays.update(_arrays_among(arguments))
        if name in _USING_ROW_LIMITS:
            source = _ROW_LIMITS.sub(lambda limit: f"{limit[1]} = {limit[2]} / {rows};", source)
        return plain_bind(gpu, source, name, *shape, **arguments)

    limits = {name: getattr(state, name) // rows for name in ("ROWS_PER_FLUSH", "MIN_POOL_ROWS")}
    keeping = state.KEEP_CELLS_PER_BIN * bins / rows
    with (
        mock.patch.multiple(state, KEEP_CELLS_PER_BIN=keeping, **limits),
        mock.patch.object(ingest, "CHUNK_BYTES", round(ingest.CHUNK_BYTES / rows / features)),
        mock.patch.object(Gpu, "row_blocks", lambda gpu, n_rows: row_blocks(gpu, n_rows * rows)),
        mock.patch.object(tables, "MAX_COLUMNS", tables.MAX_COLUMNS / features),
        mock.patch.object(Gpu, "bind", bind),
    ):
        yield


def _arrays_among(arguments: Mapping[str, Any]) -> Iterator[tuple[int, Named]]:
    for name, value in arguments.items():
        if isinstance(value, Buffer) and value.size:
            yield value.allocation.address, Named(name, value.allocation.n_bytes)
        elif isinstance(value, dict):
            yield from _arrays_among(value)
