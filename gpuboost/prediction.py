"""Predict with a forest, by whichever way suits the table: row by row, in tiles, or on a GPU."""

from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cpu.predict import walk_table
from gpuboost.backends.cpu.predict_rows import FEW_ROWS, TREES_IN_FLIGHT, add_rows
from gpuboost.backends.cpu.predict_tiles import plan_tops
from gpuboost.checks import check_number
from gpuboost.data.device import beside, home_of
from gpuboost.data.sparse import Features, SparseTable, expand
from gpuboost.devices import Card, is_large_prediction, run_on_device
from gpuboost.model.compact import CompactForest, compact, key_type
from gpuboost.model.forest import Forest
from gpuboost.objectives.links import apply_link
from gpuboost.objectives.point import Link
from gpuboost.threads import Pool

THREADED_WALKS = 500_000  # rows x trees; fewer take about as long as starting threads does
_FEW_CELLS = 1 << 20  # bounds the dense form of a few sparse rows
ALL_TREES = slice(None)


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
        self._tops: Array | None = None

    def _form(self, dtype: np.dtype[Any], trees: slice) -> CompactForest:
        form = self._forms.get(dtype)
        if form is None:
            form = self._forms[dtype] = compact(self._forest, dtype)
        return form if trees is ALL_TREES else form._replace(trees=form.trees[trees])

    def predict_rows(self, rows: Array, margins: Array, link: Link, trees: slice) -> Array:
        """As `predict`, for a few rows of a host array."""
        form = self._form(rows.dtype, trees)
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
        form, n_rows = self._form(features.dtype, trees), len(features)
        is_small = n_rows * len(form.trees) < THREADED_WALKS

        def on_cpu() -> Array:
            if margins is None:
                result = np.empty((n_rows, len(form.trees)), np.int32)
            elif 0 < n_rows < FEW_ROWS and n_rows * features.shape[1] <= _FEW_CELLS:
                return self.predict_rows(_as_array(features), margins, link, trees)
            else:
                result = np.full((n_rows, margins.shape[1]), margins)
            if self._tops is None:
                self._tops = plan_tops(self._form(features.dtype, ALL_TREES))
            walk_table(form, self._tops[trees], features, result, link, pool)
            return result

        def on_gpu(card: Card) -> Any:
            from gpuboost.backends.cuda.predict import with_forest

            return with_forest(form, features, margins, link, pool, card)

        is_large = is_large_prediction(n_rows, len(form.trees))
        with Pool(1 if is_small else n_jobs) as pool:
            result = run_on_device(device, is_large, on_cpu, on_gpu, home_of(features))
        return beside(features, result)


def _as_array(features: Features) -> Array:
    if isinstance(features, SparseTable):
        return expand(features.matrix, features.absent)
    return np.asarray(features)
