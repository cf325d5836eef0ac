"""MFCCs frame by frame."""

import numpy as np
from pydantic import Field

from trimodal.encoders.speech.activity import Activity
from trimodal.encoders.speech.buffer import AudioBuffer
from trimodal.encoders.speech.spectra import cepstra, decibels, hann, mel_filters, power_spectra
from trimodal.encoders.speech.windows import AudioEncoder
from trimodal.media.speech.audio import RATE
from trimodal.records import Features

_FEW_BANDS, _MANY_BANDS = 40, 128
_SMALLEST_FFT = 512
_LEAST_POWER = 1e-11


class Mfcc(AudioEncoder):
    """A sequence of MFCC frames, for recurrent heads. Coefficient 0 is the level, relative to the recording's peak."""

    coefficients: int = Field(13, ge=1, le=_MANY_BANDS)
    """How many to keep: from 40 mel bands, or 128 for more than 40."""
    frame: float = Field(0.025, ge=0.01, le=10)
    """Seconds in a frame. A shorter recording is one frame."""
    hop: float = Field(0.01, ge=0.005)
    """Seconds from one frame to the next."""
    deltas: bool = False
    """Add each coefficient's slope and curvature over neighbouring frames."""

    def encode(self, buffer: AudioBuffer) -> Features:
        quality = Activity.of(buffer).quality
        size, hop = min(round(self.frame * RATE), buffer.length), round(self.hop * RATE)
        fft = max(_SMALLEST_FFT, 1 << (round(self.frame * RATE) - 1).bit_length())
        filters = mel_filters(fft, _FEW_BANDS if self.coefficients <= _FEW_BANDS else _MANY_BANDS)
        window = hann(size) / np.sqrt(np.square(hann(size)).sum() * np.float32(fft))  # so that length changes no level
        starts = np.arange(0, buffer.length - size + 1, hop)
        blocks = (power_spectra(frames, window, fft) @ filters for frames in buffer.frames(size, hop, 0, len(starts)))
        orders = [np.concatenate([cepstra(decibels(mel, _LEAST_POWER), self.coefficients) for mel in blocks])]
        for _ in range(2 * self.deltas):
            padded = np.pad(orders[-1], ((1, 1), (0, 0)), "edge")
            orders.append((padded[2:] - padded[:-2]) / 2)
        endings = ("", "_delta", "_delta2")[: len(orders)]
        names = tuple(f"mfcc{number}{ending}" for ending in endings for number in range(self.coefficients))
        return Features(np.hstack(orders), buffer.clock(np.c_[starts, starts + size]), names, quality)
