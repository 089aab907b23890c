"""Users' own objectives. Their predictions are margins."""

from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.data.columns import as_floats
from gpuboost.data.labels import Labels, refuse_rows
from gpuboost.formulas.machine import Machine
from gpuboost.formulas.tracing import trace
from gpuboost.objectives.base import Objective, with_storage
from gpuboost.objectives.point import Targets
from gpuboost.objectives.sample import Sample
from gpuboost.objectives.softmax import check_classes


class _Custom(Objective):
    name = "custom"
    metric = "rmse"
    kind = "custom"

    def __getstate__(self) -> dict[str, Any]:
        """A model predicts without the user's function, which may not pickle."""
        return {key: value for key, value in vars(self).items() if not callable(value)}


class ScalarObjective(_Custom):
    """A function marked with `formulas.scalar_objective`."""

    def __init__(self, params: Any, n_columns: int = 1) -> None:
        super().__init__(params, n_columns)
        self.gradient = trace(params.objective)


class ArrayObjective(_Custom):
    """XGBoost's callback `obj(margins, dataset) -> (grad, hess)`, which applies weights itself."""

    parameters = ("num_class",)
    stored = True
    calls_python = True

    def __init__(self, params: Any, n_columns: int = 1) -> None:
        super().__init__(params, n_columns)
        self._callback = params.objective
        if params.num_class is not None:
            if n_columns > 1:
                raise ValueError(f"num_class needs one label a row, but y has {n_columns} columns")
            self.n_outputs, self.kind = params.num_class, "classes"

    def default_metric(self) -> str:
        return "mlogloss" if self.kind == "classes" else self.metric

    def check(self, labels: Labels) -> None:
        if self.kind == "classes":
            check_classes("an objective with num_class", labels.label, self.n_outputs)

    def plan(self, machine: Machine, sample: Sample, targets: Targets) -> Targets:
        stored = with_storage(machine, targets)

        def call() -> None:
            margins = by_row(machine.read(stored.margins))
            result = self._callback(margins, sample.dataset)
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError(
                    f"the objective must return (grad, hess), not a {type(result).__name__}"
                )
            g = _check_result(result[0], "gradient", margins.shape)
            h = _check_result(result[1], "hessian", margins.shape)
            refuse_rows(h < 0, "the objective's hessian, which needs a floor of 0, is negative")
            machine.write(stored.values, g.T)
            machine.write(stored.hessians, h.T)

        machine.steps.append(call)
        return stored


def by_row(margins: Array) -> Array:
    """Margins [output, row] as users see them: [row], or [row, output] if there are several."""
    return np.ascontiguousarray(margins[0] if len(margins) == 1 else margins.T)


def _check_result(values: Any, name: str, shape: tuple[int, ...]) -> Array:
    array = as_floats(values, f"the objective's {name}")
    if array.shape not in (shape, (*shape, 1)):
        raise ValueError(
            f"the objective's {name} has shape {array.shape}, but the margins have shape {shape}"
        )
    array = array.reshape(shape[0], -1)
    refuse_rows(~np.isfinite(array), f"the objective's {name} is NaN or infinite")
    return array
