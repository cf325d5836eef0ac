"""`run`, `extract` and `demo`."""

from pathlib import Path
from typing import Annotated

import typer

import trimodal
from trimodal.cli.options import Cluster, Data, Device, Overrides, RecipeArgument, Seed, Workers


def run(
    data: Data,
    out: Annotated[Path, typer.Option(help="A new folder for the results.")],
    recipe: RecipeArgument = "default",
    split: Annotated[str | None, typer.Option(metavar="NAME_OR_FILE", help="A shipped split, or a file.")] = None,
    final: Annotated[bool, typer.Option("--final", help="Fit on train and dev, and score the test partition.")] = False,
    seed: Seed = 0,
    overrides: Overrides = None,
    workers: Workers = None,
    cluster: Cluster = None,
    device: Device = "auto",
) -> None:
    """Benchmark a recipe on a corpus, and write predictions, metrics and a report."""
    from trimodal.recipe.files import parse_overrides

    changes = parse_overrides(overrides)
    trimodal.run(data, recipe, out, split, seed, changes, final=final, workers=workers, cluster=cluster, device=device)


def extract(
    data: Data,
    recipe: RecipeArgument = "default",
    overrides: Overrides = None,
    workers: Workers = None,
    cluster: Cluster = None,
    device: Device = "auto",
) -> None:
    """Fill the cache with a recipe's features. Needs no labels."""
    from trimodal.recipe.files import parse_overrides

    trimodal.extract(data, recipe, parse_overrides(overrides), workers=workers, cluster=cluster, device=device)


def demo(
    out: Annotated[Path, typer.Option(help="A folder for the cohort and the results.")] = Path("trimodal-demo"),
    workers: Workers = None,
) -> None:
    """Write a synthetic cohort as real files, and benchmark it. Downloads nothing."""
    from trimodal.corpora.synthetic import write_cohort

    write_cohort(out / "data")
    trimodal.run(out / "data", "handcrafted", out, overrides={"fusion.cross_attention": {}}, workers=workers)
