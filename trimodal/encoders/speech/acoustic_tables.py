"""Statistics of the acoustic features that the DAIC corpora ship."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from trimodal.encoders.base import Encoder, Gather, Sink
from trimodal.media.speech.tables import AcousticTable
from trimodal.records import Features, measured_mean


class TableEncoder(Encoder):
    modality: ClassVar[str] = "speech"

    window: float = Field(5.0, ge=0.1)
    """Seconds of the participant's frames in a segment, at most."""

    def slot(self, modality: str) -> str:
        return f"{modality}.{min(self.kinds)}"

    def open(self) -> Sink:
        return Gather(lambda tables: self._encode(tables[0]))

    def _encode(self, table: AcousticTable) -> Features:
        count = -(-len(table.values) // max(round(self.window / table.step), 1))
        values = np.stack([_mean_and_sd(part) for part in np.array_split(table.values, count)])
        times = np.array([(part[0], part[-1] + table.step) for part in np.array_split(table.times, count)])
        names = tuple(f"{name}_{statistic}" for statistic in ("mean", "sd") for name in table.names)
        return Features(values, times, names, table.coverage, _mean_and_sd(table.values))


class Covarep(TableEncoder):
    """Mean and SD of DAIC-WOZ's COVAREP and formant columns; those of the voice source, over voiced frames alone."""

    kinds = frozenset({"covarep"})


class Egemaps(TableEncoder):
    """Mean and SD of E-DAIC's eGeMAPS columns; those of the voice source, over voiced frames alone."""

    kinds = frozenset({"egemaps"})


def _mean_and_sd(frames: np.ndarray) -> np.ndarray:
    mean = measured_mean(frames)
    return np.r_[mean, np.sqrt(measured_mean(np.square(frames - mean)))]
