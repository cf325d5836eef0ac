"""The EEG foundation models CBraMod and LaBraM, frozen, through braindecode."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from trimodal.cache.models import ModelRef, fetch
from trimodal.encoders.eeg.base import EegEncoder
from trimodal.encoders.eeg.windows import ChannelSet, Reference, Windows
from trimodal.errors import UnusableError
from trimodal.media.base import Decoder
from trimodal.media.eeg.names import OLD_NAMES
from trimodal.records import Source
from trimodal.worker import heartbeat, torch_device

_RATE = 200
_UNIT_MICROVOLTS = 100
_PATCHES_AT_ONCE = 800


class _Foundation(EegEncoder):
    model: str
    rate: float = _RATE
    """The rate of pretraining; no other is accepted."""
    filter: Literal["butterworth", "fir"] = "fir"
    """Order 4 run forward and backward, or MNE's default FIR filters, as in pretraining."""
    reference: Reference = "recorded"
    """`average` of the channels taken, or as `recorded`. `auto` averages the 10-20 sites, from 8 channels up."""
    window_seconds: int = Field(5, ge=1, le=30)
    """The length of a segment, in one-second patches. Segments do not overlap."""

    @model_validator(mode="after")
    def _rate_of_pretraining(self) -> Self:
        if self.rate != _RATE:
            raise ValueError(f"rate must be {_RATE}, which the model was trained at")
        return self

    def models(self) -> list[ModelRef]:
        return [ModelRef(self.model)]

    def why_left_out(self, decoder: Decoder, sources: Sequence[Source]) -> str | None:
        gain = getattr(decoder, "gain", None)
        if gain == "unknown" or (gain == "auto" and all(source.kind == "modma3" for source in sources)):
            return "it needs microvolts, and the files state no unit; media.eeg.gain gives one"
        return None

    def embed(
        self, windows: Windows, rows: np.ndarray, channels: np.ndarray, forward: Callable[[Any], Any]
    ) -> np.ndarray:
        """What `forward` makes of some windows and channels, given in the unit of pretraining."""
        import torch

        if not windows.calibrated:
            raise UnusableError("its unit is unknown, and the model needs microvolts; set media.eeg.gain to give them")
        device, step = torch_device(), max(1, _PATCHES_AT_ONCE // (len(channels) * self.window_seconds))
        outputs = []
        with torch.inference_mode():
            for start in range(0, len(rows), step):
                heartbeat()
                batch = windows.samples[np.ix_(rows[start : start + step], channels)] / _UNIT_MICROVOLTS
                outputs.append(forward(torch.from_numpy(batch).to(device)).cpu().numpy())
        return np.concatenate(outputs)


class CBraMod(_Foundation):
    """CBraMod without its output projection, averaged over channels and patches."""

    model: str = "braindecode/cbramod-pretrained"
    """A hub name, a folder saved by braindecode, or the authors' `.pth` file, fine-tuned or not."""
    channels: ChannelSet | tuple[str, ...] = "10-20"
    """A named set or a list of sites. The order matters to this model; `10-20` has that of its pretraining."""
    band: tuple[float, float] = (0.3, 75)
    """The pass band in hertz."""

    def encode(self, windows: Windows) -> np.ndarray:
        from trimodal.encoders.eeg.checkpoints import load_cbramod

        network = load_cbramod(fetch(ModelRef(self.model)), torch_device())
        # A dead channel keeps its place as zeros, which is this model's own mask, and stays out of the mean.
        rows, channels = map(np.arange, windows.usable.shape)
        by_channel = self.embed(windows, rows, channels, lambda batch: network(batch).mean(dim=2))
        with np.errstate(invalid="ignore"):
            return (by_channel * windows.usable[..., None]).sum(axis=1) / windows.usable.sum(axis=1, keepdims=True)


class Labram(_Foundation):
    """LaBraM's patch tokens, averaged. It is told each channel's site; those at sites it lacks are left out."""

    model: str = "braindecode/labram-pretrained"
    """A hub name, a folder saved by braindecode, or the authors' `.pth` file."""
    band: tuple[float, float] = (0.1, 75)
    """The pass band in hertz."""

    def encode(self, windows: Windows) -> np.ndarray:
        from trimodal.encoders.eeg.checkpoints import LABRAM_SITES, load_labram

        network = load_labram(fetch(ModelRef(self.model)), torch_device(), windows.samples.shape[2] // _RATE)
        # It has separate positions for T3 and T7, and so on. Every file gets the older names, as TRI-DEP gives them.
        names = np.array([OLD_NAMES.get(name, name).upper() for name in windows.names])
        known = np.array([name in LABRAM_SITES for name in names])
        if not known.any():
            raise UnusableError("none of its channels is at a 10-20 site; name them with the setting media.eeg.rename")
        values = np.full((len(windows.usable), network.embed_dim), np.nan)
        for rows, live in windows.by_usable_channels():
            if len(channels := live[known[live]]):
                values[rows] = self.embed(windows, rows, channels, _mean_token(network, names[channels].tolist()))
        return values


def _mean_token(network: Any, names: list[str]) -> Callable[[Any], Any]:
    return lambda batch: network(batch, ch_names=names, return_features=True)["features"].mean(dim=1)
