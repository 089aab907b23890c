"""The kernels stay near their floors, and the table says what it holds."""

from benchmarks.counts.__main__ import markdown
from benchmarks.counts.figures import Figure, count
from benchmarks.counts.shapes import Shape, Shrinkage

# The most that each count may be, as a multiple of its floor.
LIMITS = {
    "launches": 2.5,
    "bytes moved": 1.47,
    "bytes of gradients": 1.55,
    "bytes of histograms": 1.47,
    "bytes of partitions": 1.33,
    "shared atomics": 1.05,
    "global atomics": 2.3,
    "bytes held": 2.9,
    "bytes uploaded": 1.01,
}


def test_counts_stay_near_their_floors():
    figures = count(Shape(400_000, 960, 1, Shrinkage(32, features=30)), 6)
    ratios = {name: figures[name].value / figures[name].floor for name in LIMITS}
    assert all(1 <= ratios[name] <= limit for name, limit in LIMITS.items()), ratios
    assert figures["host waits"].value == 1 / 32


def test_the_table_gives_ratios_and_the_largest_change():
    columns = {"a": {"bytes": Figure(3e6, 2e6)}, "b": {"bytes": Figure(10, 0)}}
    halved = [{"bytes": Figure(3.03e6, 2e6)}, {"bytes": Figure(9, 0)}]
    assert markdown(columns, halved).splitlines()[-1] == "| bytes | 3M (1.50) | 10 | 10% |"
