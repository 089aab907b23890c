"""Features and their values in the user's terms: names, categories and times."""

import math
from fractions import Fraction

import numpy as np

from gpuboost.arrays import Array
from gpuboost.data.schema import Schema
from gpuboost.data.values import NANOSECONDS, Time
from gpuboost.model.forest import Forest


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
    words = forest.sets[first : first + len(names) // 32 + 1].astype("<u4")
    bits = np.unpackbits(words.view(np.uint8), count=len(names) + 1, bitorder="little")
    left, right = ([names[i] for i in np.flatnonzero(bits[1:] == bit)] for bit in (1, 0))
    return left, right, bool(bits[0])


def display_values(schema: Schema, values: Array) -> Array:
    """An object array like `values` [row, feature], with categories and times as text."""
    shown = values.astype(object)
    for feature in {*schema.categories, *schema.times, *schema.origins}:
        distinct, places = np.unique(values[:, feature], return_inverse=True)
        texts = [value_text(schema, feature, value) for value in distinct]
        shown[:, feature] = np.array(texts, object)[places]
    return shown
