"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpuboost.cli.settings import Order


def option(panel: str | None, text: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *flags, help=text, metavar=metavar, rich_help_panel=panel, show_default=False
    )


def column(text: str, *flags: str) -> Any:
    return option("Columns", text, *flags, metavar="COLUMN")


def _reading(text: str, *flags: str, metavar: str | None = None) -> Any:
    return option("Reading CSV", text, *flags, metavar=metavar)


DATA = typer.Argument(help="A CSV or Parquet file, or - for standard input.", metavar="DATA")
Data = Annotated[Path, DATA]
ModelPath = Annotated[
    Path, typer.Argument(help="A model saved by gpuboost or by XGBoost.", metavar="MODEL")
]

Separator = Annotated[
    str | None, _reading("Between cells, such as ';' or tab. Found if not given.", metavar="CHAR")
]
Encoding = Annotated[
    str | None, _reading("Such as cp1252 or utf-16. UTF-8 if not given.", metavar="NAME")
]
Skip = Annotated[int, _reading("Lines above the header.", metavar="N")]
Header = Annotated[
    bool | None,
    _reading("Without a header, the columns are named 0, 1, 2...", "--header/--no-header"),
]
Decimal = Annotated[str | None, _reading("The decimal mark: . or ,", metavar="CHAR")]
Thousands = Annotated[str | None, _reading("The thousands mark: , or .", metavar="CHAR")]
Dates = Annotated[Order | None, _reading("The order of day, month and year in 01/02/03.")]
Missing = Annotated[
    list[str] | None, _reading("A further word for a missing value. Repeatable.", metavar="WORD")
]

Device = Annotated[str | None, option("Running", "auto, cpu, cuda or cuda:N.", metavar="NAME")]
Threads = Annotated[int | None, option("Running", "All cores if not given.", metavar="N")]

Keep = Annotated[
    list[str] | None,
    column("Copy this to the output. Repeatable. If not given, all but the features are copied."),
]
KeepAll = Annotated[bool, option("Columns", "Copy every column to the output.", "--keep-all")]
Ignore = Annotated[list[str] | None, column("Neither read nor copy this. Repeatable.")]
Offset = Annotated[str | None, column("Each row's base margin, or 0 for none.")]
