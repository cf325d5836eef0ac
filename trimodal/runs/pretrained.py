"""Starting a network from the weights that an earlier run saved."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import safetensors.numpy
import xxhash

from trimodal.errors import UserError
from trimodal.learning.learner import under
from trimodal.protocol.systems import System


def with_pretrained(systems: Sequence[System], fingerprint: str) -> list[System]:
    """The systems, each head holding the weights that its `pretrained` names. `fingerprint` is that of these data."""
    return [_started(one, fingerprint) if getattr(one.learner, "pretrained", None) else one for one in systems]


def _started(system: System, fingerprint: str) -> System:
    from trimodal.heads.sequence import SequenceHead

    if not (isinstance(head := system.learner, SequenceHead) and head.pretrained):
        return system
    folder, place = Path(head.pretrained).expanduser(), f"{system.name}, pretrained = '{head.pretrained}'"
    try:
        earlier = json.loads((folder / "run.json").read_bytes())["data"]["fingerprint"]
        saved = (folder / "model" / "weights.safetensors").read_bytes()
        arrays = safetensors.numpy.load(saved)
    except (OSError, ValueError, KeyError, safetensors.SafetensorError) as error:
        raise UserError(f"{place}: it cannot be read ({error}). Name the folder of a finished run.") from None
    if earlier == fingerprint:
        raise UserError(f"{place}: that run learnt from these same data, test people included. Use another corpus.")
    networks = [name.partition("|")[0] for name in arrays if name.endswith("|fitted.net.output.weight")]
    source = [system.name] if system.name in networks else networks
    if len(source) != 1:
        raise UserError(
            f"{place}: its primary system has no network named so (it has: {', '.join(networks) or 'none'}). "
            "Make this head part of that run's primary system."
        )
    weights = under(f"{source[0]}|fitted.net.", arrays)
    return replace(system, learner=head.starting_from(weights, xxhash.xxh3_128_hexdigest(saved)))
