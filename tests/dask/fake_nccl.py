"""A stand-in for `cupy.cuda.nccl`, between threads that share a simulator."""

import threading
import uuid
from types import SimpleNamespace

import numpy as np

CONSTANTS = {"NCCL_SUM": 0, "NCCL_MAX": 2, "NCCL_INT64": 4}


class NcclError(RuntimeError):
    pass


def fake_nccl(simulator):
    cuda, groups, made = simulator.cupy.cuda, {}, []
    queues = cuda.Stream._queues

    def get_unique_id():
        return uuid.uuid4().bytes

    class NcclCommunicator:
        def __init__(self, ndev, commId, rank):
            group = groups.setdefault(commId, ([None] * ndev, threading.Barrier(ndev, timeout=60)))
            (self._posts, self._barrier), self._rank = group, rank
            self._device, self._is_aborted = queues.current.devices[-1], False
            made.append(self)

        def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
            assert datatype == CONSTANTS["NCCL_INT64"]
            assert stream == queues.current_stream().ptr
            assert queues.current.devices[-1] == self._device
            assert not self._is_aborted
            runtime, own = cuda.runtime, np.empty(count, np.int64)
            n_bytes = own.nbytes
            runtime.memcpyAsync(
                own.ctypes.data, sendbuf, n_bytes, runtime.memcpyDeviceToHost, stream
            )
            self._posts[self._rank] = own
            try:
                self._barrier.wait()
                reduction = {CONSTANTS["NCCL_SUM"]: np.sum, CONSTANTS["NCCL_MAX"]: np.max}[op]
                result = reduction(self._posts, axis=0)
                self._barrier.wait()
            except threading.BrokenBarrierError:
                return  # as a real abort does, this leaves a wrong sum and says nothing
            kind = runtime.memcpyHostToDevice
            runtime.memcpyAsync(recvbuf, result.ctypes.data, n_bytes, kind, stream)

        def abort(self):
            assert not self._is_aborted
            self._is_aborted = True
            if self._barrier.n_waiting:
                self._barrier.abort()

    members = {"get_unique_id": get_unique_id, "NcclCommunicator": NcclCommunicator}
    return SimpleNamespace(available=True, NcclError=NcclError, **members, **CONSTANTS), made
