"""Each script runs under `import xgboost` and under `import gpuboost.xgb`."""

import re
import warnings

import numpy as np
import pytest

import gpuboost.xgb

pd = pytest.importorskip("pandas")
xgboost = pytest.importorskip("xgboost")
pytest.importorskip("matplotlib")

from tests.xgb import notebooks  # noqa: E402, F401
from tests.xgb.scripts import SCRIPTS, Shape  # noqa: E402

TOLERANCE = {"rtol": 0.03, "atol": 0.01}


def check_alike(ours, theirs, path, values=True):
    if isinstance(theirs, Shape):
        check_alike(ours.value, theirs.value, path, values=False)
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs), path
        for key in theirs:
            check_alike(ours[key], theirs[key], f"{path}[{key!r}]")
    elif isinstance(theirs, list | tuple):
        assert (type(ours), len(ours)) == (type(theirs), len(theirs)), path
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            check_alike(*pair, f"{path}[{index}]")
    elif isinstance(theirs, pd.DataFrame):
        assert list(ours.columns) == list(theirs.columns), path
        check_alike(ours.to_numpy(), theirs.to_numpy(), path, values)
    else:
        assert isinstance(ours, float if isinstance(theirs, float) else type(theirs)), path
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), path
        if values and theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, err_msg=path, **TOLERANCE)
        elif values:
            np.testing.assert_array_equal(ours, theirs, err_msg=path)


@pytest.mark.filterwarnings("ignore:the parameters .* are not used")
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.__name__)
def test_a_script_gives_the_same_under_both_imports(script, tmp_path, monkeypatch, capsys):
    def run(xgb):
        (folder := tmp_path / xgb.__name__).mkdir()
        monkeypatch.chdir(folder)
        with xgb.config_context(nthread=1):
            result = script(xgb)
        printed = re.sub(r"\d\.\d{5}", "#", capsys.readouterr().out)
        return result, printed.splitlines(), sorted(path.name for path in folder.iterdir())

    with warnings.catch_warnings(action="ignore"):
        theirs = run(xgboost)
    check_alike(run(gpuboost.xgb), theirs, script.__name__)
