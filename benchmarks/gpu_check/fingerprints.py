"""The stage that trains each case on the CPU and on the GPU, and requires the same bits."""

import traceback
from collections.abc import Iterator
from typing import cast

import numpy as np

from benchmarks.case import Case, Maker
from benchmarks.cases import tree_params
from benchmarks.changes import with_missing, with_weights
from benchmarks.features import feature
from benchmarks.gpu_check.coverage import COVERING, NOISY
from benchmarks.gpu_check.fitting import fit, predict
from benchmarks.gpu_check.options import Options
from benchmarks.gpu_check.report import tail
from benchmarks.labels import binary_labels, real_labels
from benchmarks.losses import log_loss, rmse
from benchmarks.results import Row
from benchmarks.synthetic import generated, generated_frame

ROUNDS, FEATURE_ROUNDS = 10, 3
_MORE_FEATURES = [
    "subsample",
    "colsample-bylevel",
    "colsample-bynode",
    "unlimited-depth",
    "max-delta-step",
    "scale-pos-weight",
    "base-margin",
    "sparse-wide",
]


def _case(name: str, make: Maker, objective: str, max_depth: int, **params: float) -> Case:
    loss = rmse if objective.startswith("reg:") else log_loss
    return Case(name, make, tree_params(objective, max_depth, **params), ROUNDS, loss)


# Without a number of rounds, trials choose them and encode the categories. The rate keeps it short.
DEFAULTS = Case(
    "defaults",
    generated_frame(10_000, 6, (200, 1000)),
    {"objective": "binary:logistic", "learning_rate": 0.3},
    cast(int, None),
    log_loss,
)
CASES = [
    _case("tall", generated(2_000_000, 28), "binary:logistic", 8),
    _case("wide", generated(70_000, 300), "binary:logistic", 8),
    _case("deep", generated(200_000, 12, real_labels), "reg:squarederror", 14),
    _case("one feature", generated(100_000, 1, real_labels), "reg:squarederror", 6),
    _case("missing", generated(200_000, 33, binary_labels, with_missing), "binary:logistic", 6),
    _case("weights", generated(200_000, 7, binary_labels, with_weights), "binary:logistic", 6),
    _case("two limbs", generated(200_000, 28), "binary:logistic", 6, gradient_limbs=2),
    _case("penalties", generated(100_000, 20), "binary:logistic", 6, reg_alpha=2.0, gamma=1.0),
    *(case._replace(rounds=FEATURE_ROUNDS) for case in [*COVERING, *NOISY]),
    *(feature(name)._replace(rounds=FEATURE_ROUNDS) for name in _MORE_FEATURES),
    DEFAULTS,
]


def run(options: Options) -> Iterator[Row]:
    for case in CASES:
        try:
            yield {"case": case.name} | _compare(case, options.scale)
        except Exception:
            yield {"case": case.name, "error": tail(traceback.format_exc())}


def _compare(case: Case, scale: float) -> Row:
    split = case.make(0, scale)
    on_gpu, on_cpu = (fit(case, split, device, evaluate=True) for device in ("cuda", "cpu"))
    # One model predicts on both, so that a fault in training is not blamed on prediction too.
    by_gpu, by_cpu = (predict(on_cpu, split.test, device) for device in ("cuda", "cpu"))
    same = {
        "fingerprints": on_gpu.fingerprint == on_cpu.fingerprint,
        "evaluation scores": on_gpu.evals_result == on_cpu.evals_result,
        "predictions": np.array_equal(by_gpu, by_cpu),
    }
    row: Row = {
        "rows": split.train.X.shape[0],
        "cpu": on_cpu.fingerprint,
        "cuda": on_gpu.fingerprint,
        "loss": case.loss(split.test, by_gpu),
    }
    if differing := [name for name, is_same in same.items() if not is_same]:
        row["error"] = f"these differ: {', '.join(differing)}"
    return row
