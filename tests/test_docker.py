"""Check the Dockerfile without a Docker engine: lint it, and carry out its steps in a folder."""

import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path
from string import Template

import pytest

from tests.installs import ROOT, TABLE, TRAIN, expected_fingerprint, run

DOCKERFILE = ROOT / "docker" / "Dockerfile"

# Loads the installed NVRTC as CuPy does, which needs no GPU.
NVRTC = "import cupy; from cupy_backends.cuda.libs import nvrtc; print(nvrtc.getVersion()[0])"


def instructions(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [line.split(maxsplit=1) for line in lines if line.strip() and line[0] != "#"]


def test_hadolint_finds_nothing():
    program = shutil.which("hadolint", path=sysconfig.get_path("scripts")) or shutil.which(
        "hadolint"
    )
    if program is None:
        pytest.skip("hadolint comes with the lint extra")
    assert run(program, "--no-color", DOCKERFILE, cwd=ROOT) == ""


def test_the_image_is_not_run_as_root():
    assert dict(instructions(DOCKERFILE.read_text()))["USER"].split(":")[0] not in ("0", "root")


def test_any_user_may_write_to_the_caches():
    steps = dict(instructions(DOCKERFILE.read_text()))
    variables = dict(pair.split("=") for pair in steps["ENV"].split())
    caches = {variables[name] for name in ("HOME", "NUMBA_CACHE_DIR", "CUPY_CACHE_DIR")}
    assert caches <= set(steps["RUN"].removeprefix("install -d -m 777 ").split())
    assert "-m 777 " in steps["RUN"]


class Image:
    """A folder in place of the root. Each stage keeps only what it copies from the one before."""

    def __init__(self, root):
        self.root, self.settings = root, {}
        self._earlier = root.with_name("earlier")
        text = re.sub(r'(?<=[\s="])/(?=opt|cache|data)', f"{root}/", DOCKERFILE.read_text())
        for name, rest in instructions(text):
            if name in ("USER", "WORKDIR", "ENTRYPOINT", "CMD"):
                self.settings[name] = rest
            else:
                getattr(self, f"_{name.lower()}")(rest)

    def _from(self, _):
        if self.root.exists():
            self.root.rename(self._earlier)
        self.root.mkdir()
        base = Path(sys.base_prefix, "bin")
        self.variables = {"PATH": os.pathsep.join([str(base), os.defpath])}

    def _env(self, rest):
        for name, _, value in (pair.partition("=") for pair in shlex.split(rest)):
            self.variables[name] = Template(value).substitute(self.variables)

    _arg = _env

    def _copy(self, rest):
        *sources, target = rest.split()
        if sources[0].startswith("--from="):
            Path(target).parent.mkdir(parents=True, exist_ok=True)
            (self._earlier / Path(sources[1]).relative_to(self.root)).rename(target)
            return
        for source in sources:
            assert f"!{source}" in (ROOT / ".dockerignore").read_text().split()
            if (ROOT / source).is_dir():
                shutil.copytree(ROOT / source, target, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                Path(target).mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / source, target)

    def _run(self, rest):
        # Some systems have only python3, where the base image has python too.
        python = f'python() {{ {shlex.quote(sys._base_executable)} "$@"; }}'
        run("sh", "-c", f"{python}; {rest}", cwd=self.root, **self.variables)

    def start(self, *arguments, program=None):
        """As `docker run` without --gpus."""
        command = [program] if program else json.loads(self.settings["ENTRYPOINT"])
        arguments = arguments or json.loads(self.settings["CMD"])
        variables = self.variables | {"CUDA_VISIBLE_DEVICES": ""}
        return run(*command, *arguments, cwd=self.settings["WORKDIR"], **variables)


@pytest.mark.install
def test_the_steps_install_a_program_that_falls_back_to_the_cpu(tmp_path):
    image = Image(tmp_path / "root")
    Path(image.settings["WORKDIR"], "table.csv").write_text(TABLE)
    assert "doctor" in image.start()
    report = image.start(*TRAIN)
    assert "on cpu" in report
    assert expected_fingerprint() in report
    assert image.start("-c", NVRTC, program="python") == "12\n"
    # The user can write only to the caches and to the data.
    assert list(image.root.glob("cache/numba/**/*.nbi"))
    assert not list(image.root.glob("opt/**/*.nbi"))
