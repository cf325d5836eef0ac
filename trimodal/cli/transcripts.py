"""`transcripts`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from trimodal.cli.options import Cluster, Data, Device, Overrides, RecipeArgument, Workers


def transcripts(
    data: Data,
    out: Annotated[Path, typer.Option(help="A folder for the transcripts. Files that are in it stay as they are.")],
    recipe: RecipeArgument = "default",
    overrides: Overrides = None,
    workers: Workers = None,
    cluster: Cluster = None,
    device: Device = "auto",
) -> None:
    """Transcribe speech that has no text, and export it for correction by hand."""
    from trimodal.api.transcripts import export_transcripts
    from trimodal.recipe.files import parse_overrides
    from trimodal.terminal import console

    changes = parse_overrides(overrides)
    export = export_transcripts(data, out, recipe, changes, workers=workers, cluster=cluster, device=device)
    for problem in export.problems:
        console.print(f"Not transcribed: participant {problem.participant}, {problem.path}: {problem.reason}")
    console.print(f"Wrote {len(export.written)} transcripts to {out}, and left {len(export.kept)} as they were.")
    if export.written or export.kept:
        console.print(f"Correct them, then run with --set {shlex.quote(f'media.text.corrections={out}')}")
