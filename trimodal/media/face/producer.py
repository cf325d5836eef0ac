"""The face track of any source."""

from collections.abc import Iterator

from trimodal.errors import UnusableError
from trimodal.media.base import Producer, Request
from trimodal.media.face.track import Follow, Track, frame_seconds, within
from trimodal.records import Source

_TABLE_ROWS = 4096


class FaceProducer(Producer):
    """Tracks the face in a video, or reads a table that a tracker has written."""

    follow: Follow = "largest"
    """Which face to follow when several are in view: the `largest`, or the one most to the picture's `left`, `right`
    or `centre`."""

    def stream(self, source: Source, request: Request) -> Iterator[Track]:
        tracks = self._read_table(source, "landmarks" in request.needs).pieces(_TABLE_ROWS)
        yield from request.damaged("face", tracks)

    def probe(self, source: Source) -> float | None:
        return float(frame_seconds(self._read_table(source, False).times).sum())

    def _read_table(self, source: Source, landmarks: bool) -> Track:
        from trimodal.media.face.tables import read_track

        track = read_track(source, self.follow, landmarks)
        track = track if source.spans is None else track[within(track.times, source.spans)]
        if not len(track):
            raise UnusableError("none of its frames lies in the participant's spans")
        if not track.success.any():
            raise UnusableError(f"no face was found in any of its {len(track)} frames")
        return track
