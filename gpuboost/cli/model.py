"""A model file, and what the command line remembers in it about the training file."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple, Self

from gpuboost.arrays import Array
from gpuboost.booster import Booster, classes_of
from gpuboost.cli.plan import Plan
from gpuboost.cli.reading.files import DataFile
from gpuboost.cli.settings import ORDERS, Layout, Notation
from gpuboost.formats.errors import reporting_damage
from gpuboost.formats.loading import read_to_predict


@dataclasses.dataclass(frozen=True)
class Memory:
    """A later file could be too short to show how these cells are meant."""

    notation: Notation = dataclasses.field(default_factory=Notation)
    orders: dict[str, str] = dataclasses.field(default_factory=dict)  # of each column of dates
    targets: tuple[str, ...] = ()
    offset: str | None = None
    unnamed_width: int | None = None  # the columns of a training file without a header

    @classmethod
    def of(cls, plan: Plan, file: DataFile, layout: Layout) -> Self:
        return cls(
            dataclasses.replace(plan.notation, dates=None),
            {name: reading.order for name, reading in plan.features.items() if reading.order},
            tuple(plan.targets),
            plan.extras["base_margin"][0] if "base_margin" in plan.extras else None,
            len(file.names) if layout.has_header is False else None,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "decimal": self.notation.decimal,
            "thousands": self.notation.thousands,
            "missing": list(self.notation.missing),
            "date_orders": self.orders,
            "targets": list(self.targets),
            "offset": self.offset,
            "unnamed_width": self.unnamed_width,
        }

    @classmethod
    def from_json(cls, section: dict[str, Any]) -> Self:
        missing = tuple(map(str, section["missing"]))
        if not set(section["date_orders"].values()) <= set(ORDERS):
            raise ValueError("it has an unknown order of dates")
        return cls(
            Notation(section["decimal"], section["thousands"], None, missing),
            section["date_orders"],
            tuple(map(str, section["targets"])),
            None if section["offset"] is None else str(section["offset"]),
            section["unnamed_width"],
        )

    def notation_with(self, given: Notation) -> Notation:
        """A decimal or thousands mark that is given takes the place of both of training's."""
        marks = given if given.decimal or given.thousands else self.notation
        missing = self.notation.missing + given.missing
        return Notation(marks.decimal, marks.thousands, given.dates, missing)


class Model(NamedTuple):
    booster: Booster
    memory: Memory
    is_classifier: bool

    @property
    def feature_names(self) -> list[str]:
        schema = self.booster.schema
        return list(schema.names or map(str, range(schema.n_features)))

    @property
    def classes(self) -> Array | None:
        """None unless each row belongs to one class."""
        objective = self.booster.objective
        is_one_of = objective.n_outputs == 1 or objective.kind == "classes"
        return classes_of(self.booster) if self.is_classifier and is_one_of else None

    @property
    def output_names(self) -> list[str]:
        """What tells the outputs apart, if there are several."""
        objective, classes = self.booster.objective, self.classes
        names: Any = getattr(objective, "alphas", self.memory.targets)
        if classes is not None:
            names = classes.tolist()
        return list(
            map(str, names if len(names) == objective.n_outputs else range(objective.n_outputs))
        )


def read_model(path: Path) -> Model:
    booster, extra = read_to_predict(path)
    with reporting_damage():
        memory = Memory.from_json(extra["cli"]) if "cli" in extra else Memory()
        is_classifier = booster.objective.name.startswith(("binary:logistic", "multi:"))
        if "estimator" in extra:
            is_classifier = extra["estimator"]["kind"] == "classifier"
    return Model(booster, memory, is_classifier)
