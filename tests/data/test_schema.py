import datetime
import json
from decimal import Decimal

import numpy as np
import pytest

from gpuboost.data.schema import Schema
from gpuboost.data.values import plain

GIVEN = [
    True,
    -3,
    2**70,
    0.1,
    1e300,
    -np.inf,
    Decimal("0.1000000000000000000010"),
    "",
    "é\ud800",
    b"\xff",
]
GIVEN += [datetime.date(1, 2, 3), datetime.time(4, 5), np.timedelta64(-7, "ns")]
SCHEMA = Schema(
    3, ("a", "b", "c"), {0: tuple(map(plain, GIVEN))}, True, False, {1: "dates"}, {2: 2**63}
)


def test_json_is_exact():
    again = Schema.from_json(json.loads(json.dumps(SCHEMA.to_json(), allow_nan=False)))
    assert again == SCHEMA
    assert again.identity() == SCHEMA.identity()
    assert list(map(type, again.categories[0])) == list(map(type, SCHEMA.categories[0]))


def test_the_identity_leaves_out_names_and_types_of_numbers():
    assert Schema(2, ("a", "b"), {1: (1.0, 2.5, "x")}).identity() == "[(1, [1, 2.5, 'x'])]"
    changes = [{}, {"origins": {2: 1}}, {"rounds_to_float32": False}, {"absent_is_missing": True}]
    assert len({SCHEMA._replace(**change).identity() for change in changes}) == 4


@pytest.mark.parametrize(
    "change",
    [
        {"more": 1},
        {"n_features": 0},
        {"n_features": 2**40, "names": None},
        {"names": ["a", "a", "b"]},
        {"names": "abc"},
        {"rounds_to_float32": 1},
        {"times": [[1, "years"]]},
        {"times": [[0, "dates"]]},
        {"times": [[3, "dates"]]},
        {"times": [[[], "dates"]]},
        {"origins": [[2, 5]]},
        {"origins": [[2, "9" * 400]]},
        {"categories": {"0": []}},
        {"categories": [[0, [1, 1.0]]]},
        {"categories": [[0, [None]]]},
        {"categories": [[0, [[1]]]]},
        {"categories": [[0, [{"float": "nan"}]]]},
        {"categories": [[0, [{"decimal": "sNaN"}]]]},
        {"categories": [[0, [{"eval": "1"}]]]},
        {"categories": [[0, list(range(4096))]]},
    ],
)
def test_a_malformed_schema_is_refused(change):
    with pytest.raises(ValueError, match="schema is malformed"):
        Schema.from_json(SCHEMA.to_json() | change)
