"""Streams that put work off for as long as CUDA allows, so that a missing wait gives stale data."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Self

from .errors import KernelError

Work = Callable[[], object]


class Queues:
    """The pending work of every stream, and each Python thread's current stream and device."""

    def __init__(self, log: list[str]) -> None:
        self.log = log
        self.lock = threading.RLock()
        self.current = _Current()
        self._pending: dict[int, deque[Work]] = {}
        self._handles = itertools.count(1)
        self._default_streams: dict[int, Stream] = {}
        self._running = False
        self._deferred: deque[Work] = deque()

    def create(self) -> int:
        with self.lock:
            handle = next(self._handles)
            self._pending[handle] = deque()
            return handle

    def current_stream(self) -> "Stream":
        """The stream of a launch, which must have been chosen."""
        streams = self.current.streams
        if not streams:
            raise KernelError("no stream is current, and the default stream is not offered")
        if self.current.devices[-1] not in streams:
            raise KernelError(f"the current stream belongs to device {min(streams)}")
        return streams[self.current.devices[-1]]

    def get_current_stream(self, device_id: int = -1) -> "Stream":
        device = self.current.devices[-1] if device_id < 0 else device_id
        return self.current.streams.get(device) or self.default_stream(device)

    def user_stream(self, device_id: int = -1) -> "Stream":
        """The stream in which a user's own arrays are made."""
        if self.current.streams:
            raise KernelError("CuPy's pool would keep this memory for a stream that is soon gone")
        return self.get_current_stream(device_id)

    def default_stream(self, device: int) -> "Stream":
        with self.lock:
            if device not in self._default_streams:
                stream = type("Stream", (Stream,), {"_queues": self})(non_blocking=True)
                stream._device = device
                self._default_streams[device] = stream
            return self._default_streams[device]

    def catch_up(self, mark: "_Mark") -> None:
        """From within one stream's work, run another's until it has reached `mark`."""
        queue = self._pending[mark.stream]
        while queue and mark.reached_at is None:
            queue.popleft()()

    def submit(self, stream: int, work: Work, label: str | None = None) -> None:
        with self.lock:
            if stream not in self._pending:
                raise KernelError(f"{stream!r} is not the ptr of a stream")
            self._pending[stream].append(work)
            if label:
                self.log.append(label)

    def synchronise(self, stream: int, done: Callable[[], bool] = lambda: False) -> None:
        """Run the stream's work until there is none or `done` holds."""
        with self.lock:
            self.log.append("sync")
            if not self._running:  # a finaliser must not overtake the work it interrupted
                self._run(self._pending[stream], done)

    def when_idle(self, action: Work) -> None:
        """Run the work of every stream, and then `action`."""
        with self.lock:
            if self._running:
                # A finaliser has interrupted a piece of work, which the rest must not overtake.
                self._deferred.append(action)
                return
            try:
                for queue in list(self._pending.values()):
                    self._run(queue, lambda: False)
            finally:
                action()

    def _run(self, queue: deque[Work], done: Callable[[], bool]) -> None:
        self._running = True
        try:
            while queue and not done():
                queue.popleft()()
        except KernelError:
            queue.clear()  # later work would only fail on what this left behind
            raise
        finally:
            self._running = False
        while self._deferred:
            self.when_idle(self._deferred.popleft())


class _Current(threading.local):
    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}  # by device, unless its default stream is current
        self.entered: list[Stream] = []
        self.devices = [0]


class Stream:
    _queues: Queues

    def __init__(self, *, non_blocking: bool = False) -> None:
        if not non_blocking:
            raise KernelError(
                "a blocking stream waits for the default stream, which is not offered"
            )
        self.ptr = self._queues.create()
        self._device = self._queues.current.devices[-1]

    def __enter__(self) -> Self:
        self._queues.current.entered.append(self)
        return self.use()

    def __exit__(self, *exception: object) -> None:
        """As in CuPy, this goes back to the enclosing `with`, and forgets any `use`."""
        entered = self._queues.current.entered
        entered.pop()
        outer = (stream for stream in reversed(entered) if stream._device == self._device)
        next(outer, self._queues.default_stream(self._device)).use()

    def use(self) -> Self:
        current = self._queues.current
        if self._device != current.devices[-1]:
            raise KernelError(f"the stream belongs to device {self._device}")
        current.streams[self._device] = self
        if self is self._queues.default_stream(self._device):
            del current.streams[self._device]
        return self

    def synchronize(self) -> None:
        self._queues.synchronise(self.ptr)

    def wait_event(self, event: "Event") -> None:
        if mark := event._mark:
            self._queues.submit(self.ptr, lambda: self._queues.catch_up(mark))


class _Mark:
    """One recording of an event."""

    def __init__(self, stream: int) -> None:
        self.stream = stream
        self.reached_at: float | None = None

    def reach(self) -> None:
        self.reached_at = time.perf_counter()


class Event:
    _queues: Queues

    def __init__(self, block: bool = False, disable_timing: bool = False) -> None:
        self._timed = not disable_timing
        self._mark: _Mark | None = None

    def record(self, stream: Stream | None = None) -> None:
        self._mark = _Mark((stream or self._queues.current_stream()).ptr)
        self._queues.submit(self._mark.stream, self._mark.reach)

    def synchronize(self) -> None:
        if mark := self._mark:
            self._queues.synchronise(mark.stream, lambda: mark.reached_at is not None)

    def _seconds(self) -> float:
        if not self._timed:
            raise KernelError("the event was made with disable_timing=True")
        if self._mark is None or self._mark.reached_at is None:
            raise KernelError("the event has not been reached: record and synchronise it first")
        return self._mark.reached_at


def get_elapsed_time(start_event: Event, end_event: Event) -> float:
    return 1000 * (end_event._seconds() - start_event._seconds())
