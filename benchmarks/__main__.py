"""Time gpuboost beside other libraries, and print a Markdown table.

The time is the median of the whole fit, binning included. Each measurement has a fresh process
and follows a small warm-up fit, and a fit that still loads code does not count. Libraries take
turns, and each repeat has other data. --output also keeps the peak memory beyond the input, and
`python -m benchmarks.show` prints such a file again or draws it.
The exit status is 1 if any measurement failed.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import interfaces, ratios, scaling, serving, startup
from benchmarks.arguments import add_shared_options, positive
from benchmarks.case import Case
from benchmarks.cases import SHAPES
from benchmarks.comparison import Settings, compare
from benchmarks.features import FEATURES
from benchmarks.libraries import BASELINE, LIBRARIES
from benchmarks.provenance import describe
from benchmarks.results import save
from benchmarks.standings import markdown
from benchmarks.summary import summarise
from gpuboost.threads import count_threads

SUITES = {"shapes": SHAPES, "features": FEATURES, "data": [], "all": [*SHAPES, *FEATURES]}
TARGET_SUITES = {  # they have no cases
    "serving": serving.run,
    "interfaces": interfaces.run,
    "startup": startup.run,
    "threads": scaling.run,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--suite",
        choices=[*SUITES, *TARGET_SUITES],
        help="shapes (the default), features (a case for each), all, or data (none of these); "
        "the sets of --data are added to each. These print ratios beside their targets: "
        "serving (prediction, SHAP and files), interfaces (each way to train), startup (a new "
        "process) and threads (one against two)",
    )
    choice.add_argument(
        "--cases",
        nargs="+",
        metavar="CASE",
        help=f"any of {', '.join(case.name for case in SUITES['all'])} and those of --data",
    )
    add(
        "--libraries",
        nargs="+",
        choices=LIBRARIES,
        metavar="LIBRARY",
        help=f"any of {', '.join(LIBRARIES)} (default: all that suit the device, or for "
        "the features suite gpuboost and xgboost)",
    )
    add("--device", choices=("cpu", "cuda"), default="cpu", help="where to train (default: cpu)")
    add("--repeats", type=positive(int), default=3, help="data seeds, or turns (default: 3)")
    add("--threads", type=positive(int), help="for every library (default: all usable cores)")
    add(
        "--min-seconds",
        type=float,
        default=1.0,
        help="repeat a fit within its process until this much time has passed (default: 1)",
    )
    add(
        "--data",
        type=Path,
        metavar="FOLDER",
        help="add the Parquet files that FOLDER/datasets.json lists by name, file and task "
        "(binary, multiclass, regression, count or ranking); the label is the column 'target', "
        "and a query's id is 'qid'",
    )
    add("--output", type=Path, metavar="FILE.json", help="save every figure, versions and hardware")
    add_shared_options(parser)
    return parser


def _choose_cases(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> list[Case]:
    real: list[Case] = []
    if arguments.data:
        from benchmarks.real_data import real_cases  # needs pandas

        try:
            real = real_cases(arguments.data)
        except OSError as error:
            parser.error(f"--data: {error}")
    elif arguments.suite == "data":
        parser.error("--suite data needs --data")
    if not arguments.cases:
        return [*SUITES[arguments.suite or "shapes"], *real]
    by_name = {case.name: case for case in [*SUITES["all"], *real]}
    for name in arguments.cases:
        if name not in by_name:
            parser.error(f"unknown case {name!r}. The choices are {', '.join(by_name)}")
    return [by_name[name] for name in arguments.cases]


def _settings(arguments: argparse.Namespace) -> Settings:
    threads = count_threads(arguments.threads)
    return Settings(
        arguments.device, threads, arguments.repeats, arguments.scale, arguments.min_seconds
    )


def _run_targets(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> int:
    if arguments.data or arguments.libraries:
        parser.error(f"--suite {arguments.suite} takes neither --data nor --libraries")
    settings = _settings(arguments)
    header = describe(arguments.device, arguments.commit) | {"settings": settings._asdict()}
    rows = []
    for row in TARGET_SUITES[arguments.suite](settings):
        rows.append(row)
        print(ratios.line(row), file=sys.stderr)
        if arguments.output:
            save(arguments.output, header | {"rows": rows})
    print(ratios.markdown(rows))
    return int(any("error" in row for row in rows))


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if arguments.suite in TARGET_SUITES:
        return _run_targets(parser, arguments)
    cases, device = _choose_cases(parser, arguments), arguments.device
    libraries = [name for name, library in LIBRARIES.items() if device in library.devices]
    if arguments.suite == "features":
        libraries = [BASELINE, "xgboost"]
    libraries, settings = arguments.libraries or libraries, _settings(arguments)
    header = describe(device, arguments.commit) | {
        "settings": settings._asdict(),
        "params": {case.name: dict(case.params) for case in cases},
    }

    rows = []
    for row in compare(cases, libraries, settings):
        rows.append(row)
        outcome = row.get("skipped") or row.get("error") or f"{row['seconds']:.3f} s"
        print(f"{row['case']}, seed {row['seed']}, {row['library']}: {outcome}", file=sys.stderr)
        if arguments.output:
            save(arguments.output, header | {"summary": summarise(rows), "rows": rows})
    print(markdown(rows))
    return int(any("error" in row for row in rows))


if __name__ == "__main__":
    sys.exit(main())
