"""The commands that use a finished run or another tool's predictions, and `power`."""

from pathlib import Path
from typing import Annotated

import typer

import trimodal
from trimodal.cli.options import Data, Device, Overrides, Seed, Workers
from trimodal.cli.workers import start_early
from trimodal.markup import figure
from trimodal.recipe.files import parse_overrides
from trimodal.terminal import console

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a finished run.")]
OutFolder = Annotated[Path, typer.Option("--out", help="A new folder for the results.")]


def report(
    run: RunArgument,
    title: Annotated[str | None, typer.Option(help="The corpus's or study's name, shown as given.")] = None,
) -> None:
    """Write a run's report again, from its saved files."""
    typer.echo(f"Report: {trimodal.write_report(run, title)}")


def table(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Folders of finished runs.")],
    out: Annotated[Path, typer.Option(help="The file to write: .csv, .md or .tex.")],
    system: Annotated[list[str] | None, typer.Option(help="A system to list. Default: each run's primary one.")] = None,
    metric: Annotated[list[str] | None, typer.Option(help="A metric to list. Default: the usual ones.")] = None,
) -> None:
    """Collect the scores of many runs in one CSV, Markdown or LaTeX table."""
    trimodal.table(runs, out, systems=system or (), metrics=metric or ())
    typer.echo(f"Table: {out}")


def predict(
    run: RunArgument,
    data: Data,
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    overrides: Overrides = None,
    workers: Workers = None,
    device: Device = "auto",
) -> None:
    """Give research estimates for new recordings, from a run's saved model."""
    start_early(workers)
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
    changes = parse_overrides(overrides)
    start_early(workers)
    trimodal.validate(run, data, out, changes, ids_differ=ids_differ, workers=workers, device=device)


def evaluate(
    predictions: Annotated[list[Path], typer.Argument(help="CSV files of predictions, one for each system.")],
    out: OutFolder,
    seed: Seed = 0,
    overrides: Overrides = None,
) -> None:
    """Give metrics, intervals, late fusion and a report for predictions from any tool."""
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


def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Folders of runs on the same people and split.")],
    system: Annotated[list[str] | None, typer.Option(help="A system of each run. Default: its primary one.")] = None,
    metric: Annotated[str | None, typer.Option(help="Default: auc, or rmse for a score.")] = None,
    out: Annotated[Path | None, typer.Option(help="A CSV file for the pairs.")] = None,
) -> None:
    """Test whether runs on the same people and split differ."""
    from trimodal.files import begins_with, refuse_to_overwrite
    from trimodal.tables import write_table

    if out:
        refuse_to_overwrite(out, "a table of compared pairs", begins_with(b"first,second,"))
    found = trimodal.compare(runs, system or (), metric)
    console.print(f"Test: {found.method}. A positive gain favours the first.")
    for pair in found.pairs.itertuples():
        ranked = (
            f"; Nemenyi p = {pair.p_nemenyi:.2g}, Cliff's delta {pair.cliffs_delta:+z.2f}" if found.friedman else ""
        )
        gain, low, high = (figure(value, "+", 3) for value in (pair.gain, pair.low, pair.high))
        console.print(
            f"{pair.first} against {pair.second}\n  {pair.metric} {pair.first_value:.3f} against "
            f"{pair.second_value:.3f} on {pair.n} people: gain {gain} (95% interval {low} to "
            f"{high}), p = {pair.p_value:.2g}, Holm-adjusted {pair.p_holm:.2g}{ranked}"
        )
    if found.friedman and found.ranks is not None:
        console.print(
            "Friedman: chi-squared {statistic:.2f} over {blocks:g} blocks, p = {p_value:.2g}; Nemenyi's critical "
            "difference in mean rank is {critical_difference:.2f}.".format(**found.friedman)
        )
        for row in found.ranks.itertuples():
            console.print(f"  {row.mean_rank:5.2f}  {row.system}")
    if out:
        write_table(found.pairs, out)


def power(
    gain: Annotated[float, typer.Option(help="The gain in AUC that the modality gives, with perfect training.")] = 0.1,
    baseline: Annotated[float, typer.Option(help="The AUC of the other modalities, with perfect training.")] = 0.75,
    prevalence: Annotated[float, typer.Option(help="The proportion of people who are positive.")] = 0.35,
    features: Annotated[int, typer.Option(help="Independent features of each modality.")] = 30,
    channels: Annotated[int, typer.Option(help="Modalities in the study, for Holm's adjustment.")] = 3,
    wanted: Annotated[float, typer.Option("--power", help="The chance of finding the gain to plan for.")] = 0.8,
    people: Annotated[list[int] | None, typer.Option(help="Give the power at this size instead.")] = None,
    cohorts: Annotated[int, typer.Option(help="Simulated cohorts at each size.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the simulation.")] = 0,
    workers: Workers = None,
) -> None:
    """Estimate how many people are needed to find what a modality adds, by simulating the tests."""
    from trimodal.api.power import Scenario, people_needed, power_table

    scenario = Scenario(gain, baseline, prevalence, features, channels)
    table = power_table(scenario, wanted, people or (), cohorts, seed, workers)
    console.print(f"A gain in AUC from {baseline:g} to {baseline + gain:g}, in {cohorts} simulated cohorts a size:")
    for size, found, low, high in table.itertuples(index=False):
        console.print(f"{size:>6} people: found in {found:.0%} (95% Wilson interval {low:.0%} to {high:.0%})")
    if not people:
        needed = people_needed(table, wanted)
        count = f"About {needed}" if needed else f"More than {table['people'].max()}"
        console.print(f"{count} people are needed for {wanted:.0%} power, if the features are as simulated.")
