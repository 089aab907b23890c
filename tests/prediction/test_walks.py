"""Every way of walking a forest agrees with the obvious one, bit for bit."""

import functools

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from gpuboost.backends.cpu import predict as cpu_predict
from gpuboost.backends.cpu.predict_narrow import find_gaps
from gpuboost.backends.cuda import ingest
from gpuboost.data.sparse import SparseTable
from gpuboost.model.compact import LargeNode, compact
from gpuboost.model.forest import Forest, ForestNode, concatenate, take_trees
from gpuboost.objectives.point import identity
from gpuboost.prediction import ALL_TREES, Predictor
from tests.prediction.random_forests import CATEGORIES, draw_forest, draw_table, walk


def check(forest, X, device, features=None, n_jobs=1):
    features = X if features is None else features
    predictor, (leaves, margins) = Predictor(forest), walk(forest, X)
    running = identity, ALL_TREES, device, n_jobs
    assert_array_equal(predictor.predict(features, None, *running), leaves, strict=True)
    for first in (forest.base_margin[None], np.tile(forest.base_margin, (len(X), 1))):
        assert_array_equal(predictor.predict(features, first, *running), margins, strict=True)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(ingest, "CHUNK_BYTES", 400)
    monkeypatch.setattr(cpu_predict, "BLOCK_BYTES", 10_000)
    monkeypatch.setattr(cpu_predict, "GROUP_NODES", 100)
    monkeypatch.setattr(cpu_predict, "SLICE_WORK", 30_000)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("categories", [{}, CATEGORIES], ids=["numbers", "categories"])
def test_any_shape_of_forest(dtype, categories, device, small_pieces):
    random = np.random.default_rng(0)
    for n_outputs, depth, chance in [(1, 9, 0.85), (3, 3, 1.0), (2, 40, 0.3), (1, 0, 1.0)]:
        forest = draw_forest(random, 36, n_outputs, depth, categories, chance)
        X = draw_table(random, 701, dtype, categories)
        for rows in (X, X[:0], X[:1], X[:7], X[:64]):
            check(forest, rows, device)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_trees_that_leave_their_tops_at_every_level(dtype):
    random = np.random.default_rng(3)
    shapes = [(depth, {}, 1.0) for depth in range(4, 11)] + [(10, {}, 0.9), (9, CATEGORIES, 0.9)]
    X = draw_table(random, 300, dtype, CATEGORIES)
    forests = [draw_forest(random, 2, 2, *shape) for shape in shapes]
    for forest in forests[:-1]:  # its features are numbers, whatever the table holds
        check(forest, X, "cpu")
    check(functools.reduce(concatenate, forests), X, "cpu")


@pytest.mark.parametrize("categories", [{}, CATEGORIES], ids=["numbers", "categories"])
@pytest.mark.parametrize("scale", [1.0, 1e-41, 1e38])
def test_float64_values_that_float32_would_merge_with_a_threshold(categories, scale):
    random = np.random.default_rng(5)
    forest = draw_forest(random, 30, 2, 7, categories)
    cuts = np.array([-np.inf, -3.1, -1, -0.3, 0, 0.1, 0.7, 1, 2.2, 1e260]) * scale
    is_numeric = ~forest.is_leaf & (forest.nodes["set"] < 0)
    forest.nodes["threshold"][is_numeric] = random.choice(cuts, is_numeric.sum())
    assert find_gaps(forest) is not None
    X = draw_table(random, 3000, np.float64, categories)
    near = random.choice(cuts, X.shape) * (1 + random.choice([0, 3e-16, 1e-8, 1e-7], X.shape))
    near *= 1 - random.choice([0, 3e-16, 2e-8, 1e-7], X.shape)
    is_near = random.random(X.shape) < 0.7
    is_near[:, list(categories)] = False
    check(forest, np.where(is_near, near, X), "cpu")


@pytest.mark.parametrize("order", [1, -1])
def test_one_predictor_serves_both_widths_of_keys(order):
    random = np.random.default_rng(4)
    forest, X = draw_forest(random, 6, 2, 8, {}, 1.0), draw_table(random, 200, np.float32, {})
    predictor, wide = Predictor(forest), SparseTable(scipy.sparse.csr_array(X.astype(np.float64)))
    for features in (wide, X)[::order]:
        leaves = predictor.predict(features, None, identity, ALL_TREES, "cpu", 1)
        assert_array_equal(leaves, walk(forest, X)[0])


def test_a_forest_without_trees(device):
    random = np.random.default_rng(0)
    forest = take_trees(draw_forest(random, 2, 2, 2, {}), np.arange(0))
    for n_rows in (1, 200):
        check(forest, draw_table(random, n_rows, np.float32, {}), device)


def test_any_layout_and_several_threads(device, small_pieces, monkeypatch):
    monkeypatch.setattr("gpuboost.prediction.THREADED_WALKS", 0)
    random = np.random.default_rng(1)
    forest = draw_forest(random, 30, 2, 7, CATEGORIES)
    X = draw_table(random, 2000, np.float32, CATEGORIES)
    for rows in (X, np.asfortranarray(X), X[::-2], np.asfortranarray(X)[:5]):
        check(forest, rows, device, n_jobs=3)


@pytest.mark.parametrize("absent", [0.0, np.nan])
def test_sparse_tables(absent, device, small_pieces):
    random = np.random.default_rng(2)
    forest = draw_forest(random, 20, 2, 7, CATEGORIES)
    X = draw_table(random, 900, np.float32, CATEGORIES)
    is_stored = random.random(X.shape) < 0.5
    is_stored[400:] = False
    matrix = scipy.sparse.csr_array((X[is_stored], np.nonzero(is_stored)), X.shape)
    dense = np.where(is_stored, X, np.float32(absent))
    for rows in (slice(None), slice(1), slice(395, 403), slice(500, 600)):
        check(forest, dense[rows], device, SparseTable(matrix[rows], absent))


def test_more_slots_and_nodes_than_16_bits_hold(device):
    """A complete tree with a feature for each split, which no shared memory holds."""
    depth, random = 17, np.random.default_rng(3)
    n_splits = 2**depth - 1
    nodes, numbers = ForestNode.zeros(2 * n_splits + 1), np.arange(2 * n_splits + 1)
    is_split = numbers < n_splits
    nodes["threshold"], nodes["set"] = np.where(is_split, 0.0, np.nan), -1
    nodes["left"], nodes["missing_left"] = np.where(is_split, 2 * numbers + 1, numbers), 1
    nodes["feature"], nodes["value"] = numbers * is_split, numbers
    starts, depths = np.array([0, len(nodes)]), np.array([depth], np.int32)
    forest = Forest(np.zeros(1), starts, depths, nodes, np.empty(0, np.uint32), numbers, numbers)
    X = random.standard_normal((30, n_splits), np.float32)
    assert compact(forest, X.dtype).nodes.dtype == LargeNode.dtype()
    check(forest, X, device)


@pytest.mark.parametrize("shared_bytes", [64 * 1024, 1024])
def test_kernels_neither_race_nor_conflict(shared_bytes, simulate):
    simulator = simulate(check_races=True, shared_bytes=shared_bytes)
    random = np.random.default_rng(4)
    forest = draw_forest(random, 6, 2, 6, CATEGORIES)
    check(forest, draw_table(random, 300, np.float32, CATEGORIES), "cuda")
    access = simulator.shared_access["predict_chunk"]
    assert (access.accesses > 0, access.conflicts) == (shared_bytes > 1024, 0)
    assert simulator.bytes_in_use == 0
