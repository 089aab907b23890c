"""Print the table of a result that `python -m benchmarks --output` saved, and draw its chart."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from benchmarks import ratios, standings


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.show", description=__doc__)
    parser.add_argument("result", type=Path, metavar="FILE.json")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="needs matplotlib")
    arguments = parser.parse_args(argv)
    try:
        saved = json.loads(arguments.result.read_bytes())
        rows, has_cases = saved["rows"], "summary" in saved
        print(standings.markdown(rows) if has_cases else ratios.markdown(rows))
        if arguments.chart:
            from benchmarks.chart import draw

            draw(standings.standings(rows) if has_cases else [], arguments.chart)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
