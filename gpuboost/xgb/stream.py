"""`DataIter`: batches that are read again whenever they are needed, and never all held."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from gpuboost.data.batches import Batches
from gpuboost.xgb import tables


class DataIter(ABC):
    """A source of batches. Each pass must give the same rows in the same order."""

    def __init__(self, cache_prefix: str | None = None, *_: Any, **__: Any) -> None:
        self.cache_prefix = cache_prefix

    @abstractmethod
    def reset(self) -> None:
        """Go back to the first batch."""

    @abstractmethod
    def next(self, input_data: Callable[..., None]) -> bool:
        """Call `input_data(data=, label=, ...)` and return True, or return False at the end."""


class Stream(Batches):
    """A `DataIter` as the `Batches` that a `Dataset` streams. A first pass keeps its labels."""

    def __init__(self, source: DataIter, missing: float | None) -> None:
        super().__init__(self._batches, as_xgboost=False)
        self._source, self._missing = source, missing
        self._columns: dict[str, Any] = {}
        schema = self.find_schema(None)
        self.shape = self.n_rows, schema.n_features
        self.info = self.take_arguments(schema) | self._columns  # for `DMatrix.set_info`

    def _batches(self) -> Iterator[dict[str, Any]]:
        given: list[dict[str, Any]] = []
        self._source.reset()
        while self._source.next(lambda data, **info: given.append(info | {"X": data})):
            while given:
                yield self._opened(given.pop(0))
        self._source.reset()

    def _opened(self, batch: dict[str, Any]) -> dict[str, Any]:
        names, types = batch.pop("feature_names", None), batch.pop("feature_types", None)
        table = tables.renamed(tables.open_table(batch["X"], self._missing), names)
        if not self._columns:
            self._columns = {"feature_names": names, "feature_types": types}
            self.names, self.types = tables.names_of(table), tables.types_of(table)  # a frame's own
            self.levels = tables.integer_levels(table)
        return batch | {"X": table}

    def joined(self) -> Any:
        return tables.stack([tables.snapshot(batch["X"]) for batch in self._batches()])
