"""Run programs as a user would: outside the checkout, and with nothing of it on the path."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]

TABLE = "size,city,sold\n" + "".join(
    f"{row * 37 % 101}.5,{'abc'[row % 3]},{'yes' if row * 37 % 101 > 50 else 'no'}\n"
    for row in range(60)
)
TRAIN = (
    "train",
    "table.csv",
    "--target",
    "sold",
    "-o",
    "model.json",
    "--rounds",
    "3",
    "--no-score",
)


def run(*command, cwd, **variables):
    inherited = {
        name: v for name, v in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")
    }
    done = subprocess.run(
        command, cwd=cwd, env=inherited | variables, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def expected_fingerprint():
    """Of what TRAIN makes of TABLE, by the checkout's library."""
    from gpuboost import GPUBoostClassifier

    rows = [line.split(",") for line in TABLE.splitlines()[1:]]
    X, y = [[float(size), city] for size, city, _ in rows], [row[2] for row in rows]
    return GPUBoostClassifier(n_estimators=3).fit(X, y).booster_.fingerprint
