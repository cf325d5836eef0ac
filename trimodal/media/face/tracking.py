"""The participant's track in a video. The tracking is cached, so no other encoder, setting or speaker repeats it."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from trimodal.cache.disk import Arrays, DiskCache, cache_folder
from trimodal.errors import UnusableError
from trimodal.media.base import Request
from trimodal.media.face.participant import Clues, find_participant
from trimodal.media.face.people import Person
from trimodal.media.face.survey import Survey
from trimodal.media.face.track import (
    BLENDSHAPES,
    CROP_SIDE,
    GAZE,
    PICTURE,
    POSE,
    Follow,
    Frame,
    Track,
    TrackerName,
    Tracking,
    aligned_crop,
    require_face,
)
from trimodal.media.face.video import read_frames
from trimodal.records import Source

CHUNK_FRAMES = 32
_SHAPES = {
    "confidence": (),
    "quality": (),
    "landmarks": (68, 2),
    "expression": (len(BLENDSHAPES),),
    "pose": (len(POSE),),
    "gaze": (len(GAZE),),
    "picture": (len(PICTURE),),
}


def video_track(source: Source, request: Request, settings: Tracking, clues: Clues) -> Iterator[Track]:
    """Crops take a second decoding, once the participant is known."""
    with surveyed(source, request, settings) as survey:
        person, remark = participant_in(survey, clues)
        require_face(survey.facts["frames"], person is not None)
        if survey.facts["frozen"]:
            raise UnusableError("it is a still picture: all its frames are the same")
        if remark:
            request.remarks.append(remark)
        frames = upright_frames(survey, person, request.degraded("face", read_frames(source)))
        for chunk in own_track(survey, person, request.needs & {"mesh"}):
            if "crops" in request.needs:
                assert chunk.landmarks is not None
                crops = [aligned_crop(next(frames).image, points) for points in chunk.landmarks]
                chunk = replace(chunk, crops=np.stack(crops))
            yield chunk


def track_frames(
    frames: Iterable[Frame], name: TrackerName, follow: Follow, bulky: Collection[str] = ("mesh",)
) -> Iterator[Track]:
    """The track of frames that can be read only once. `bulky` names which of `mesh` and `crops` it holds."""
    with _scratch() as store:
        survey = Survey.make(frames, Tracking(name), store, None, bulky)
        yield from own_track(survey, participant_in(survey, Clues(follow))[0], bulky)


def track_with_crops(frames: Iterable[Frame], name: TrackerName, follow: Follow) -> Iterator[Track]:
    return track_frames(frames, name, follow, ("mesh", "crops"))


@contextmanager
def surveyed(source: Source, request: Request, settings: Tracking) -> Iterator[Survey]:
    """From the request's cache, or made now. Meshes are too large to cache, so a survey with them is temporary."""
    frames = request.degraded("face", read_frames(source))
    key = ["faces", settings, source.spans, request.degradation_key()]
    if request.cache and "mesh" not in request.needs:
        yield Survey.stored(request.cache, key) or Survey.make(frames, settings, request.cache, key)
        return
    with _scratch() as store:
        yield Survey.make(frames, settings, store, key, request.needs & {"mesh"})


@contextmanager
def _scratch() -> Iterator[DiskCache]:
    with TemporaryDirectory(dir=cache_folder("scratch")) as folder:
        yield DiskCache(Path(folder))


def participant_in(survey: Survey, clues: Clues) -> tuple[Person | None, str]:
    """What `find_participant` gives, or nobody if no face was found."""
    people, clock = survey.people()
    return find_participant(people, clock, clues) if people else (None, "")


def own_rows(entry: Arrays, person: Person | None) -> np.ndarray:
    return np.flatnonzero(np.isin(entry.get("tracklet", ()), person.numbers if person else ()))


def own_track(survey: Survey, person: Person | None, bulky: Collection[str]) -> Iterator[Track]:
    """One person's track, a few frames at a time. Every frame that does not show them has failed."""
    shapes: dict[str, tuple[int, ...]] = _SHAPES | ({"mesh": (478, 3)} if "mesh" in bulky else {})
    for entry in survey.entries():
        count, rows = len(entry["times"]), own_rows(entry, person)
        arrays: dict[str, Any] = {
            name: np.full((count, *shape), np.nan if shape else 0, np.float32) for name, shape in shapes.items()
        }
        if "crops" in bulky:
            arrays["crops"] = np.zeros((count, CROP_SIDE, CROP_SIDE, 3), np.uint8)
        if len(rows):
            for name, array in arrays.items():
                array[entry["position"][rows]] = entry[name][rows]
        success = arrays["confidence"] > 0
        track = Track(entry["frames"], entry["times"], success, expression_names=BLENDSHAPES, **arrays)
        yield from track.pieces(CHUNK_FRAMES)


def frame_turns(survey: Survey, person: Person | None) -> np.ndarray:
    """For each frame, the turn that sets the person upright, or anybody if it is None. It holds through a loss."""
    positions, turns, first = [], [], 0
    for entry in survey.entries():
        if "turn" in entry:
            rows = own_rows(entry, person) if person else slice(None)
            positions.append(first + entry["position"][rows])
            turns.append(entry["turn"][rows])
        first += len(entry["times"])
    if not turns:
        return np.zeros(first, int)
    latest = np.searchsorted(np.concatenate(positions), np.arange(first), side="right") - 1
    return np.concatenate(turns)[latest.clip(0)]


def upright_frames(survey: Survey, person: Person | None, frames: Iterable[Frame]) -> Iterator[Frame]:
    """The surveyed frames again, turned as the person's landmarks are."""
    for frame, turn in zip(frames, frame_turns(survey, person), strict=False):
        if turn and frame.image is not None:
            frame = replace(frame, image=np.ascontiguousarray(np.rot90(frame.image, turn)))
        yield frame
