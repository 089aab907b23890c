import csv
import importlib.util
import io
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

import gpuboost
from gpuboost.cli import run

if not all(map(importlib.util.find_spec, ("duckdb", "pandas", "pyarrow", "typer"))):
    collect_ignore_glob = ["test_*.py"]


class Result(NamedTuple):
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.reader(io.StringIO(self.out, newline="")))


class Shell:
    """Runs the command line in this process, in an empty folder."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, command, status=0):
        found = run(shlex.split(command))
        result = Result(*self._capsys.readouterr())
        assert found == status, result.err
        return result

    def refuses(self, command, status=1):
        """The one line of the error. No file may have changed."""
        before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        result = self(command, status)
        assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
        *comments, line = result.err.splitlines()
        assert line.startswith("error: ")
        assert not any("error" in comment for comment in comments)
        return line

    def train(self, arguments):
        """The estimator of a short fit."""
        self(f"train {arguments} -o model.json --rounds 4 --no-score")
        return gpuboost.load_model("model.json")

    def fingerprint(self, arguments):
        return self.train(arguments).booster_.fingerprint


@pytest.fixture
def shell(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys)
