"""Finding pretrained models: a folder, then `TRIMODAL_MODELS`, then the download cache, then a download."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ModelRef:
    """A hub name or a folder; or, with `url` and `sha256`, the name of one file."""

    name: str
    url: str | None = None
    sha256: str | None = None


@dataclass(frozen=True)
class Model:
    path: Path
    revision: str
    """Changes whenever the weights do."""


def locate(ref: ModelRef) -> Model | None:
    """The model, if it is on this machine. Opens no connection."""
    raise NotImplementedError


def fetch(ref: ModelRef) -> Model:
    """The model, downloaded if need be. One that cannot be had is a `UserError`."""
    raise NotImplementedError
