"""The tables that a back end keeps while it grows trees.

A *step* grows one tree for each output, and a round is `num_parallel_tree` steps. `g` and `h` are
sums of quantised gradients and hessians, in the integer units of a tree's `Scale`.
"""

from gpuboost.formulas.records import Int32, Record

NONE = -1  # no node, slot, set or feature
UNBOUNDED = 1e300  # as a bound on a weight


class Settings(Record):
    """The constants of one fit."""

    reg_lambda: float
    reg_alpha: float
    gamma: float
    min_child_weight: float
    max_delta_step: float  # 0 for no limit
    path_smooth: float
    random_strength: float
    subsample: float
    margin_unit: float  # see Objective.margin_unit
    seed: int
    first_row: int  # the global number of this process's first row
    total_rows: int  # over all processes
    max_depth: Int32
    forced_limbs: Int32  # 0 leaves the choice to each tree
    max_bits: Int32  # the widest quantised value whose sum over all rows fits an int64
    probe_shift: Int32  # one row in 2^probe_shift is a probe
    gradient_based: Int32  # rows are sampled by their gradients, not uniformly
    bounded: Int32  # weights have bounds, from max_delta_step or monotone constraints
    tree_features: Int32  # how many features a tree may use; 0 if none are sampled out
    level_features: Int32
    node_features: Int32
    max_cat_to_onehot: Int32
    max_cat_threshold: Int32
    set_words: Int32  # the 32-bit words of a set of categories; 0 without categories


class Scale(Record):
    """How one tree's gradients are sampled and quantised, and its penalties in those units."""

    g: float  # integer steps in one unit of gradient; a power of two
    h: float
    l2: float
    l1: float
    min_hessian: float
    min_gain: float
    max_weight: float
    smoothing: float
    noise: float  # the mean of what is added to each score
    learning_rate: float
    hessian_share: float  # a row's importance is |g| + hessian_share * h, in real units
    threshold: float  # the importance from which a row is always sampled; 0 if all are
    key: int  # seeds the tree's random choices
    limbs: Int32
    diverged: Int32  # a gradient was infinite or NaN


class Node(Record):
    """A node of a growing tree. A step's nodes are numbered level by level, roots first."""

    g: int
    h: int
    rows: int  # over all processes
    key: int  # a hash of the way from the root
    lower: float  # the bounds of its weight, in integer units
    upper: float
    weight: float
    score: float  # the gain of its best split, in integer units; 0 if it is not to split
    value: float  # what a leaf adds to the margin
    gain: float
    cover: float  # the hessian sum in real units
    feature: Int32
    bin: Int32  # lower bins go left
    missing_left: Int32
    set: Int32  # under a categorical split, the codes that go left instead; else NONE
    left: Int32  # the right child follows it; NONE in a leaf
    parent: Int32
    output: Int32  # which of the step's trees this is
    slot: Int32  # where its histogram is kept for its children, or NONE


class Level(Record):
    """The first nodes of the previous, the current and the next level, and the end of that."""

    parents: Int32
    first: Int32
    children: Int32
    end: Int32


class Job(Record):
    """A histogram to build from rows."""

    node: Int32
    sibling: Int32  # gets the parent's histogram minus this one, or NONE
    pool: Int32  # its number among the jobs that several threads add up, or NONE


class Candidate(Record):
    """The best split of one node within one group of features."""

    score: float  # 0 if there is none
    g_left: int
    h_left: int
    feature: Int32
    bin: Int32
    missing_left: Int32
    set: Int32  # the row of the candidates' sets that holds its categories, or NONE
