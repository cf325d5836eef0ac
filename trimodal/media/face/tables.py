"""Tracks from tables: OpenFace 2 and its variants, DAIC-WOZ's CLNF files, and those of `trimodal track`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from trimodal.errors import UnusableError
from trimodal.media.face.participant import Clues, find_participant
from trimodal.media.face.people import Person
from trimodal.media.face.table_people import TablePeople
from trimodal.media.face.track import BLENDSHAPES, GAZE, PICTURE, POSE, USUAL_68, Track
from trimodal.media.sources import open_source
from trimodal.media.spans import SpanMemory, positions_within
from trimodal.records import Source, Spans
from trimodal.tables import read_numeric_table

_CLOCK = ("frame", "face_id", "timestamp", "confidence", "success", "quality")
_EYES = tuple(f"gaze_{eye}_{axis}" for eye in "01" for axis in "xyz")
_NAMES = {name.lower(): name for name in (*_CLOCK, *POSE, *GAZE, *_EYES, *PICTURE, *BLENDSHAPES)}
_NAMES |= {"frame_number": "frame", "detection_success": "success", "gaze_2_z": "gaze_1_z"}
_CLNF_NAMES = {
    "pose": {name[-2:].lower(): name for name in POSE} | {axis: f"pose_T{axis}" for axis in "xyz"},
    "gaze": {f"{axis}_{eye}": f"gaze_{eye}_{axis}" for eye in "01" for axis in "xyz"},
}
_UNIT = re.compile(r"au(\d\d)_([rc])", re.IGNORECASE)
_LANDMARK = re.compile(r"([xy])_?(\d+)")  # capitals are millimetres in space, which no encoder uses
_POINTS = {*range(68), *USUAL_68}
_FAILED_UNIT = -10
_MOST_DISORDER = 0.02
_SLOWEST_RATE, _FASTEST_RATE = 0.25, 300

_tables = SpanMemory["_Table"](4)


def read_track(source: Source, clues: Clues, landmarks: bool) -> tuple[Track, str]:
    """The participant in the spans of an `openface` or `clnf` source, and a remark. Landmarks are read on request."""
    track, remark = _tables.get(source, landmarks, partial(_Table, source, landmarks)).track(source.spans, clues)
    return track if source.spans is None else track[positions_within(track.times, source.spans)], remark


class _Table:
    """A whole table, and the tracks of those people in it who have been asked for."""

    def __init__(self, source: Source, landmarks: bool) -> None:
        rows = _read_clnf(source, landmarks) if source.kind == "clnf" else _read(source, "", landmarks)
        _check_rate(rows)
        self._faces: TablePeople | None = None
        self._tracks: dict[Person | None, Track] = {}
        if source.kind == "openface" and "jawOpen" not in rows:  # the other tables hold one person by their making
            faces = TablePeople(rows)
            if faces.people:
                self._faces = faces
                return
            rows = faces.rows_of(None)
        self._tracks[None] = _track(rows)

    def track(self, spans: Spans | None, clues: Clues) -> tuple[Track, str]:
        if self._faces is None:
            return self._tracks[None], ""
        people = self._faces.people
        if spans:  # a long file can hold several sessions, with other people in each
            start, end = spans[0][0], spans[-1][1]
            people = [person for person in people if person.start < end and person.end >= start] or people
        person, remark = find_participant(people, self._faces.clock, clues)
        if person not in self._tracks:
            self._tracks[person] = _track(self._faces.rows_of(person))
        return self._tracks[person], remark


def _standard_name(table: str, landmarks: bool, written: str) -> str | None:
    if name := _CLNF_NAMES.get(table, {}).get(written.lower()) or _NAMES.get(written.lower()):
        return name
    if unit := _UNIT.fullmatch(written):
        return f"AU{unit[1]}_{unit[2].lower()}"
    if landmarks and (point := _LANDMARK.fullmatch(written)) and int(point[2]) in _POINTS:
        return f"{point[1]}_{point[2]}"
    return None


def _read(source: Source, table: str, landmarks: bool) -> pd.DataFrame:
    standard: Callable[[str], str | None] = partial(_standard_name, table, landmarks)
    subject = f"the {table} table" if table else "it"
    with open_source(source) as stream:
        rows = read_numeric_table(stream, subject if table else "", lambda name: standard(name) is not None)
    rows = rows.rename(columns=standard)
    if "timestamp" not in rows:
        raise UnusableError(f"{subject} has no 'timestamp' column, so it is not OpenFace's output for a video")
    if rows.columns.has_duplicates:
        raise UnusableError(f"{subject} has two columns for '{rows.columns[rows.columns.duplicated()][0]}'")
    rows = rows[np.isfinite(rows["timestamp"])]
    if rows.empty:
        raise UnusableError(f"{subject} holds no frames")
    return rows


def _read_clnf(source: Source, landmarks: bool) -> pd.DataFrame:
    files = {file.options["table"]: file for file in (source, *source.companions)}
    tables = [_by_frame(_read(files[name], name, False)) for name in ("AUs", "pose", "gaze") if name in files]
    points = None
    if "features" in files and (landmarks or not tables):
        points = _by_frame(_read(files["features"], "features", True))
        tables = tables or [points.filter(_CLOCK)]
    if not tables:
        raise UnusableError("it has none of the CLNF tables of action units, pose, gaze and 2D landmarks")
    rows = tables[0]
    for table in tables[1:]:  # a frame that one table lacks holds NaN there, and so fails
        rows, table = rows.align(table, axis=0)
        shared = rows.columns.intersection(table.columns)
        rows = rows.fillna(table[shared]).join(table.drop(columns=shared))
        if "success" in shared:
            rows["success"] = rows["success"] * table["success"]
    return rows if points is None else rows.join(points.drop(columns=list(_CLOCK), errors="ignore"))


def _by_frame(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.set_axis(rows["frame" if "frame" in rows else "timestamp"].to_numpy())
    return rows[~rows.index.duplicated()]


def _check_rate(rows: pd.DataFrame) -> None:
    """OpenFace computes its timestamps from the frame rate that a video states, which WebM often gives as 1,000."""
    frames = np.diff(rows["frame"]) if "frame" in rows else np.ones(len(rows) - 1)
    if not (onwards := frames > 0).any():
        return
    step = np.median(np.diff(rows["timestamp"])[onwards] / frames[onwards])
    if 0 < step < 1 / _FASTEST_RATE:
        raise UnusableError(
            f"its timestamps cannot be true: they mean {1 / step:,.0f} frames a second, so OpenFace misread the "
            "video's frame rate. Write each frame's real time in seconds into `timestamp`, or give the video"
        )
    if step > 1 / _SLOWEST_RATE:
        raise UnusableError(
            f"its timestamps cannot be seconds: they rise by {step:g} a frame. If they are milliseconds, "
            "divide `timestamp` by 1,000"
        )


def _track(rows: pd.DataFrame) -> Track:
    times = rows["timestamp"].to_numpy()
    rising = times > np.maximum.accumulate(np.r_[-np.inf, times[:-1]])
    if (~rising).sum() > max(1, _MOST_DISORDER * len(times)):
        raise UnusableError(f"its timestamps do not rise from row to row, first at {times[rising.argmin()]:g} s")
    measured = set(rows.columns[np.isfinite(rows.to_numpy()).any(axis=0)])

    def group(names: Sequence[str]) -> np.ndarray | None:
        return rows[list(names)].to_numpy(np.float32) if names and measured.issuperset(names) else None

    def column(name: str, otherwise: np.ndarray) -> np.ndarray:
        return np.nan_to_num(rows[name].to_numpy(), posinf=0, neginf=0) if name in measured else otherwise

    names = sorted(name for name in measured if _UNIT.fullmatch(name)) or [n for n in BLENDSHAPES if n in measured]
    expression, pose, gaze = group(names), group(POSE), group(GAZE)
    if gaze is None and (eyes := group(_EYES)) is not None:
        direction = eyes[:, :3] + eyes[:, 3:]
        gaze = np.arctan2(direction[:, :2], -direction[:, 2:])
    ones = np.ones(len(times))
    confidence = column("confidence", ones).astype(np.float32)
    track = Track(
        frames=column("frame", ones.cumsum()).astype(np.int64),
        times=times,
        success=column("success", ones) == 1,
        confidence=confidence,
        quality=column("quality", confidence).clip(0, 1).astype(np.float32),
        expression=expression,
        expression_names=tuple(names),
        pose=pose,
        gaze=gaze,
        picture=group(PICTURE),
    )
    indices = USUAL_68 if f"x_{max(USUAL_68)}" in rows else range(68)
    if (points := group([f"{axis}_{index}" for index in indices for axis in "xy"])) is not None:
        track = replace(track, landmarks=points.reshape(-1, 68, 2))
    # Landmarks have no say here: which frames fail must not depend on which encoders run.
    signals = [signal for signal in (expression, pose, gaze) if signal is not None]
    failed = ~np.isfinite(np.column_stack([ones, *signals])).all(axis=1)
    if expression is not None:
        failed |= (expression < _FAILED_UNIT).any(axis=1)
    if not signals and not measured - set(_CLOCK) and len(rows.columns.difference(_CLOCK)) and track.success.any():
        raise UnusableError("its measurements are all NaN")
    track = (track if rising.all() else track[rising]).failing(failed[rising])
    seen = np.column_stack([ones, *signals])[rising][track.success]
    if signals and len(seen) > 1 and (seen == seen[0]).all():
        raise UnusableError("its measurements are constant: they never change from frame to frame")
    return track
