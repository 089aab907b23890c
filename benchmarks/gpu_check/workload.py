"""Small fits that reach every kernel, for compute-sanitizer to watch."""

import importlib
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.case import Case
from benchmarks.cases import tree_params
from benchmarks.changes import with_missing, with_weights
from benchmarks.features import N_ROWS
from benchmarks.gpu_check.coverage import COVERING, NOISY
from benchmarks.gpu_check.fitting import fit, predict
from benchmarks.labels import binary_labels, class_labels
from benchmarks.losses import log_loss
from benchmarks.synthetic import generated
from gpuboost import Dataset, train
from gpuboost.backends.cuda.gpu import Gpu
from gpuboost.data.cuts import SAMPLE_ROWS

COVERING_ROWS, COVERING_DEPTH = 600, 2  # several blocks of rows, and features too rich for bytes

# With 5,000 rows a root's histogram is pooled and kept for subtraction, and deeper ones are not.
CASES = [
    Case(
        "one limb, two groups",
        generated(5000, 33, binary_labels, with_missing),
        tree_params("binary:logistic", 4, gradient_limbs=1),
        2,
        log_loss,
    ),
    Case(
        "two limbs, three classes, a narrow group",
        generated(5000, 3, class_labels(3), with_weights),
        tree_params("multi:softprob", 4, num_class=3, gradient_limbs=2),
        2,
        log_loss,
    ),
]


def main() -> None:
    """Every buffer gets an allocation of its own, since bounds are checked by allocation."""
    commit = Gpu.commit
    with mock.patch.object(Gpu, "commit", lambda gpu, packed=False: commit(gpu)):
        _run_all()


def _run_all() -> None:
    for case in CASES:
        _run(case, 1.0)
    for case in [*COVERING, *NOISY]:
        params = {**case.params, "max_depth": COVERING_DEPTH}
        _run(case._replace(params=params, rounds=1), COVERING_ROWS / N_ROWS)
    serve(integers_on_the_gpu(0), COVERING_ROWS)


def _run(case: Case, scale: float) -> None:
    split = case.make(0, scale)
    predictions = predict(fit(case, split, "cuda", evaluate=True), split.test, "cuda")
    print(f"{case.name}: test loss {case.loss(split.test, predictions):.4f}")


def integers_on_the_gpu(n_rows: int) -> Any:
    """Few values in more rows than are sampled, so that they are converted and searched whole."""
    host = np.random.default_rng(0).integers(0, 9, (max(n_rows, SAMPLE_ROWS + 1), 2))
    return importlib.import_module("cupy").asarray(host)


def serve(X: Any, n_rows: int) -> None:
    """Fit a round to an array on the GPU, and ask for every kind of result on its first rows."""
    task = {"objective": "reg:quantileerror", "quantile_alpha": [0.4, 0.6], "max_depth": 2}
    booster = train({**task, "n_estimators": 1, "device": "cuda"}, Dataset(X, X[:, 0]))
    booster.predict(X[:n_rows])
    booster.predict_leaves(X[:n_rows])
    booster.shap_values(X[:n_rows])
    booster.shap_interaction_values(X[:n_rows])


if __name__ == "__main__":
    main()
