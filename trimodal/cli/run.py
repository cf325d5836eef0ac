"""The commands that read recordings: `run`, `extract`, `demo`, `track`, `speakers` and `transcripts`."""

import gc
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import trimodal
from trimodal.cli.options import Cluster, Data, DataArgument, Device, Overrides, RecipeArgument, Seed, Workers
from trimodal.cli.workers import start_early
from trimodal.errors import UserError
from trimodal.recipe.files import parse_overrides
from trimodal.terminal import console

if TYPE_CHECKING:
    from trimodal.api.corrections import Export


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
    changes = parse_overrides(overrides)
    start_early(workers, cluster)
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
    start_early(workers, cluster)
    trimodal.extract(data, recipe, parse_overrides(overrides), workers=workers, cluster=cluster, device=device)


def demo(
    out: Annotated[Path, typer.Option(help="A folder for the cohort and the results.")] = Path("trimodal-demo"),
    workers: Workers = None,
) -> None:
    """Write a synthetic cohort as real files, and benchmark it. Downloads nothing."""
    from trimodal.corpora.synthetic import write_cohort

    write_cohort(out / "data")
    trimodal.run(out / "data", "handcrafted", out, overrides={"fusion.cross_attention": {}}, workers=workers)


def track(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Videos, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
    workers: Workers = None,
    overlay: Annotated[bool, typer.Option("--overlay", help="Also write each video with its landmarks drawn.")] = False,
    follow: Annotated[
        str,
        typer.Option(help="Which of several lasting faces: left, right, centre or largest. auto skips such a video."),
    ] = "auto",
    tracker: Annotated[
        str, typer.Option(help="built_in, or mediapipe, an extra that sends usage metrics to Google.")
    ] = "built_in",
) -> None:
    """Track the face in videos, and write a CSV of landmarks, blendshapes, head pose and gaze for each."""
    from trimodal.api.track import track_videos

    gc.freeze()  # collections in the workers, and the one at exit, then pass over all that has been imported
    results = track_videos(videos, out, workers, overlay, follow, tracker)
    for result in results:
        if not result.problem:
            found = f"a face in {result.with_face}" if result.with_face else "no face in any"
            console.print(f"{result.table}: {found} of {result.frames} frames")
    if failed := [f"{result.video}: {result.problem}." for result in results if result.problem]:
        raise UserError("\n".join([*failed, f"{len(failed)} of {len(results)} videos were not tracked."]))


def speakers(
    data: DataArgument,
    out: Annotated[Path, typer.Option(help="A folder for the turns. Files that are in it stay as they are.")],
    recipe: RecipeArgument = "handcrafted",
    overrides: Overrides = None,
    workers: Workers = None,
    cluster: Cluster = None,
    device: Device = "auto",
) -> None:
    """Find who speaks when in recordings that have no turns, and export it for correction by hand."""
    changes = parse_overrides(overrides)
    start_early(workers, cluster)
    export = trimodal.export_speakers(data, out, recipe, changes, workers=workers, cluster=cluster, device=device)
    _print_export(export, out, "files of turns", failure="Not settled", setting="diarizer.corrections")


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
    changes = parse_overrides(overrides)
    start_early(workers, cluster)
    export = trimodal.export_transcripts(data, out, recipe, changes, workers=workers, cluster=cluster, device=device)
    _print_export(export, out, "transcripts", failure="Not transcribed", setting="media.text.corrections")


def _print_export(export: "Export", out: Path, files: str, failure: str, setting: str) -> None:
    for problem in export.problems:
        console.print(f"{failure}: participant {problem.participant}, {problem.path}: {problem.reason}")
    console.print(f"Wrote {len(export.written)} {files} to {out}, and left {len(export.kept)} as they were.")
    if export.written or export.kept:
        console.print(f"Correct them, then run with --set {shlex.quote(f'{setting}={out}')}")
