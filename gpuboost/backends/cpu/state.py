"""The arrays that the CPU loops work on. Those that a fit has no use for are empty."""

from typing import NamedTuple

from gpuboost.arrays import Array


class Rows(NamedTuple):
    """The training rows' codes, row by row, for histograms."""

    bytes: Array  # uint8 [byte group, row, column], of the features that the tree may use
    shorts: Array  # uint16 [first position of the group * rows + row * its width + column]
    sparse_starts: Array  # see SparseRows
    sparse_cells: Array


class Columns(NamedTuple):
    """A table's codes, feature by feature, for partitions."""

    homes: Array  # see Layout
    zero_codes: Array
    bytes: Array  # uint8 [home, row]
    shorts: Array  # uint16 [~home, row]; in a sparse table [0, entry]
    sparse_starts: Array  # int64 [~home + 1]
    sparse_rows: Array  # int32 [entry]


class Places(NamedTuple):
    """Where features lie in a histogram: first the ragged groups, and then the byte groups."""

    features: Array  # int32 [position]; NONE for a ragged one that the tree may not use
    offsets: Array  # int64 [position + 1]: the bins before it
    cells: Array  # int64 [position]: its offset in a thread's table
    starts: Array  # int32 [group + 1]: first positions
    zero_codes: Array  # int32 [position] of a sparse table


class Bundles(NamedTuple):
    """The features in each column of the byte groups; see `bundles`."""

    starts: Array  # int32 [byte group * width + column, and one more]: first positions
    widths: Array  # int32 [byte group]: the columns in use
    lowest: Array  # uint8 [feature]: 1 if no row has the code 0, and otherwise 0
    commons: Array  # uint8 [byte group, MAX_WIDTH]: each column's most common code
    skips: Array  # bool [byte group]: whether those are worth skipping; see `commons`


class Rules(NamedTuple):
    """What a node may do with a feature."""

    is_categorical: Array  # bool [feature]
    ranks: Array  # int32 [feature]: the step's random order
    directions: Array  # see Problem
    interactions: Array
    open_sets: Array  # int64 [node, word]: the interaction sets that hold all features above it


class Segments(NamedTuple):
    """Which rows are in which node.

    The rows are divided into shards of consecutive rows. Each shard is partitioned on its own,
    so the work stays inside one core's cache and needs no merging. A segment stays sorted by row.
    """

    shards: Array  # int64 [shard + 1]: first rows
    entries: Array  # int64 [output, place, and ROWS_AHEAD more]: lowest limb word << 32 | row
    upper_limbs: Array  # int64 [output, row]: g << 32 | h, written only for wide cells
    bounds: Array  # int32 [shard, node, (first place, end)]; rows that were not sampled follow


class Trees(NamedTuple):
    """The growing trees of a step."""

    nodes: Array  # Node [node]
    sets: Array  # uint32 [set, word]
    level: Array  # Level [1]
    scales: Array  # Scale [output]


# The elements of Work.counts, through which Python and the loops exchange numbers. Python gives
# the step, the depth and a batch of jobs. The loops count a level's jobs, their pieces and rows,
# its nodes and those to search, and the step's nodes so far.
STEP, DEPTH, FIRST_JOB, END_JOB = range(4)
JOBS, PIECES, BUILT_ROWS, LEVEL_NODES, SEARCHES, ALL_NODES, N_COUNTS = range(4, 11)


class Work(NamedTuple):
    """What one level has to build."""

    jobs: Array  # Job [job]
    pieces: Array  # int32 [piece, (job, first shard, end shard)] of the pooled jobs
    counts: Array  # int64 [N_COUNTS]


class Histograms(NamedTuple):
    """Histogram memory. The first six are zero between uses."""

    packed: Array  # int64 [thread, cell + bin]: g << 32 | h; empty if the groups are too large
    wide: Array  # int64 [thread, 2 * (cell + bin) + (0 for g, 1 for h)]
    touched: Array  # bool [thread, (cell + bin) >> TOUCH_SHIFT], if the groups are too large
    values: Array  # int64 [thread, 2 * row of a block]: cells of the rows whose codes are listed
    pools: Array  # int64 [pool, 2 * (offset + bin) + (0 for g, 1 for h)]
    locks: Array  # int64 [pool * groups + group]
    kept: Array  # int64 [depth % 2, slot, (g, h), offset + bin], as prefix sums
    scans: Array  # int64 [thread, SCAN_ROWS, bin]: room for the sums of a block of features
    listed: Array  # uint32 [thread, code]: room for `list_others`


class Scratch(NamedTuple):
    """Room for a shard's rows, as [thread, row]."""

    ways: Array  # uint16
    spare: Array  # int64


class Candidates(NamedTuple):
    splits: Array  # Candidate [group, node of the level]
    sets: Array  # uint32 [group, node of the level, word]
