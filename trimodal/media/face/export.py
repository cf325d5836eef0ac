"""A track as a CSV, and as points drawn on its video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from trimodal.media.face.track import BLENDSHAPES, GAZE, PICTURE, POSE, Frame, Track

Watcher = Callable[[Frame, np.ndarray], None]
"""Is shown each frame with its mesh, which is NaN if the frame failed."""

_MEASURES = ("confidence", "quality", *PICTURE, *POSE, *GAZE, *BLENDSHAPES)
_POINTS = tuple(f"{axis}_{index}" for axis in "xyz" for index in range(478))
CSV_HEADER = (",".join(["frame", "timestamp", "success", *_MEASURES, *_POINTS]) + "\n").encode()

_TRACKED = b"%d,%.6f,1" + b",%.9g" * len(_MEASURES) + b"%s\n"
_FAILED = b"%d,%.6f,0,0,0" + b"," * (len(_MEASURES) - 2 + len(_POINTS)) + b"\n"
_HUNDREDTHS = np.array([b".%02d" % number for number in range(100)])
_TICKS = 90_000
_GREEN, _RED = (0, 255, 0), (255, 0, 0)


def csv_rows(track: Track) -> bytes:
    """Rows with enough digits to be read back as the very same numbers. A failed frame's cells are empty."""
    seen: Any = track[track.success]
    columns = [seen.confidence, seen.quality, seen.picture, seen.pose, seen.gaze, seen.expression]
    measures, points = iter(np.column_stack(columns).tolist()), _cells(seen.mesh.mT.reshape(-1, len(_POINTS)))
    rows = []
    for frame, time, success in zip(track.frames.tolist(), track.times.tolist(), track.success, strict=True):
        rows.append(_TRACKED % (frame, time, *next(measures), next(points)) if success else _FAILED % (frame, time))
    return b"".join(rows)


def _cells(points: np.ndarray) -> Iterator[bytes]:
    """What `,%.2f` gives for each value of each row, from tables of digits, which is several times as fast."""
    whole, hundredths = np.divmod(np.rint(100 * np.abs(points, dtype=float)).astype(int), 100)
    digits = np.array([b"%d" % number for number in range(whole.max(initial=0) + 1)])
    parts = np.where(np.signbit(points), b",-", b","), digits[whole], _HUNDREDTHS[hundredths]
    return (row.tobytes().translate(None, b"\0") for row in np.rec.fromarrays(parts))


@contextmanager
def overlay_writer(path: Path) -> Iterator[Watcher]:
    """Writes an MP4 of the frames that it is shown, with the mesh in green, or a red border where there is none."""
    import av
    import cv2

    with path.open("wb") as file, av.open(file, "w", "mp4") as container:
        stream: Any = container.add_stream("libx264", options={"preset": "veryfast"})
        codec = stream.codec_context
        codec.time_base = Fraction(1, _TICKS)

        def draw(frame: Frame, mesh: np.ndarray) -> None:
            image = np.array(frame.image)
            height, width = image.shape[:2]
            if np.isnan(mesh[0, 0]):
                cv2.rectangle(image, (0, 0), (width, height), _RED, max(4, width // 50))
            else:
                radius = int(np.ptp(mesh[:, 1]) // 200)
                for x, y in mesh[:, :2].round().astype(int).tolist():
                    cv2.circle(image, (x, y), radius, _GREEN, cv2.FILLED)
            if not codec.is_open:
                codec.width, codec.height = width + width % 2, height + height % 2
            picture = av.VideoFrame.from_ndarray(image, "rgb24")
            picture.pts, picture.time_base = round(frame.time * _TICKS), Fraction(1, _TICKS)
            container.mux(stream.encode(picture))

        yield draw
        container.mux(stream.encode())
