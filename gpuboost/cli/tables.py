"""Convert a training or validation file once, into memory or onto disk, and make it a Dataset."""

import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from gpuboost.arrays import Array
from gpuboost.cli.messages import field, listed, quoted, say
from gpuboost.cli.plan import Plan
from gpuboost.cli.reading.columns import convert_all, is_number
from gpuboost.cli.reading.files import Cells, DataFile, temporary_path
from gpuboost.data.dataset import Dataset
from gpuboost.resources import free_bytes

MOST_BYTES_IN_MEMORY = 512 << 20
_ROUNDING = 1e-2  # a sheet adds up more digits than it writes


def is_large(plan: Plan) -> bool:
    """Whether the features should stay on disk. A fit also needs room for its bins and rows."""
    room = min((free_bytes() or 1 << 62) // 8, MOST_BYTES_IN_MEMORY)
    return 8 * plan.n_rows * len(plan.features) > room


class Table:
    """Labels are always in memory.

    A fit makes many passes over the features, so a streamed table keeps them in a temporary Arrow
    file, which needs no parsing.
    """

    def __init__(
        self, file: DataFile, plan: Plan, streams: bool, drops: bool, stack: contextlib.ExitStack
    ) -> None:
        self.label, self._plan = file.label, plan
        self._path = temporary_path("features.arrows", stack) if streams else None
        self._features: list[pa.RecordBatch] = []
        rows, labels, unlabelled = [], [], []
        with contextlib.ExitStack() as writing:
            writer = None
            for numbers, features, others in self._convert(file):
                lacks = np.any([_is_missing(others[name]) for name in plan.targets], axis=0)
                if lacks.any():
                    features, others = features.filter(~lacks), others.filter(~lacks)
                unlabelled.append(numbers[lacks])
                rows.append(numbers[~lacks])
                labels.append(others)
                self._schema = features.schema
                if self._path is None:
                    self._features.append(features)
                    continue
                writer = writer or writing.enter_context(
                    pa.ipc.new_stream(str(self._path), features.schema)
                )
                writer.write_batch(features)
        self.rows, self._labels = np.concatenate(rows), pa.Table.from_batches(labels)
        self._check_unlabelled(np.concatenate(unlabelled), drops)
        if not file.is_typed:
            self._refuse_totals()

    def _convert(self, file: DataFile) -> Iterator[tuple[Array, pa.RecordBatch, pa.RecordBatch]]:
        plan, notation = self._plan, self._plan.notation
        others = plan.targets | dict(plan.extras.values())
        names = [*plan.features, *others]
        places = dict(zip(names, file.find(names, "the model"), strict=True))
        for batch in file.batches(list(places.values())):
            features, labels = (
                pa.record_batch(
                    convert_all(file, batch, [places[n] for n in part], part.values(), notation),
                    list(part),
                )
                for part in (plan.features, others)
            )
            yield batch.rows, features, labels

    def _check_unlabelled(self, rows: Array, drops: bool) -> None:
        total, target = len(rows) + len(self.rows), listed(list(self._plan.targets))
        if not len(self.rows):
            raise ValueError(f"{self.label} has no row with a value of {target}")
        if len(rows) and not drops:
            raise ValueError(
                f"{self.label} lacks {target} in {len(rows):,} of {total:,} rows; the first is row "
                f"{rows[0]:,}. Add --drop-unlabelled to leave them out"
            )
        if len(rows):
            say(field("dropped", f"{len(rows):,} of {total:,} rows of {self.label}: no {target}"))

    def _refuse_totals(self) -> None:
        """A sheet's row of totals would be learned as one huge label."""
        for name, cells in self.targets.items():
            if not is_number(cells.type) or len(cells) < 2:
                continue
            values = np.asarray(cells.cast(pa.float64(), safe=False))
            for end, others in ((-1, values[:-1]), (0, values[1:])):
                # In a series that doubles, the largest is also about the sum of the others.
                stands_out = abs(values[end]) / 2 > np.abs(others).max()
                if stands_out and math.isclose(values[end], others.sum(), rel_tol=_ROUNDING):
                    raise ValueError(
                        f"{self.label}, row {self.rows[end]:,}: {quoted(name)} is the total of the "
                        "other rows. Remove that row, or if it is data move it among them"
                    )

    @property
    def targets(self) -> dict[str, Cells]:
        return {name: self._labels.column(name) for name in self._plan.targets}

    def dataset(self, label: Array, ref: Dataset | None = None) -> Dataset:
        arguments: dict[str, Any] = {"label": label}
        for argument, (name, _) in self._plan.extras.items():
            arguments[argument] = self._extra(argument, name)
        reading: dict[str, Any] = {"ref": ref}
        if ref is None:
            reading["feature_types"] = self.feature_types()
        with self.naming_rows():
            if self._path is None:
                return Dataset(pa.Table.from_batches(self._features), **arguments, **reading)
            return Dataset.from_batches(lambda: self._stream(arguments), **reading)

    def feature_types(self) -> list[str] | None:
        return self._plan.feature_types(self._schema)

    def _extra(self, argument: str, name: str) -> Array:
        cells = self._labels.column(name)
        if (lacks := _is_missing(cells)).any():
            raise ValueError(
                f"{self.label} lacks {quoted(name)} in {lacks.sum():,} of {len(lacks):,} rows; "
                f"the first is row {self.rows[lacks][0]:,}"
            )
        if argument == "qid":
            return np.asarray(cells.unify_dictionaries().combine_chunks().indices)
        return np.asarray(cells.cast(pa.float64(), safe=False))

    def _stream(self, arguments: dict[str, Array]) -> Iterator[dict[str, Any]]:
        first = 0
        with pa.OSFile(str(self._path)) as file:
            for batch in pa.ipc.open_stream(file):
                part = slice(first, first := first + len(batch))
                yield {"X": batch} | {name: values[part] for name, values in arguments.items()}

    @contextlib.contextmanager
    def naming_rows(self) -> Iterator[None]:
        """The library counts rows from 0, and knows nothing of headers and dropped rows."""
        try:
            yield
        except ValueError as error:
            message = str(error).replace("it 'c' in feature_types", "it with --categorical")
            raise ValueError(self.with_file_rows(message)) from error

    def with_file_rows(self, message: str) -> str:
        def in_file(match: re.Match[str]) -> str:
            index = int(match[1].replace(",", ""))
            return (
                f"row {self.rows[index]:,} of {self.label}" if index < len(self.rows) else match[0]
            )

        return re.sub(r"\brow (\d+(?:,\d{3})*)", in_file, message)


def _is_missing(cells: Cells) -> Array:
    return np.asarray(cells.is_null(nan_is_null=True))
