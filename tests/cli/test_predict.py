import gzip
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command

import gpuboost
from gpuboost import GPUBoostClassifier, GPUBoostRegressor, xgb
from gpuboost.cli.app import app
from gpuboost.cli.reading import files
from gpuboost.compiling import NOTICE
from tests.cli.tables import predicted, sales, text_of, write, write_column

ROOT = Path(__file__).parents[2]
FRAME = sales()
X = FRAME.drop(columns="y")


@pytest.fixture
def model(shell):
    FRAME.to_csv("t.csv", index=False)
    return shell.train("t.csv -t y")


def test_python_predicts_the_same_from_what_pandas_reads(shell):
    FRAME.assign(zip=["01067", "10115", "80331"] * 40).to_csv("t.csv", index=False)
    model = shell.train("t.csv -t y")
    frame = pd.read_csv("t.csv", parse_dates=["day"])
    assert model.predict(frame).tolist() == predicted(shell("predict model.json t.csv"))
    frame.to_parquet("t.parquet")
    assert model.predict(frame).tolist() == predicted(shell("predict model.json t.parquet"))


def test_a_model_from_python_reads_its_columns_by_their_types(shell):
    frame = pd.DataFrame(
        {
            "digits": ["01", "1", "2"] * 40,
            " padded": [" a", "a ", "NA", "null"] * 30,
            "mixed": [1, "x", 3, "y", 5] * 24,
            "level": pd.Categorical([10, 20] * 60),
            "flag": pd.Categorical([True, True, False] * 40),
            "wait": pd.to_timedelta(np.arange(120) * 5, "h"),
            "when": FRAME.day.dt.tz_localize("Asia/Tokyo"),
        }
    )
    y = sum(pd.factorize(frame[name])[0] / frame[name].nunique() for name in frame)
    model = GPUBoostRegressor(n_estimators=30).fit(frame, y)
    model.save_model("m.json")
    frame.iloc[:, ::-1].to_csv("t.csv", index=False)
    frame.astype({"mixed": str}).to_parquet("t.parquet")
    for name in ("t.csv", "t.parquet"):
        assert predicted(shell(f"predict m.json {name}")) == model.predict(frame).tolist()


def test_a_model_without_names_goes_by_position(shell):
    numbers = FRAME[["price", "share"]]
    data = gpuboost.Dataset(numbers.to_numpy(), FRAME.member)
    booster = gpuboost.train({"objective": "binary:logistic"}, data, 4)
    booster.save_model("m.json")
    expected = booster.predict(numbers.to_numpy()).tolist()
    numbers.to_csv("named.csv", index=False)
    numbers.to_csv("bare.csv", index=False, header=False)
    FRAME[["city", "price", "share"]].to_csv("wide.csv", index=False)
    for arguments in ("named.csv", "bare.csv --no-header", "wide.csv --keep city"):
        assert predicted(shell(f"predict m.json {arguments}"), "probability_1") == expected
    assert "--no-header" in shell.refuses("predict m.json bare.csv")
    assert "has 3 columns, but the model takes 2" in shell.refuses("predict m.json wide.csv")


def test_dates_and_numbers_are_read_as_in_training(shell, model):
    commas = dict.fromkeys(("price", "share", "y"), lambda value: f"{value}".replace(".", ","))
    unclear = FRAME[FRAME.day.dt.day <= 12]
    write("unclear.csv", text_of(unclear, day=lambda day: f"{day:%m/%d/%Y}"))
    assert "--dates dmy or mdy" in shell.refuses("predict model.json unclear.csv")
    for frame, name in ((FRAME, "t.csv"), (unclear, "new.csv")):
        write(name, text_of(frame, ";", "-", day=lambda day: f"{day:%m/%d/%Y}", **commas))
    shell.train("t.csv -t y --decimal , --missing -")
    expected = model.predict(unclear).tolist()
    assert predicted(shell("predict model.json new.csv")) == expected
    assert "--decimal ." in shell.refuses("predict model.json unclear.csv")
    assert predicted(shell("predict model.json unclear.csv --decimal .")) == expected


def test_dotted_dates_do_not_take_the_order_of_an_american_file(shell):
    write("t.csv", text_of(FRAME, day=lambda day: f"{day:%m/%d/%Y}"))
    model, unclear = shell.train("t.csv -t y"), FRAME[FRAME.day.dt.day <= 12]
    write("new.csv", text_of(unclear, day=lambda day: f"{day:%d.%m.%Y}"))
    assert "--dates dmy or mdy" in shell.refuses("predict model.json new.csv")
    found = predicted(shell("predict model.json new.csv --dates dmy"))
    assert found == model.predict(unclear).tolist()


@pytest.mark.parametrize("cells", [["1", "2", "A"], ["1", "2", "3"]])
def test_categories_that_look_like_numbers(shell, cells):
    write_column(sorted(cells * 10))
    shell.train("t.csv -t y --categorical x")
    expected = predicted(shell("predict model.json t.csv"))
    write_column(["1.0", "2.0", "9.0", "Z", ""], "new.csv")
    result = shell("predict model.json new.csv")
    assert predicted(result)[:2] == [expected[0], expected[10]]
    assert "2 cells of 'x'" in result.err


def test_unseen_categories_and_empty_rows_are_missing(shell, model):
    write("new.csv", ",".join(X) + "\n,12345,,,\n,,,,\n")
    result = shell("predict model.json new.csv")
    assert predicted(result) == model.predict(X.iloc[:1].mask(lambda f: f == f)).tolist() * 2
    assert "1 cell of 'city'" in result.err
    write("new.csv", ",".join(X) + "\n")
    assert shell("predict model.json new.csv").rows == [["prediction"]]


def test_rows_keep_their_order_and_their_ids(shell, model, monkeypatch):
    monkeypatch.setattr(files, "BATCH_CELLS", 1)
    frame = sales(5000).assign(id=[f"{row:07}" for row in range(5000)], prediction="old")
    frame.to_csv("new.csv", index=False)
    for name in ("out.csv", "out.csv.gz", "out.tsv", "out.parquet"):
        shell(f"predict model.json new.csv -o {name} --keep id --keep prediction")
        options = {"sep": "\t" if "tsv" in name else ",", "float_precision": "round_trip"}
        is_csv = "parquet" not in name
        out = pd.read_csv(name, dtype={"id": str}, **options) if is_csv else pd.read_parquet(name)
        assert list(out) == ["id", "prediction_2", "prediction"]
        assert out.id.tolist() == frame.id.tolist()
        assert out.prediction.tolist() == model.predict(frame).tolist()
    assert gzip.decompress(Path("out.csv.gz").read_bytes()) == Path("out.csv").read_bytes()
    assert shell("predict model.json t.csv --keep-all").rows[0] == [*FRAME, "prediction"]


def test_written_text_is_never_a_formula(shell):
    formulas, numbers = ["=1+1", "+A1", "-2+3", "@SUM(1)", "\t=1", " =1"], ["-5", "-1.5e-3", "+7"]
    cells = [*formulas, *numbers, "a\r=1"]
    frame = pd.DataFrame({"x": range(10), "=note": cells, "y": ["=no"] * 5 + ["@yes"] * 5})
    frame.to_parquet("t.parquet")
    shell.train("t.parquet -t y --ignore =note")
    header, *rows = shell("predict model.json t.parquet --keep =note").rows
    assert header[0] == "'=note"
    assert [row[0] for row in rows] == [*(f"'{cell}" for cell in formulas), *numbers, "a\r=1"]
    assert {row[1] for row in rows} == {"'=no", "'@yes"}
    shell("predict model.json t.parquet --keep =note -o out.parquet")
    assert pd.read_parquet("out.parquet")["=note"].tolist() == cells


def test_a_failure_leaves_the_earlier_output(shell, model, monkeypatch):
    monkeypatch.setattr(files, "BATCH_CELLS", 1)
    write("late.csv", sales(5000).to_csv(index=False) + "soon,,,,,\n")
    write("out.csv", "earlier")
    write("cut.json", Path("model.json").read_bytes()[:-50])
    X.drop(columns="share").to_csv("narrow.csv", index=False)
    for arguments, cause in {
        "model.json late.csv -o out.csv": "row 5,002: column 'price' should hold numbers",
        "model.json narrow.csv -o out.csv": "no column 'share' for the model",
        "cut.json t.csv -o out.csv": "damaged",
        "t.csv model.json -o out.csv": "not a model",
        "model.json t.csv -o t.csv": "would overwrite",
        "model.json t.csv -o model.json": "would overwrite",
        "model.json t.csv -o out.xlsx": ".parquet",
        "model.json t.csv -o out.csv --device cuda:99": "cannot be used",
    }.items():
        assert cause in shell.refuses(f"predict {arguments}")


def test_standard_input(shell, model, monkeypatch):
    for content in (FRAME.to_csv().encode(), FRAME.to_parquet()):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        assert predicted(shell("predict model.json -")) == model.predict(FRAME).tolist()


def test_a_closed_pipe_ends_the_program_quietly(shell):
    write_column(list(map(str, range(30_000))))
    shell.train("t.csv -t y")
    command = [
        sys.executable,
        "-m",
        "gpuboost",
        "predict",
        *map(Path.cwd().joinpath, ("model.json", "t.csv")),
    ]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        assert run.stdout.readline() == b'"y","prediction"\n'
        run.stdout.close()
        assert run.stderr.read().decode() in ("", f"{NOTICE}\n")  # if it had to compile


def test_explain_ranks_the_features(shell, model):
    by_gain = [line.split()[0] for line in shell("explain model.json").out.splitlines()[1:]]
    assert by_gain == list(X.columns[np.argsort(-model.feature_importances_)])
    effects = np.abs(model.shap_values(X)[:, :-1]).mean(axis=0)
    _, first, rest = shell("explain model.json t.csv --top 1").out.splitlines()
    assert first.split()[:2] == [X.columns[effects.argmax()], f"{effects.max():.4g}"]
    assert "4 more" in rest


def test_explain_writes_each_rows_values(shell, model):
    shell("explain model.json t.csv -o out.parquet")
    out = pd.read_parquet("out.parquet")
    assert list(out) == ["y", *(f"shap_{name}" for name in X), "bias"]
    assert (out.iloc[:, 1:].to_numpy(float) == model.shap_values(X)).all()
    classifier = GPUBoostClassifier(n_estimators=2).fit(X, ["a", "b", "c"] * 40)
    classifier.save_model("m.json")
    result = shell("explain m.json t.csv -o -")
    assert predicted(result, "shap_b_city") == classifier.shap_values(X)[:, 1, 1].tolist()
    assert predicted(result, "bias_c") == classifier.shap_values(X)[:, 2, -1].tolist()


def test_the_manual_names_every_option_and_no_other(shell):
    manual = (ROOT / "docs" / "cli.md").read_text()
    params = [p for command in get_command(app).commands.values() for p in command.params]
    named = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", manual)) - {"--help"}
    assert named <= {flag for param in params for flag in (*param.opts, *param.secondary_opts)}
    options = [param for param in params if param.opts[0].startswith("-")]
    assert [p.name for p in options if named.isdisjoint([*p.opts, *p.secondary_opts])] == []


def test_a_model_from_xgboost(shell):
    xgboost = pytest.importorskip("xgboost")
    frame = FRAME[["price"]].assign(city=pd.Categorical(["b", "a", "c"] * 40))
    model = xgboost.XGBClassifier(n_estimators=3, enable_categorical=True, n_jobs=1)
    model.fit(frame, FRAME.member).save_model("m.json")
    frame.to_csv("t.csv", index=False)
    found = predicted(shell("predict m.json t.csv"), "probability_1")
    assert found == pytest.approx(model.predict_proba(frame)[:, 1], abs=1e-6)


def test_an_xgboost_estimator_predicts_up_to_its_best_round(shell):
    prices, noise = FRAME[["price"]], np.random.default_rng(0).normal(size=(2, len(FRAME)))
    model = xgb.XGBRegressor(early_stopping_rounds=3)
    model.fit(prices, noise[0], eval_set=[(prices, noise[1])], verbose=False).save_model("m.json")
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    prices.to_csv("t.csv", index=False)
    assert predicted(shell("predict m.json t.csv")) == pytest.approx(
        model.predict(prices), abs=1e-6
    )
