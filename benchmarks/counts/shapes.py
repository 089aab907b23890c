"""The tables that are counted, and how each is scaled down."""

from typing import NamedTuple

from benchmarks.case import Case
from benchmarks.cases import tree_params
from benchmarks.labels import Labeller, binary_labels, class_labels
from benchmarks.losses import log_loss
from benchmarks.synthetic import generated
from gpuboost.data.layout import BYTE_BINS

MULTIPROCESSORS = 132  # of an H100
DEPTHS = (6, 10)


class Shrinkage(NamedTuple):
    """How many times fewer of each a simulated table has."""

    rows: int
    features: float = 1  # the card has as many times fewer multiprocessors
    bins: int = 8


class Shape(NamedTuple):
    n_rows: int
    n_features: int
    n_outputs: int
    shrinkage: Shrinkage

    @property
    def name(self) -> str:
        classes = f", {self.n_outputs} classes" if self.n_outputs > 1 else ""
        return f"{self.n_rows:,} x {self.n_features}{classes}"

    def halved(self) -> "Shape":
        """The same shape, simulated with half as many rows."""
        return self._replace(shrinkage=self.shrinkage._replace(rows=2 * self.shrinkage.rows))

    def small_case(self, max_depth: int) -> Case:
        """The penalties shrink with the rows, so that the trees grow as far as at full size."""
        rows, features, bins = self.shrinkage
        params = tree_params(
            "binary:logistic",
            max_depth,
            max_bin=BYTE_BINS // bins,
            reg_lambda=1 / rows,
            min_child_weight=1 / rows,
        )
        label: Labeller = binary_labels
        if self.n_outputs > 1:
            params |= {"objective": "multi:softprob", "num_class": self.n_outputs}
            label = class_labels(self.n_outputs)
        make = generated(self.n_rows // rows, round(self.n_features / features), label)
        return Case(self.name, make, params, 1, log_loss)


# Those of Higgs, Epsilon, Airline and Covertype.
SHAPES = [
    Shape(10_000_000, 28, 1, Shrinkage(32)),
    Shape(400_000, 2000, 1, Shrinkage(4, features=2000 / 64)),
    Shape(50_000_000, 13, 1, Shrinkage(128)),
    Shape(581_012, 54, 7, Shrinkage(16)),
]
