"""Every library at its default settings: test loss and fit time on a folder of real data sets.

The loss is the mean over three splits, or one for a table of a million cells. Ranking has twenty,
by query, and its loss is 1 - NDCG@10. The time is that of the first split. Where the folder's
peer_losses.json has a set, the peers' losses come from there, and they train only for their time.
"""

import argparse
import importlib
import json
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.arguments import add_shared_options
from benchmarks.case import Case, Split
from benchmarks.provenance import describe
from benchmarks.real_data import real_cases
from benchmarks.results import Row, save, table_line

OURS, PEERS = "gpuboost", ("xgboost", "lightgbm", "catboost")
RANKING_SPLITS = 20

# Each library's prefix of its estimators, its settings, and those for counts.
_ESTIMATORS: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    OURS: ("GPUBoost", {"progress": False}, {"objective": "count:poisson"}),
    "xgboost": ("XGB", {"enable_categorical": True}, {"objective": "count:poisson"}),
    "lightgbm": ("LGBM", {"verbose": -1}, {"objective": "poisson"}),
    "catboost": (
        "CatBoost",
        {"verbose": 0, "allow_writing_files": False},
        {"loss_function": "Poisson"},
    ),
}
_KINDS = {"binary": "Classifier", "multi": "Classifier", "rank": "Ranker"}


def _fit(library: str, case: Case, split: Split) -> tuple[float, float]:
    """The test loss, and the seconds."""
    (X, y, extras), new_X = split.train, split.test.X
    prefix, settings, for_counts = _ESTIMATORS[library]
    task = case.params["objective"].partition(":")[0]
    kind, extras = _KINDS.get(task, "Regressor"), dict(extras)
    if library == "catboost" and hasattr(X, "dtypes"):  # it takes no missing category
        extras["cat_features"] = names = list(X.select_dtypes("category"))
        X, new_X = (
            frame.astype(dict.fromkeys(names, object)).fillna(dict.fromkeys(names, "missing"))
            for frame in (X, new_X)
        )
    if library == "lightgbm" and kind == "Ranker":
        extras = {"group": np.unique(extras["qid"], return_counts=True)[1]}
    make = getattr(importlib.import_module(library), prefix + kind)
    model = make(**settings | (for_counts if task == "count" else {}))
    start = time.perf_counter()
    model.fit(X, y, **extras)
    seconds = time.perf_counter() - start
    predictions = model.predict_proba(new_X) if kind == "Classifier" else model.predict(new_X)
    return case.loss(split.test, np.asarray(predictions, np.float64)), seconds


def measure(case: Case, peers: Sequence[str], known: dict[str, float], scale: float) -> Row:
    first = case.make(0, scale)
    is_ranking = case.params["objective"].startswith("rank")
    n_splits = RANKING_SPLITS if is_ranking else 1 if first.train.X.size >= 750_000 else 3
    splits = [first, *(case.make(seed, scale) for seed in range(1, n_splits))]
    _fit(OURS, case, case.make(0, scale / 20))  # compiles
    losses, seconds = dict(known), {}
    for library in (OURS, *(peer for peer in peers if not is_ranking or peer != "catboost")):
        results = [
            _fit(library, case, split) for split in splits[: 1 if library in known else None]
        ]
        losses.setdefault(library, statistics.fmean(loss for loss, _ in results))
        seconds[library] = results[0][1]
    best = min(loss for library, loss in losses.items() if library != OURS)
    ratio = losses[OURS] / best
    return {
        "case": case.name,
        "ranks": is_ranking,
        "losses": losses,
        "ratio": ratio,
        "seconds": seconds,
    }


def markdown(rows: Sequence[Row]) -> str:
    def line(*cells: object) -> str:
        return table_line(cells)

    def figure(values: dict[str, float], library: str, form: str) -> str:
        return format(values[library], form) if library in values else ""

    timed = (OURS, "catboost")
    lines = [line("Set", OURS, *PEERS, "To the best", *(f"{name}, s" for name in timed))]
    lines.append(line("---", *["---:"] * 7))
    for row in rows:
        losses = (figure(row["losses"], name, ".5g") for name in (OURS, *PEERS))
        times = (figure(row["seconds"], name, ".1f") for name in timed)
        lines.append(line(row["case"], *losses, f"{row['ratio']:.3f}", *times))
    if counted := [row for row in rows if not row["ranks"]]:
        mean = statistics.geometric_mean(row["ratio"] for row in counted)
        sums = (sum(row["seconds"].get(name, 0) for row in counted) for name in timed)
        title = "Geometric mean and sums, without ranking"
        lines.append(line(title, *[""] * 4, f"{mean:.3f}", *(f"{total:.1f}" for total in sums)))
    return "\n".join(lines)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.defaults", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder as for `python -m benchmarks --data`")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS, help="(default: all)")
    parser.add_argument("--output", type=Path, metavar="FILE.json", help="save every figure")
    add_shared_options(parser)
    arguments = parser.parse_args(argv)
    path = arguments.data / "peer_losses.json"
    known = json.loads(path.read_bytes()) if path.exists() and arguments.scale == 1 else {}

    rows = []
    for case in real_cases(arguments.data):
        rows.append(measure(case, arguments.peers, known.get(case.name, {}), arguments.scale))
        print(rows[-1], file=sys.stderr)
        if arguments.output:
            save(arguments.output, describe("cpu", arguments.commit) | {"rows": rows})
    print(markdown(rows))


if __name__ == "__main__":
    main()
