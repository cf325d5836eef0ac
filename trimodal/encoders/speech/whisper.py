"""Hidden states of Whisper's encoder, on windows of their own length."""

from functools import lru_cache
from typing import Any

import numpy as np
from pydantic import Field

from trimodal.cache.models import Model, ModelRef, fetch
from trimodal.encoders.networks import Network, layer_numbers, read_config, run_or_export
from trimodal.encoders.speech.windows import HOP, AudioBuffer, WindowedEncoder, Windows
from trimodal.errors import UserError
from trimodal.media.speech.audio import RATE
from trimodal.media.speech.spectra import decibels, hann, mel_filters, power_spectra
from trimodal.records import Features
from trimodal.worker import Resources, granted_resources

_FRAME = 400
_RANGE_DB = 80
_FRAMES_A_POSITION = 2


class Whisper(WindowedEncoder):
    """The encoder half of a Whisper model: for each window, the mean over time of several layers, side by side."""

    model: str = "openai/whisper-base"
    """A hub name or a folder, of a checkpoint in transformers' format. The default serves every language."""
    layers: list[int] | None = Field(None, min_length=1)
    """1 is the first transformer layer, 0 its input and -1 the last. Default: six, evenly up to the last."""
    window: float = Field(10.0, ge=0.5, le=30)
    """Seconds in a segment, at most. A shorter recording is one segment, and is not padded."""
    halve_after: int | None = Field(None, ge=1)
    """Layers beyond this one read the means of pairs of frames, which halves their work. With `none`, or by default, no
    layer does."""

    def models(self) -> list[ModelRef]:
        return [ModelRef(self.model)]

    def encode(self, buffer: AudioBuffer) -> Features:
        model = fetch(self.models()[0])
        config = read_config(model)
        if config.get("model_type") != "whisper":
            raise UserError(
                f"{self.model}: its config.json does not describe a Whisper model in transformers' format. "
                "Give one, such as openai/whisper-base. A CTranslate2 conversion serves only the transcriber."
            )
        if self.window > (longest := config["max_source_positions"] * _FRAMES_A_POSITION * HOP / RATE):
            raise UserError(f"{self.model}: it takes at most {longest:g} s at once. Set `window` to that or less.")
        depth, bands = config["encoder_layers"], config["num_mel_bins"]
        layers = layer_numbers(self.model, self.layers, depth, depth)
        network = _network(model, max(layers), self.halve_after, bands, granted_resources())
        windows = Windows.of(buffer, self.window, self.hop)
        means = (network({"input_features": log_mel(samples, bands)[None]}) for samples in windows.samples())
        return windows.features(np.stack([by_layer[layers].ravel() for by_layer in means]))


@lru_cache(maxsize=2)
def _network(model: Model, depth: int, halve_after: int | None, bands: int, granted: Resources) -> Network:
    """`granted` is here to tell the cache's entries apart."""

    def in_torch() -> Any:
        from trimodal.encoders.torch_networks import WhisperStates

        return WhisperStates(model.path, depth, halve_after)

    example = {"input_features": np.zeros((1, bands, 50), np.float32)}
    return run_or_export(model, in_torch, example, [depth, halve_after])


def log_mel(samples: np.ndarray, bands: int) -> np.ndarray:
    """Bands x frames, as transformers' feature extractor gives them. Importing that would import torch."""
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, _FRAME // 2, "reflect"), _FRAME)[::HOP][:-1]
    levels = decibels(power_spectra(frames, hann(_FRAME)) @ mel_filters(_FRAME, bands))
    return np.ascontiguousarray(np.maximum(levels, levels.max() - _RANGE_DB).T / 40 + 1)
