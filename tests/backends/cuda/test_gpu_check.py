"""The check of a real card reaches what it should, and notices a wrong result."""

import numpy as np

from benchmarks import serving
from benchmarks.comparison import Settings
from benchmarks.gpu_check import fingerprints
from benchmarks.gpu_check.coverage import NOISY
from benchmarks.gpu_check.fitting import fit
from benchmarks.libraries import LIBRARIES
from gpuboost.backends.cuda import predict, source
from gpuboost.backends.cuda.gpu import Gpu


def test_serving_notices_a_wrong_last_bit_without_a_peer(simulate, monkeypatch):
    simulate()
    monkeypatch.setattr(serving, "FORESTS", [(2, 2)])
    monkeypatch.setattr(serving, "CHECKED_ROWS", 5)
    monkeypatch.setattr(LIBRARIES["xgboost"], "module", "no_such_module")
    right = predict.with_forest

    def wrong(*arguments):
        result = right(*arguments)
        values = getattr(result, "_values", result)
        values[-1] = np.nextafter(values[-1], 2)
        return result

    monkeypatch.setattr(predict, "with_forest", wrong)
    rows = serving.run(Settings("cuda", 1, 1, 1e-4, 0))
    assert ["error" in row for row in rows] == [True, False, False] * 2


def test_the_noisy_cases_reach_both_kinds_of_search(simulate, monkeypatch):
    simulate()
    bind, sources = Gpu.bind, set()

    def noting(gpu, code, name, *shape, **arguments):
        sources.add((name, code))
        return bind(gpu, code, name, *shape, **arguments)

    monkeypatch.setattr(Gpu, "bind", noting)
    for case in NOISY:
        small = case._replace(rounds=1, params={**case.params, "max_depth": 1})
        fit(small, case.make(0, 1e-3), "cuda", evaluate=False)
    ragged = {source.ragged_source(source.Scoring(bounded, True)) for bounded in (False, True)}
    assert {code for name, code in sources if name == "search_ragged"} == ragged
    assert sum(name == "search_splits" for name, _ in sources) == 2


def test_the_default_case_chooses_its_recipes(short_trials):
    case = fingerprints.DEFAULTS
    assert case in fingerprints.CASES
    assert fit(case, case.make(0, 0.05), "cpu", evaluate=True).params["recipes"]
