"""The examples and links of README.md and docs/."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from gpuboost import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ELSEWHERE = {"dask.md"}  # its examples run with the tests that have a cluster


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p.name not in ELSEWHERE], ids=lambda p: p.name
)
@pytest.mark.usefixtures("short_trials")
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in examples(page):
        exec(block, names)
    assert any(type(value).__module__.startswith("gpuboost") for value in names.values())


def commands(page):
    """The arguments of each shell line that runs gpuboost, by itself or as Docker's image."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.S)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    words = (
        shlex.split(line, comments=True) for line in lines if re.match("gpuboost|docker run", line)
    )
    return [each[each.index("gpuboost") + 1 :] for each in words]


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
@pytest.mark.usefixtures("short_trials")
def test_the_commands_run(page, tmp_path, monkeypatch, capsys):
    pytest.importorskip("duckdb")
    monkeypatch.chdir(tmp_path)
    prices = np.random.default_rng(0).uniform(1, 9, 200)
    rows = "".join(f"{price:.2f},{3 * price:.2f},{price > 5}\n" for price in prices)
    for name in ("sales.csv", "new.csv"):
        Path(name).write_text(f"price,revenue,returned\n{rows}")
    for arguments in commands(page):
        assert cli.run(arguments) == 0, capsys.readouterr().err
        assert "-o" not in arguments or Path(arguments[arguments.index("-o") + 1]).stat().st_size


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
