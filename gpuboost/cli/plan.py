"""Which columns of a training file play which part, and how each is read."""

import collections
import dataclasses
from typing import NamedTuple

import pyarrow as pa

from gpuboost.cli.messages import listed, quoted
from gpuboost.cli.reading import kinds
from gpuboost.cli.reading.census import Census, take_census
from gpuboost.cli.reading.columns import Kind, Reading, is_text
from gpuboost.cli.reading.files import DataFile
from gpuboost.cli.settings import Notation, Roles, TaskName
from gpuboost.cli.tasks import MOST_NUMBER_CLASSES

_TYPE_OPTIONS = ("categorical", "numeric")


@dataclasses.dataclass
class Plan:
    """Columns go by name, so that a validation file may have them in another order."""

    notation: Notation
    n_rows: int
    targets: dict[str, Reading]
    extras: dict[str, tuple[str, Reading]]  # by the argument of Dataset that they become
    features: dict[str, Reading] = dataclasses.field(default_factory=dict)
    marked: set[str] = dataclasses.field(default_factory=set)  # categories, whatever their type
    left_out: dict[str, list[str]] = dataclasses.field(default_factory=dict)  # by the reason

    def feature_types(self, schema: pa.Schema) -> list[str] | None:
        """For converted features. None if their types say it all."""

        def has_levels(dtype: pa.DataType) -> bool:
            types = pa.types
            is_bytes = types.is_binary(dtype) or types.is_large_binary(dtype)
            return bool(is_text(dtype) or is_bytes or types.is_dictionary(dtype))

        if all(has_levels(schema.field(name).type) for name in self.marked):
            return None
        return ["c" if f.name in self.marked or has_levels(f.type) else "q" for f in schema]


class _Column(NamedTuple):
    name: str
    dtype: pa.DataType
    census: Census | None  # None if its type says enough


def make_plan(file: DataFile, roles: Roles, notation: Notation, task: TaskName | None) -> Plan:
    """`task` is the one that the user has asked for, if any."""
    named = _find_roles(file, roles)
    taken = {name for option in named if option not in _TYPE_OPTIONS for name in named[option]}
    features = [name for name in file.names if name not in taken and not _is_index(name)]
    used = [*named["target"], *named["weight"], *named["offset"], *features]
    places = dict(zip(used, file.find(used, "training"), strict=True))
    _refuse_nested(file, places)
    surveyed = [
        place
        for name, place in places.items()
        if is_text(file.types[place])
        or (kinds.has_id_name(name) and pa.types.is_integer(file.types[place]))
    ]
    found, n_rows = take_census(file, surveyed, notation)
    if not n_rows:
        raise ValueError(f"{file.label} has no rows of data")
    columns = {name: _Column(name, file.types[p], found.get(p)) for name, p in places.items()}

    targets = {name: _read_target(columns[name], notation, task) for name in named["target"]}
    extras = {
        argument: (name, _read_quantity(columns[name]))
        for option, argument in (("weight", "weight"), ("offset", "base_margin"))
        for name in named[option]
    }
    for name in named["query"]:
        extras["qid"] = name, Reading(Kind.TEXT, markers=("",))
    plan = Plan(notation, n_rows, targets, extras, marked=set(named["categorical"]))
    for name in features:
        _add_feature(plan, columns[name], name in named["numeric"], file.is_typed)
    if not plan.features:
        raise ValueError(_why_no_features(file, plan))
    return plan


def _find_roles(file: DataFile, roles: Roles) -> dict[str, list[str]]:
    """Each option's columns, as the file spells them."""
    named, options_of = {}, collections.defaultdict[str, list[str]](list)
    for option, given in roles._asdict().items():
        wanted = list(dict.fromkeys([given] if isinstance(given, str) else given or ()))
        # A repeated name can be ignored, but is ambiguous anywhere else.
        known = [name for name in wanted if option == "ignore" and name in file.names]
        places = file.find([name for name in wanted if name not in known], f"--{option}")
        named[option] = known + [file.names[place] for place in places]
        for name in named[option]:
            options_of[name].append(f"--{option}")
    for name, options in options_of.items():
        if len(options) > 1:
            raise ValueError(f"column {quoted(name)} is given to both {' and '.join(options)}")
    return named


def _is_index(name: str) -> bool:
    """Whether pandas has stored a frame's row labels under this name."""
    return name.startswith("__index_level_") or name == "__null_dask_index__"


def _refuse_nested(file: DataFile, places: dict[str, int]) -> None:
    for name, place in places.items():
        if pa.types.is_nested(file.types[place]):
            raise ValueError(
                f"column {quoted(name)} has several values in a cell. Split it, or add "
                + kinds.option_for("--ignore", name)
            )


def _read_target(column: _Column, notation: Notation, task: TaskName | None) -> Reading:
    name, _, census = column
    if census is None or task not in (None, TaskName.CLASSIFICATION):
        return _read_quantity(column)
    if task and not kinds.are_booleans(census) and (census.n_words or census.has_fractions):
        return kinds.as_text(census)
    reading = kinds.choose_reading(name, census, notation, "--task classification")
    is_padded = any(text[0] == "0" and text[1:].isdigit() for text in census.spellings or ())
    is_few = census.n_distinct_numbers <= MOST_NUMBER_CLASSES
    if is_padded and not census.n_words and (task or is_few):
        return kinds.as_text(census)  # so that a predicted class keeps its leading zeros
    return kinds.as_numbers(name, census) if reading.kind == Kind.CODES else reading


def _read_quantity(column: _Column) -> Reading:
    name, dtype, census = column
    return kinds.as_stored(dtype) if census is None else kinds.as_numbers(name, census)


def _add_feature(plan: Plan, column: _Column, is_numeric: bool, is_typed: bool) -> None:
    name, dtype, census = column
    if census is None or (is_typed and name in plan.marked):
        reading = kinds.as_stored(dtype)
    elif name in plan.marked:
        reading = kinds.as_categories(census)
    elif is_numeric:
        reading = kinds.as_numbers(name, census)
    else:
        cure = kinds.option_for("--categorical", name)
        reading = kinds.choose_reading(name, census, plan.notation, cure)
        is_empty = not census.n_present
        if is_empty or kinds.names_rows(name, census, reading):
            plan.left_out.setdefault("empty" if is_empty else "row ids", []).append(name)
            return
        is_digits = not census.n_words and census.has_integers_only
        if is_typed and (is_digits or reading.kind in (Kind.TEXT, Kind.BOOLEANS)):
            reading = kinds.as_stored(dtype)
    if reading.kind == Kind.CODES:
        plan.marked.add(name)
    plan.features[name] = reading


def _why_no_features(file: DataFile, plan: Plan) -> str:
    reasons = [f"{listed(names)} ({reason})" for reason, names in plan.left_out.items()]
    hint = f", having left out {' and '.join(reasons)}" if reasons else ""
    cure = ". --numeric or --categorical keeps a column" if reasons else ""
    return f"{file.label} has no column to learn from{hint}{cure}"
