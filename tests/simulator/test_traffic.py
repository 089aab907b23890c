"""The counters of traffic see planted sectors and atomics, and no others."""

import numpy as np
import pytest

from .harness import Harness


@pytest.mark.parametrize(("stride", "sectors"), [(0, 1), (1, 8), (2, 16), (8, 64), (9, 64)])
def test_a_block_reads_each_sector_once_between_barriers(stride, sectors):
    gpu = Harness(counts_traffic=True)
    values, output = (gpu.upload(np.zeros(size, np.int32)) for size in (64 * 9 + 4, 3 * 64))
    gpu.run("gather_around_a_barrier", values, output, np.int32(stride), grid=(3,))
    ((_, traffic),) = gpu.simulator.traffic
    moved = {counted.address: counted.bytes for counted in traffic}
    assert moved == {values: 3 * 2 * sectors * 32, output: 3 * 64 * 4}


def test_atomics_are_counted_by_thread():
    gpu = Harness(counts_traffic=True)
    gpu.run("atomics_at_stride", np.int32(1), np.int32(5))
    ((_, (table,)),) = gpu.simulator.traffic
    assert (table.is_shared, table.atomics, table.idle_atomics, table.bytes) == (True, 64 * 5, 0, 0)
