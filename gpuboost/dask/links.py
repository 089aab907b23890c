"""One fit's connections between workers. They are Dask's own comms, to the workers' own ports.

The comms live on a worker's event loop. The thread that trains reaches them through queues.
"""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from queue import SimpleQueue
from typing import Any

from distributed import Status, Worker
from distributed.comm import Comm, connect

_WATCH_SECONDS = 0.25

_open: dict[tuple[str, str], "Links"] = {}  # by fit and worker, since workers may share a process


class WorkerLostError(RuntimeError):
    """A worker left the cluster in the middle of a fit."""

    def __str__(self) -> str:
        return (
            f"the Dask worker {self.args[0]} was lost, so the fit has stopped. Its log says why; "
            "the usual cause is its memory limit. With checkpoint set, the same call resumes"
        )


def task_key(fit: str, rank: int) -> str:
    return f"{fit}-{rank}"


def open_links(fit: str, addresses: list[str], dask_worker: Worker) -> None:
    """Make a worker accept its peers. Call this on all workers before any begins."""
    _open[fit, dask_worker.address] = Links(fit, addresses, dask_worker)


def stop_links(fit: str, reason: BaseException, dask_worker: Worker) -> None:
    if links := _open.get((fit, dask_worker.address)):
        links.stop(reason)


def find_links(fit: str, worker: Worker) -> "Links":
    """A worker that has been restarted has none, and so cannot run its part a second time."""
    links = _open.get((fit, worker.address))
    if links is None or links.is_taken:
        raise WorkerLostError(worker.address)
    links.is_taken = True
    return links


class Links:
    """Messages between two ranks arrive in order. The links close when the rank's task is gone."""

    def __init__(self, fit: str, addresses: list[str], worker: Worker) -> None:
        self.rank, self.size = addresses.index(worker.address), len(addresses)
        self.is_taken = False
        self.on_stop: Callable[[], None] | None = None
        self._fit, self._addresses, self._worker = fit, addresses, worker
        self._loop = asyncio.get_running_loop()
        self._inboxes = [SimpleQueue[Any]() for _ in addresses]
        self._outboxes = [asyncio.Queue[Any]() for _ in addresses]
        self._reason: BaseException | None = None
        self._comms: list[Comm] = []
        self._tasks: list[asyncio.Task[None]] = []
        worker.handlers[fit] = self._accept
        self._start(self._watch())

    # For the thread that trains.

    def connect(self, peers: list[int]) -> None:
        """Of two peers, the higher rank calls the lower."""
        for peer in peers:
            if peer < self.rank:
                self._loop.call_soon_threadsafe(self._start, self._call(peer))

    def send(self, peer: int, message: Any) -> None:
        self._loop.call_soon_threadsafe(self._outboxes[peer].put_nowait, message)

    def receive(self, peer: int) -> Any:
        self.check()
        message = self._inboxes[peer].get()
        if isinstance(message, BaseException):
            self._inboxes[peer].put(message)
            raise self._reason or message
        return message

    def check(self) -> None:
        if self._reason is not None:
            raise self._reason

    # For the event loop.

    def stop(self, reason: BaseException) -> None:
        """Raise `reason` in the thread that trains, at its next exchange."""
        if self._reason is None:
            self._reason = reason
            for inbox in self._inboxes:
                inbox.put(reason)
            if self.on_stop:
                self._loop.run_in_executor(None, self.on_stop)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(self._loop.create_task(work))

    async def _call(self, peer: int) -> None:
        try:
            comm = await connect(self._addresses[peer], **self._worker.connection_args)
            await comm.write({"op": self._fit, "peer": self.rank, "reply": False})
        except OSError:
            self._inboxes[peer].put(WorkerLostError(self._addresses[peer]))
        else:
            await self._accept(comm, peer)

    async def _accept(self, comm: Comm, peer: int) -> Status:
        self._comms.append(comm)
        self._start(self._write(comm, peer))
        try:
            while True:
                self._inboxes[peer].put(await comm.read())
        except OSError:
            return Status.dont_reply
        finally:
            self._inboxes[peer].put(WorkerLostError(self._addresses[peer]))

    async def _write(self, comm: Comm, peer: int) -> None:
        try:
            with contextlib.suppress(OSError):
                while True:
                    await comm.write(await self._outboxes[peer].get())
        finally:
            comm.abort()  # the readers at both ends then report it

    def _is_wanted(self) -> bool:
        if not self.is_taken:
            return self._reason is None
        task = self._worker.state.tasks.get(task_key(self._fit, self.rank))
        return task is not None and task.state != "cancelled"

    async def _watch(self) -> None:
        """The scheduler also cancels the task if the client dies."""
        try:
            while self._is_wanted():
                await asyncio.sleep(_WATCH_SECONDS)
        finally:
            self.stop(RuntimeError("the fit was cancelled"))
            del self._worker.handlers[self._fit], _open[self._fit, self._worker.address]
            for comm in self._comms:
                comm.abort()
            for task in self._tasks[1:]:
                task.cancel()
