"""The settings that say what a sequence network reads and which layers it has."""

from typing import Literal

from pydantic import PositiveInt

from trimodal.components import Settings


class Stack(Settings):
    """From a sequence to one vector: convolutions, then recurrent layers, then pooling."""

    max_tokens: PositiveInt = 64
    """A longer sequence is averaged down to this length, or to the longest in training."""
    conv: list[PositiveInt] = []
    """The width of each convolution (kernel 3), followed by ReLU."""
    batch_norm: bool = False
    """Batch norm after each convolution and each dense layer."""
    max_pool: bool = False
    """Halve the sequence after each convolution."""
    cell: Literal["lstm", "gru"] = "lstm"
    """The kind of the recurrent layers."""
    recurrent: list[PositiveInt] = []
    """The hidden size of each recurrent layer."""
    bidirectional: bool = False
    """Run the recurrent layers both ways."""
    recurrent_norm: Literal["none", "layer", "batch"] = "none"
    """Layer norm after the last recurrent layer, or batch norm after each."""
    pooling: Literal["mean", "max", "mean_max", "last", "flatten", "attention", "tanh_attention", "additive"] = "mean"
    """Over the tokens. The three kinds of attention score a token linearly, after a tanh, or through 128 tanh units."""

    def multiplications(self, width: int) -> tuple[int, int]:
        """For a token of this width, roughly; and the width that comes out."""
        total = 0
        for size in self.conv:
            total, width = total + 3 * width * size, size
        for size in self.recurrent:
            ways = 1 + self.bidirectional
            total, width = total + 4 * ways * (width + size) * size, ways * size
        return total, width


class Layout(Stack):
    """A whole network: an optional stack inside each item, a stack over the tokens, and dense layers."""

    tokens: Literal["segment", "item", "session"] = "segment"
    """One token for each segment, each item (pooled), or the whole session (pooled)."""
    item_encoder: Stack | None = None
    """Layers that turn each item's segments into its token. They are trained with the rest."""
    unit: Literal["session", "item", "window"] = "session"
    """What one training example is. Items and windows take their session's label, and stay with its person."""
    window: PositiveInt = 1
    """The tokens in a window."""
    max_windows: PositiveInt = 256
    """The most windows or items used from a session, evenly spread."""
    combine: Literal["mean", "vote"] = "mean"
    """How items or windows give the session's result. A tied vote goes by the mean; for a score it is the median.
    With `calibrate = false` the majority is the decision."""
    unfold: PositiveInt = 1
    """Read each token, stored as channels x features, as a sequence along this many features."""
    dense: list[PositiveInt] = [32]
    """The width of each dense layer after pooling, followed by the activation and dropout."""
    activation: Literal["relu", "tanh"] = "relu"
    """Of the dense layers."""
    pooled_dropout: bool = True
    """Dropout between the pooling and the dense layers too."""
