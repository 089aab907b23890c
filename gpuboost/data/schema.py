"""What a model knows about its columns, and that knowledge as JSON."""

import decimal
from collections.abc import Mapping
from typing import Any, NamedTuple

from gpuboost.data.values import TIME_KINDS, Time, Value, plain

MAX_ROWS = 2**31 - 1  # a row number shares 64 bits with a limb word, and counts are int32
MAX_FEATURES = 2**26  # a GPU's node holds its feature in 29 bits, and a feature has several bins
MAX_BINS = 4096
MAX_CATEGORIES = MAX_BINS - 1
MAX_ORIGIN = 2**256

# In a model from XGBoost's files, a number in a categorical feature is a category's code. If the
# file has only codes, a categorical column counts by its own codes too. Otherwise it counts by
# value, and an unknown code is refused (closed) unless it goes the way of missing values (open).
CODES_ONLY, CLOSED_CODES, OPEN_CODES = CODE_KINDS = ("only", "closed", "open")

_FLAGS = ("rounds_to_float32", "absent_is_missing")
_READERS: dict[str, Any] = {
    "int": int,
    "float": float,
    "bytes": bytes.fromhex,
    "decimal": decimal.Decimal,
}


class Schema(NamedTuple):
    """The columns that a model was trained on.

    A feature holds the number of a category, or else a quantity less its origin. A time counts
    in seconds. Only a column that float64 could not resolve has an origin.
    """

    n_features: int
    names: tuple[str, ...] | None  # None if the columns had no names, or only their positions
    categories: dict[int, tuple[Any, ...]]  # of each categorical feature, in order of their numbers
    rounds_to_float32: bool = False  # as XGBoost does with every feature
    absent_is_missing: bool = False  # as XGBoost reads a sparse table; otherwise absent is 0
    times: Mapping[int, str] = {}  # of each feature that is a time, one of TIME_KINDS
    origins: Mapping[int, int] = {}
    codes: Mapping[int, str] = {}  # of each feature whose numbers are codes, one of CODE_KINDS

    @property
    def n_categories(self) -> dict[int, int]:
        return {feature: len(values) for feature, values in self.categories.items()}

    def identity(self) -> str:
        """All that decides which numbers the trees see, as text. Names do not count."""
        categories = [
            (feature, [plain(value) for value in values])
            for feature, values in sorted(self.categories.items())
            if values
        ]
        maps = {"origins": self.origins, "codes": self.codes}
        pairs = [f"{name} {sorted(each.items())}" for name, each in maps.items() if each]
        return " ".join([ascii(categories), *pairs, *(f for f in _FLAGS if getattr(self, f))])

    def to_json(self) -> dict[str, Any]:
        """Plain JSON types. Whatever is known for only some features is a list of pairs."""
        return {
            "n_features": int(self.n_features),
            "names": None if self.names is None else list(self.names),
            "categories": [
                [int(feature), [value_to_json(value) for value in values]]
                for feature, values in sorted(self.categories.items())
            ],
            "times": [[feature, kind] for feature, kind in sorted(self.times.items())],
            "origins": [[feature, str(origin)] for feature, origin in sorted(self.origins.items())],
            "codes": [[feature, kind] for feature, kind in sorted(self.codes.items())],
            **{flag: bool(getattr(self, flag)) for flag in _FLAGS},
        }

    @classmethod
    def from_json(cls, obj: Any) -> "Schema":
        """The inverse of `to_json`. Anything malformed is a ValueError."""
        _require(isinstance(obj, dict) and set(obj) == set(cls._fields), "its keys")
        count, names = obj["n_features"], obj["names"]
        _require(type(count) is int and 0 < count <= MAX_FEATURES, "n_features")
        if names is not None:
            _require(isinstance(names, list) and all(type(n) is str for n in names), "names")
            _require(len(set(names)) == len(names) == count, "names")
        _require(all(type(obj[flag]) is bool for flag in _FLAGS), "its flags")
        listed, times, origins, codes = (
            _by_feature(obj[key], count, key) for key in ("categories", "times", "origins", "codes")
        )
        _require(all(kind in TIME_KINDS for kind in times.values()), "times")
        origins = {feature: value_from_json({"int": text}) for feature, text in origins.items()}
        _require(all(abs(origin) < MAX_ORIGIN for origin in origins.values()), "origins")
        _require(listed.keys().isdisjoint([*times, *origins]), "categories")
        _require(all(f in listed and kind in CODE_KINDS for f, kind in codes.items()), "codes")
        return cls(
            count,
            None if names is None else tuple(names),
            {feature: _read_categories(values) for feature, values in listed.items()},
            obj["rounds_to_float32"],
            obj["absent_is_missing"],
            times,
            origins,
            codes,
        )


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"the schema is malformed in {what}")


def _by_feature(pairs: Any, n_features: int, what: str) -> dict[int, Any]:
    _require(isinstance(pairs, list), what)
    _require(all(isinstance(pair, list) and len(pair) == 2 for pair in pairs), what)
    _require(all(type(feature) is int and 0 <= feature < n_features for feature, _ in pairs), what)
    _require(len(dict(pairs)) == len(pairs), what)
    return dict(pairs)


def _read_categories(listed: Any) -> tuple[Value, ...]:
    _require(isinstance(listed, list) and len(listed) <= MAX_CATEGORIES, "categories")
    values = tuple(map(value_from_json, listed))
    _require(len(set(values)) == len(values), "categories")
    return values


def value_to_json(given: Any) -> Any:
    """A value that JSON's readers could not all hold exactly is `{type: text}`."""
    value = plain(given)
    if isinstance(value, Time):
        return {value.kind: str(value.nanoseconds)}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, decimal.Decimal):
        return {"decimal": str(value)}
    if isinstance(value, int | float) and abs(value) > 2**53:
        return {type(value).__name__: repr(value)}
    return value


def value_from_json(obj: Any) -> Any:
    if not isinstance(obj, dict):
        _require(isinstance(obj, str | int | float) and obj == obj, "a value")
        return obj
    _require(len(obj) == 1 and all(type(text) is str for text in obj.values()), "a value")
    ((kind, text),) = obj.items()
    try:
        value = plain(Time(kind, int(text)) if kind in TIME_KINDS else _READERS[kind](text))
    except (KeyError, ValueError, ArithmeticError):
        value = None
    _require(value is not None, "a value")
    return value
