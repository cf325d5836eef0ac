"""Starting a network from the weights that an earlier run saved."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import safetensors.numpy
import xxhash

from trimodal.corpora.corpus import Corpus
from trimodal.cross_validation.systems import System
from trimodal.errors import UserError
from trimodal.extraction.extract import Extraction
from trimodal.heads.sequence import SequenceHead
from trimodal.learning.learner import under
from trimodal.results.people import people_met

_KNOWN_BY_ID = ("daic-woz", "e-daic")
"""Releases that hold the same people in different files. Elsewhere an equal id is mostly chance."""


def with_pretrained(systems: Sequence[System], data: tuple[Corpus, Extraction] | None = None) -> list[System]:
    """The systems, each head holding the weights that its `pretrained` names. That run may know nobody in `data`."""
    return [_started(system, data) for system in systems]


def _started(system: System, data: tuple[Corpus, Extraction] | None) -> System:
    from trimodal.results.saved_model import SavedModel  # which imports this module

    if not (isinstance(head := system.learner, SequenceHead) and head.pretrained):
        return system
    folder, place = Path(head.pretrained).expanduser(), f"{system.name}, pretrained = '{head.pretrained}'"
    if not (folder / "run.json").exists():
        raise UserError(f"{place}: there is no run.json there. Name the folder of a finished run.")
    if data and (met := people_met(folder, *data, ids_differ=data[0].layout not in _KNOWN_BY_ID)):
        person, how = next(iter(met.items()))
        raise UserError(
            f"{place}: that run has met {len(met)} of these people ('{person}' has {how}), so testing on them would "
            "leak. Pre-train on other people."
        )
    arrays = SavedModel.load(folder).weights
    networks = [name.partition("|")[0] for name in arrays if name.endswith("|fitted.net.output.weight")]
    source = [system.name] if system.name in networks else networks
    if len(source) != 1:
        raise UserError(
            f"{place}: its primary system has no network named so (it has: {', '.join(networks) or 'none'}). "
            "Make this head part of that run's primary system."
        )
    weights = under(f"{source[0]}|fitted.net.", arrays)
    checksum = xxhash.xxh3_128_hexdigest(safetensors.numpy.save(weights))
    return replace(system, learner=head.starting_from(weights, checksum))
