"""The task that a target implies, and its values as the library's labels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.arrays import Array
from gpuboost.cli.messages import listed, quoted
from gpuboost.cli.reading.columns import is_number
from gpuboost.cli.reading.files import Cells
from gpuboost.cli.settings import TaskName
from gpuboost.objectives import OBJECTIVES, Logistic, Softmax, SquaredError

MOST_NUMBER_CLASSES = 10  # with more distinct whole numbers, a target is a quantity
MOST_TEXT_CLASSES = 200  # each class takes a tree in every round


class Goal(NamedTuple):
    task: TaskName
    params: dict[str, Any]  # the objective, and what the labels decide
    classes: Array | None
    reason: str  # for the user, who may want another task

    @property
    def estimator(self) -> str:
        return {"classification": "classifier", "regression": "regressor"}.get(self.task, "ranker")

    def labels(self, targets: Mapping[str, Cells], source: str) -> Array:
        if self.classes is None or len(targets) > 1:
            columns = [_as_floats(name, cells) for name, cells in targets.items()]
            return columns[0] if len(columns) == 1 else np.column_stack(columns)
        ((name, cells),) = targets.items()
        found, known = _distinct(cells), {c: n for n, c in enumerate(self.classes.tolist())}
        if unseen := [value for value in found.to_pylist() if value not in known]:
            raise ValueError(
                f"{quoted(name)} has classes in {source} that training lacks: {listed(unseen)}"
            )
        numbers = np.array([known[value] for value in found.to_pylist()], np.float64)
        return np.asarray(numbers[np.asarray(pc.index_in(cells, found))])


def stated_task(task: TaskName | None, objective: Any, has_query: bool) -> TaskName | None:
    """The task that the options ask for, if they do."""
    implied = TaskName.RANKING if has_query else None
    if objective is not None:
        by_name = dict.fromkeys((Logistic.name, Softmax.name), TaskName.CLASSIFICATION)
        is_ranking = OBJECTIVES[objective].kind == "ranking"
        implied = TaskName.RANKING if is_ranking else by_name.get(objective, TaskName.REGRESSION)
        if task not in (None, implied):
            raise ValueError(f"the objective {objective} is for {implied}, not for --task {task}")
    task = task or implied
    if (task == TaskName.RANKING) != has_query:
        raise ValueError(
            f"--query is only for ranking, not for {task}"
            if has_query
            else "ranking needs --query COLUMN, to tell the queries apart"
        )
    return task


def choose_goal(targets: Mapping[str, Cells], task: TaskName | None, objective: Any) -> Goal:
    names = listed(list(targets))
    if task == TaskName.RANKING:
        return Goal(task, {"objective": objective or "rank:ndcg"}, None, f"by {names}")
    regression = Goal(
        TaskName.REGRESSION, {"objective": objective or SquaredError.name}, None, f"of {names}"
    )
    if task == TaskName.REGRESSION:
        return regression
    if len(targets) > 1:
        values = regression.labels(targets, "")
        if task is None and not np.isin(values, (0, 1)).all():
            return regression
        params, labels = {"objective": objective or Logistic.name}, np.arange(len(targets))
        return Goal(TaskName.CLASSIFICATION, params, labels, f"with the labels {names}")

    ((name, cells),) = targets.items()
    if task is None and _is_quantity(name, cells):
        return regression
    classes = _read_classes(name, cells, is_asked=task is not None)
    reason = f"of {names} into {len(classes):,} classes: {listed(classes.tolist())}"
    if task is None and classes.dtype.kind in "iuf" and len(classes) > 2:
        reason += " (for a quantity, add --task regression)"
    if objective == Logistic.name and len(classes) > 2:
        raise ValueError(
            f"{objective} takes two classes, but {names} has {len(classes):,}. "
            "For shares from 0 to 1, use reg:logistic"
        )
    params = {"objective": Logistic.name}
    if len(classes) > 2 or objective == Softmax.name:
        params = {"objective": Softmax.name, "num_class": max(len(classes), 2)}
    return Goal(TaskName.CLASSIFICATION, params, classes, reason)


def _is_quantity(name: str, cells: Cells) -> bool:
    if not is_number(cells.type):
        return bool(pa.types.is_temporal(cells.type))
    values = np.unique(_as_floats(name, cells))
    is_whole = bool(np.isfinite(values).all() and (values == np.floor(values)).all())
    repeats = len(values) == 2 or 2 * len(values) <= len(cells)
    return not (is_whole and repeats and 2 <= len(values) <= MOST_NUMBER_CLASSES)


def _distinct(cells: Cells) -> Cells:
    if pa.types.is_dictionary(cells.type):
        return cells.unify_dictionaries().unique().dictionary_decode()
    return cells.unique()


def _read_classes(name: str, cells: Cells, is_asked: bool) -> Array:
    values = _distinct(cells).to_pylist()
    is_sparse = len(values) > max(len(cells) // 2, MOST_NUMBER_CLASSES)
    if not is_asked and (is_sparse or len(values) > MOST_TEXT_CLASSES):
        raise ValueError(
            f"{quoted(name)} has {len(values):,} different texts in {len(cells):,} rows, such as "
            f"{quoted(values[0])}. If they are classes, add --task classification"
        )
    if all(isinstance(value, float) and value.is_integer() for value in values):
        values = list(map(int, values))
    return np.array(sorted(values), object if isinstance(values[0], str) else None)


def _as_floats(name: str, cells: Cells) -> Array:
    if not is_number(cells.type) and not pa.types.is_boolean(cells.type):
        what = "times" if pa.types.is_temporal(cells.type) else "text"
        raise ValueError(
            f"the target {quoted(name)} must hold numbers for this task, but has {what} such as "
            f"{quoted(str(cells[0].as_py()))}"
        )
    return np.asarray(cells.cast(pa.float64(), safe=False))
