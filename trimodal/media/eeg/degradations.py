"""What goes wrong with electrodes."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

import numpy as np
from pydantic import PositiveFloat

from trimodal.media.base import Degradation
from trimodal.media.eeg.chunks import KINDS, EegChunk


class DeadChannels(Degradation):
    """A proportion `strength` of the channels, drawn for each recording and rounded up, is flat throughout."""

    modality = "eeg"
    kinds = KINDS

    def apply(self, chunks: Iterator[EegChunk], rng: np.random.Generator) -> Iterator[EegChunk]:
        dead = None
        for chunk in chunks:
            if dead is None:
                recorded = _recorded_rows(chunk)
                dead = rng.permutation(recorded)[: ceil(self.strength * len(recorded))]
            samples = chunk.samples.copy()
            samples[dead] = 0
            yield replace(chunk, samples=samples)


class Mains(Degradation):
    """Mains hum with two harmonics, at 1 to 100 times the EEG's amplitude as `strength` goes from 0 to 1.

    Its size and phase differ by channel, and it swells and fades as an electrode's contact does, so that neither a
    common reference nor a notch removes all of it.
    """

    modality = "eeg"
    kinds = KINDS

    frequency: PositiveFloat = 50.0
    """In hertz."""

    def apply(self, chunks: Iterator[EegChunk], rng: np.random.Generator) -> Iterator[EegChunk]:
        size = None
        for chunk in chunks:
            rows = _recorded_rows(chunk)
            if size is None:
                size = 100**self.strength * _typical_amplitude(chunk) * rng.uniform(0.5, 1.5, (len(rows), 1))
                phase, swell_phase = rng.uniform(0, 2 * np.pi, (2, len(rows), 1))
                swell_rate = rng.uniform(0.1, 2, (len(rows), 1))
            turns = 2 * np.pi * (chunk.first + np.arange(chunk.samples.shape[1])) / chunk.rate
            angle = self.frequency * turns + phase
            # An amplifier filters out the harmonics that its rate cannot hold.
            harmonics = [number for number in (2, 3) if number * self.frequency < chunk.rate / 2]
            hum = np.sin(angle) + sum(np.sin(number * angle) / number**2 for number in harmonics)
            samples = chunk.samples.copy()
            samples[rows] += np.sqrt(2) * size * hum * (1 + 0.3 * np.sin(swell_rate * turns + swell_phase))
            yield replace(chunk, samples=samples)


def _recorded_rows(chunk: EegChunk) -> list[int]:
    return [row for row, name in enumerate(chunk.names) if name != chunk.reference]


def _typical_amplitude(chunk: EegChunk) -> float:
    """The median standard deviation within a second, which leaves out offsets and slow drift."""
    size = min(int(chunk.rate), chunk.samples.shape[1])
    whole = chunk.samples.shape[1] // size * size
    return float(np.median(chunk.samples[:, :whole].reshape(-1, size).std(axis=1)))
