"""Early fusion of sequences: one sequence head on several modalities' tokens, laid side by side."""

from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from trimodal.errors import UserError, suggest
from trimodal.fusion.base import Rule, modality_numbers
from trimodal.heads.examples import Example, Reader, cut_examples
from trimodal.heads.sequence import SequenceHead
from trimodal.learning.learner import Blocks
from trimodal.names import SystemName

if TYPE_CHECKING:
    from trimodal.heads.nets.layers import Forward


class SideBySide(SequenceHead, Rule):
    """A sequence head whose tokens join several encoders' dims, with a flag for each that says it was measured.

    With `tokens = "session"` it is an MLP on the concatenated features.
    """

    encoders: list[str] = []
    """The encoders to join, in order, as `prosody` or `speech@prosody`. Default: all that the rule is given."""
    align: Literal["clock", "position"] = "clock"
    """`clock`: within each item, the other streams are resampled to the first one's times. `position`: each stream's
    n-th token of the session goes with the others' n-th."""
    modality_dropout: float = Field(0.15, ge=0, lt=1)
    """How often training hides a whole modality of an example."""

    def reads(self, blocks: Blocks) -> Blocks:
        chosen = [
            block
            for name in self.encoders
            for block in blocks
            if name in (block.name, SystemName.parse(block.name).encoder)
        ]
        if self.encoders and not chosen:
            raise UserError(
                f"side_by_side: the rule is given none of {self.encoders}. "
                f"{suggest(self.encoders[0], [block.name for block in blocks])}"
            )
        return chosen or blocks

    def examples(self, blocks: Blocks) -> tuple[list[Example], np.ndarray]:
        return cut_examples(blocks, self, self.align)

    def forward(self, reader: Reader, blocks: Blocks, width: int) -> "Forward":
        from trimodal.heads.nets.stacks import hiding_modalities

        read, widths = super().forward(reader, blocks, width), [one.width for one in reader.projections]
        hide = partial(
            hiding_modalities, widths=widths, modalities=modality_numbers(blocks), rate=self.modality_dropout
        )
        return lambda net, inputs: read(net, hide(net, inputs))
