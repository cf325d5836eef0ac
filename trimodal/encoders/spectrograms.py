"""Spectrograms of EEG and speech, as images through a frozen ImageNet model: TRI-DEP's two baselines."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from trimodal.encoders.base import Encoder, Sink
from trimodal.encoders.eeg.base import EegEncoder
from trimodal.encoders.eeg.windows import Windows
from trimodal.encoders.images import embed_images
from trimodal.errors import UnusableError
from trimodal.media.speech.audio import RATE, Audio
from trimodal.media.speech.producer import AUDIO_KINDS
from trimodal.records import Features
from trimodal.store.models import ModelRef

_FFT = 1024
_HOP = 512
_MEL_BANDS = 64
_RANGE_DECIBELS = 80
_SIDE = 224


class _Pictured(Encoder):
    model: str = "google/vit-base-patch16-224"
    """An image model of transformers or timm, by hub name or folder. DenseNet-121 is `timm/densenet121.tv_in1k`."""

    def models(self) -> list[ModelRef]:
        return [ModelRef(self.model)]


class EegSpectrogram(_Pictured, EegEncoder):
    """An image of each channel's whole recording, on a logarithmic frequency axis. The segments are the channels."""

    rate: float = Field(250, ge=32, le=2048)
    """The sampling rate to work at, in hertz."""
    band: tuple[float, float] = (0.5, 50)
    """The pass band in hertz."""

    def encode(self, windows: Windows) -> np.ndarray:
        return windows.samples

    def assemble(self, values: np.ndarray, times: np.ndarray, channels: tuple[str, ...], quality: float) -> Features:
        rows = np.geomspace(self.band[0], self.rate / 2, _SIDE) * _FFT / self.rate
        signals = (values[:, channel].ravel() for channel in range(len(channels)))
        powers = (_frame_power(np.pad(signal, _FFT // 2)) for signal in signals if signal.any())
        images = np.stack([picture(power[:, rows.round().astype(int)]) for power in powers])
        return Features(embed_images(ModelRef(self.model), images), quality=quality)


class SpeechSpectrogram(_Pictured):
    """One image of the whole item's mel spectrogram."""

    modality = "speech"
    kinds = AUDIO_KINDS

    def open(self) -> Sink:
        return _MelSink(ModelRef(self.model))


class _MelSink(Sink):
    """Joins the participant's spans end to end, and keeps only their mel frames."""

    def __init__(self, model: ModelRef) -> None:
        from librosa.filters import mel

        self._model = model
        self._filters = mel(sr=RATE, n_fft=_FFT, n_mels=_MEL_BANDS).T
        self._pending = np.zeros(_FFT // 2, np.float32)
        self._frames: list[np.ndarray] = []
        self._times: list[float] = []

    def push(self, chunk: Audio) -> None:
        self._times += [chunk.start, chunk.end]
        self._add(chunk.samples)

    def finish(self) -> Features:
        self._add(np.zeros(_FFT // 2, np.float32))
        power = np.concatenate(self._frames)
        if len(power) < 3:
            raise UnusableError(f"it is too short: a spectrogram needs {_FFT / RATE:g} s")
        return Features(embed_images(self._model, picture(power)[None]))

    def _add(self, samples: np.ndarray) -> None:
        self._pending = np.concatenate([self._pending, samples])
        if len(self._pending) >= _FFT:
            self._frames.append(_frame_power(self._pending) @ self._filters)
            self._pending = self._pending[len(self._frames[-1]) * _HOP :]


def _frame_power(samples: np.ndarray) -> np.ndarray:
    """Frames x frequencies."""
    taper = np.hanning(_FFT + 1)[:-1].astype(np.float32)
    return np.abs(np.fft.rfft(sliding_window_view(samples, _FFT)[::_HOP] * taper)) ** 2


def picture(power: np.ndarray) -> np.ndarray:
    """An RGB image of frames x frequencies, in decibels below the maximum, with low frequencies at the bottom."""
    from matplotlib import colormaps
    from PIL import Image

    decibels = 10 * np.log10(np.maximum(power / power.max(), 10 ** (-_RANGE_DECIBELS / 10)), dtype=np.float32)
    shades = Image.fromarray(1 - decibels.T[::-1] / decibels.min()).resize((_SIDE, _SIDE), Image.Resampling.BOX)
    return colormaps["magma"](np.asarray(shades), bytes=True)[..., :3]
