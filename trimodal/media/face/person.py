"""Staying with one person. People are told apart by where they are, never by who they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trimodal.media.face.detector import Square
from trimodal.media.face.track import Follow, choose


@dataclass(frozen=True, eq=False)
class Face:
    """A face in one frame."""

    mesh: np.ndarray
    box: Square
    confidence: float

    @classmethod
    def of(cls, mesh: np.ndarray, confidence: float) -> "Face":
        x, y = mesh[:, 0], mesh[:, 1]
        left, right, top, bottom = x.min(), x.max(), y.min(), y.max()
        angle = np.arctan2(y[263] - y[33], x[263] - x[33])
        box = Square((left + right) / 2, (top + bottom) / 2, max(right - left, bottom - top), angle)
        return cls(mesh, box, confidence)


class Person:
    """The one who is followed, and where each of the others was last seen."""

    def __init__(self, follow: Follow) -> None:
        self._follow = follow
        self._others: list[Square] = []
        self.last: Square | None = None

    def among(self, faces: Sequence[Face], width: int) -> Face | None:
        """The first time, the face that the rule chooses. From then on, the one who has moved least from there."""
        if not faces:
            return None
        if self.last is None:
            x, _, sides, _ = np.array([face.box for face in faces]).T
            self.last = faces[choose(self._follow, x - width / 2, sides)].box
        own = self._match([self.last, *self._others], faces).get(0)
        self.note(own, [face for face in faces if face is not own])
        return own

    def note(self, own: Face | None, others: Sequence[Face]) -> None:
        if own:
            self.last = own.box
            self._others = [box for box in self._others if not box.holds(own.box)]  # they have left that place
        moved = self._match(self._others, others)
        self._others = [box for at, box in enumerate(self._others) if at not in moved] + [face.box for face in others]

    @staticmethod
    def _match(known: Sequence[Square], faces: Sequence[Face]) -> dict[int, Face]:
        """The face of each known place that has one, nearest pairs first."""
        pairs = [(at, face) for at in range(len(known)) for face in faces]
        matched: dict[int, Face] = {}
        for at, face in sorted(pairs, key=lambda pair: _distance(known[pair[0]], pair[1].box)):
            if at not in matched and face not in matched.values():
                matched[at] = face
        return matched


def _distance(before: Square, now: Square) -> float:
    return np.hypot(now.x - before.x, now.y - before.y) / now.side + 2 * abs(np.log(now.side / before.side))
