"""A file gives the model of the clean table, or one line that names the option that cures it."""

import csv
import gzip
from pathlib import Path

import pyarrow as pa
import pytest

from gpuboost import GPUBoostRegressor
from gpuboost.cli.reading import census, files
from gpuboost.cli.settings import Notation
from gpuboost.data.schema import MAX_CATEGORIES
from tests.cli.tables import predicted, sales, text_of, write, write_column

FRAME = sales()
CLEAN = text_of(FRAME)
LINES = CLEAN.splitlines(keepends=True)
COMMAS = dict.fromkeys(("price", "share", "y"), lambda value: str(value).replace(".", ","))
SWAP = str.maketrans(",.", ".,")


def dated(form):
    return text_of(FRAME, day=lambda day: day.strftime(form))


def inserted(line, place=40):
    return "".join([*LINES[:place], line, *LINES[place:]])


AS_THEY_ARE = {
    "clean": CLEAN,
    "semicolons": text_of(FRAME, ";"),
    "tabs": text_of(FRAME, "\t"),
    "bars": text_of(FRAME, "|"),
    "all quoted": text_of(FRAME, quoting=csv.QUOTE_ALL),
    "spaces after separators": text_of(FRAME, ";").replace(";", "; "),
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n" + inserted("\n\n") + "\n\n",
    "empty rows": inserted(",,,,,\n") + ",,,,,\n" * 3,
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "pandas' index": FRAME.to_csv(),
    **{word: text_of(FRAME, missing=word) for word in ("NA", "#N/A", "null", "NaN", " ")},
    "TRUE": text_of(FRAME, member=lambda value: str(value).upper()),
    "German truth": text_of(FRAME, member=lambda value: "WAHR" if value else "FALSCH"),
    "French truth": text_of(FRAME, member=lambda value: "VRAI" if value else "FAUX"),
    "SAS dates": dated("%d%b%Y"),
    "exponents": text_of(FRAME, price=lambda value: f"{value:.6E}"),
    "percent": text_of(FRAME, share=lambda value: f"{value:.0%}"),
    "dollars": text_of(FRAME, price=lambda value: f"${value:.2f}".replace("$-", "-$")),
    "accounting": text_of(FRAME, price=lambda v: f"(£{-v:.2f})" if v < 0 else f"£{v:.2f} "),
    "apostrophes": text_of(FRAME, price=lambda value: f"{value:,}".replace(",", "'")),
    **{
        form: dated(form)
        for form in (
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%m/%d/%y", "%d-%b-%y", "%B %d, %Y"),
            *("%m/%d/%Y %I:%M:%S %p", "%d/%m/%Y %H:%M", "%Y-%m-%dT02:00:00+02:00", "%A, %d %B %Y"),
            *("%d. %b %Y", "%Y-%m-%d %I:%M %p", "%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%dT%H:%M:%SZ"),
        )
    },
}

WITH_OPTIONS = {
    "UTF-16": (text_of(FRAME, "\t").encode("utf-16"), "--encoding utf-16"),
    "big-endian": (("\ufeff" + CLEAN).encode("utf-16-be"), "--encoding utf-16"),
    "UTF-16 without BOM": (CLEAN.encode("utf-16-le"), "--encoding utf-16-le"),
    "cp1252": (CLEAN.encode("cp1252"), "--encoding cp1252"),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 30), "--encoding utf-8"),
    "title": ("Sales by day\n" + CLEAN, "--skip 1"),
    "title and gap": ("Sales, by day\n\nPrinted today\n" + CLEAN, "--skip 3"),
    "title in a sheet": ("Sales,,,,,\n,,,,,\n" + CLEAN, "--skip 2"),
    "sep line": ("sep=;\n" + text_of(FRAME, ";"), "--skip 1"),
    "dots with the month first": (dated("%m.%d.%Y"), "--dates mdy"),
    "colons": (text_of(FRAME, ":"), "--separator :"),
    "decimal commas": (text_of(FRAME, ";", **COMMAS), "--decimal ,"),
    "quoted decimal commas": (text_of(FRAME, **COMMAS), "--decimal ,"),
    "thousands": (text_of(FRAME, price=lambda value: f"{value:,.2f}"), "--thousands ,"),
    "both marks": (
        text_of(FRAME, ";", **COMMAS | {"price": lambda v: f"{v:,.2f} €".translate(SWAP)}),
        "--decimal , --thousands .",
    ),
    "short years": (dated("%d/%m/%y"), "--dates dmy"),
    "a word for missing": (text_of(FRAME, missing="unknown"), "--missing unknown"),
    "a dash for missing": (text_of(FRAME, missing="-"), "--missing -"),
}


@pytest.fixture(scope="module")
def expected():
    return GPUBoostRegressor(n_estimators=4).fit(FRAME.drop(columns="y"), FRAME.y)


def check_same_model(shell, expected, name, options=""):
    assert shell.fingerprint(f"{name} -t y {options}") == expected.booster_.fingerprint
    found = predicted(shell(f"predict model.json {name} {options}"))
    assert found == expected.predict(FRAME).tolist()


@pytest.mark.parametrize("name", AS_THEY_ARE)
def test_a_spelling_gives_the_model_of_the_frame(shell, expected, name):
    write("t.csv", AS_THEY_ARE[name])
    check_same_model(shell, expected, "t.csv")


@pytest.mark.parametrize("name", WITH_OPTIONS)
def test_an_unclear_spelling_names_its_cure(shell, expected, name):
    content, options = WITH_OPTIONS[name]
    write("t.csv", content)
    line = shell.refuses("train t.csv -t y -o model.json")
    assert options in line or (name == "colons" and "--separator" in line)
    check_same_model(shell, expected, "t.csv", options)


def test_parquet_and_compressed_files(shell, expected):
    FRAME.set_axis(FRAME.index[::-1].to_list()).to_parquet("t.parquet")
    check_same_model(shell, expected, "t.parquet")
    write("t.csv.gz", gzip.compress(CLEAN.encode()))
    check_same_model(shell, expected, "t.csv.gz")
    write("t.csv.gz", gzip.compress(CLEAN.encode("cp1252")))
    check_same_model(shell, expected, "t.csv.gz", "--encoding cp1252")


@pytest.mark.parametrize("name", ["a b.csv", "it's;--.csv", "*.csv", "[t].csv", "y=1/?.csv"])
def test_a_file_name_is_only_a_name(shell, expected, name):
    Path("y=1").mkdir()
    for other in ("t.csv", "y=1/t.csv"):
        write(other, "".join(LINES[:50]))
    write(name, CLEAN)
    check_same_model(shell, expected, f'"{name}"')


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (inserted("1,2\n"), "2 cells in line 41, but 6"),
        (inserted("# a remark\n"), "1 cell in line 41"),
        (CLEAN + "1,2,3,4,5,6,7\n", "7 cells in line 122"),
        (CLEAN + CLEAN.replace("\n", ",1\n"), "7 cells in line 122"),
        (CLEAN + "Total\n", "1 cell in line 122"),
        (CLEAN + '1,"open,2024-01-01,1,True,1\n', 'stray " or a huge cell in line 122'),
        (inserted(LINES[0]), "row 41 repeats the header"),
        (CLEAN + f",Total,,,,{FRAME.y.sum():.0f}\n", "row 122: 'y' is the total"),
        (inserted(f",,,,,{FRAME.y.sum()}\n", 1), "row 2: 'y' is the total"),
        (FRAME.to_csv(index_label=False), "row.names = FALSE"),
        (
            text_of(FRAME, missing="#DIV/0!"),
            "column 'price' should hold numbers, but has '#DIV/0!'",
        ),
        (inserted("1,x,31/31/2024,1,True,1\n"), "'day' should hold dates, but has '31/31/2024'"),
        (
            dated("%d/%m/%Y") + "1,x,12/31/2024,1,True,1\n",
            "should hold dmy dates, but has '12/31/2024'",
        ),
        (CLEAN.replace("share", "price"), "several columns named 'price'"),
        (CLEAN.replace("share", "y"), "several columns named 'y'"),
        ("", "is empty"),
        (LINES[0], "no rows"),
        (b"PK\x03\x04" + bytes(60), "Excel workbook"),
        ('{\n  "y": [1, 2]\n}', "is JSON"),
        (b"PAR1" + bytes(60), "damaged Parquet"),
        (gzip.compress(CLEAN.encode()), "is compressed"),
        (bytes(range(255, -1, -1)), "--encoding"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 70 else "",
)
def test_a_damaged_file_is_refused(shell, content, cause):
    write("t.csv", content)
    write("model.json", "an earlier model")
    assert cause in shell.refuses("train t.csv -t y -o model.json")


def test_an_archive_that_is_cut_short_is_refused(shell):
    write("t.csv.gz", gzip.compress(CLEAN.encode())[:-200])
    assert "t.csv.gz is damaged" in shell.refuses("train t.csv.gz -t y -o model.json")


def test_a_value_given_as_the_target_does_not_mark_a_header(shell):
    write("t.csv", CLEAN)
    assert "has no column 'Köln'" in shell.refuses("train t.csv -t Köln -o m.json")


def test_a_series_that_doubles_has_no_total(shell):
    write("t.csv", "x,y\n" + "".join(f"{power},{2**power}\n" for power in range(20)))
    assert shell.train("t.csv -t y").n_features_in_ == 1


def test_decimal_commas_without_a_header_are_not_separators(shell):
    write("t.csv", "".join(f"{row % 3},5;{row % 4},25;{row},75\n" for row in range(30)))
    assert "--separator" in shell.refuses("train t.csv -t 2 -o m.json --no-header --decimal ,")
    model = shell.train("t.csv -t 2 --no-header --decimal , --separator ';'")
    assert model.n_features_in_ == 2
    assert not model.booster_.schema.categories


def test_a_validation_file_must_be_saved_alike(shell):
    write("t.csv", CLEAN)
    write("v.csv", text_of(FRAME, ";", **COMMAS))
    assert "save them alike" in shell.refuses("train t.csv -t y -o m.json --valid v.csv")


def test_a_fault_far_down_a_file_is_found(shell, monkeypatch):
    monkeypatch.setattr(files, "BATCH_CELLS", 1)
    top = "x,y\n" + "".join(f"{row % 977},{row}.5\n" for row in range(50_000))
    write("t.csv", top + "oops,1\n")
    assert "row 50,002: column 'x' should hold numbers" in shell.refuses(
        "train t.csv -t y -o m.json"
    )
    write("t.csv", top + "1,2,3\n")
    assert "3 cells in line 50,002" in shell.refuses("train t.csv -t y -o m.json")
    write("t.csv", top.encode() + b"\xe9,1\n")
    assert "line 50,002" in shell.refuses("train t.csv -t y -o m.json")


def test_late_rows_can_settle_the_order_of_dates(shell, monkeypatch):
    monkeypatch.setattr(files, "BATCH_CELLS", 1)
    monkeypatch.setattr(census, "MOST_WORDS", 100)
    clocks = [f"{minute // 60}:{minute % 60:02}" for minute in range(1440)]
    write_column([f"03/{day}/2024 {clock}" for day in (11, 12, 13) for clock in clocks])
    assert "dates (mdy)" in shell("train t.csv -t y -o m.json --rounds 1 --no-score").err


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1,200", "950", "13,475"], "--decimal , or --thousands ,"),
        (["1.200", "950", "13.475"], "--thousands . if it does"),
        (["$5", "€6", "$7"], "mixes the units '$', '€'"),
        (["5%", "0.06", "7%"], "mixes the units"),
        (["1.5 kg", "2.5 kg", "3.5 kg"], "Write plain numbers"),
        (["0", "1", "1", "maybe"], "--categorical x"),
        (["1.5", "2.5", "3.5", *["none yet"] * 20], "--missing 'none yet'"),
        (["01/02/2024", "01/03/2024"], "--dates dmy or mdy"),
        ([f"{weight} kg" for weight in range(30)], "numbers with units, such as '0 kg'"),
        (["7. März 2024", "8. Mai 2024"], "Write it like 2024-01-31"),
        (["15-janv-23", "16-févr.-23"], "Write it like 2024-01-31"),
        (["Jan 1st, 2024", "Feb 2nd, 2024"], "Write it like 2024-01-31"),
        (["2024年1月5日", "2024年2月6日"], "Write it like 2024-01-31"),
        ([*(f"{i},5" for i in range(30)), *"abcdefghijkl"], "--decimal ,"),
        ([str(2**53), str(2**53 + 1), "5"], "with --categorical"),
        (["007", "1,5", "2,5", "3,5"], "--decimal ,"),
    ],
)
def test_numbers_never_become_categories_unasked(shell, cells, cause):
    write_column(cells * 5)
    assert cause in shell.refuses("train t.csv -t y -o model.json")
    assert len(shell.train("t.csv -t y --categorical x").booster_.schema.categories[0]) > 1


@pytest.mark.parametrize(
    ("cells", "categories"),
    [
        (["01067", "10115", "NA"], (1067, 10115)),
        (["007", "7"], ("007", "7")),
        (["01067", "EC2", "SW1"], ("01067", "EC2", "SW1")),
        (["NA", "US", "DE", "N/A"], ("DE", "NA", "US")),
        (["NA", "Mild", "None"], ("Mild", "None")),
        (["A", "B", "C", "0"], ("0", "A", "B", "C")),
        (["36 months", "60 months"], ("36 months", "60 months")),
        (["yes", "no"], ("no", "yes")),
        (["1" * 25, "1" * 24 + "2"], ("1" * 25, "1" * 24 + "2")),
        (["10.0.0.1", "10.0.0.2"], ("10.0.0.1", "10.0.0.2")),
        (["two\nlines", 'a "b"'], ('a "b"', "two\nlines")),
    ],
)
def test_codes_and_words_are_categories(shell, cells, categories):
    write_column([cell for cell in cells for _ in range(5)])
    assert shell.train("t.csv -t y").booster_.schema.categories == {0: categories}
    assert len(set(predicted(shell("predict model.json t.csv")))) == len(cells)


@pytest.mark.parametrize(
    "spell",
    [
        lambda i: str(1_700_000_000 + i),
        lambda i: str(2**62 + i),
        lambda i: f"{i:02}",
        lambda i: f"2024-01-01 00:00:{i:02}",
        lambda i: f"{i % 12 or 12}:30 {'PM' if i > 11 else 'AM'}",
        lambda i: f"{10 * i}:15:00",
        lambda i: f"{2000 + i}-06",
        lambda i: ("-inf", *map(str, range(22)), "inf")[i],
    ],
)
def test_close_quantities_are_told_apart(shell, spell):
    write_column([spell(i) for i in range(24)])
    model = shell.train("t.csv -t y --learning-rate 1 --set reg_lambda=0")
    assert not model.booster_.schema.categories
    assert predicted(shell("predict model.json t.csv")) == pytest.approx(
        [i + 0.5 for i in range(24)], abs=1e-3
    )


@pytest.mark.parametrize("batch", [1000, 70_000])
@pytest.mark.parametrize("extra", [0, 1])
def test_spellings_are_counted_across_batches_up_to_the_limit(batch, extra):
    texts = [str(number) for number in range(MAX_CATEGORIES + extra)]
    cells, found = pa.array(texts * 3), census.Census(Notation())
    for first in range(0, len(cells), batch):
        found.add(cells[first : first + batch])
    assert found.n_distinct_numbers == len(texts)
    assert found.spellings == (None if extra else set(texts))
