import json

import pytest

from benchmarks import __main__ as command
from benchmarks.case import Procedure
from benchmarks.features import FEATURES, N_ROWS, feature
from benchmarks.libraries import LIBRARIES
from benchmarks.libraries.base import Task

pytest.importorskip("pandas")

NEEDS_XGBOOST_3_5 = {"squared-log", "subsample-gradient"}


def loss_of(library, case, rounds=3):
    split = case.make(0, 1000 / N_ROWS)
    task = Task(case.params, rounds, "cpu", 1, case.procedure)
    return case.loss(split.test, LIBRARIES[library].fit(task, split)(split.test))


@pytest.mark.parametrize("name", [case.name for case in FEATURES])
def test_both_libraries_take_every_case_and_reach_a_similar_loss(name):
    xgboost = pytest.importorskip("xgboost")
    ours = loss_of("gpuboost", feature(name))
    if name in NEEDS_XGBOOST_3_5 and tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 5):
        pytest.skip("needs XGBoost 3.5")
    assert 0 < ours < 1.3 * loss_of("xgboost", feature(name))


@pytest.mark.parametrize("library", ["gpuboost", "xgboost"])
@pytest.mark.parametrize(
    ("name", "same"), [("continued", "plain"), ("scalar-objective", "array-objective")]
)
def test_two_ways_to_one_model_agree(library, name, same):
    pytest.importorskip(library)
    assert loss_of(library, feature(name)) == pytest.approx(loss_of(library, feature(same)))


def test_xgboost_follows_the_schedule_in_step():
    pytest.importorskip("xgboost")
    case = feature("schedule")
    late = case._replace(
        params={**case.params, "learning_rate": lambda round: 1e-5 if round else 1.0}
    )
    assert loss_of("xgboost", late, 2) == pytest.approx(loss_of("xgboost", late, 1), rel=1e-3)


def test_other_peers_only_train_and_evaluate():
    case = feature("plain")
    table, peer = case.make(0, 1e-3).train, LIBRARIES["scikit-learn"]
    tasks = [Task(case.params, 1, "cpu", 1, procedure) for procedure in Procedure]
    taken = [task.procedure for task in tasks if peer.can_express(task, table)]
    assert taken == [Procedure.TRAIN, Procedure.EVALUATE]


def test_the_suite_sends_functions_to_its_processes_and_saves_their_names(tmp_path, monkeypatch):
    monkeypatch.setitem(command.SUITES, "features", [feature("schedule")])
    output = tmp_path / "features.json"
    options = f"--suite features --scale 0.001 --repeats 1 --min-seconds 0 --output {output}"
    assert command.main(options.split()) == 0
    saved = json.loads(output.read_text())
    assert [row["library"] for row in saved["rows"]] == ["gpuboost", "xgboost"]
    assert saved["params"]["schedule"]["learning_rate"] == "decaying_rate"
