"""A video's track, kept in the cache so that no other encoder or setting has to track it again."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from trimodal.cache.disk import DiskCache
from trimodal.errors import UnusableError
from trimodal.media.base import Request
from trimodal.media.face.alignment import aligned_crop
from trimodal.media.face.track import BLENDSHAPES, Follow, Frame, Track, TrackerName, require_face
from trimodal.media.face.tracking import CHUNK_FRAMES, track_frames, track_with_crops
from trimodal.media.face.video import read_frames
from trimodal.records import Source

_CHUNKS_IN_ENTRY = 32


@dataclass
class _Index:
    """What is known of a whole track. It is stored last, so an interrupted track has none."""

    entries: int = 0
    frames: int = 0
    tracked: int = 0
    frozen: bool = True


def video_track(
    source: Source, request: Request, settings: Any, tracker: TrackerName, follow: Follow
) -> Iterator[Track]:
    cache, key = request.cache, ["face track", settings, source.spans, request.degradation_key()]
    index = _whole_index(cache, key) if cache and "mesh" not in request.needs else None
    if cache and index:
        tracks: Iterator[Track] = (_entry(cache, key, number) for number in range(index.entries))
        if "crops" in request.needs and index.tracked:
            tracks = _with_crops(tracks, request.degraded("face", read_frames(source)))
        yield from tracks
    else:
        index = _Index()
        frames = request.degraded("face", _noting_change(read_frames(source), index))
        track = track_with_crops if "crops" in request.needs else track_frames
        yield from _shelving(track(frames, tracker, follow), cache, key, index)
    require_face(index.frames, index.tracked)
    if index.frozen:
        raise UnusableError("it is a still picture: all its frames are the same")


def _with_crops(tracks: Iterator[Track], frames: Iterator[Frame]) -> Iterator[Track]:
    for chunk in (chunk for track in tracks for chunk in track.pieces(CHUNK_FRAMES)):
        assert chunk.landmarks is not None
        yield replace(chunk, crops=np.stack([aligned_crop(next(frames).image, points) for points in chunk.landmarks]))


def _noting_change(frames: Iterator[Frame], index: _Index) -> Iterator[Frame]:
    first: Any = None
    for frame in frames:
        first = frame.image if first is None else first
        index.frozen = index.frozen and np.array_equal(first, np.asarray(frame.image))
        yield frame


def _shelving(chunks: Iterator[Track], cache: DiskCache | None, key: Any, index: _Index) -> Iterator[Track]:
    held: list[Track] = []

    def store() -> None:
        if cache and held:
            cache.put([key, index.entries], None, Track.join(held).arrays())
            index.entries += 1
        held.clear()

    for chunk in chunks:
        index.frames += len(chunk)
        index.tracked += int(chunk.success.sum())
        held.append(replace(chunk, mesh=None, crops=None))
        if len(held) == _CHUNKS_IN_ENTRY:
            store()
        yield chunk
    store()
    if cache:
        cache.put(key, asdict(index))


def _whole_index(cache: DiskCache, key: Any) -> _Index | None:
    index = _Index(**entry[0]) if (entry := cache.get(key)) else None
    return index if index and all(cache.get([key, number]) for number in range(index.entries)) else None


def _entry(cache: DiskCache, key: Any, number: int) -> Track:
    if (entry := cache.get([key, number])) is None:
        raise OSError("its cached track vanished while it was being read")
    return Track(**entry[1], expression_names=BLENDSHAPES)
