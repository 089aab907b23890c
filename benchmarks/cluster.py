"""One worker against two, and against `xgboost.dask` on the same cluster.

Run `python -m benchmarks.cluster`. Each time runs from partitions in the workers' memory to the
model on the client, so it includes binning.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import dask.array as da
import distributed
import numpy as np
import xgboost.dask

import gpuboost.dask
from benchmarks.case import Split, Table
from benchmarks.cases import tree_params
from benchmarks.losses import log_loss
from benchmarks.synthetic import generated
from gpuboost.dask.cluster import EVENTS

ROWS, FEATURES, PARTITIONS = 4_000_000, 28, 8
PARAMS = tree_params("binary:logistic", max_depth=8)
_WARM_ROWS = 200_000


class Result(NamedTuple):
    seconds: float
    loss: float
    fingerprint: str = ""


def spread(client: Any, table: Table) -> tuple[Any, Any]:
    """X and y in the workers' memory, each worker with consecutive partitions."""
    workers = sorted(client.nthreads())

    def scatter(values: Any) -> Any:
        blocks = []
        for index, part in enumerate(np.array_split(values, PARTITIONS)):
            future = client.scatter(part, [workers[index * len(workers) // PARTITIONS]], hash=False)
            blocks.append(da.from_delayed(future, part.shape, part.dtype))
        return da.concatenate(blocks).persist()

    pair = scatter(table.X), scatter(table.y)
    distributed.wait(pair)
    return pair


def fit_gpuboost(client: Any, X: Any, y: Any, rounds: int) -> Any:
    return gpuboost.dask.train(PARAMS | {"device": "cpu"}, gpuboost.dask.DaskDataset(X, y), rounds)


def fit_xgboost(client: Any, X: Any, y: Any, rounds: int) -> Any:
    data = xgboost.dask.DaskQuantileDMatrix(client, X, y, max_bin=PARAMS["max_bin"])
    return xgboost.dask.train(client, PARAMS | {"tree_method": "hist"}, data, rounds)["booster"]


def measure(client: Any, fit: Callable[..., Any], split: Split, rounds: int, runs: int) -> Result:
    """The best of some runs, after a short one that loads the compiled code."""
    fit(client, *spread(client, Table(split.train.X[:_WARM_ROWS], split.train.y[:_WARM_ROWS])), 2)
    (X, y), times = spread(client, split.train), []
    for _ in range(runs):
        started = time.perf_counter()
        model = fit(client, X, y, rounds)
        times.append(time.perf_counter() - started)
    predictions = getattr(model, "inplace_predict", model.predict)(split.test.X)
    return Result(min(times), log_loss(split.test, predictions), getattr(model, "fingerprint", ""))


def report(name: str, result: Result) -> None:
    line = (
        f"{name:24}{result.seconds:8.2f} s   log loss {result.loss:.5f}   {result.fingerprint[:16]}"
    )
    print(line, flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on the rows")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--runs", type=int, default=1)
    options = parser.parse_args(arguments)
    split = generated(ROWS, FEATURES)(0, options.scale)
    print(f"{len(split.train.y):,} x {FEATURES}, {options.rounds} rounds, one thread a worker")

    local: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    job = split, options.rounds, options.runs
    with distributed.Client(n_workers=1, threads_per_worker=1, **local) as client:
        report("gpuboost, 1 worker", one := measure(client, fit_gpuboost, *job))
        client.cluster.scale(2)
        client.wait_for_workers(2)
        report("gpuboost, 2 workers", two := measure(client, fit_gpuboost, *job))
        report("xgboost.dask, 2 workers", peer := measure(client, fit_xgboost, *job))
        traffic = client.get_events(EVENTS)[-1][1]
    print(f"two workers against one:  {one.seconds / two.seconds:.2f}x")
    print(f"against xgboost.dask:     {peer.seconds / two.seconds:.2f}x")
    print(
        f"a worker sends {traffic['sum_bytes'] / options.rounds:,.0f} bytes a tree in "
        f"{traffic['sums'] / options.rounds:.1f} exchanges, and {traffic['gather_bytes']:,} first"
    )
    if one.fingerprint != two.fingerprint:
        raise SystemExit("one worker and two trained different models")


if __name__ == "__main__":
    main()
