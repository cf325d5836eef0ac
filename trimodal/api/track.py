"""Tracking videos into CSV files."""

import secrets
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from os.path import commonpath
from pathlib import Path

from trimodal.cache.models import fetch
from trimodal.corpora.recordings import VIDEOS
from trimodal.errors import UnusableError, UserError, raise_if_machine_failed
from trimodal.files import begins_with, refuse_to_overwrite, replacing
from trimodal.media.amounts import amounts
from trimodal.media.base import Request
from trimodal.media.face.decoder import FaceDecoder
from trimodal.media.face.export import CSV_HEADER, csv_rows, overlay_writer
from trimodal.media.face.participant import Clues
from trimodal.media.face.track import FACE_MODEL
from trimodal.parallel import Crash, Pool
from trimodal.processes import fork_workers
from trimodal.records import Source
from trimodal.terminal import progress_of_jobs
from trimodal.worker import watching

_OVERLAY = "_overlay.mp4"
_STALL_SECONDS = 300


@dataclass(frozen=True)
class Tracked:
    """How one video went. With a `problem`, nothing was written."""

    video: Path
    table: Path
    frames: int = 0
    with_face: int = 0
    problem: str | None = None


def track_videos(
    videos: Iterable[str | Path],
    out: str | Path,
    workers: int | None = None,
    overlay: bool = False,
    follow: str = "auto",
    tracker: str = "built_in",
) -> list[Tracked]:
    """Write a CSV of face measurements for each video. One bad video does not stop the rest.

    Parameters
    ----------
    videos : iterable of str or Path
        Videos, or folders that hold them.
    out : str or Path
        The folder for the CSV files.
    workers : int, optional
        The most worker processes. By default, as many as the cores and the memory allow.
    overlay : bool
        Also write a copy of each video with the tracking drawn on it.
    follow : str
        Whose face to follow where there are several, as the setting `media.face.follow` says.
    tracker : str
        The face tracker, as the setting `media.face.tracker` names it.

    Returns
    -------
    list of Tracked
        For each video, its table and counts of frames, or its `problem`.
    """
    settings = FaceDecoder.parse({"follow": follow, "tracker": tracker}, "")
    jobs = _plan(list(dict.fromkeys(_videos(videos))), folder := Path(out).expanduser().absolute())
    staging = folder / f".{secrets.token_hex(6)}.partial"
    fetch(FACE_MODEL)
    track = partial(_track, settings=settings, overlay=overlay, staging=staging)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, staging, ignore_errors=True)
        fork_workers(workers)
        pool = stack.enter_context(Pool(workers))
        found = amounts([(settings, Source("video", job.video)) for job in jobs], pool, _STALL_SECONDS)
        order = sorted(range(len(jobs)), key=lambda at: -found[at][1])
        queue, work = [jobs[at] for at in order], [found[at] for at in order]
        finished = pool.map_surviving(track, queue, lambda job: str(job.video))
        results = {queue[at]: done for at, done in progress_of_jobs(finished, work, pool.at_once, "Tracking")}
    crashed = "decoding it crashed, or made no progress"
    return [
        Tracked(job.video, job.table, problem=crashed) if isinstance(result := results[job], Crash) else result
        for job in jobs
    ]


def _videos(paths: Iterable[str | Path]) -> Iterator[Path]:
    for path in map(Path, paths):
        if path.is_file():
            yield path.absolute()
            continue
        if not path.is_dir():
            raise UserError(f"{path}: there is no such video or folder. Check the path.")
        found = [file for file in sorted(path.absolute().rglob("[!.]*")) if file.suffix.lower() in VIDEOS]
        if not (found := [file for file in found if file.is_file() and not file.name.endswith(_OVERLAY)]):
            raise UserError(f"{path}: this folder holds no videos. Name the files, if their extension is unusual.")
        yield from found


def _plan(videos: Sequence[Path], out: Path) -> list[Tracked]:
    """Each table is named after its video. Where names repeat, the videos' folders are repeated under `out`."""
    tables = [out / f"{video.stem}.csv" for video in videos]
    if _clash(tables):
        root = commonpath([video.resolve().parent for video in videos])
        folders = [out / video.resolve().parent.relative_to(root) for video in videos]
        tables = [folder / table.name for folder, table in zip(folders, tables, strict=True)]
    if table := _clash(tables):
        raise UserError(f"{table}: two videos would both be written here. Rename one of them.")
    for table in tables:
        refuse_to_overwrite(table, "a track", begins_with(CSV_HEADER))
    return [Tracked(video, table) for video, table in zip(videos, tables, strict=True)]


def _clash(tables: Sequence[Path]) -> Path | None:
    counts = Counter(str(table).casefold() for table in tables)
    return next((table for table in tables if counts[str(table).casefold()] > 1), None)


@contextmanager
def _staged(path: Path, staging: Path) -> Iterator[Path]:
    """Like `replacing`, but what a killed process leaves lies in a folder that its parent removes."""
    with replacing(path) as scratch:
        staging.mkdir(exist_ok=True)
        yield staging / scratch.name
        shutil.move(staging / scratch.name, scratch)


@watching(_STALL_SECONDS)
def _track(job: Tracked, settings: FaceDecoder, overlay: bool, staging: Path) -> Tracked:
    from trimodal.media.face.tracking import own_track, participant_in, surveyed, upright_frames
    from trimodal.media.face.video import read_frames

    source, request = Source("video", job.video), Request(frozenset({"mesh"}))
    frames = with_face = 0
    try:
        job.video.open("rb").close()
    except OSError as error:
        raise_if_machine_failed(error, str(job.video))
        return Tracked(job.video, job.table, problem=f"it cannot be read: {error.strerror}")
    try:
        with ExitStack() as stack:
            survey = stack.enter_context(surveyed(source, request, settings.tracking()))
            person, _ = participant_in(survey, Clues(settings.follow))
            file = stack.enter_context(stack.enter_context(_staged(job.table, staging)).open("wb"))
            watcher = None
            if overlay:
                scratch = stack.enter_context(_staged(job.table.with_name(job.table.stem + _OVERLAY), staging))
                watcher = stack.enter_context(overlay_writer(scratch))
            file.write(CSV_HEADER)
            video = upright_frames(survey, person, read_frames(source))
            for chunk in own_track(survey, person, request.needs):
                file.write(csv_rows(chunk))
                if watcher and chunk.mesh is not None:
                    for mesh in chunk.mesh:
                        watcher(next(video), mesh)
                frames, with_face = frames + len(chunk), with_face + int(chunk.success.sum())
    except UnusableError as error:
        raise_if_machine_failed(error, str(job.video))
        return Tracked(job.video, job.table, problem=str(error))
    return Tracked(job.video, job.table, frames, with_face)
