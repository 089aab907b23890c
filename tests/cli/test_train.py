import re
import shlex
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpuboost
from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
from gpuboost.cli import tables
from gpuboost.cli.reading import files
from gpuboost.run import Run
from tests.cli.tables import predicted, sales, text_of, write

FRAME = sales()
X = FRAME.drop(columns="y")


@pytest.fixture(autouse=True)
def _files(shell):
    FRAME.to_csv("t.csv", index=False)


def test_by_default_the_library_tunes_and_scores(shell):
    result = shell("train t.csv --target y -o model.json --max-depth 2 --learning-rate 1")
    model = gpuboost.load_model("model.json")
    assert model.recipes_
    assert f"rmse {model.booster_.params['held_out']['rmse']:.5g} on held-out rows" in result.out
    assert model.booster_.fingerprint in result.out
    assert "task         regression of 'y'" in result.err
    assert "categories   'city'" in result.err


def test_given_rounds_are_scored_without_wasting_rows(shell):
    result = shell("train t.csv -t y -o model.json --rounds 4 --metric mape --progress")
    assert re.search(r"mape [\d.]+ on 24 held-out rows", result.out)
    assert "4/4" in result.err
    assert GPUBoostRegressor(n_estimators=4).fit(X, FRAME.y).booster_.fingerprint in result.out


def test_a_validation_file_is_read_as_training_was(shell):
    valid = sales(200)[150:]
    valid.iloc[:, ::-1].to_parquet("v.parquet")
    result = shell(
        "train t.csv -t y -o m.json --rounds 30 --valid v.parquet --set early_stopping_rounds=2"
    )
    error = np.abs(gpuboost.load_model("m.json").predict(valid) - valid.y).mean()
    assert f"mae {error:.5g}" in result.out
    valid.drop(columns="city").to_csv("v.csv")
    assert "v.csv has no column 'city'" in shell.refuses("train t.csv -t y -o m.json --valid v.csv")


@pytest.mark.parametrize(
    ("labels", "options", "classes"),
    [
        (["no", "yes"], "", ["no", "yes"]),
        ([True, False], "", [False, True]),
        ([True, False], "--task classification", [False, True]),
        ([-1, 7, 30], "", [-1, 7, 30]),
        ([0.0, 1.0], "", [0, 1]),
        (["01", "02", "10"], "", ["01", "02", "10"]),
        (["NA", "EU", "AS"], "", ["AS", "EU", "NA"]),
        (["only"], "", ["only"]),
        (["1", "2", "3+"], "--task classification", ["1", "2", "3+"]),
        (list(range(12)), "--task classification", list(range(12))),
        (list(range(12)), "", None),
        ([0.5, 1.5], "", None),
        ([3], "", None),
        ([1, 2, 3], "--task regression", None),
        ([1, 2, 3], "--objective count:poisson", None),
    ],
)
def test_the_target_implies_the_task(shell, labels, options, classes):
    FRAME.assign(y=labels * (len(FRAME) // len(labels))).to_csv("t.csv", index=False)
    model = shell.train(f"t.csv -t y {options}")
    header, *rows = shell("predict model.json t.csv").rows
    if classes is None:
        assert isinstance(model, GPUBoostRegressor)
        return
    assert model.classes_.tolist() == classes
    assert header == ["y", "prediction", *(f"probability_{name}" for name in classes)]
    assert [row[1].lower() for row in rows] == [str(c).lower() for c in model.predict(FRAME)]
    assert [list(map(float, row[2:])) for row in rows] == model.predict_proba(FRAME).tolist()


def test_options_give_the_model_of_the_same_call_in_python(shell):
    extra = {
        "w": np.arange(120) % 3 / 1e6,
        "base": FRAME.share,
        "note": "x",
        "q": np.arange(120) % 9,
    }
    FRAME.assign(**extra).to_csv("t.csv", index=False)
    options = "--weight w --offset base --ignore note --categorical q --max-depth 3 --seed 5"
    model = shell.train(f"t.csv -t y {options} --set subsample=0.7 --set grow_policy=lossguide")
    settings = {"max_depth": 3, "random_state": 5, "subsample": 0.7, "grow_policy": "lossguide"}
    assert model.get_params().items() >= settings.items()
    table = X.assign(q=pd.Categorical(extra["q"]))
    same = GPUBoostRegressor(n_estimators=4, **settings)
    same.fit(table, FRAME.y, extra["w"], base_margin=FRAME.share)
    assert model.booster_.fingerprint == same.booster_.fingerprint
    found = predicted(shell("predict model.json t.csv"))
    assert found == same.predict(table, base_margin=FRAME.share).tolist()
    table.to_csv("new.csv", index=False)
    assert "0 is allowed" in shell.refuses("predict model.json new.csv")
    found = predicted(shell("predict model.json new.csv --offset 0"))
    assert found == same.predict(table, base_margin=0).tolist()


def test_a_query_column_means_ranking(shell):
    queries, grades = [f"q{row % 10}" for row in range(120)], FRAME.y.rank() // 30
    X.assign(y=grades, q=queries).to_csv("t.csv", index=False)
    same = GPUBoostRanker(n_estimators=4).fit(X, grades, qid=queries)
    assert shell.fingerprint("t.csv -t y --query q") == same.booster_.fingerprint
    assert "ndcg" in shell("train t.csv -t y --query q -o m.json --rounds 2").out


def test_several_targets(shell):
    FRAME.assign(dear=FRAME.y > 5).to_csv("t.csv", index=False)
    assert isinstance(shell.train("t.csv -t y -t share"), GPUBoostRegressor)
    assert shell("predict model.json t.csv").rows[0][2:] == ["prediction_y", "prediction_share"]
    assert isinstance(shell.train("t.csv -t member -t dear"), GPUBoostClassifier)
    assert shell("predict model.json t.csv").rows[0][-1] == "probability_dear"


def test_rows_without_a_target_are_dropped_only_on_request(shell):
    FRAME.assign(y=FRAME.y.mask(FRAME.index % 10 == 3)).to_csv("t.csv", index=False)
    line = shell.refuses("train t.csv -t y -o model.json")
    assert "in 12 of 120 rows; the first is row 5. Add --drop-unlabelled" in line
    FRAME[FRAME.index % 10 != 3].to_csv("kept.csv", index=False)
    assert shell.fingerprint("t.csv -t y --drop-unlabelled") == shell.fingerprint("kept.csv -t y")


def test_row_ids_are_left_out_and_come_back_with_the_predictions(shell):
    ids = {"PassengerId": np.arange(120), "name": [f"n{row}" for row in range(120)], "none": None}
    FRAME.assign(**ids, shop_id=np.arange(120) % 7).to_csv("t.csv", index=False)
    assert list(shell.train("t.csv -t y").feature_names_in_) == [*X, "shop_id"]
    assert shell("predict model.json t.csv").rows[0] == ["y", *ids, "prediction"]
    assert "PassengerId" in shell.train("t.csv -t y --numeric PassengerId").feature_names_in_


def test_column_names_stay_text(shell):
    names = ["a", "A", 'say "hi"', "x'); DROP TABLE t; --", "[b] <c>", "\x1b[2Jy\n1"]
    FRAME.set_axis(names, axis=1).to_csv("t.csv", index=False)
    FRAME.set_axis(names, axis=1).to_parquet("t.parquet")
    for name in ("t.csv", "t.parquet"):
        result = shell(f"train {name} -t {shlex.quote(names[-1])} -o m.json --rounds 2")
        assert list(gpuboost.load_model("m.json").feature_names_in_) == names[:-1]
        assert "\x1b" not in result.out + result.err + shell.refuses(f"train {name} -t z -o m.json")


def test_a_file_without_a_header(shell):
    expected = shell.fingerprint("t.csv -t y")
    FRAME[["y", *X]].to_csv("bare.csv", index=False, header=False)
    X.to_csv("new.csv", index=False, header=False)
    assert "--no-header" in shell.refuses("train bare.csv -t 0 -o model.json")
    write("bits.csv", "1,0,5\n0,1,6\n")
    assert "--no-header" in shell.refuses("train bits.csv -t 0 -o model.json")
    assert shell.fingerprint("bare.csv -t 0 --no-header") == expected
    found = predicted(shell("predict model.json bare.csv --no-header"))
    assert predicted(shell("predict model.json new.csv --no-header")) == found
    assert "--no-header" in shell.refuses("predict model.json new.csv")


@pytest.mark.parametrize("name", ["big.csv", "big.parquet"])
def test_a_streamed_fit_is_the_fit_in_memory(shell, monkeypatch, tmp_path, name):
    frame = sales(5000).assign(w=np.arange(5000) % 4, y=lambda frame: frame.y.round() % 3)
    frame.loc[:2500, "price"] = np.nan
    frame.loc[4500:, "city"] = "only late"
    frame.loc[2000:4200, "y"] = np.nan
    frame.to_csv(name, index=False) if name.endswith("csv") else frame.to_parquet(name)
    arguments = f"{name} -t y --weight w --drop-unlabelled --valid {name}"
    expected = shell.fingerprint(arguments)
    monkeypatch.setattr(files, "BATCH_CELLS", 1)
    monkeypatch.setattr(tables, "MOST_BYTES_IN_MEMORY", 1000)
    (spool := tmp_path / "spool").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(spool))
    result = shell(f"train {arguments} -o m.json --rounds 4")
    assert "streamed" in result.err
    assert expected in result.out
    assert not list(spool.iterdir())


def test_a_tuned_fit_streams_too(shell):
    command = "train t.csv -t y -o m.json --max-depth 1 --learning-rate 1"
    lines = [shell(f"{command} {how}").out.splitlines()[1:] for how in ("--stream", "--no-stream")]
    assert lines[0] == lines[1]


def test_a_gpu_gives_the_same_model(shell, simulate):
    expected = shell.fingerprint("t.csv -t y")
    on_cpu = shell("predict model.json t.csv").out
    simulate()
    model = shell.train("t.csv -t y --device cuda --stream")
    assert (model.booster_.device, model.booster_.fingerprint) == ("cuda:0", expected)
    assert shell("predict model.json t.csv --device cuda").out == on_cpu


def test_ctrl_c_keeps_the_rounds_beside_an_earlier_model(shell, monkeypatch):
    write("m.json", "an earlier model")
    advance = Run.advance

    def interrupted(self, count):
        if self.scores:
            raise KeyboardInterrupt
        return advance(self, count)

    monkeypatch.setattr(Run, "advance", interrupted)
    for name in ("m.partial.json", "m.partial-2.json"):
        assert name in shell("train t.csv -t member -o m.json --rounds 50", status=130).err
        assert gpuboost.load_model(name).classes_.tolist() == [False, True]
    assert Path("m.json").read_text() == "an earlier model"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("t.csv -t Prize", "Did you mean 'price'?"),
        ("t.csv -t zzz", "Its columns are 'price', 'city'"),
        ("t.csv -t y --ignore y", "both --target and --ignore"),
        ("t.csv -t y --weight price", "lacks 'price' in 7 of 120 rows; the first is row 7"),
        ("t.csv -t y --weight city", "column 'city' should hold numbers, but has"),
        ("t.csv -t price --drop-unlabelled --objective reg:gamma", "of t.csv"),
        ("t.csv -t day", "must hold numbers"),
        ("t.csv -t city --task regression", "should hold numbers, but has"),
        ("t.csv -t y --task ranking", "needs --query"),
        ("t.csv -t y --task regression --objective binary:logistic", "is for classification"),
        ("t.csv -t y --objective reg:squarederor", "Did you mean 'reg:squarederror'?"),
        ("t.csv -t y --set max_dept=3", "Did you mean 'max_depth'?"),
        ("t.csv -t y --set subsample", "NAME=VALUE"),
        ("t.csv -t y --learning-rate nan", "learning_rate must be"),
        ("t.csv -t y --set scale_pos_weight=2", "has no effect"),
        ("t.csv -t y --rounds 9 --learning-rate 1e200", "diverged in round"),
        ("t.csv -t y --device cuda:99", "--device cuda:99 cannot be used"),
        ("t.csv -t y --encoding klingon", "is unknown"),
        ("t.csv -t y --decimal x", "--decimal must be"),
        ("absent.csv -t y", "absent.csv: No such file"),
        ("t.csv -t y --metric auc", "auc needs labels"),
        ("t.csv -t y --metric mlogloss --rounds 2", "does not suit"),
        (". -t y", "Is a directory"),
        ("scheme://nowhere/t.csv -t y", "is not a file on this machine"),
        ("t.csv -t y -o absent/m.json", "absent/m.json: No such file"),
        ("t.csv -t y -o ./t.csv", "would overwrite the input"),
    ],
)
def test_bad_input_is_one_line(shell, arguments, cause):
    write("m.json", "an earlier model")
    assert cause in shell.refuses(f"train -o m.json {arguments}")


def test_bad_usage_is_one_line(shell):
    assert "--target" in shell.refuses("train t.csv -o m.json", status=2)
    assert "--rounds" in shell.refuses("train t.csv -t y -o m.json --round 3", status=2)
    assert "doctor" in shell("").out
    assert shell("--version").out == f"gpuboost {gpuboost.__version__}\n"


def test_one_row_is_enough(shell):
    write("one.csv", "x,y\n1,2.5\n")
    assert "validation   none" in shell("train one.csv -t y -o m.json --rounds 2").out
    assert predicted(shell("predict m.json one.csv")) == [2.5]


def test_parquet_can_be_scored_on_csv(shell):
    FRAME.to_parquet("t.parquet")
    write("v.csv", text_of(FRAME, missing="NA"))
    command = "train t.parquet -t member -o m.json --rounds 2 --valid"
    scores = [shell(f"{command} {name}").out.split()[-6:-1] for name in ("v.csv", "t.parquet")]
    assert scores[0] == scores[1]


def test_parquet_keeps_its_types(shell):
    rows = np.arange(120)
    table = pa.table(
        {
            "digits": pa.array((rows % 5).astype(str), pa.large_string()),
            "level": pa.array(["a", "b", None] * 40).dictionary_encode(),
            "bytes": [b"\xff", b"\x00"] * 60,
            "cents": [Decimal(int(row)) / 100 for row in rows],
            "half": rows.astype(np.float16),
            "huge": rows.astype(np.uint64) + 2**63,
            "date": pa.array(rows.astype("M8[D]")),
            "nanos": pa.array(rows + 10**18, pa.timestamp("ns", "Asia/Tokyo")),
            "wait": rows.astype("m8[s]"),
            "clock": pa.array(rows, pa.time64("us")),
            "nothing": pa.nulls(120),
            "tags": [[1, 2]] * 120,
            "y": FRAME.y,
        }
    )
    pq.write_table(table, "t.parquet", row_group_size=50)
    assert "--ignore tags" in shell.refuses("train t.parquet -t y -o m.json")
    same = GPUBoostRegressor(n_estimators=4).fit(table.drop(["tags", "y"]), FRAME.y)
    for how in ("--stream", "--no-stream"):
        assert shell.fingerprint(f"t.parquet -t y --ignore tags {how}") == same.booster_.fingerprint
    assert (
        predicted(shell("predict model.json t.parquet --keep-all")) == same.predict(table).tolist()
    )


def test_a_checkpoint_is_resumed(shell, monkeypatch):
    expected = shell.fingerprint("t.csv -t y --checkpoint saved")
    monkeypatch.delattr(Run, "_train")
    assert shell.fingerprint("t.csv -t y --checkpoint saved") == expected
