"""Each way in loads only what it uses. Every case needs a process of its own."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

TABLE = "import numpy as np; X = np.random.default_rng(0).normal(size=(1000, 5)); y = X[:, 0] > 0\n"

TRAINING = """
import gpuboost
data = gpuboost.Dataset(X, y)
gpuboost.train({"objective": "binary:logistic"}, data).predict(X)
gpuboost.cv({}, data, 2, folds=[(np.arange(500), np.arange(500, 1000))])
"""
SERVING = """
import gpuboost
gpuboost.train({}, gpuboost.Dataset(X, y), 2).save_model(path)
model = gpuboost.load_model(path)
model.predict(X), model.predict(X[:1].tolist()), model.shap_values(X[:9])
"""
XGBOOST = """
import gpuboost.xgb as xgb
data = xgb.DMatrix(X, y)
xgb.train({}, data, 2).predict(data)
xgb.cv({}, data, 2, as_pandas=False)
"""
ESTIMATOR = """
import sklearn.base
before = set(sys.modules)
from gpuboost import GPUBoostClassifier
GPUBoostClassifier(n_estimators=2).fit(X, y).predict(X)
"""
HELP = "from gpuboost.cli import run; run(['--help']); run(['train', '--help'])"

OPTIONAL = (
    *("sklearn", "pandas", "pyarrow", "polars", "narwhals", "scipy.sparse", "scipy.stats", "tqdm"),
    *("matplotlib", "duckdb", "dask", "cupy", "pynvml", "gpuboost.backends.cuda"),
)
CASES = {
    "import": ("import gpuboost, gpuboost.xgb", ("numpy", "numba", *OPTIONAL)),
    "help": (HELP, ("numpy", "numba", *OPTIONAL)),
    "training": (TABLE + TRAINING, ("gpuboost.formats", *OPTIONAL)),
    "serving": (TABLE + SERVING, OPTIONAL),
    "xgboost": (TABLE + XGBOOST, OPTIONAL),
    "estimator": (TABLE + ESTIMATOR, ("gpuboost.formats", "gpuboost.explain", *OPTIONAL)),
}


@pytest.mark.parametrize(("script", "unwanted"), CASES.values(), ids=CASES)
def test_nothing_needless_is_imported(script, unwanted, tmp_path):
    lines = ("import sys; before, path = set(), sys.argv[1]", script, "print()")
    program = "\n".join([*lines, "print(*set(sys.modules) - before)"])
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path / "model.json"])
    loaded = output.decode().splitlines()[-1].split()
    assert "gpuboost" in loaded
    packages = tuple(f"{name}." for name in unwanted)
    assert [name for name in loaded if f"{name}.".startswith(packages)] == []


@pytest.mark.parametrize("name", ["gpuboost", "gpuboost.xgb", "gpuboost.dask"])
def test_type_checkers_see_the_names_that_a_package_gives(name):
    package = importlib.import_module(name)
    block = ast.parse(Path(package.__file__).read_text()).body[-1].body
    typed = {}
    exec(compile(ast.Module(block, []), name, "exec"), {}, typed)
    assert typed == {name: getattr(package, name) for name in package.__all__}
    assert set(typed) <= set(dir(package))
    with pytest.raises(AttributeError, match="no attribute 'absent'"):
        _ = package.absent
