"""Ready features, passed through."""

from trimodal.encoders.base import Encoder, Gather, Sink


class Ready(Encoder):
    """Features given as `.npy` files or arrays, for any modality. Every recipe uses them."""

    modality = None
    kinds = frozenset({"features"})
    decoder = "ready"

    def open(self) -> Sink:
        return Gather(lambda chunks: chunks[0])
