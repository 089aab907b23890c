"""docs/api.md has every public name with its signature, and nothing else.

A heading names modules or classes. The first cells of its table, and a line that starts with
"Names", list what they have.
"""

import ast
import inspect
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

import gpuboost
from gpuboost.params import Params

DOCS = Path(__file__).parents[1] / "docs"
SECTIONS = dict(re.findall(r"^#+ (`.*)\n((?:(?!#).*\n)*)", (DOCS / "api.md").read_text(), re.M))
ESTIMATORS = (gpuboost.GPUBoostClassifier, gpuboost.GPUBoostRegressor, gpuboost.GPUBoostRanker)


def spans(text):
    return re.findall(r"`([^`]+)`", text)


def resolve(name):
    return pkgutil.resolve_name(name if name.startswith("gpuboost") else f"gpuboost:{name}")


def entries(owner):
    """All that the sections about `owner` say it has."""
    bodies = [body for title, body in SECTIONS.items() if owner in spans(title)]
    cells = re.findall(r"^\| (`.*?) \||^Names((?:.+\n)+)", "".join(bodies), re.M)
    return [entry for pair in cells for entry in spans("".join(pair))]


def assigned(cls):
    """The attributes that a class's methods set."""
    for node in ast.walk(ast.parse(inspect.getsource(cls))):
        is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_set and ast.unparse(node.value) == "self":
            yield node.attr


def public_names(owner):
    if inspect.ismodule(owner):
        return set(owner.__all__)
    names = set()
    for cls in owner.__mro__:
        if cls.__module__.startswith("gpuboost."):
            names |= {*vars(cls), *inspect.get_annotations(cls)}
            names |= set(assigned(cls))
    if owner in ESTIMATORS:  # parameters have pages of their own, and scikit-learn adds requests
        names -= {*owner().get_params(), *(name for name in names if name.endswith("_request"))}
    return {name for name in names if not name.startswith("_")}


def spelled(name, function):
    """The signature without annotations. An estimator's many parameters are `**params`."""
    if inspect.isclass(function) and issubclass(function, ESTIMATORS):
        return f"{name}(**params)"
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return f"{name}{inspect.Signature(bare)}".replace("'", '"')


@pytest.mark.parametrize("name", sorted({name for title in SECTIONS for name in spans(title)}))
def test_the_page_agrees_with_the_code(name):
    owner, listed = resolve(name), entries(name)
    assert sorted(entry.partition("(")[0] for entry in listed) == sorted(public_names(owner))
    for entry in listed:
        if member := entry.rpartition("(")[0].partition("(")[0]:
            assert entry == spelled(member, getattr(owner, member))


def test_each_class_with_members_has_a_section():
    described = {name for title in SECTIONS for name in spans(title)}
    classes = (name for name in gpuboost.__all__ if inspect.isclass(getattr(gpuboost, name)))
    assert {name for name in classes if public_names(getattr(gpuboost, name))} <= described


def test_every_parameter_has_a_row():
    pages = (DOCS / "parameters.md").read_text() + (DOCS / "objectives.md").read_text()
    names = {name for estimator in ESTIMATORS for name in estimator().get_params()}
    assert {*names, *vars(Params())} <= set(spans(pages))


def test_the_stated_defaults_are_the_real_ones():
    rows = re.findall(
        r'^\| (`.*`) \| ([\d., ]+|`"\w+"`) \|', (DOCS / "parameters.md").read_text(), re.M
    )
    stated = {}
    for names, text in rows:
        values = np.broadcast_to(eval(text.strip("`")), len(spans(names))).tolist()
        stated |= dict(zip(spans(names), values, strict=True))
    real = {name: value for name, value in vars(Params()).items() if value is not None}
    del real["objective"], real["n_estimators"]
    assert {name: stated[name] for name in real} == real
