"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

RecipeArgument = Annotated[str, typer.Argument(metavar="[RECIPE]", help="A shipped recipe's name, or a TOML file.")]
DataArgument = Annotated[Path, typer.Argument(metavar="DATA", help="A corpus folder as downloaded, or a manifest.")]
Data = Annotated[Path, typer.Option("--data", help="A corpus folder as downloaded, or a manifest.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting of the recipe.")
]
Seed = Annotated[int, typer.Option(min=0, help="Seeds the split, the heads and all resampling.")]
Workers = Annotated[int | None, typer.Option(help="Processes to use. Default: as many as cores and memory allow.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Send the work to this Dask scheduler.")]
Device = Annotated[str, typer.Option(help="Where networks run: auto, cpu, cuda or mps.")]
