"""The commands and their options. Each imports its work when it runs, so `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gpuboost
from gpuboost.cli import options as o
from gpuboost.cli.settings import (
    STANDARD_STREAM,
    Roles,
    Scoring,
    Selection,
    TaskName,
    layout_of,
    notation_of,
    running_of,
)

app = typer.Typer(
    help="Gradient-boosted trees for CSV and Parquet files, on a GPU or the CPU.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"gpuboost {gpuboost.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    pass


def _model(text: str, *flags: str, metavar: str | None = None) -> Any:
    return o.option("Model", text, *flags, metavar=metavar)


def _output(text: str) -> Any:
    return o.option(None, text, "--output", "-o", metavar="FILE")


@app.command()
def train(
    data: o.Data,
    target: Annotated[
        list[str],
        o.option(None, "What to predict. Repeatable.", "--target", "-t", metavar="COLUMN"),
    ],
    output: Annotated[Path, _output("The model file to write, such as model.json.")],
    valid: Annotated[Path | None, o.option(None, "Score on this file.", metavar="FILE")] = None,
    ignore: Annotated[list[str] | None, o.column("Leave this out. Repeatable.")] = None,
    categorical: Annotated[list[str] | None, o.column("Read as categories. Repeatable.")] = None,
    numeric: Annotated[list[str] | None, o.column("Read as numbers. Repeatable.")] = None,
    weight: Annotated[str | None, o.column("Each row's weight.")] = None,
    query: Annotated[str | None, o.column("Rank the rows that share a value of this.")] = None,
    offset: Annotated[str | None, o.column("Each row's base margin.")] = None,
    drop_unlabelled: Annotated[
        bool, o.option("Columns", "Leave out rows without a target.", "--drop-unlabelled")
    ] = False,
    task: Annotated[TaskName | None, _model("Inferred from the target if not given.")] = None,
    objective: Annotated[str | None, _model("Such as count:poisson.", metavar="NAME")] = None,
    metric: Annotated[list[str] | None, _model("Such as auc. Repeatable.", metavar="NAME")] = None,
    rounds: Annotated[
        int | None, _model("If not given, these and the rest are tuned.", metavar="N")
    ] = None,
    learning_rate: Annotated[float | None, _model("Each tree's weight.", metavar="RATE")] = None,
    max_depth: Annotated[int | None, _model("Each tree's depth.", metavar="N")] = None,
    seed: Annotated[int | None, _model("For all random choices.", metavar="N")] = None,
    settings: Annotated[
        list[str] | None, _model("Any other parameter. Repeatable.", "--set", metavar="NAME=VALUE")
    ] = None,
    device: o.Device = None,
    threads: o.Threads = None,
    time_limit: Annotated[
        float | None, o.option("Running", "Stop training after this long.", metavar="SECONDS")
    ] = None,
    checkpoint: Annotated[
        str | None, o.option("Running", "Save rounds here, and resume from them.", metavar="FOLDER")
    ] = None,
    stream: Annotated[
        bool | None, o.option("Running", "Keep the table on disk. Large ones are by default.")
    ] = None,
    progress: Annotated[
        bool | None, o.option("Running", "Show training's bar. A terminal does by default.")
    ] = None,
    score: Annotated[
        bool, o.option("Running", "With --rounds and no --valid, a score takes a second fit.")
    ] = True,
    separator: o.Separator = None,
    encoding: o.Encoding = None,
    skip: o.Skip = 0,
    header: o.Header = None,
    decimal: o.Decimal = None,
    thousands: o.Thousands = None,
    dates: o.Dates = None,
    missing: o.Missing = None,
) -> None:
    """Train a model to predict one column of a table from the others."""
    from gpuboost.cli.train import Job, read_params, run_training

    params = read_params(
        settings or (),
        objective=objective,
        eval_metric=metric or None,
        n_estimators=rounds,
        learning_rate=learning_rate,
        max_depth=max_depth,
        random_state=seed,
        device=device,
        n_jobs=threads,
        time_limit=time_limit,
        checkpoint=checkpoint,
        progress=progress,
    )
    roles = Roles(target, weight, query, offset, ignore or (), categorical or (), numeric or ())
    layout = layout_of(separator, encoding, skip, header)
    notation = notation_of(decimal, thousands, dates, missing)
    run_training(
        Job(
            data,
            output,
            valid,
            roles,
            layout,
            notation,
            task,
            params,
            drop_unlabelled,
            stream,
            score,
        )
    )


@app.command()
def predict(
    model_path: o.ModelPath,
    data: o.Data,
    output: Annotated[
        Path, _output("A .csv or .parquet file. Standard output if not given.")
    ] = STANDARD_STREAM,
    keep: o.Keep = None,
    keep_all: o.KeepAll = False,
    ignore: o.Ignore = None,
    offset: o.Offset = None,
    device: o.Device = None,
    threads: o.Threads = None,
    separator: o.Separator = None,
    encoding: o.Encoding = None,
    skip: o.Skip = 0,
    header: o.Header = None,
    decimal: o.Decimal = None,
    thousands: o.Thousands = None,
    dates: o.Dates = None,
    missing: o.Missing = None,
) -> None:
    """Write a prediction for each row of a table, in the same order."""
    from gpuboost.cli.predict import run_prediction

    job = Scoring(
        model_path,
        layout_of(separator, encoding, skip, header),
        notation_of(decimal, thousands, dates, missing),
        Selection(keep, keep_all, ignore or (), offset),
        running_of(device, threads),
    )
    run_prediction(job, data, output)


@app.command()
def explain(
    model_path: o.ModelPath,
    data: Annotated[Path | None, o.DATA] = None,
    output: Annotated[Path | None, _output("Write each row's SHAP values to a table.")] = None,
    top: Annotated[int, typer.Option(help="Features to show; 0 for all.", min=0, metavar="N")] = 20,
    keep: o.Keep = None,
    keep_all: o.KeepAll = False,
    ignore: o.Ignore = None,
    offset: o.Offset = None,
    device: o.Device = None,
    threads: o.Threads = None,
    separator: o.Separator = None,
    encoding: o.Encoding = None,
    skip: o.Skip = 0,
    header: o.Header = None,
    decimal: o.Decimal = None,
    thousands: o.Thousands = None,
    dates: o.Dates = None,
    missing: o.Missing = None,
) -> None:
    """Rank the features: by their SHAP values on a table, or without one by their gain."""
    from gpuboost.cli.explain import run_explanation

    job = Scoring(
        model_path,
        layout_of(separator, encoding, skip, header),
        notation_of(decimal, thousands, dates, missing),
        Selection(keep, keep_all, ignore or (), offset),
        running_of(device, threads),
    )
    run_explanation(job, data, output, top)


@app.command()
def doctor() -> None:
    """Check the GPU, its driver and CuPy, and train a small model on each device."""
    from gpuboost.cli.doctor import run_doctor

    if not run_doctor():
        raise typer.Exit(1)
