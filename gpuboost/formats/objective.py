"""An objective as its name and width. Its own parameters are among the model's."""

from typing import Any

from gpuboost.checks import check_number
from gpuboost.formats.foreign import FOREIGN
from gpuboost.model.levels import require
from gpuboost.objectives import OBJECTIVES, Objective
from gpuboost.objectives.custom import ArrayObjective, ScalarObjective
from gpuboost.task_params import MAX_OUTPUTS, TaskParams

_UNTRAINABLE: dict[str, type[Objective]] = {
    "custom:array": ArrayObjective,
    "custom:scalar": ScalarObjective,
    **FOREIGN,
}
_KINDS_OF_ONE_LABEL = ("classes", "quantiles")


def describe_objective(objective: Objective) -> dict[str, Any]:
    name = next(
        (name for name, cls in _UNTRAINABLE.items() if type(objective) is cls), objective.name
    )
    return {"name": name, "kind": objective.kind, "outputs": objective.n_outputs}


def rebuild_objective(section: dict[str, Any], params: dict[str, Any]) -> Objective:
    name, kind = section["name"], section["kind"]
    n_outputs = check_number("the outputs", section["outputs"], 1, MAX_OUTPUTS, whole=True)
    if name in _UNTRAINABLE:
        require(kind in (_UNTRAINABLE[name].kind, "classes"), f"{name} is not of the kind {kind!r}")
        # Prediction does not need the user's function, which the class's own __init__ takes.
        objective = object.__new__(_UNTRAINABLE[name])
        Objective.__init__(objective, None, n_outputs)
        if kind != objective.kind:
            objective.kind = kind
        return objective
    objective = make_objective(name, params, 1 if kind in _KINDS_OF_ONE_LABEL else n_outputs)
    found = (objective.kind, objective.n_outputs)
    require(found == (kind, n_outputs), f"the parameters of {name} do not suit its outputs")
    return objective


def make_objective(name: str, params: dict[str, Any], n_label_columns: int) -> Objective:
    require(name in OBJECTIVES, f"the objective {name!r} is unknown")
    own = {key: params[key] for key in OBJECTIVES[name].parameters}
    return TaskParams(name, **own).make_objective(n_label_columns)
