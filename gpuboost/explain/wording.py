"""Features and their values in the user's terms: names, categories and times."""

import math
from fractions import Fraction

import numpy as np

from gpuboost.arrays import Array
from gpuboost.data.schema import Schema
from gpuboost.data.values import NANOSECONDS, Time
from gpuboost.model.forest import Forest, members

PLAIN_TEXT = {"parse_math": False, "usetex": False}  # for matplotlib


def shorten(text: str, length: int) -> str:
    """One printable line, which keeps both ends: names often differ only in their last part."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(text))
    if len(text) <= length:
        return text
    return f"{text[: length * 2 // 3 - 1]}\N{HORIZONTAL ELLIPSIS}{text[-(length // 3) :]}"


def feature_names(schema: Schema) -> list[str]:
    return list(schema.names or (f"f{feature}" for feature in range(schema.n_features)))


def value_text(schema: Schema, feature: int, value: float, digits: int = 17) -> str:
    """What a feature's value, or a threshold on it, stands for."""
    origin, value = schema.origins.get(feature, 0), float(value)
    if math.isnan(value):
        return "missing"
    if feature in schema.categories:
        return str(schema.categories[feature][int(value)])
    if math.isinf(value):
        return str(value)
    if feature in schema.times:
        nanoseconds = round((Fraction(repr(value)) + origin) * NANOSECONDS)
        return repr(Time(schema.times[feature], nanoseconds)).replace("T", " ")
    if origin:  # the first whole number that reaches it
        return str(origin + math.ceil(value))
    whole_digits = len(f"{abs(value):.0f}") if abs(value) < 1e15 else 0
    return repr(float(f"{value:.{max(digits, whole_digits + 1)}g}")).removesuffix(".0")


def category_sides(forest: Forest, schema: Schema, node: int) -> tuple[list[str], list[str], bool]:
    """The categories that go left and right at a categorical split, and if missing goes left."""
    feature, first = int(forest.nodes["feature"][node]), forest.nodes["set"][node]
    names = [str(category) for category in schema.categories[feature]]
    bits = members(forest.sets, first, len(names))
    left, right = ([names[i] for i in np.flatnonzero(bits[1:] == bit)] for bit in (True, False))
    return left, right, bool(bits[0])


class _Worded(float):
    """A number that prints as what it stands for. On an axis, text would get a tick for each."""

    text: str

    def __str__(self) -> str:
        return self.text


def display_values(schema: Schema, values: Array) -> Array:
    """An object array like `values` [row, feature], whose categories and times print as such."""
    shown = values.astype(object)
    for feature in {*schema.categories, *schema.times, *schema.origins}:
        distinct, places = np.unique(values[:, feature], return_inverse=True)
        cells = np.array([value_text(schema, feature, value) for value in distinct], object)
        if feature not in schema.categories:
            for index, value in enumerate(map(_Worded, distinct)):
                value.text, cells[index] = cells[index], value
        shown[:, feature] = cells[places]
    return shown
