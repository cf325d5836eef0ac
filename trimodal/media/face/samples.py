"""A few frames of a video with the followed face marked, for a person to check."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from trimodal.cache.disk import DiskCache
from trimodal.errors import UnusableError
from trimodal.media.base import Request
from trimodal.media.face.decoder import FaceDecoder
from trimodal.media.face.detection import turned_back
from trimodal.media.face.participant import Clues
from trimodal.media.face.people import Person
from trimodal.media.face.survey import Survey
from trimodal.media.face.track import require_face
from trimodal.media.face.tracking import frame_turns, own_rows, participant_in, surveyed
from trimodal.media.face.video import read_frames
from trimodal.records import Source

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels."""


@dataclass(frozen=True, eq=False)
class SampledFrame:
    time: float
    image: np.ndarray
    """Upright, as height x width x RGB bytes."""
    followed: Box | None
    """None in a failed frame, and throughout a video in which the participant is unsettled."""
    others: tuple[Box, ...]


def sample_frames(
    source: Source, decoder: FaceDecoder, cache: DiskCache | None, count: int = 8
) -> tuple[list[SampledFrame], str | None]:
    """Evenly spaced frames, and why nobody could be followed, if that is so. A table has no frames.

    `cache` is the recording's own, which holds a run's tracking. An unreadable video raises `UnusableError`.
    """
    if source.kind != "video":
        try:
            decoder.probe(source)
        except UnusableError as error:
            return [], str(error)
        return [], None
    with surveyed(source, Request(cache=cache), decoder.tracking()) as survey:
        person, problem = None, None
        try:
            person, _ = participant_in(survey, Clues.of(source, decoder.follow))
            require_face(survey.facts["frames"], person is not None)
        except UnusableError as error:
            problem = str(error)
        return list(_sampled(source, survey, person, count)), problem


def _sampled(source: Source, survey: Survey, person: Person | None, count: int) -> Iterator[SampledFrame]:
    turns, first = frame_turns(survey, person), 0
    wanted = np.unique(((np.arange(count) + 0.5) * len(turns) / count).astype(int))
    for entry in survey.entries():
        for position in wanted[(first <= wanted) & (wanted < first + len(entry["times"]))] - first:
            time, turn = float(entry["times"][position]), turns[first + position]
            if (image := _image_at(source, time)) is None:
                continue
            boxes = {}
            for row in np.flatnonzero(entry.get("position", np.empty(0)) == position):
                shape = np.rot90(image, entry["turn"][row]).shape
                points = turned_back(entry["landmarks"][row], shape, turn - entry["turn"][row]).round().astype(int)
                boxes[row] = (*points.min(axis=0).tolist(), *points.max(axis=0).tolist())
            followed = next((boxes.pop(row) for row in own_rows(entry, person) if row in boxes), None)
            yield SampledFrame(time, np.ascontiguousarray(np.rot90(image, turn)), followed, tuple(boxes.values()))
        first += len(entry["times"])


def _image_at(source: Source, time: float) -> np.ndarray | None:
    """None where seeking misses the frame, as it can in a joined file whose clock starts again."""
    with suppress(UnusableError):
        return next(read_frames(replace(source, spans=((time - 1e-4, time + 1),)))).image
    return None
