"""Synthetic voices with known properties, and short ways to read and encode a file."""

import numpy as np
import soundfile

from trimodal.media.base import Request
from trimodal.media.speech.decoder import AudioDecoder
from trimodal.records import Source

RATE = 16_000


def voice(seconds, pitch=150.0, syllables=4.0, rate=RATE):
    """Harmonics up to 3 kHz that swell `syllables` times a second. `pitch` is in Hz: one figure, or first and last."""
    time = np.arange(round(seconds * rate)) / rate
    first, last = np.broadcast_to(pitch, 2)
    phase = 2 * np.pi * (first * time + (last - first) * time**2 / (2 * seconds))
    harmonics = sum(np.sin(number * phase) / number for number in range(1, int(3000 / max(first, last))))
    return 0.3 * harmonics * (0.15 + 0.85 * np.sin(np.pi * syllables * time) ** 2)


def hush(seconds):
    return np.zeros(round(seconds * RATE))


def in_a_room(*parts):
    samples = np.concatenate(parts)
    return samples + 2e-4 * np.random.default_rng(0).standard_normal(len(samples))


def write(path, samples, rate=RATE, subtype="FLOAT"):
    soundfile.write(path, samples, rate, subtype)
    return path


def chunks(path, degradation=None, seed=0, kind="audio", **selection):
    return list(AudioDecoder().stream(Source(kind, path, **selection), Request(degradation=degradation, seed=seed)))


def heard(path, **options):
    return np.concatenate([chunk.samples for chunk in chunks(path, **options)])


def encode(encoder, path, **options):
    sink = encoder.open()
    for chunk in chunks(path, **options):
        sink.push(chunk)
    return sink.finish()


def by_name(features):
    return dict(zip(features.names, features.pooled(), strict=True))
