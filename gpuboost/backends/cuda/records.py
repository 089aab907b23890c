"""The records that only kernels use."""

from gpuboost.formulas.records import Int32, Record


class Branch(Record):
    """The part of a Node that sends a row on its way."""

    home: Int32  # see Layout.homes
    left: Int32
    bin: Int32  # or ~set under a categorical split
    missing_left: Int32


class Segment(Record):
    """A stretch of places, such as a node's among its output's entries."""

    start: Int32
    end: Int32


class Counts(Record):
    """The size of a level's work."""

    jobs: Int32
    pools: Int32
    next_task: Int32  # the tasks that blocks have claimed beyond their first
