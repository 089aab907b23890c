"""Check gpuboost on a real GPU, in under 8 minutes, and write FOLDER/gpu.json.

It needs no network and no installation. Each stage has its own process and time limit, and its
results are saved as they come. The exit status is 1 unless every stage passed.
"""

import argparse
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks import ROOT
from benchmarks.arguments import add_shared_options, positive
from benchmarks.gpu_check.driver import Stage, run_stages
from benchmarks.gpu_check.options import Options
from benchmarks.gpu_check.report import Report
from benchmarks.provenance import describe

DEADLINE_SECONDS = 455  # leaves time to start and to clean up

# The limits add up to more than the deadline, so the last stage gets what the others leave.
# The sanitizer's four processes follow the fingerprints, which leave the kernels in CuPy's cache.
STAGES = [
    Stage("cache", "benchmarks.gpu_check.warm_cache", 60),
    Stage("tests", "benchmarks.gpu_check.marked_tests", 170),
    Stage("fingerprints", "benchmarks.gpu_check.fingerprints", 150),
    Stage("sanitizer", "benchmarks.gpu_check.sanitizer", 100),
    Stage("kernels", "benchmarks.gpu_check.kernel_times", 70),
    Stage("serving", "benchmarks.gpu_check.serving", 70),
    Stage("peers", "benchmarks.gpu_check.peers", 300),
]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check", description=__doc__)
    add = parser.add_argument
    add(
        "--output",
        type=Path,
        default=ROOT / "benchmarks" / "results",
        metavar="FOLDER",
        help="where to write gpu.json (default: benchmarks/results)",
    )
    add(
        "--stages",
        nargs="+",
        choices=[stage.name for stage in STAGES],
        metavar="STAGE",
        help="any of cache (compile the CPU's loops), tests (pytest -m gpu), "
        "sanitizer (compute-sanitizer's four tools), "
        "fingerprints (CPU against GPU), kernels (each one's time against its floor), "
        "serving (prediction and SHAP beside XGBoost) and peers "
        "(XGBoost and Falcata, if they can be imported) (default: all)",
    )
    add("--rounds", type=positive(int), default=100, help="of each timed fit (default: 100)")
    add(
        "--deadline",
        type=positive(float),
        default=DEADLINE_SECONDS,
        metavar="SECONDS",
        help="for all stages together (default: %(default)s)",
    )
    add(
        "--stage-limit",
        type=positive(float),
        metavar="SECONDS",
        help="for each stage, instead of its own limit",
    )
    add_shared_options(parser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    deadline = time.monotonic() + arguments.deadline
    stages = [
        stage._replace(limit_seconds=arguments.stage_limit or stage.limit_seconds)
        for stage in STAGES
        if not arguments.stages or stage.name in arguments.stages
    ]
    report = Report(arguments.output.resolve() / "gpu.json")
    sizes = {"scale": arguments.scale, "rounds": arguments.rounds}
    report.start(describe("cuda", arguments.commit) | sizes, [stage.name for stage in stages])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        passed = run_stages(stages, Options(Path(scratch), **sizes), report, deadline)
    print(f"The results are in {report.path}")
    return 0 if passed else 1


if __name__ == "__main__":
    # Signals do not reach a stage's own process group, so unwind in order to end it.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    sys.exit(main())
