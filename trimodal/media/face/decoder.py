"""The face track of any source."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from trimodal.cache.models import ModelRef
from trimodal.errors import UnusableError, raise_if_machine_failed
from trimodal.media.archives import is_quick
from trimodal.media.base import Decoder, Request
from trimodal.media.face.participant import Clues
from trimodal.media.face.track import FACE_MODEL, Follow, Track, TrackerName, Tracking, frame_seconds, require_face
from trimodal.media.sources import open_source
from trimodal.records import Source

_TABLE_ROWS = 4096
_HEADER_BYTES = 2**15
_VIDEO_TRACKER, _OPENFACE = "the video tracker", "OpenFace"  # saved models store these
_BLENDSHAPE = re.compile(r"\bjawOpen", re.IGNORECASE)
_ACTION_UNIT = re.compile(r"\bAU\d\d_", re.IGNORECASE)
_POSE_OR_POINTS = re.compile(r"\b(pose_[TR][xyz]|gaze_\w+|x_0)\b", re.IGNORECASE)


class FaceDecoder(Decoder):
    """Tracks the face in a video, or reads a table that a tracker has written. Its chunks are `Track`s."""

    version: ClassVar[int] = 4

    tracker: TrackerName = "built_in"
    """`built_in` runs MediaPipe's networks by itself. `mediapipe` uses Google's package, which is an extra and sends
    usage metrics to Google."""
    follow: Follow = "auto"
    """Which of several lasting faces is the participant's: the one most to the picture's `left`, `right` or `centre`,
    or the `largest`. `auto` takes the one whose mouth moves with the participant's speech, and excludes an item where
    that is unclear. A manifest's `follow` column overrides it."""
    rate: float | None = Field(None, ge=10)
    """The fewest frames a second that the `built_in` tracker measures while a face is calm. It measures more around
    blinks and quick movements, and interpolates the rest. `none` measures every frame, as does any recipe with a face
    encoder other than `behaviour`."""

    def models(self, source: Source) -> list[ModelRef]:
        return [FACE_MODEL] if source.kind == "video" else []

    def key(self, source: Source, language: str | None) -> Any:
        return self.identity() | ({} if source.kind == "video" else {"tracker": None, "rate": None})

    def tracking(self) -> Tracking:
        return Tracking(self.tracker, self.rate, self.version)

    def origin(self, source: Source) -> str | None:
        if source.kind == "video":
            return _VIDEO_TRACKER
        if source.kind == "clnf" or (source.path and source.member and not is_quick(source.path)):
            return _OPENFACE
        try:
            with open_source(source) as stream:
                top = stream.read(_HEADER_BYTES).replace(b"\0", b"").decode("latin-1")  # UTF-16 too
        except (OSError, UnusableError) as error:  # reading it will say why
            raise_if_machine_failed(error, source.place)
            return None
        return self.origin_of_features([top]) or (_OPENFACE if _POSE_OR_POINTS.search(top) else None)

    def origin_of_features(self, names: Iterable[str]) -> str | None:
        listed = " ".join(names)
        return _VIDEO_TRACKER if _BLENDSHAPE.search(listed) else _OPENFACE if _ACTION_UNIT.search(listed) else None

    def stream(self, source: Source, request: Request) -> Iterator[Track]:
        if source.kind == "video":
            from trimodal.media.face.tracking import video_track

            return video_track(source, request, self.tracking(), Clues.of(source, self.follow))
        track, remark = self._read_table(source, "landmarks" in request.needs)
        if remark:
            request.remarks.append(remark)
        return request.degraded("face", track.pieces(_TABLE_ROWS))

    def probe(self, source: Source) -> float | None:
        if source.kind == "video":
            from trimodal.media.face.video import video_seconds

            return video_seconds(source)
        for file in (source, *source.companions) if source.companions else ():
            if file.options["table"] == "pose":  # the narrowest table will do, unless it shows a fault
                with suppress(UnusableError):
                    return self.probe(replace(file, kind="clnf", spans=source.spans, companions=()))
        return float(frame_seconds(self._read_table(source, False)[0].times).sum())

    def _read_table(self, source: Source, landmarks: bool) -> tuple[Track, str]:
        from trimodal.media.face.tables import read_track

        track, remark = read_track(source, Clues.of(source, self.follow), landmarks)
        if not len(track):
            raise UnusableError("none of its frames lies in the participant's spans")
        require_face(len(track), track.success.sum())
        return track, remark
