"""What is known about each row besides its features: labels, weights, queries and time bounds."""

import dataclasses
from typing import Any

import numpy as np

from gpuboost.arrays import Array, starts_of
from gpuboost.data.columns import as_array, as_floats
from gpuboost.data.values import is_missing

MAX_WEIGHT = 1e100


@dataclasses.dataclass(frozen=True, eq=False)
class Labels:
    label: Array  # float64 [row] or [row, output]; the lower bound if only bounds were given
    weight: Array | None = None  # float64 [row] or [query]
    qid: Array | None = None  # int64 [row], numbered from 0 in the order of the sorted ids
    lower_bound: Array | None = None  # float64 [row]
    upper_bound: Array | None = None
    lifts_weights: bool = True  # see lift_weights; XGBoost takes weights as they are
    is_part: bool = False  # other processes hold more rows, so these need not have any weight

    def __len__(self) -> int:
        return len(self.label)

    @property
    def n_columns(self) -> int:
        return 1 if self.label.ndim == 1 else int(self.label.shape[1])

    @property
    def row_weight(self) -> Array | None:
        """The weight of each row, even if the weights were given by query."""
        if self.weight is None or len(self.weight) == len(self):
            return self.weight
        return np.asarray(self.weight[self.qid])

    @property
    def query_starts(self) -> Array:
        """The first row of each query. Unlike its number, that needs no other process's ids."""
        assert self.qid is not None
        return np.unique(self.qid, return_index=True)[1]

    def take(self, rows: Any) -> "Labels":
        """The labels of some rows, with a weight for each row."""
        label = self.label[rows]
        weight, qid, lower, upper = (
            None if values is None else values[rows]
            for values in (self.row_weight, self.qid, self.lower_bound, self.upper_bound)
        )
        bounds = {"label_lower_bound": lower, "label_upper_bound": upper}
        part = read_labels(len(label), label, weight, qid=qid, is_part=self.is_part, **bounds)
        return dataclasses.replace(part, lifts_weights=self.lifts_weights)


def read_labels(
    n_rows: int,
    label: Any,
    weight: Any = None,
    *,
    qid: Any = None,
    group: Any = None,
    label_lower_bound: Any = None,
    label_upper_bound: Any = None,
    is_part: bool = False,
) -> Labels:
    """Check what a user gave for `n_rows` rows. `group` has the sizes of consecutive queries."""
    lower, upper = _read_bounds(label_lower_bound, label_upper_bound, n_rows)
    codes = _read_queries(qid, group, n_rows)
    labels = Labels(
        lower if label is None and lower is not None else _read_label(label, n_rows),
        None if weight is None else _read_weights(weight, n_rows, codes),
        codes,
        lower,
        upper,
        is_part=is_part,
    )
    if labels.weight is not None and not is_part:
        check_any_weight(bool(labels.weight.any()), n_rows)
    return labels


def check_any_weight(has_weight: bool, n_rows: int) -> None:
    if not has_weight:
        raise ValueError(f"sample_weight is zero in all {n_rows:,} rows")


def join_labels(parts: list[Labels]) -> Labels:
    """The labels of all parts, which share no query."""

    def joined(name: str) -> Any:
        arrays = [getattr(part, name) for part in parts]
        return None if arrays[0] is None else np.concatenate(arrays)

    if (qid := joined("qid")) is not None:
        counts = [len(part.query_starts) for part in parts]
        qid += np.repeat(starts_of(counts)[:-1], list(map(len, parts)))
    bounds = joined("lower_bound"), joined("upper_bound")
    return Labels(joined("label"), joined("row_weight"), qid, *bounds, parts[0].lifts_weights)


def as_column(values: Array, name: str) -> Array:
    """Return one value for each row, from a shape of (rows,) or (rows, 1)."""
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must have one value for each row, but has shape {values.shape}")
    return values.reshape(-1)


class RowsError(ValueError):
    """Some rows are wrong. A cluster adds up the errors of one `kind`.

    `template` is the message, with fields for the other arguments.
    """

    def __init__(self, kind: str, template: str, count: int, n_rows: int, first: int) -> None:
        super().__init__(template.format(count=count, n_rows=n_rows, first=first))
        self.kind, self.template = kind, template
        self.count, self.n_rows, self.first = count, n_rows, first

    def __reduce__(self) -> tuple[Any, ...]:
        return RowsError, (self.kind, self.template, self.count, self.n_rows, self.first)


def refuse_rows(wrong: Array, what: str) -> None:
    """Raise if any row is marked, giving their count and the first."""
    wrong = np.asarray(wrong.any(axis=1) if wrong.ndim == 2 else wrong)
    if wrong.any():
        template = what.replace("{", "{{").replace("}", "}}")
        template += " in {count:,} of {n_rows:,} rows; the first is row {first}"
        raise RowsError(what, template, int(wrong.sum()), len(wrong), int(np.argmax(wrong)))


def _sized(values: Array, name: str, n_rows: int) -> Array:
    if len(values) != n_rows:
        raise ValueError(f"{name} has {len(values):,} rows, but X has {n_rows:,}")
    return values


def _read_floats(values: Any, name: str) -> Array:
    # Loops are compiled for writable arrays, although they never write to these.
    return np.require(as_floats(values, name), np.float64, ["C", "W"])


def _read_label(values: Any, n_rows: int) -> Array:
    if values is None:
        raise ValueError("training requires y to be passed, but the target y is None")
    label = _read_floats(values, "y")
    if label.ndim != 2 or label.shape[1] < 2:
        label = as_column(label, "y")
    refuse_rows(~np.isfinite(_sized(label, "y", n_rows)), "y is NaN or infinite")
    return label


def _read_weights(values: Any, n_rows: int, qid: Array | None) -> Array:
    weights = as_column(_read_floats(values, "sample_weight"), "sample_weight")
    if qid is None:
        _sized(weights, "sample_weight", n_rows)
    elif len(weights) not in (n_rows, qid.max(initial=-1) + 1):
        raise ValueError(
            f"sample_weight has {len(weights):,} values, but there are {qid.max() + 1:,} queries "
            f"and {n_rows:,} rows"
        )
    refuse_rows(~np.isfinite(weights), "sample_weight is NaN or infinite")
    refuse_rows(weights < 0, "sample_weight is negative")
    refuse_rows(weights > MAX_WEIGHT, f"sample_weight is above {MAX_WEIGHT:g}")
    return weights


def _read_bounds(lower: Any, upper: Any, n_rows: int) -> tuple[Array | None, Array | None]:
    if lower is None and upper is None:
        return None, None
    if lower is None or upper is None:
        raise ValueError("label_lower_bound and label_upper_bound must be given together")
    lower, upper = (
        _sized(as_column(_read_floats(values, name), name), name, n_rows)
        for name, values in (("label_lower_bound", lower), ("label_upper_bound", upper))
    )
    refuse_rows(~np.isfinite(lower) | (lower < 0), "label_lower_bound is negative, NaN or infinite")
    refuse_rows(~(upper > 0), "label_upper_bound is NaN or not above 0")
    refuse_rows(lower > upper, "label_lower_bound is above label_upper_bound")
    return lower, upper


def _read_queries(qid: Any, group: Any, n_rows: int) -> Array | None:
    if group is not None:
        if qid is not None:
            raise ValueError("qid and group both say which rows form a query; give only one")
        sizes = as_column(_read_floats(group, "group"), "group")
        if not ((sizes >= 1) & (sizes == np.floor(sizes))).all() or sizes.sum() != n_rows:
            raise ValueError(
                f"group must hold positive whole numbers that add up to the {n_rows:,} rows of X, "
                f"but it is {sizes} and adds up to {sizes.sum():g}"
            )
        return np.repeat(np.arange(len(sizes)), sizes.astype(np.int64))
    if qid is None:
        return None
    ids = _sized(as_column(as_array(qid), "qid"), "qid", n_rows)
    if ids.dtype.kind != "O":
        refuse_rows(ids != ids, "qid is missing")
        return np.unique(ids, return_inverse=True)[1].astype(np.int64)
    distinct = list(dict.fromkeys(ids))
    missing = {value for value in distinct if is_missing(value)}
    if missing:
        refuse_rows(np.array([value in missing for value in ids]), "qid is missing")
    try:
        distinct.sort()
    except TypeError:
        distinct.sort(key=repr)
    codes = {value: code for code, value in enumerate(distinct)}
    return np.fromiter(map(codes.__getitem__, ids), np.int64, n_rows)
