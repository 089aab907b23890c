"""One small table, and the ways to spell it."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd


def sales(n_rows=120):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "price": random.integers(-20_000, 900_000, n_rows) / 100,
            "city": random.choice(["Köln", "Paris, TX", "l'Aquila", "€ zone"], n_rows),
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(np.arange(n_rows) * 7 % 500, "D"),
            "share": random.integers(0, 100, n_rows) / 100,
            "member": random.random(n_rows) < 0.5,
        }
    )
    frame["y"] = (
        frame.price / 3000
        + (frame.city == "Köln")
        + frame.day.dt.day_of_year / 99
        + 3 * frame.share
    ).round(2) + frame.member
    frame.loc[5::17, "price"] = np.nan
    frame.loc[3::19, "city"] = None
    return frame


def text_of(frame, separator=",", missing="", quoting=csv.QUOTE_MINIMAL, **spellings):
    """`spellings` has a function for the cells of any column."""
    spellings = {"day": lambda day: f"{day:%Y-%m-%d}"} | spellings
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator="\n", quoting=quoting)
    writer.writerow(frame.columns)
    for row in frame.itertuples(index=False):
        cells = zip(frame.columns, row, strict=True)
        writer.writerow(missing if pd.isna(v) else spellings.get(c, str)(v) for c, v in cells)
    return file.getvalue()


def write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def write_column(cells, name="t.csv"):
    """A file of the column `x`, and a target that tells its rows apart."""
    write(name, text_of(pd.DataFrame({"x": cells, "y": np.arange(len(cells)) + 0.5})))


def predicted(result, column="prediction"):
    header, *rows = result.rows
    return [float(row[header.index(column)]) for row in rows]
