"""`power`."""

from typing import Annotated

import typer

from trimodal.cli.options import Workers


def power(
    gain: Annotated[float, typer.Option(help="The gain in AUC that the channel gives, with perfect training.")] = 0.1,
    baseline: Annotated[float, typer.Option(help="The AUC of the other channels, with perfect training.")] = 0.75,
    prevalence: Annotated[float, typer.Option(help="The share of people who are positive.")] = 0.35,
    features: Annotated[int, typer.Option(help="Independent features of each channel.")] = 30,
    channels: Annotated[int, typer.Option(help="Modalities in the study, for Holm's adjustment.")] = 3,
    wanted: Annotated[float, typer.Option("--power", help="The chance of finding the gain to plan for.")] = 0.8,
    people: Annotated[list[int] | None, typer.Option(help="Give the power at this size instead.")] = None,
    cohorts: Annotated[int, typer.Option(help="Simulated cohorts at each size.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the simulation.")] = 0,
    workers: Workers = None,
) -> None:
    """Estimate how many people are needed to find what a channel adds, by simulating the tests."""
    from trimodal.stats.permutation.power import Scenario, people_needed, power_table
    from trimodal.terminal import console

    scenario = Scenario(gain, baseline, prevalence, features, channels)
    table = power_table(scenario, wanted, people or (), cohorts, seed, workers)
    console.print(f"A gain in AUC from {baseline:g} to {baseline + gain:g}, in {cohorts} simulated cohorts a size:")
    for size, share, low, high in table.itertuples(index=False):
        console.print(f"{size:>6} people: found in {share:.0%} (95% Wilson interval {low:.0%} to {high:.0%})")
    if not people:
        needed = people_needed(table, wanted)
        count = f"About {needed}" if needed else f"More than {table['people'].max()}"
        console.print(f"{count} people are needed for {wanted:.0%} power, if the features are as simulated.")
