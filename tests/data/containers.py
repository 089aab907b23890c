"""Seeded tables of mixed columns, and every container that can hold one."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

START = datetime.datetime(2024, 3, 30, 12)  # clocks change in Berlin on the next day


def make_columns(seed, n_rows=120):
    """Lists of Python values with None for a null, and labels that depend on all of them."""
    random = np.random.default_rng(seed)
    makers = {
        "float": lambda i: i / 8 - 1,
        "int": lambda i: i * 1000 - 3000,
        "large": lambda i: 2**60 + i,
        "bool": lambda i: i % 2 == 0,
        "string": lambda i: ["é", "", "a b", "Z", "10", "9", "x\ny"][i],
        "category": lambda i: f"c{i}",
        "decimal": lambda i: Decimal(i) / 10,
        "datetime": lambda i: START + datetime.timedelta(hours=5 * i, milliseconds=i),
        "date": lambda i: datetime.date(1968 + i, 1, 1),
        "duration": lambda i: datetime.timedelta(seconds=i - 3),
        "time": lambda i: datetime.time(3 * i, 0, 0, 1000 * i),
        "null": lambda i: None,
    }
    columns, y = {}, np.zeros(n_rows)
    for name in random.permutation(list(makers)).tolist():
        levels = random.integers(-1 if random.random() < 0.6 else 0, 7, n_rows)
        columns[name] = [None if i < 0 else makers[name](i) for i in levels.tolist()]
        y += random.normal(size=8)[levels]
    return columns, y


def as_rows(columns):
    return [list(row) for row in zip(*columns.values(), strict=True)]


def as_objects(columns):
    return np.array(as_rows(columns), object)


def as_records(columns):
    types = {"float": ">f2", "int": "g", "datetime": "M8[ms]", "date": "M8[Y]", "duration": "m8[s]"}
    dtype = [(name, types.get(name, object)) for name in columns]
    return np.array(list(map(tuple, as_rows(columns))), dtype)[::-1].copy()[::-1]


def as_pandas_objects(columns):
    return pd.DataFrame(columns, dtype=object)


def as_pandas(columns):
    types = {"float": "float32", "int": "Int16", "large": "UInt64", "bool": "boolean"}
    types |= {"string": "string", "category": "category", "duration": "timedelta64[ms]"}
    types |= {"datetime": "datetime64[ns]", "date": "datetime64[s]", "null": float}
    frame = pd.DataFrame({k: pd.Series(v, dtype=types.get(k, object)) for k, v in columns.items()})
    return frame.assign(
        datetime=frame["datetime"].dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin"),
        date=frame["date"].dt.to_period("Y"),
        category=frame["category"].cat.set_categories([f"c{i}" for i in range(9, -1, -1)]),
        float=frame["float"].astype(pd.SparseDtype("float32")),
    )


def as_arrow(columns):
    arrow = pytest.importorskip("pyarrow")
    arrays = {name: arrow.array(values) for name, values in columns.items()}
    arrays["datetime"] = arrays["datetime"].cast(arrow.timestamp("ms", "Asia/Tokyo"))
    halves = arrays["category"][:7], arrays["category"][7:]
    arrays["category"] = arrow.chunked_array([half.dictionary_encode() for half in halves])
    return arrow.table(arrays)


def as_record_batch(columns):
    return pytest.importorskip("pyarrow").RecordBatch.from_pydict(columns)


def as_arrow_pandas(columns):
    return as_arrow(columns).to_pandas(types_mapper=pd.ArrowDtype)


def as_polars(columns):
    polars = pytest.importorskip("polars")
    return polars.DataFrame(columns, schema_overrides={"category": polars.Categorical})


def as_other_polars(columns):
    polars = pytest.importorskip("polars")
    types = {"category": polars.Enum([f"c{i}" for i in range(9, -1, -1)]), "large": polars.Int128}
    types |= {"datetime": polars.Datetime("ns"), "null": polars.String}
    zoned = polars.col("datetime").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    return polars.DataFrame(columns).cast(types).with_columns(zoned)


CONTAINERS = [as_objects, as_records, as_pandas_objects, as_pandas, as_arrow, as_record_batch]
CONTAINERS += [as_arrow_pandas, as_polars, as_other_polars]
