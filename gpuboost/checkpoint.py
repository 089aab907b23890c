"""Checkpoints: model files in a folder, each named by a digest of the run that wrote it.

A run finds only its own file. So one folder serves all the runs of a fit, or of a search, and
other data or parameters can never resume from it.
"""

import hashlib
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import gpuboost
from gpuboost.arrays import Array
from gpuboost.booster import Booster
from gpuboost.callables import describe
from gpuboost.collective import Collective, locate_rows
from gpuboost.data.chunks import CHUNK_BYTES, host_chunks
from gpuboost.data.dataset import Dataset
from gpuboost.data.sparse import SparseTable
from gpuboost.formulas.elementary import random_bits
from gpuboost.formulas.primitives import float_bits, to_signed, to_unsigned
from gpuboost.jit import loop
from gpuboost.params import Params

DEFAULT_SECONDS = 60.0

# These decide where a run happens and when it ends, but not what any round learns.
_IRRELEVANT = (
    *("n_estimators", "early_stopping_rounds", "time_limit", "callbacks"),
    *("device", "n_jobs", "progress", "checkpoint", "checkpoint_seconds"),
)


class Checkpoint:
    """Only the first process of a cluster reads and writes."""

    def __init__(
        self,
        params: Params,
        data: Dataset,
        evals: dict[str, Dataset],
        earlier: Booster | None,
        collective: Collective,
    ) -> None:
        assert params.checkpoint is not None
        tables = [(name, _describe(table, collective)) for name, table in evals.items()]
        run = (
            gpuboost.__version__,
            _describe_params(params),
            _describe(data, collective),
            tables,
            earlier and earlier.fingerprint,
        )
        name = hashlib.sha256(ascii(run).encode()).hexdigest()[:24]
        self._path, self._is_writer = Path(params.checkpoint, f"{name}.json"), collective.rank == 0
        self._seconds = params.checkpoint_seconds
        stored = self._open() if self._is_writer else None
        self.stored: Booster | None = collective.gather(stored)[0]
        self._n_rounds = self.stored.n_rounds if self.stored else 0
        self._saved_at = time.monotonic()

    def _open(self) -> Booster | None:
        from gpuboost import formats
        from gpuboost.formats.errors import ModelFileError

        folder = self._path.parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise OSError(f"checkpoint must be a folder that can be written: {error}") from error
        try:
            return formats.read(self._path)[0] if self._path.exists() else None
        except ModelFileError as error:
            raise ModelFileError(f"delete the damaged checkpoint {self._path} to go on") from error

    def wants(self, n_rounds: int, *, is_last: bool) -> bool:
        """Whether a model of this many rounds should be saved now."""
        seconds = DEFAULT_SECONDS if self._seconds is None else self._seconds
        is_due = is_last or time.monotonic() - self._saved_at >= seconds
        return self._is_writer and is_due and n_rounds > self._n_rounds

    def save(self, booster: Booster) -> None:
        """A failure must not cost the fit that the checkpoint is there to protect."""
        try:
            booster.save_model(self._path)
            self._n_rounds = booster.n_rounds
        except OSError as error:
            warnings.warn(f"a checkpoint was not written: {error}", RuntimeWarning, stacklevel=2)
        self._saved_at = time.monotonic()


def _describe_params(params: Params) -> dict[str, Any]:
    values = {name: value for name, value in params.plain().items() if name not in _IRRELEVANT}
    may_be_functions = ("objective", "eval_metric", "learning_rate")
    return values | {name: describe(getattr(params, name)) for name in may_be_functions}


def _describe(data: Dataset, collective: Collective) -> Any:
    """The same, however the rows are divided among processes."""
    first_row, n_rows = locate_rows(len(data), collective)
    labels = data.labels
    queries = None if labels.qid is None else labels.query_starts[labels.qid] + first_row
    columns = (labels.label, labels.row_weight, queries, labels.upper_bound, data.base_margin)
    sums = [0 if values is None else _hash_table(values, first_row) for values in columns]
    chunks = host_chunks(data.features)
    sums.append(sum(_hash_table(chunk, first_row + first) for first, chunk in chunks))
    totals = [sum(parts) % 2**64 for parts in zip(*collective.gather(sums), strict=True)]
    return n_rows, data.schema.to_json(), labels.lifts_weights, totals


def _hash_table(table: Any, first_row: int) -> int:
    width = table.shape[1] if len(table.shape) > 1 else 1
    if isinstance(table, SparseTable):
        starts, features, values = table.rows
        rows = np.repeat(np.arange(len(table)) + first_row, np.diff(starts))
        return _hash_cells(values.astype(np.float64), rows * width + features)
    total, n_rows = 0, max(CHUNK_BYTES // (8 * width), 1)
    for first in range(0, len(table), n_rows):
        values = np.array(table[first : first + n_rows], np.float64, order="C").reshape(-1)
        total += _hash_cells(values, np.arange(len(values)) + (first_row + first) * width)
    return total


@loop
def _hash_cells(values: Array, places: Array) -> int:
    total = 0
    for i in range(len(values)):
        total += to_signed(random_bits(to_unsigned(float_bits(values[i])), places[i]))
    return total
