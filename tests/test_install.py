"""Install the package into a clean environment, as a wheel and from a git URL."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.installs import ROOT, TABLE, TRAIN, expected_fingerprint, run

pytestmark = pytest.mark.install

UV = (sys.executable, "-m", "uv", "--quiet", "--no-config", "--system-certs")

LIBRARY = """
import csv, gpuboost
rows = list(csv.reader(open("table.csv")))[1:]
X, y = [[float(size), city] for size, city, _ in rows], [row[2] for row in rows]
print(gpuboost.GPUBoostClassifier(n_estimators=3).fit(X, y).booster_.fingerprint)
print(gpuboost.__file__)
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, without anything that git ignores."""
    folder = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    for command in (("init",), ("add", "."), (*author, "commit", "--no-gpg-sign", "-m", "All")):
        run("git", *command, cwd=folder)
    return folder


def install(requirement, folder):
    run(*UV, "pip", "install", "--python", folder / "env", requirement, cwd=folder)


def prepare(folder):
    run(*UV, "venv", "--python", sys.executable, "env", cwd=folder)
    (folder / "table.csv").write_text(TABLE)
    return folder / "env" / "bin"


def check_library(folder):
    fingerprint, path = run(folder / "env/bin/python", "-c", LIBRARY, cwd=folder).splitlines()
    assert fingerprint == expected_fingerprint()
    package = Path(path).parent
    assert package.is_relative_to(folder)
    for source, installed in (
        (ROOT / "kernels", package / "kernels"),
        (ROOT / "gpuboost", package),
    ):
        for file in (*source.rglob("*.py"), *source.glob("*.cu*")):
            assert (installed / file.relative_to(source)).read_bytes() == file.read_bytes()


def check_command_line(folder):
    program = folder / "env/bin/gpuboost"
    assert expected_fingerprint() in run(program, *TRAIN, cwd=folder)
    assert run(program, "predict", "model.json", "table.csv", cwd=folder).count("\n") == 61


def test_a_wheel_built_from_the_source_archive(repository, tmp_path):
    run(*UV, "build", "--python", sys.executable, "--out-dir", tmp_path, cwd=repository)
    (wheel,), programs = tmp_path.glob("*.whl"), prepare(tmp_path)
    install(str(wheel), tmp_path)
    check_library(tmp_path)
    bare = subprocess.run([programs / "gpuboost"], cwd=tmp_path, capture_output=True, text=True)
    assert (bare.returncode, bare.stderr.count("\n")) == (1, 1)
    assert "pip install duckdb pyarrow typer" in bare.stderr
    install(f"{wheel}[cli]", tmp_path)
    check_command_line(tmp_path)


def test_a_git_url(repository, tmp_path):
    prepare(tmp_path)
    install(f"gpuboost[cli] @ git+{repository.as_uri()}", tmp_path)
    check_library(tmp_path)
    check_command_line(tmp_path)
