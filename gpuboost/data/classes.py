"""Class labels of any type, and their numbers."""

import warnings
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.data.columns import as_array
from gpuboost.data.labels import as_column, refuse_rows
from gpuboost.data.values import is_missing

_SMALL_RANGE = 1 << 16


def read_classes(y: Any) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's number among them."""
    labels = _read_labels(y)
    if labels.dtype.kind in "biuf" and len(labels):
        if labels.dtype.kind == "f":
            fractional = labels != np.floor(labels)
            refuse_rows(fractional, "y is continuous, as for GPUBoostRegressor: it is fractional")
        if 0 <= labels.min() <= float(labels.max()) < _SMALL_RANGE:  # counting beats sorting
            values = labels.astype(np.intp, copy=False)
            present = np.bincount(values) > 0
            classes = np.flatnonzero(present).astype(labels.dtype)
            return classes, labels if present.all() else (np.cumsum(present) - 1)[values]
    try:
        classes, numbers = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"y mixes labels of different types: {error}") from error
    return classes, numbers


def number_labels(y: Any, classes: Array) -> Array:
    """Return each row's number among `classes`, the classes of the training rows."""
    found, numbers = read_classes(y)
    known = {label: number for number, label in enumerate(classes.tolist())}
    if unseen := [label for label in found.tolist() if label not in known]:
        raise ValueError(f"y has labels that the training rows lack: {unseen[:10]}")
    renumbered = np.array([known[label] for label in found.tolist()], np.intp)
    return renumbered[numbers.astype(np.intp)]


def _read_labels(y: Any) -> Array:
    if y is None:
        raise ValueError("training requires y to be passed, but the target y is None")
    labels = np.asarray(as_array(y))
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold class labels")
    if labels.shape[1:] == (1,):
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected; use y.ravel()"
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    if labels.dtype.kind in "USf" and isinstance(y, list | tuple):
        labels = np.asarray(y, object)  # NumPy would turn NaN into "nan", or round large integers
    labels = as_column(labels, "y")
    if np.ma.is_masked(y):
        refuse_rows(np.ma.getmaskarray(y).reshape(-1), "y is missing")
    if labels.dtype.kind == "O":
        missing = [is_missing(label) for label in labels]
        refuse_rows(np.array(missing, np.bool_), "y is NaN or missing")
        if not any(isinstance(label, str | bytes) for label in labels):
            typed = np.array(labels.tolist())
            labels = typed if typed.tolist() == labels.tolist() else labels  # unless it rounds
    if labels.dtype.kind in "mM":
        refuse_rows(np.isnat(labels), "y is missing")
    if labels.dtype.kind == "f":
        refuse_rows(~np.isfinite(labels), "y is NaN or infinite")
    return labels
