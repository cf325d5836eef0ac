"""What a poor room, microphone or line does to speech. Levels are relative to the audio heard so far."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trimodal.media.base import Degradation
from trimodal.media.speech.audio import AUDIO_KINDS, RATE, Audio, clipped_proportion

_PACKET = 60 * RATE // 1000


class AudioDegradation(Degradation):
    modality = "speech"
    kinds = AUDIO_KINDS


class Noise(AudioDegradation):
    """White noise. The signal-to-noise ratio falls from 30 dB to 0 dB at full strength."""

    def apply(self, chunks: Iterator[Audio], rng: np.random.Generator) -> Iterator[Audio]:
        energy, count = 0.0, 0
        for chunk in chunks:
            size = len(chunk.samples)
            energy, count = energy + size * float(chunk.samples.var()), count + size
            scale = (energy / count) ** 0.5 * 10 ** (-30 * (1 - self.strength) / 20)
            yield replace(chunk, samples=chunk.samples + scale * rng.standard_normal(size, np.float32))


class Clipped(AudioDegradation):
    """Hard clipping. The limit falls from the peak to 30 dB under it at full strength."""

    def apply(self, chunks: Iterator[Audio], rng: np.random.Generator) -> Iterator[Audio]:
        peak = 0.0
        for chunk in chunks:
            peak = max(peak, float(np.abs(chunk.samples).max()))
            limit = peak * 10 ** (-30 * self.strength / 20)
            samples = np.clip(chunk.samples, -limit, limit)
            yield replace(chunk, samples=samples, clipped=max(chunk.clipped, clipped_proportion(samples)))


class Telephone(AudioDegradation):
    """A band-pass: the telephone's 300 to 3400 Hz at half strength, from 100 to 3900 Hz down to 600 to 2000 Hz."""

    def apply(self, chunks: Iterator[Audio], rng: np.random.Generator) -> Iterator[Audio]:
        from scipy.signal import butter, sosfilt

        band = [np.interp(self.strength, [0, 0.5, 1], edge) for edge in ([100, 300, 600], [3900, 3400, 2000])]
        sections = butter(8, band, "bandpass", fs=RATE, output="sos")
        state = np.zeros((len(sections), 2))
        for chunk in chunks:
            samples, state = sosfilt(sections, chunk.samples, zi=state)
            yield replace(chunk, samples=samples.astype(np.float32))


class Dropouts(AudioDegradation):
    """Lost packets of 60 ms become silence: half of them at full strength."""

    def apply(self, chunks: Iterator[Audio], rng: np.random.Generator) -> Iterator[Audio]:
        for chunk in chunks:
            packets = -(-len(chunk.samples) // _PACKET)
            kept = rng.permutation(packets) + rng.random() >= packets * self.strength / 2
            yield replace(chunk, samples=chunk.samples * np.repeat(kept, _PACKET)[: len(chunk.samples)])
