"""Every kernel variant, through NVIDIA's own compiler."""

import functools
import importlib.metadata
import re
import subprocess

import pytest

from gpuboost.backends.cuda import source
from gpuboost.backends.cuda.scoring.modules import gradient_text
from gpuboost.backends.cuda.shap import shap_source
from gpuboost.explain import plan
from gpuboost.objectives.logistic import sigmoid
from gpuboost.task_params import TaskParams
from tests.random_fits import TASKS

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")

READERS = {TaskParams(**task).make_objective().read_gradient for task, _ in TASKS}
READERS = {reader.__name__: gradient_text(reader) for reader in READERS}
SCORINGS = [source.Scoring(bounded, noisy) for bounded in (False, True) for noisy in (False, True)]
MODULES = {
    "table": source.table_source(),
    "cells": source.cell_source(),
    "links": source.link_source(sigmoid),
    **{
        f"predict, {nodes=}, {shared=}, {sets=}": source.predict_source(*nodes, shared, sets)
        for nodes in ((4, True), (4, False), (8, False))
        for shared in (False, True)
        for sets in (False, True)
    },
    **{
        f"shap, {points=}, {pairs=}, {shared=}": shap_source(points, pairs, shared)
        for points in plan.WIDTHS
        for pairs in (False, True)
        for shared in (False, True)
    },
    "level": source.level_source(),
    **{name: source.gradient_source(READERS[name]) for name in sorted(READERS)},
    **{f"ragged, {scoring}": source.ragged_source(scoring) for scoring in SCORINGS},
    **{
        f"width {width}, {blocks=}, {scoring}": source.byte_source(width, blocks, scoring)
        for width in source.WIDTHS
        for blocks in (1, 2)
        for scoring in SCORINGS
    },
}
ARCHITECTURES = [75, 90, 120, *(pytest.param(sm, marks=pytest.mark.slow) for sm in (80, 100))]


@functools.cache
def compile_module(name, architecture):
    """Return the assembler's report and the binary."""
    added_by_cupy = "-ftz=true", "--device-as-default-execution-space"
    flags = [*source.OPTIONS, f"-arch=sm_{architecture}", *added_by_cupy, "--ptxas-options=-v"]
    _, program = nvrtc.nvrtcCreateProgram(MODULES[name].encode(), b"module.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
    report = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, report)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, report.decode()
    binary = bytes(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, binary)
    return report.decode(), binary


def disassemble(binary, folder):
    (folder / "module.cubin").write_bytes(binary)
    files = importlib.metadata.files("nvidia-cuda-nvdisasm")
    tool = next(file.locate() for file in files if file.name == "nvdisasm")
    return subprocess.check_output([tool, "-c", folder / "module.cubin"], text=True)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", MODULES)
def test_compiles_without_spills_or_warnings(name, architecture):
    report, _ = compile_module(name, architecture)
    spills = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", report)
    assert spills == [("0", "0")] * MODULES[name].count("__global__"), report
    assert "warning" not in report


@pytest.mark.parametrize("architecture", [75, 120])
@pytest.mark.parametrize("name", [name for name in MODULES if name.startswith(("width", "ragged"))])
def test_histograms_use_native_atomics_and_fit(name, architecture, tmp_path):
    report, binary = compile_module(name, architecture)
    if width := next(map(int, re.findall(r"width (\d+)", name)), 0):
        static = max(map(int, re.findall(r"(\d+) bytes smem", report)))
        reserved = 1024  # by the driver, for each block
        assert static + reserved + source.table_bytes(width) <= source.search_bytes(width)

    listing = disassemble(binary, tmp_path)
    assert set(re.findall(r"\bATOMS[.\w]*", listing)) == {"ATOMS.ADD"}
    assert not re.search(r"\bATOM\S*\.CAS", listing)


@pytest.mark.parametrize("architecture", [75, 90])
@pytest.mark.parametrize(("nodes", "bits"), [((4, True), 64), ((4, False), 128), ((8, False), 128)])
def test_a_step_down_a_tree_is_one_load(nodes, bits, architecture, tmp_path):
    _, binary = compile_module(f"predict, {nodes=}, shared=True, sets=False", architecture)
    listing = disassemble(binary, tmp_path)
    blocks = re.split(r"^\.L_\w+:|\bBRA\b", listing, flags=re.M)
    steps = [block for block in blocks if re.search(r"\bLDS\b", block)]  # which read the keys
    assert steps
    for step in steps:
        assert re.findall(r"\bLDG\.E(?:\.(\d+))?", step) == [str(bits)] * 4, step


def test_shap_adds_without_waiting_for_a_load(tmp_path):
    name = f"shap, points={plan.WIDTHS[0]}, pairs=True, shared=True"
    listing = disassemble(compile_module(name, 90)[1], tmp_path)
    assert re.search(r"\bREDG?\.E\.ADD\.F64\.RN", listing)
    assert not re.search(r"\bATOM", listing)
