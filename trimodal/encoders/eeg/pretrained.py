"""The EEG foundation models CBraMod and LaBraM, frozen: braindecode's networks, exported once for a CPU."""

from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.metadata import version
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from trimodal.cache.disk import DiskCache, cache_folder
from trimodal.cache.models import Model, ModelRef, fetch
from trimodal.encoders.eeg.base import EegEncoder
from trimodal.encoders.eeg.windows import ChannelSet, Reference, Windows
from trimodal.encoders.networks import Inputs, Network, run_or_export
from trimodal.errors import UnusableError
from trimodal.media.base import Decoder
from trimodal.media.eeg.names import OLD_NAMES
from trimodal.records import Source
from trimodal.worker import Resources, granted_resources, heartbeat

_RATE = 200
_UNIT_MICROVOLTS = 100
_PATCHES_AT_ONCE = 1600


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

    @staticmethod
    def patches(windows: Windows) -> np.ndarray:
        """Windows x channels x seconds x time, in the unit of pretraining."""
        if not windows.calibrated:
            raise UnusableError("its unit is unknown, and the model needs microvolts; set media.eeg.gain to give them")
        return windows.samples.reshape(*windows.usable.shape, -1, _RATE) / _UNIT_MICROVOLTS


class CBraMod(_Foundation):
    """CBraMod without its output projection, averaged over channels and patches."""

    model: str = "braindecode/cbramod-pretrained"
    """A hub name, a folder saved by braindecode, or the authors' `.pth` file, fine-tuned or not."""
    channels: ChannelSet | tuple[str, ...] = "10-20"
    """A named set or a list of sites. The order matters to this model; `10-20` has that of its pretraining."""
    band: tuple[float, float] = (0.3, 75)
    """The pass band in hertz."""

    def encode(self, windows: Windows) -> np.ndarray:
        patches = self.patches(windows)
        # A dead channel keeps its place as zeros, which is this model's own mask, and stays out of the mean.
        by_channel = _in_batches(_cbramod(fetch(ModelRef(self.model)), granted_resources()), patches)
        with np.errstate(invalid="ignore"):
            return (by_channel * windows.usable[..., None]).sum(axis=1) / windows.usable.sum(axis=1, keepdims=True)


class Labram(_Foundation):
    """LaBraM's patch tokens, averaged. It is told each channel's site; those at sites it lacks are left out."""

    model: str = "braindecode/labram-pretrained"
    """A hub name, a folder saved by braindecode, or the authors' `.pth` file."""
    band: tuple[float, float] = (0.1, 75)
    """The pass band in hertz."""

    def encode(self, windows: Windows) -> np.ndarray:
        patches, known = self.patches(windows), _labram_positions()
        # It has separate positions for T3 and T7, and so on. Every file gets the older names, as TRI-DEP gives them.
        positions = np.array([known.get(OLD_NAMES.get(name, name).upper(), 0) for name in windows.names])
        if not positions.any():
            raise UnusableError("none of its channels is at a 10-20 site; name them with the setting media.eeg.rename")
        network, width = _labram(fetch(ModelRef(self.model)), patches.shape[2], granted_resources())
        values = np.full((len(patches), width), np.nan)
        for rows, live in windows.by_usable_channels():
            if len(channels := live[positions[live] > 0]):
                taken = patches[np.ix_(rows, channels)]
                values[rows] = _in_batches(network, taken, positions=np.r_[0, positions[channels]])
        return values


def _in_batches(network: Network, patches: np.ndarray, **others: np.ndarray) -> np.ndarray:
    step, outputs = max(1, _PATCHES_AT_ONCE // (patches.shape[1] * patches.shape[2])), []
    for start in range(0, len(patches), step):
        heartbeat()
        outputs.append(network({"samples": patches[start : start + step], **others}))
    return np.concatenate(outputs)


@lru_cache(maxsize=2)
def _cbramod(model: Model, resources: Resources) -> Network:
    def in_torch() -> Any:
        from trimodal.encoders.eeg.checkpoints import CBraModChannels

        return CBraModChannels(model.path)

    return run_or_export(model, in_torch, {"samples": np.zeros((2, 3, 4, _RATE), np.float32)}, ["cbramod"])


@lru_cache(maxsize=2)
def _labram(model: Model, seconds: int, resources: Resources) -> tuple[Network, int]:
    """The network for windows of this length, and the number of its dims."""

    def in_torch() -> Any:
        from trimodal.encoders.eeg.checkpoints import LabramMean

        return LabramMean(model.path, seconds)

    example: Inputs = {"samples": np.zeros((2, 3, seconds, _RATE), np.float32), "positions": np.arange(4)}
    network = run_or_export(model, in_torch, example, ["labram", seconds])
    return network, network(example).shape[1]


@cache
def _labram_positions() -> dict[str, int]:
    """They are kept in the cache, since braindecode takes seconds to import."""
    listings, key = DiskCache(cache_folder("models") / "listings"), ["labram", version("braindecode")]
    if entry := listings.get(key):
        return entry[0]
    from trimodal.encoders.eeg.checkpoints import LABRAM_POSITIONS

    listings.put(key, LABRAM_POSITIONS)
    return LABRAM_POSITIONS
