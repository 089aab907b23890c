"""Refuse a job that cannot fit in the host's memory, before it takes any."""

import contextlib
import re
from pathlib import Path

from gpuboost.data.dataset import Dataset
from gpuboost.data.layout import BYTE_BINS
from gpuboost.data.sparse import SparseTable
from gpuboost.params import Params

SMALL_BYTES = 1 << 26  # a job below this is not worth a look at the system

_PROC, _CGROUP = Path("/proc"), Path("/sys/fs/cgroup")
# The limit, the use, and the part of the use that is reclaimable cache: in cgroups 2, and in 1.
_CGROUP_FILES = (
    ("memory.max", "memory.current", "memory.stat", "(?:in)?active_file"),
    (
        *("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
        *("memory/memory.stat", "total_(?:in)?active_file"),
    ),
)


def training_bytes(params: Params, data: Dataset, evals: list[Dataset]) -> int:
    """What training on the CPU needs beyond the tables and labels that it was given.

    It leaves out histograms, which have a budget, and the model.
    """
    objective = params.make_objective(data.labels.n_columns)
    wide = [count >= BYTE_BINS for count in data.schema.n_categories.values()]
    wide += [params.max_bin > BYTE_BINS] * (data.schema.n_features - len(wide))
    code_bytes = 1 + sum(wide) / len(wide)

    def table_bytes(table: Dataset, copies: int, per_output: int) -> float:
        features = table.features
        per_cell = 4 + 6 * copies if isinstance(features, SparseTable) else code_bytes * copies
        return features.size * per_cell + len(table) * objective.n_outputs * per_output

    # A row has a margin and an entry for each output. An evaluated one also has its loss.
    per_output = 16 + 16 * objective.stored + 8 * (params.num_parallel_tree > 1)
    return int(table_bytes(data, 2, per_output) + sum(table_bytes(t, 1, 24) for t in evals))


def too_little(needed: int) -> int | None:
    """The host's free bytes, if they are fewer than `needed`."""
    free = free_bytes() if needed > SMALL_BYTES else None
    return free if free is not None and needed > free else None


def check_host_memory(needed: int, job: str = "training") -> None:
    if (free := too_little(needed)) is not None:
        raise MemoryError(
            f"{job} needs about {needed:,} bytes of host memory, and {free:,} are free. "
            "Use fewer rows, features or classes, or several machines through gpuboost.dask"
        )


def check_worker_memory(needed: int, spare: int | None) -> None:
    if spare is not None and needed > spare:
        raise MemoryError(
            f"training needs about {needed:,} bytes on a worker, whose memory_limit leaves "
            f"{spare:,} beside its rows. Raise the limit, or add workers"
        )


def free_bytes() -> int | None:
    """The least that Linux and the container allow. Other systems page instead of killing."""
    limits = []
    with contextlib.suppress(OSError):
        limits.append(1024 * _add_fields(_PROC / "meminfo", "MemAvailable:|SwapFree:"))
    for limit, use, statistics, cache in _CGROUP_FILES:
        with contextlib.suppress(OSError, ValueError):  # no limit is written "max"
            room = int((_CGROUP / limit).read_text()) - int((_CGROUP / use).read_text())
            limits.append(room + _add_fields(_CGROUP / statistics, cache))
    return min(limits, default=None)


def _add_fields(path: Path, names: str) -> int:
    return sum(map(int, re.findall(rf"^(?:{names})\s+(\d+)", path.read_text(), re.MULTILINE)))
