"""What the grower asks of a back end, and what a back end is given."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from gpuboost.arrays import Array
from gpuboost.data.cuts import Cuts
from gpuboost.data.schema import Schema
from gpuboost.data.sparse import Features
from gpuboost.task import Task
from gpuboost.tree.capacity import Capacity


class Table(NamedTuple):
    """This process's rows of a training or evaluation set."""

    features: Features
    margins: Array | None  # float64 [output, row] to begin with; None for the base margin


class Problem(NamedTuple):
    """One fit, as a back end sees it."""

    schema: Schema
    tables: list[Table]  # the training set, and then the evaluation sets
    task: Task
    base_margin: Array  # float64 [output]
    has_offsets: bool  # rows bring their own base margins
    cuts: Cuts
    row_entries: float  # the mean number of stored features in a training row
    settings: Any  # a Settings record
    capacity: Capacity
    best_first: bool
    steps_per_round: int
    directions: Array  # see constraints.read_directions
    interactions: Array  # see constraints.read_interactions

    def byte_capacity(self, n_bytes: int) -> int:
        """The most of `n_bytes` byte features that one tree uses."""
        return min(int(self.settings["tree_features"]) or n_bytes, n_bytes)

    def keep_rows(self, cells_per_bin: int) -> int:
        """The rows of a node that has `cells_per_bin` stored features for each histogram bin."""
        return max(int(cells_per_bin * len(self.cuts.edges) / max(self.row_entries, 1e-3)), 2)


class Step(NamedTuple):
    """The trees of one step, in host memory."""

    nodes: Array  # Node [node]
    sets: Array  # uint32 [set, word]: a bit for each code that goes left
    scales: Array  # Scale [output]


class Scorer(Protocol):
    """The part of a back end that knows the objective and the metrics."""

    def evaluate(self) -> None:
        """Score every evaluation set by its current margins."""

    def collect(self) -> list[list[list[float]]]:
        """Wait for the scores since the last call: [round][set][metric]."""


class Backend(Protocol):
    """The operations of a round, in order of use.

    None has to wait for its result. The int64 arrays that they return stay in back-end memory,
    where the grower passes them through the collective before the next operation reads them.
    """

    name: str
    rounds_per_collect: int  # how many rounds should finish between two calls of `collect`

    @property
    def scorer(self) -> Scorer: ...

    def active(self) -> AbstractContextManager[None]:
        """The context for all other operations, since several fits may take turns."""

    def start_round(self) -> None:
        """Fix the gradients that all steps of the round fit."""

    def order_features(self, ranks: Array) -> None:
        """Take the step's random order of the features, and pack those that its trees use."""

    def measure_gradients(self) -> Any:
        """Return the largest and the probed magnitudes of the gradients."""

    def quantise_gradients(self, step: int, learning_rate: float) -> Any:
        """Choose each tree's scale, and sample and round the gradients. Return the roots' sums."""

    def plan_histograms(self, depth: int) -> None:
        """Enter a level and list its jobs: the nodes whose histograms are built from rows."""

    def batches(self, depth: int) -> Sequence[Any]:
        """Divide the level's work so that the pooled histograms of a batch fit in memory."""

    def build_histograms(self, depth: int, batch: Any) -> Any:
        """Add up and return the histograms of the pooled jobs. In a cluster that is all jobs."""

    def search_splits(self, depth: int, batch: Any) -> None:
        """Build the other jobs' histograms, subtract, scan, and score every split."""

    def rated_nodes(self) -> AbstractContextManager[Array]:
        """Lend the nodes so far to the host, with the level's scores. This waits."""

    def choose_splits(self, depth: int) -> bool:
        """Split each node that gains. Return False only if it is known that none did."""

    def partition_rows(self, depth: int) -> Any:
        """Move rows to their children. Return how many went left from each node of the level."""

    def finish_trees(self) -> None:
        """Add the trees to all margins, and set them aside for `collect`."""

    def collect(self) -> list[Step]:
        """Wait for the finished steps and hand them over."""
