"""Whole programs, each in a new interpreter, as a user starts them."""

import os
import subprocess
import sys

from benchmarks import ROOT
from benchmarks.isolation import ProcessError


def run_python(*arguments: object, **environment: str) -> None:
    """Run in the checkout's root, so that its gpuboost is the one imported."""
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )
    if process.returncode:
        raise ProcessError(process.stderr.strip() or f"exit code {process.returncode}")
