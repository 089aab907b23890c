"""Predict with a forest, by whichever way suits the table: row by row, in tiles, or on a GPU."""

import functools
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cpu.predict import Walk, walk_table
from gpuboost.backends.cpu.predict_narrow import Gaps, find_gaps
from gpuboost.backends.cpu.predict_rows import FEW_ROWS, TREES_IN_FLIGHT, add_rows
from gpuboost.backends.cpu.predict_top import plan_tops
from gpuboost.checks import check_number
from gpuboost.data.device import beside, card_of, home_of
from gpuboost.data.sparse import Features, SparseTable, entry_rows
from gpuboost.devices import Card, is_large_prediction, run_on_device
from gpuboost.model.compact import CompactForest, compact, key_type
from gpuboost.model.forest import Forest
from gpuboost.objectives.links import apply_link
from gpuboost.objectives.point import Link
from gpuboost.threads import Pool

THREADED_WALKS = 500_000  # rows x trees; fewer take about as long as starting threads does
ALL_TREES = slice(None)
SOFTMAX = "multi:softmax"  # trains as multi:softprob does, and predicts the `likeliest` class


def likeliest(probabilities: Any, dtype: Any) -> Any:
    with card_of(probabilities):
        return probabilities.argmax(1).astype(dtype)


def trees_of(iteration_range: Any, n_rounds: int, forest: Forest) -> slice:
    if iteration_range is None:
        return ALL_TREES
    if np.shape(iteration_range) != (2,):
        raise ValueError(
            f"iteration_range must be a pair (start, stop) of rounds, not {iteration_range!r}"
        )
    start, stop = (
        check_number(f"the {name} of iteration_range", value, 0, n_rounds, whole=True)
        for name, value in zip(("start", "stop"), iteration_range, strict=True)
    )
    if not start and stop in (0, n_rounds):
        return ALL_TREES
    if start >= (stop or n_rounds):
        raise ValueError(f"iteration_range={iteration_range!r} holds no round")
    per_round = len(forest.depths) // n_rounds
    return slice(start * per_round, (stop or n_rounds) * per_round)


class Predictor:
    """A forest with its compact forms, each made when it is first needed.

    Threads may share one: at worst two of them make the same form.
    """

    def __init__(self, forest: Forest) -> None:
        self._forest = forest
        self._forms: dict[np.dtype[Any], CompactForest] = {}
        self._tops: dict[np.dtype[Any], Array] = {}
        self._used: tuple[Array, Array] | None = None

    def _form(self, dtype: np.dtype[Any], trees: slice) -> CompactForest:
        form = self._forms.get(dtype)
        if form is None:
            form = self._forms[dtype] = compact(self._forest, dtype)
        return form if trees is ALL_TREES else form._replace(trees=form.trees[trees])

    @functools.cached_property
    def _gaps(self) -> Gaps | None:
        return find_gaps(self._forest)

    def _walk(self, features: Features, trees: slice) -> Walk:
        is_wide = features.dtype == np.float64 and not isinstance(features, SparseTable)
        gaps = self._gaps if is_wide else None
        dtype = np.dtype(np.float32) if gaps else features.dtype
        if dtype not in self._tops:
            self._tops[dtype] = plan_tops(self._form(dtype, ALL_TREES))
        return Walk(self._form(dtype, trees), self._tops[dtype][trees], gaps)

    def _used_columns(self, table: SparseTable, slots: Array) -> tuple[Array, Array]:
        """A dense table of the features that the slots read, and the slots for that table."""
        if self._used is None:
            used, places = np.unique(slots >> 2, return_inverse=True)
            self._used = np.append(used, -1), (places << 2 | slots & 3).astype(np.int32)
        (used, slots), matrix = self._used, table.matrix
        dense = np.full((len(table), len(used)), table.absent, table.dtype)
        places = used[:-1].searchsorted(matrix.indices)
        places[used[places] != matrix.indices] = -1  # the last column takes all others
        dense[entry_rows(matrix), places] = matrix.data
        return dense, slots

    def predict_rows(self, rows: Any, margins: Array, link: Link, trees: slice) -> Array:
        """As `predict`, for a few rows of a host array or of a `SparseTable`."""
        form = self._form(rows.dtype, trees)
        if isinstance(rows, SparseTable):
            rows, slots = self._used_columns(rows, form.slots)
            form = CompactForest(slots, *form[1:])
        result = margins.copy() if len(margins) == len(rows) else margins.repeat(len(rows), 0)
        room = np.empty(len(form.slots) + TREES_IN_FLIGHT, key_type(rows.dtype))
        # The copy has one layout whatever the caller's is, so the loop compiles once.
        add_rows(*form, rows.copy(), result, room)
        apply_link(link, result)
        return result

    def predict(
        self,
        features: Features,
        margins: Array | None,
        link: Link,
        trees: slice,
        device: str,
        n_jobs: int | None,
    ) -> Any:
        """Return the linked sums of `margins` and the trees, or without `margins` the leaves.

        `margins` is [row, output], or has one row for all, and is left as it is. The result lies
        where the features do.
        """
        n_rows, n_trees = len(features), len(self._forest.depths[trees])
        is_small = n_rows * n_trees < THREADED_WALKS

        def on_cpu() -> Array:
            if margins is None:
                result = np.empty((n_rows, n_trees), np.int32)
            elif 0 < n_rows < FEW_ROWS:
                rows = features if isinstance(features, SparseTable) else np.asarray(features)
                return self.predict_rows(rows, margins, link, trees)
            else:
                result = np.full((n_rows, margins.shape[1]), margins)
            walk_table(self._walk(features, trees), features, result, link, pool)
            return result

        def on_gpu(card: Card) -> Any:
            from gpuboost.backends.cuda.predict import with_forest

            form = self._form(features.dtype, trees)
            return with_forest(form, features, margins, link, pool, card)

        is_large = is_large_prediction(n_rows, n_trees)
        with Pool(1 if is_small else n_jobs) as pool:
            result = run_on_device(device, is_large, on_cpu, on_gpu, home_of(features))
        return beside(features, result)
