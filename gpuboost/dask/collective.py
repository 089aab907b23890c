"""Sums and gathers between workers, in about log2(workers) steps.

The first 2^k ranks form a hypercube. Each further rank hands its share to one of them, and gets
the result back. Short arrays are swapped whole along each dimension. Long ones are halved at each
step and then doubled again (Rabenseifner, 2004), so that a worker sends each less than twice,
however many workers there are.
"""

import collections
import contextlib
from typing import Any, TypeVar

import cloudpickle
import numpy as np
from distributed.protocol import to_serialize

from gpuboost.arrays import Array
from gpuboost.dask import gpus
from gpuboost.dask.links import Links
from gpuboost.dask.packing import COPY, MAX, SUM, merge, most_words, pack

T = TypeVar("T")

LONG_VALUES = 1 << 15  # from here on, bytes cost more than steps
_INLINE_BYTES = 1 << 16  # up to here, a copy costs less than a frame of its own


class Workers:
    """The `Collective` of one fit. `traffic` counts what this worker has sent."""

    def __init__(
        self, links: Links, cleanup: contextlib.ExitStack, spare_bytes: int | None = None
    ) -> None:
        self.spare_bytes = spare_bytes
        self.rank, self.size, self._check = links.rank, links.size, links.check
        self.traffic = collections.Counter[str]()
        self._links, self._cleanup = links, cleanup
        self._nccl: gpus.Nccl | None = None
        n_dimensions = self.size.bit_length() - 1
        twin = self.rank ^ 1 << n_dimensions
        self._is_extra = twin < self.rank
        self._twins = [twin] if twin < self.size else []
        self._peers = [] if self._is_extra else [self.rank ^ 1 << d for d in range(n_dimensions)]
        self._buffers = {peer: [np.empty(0, np.int32)] * 2 for peer in self._twins + self._peers}
        links.connect(self._twins + self._peers)

    def choose_device(self, device: str, is_large: bool) -> str:
        if self.size == 1:
            return device
        if self._nccl is None:
            if (ordinal := gpus.share_out(device, is_large, self)) is None:
                return "cpu"
            self._nccl = self._cleanup.enter_context(gpus.open_nccl(ordinal, self, self._check))
            self._links.on_stop = self._nccl.abort
        return f"cuda:{self._nccl.ordinal}"

    def confirm(self) -> None:
        if self._nccl is not None:
            self.gather(None)

    def sum(self, values: Any) -> None:
        self._reduce(values, SUM)

    def max(self, values: Any) -> None:
        self._reduce(values, MAX)

    def _reduce(self, values: Any, operation: int) -> None:
        self._check()
        if self.size == 1 or not values.size:
            return
        self.traffic["sums"] += 1
        if not isinstance(values, np.ndarray):
            assert self._nccl is not None
            self._nccl.reduce(values, operation)
            return
        assert values.flags.c_contiguous
        values = values.reshape(-1)
        if self._is_extra:
            self._send(self._twins[0], values)
            self._receive(self._twins[0], values, COPY)
            return
        for twin in self._twins:
            self._receive(twin, values, operation)
        self._reduce_among(self._peers, values, operation)
        for twin in self._twins:
            self._send(twin, values)

    def _reduce_among(self, peers: list[int], values: Array, operation: int) -> None:
        if len(peers) < 2 or len(values) < LONG_VALUES:
            for peer in peers:
                self._send(peer, values)
                self._receive(peer, values, operation)
            return
        peer, halves = peers[0], np.array_split(values, 2)
        own, other = halves if self.rank < peer else halves[::-1]
        self._send(peer, other)
        self._receive(peer, own, operation)
        self._reduce_among(peers[1:], own, operation)
        self._send(peer, own)
        self._receive(peer, other, COPY)

    def _send(self, peer: int, values: Array) -> None:
        # Two buffers take turns. A peer has read one message before it answers the next.
        buffers = self._buffers[peer]
        buffers.reverse()
        if len(buffers[0]) < most_words(len(values)):
            buffers[0] = np.empty(most_words(len(values)), np.int32)
        words = buffers[0][: pack(values, buffers[0])]
        self.traffic["sum_bytes"] += words.nbytes
        self._post(peer, len(values), words.data.cast("B"))

    def _receive(self, peer: int, values: Array, operation: int) -> None:
        words = np.frombuffer(self._fetch(peer, len(values)), np.int32)
        words.flags.writeable = False  # so that one compiled form serves all messages
        merge(words, values, operation)

    def _post(self, peer: int, tag: int, data: bytes | memoryview) -> None:
        body = bytes(data) if len(data) <= _INLINE_BYTES else to_serialize(data)
        self._links.send(peer, {"tag": tag, "body": body})

    def _fetch(self, peer: int, tag: int) -> Any:
        message = self._links.receive(peer)
        if message["tag"] != tag:
            raise RuntimeError(
                f"workers {self.rank} and {peer} are out of step. Check that all have the same "
                "version of gpuboost"
            )
        return message["body"]

    def gather(self, value: T) -> list[T]:
        self._check()
        if self.size == 1:
            return [value]
        known = {self.rank: cloudpickle.dumps(value)}

        def tell(peer: int) -> None:
            data = cloudpickle.dumps(known)
            self.traffic["gather_bytes"] += len(data)
            self._post(peer, 0, data)

        def learn(peer: int) -> None:
            known.update(cloudpickle.loads(self._fetch(peer, 0)))

        for twin in self._twins:
            (tell if self._is_extra else learn)(twin)
        for peer in self._peers:
            tell(peer)
            learn(peer)
        for twin in self._twins:
            (learn if self._is_extra else tell)(twin)
        return [cloudpickle.loads(known[rank]) for rank in range(self.size)]
