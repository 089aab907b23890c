"""What an objective is."""

from typing import Any, ClassVar

import numpy as np

from gpuboost.arrays import Array
from gpuboost.collective import locate_rows
from gpuboost.data.labels import Labels, RowsError
from gpuboost.formulas.elementary import exp, log
from gpuboost.formulas.machine import Machine
from gpuboost.formulas.stages import Stage
from gpuboost.objectives.links import apply_link, linker
from gpuboost.objectives.point import Link, Targets, gradient_reader, identity, read_stored
from gpuboost.objectives.sample import Sample

MIN_HESSIAN = 1e-16  # XGBoost's floor, which keeps a saturated leaf's weight finite
_LABEL_RANGE = 1e13  # three limbs span about 7e13


class Objective:
    """A loss: its gradients, and how a model begins and ends. It holds no data, and pickles."""

    name: ClassVar[str]
    metric: ClassVar[str]  # the name of the default metric
    parameters: ClassVar[tuple[str, ...]] = ()  # the optional fields of TaskParams that it reads
    # What the predictions are, which decides the metrics that suit them.
    kind: str = "regression"
    link: ClassVar[Any] = staticmethod(identity)  # the formula from margin to prediction
    # A change of margin that is large whatever the data (1 for log-odds), or 0 if none is.
    margin_unit: ClassVar[float] = 0.0
    # The formula from a Point to its gradient and hessian, which is never negative.
    gradient: Any
    stored: ClassVar[bool] = False  # whether `plan` leaves the gradients in arrays
    multi_output: ClassVar[bool] = True  # whether labels may have several columns
    distributes: ClassVar[bool] = True  # whether rows may be spread over processes
    calls_python: ClassVar[bool] = False

    def __init__(self, params: Any, n_columns: int = 1) -> None:
        """`params` is a TaskParams, and `n_columns` the width of the labels."""
        if n_columns > 1 and not self.multi_output:
            raise ValueError(f"{self.name} needs one label a row, but y has {n_columns} columns")
        self.n_outputs = n_columns
        self.shape: float | tuple[float, ...] = 0.0  # `Point.shape`, for all outputs or for each

    @property
    def read_gradient(self) -> Stage:
        return read_stored if self.stored else gradient_reader(self.gradient, self.link)

    def default_metric(self) -> str:
        return self.metric

    def check(self, labels: Labels) -> None:
        """Raise if a table's labels do not suit the objective."""
        if labels.lower_bound is not None:
            raise ValueError(f"label_lower_bound has no effect under {self.name}; leave it out")
        self.check_labels(labels.label)

    def check_labels(self, labels: Array) -> None:
        """Raise if a finite label is outside the objective's range."""

    def check_training(self, sample: Sample) -> None:
        """Raise if nothing can be learned from the training set."""

    def base_margin(self, sample: Sample) -> list[float]:
        """The best constant margin of each output."""
        return [0.0] * self.n_outputs

    def scales(self, sample: Sample) -> list[float]:
        """Each output's `Point.scale`."""
        return [1.0] * self.n_outputs

    def margin_of(self, base_score: float) -> float:
        """The margin that a user's `base_score` stands for."""
        if self.link is not exp:
            return base_score
        if base_score <= 0:
            raise ValueError(f"base_score must be above 0 under {self.name}, not {base_score!r}")
        return float(log(base_score))

    def plan(self, machine: Machine, sample: Sample, targets: Targets) -> Targets:
        """Append what precedes each round's gradients. Returns what `read_gradient` reads."""
        return targets

    @property
    def output_link(self) -> Link:
        """What `apply_link` takes to turn this objective's margins into predictions."""
        link: Link = self.link
        return link

    def transform(self, margins: Array) -> None:
        """Turn contiguous float64 margins [row, output] into predictions, in place."""
        apply_link(self.output_link, margins)


def with_storage(machine: Machine, targets: Targets) -> Targets:
    """`targets` with room for stored gradients."""
    shape = targets.margins.shape
    return targets._replace(values=machine.zeros(shape), hessians=machine.zeros(shape))


def refuse_swamping(name: str, sample: Sample) -> None:
    """Refuse labels so large that the gradients of most others would round to nothing."""
    gather, first_row = sample.collective.gather, locate_rows(sample.n_rows, sample.collective)[0]
    for column in sample.columns:
        sizes = np.abs(column)
        sizes[np.flatnonzero(sample.weights == 0)] = 0
        row = int(sizes.argmax()) if len(sizes) else 0
        largest, last = max(gather((float(sizes.max(initial=0)), -first_row - row)))
        counts = np.count_nonzero(sizes), np.count_nonzero(sizes > largest / _LABEL_RANGE)
        nonzero, resolved = np.sum(gather(counts), axis=0)
        if 10 * resolved < nonzero:
            raise ValueError(
                f"the label of row {-last} has a size of {largest:g}, over {_LABEL_RANGE:g} times "
                f"that of most others, which {name} then cannot learn. Mend or drop it, or use "
                "reg:absoluteerror"
            )


def refuse_labels(name: str, labels: Array, wrong: Array, expected: str) -> None:
    if wrong.any():
        first = np.unravel_index(np.argmax(wrong), wrong.shape)
        kind = f"{name} needs labels that are {expected}"
        rest = f", but {{count:,}} are not: the first is {labels[first]:g}, in row {{first}}"
        raise RowsError(kind, kind + rest, int(wrong.sum()), len(labels), int(first[0]))


def linked(link: Link, values: Array) -> Array:
    """A copy of float64 `values` with a formula applied to each."""
    copy = np.array(values, np.float64, order="C")
    linker(link)(copy.reshape(-1))
    return copy
