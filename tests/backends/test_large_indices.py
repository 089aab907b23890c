"""Index arithmetic past 2^31 cells, on sparse files of which only a few pages are touched."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuboost import Dataset, train
from gpuboost.backends.cpu import binning, histogram
from gpuboost.backends.cpu.cells import TABLE_STRIDE
from gpuboost.backends.cpu.state import Columns
from gpuboost.backends.cuda import ingest
from gpuboost.backends.cuda import predict as cuda_predict
from gpuboost.backends.cuda.gpu import Gpu, open_gpu
from gpuboost.backends.cuda.memory import foreign
from gpuboost.data.cuts import Cuts
from gpuboost.data.schema import MAX_ROWS
from gpuboost.devices import find_card
from gpuboost.model.compact import compact
from gpuboost.objectives.point import identity
from gpuboost.threads import Pool
from tests.prediction.random_forests import N_FEATURES, draw_forest, draw_table, walk

N_ROWS = 40


@pytest.fixture
def lazy(tmp_path):
    """A function that makes an array of zeros, which takes memory only where it is used."""

    def make(shape, dtype):
        array = np.memmap(tmp_path / "zeros", dtype, "w+", shape=shape)
        (tmp_path / "zeros").unlink()
        return np.asarray(array)

    return make


def pointer_to(array):
    """The simulator's kernels can use host memory."""
    return foreign(array.ctypes.data, array.size, array.dtype)


@pytest.fixture(params=["rows", "columns"])
def spread(request, lazy):
    """A small table whose rows, or columns, lie so far apart that it spans 2^32 cells."""
    if request.param == "rows":
        X = lazy((N_ROWS, 2**27), np.float32)[:, :N_FEATURES]
    else:
        X = lazy((N_FEATURES, 2**30), np.float32).T[:N_ROWS]
    X[:] = draw_table(np.random.default_rng(0), N_ROWS, np.float32, {})
    return X


def test_the_cpu_trains_predicts_and_explains(spread):
    params, y = {"n_jobs": 1, "device": "cpu"}, np.arange(N_ROWS) % 7
    model, expected = (train(params, Dataset(X, y), 2) for X in (spread, spread.copy()))
    assert model.fingerprint == expected.fingerprint
    assert_array_equal(model.predict(spread), model.predict(spread.copy()))
    assert_array_equal(model.shap_values(spread), model.shap_values(spread.copy()))


def test_the_gpu_predicts(spread, simulate):
    simulate()
    forest = draw_forest(np.random.default_rng(0), 8, 1, 5, {})
    values, strides = foreign(spread.ctypes.data, 4, np.uint8), [s // 4 for s in spread.strides]
    with open_gpu(find_card("cuda")) as gpu:
        kernels = cuda_predict._Walk(
            gpu, compact(forest, spread.dtype), spread.dtype, None, identity
        )
        leaves = gpu.zeros(N_ROWS * 8, np.int32)
        gpu.commit()
        chunk = ingest._chunk(values, spread.dtype, 0, N_ROWS, strides)
        kernels.queue(chunk, slice(0, N_ROWS), leaves)
        assert_array_equal(gpu.download(leaves).reshape(N_ROWS, 8), walk(forest, spread)[0])


def test_the_cpu_bins_the_last_rows_of_the_tallest_table(lazy):
    X = np.random.default_rng(0).integers(5, size=(N_ROWS, 6)).astype(np.float32)
    edges = np.tile([-np.inf, -np.inf, 0.5, 1.5, 2.5, 3.5], 6)
    cuts = Cuts(edges, np.arange(0, 37, 6), *np.zeros((2, 6), np.bool_))
    homes, none = np.int32([0, 1, 2, ~0, ~1, ~2]), np.empty(0, np.int32)
    bytes_, shorts = lazy((3, MAX_ROWS), np.uint8), lazy((3, MAX_ROWS), np.uint16)
    columns = Columns(homes, none, bytes_, shorts, np.empty(0, np.int64), none)
    Pool(1).run(1, binning._bin_blocks, X, MAX_ROWS - N_ROWS, cuts, columns, binning._make_room(1))
    assert_array_equal(np.vstack([bytes_[:, -N_ROWS:], shorts[:, -N_ROWS:]]).T, X + 1)


@numba.njit
def add_up(tables, bytes_, shorts, offsets, entries):
    histogram._add_bytes(tables[0], bytes_, 4, entries, None)
    histogram._add_shorts(tables[1], shorts, offsets, offsets, entries, None)


def test_the_cpu_adds_up_the_last_rows_of_the_tallest_table(lazy):
    codes = np.random.default_rng(0).integers(5, size=(N_ROWS, 4))
    entries = 1 << 32 | np.arange(MAX_ROWS - N_ROWS, MAX_ROWS + histogram.ROWS_AHEAD)
    bytes_, shorts = lazy((MAX_ROWS, 4), np.uint8), lazy((MAX_ROWS, 4), np.uint16)
    bytes_[-N_ROWS:] = shorts[-N_ROWS:] = codes
    tables = np.zeros((2, 4 * TABLE_STRIDE), np.int64)
    offsets = np.arange(4) * TABLE_STRIDE
    add_up(tables, bytes_, shorts.reshape(-1), offsets, entries[:N_ROWS])
    for table in tables:
        assert_array_equal(table.reshape(4, -1)[:, :5], [np.bincount(c) for c in codes.T])


def test_the_gpu_trains_with_its_codes_2_to_the_31_rows_apart(simulate, lazy, monkeypatch):
    """The kernels that bin, add up and partition are told that the table has the most rows."""
    simulate()
    random, bind, moved = np.random.default_rng(0), Gpu.bind, {}
    X = np.column_stack([random.random((300, 70)), random.integers(9, size=(300, 3))])
    y = X[:, 69] + X[:, 40] + X[:, -1] % 2 + X[:, -2] % 3
    data = Dataset(X.astype(np.float32), y, feature_types=["q"] * 70 + ["c"] * 3)

    def stretched(bins):
        for name in ("rows", "columns", "short_rows", "short_columns"):
            if name not in moved:
                moved[name] = lazy(bins[name].size // len(X) * MAX_ROWS, bins[name].dtype)
        return (
            bins | {name: pointer_to(array) for name, array in moved.items()} | {"n_rows": MAX_ROWS}
        )

    def bind_stretched(gpu, *shape, **arguments):
        if "bins" in arguments and "margins" not in arguments:  # which would visit every row
            arguments["bins"] = stretched(arguments["bins"])
        return bind(gpu, *shape, **arguments)

    monkeypatch.setattr(Gpu, "bind", bind_stretched)
    found, expected = (train({"device": device}, data, 1) for device in ("cuda", "cpu"))
    assert {40, 69, 71, 72} <= set(expected.forest.nodes["feature"].tolist())
    assert found.fingerprint == expected.fingerprint
    assert moved["columns"][69 * MAX_ROWS :][: len(X)].all()
