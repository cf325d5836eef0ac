"""`trimodal track`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from trimodal.cli.options import Workers
from trimodal.errors import UserError
from trimodal.terminal import console


def track(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Videos, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
    workers: Workers = None,
    overlay: Annotated[bool, typer.Option("--overlay", help="Also write each video with its landmarks drawn.")] = False,
    follow: Annotated[str, typer.Option(help="Which of several faces: largest, left, right or centre.")] = "largest",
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
        raise UserError("\n".join([*failed, f"{len(failed)} of {len(results)} videos were not tracked. Replace them."]))
