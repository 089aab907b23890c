"""Prepare a fit: check the data against the parameters, and work out what depends on all rows."""

from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.protocol import Problem, Table
from gpuboost.booster import Booster
from gpuboost.checks import in_evaluation_set
from gpuboost.collective import Collective, locate_rows
from gpuboost.data.cuts import Cuts, find_cuts
from gpuboost.data.dataset import Dataset, first_margins
from gpuboost.data.schema import MAX_BINS, Schema
from gpuboost.data.sparse import stored_like
from gpuboost.params import Params
from gpuboost.sums import sum_bits
from gpuboost.task import Task, pose_task
from gpuboost.threads import Pool
from gpuboost.tree.capacity import Capacity
from gpuboost.tree.constraints import read_directions, read_interactions
from gpuboost.tree.quantisation import PROBES
from gpuboost.tree.records import Settings

MAX_CAT_TO_ONEHOT = 4
MAX_CAT_THRESHOLD = 64


def pose_problem(
    params: Params,
    data: Dataset,
    evals: dict[str, Dataset],
    earlier: Booster | None,
    pool: Pool,
    collective: Collective,
) -> Problem:
    """`earlier` is a model to continue, whose schema and base margin then hold."""
    labels = {name: dataset.labels for name, dataset in evals.items()}
    task = pose_task(params, data.labels, labels, collective, [data, *evals.values()])
    schema = data.schema if earlier is None else earlier.schema
    if any(other != schema for other in collective.gather(schema)):
        raise ValueError("the processes' tables differ in their columns or categories")
    check_tables(params, data, evals, schema)
    directions = read_directions(params.monotone_constraints, schema)
    interactions = read_interactions(params.interaction_constraints, schema)

    has_offsets = data.base_margin is not None
    base_margin = np.zeros_like(task.base_margin) if has_offsets else task.base_margin
    if earlier is not None:
        _check_continuation(params, task, has_offsets, earlier)
        base_margin = earlier.forest.base_margin

    def make_table(dataset: Dataset) -> Table:
        features = stored_like(dataset.features_for(schema), data.features)
        if earlier is None and not has_offsets:
            return Table(features, None)
        margins = first_margins(dataset.base_margin, len(features), base_margin)
        if earlier is not None:
            margins = earlier.add_trees(features, margins, params.device, params.n_jobs)
        return Table(features, np.ascontiguousarray(margins.T))

    tables = [make_table(data)]
    for name, dataset in evals.items():
        with in_evaluation_set(name):
            tables.append(make_table(dataset))

    features = tables[0].features
    first_row, total_rows = locate_rows(len(features), collective)
    capacity = Capacity.of(len(base_margin), total_rows, params.max_depth, params.max_leaves)
    weights = data.labels.row_weight
    counted = None if weights is None or weights.all() else np.flatnonzero(weights)
    cuts = find_cuts(features, counted, schema.n_categories, params.max_bin, pool, collective)
    cuts.needs_float64[list(schema.origins)] = True  # float64 itself was too coarse for those
    return Problem(
        schema=schema,
        tables=tables,
        task=task,
        base_margin=base_margin,
        has_offsets=has_offsets,
        cuts=cuts,
        row_entries=sum(collective.gather(features.size)) / total_rows,
        settings=_make_settings(params, task, cuts, directions, capacity, first_row),
        capacity=capacity,
        best_first=params.grow_policy == "lossguide",
        steps_per_round=params.num_parallel_tree,
        directions=directions,
        interactions=interactions,
    )


def check_tables(params: Params, data: Dataset, evals: dict[str, Dataset], schema: Schema) -> None:
    for name, table in evals.items():
        if (table.base_margin is None) != (data.base_margin is None):
            raise ValueError(
                f"in the evaluation set {name!r}: base_margin must be given for all sets or for "
                "none; 0 is allowed"
            )
    for name in ("max_cat_to_onehot", "max_cat_threshold"):
        if getattr(params, name) is not None and not schema.categories:
            raise ValueError(f"{name} has no effect without categorical features; leave it out")
    if params.base_score is not None and data.base_margin is not None:
        raise ValueError("base_score has no effect, since base_margin takes its place")


def _check_continuation(params: Params, task: Task, has_offsets: bool, earlier: Booster) -> None:
    was, now = (f"{o.name} with {o.n_outputs} outputs" for o in (earlier.objective, task.objective))
    if was != now:
        raise ValueError(f"xgb_model was trained under {was}, and cannot continue under {now}")
    if (type(earlier.objective), earlier.objective.shape) != (
        type(task.objective),
        task.objective.shape,
    ):
        raise ValueError(f"xgb_model was trained with other parameters of {task.objective.name}")
    if len(earlier.forest.depths) != (
        earlier.n_rounds * task.objective.n_outputs * params.num_parallel_tree
    ):
        raise ValueError("xgb_model was trained with another num_parallel_tree")
    if has_offsets != earlier.needs_base_margin:
        raise ValueError("base_margin must be given exactly if xgb_model was trained with it")
    if params.base_score is not None and (task.base_margin != earlier.forest.base_margin).any():
        raise ValueError("base_score has no effect, since xgb_model has another; leave it out")


def _make_settings(
    params: Params, task: Task, cuts: Cuts, directions: Array, capacity: Capacity, first_row: int
) -> Any:
    n_features = len(directions)
    tree_features = _share_of(n_features, params.colsample_bytree)
    level_features = _share_of(tree_features, params.colsample_bylevel)
    node_features = _share_of(level_features, params.colsample_bynode)
    return Settings.of(
        reg_lambda=params.reg_lambda,
        reg_alpha=params.reg_alpha,
        gamma=params.gamma,
        min_child_weight=params.min_child_weight,
        max_delta_step=params.max_delta_step,
        path_smooth=params.path_smooth,
        random_strength=params.random_strength,
        subsample=params.subsample,
        margin_unit=task.objective.margin_unit,
        seed=params.random_state or 0,
        first_row=first_row,
        total_rows=capacity.total_rows,
        max_depth=capacity.max_depth,
        forced_limbs=params.gradient_limbs or 0,
        max_bits=sum_bits(capacity.total_rows),
        probe_shift=((capacity.total_rows - 1) // PROBES).bit_length(),
        gradient_based=params.sampling_method == "gradient_based",
        bounded=params.max_delta_step > 0 or bool(directions.any()),
        tree_features=tree_features if node_features < n_features else 0,
        level_features=level_features,
        node_features=node_features,
        max_cat_to_onehot=min(params.max_cat_to_onehot or MAX_CAT_TO_ONEHOT, MAX_BINS),
        max_cat_threshold=min(params.max_cat_threshold or MAX_CAT_THRESHOLD, MAX_BINS),
        set_words=-(-int(cuts.n_bins[cuts.is_categorical].max(initial=0)) // 32),
    )


def _share_of(count: int, share: float) -> int:
    """Rounded down as in XGBoost, but 0.29 of 100 is 29."""
    return max(int(count * share + 1e-9), 1)
