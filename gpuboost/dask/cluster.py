"""Run one fit on all workers, and see it to an end whatever happens to them."""

import contextlib
import dataclasses
import functools
import itertools
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from typing import Any

import distributed
from dask.sizeof import sizeof
from distributed import Client, Future
from distributed.core import clean_exception, error_message

from gpuboost.booster import Booster
from gpuboost.boosting import TrainingInterrupted
from gpuboost.dask.collective import Workers
from gpuboost.dask.links import WorkerLostError, find_links, open_links, stop_links, task_key
from gpuboost.dask.placement import Share, Table, open_share, place

EVENTS = "gpuboost"  # the topic under which each worker logs its traffic

_POLL_SECONDS = 0.25
_GRACE_SECONDS = 15  # for the first worker to write its checkpoint, after the fit has stopped
_PRIORITY = 1000  # a worker that starts late holds up all the others

# From one worker's parameters and tables to the model.
Fit = Callable[[dict[str, Any], list[Table]], Booster]


def fit_on_cluster(
    client: Client | None,
    fit: Fit,
    params: Mapping[str, Any],
    tables: list[Table],
    eval_names: list[str],
) -> Booster:
    """`tables` are the training set, and then the evaluation sets."""
    with _find_client(client) as client:
        if not (workers := sorted(client.nthreads())):
            raise RuntimeError("the Dask cluster has no workers; call client.wait_for_workers(n)")
        gather = functools.partial(_gather, client, workers)
        shares = place(client, dict(zip([None, *eval_names], tables, strict=True)), workers, gather)
        return _run(client, functools.partial(_work, fit, dict(params)), shares)


@contextlib.contextmanager
def _find_client(client: Client | None) -> Iterator[Client]:
    """A fit that is itself a task gives up its thread, which its own tasks may need."""
    if client is None and hasattr(distributed.worker.thread_state, "execution_state"):
        with distributed.worker_client() as own:
            yield own
        return
    try:
        client = client or Client.current()
    except ValueError as error:
        raise ValueError("gpuboost.dask needs a cluster: create a distributed.Client") from error
    if client.asynchronous:
        raise ValueError("gpuboost.dask needs a Client with asynchronous=False")
    yield client


def _check_workers(client: Client, workers: list[str]) -> None:
    if lost := set(workers) - set(client.nthreads()):
        raise WorkerLostError(min(lost))


def _completed(client: Client, workers: list[str], futures: list[Future[Any]]) -> Iterator[Any]:
    """Yield futures as they end. Dask alone would wait for ever for a task of a lost worker."""
    while futures:
        with contextlib.suppress(TimeoutError, CancelledError):
            distributed.wait(futures, _POLL_SECONDS, "FIRST_COMPLETED")
        done = [future for future in futures if future.done()]
        if not done or any(future.status != "finished" for future in done):
            _check_workers(client, workers)
        yield from done
        futures = list(set(futures) - set(done))


def _gather(client: Client, workers: list[str], futures: list[Future[Any]]) -> list[Any]:
    for future in _completed(client, workers, futures):
        if future.status != "finished":
            future.result()
    return list(client.gather(futures))


def _run(client: Client, work: Callable[..., None], shares: dict[str, list[Share]]) -> Booster:
    name, workers = f"gpuboost-{uuid.uuid4().hex}", list(shares)
    futures: list[Future[Any]] = []
    try:
        client.run(open_links, name, workers, workers=workers)
        for rank, (worker, own) in enumerate(shares.items()):
            where = {"workers": [worker], "key": task_key(name, rank), "priority": _PRIORITY}
            futures.append(client.submit(work, name, own, **where))
        ended = _completed(client, workers, futures)
        outcomes = {future.key: _outcome(client, workers, future) for future in ended}
        model: Booster = outcomes[futures[0].key]
        return model
    except BaseException as error:
        is_interrupt = isinstance(error, KeyboardInterrupt)
        reason = KeyboardInterrupt() if is_interrupt else RuntimeError("the fit failed elsewhere")
        # This call would wait long for a worker that has just died.
        threading.Thread(target=_stop, args=(client, name, workers, reason), daemon=True).start()
        so_far = _last_words(client, workers[0], futures[0]) if futures else None
        if is_interrupt and so_far:
            raise TrainingInterrupted(so_far) from None
        raise
    finally:
        for future in futures:
            future.release()


def _outcome(client: Client, workers: list[str], future: Future[Any]) -> Any:
    """A task's model, or else its error, raised with the worker's traceback."""
    for attempt in itertools.count():
        with contextlib.suppress(TimeoutError):
            outcome = future.result(2**attempt)
            break
        _check_workers(client, workers)  # it may have died since its task ended
    if isinstance(outcome, TrainingInterrupted):
        raise outcome
    if isinstance(outcome, dict):
        _, error, traceback = clean_exception(**outcome)
        assert error is not None
        raise error.with_traceback(traceback)
    return outcome


def _stop(client: Client, name: str, workers: list[str], reason: BaseException) -> None:
    with contextlib.suppress(Exception):  # the client may be closing; releasing stops them too
        alive = sorted(set(workers) & set(client.nthreads()))
        client.run(stop_links, name, reason, workers=alive, on_error="ignore")


def _last_words(client: Client, worker: str, future: Future[Any]) -> Booster | None:
    """Let the first worker write its checkpoint. After Ctrl-C it has the model so far."""
    with contextlib.suppress(Exception):  # the error that stopped the fit is the one to raise
        for _ in range(int(_GRACE_SECONDS / _POLL_SECONDS)):
            if worker not in client.nthreads():
                break
            with contextlib.suppress(TimeoutError):
                outcome = future.result(_POLL_SECONDS)
                model = getattr(outcome, "booster", outcome)
                return model if isinstance(model, Booster) else None
    return None


def _work(fit: Fit, params: dict[str, Any], name: str, shares: list[Share]) -> Any:
    """One worker's task. It returns its error, so that Dask neither logs nor retries it."""
    distributed.secede()  # or two fits could each hold a thread that the other waits for
    worker = distributed.get_worker()
    try:
        with contextlib.ExitStack() as cleanup:
            collective = Workers(find_links(name, worker), cleanup, _spare_bytes(worker, shares))
            own = _own_params(params, collective.rank, worker.state.nthreads)
            model = fit(own, [open_share(share, collective) for share in shares])
    except TrainingInterrupted as interrupt:
        return TrainingInterrupted(_as_given(interrupt.booster, params))
    except BaseException as error:
        return error_message(error)
    worker.log_event(EVENTS, {"fit": name, "rank": collective.rank, **collective.traffic})
    return None if collective.rank else _as_given(model, params)


def _spare_bytes(worker: Any, shares: list[Share]) -> int | None:
    """Dask can spill the worker's other data, but not the rows that it trains on."""
    if not (limit := worker.memory_manager.memory_limit):
        return None
    pieces = {id(piece): piece for share in shares for own in share.values() for piece in own}
    return max(int(limit - sum(map(sizeof, pieces.values()))), 0)


def _as_given(model: Booster, params: dict[str, Any]) -> Booster:
    return dataclasses.replace(model, params=model.params | {"n_jobs": params.get("n_jobs")})


def _own_params(params: dict[str, Any], rank: int, n_threads: int) -> dict[str, Any]:
    """The first worker alone shows progress and calls the callbacks."""
    own = params | {"n_jobs": n_threads if params.get("n_jobs") is None else params["n_jobs"]}
    if rank:
        own["progress"] = False
        if params.get("callbacks"):
            own["callbacks"] = [lambda info: None]  # so that it hears when to stop
    return own
