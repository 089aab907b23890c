"""A damaged file is refused, or else predicts without a crash or a hang."""

import base64
import json
import pickle
import random
import re

import numpy as np
import pytest

from gpuboost import ModelFileError, formats, load_model
from gpuboost.formats import files, native
from gpuboost.model.levels import LEAF, MISSING_LEFT
from tests.formats import models

ODD_VALUES = [None, True, -1, 0, 1, 2, 33, 2**31, 10**30, 0.5, 1e308, "", "x", "<U999999999"]
ODD_VALUES += [[], {}, [[]], [0, 0], {"$float": "nan"}, {"$pairs": 1}, {"$decimal": "sNaN"}]


def saved(kind="classifier"):
    return (models.FIXTURES / f"v1-{kind}.json").read_bytes()


def opened(kind="classifier"):
    document = json.loads(saved(kind))
    for name, text in document["trees"].items():
        document["trees"][name] = np.frombuffer(base64.b64decode(text), native.DTYPES[name]).copy()
    return document


def sealed(document):
    """The file, with a checksum that matches."""
    trees = {name: base64.b64encode(array).decode() for name, array in document["trees"].items()}
    checksum = native.checksum(document, document["trees"].values())
    return json.dumps(document | {"trees": trees, "checksum": checksum}).encode()


def test_a_file_cut_short_is_damaged():
    content = saved().rstrip()
    for length in [*range(0, len(content), 97), len(content) - 1]:
        with pytest.raises(ModelFileError, match="damaged"):
            load_model(content[:length])


def test_any_altered_digit_is_noticed():
    content = saved("booster")
    for digit in re.finditer(rb"\d", content):
        altered = bytearray(content)
        altered[digit.start()] = ord("0") + (int(digit[0]) + 5) % 10
        if json.dumps(_parsed(altered)) != json.dumps(_parsed(content)):
            with pytest.raises(ModelFileError, match=r"damaged|format version 6"):
                load_model(altered)


def _parsed(content):
    """The last digit of a float can change without changing the float."""
    try:
        return json.loads(content)
    except ValueError:
        return None


def test_a_newer_format_names_both_versions(tmp_path):
    (tmp_path / "new.json").write_text('{"format": "gpuboost", "version": 7}')
    with pytest.raises(ModelFileError, match=r"new\.json: .* version 7, .* up to version 1"):
        load_model(tmp_path / "new.json")


@pytest.mark.parametrize(
    ("name", "index", "value", "fault"),
    [
        ("kinds", 0, LEAF, "number of splits"),
        ("kinds", 0, 3, "no known kind"),
        ("sizes", 0, 2**31 - 1, "number of nodes"),
        ("sizes", 0, 0, "no nodes"),
        ("features", 0, 4, "feature is not among the 4"),
        ("features", 0, -1, "feature is not among the 4"),
        ("features", slice(None), 1, "sets do not match"),
        ("set_starts", 0, 2**31 - 1, "set is out of range"),
        ("set_starts", 0, -1, "set is out of range"),
        ("thresholds", 0, np.nan, "threshold is NaN"),
        ("values", -1, np.inf, "value is not finite"),
        ("covers", 0, -1, "cover is negative"),
        ("covers", 0, np.nan, "cover is negative or not finite"),
        ("base_margin", 0, np.nan, "base margin"),
    ],
)
def test_broken_trees_are_damaged(name, index, value, fault):
    document = opened()
    document["trees"][name][index] = value
    with pytest.raises(ModelFileError, match=f"damaged: .*{fault}"):
        load_model(sealed(document))


def test_cycles_and_children_out_of_range_are_damaged():
    document = opened()
    trees = document["trees"]
    trees["kinds"][[0, trees["sizes"][0] - 1]] = LEAF, MISSING_LEFT
    with pytest.raises(ModelFileError, match="damaged: a node is its own ancestor"):
        load_model(sealed(document))
    trees["sizes"][:2] += [-1, 1]
    with pytest.raises(ModelFileError, match="damaged: a tree has too many or too few children"):
        load_model(sealed(document))


def _places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value[:3]):
        yield value, key
        if isinstance(item, dict | list):
            yield from _places(item)


def mutate(document, rng):
    """Replace or remove one value, anywhere in a document."""
    parent, key = rng.choice(list(_places(document)))
    if rng.random() < 0.15:
        del parent[key]
    else:
        parent[key] = json.loads(json.dumps(rng.choice(ODD_VALUES)))


def _mutate_trees(trees, rng):
    array = trees[name := rng.choice([name for name in trees if len(trees[name])])]
    index, other = rng.randrange(len(array)), rng.randrange(len(array))
    match rng.randrange(3):
        case 0:
            array.view(np.uint8)[rng.randrange(array.nbytes)] ^= 1 << rng.randrange(8)
        case 1:
            array[[index, other]] = array[[other, index]]
        case 2:
            trees[name] = np.delete(array, index)


@pytest.mark.parametrize("kind", models.KINDS)
def test_a_mutated_file_is_refused_or_predicts(kind):
    rng, X, n_predicted = random.Random(kind), models.table(30)[0], 0
    for _ in range(300):
        document = opened(kind)
        if rng.random() < 0.5:
            _mutate_trees(document["trees"], rng)
        else:
            mutate({key: document[key] for key in ("model", "extra")}, rng)
        try:
            model = load_model(sealed(document))
        except ModelFileError:
            continue
        booster = getattr(model, "booster_", model)
        try:
            booster.read(X, None)
        except (ValueError, TypeError):  # the file now describes another table
            continue
        assert len(booster.predict(X)) == len(X)
        assert len(booster.shap_values(X[:2])) == 2
        n_predicted += 1
    assert 30 < n_predicted < 270


def test_a_small_file_cannot_ask_for_much_memory():
    for section, key, value in [
        ("schema", "n_features", 2**31),
        ("objective", "outputs", 2**31),
        ("classes", "dtype", "<U400000000"),
        ("params", "num_class", 65535),
    ]:
        document = opened()
        assert key in document["model"][section]
        document["model"][section][key] = value
        with pytest.raises(ModelFileError, match="damaged"):
            load_model(sealed(document))
    with pytest.raises(ModelFileError, match="damaged"):
        load_model(b'{"a":' * 100_000)
    with pytest.raises(ModelFileError, match="nested over 32 deep"):
        load_model(sealed(opened() | {"extra": json.loads('{"a":' * 40 + "1" + "}" * 40)}))


def test_a_huge_file_is_refused_unread_and_unwritten(tmp_path, monkeypatch):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 1)  # sparse, so it takes no room
    with pytest.raises(ModelFileError, match="17,179,869,185 bytes, but the limit is"):
        load_model(tmp_path / "huge")
    booster = formats.loads(saved())
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1000)
    with pytest.raises(ModelFileError, match="the limit is 1,000"):
        booster.save_model(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("content", "message"),
    [(pickle.dumps(1), "is a pickle"), (b"a,b\n1,2\n", "not a model"), (b"{}", "holds no model")],
)
def test_other_files_are_told_apart(content, message):
    with pytest.raises(ModelFileError, match=message):
        load_model(content)
