"""The face track of any source."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

from trimodal.cache.models import ModelRef
from trimodal.errors import UnusableError
from trimodal.media.base import Decoder, Request, within
from trimodal.media.face.track import FACE_MODEL, Follow, Track, TrackerName, frame_seconds, require_face
from trimodal.records import Source

_TABLE_ROWS = 4096


class FaceDecoder(Decoder):
    """Tracks the face in a video, or reads a table that a tracker has written. Its chunks are `Track`s."""

    version: ClassVar[int] = 2

    tracker: TrackerName = "built_in"
    """`built_in` runs MediaPipe's networks by itself. `mediapipe` uses Google's package, which is an extra and sends
    usage metrics to Google."""
    follow: Follow = "largest"
    """Whom to follow, of those in view when a face is first found: the `largest` face, or the one most to the
    picture's `left`, `right` or `centre`."""

    def models(self, source: Source) -> list[ModelRef]:
        return [FACE_MODEL] if source.kind == "video" else []

    def key(self, source: Source, language: str | None) -> Any:
        return self.identity() | ({} if source.kind == "video" else {"tracker": None})

    def stream(self, source: Source, request: Request) -> Iterator[Track]:
        if source.kind == "video":
            from trimodal.media.face.tracking import video_track

            return video_track(source, request, self.identity(), self.tracker, self.follow)
        return request.degraded("face", self._read_table(source, "landmarks" in request.needs).pieces(_TABLE_ROWS))

    def probe(self, source: Source) -> float | None:
        if source.kind == "video":
            from trimodal.media.face.video import video_seconds

            return video_seconds(source)
        for file in (source, *source.companions) if source.companions else ():
            if file.options["table"] == "pose":  # the narrowest table will do, unless it shows a fault
                with suppress(UnusableError):
                    return self.probe(replace(file, kind="clnf", spans=source.spans, companions=()))
        return float(frame_seconds(self._read_table(source, False).times).sum())

    def _read_table(self, source: Source, landmarks: bool) -> Track:
        from trimodal.media.face.tables import read_track

        track = read_track(source, self.follow, landmarks)
        track = track if source.spans is None else track[within(track.times, source.spans)]
        if not len(track):
            raise UnusableError("none of its frames lies in the participant's spans")
        require_face(len(track), track.success.sum())
        return track
