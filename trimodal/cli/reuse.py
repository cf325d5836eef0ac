"""Commands that use a finished run, or other people's predictions."""

from pathlib import Path
from typing import Annotated

import typer

import trimodal
from trimodal.cli.options import Data, Device, Overrides, Seed, Workers

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a finished run.")]
OutFolder = Annotated[Path, typer.Option("--out", help="A new folder for the results.")]


def report(run: RunArgument) -> None:
    """Write a run's report again, from its saved files."""
    from trimodal.results.result import write_report

    typer.echo(f"Report: {write_report(run)}")


def predict(
    run: RunArgument,
    data: Data,
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    overrides: Overrides = None,
    workers: Workers = None,
    device: Device = "auto",
) -> None:
    """Give research estimates for new recordings, from a run's saved model."""
    from trimodal.recipe.files import parse_overrides

    trimodal.predict(run, data, out, parse_overrides(overrides), workers=workers, device=device)


def validate(
    run: RunArgument,
    data: Data,
    out: OutFolder,
    ids_differ: Annotated[
        bool, typer.Option("--ids-differ", help="An id in both corpora is not the same person.")
    ] = False,
    overrides: Overrides = None,
    workers: Workers = None,
    device: Device = "auto",
) -> None:
    """Score a run's unchanged model on a second labelled corpus, without the people who are in both."""
    from trimodal.recipe.files import parse_overrides

    changes = parse_overrides(overrides)
    trimodal.validate(run, data, out, changes, ids_differ=ids_differ, workers=workers, device=device)


def evaluate(
    predictions: Annotated[list[Path], typer.Argument(help="CSV files of predictions, one for each system.")],
    out: OutFolder,
    seed: Seed = 0,
    overrides: Overrides = None,
) -> None:
    """Give metrics, intervals, late fusion and a report for predictions from any tool."""
    from trimodal.recipe.files import parse_overrides

    trimodal.evaluate(predictions, out, seed, parse_overrides(overrides))


def export(
    run: RunArgument,
    out: OutFolder,
    data: Annotated[Path | None, typer.Option(help="The run's data, if they have moved since.")] = None,
    shareable: Annotated[bool, typer.Option("--shareable", help="Write aggregates only.")] = False,
    workers: Workers = None,
) -> None:
    """Write a run's features, predictions and split as Parquet and as a `datasets` DatasetDict."""

    trimodal.export(run, out, data, shareable=shareable, workers=workers)
