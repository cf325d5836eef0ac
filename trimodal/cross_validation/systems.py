"""What is compared, and under which conditions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from trimodal.learning.blocks import Block
from trimodal.learning.learner import Learner

OBSERVED = "observed"


@dataclass(frozen=True, eq=False)
class System:
    name: str
    learner: Learner | None
    """None for another name of its only input."""
    inputs: tuple[str, ...]
    """Names of blocks; or, for a late rule or another name, of earlier systems."""
    modalities: tuple[str, ...]
    stressed: bool = False
    """Whether it is also tested with channels missing or damaged."""

    @property
    def late(self) -> bool:
        return self.learner is None or self.learner.late


@dataclass(frozen=True, eq=False)
class Condition:
    """What happens to the test people's blocks. Training never sees it."""

    name: str
    absent: frozenset[str] = frozenset()
    """Modalities that are masked."""
    replaced: Mapping[str, Block] = field(default_factory=dict)
    """Blocks encoded again from damaged recordings."""

    def concerns(self, system: System) -> bool:
        if self.absent:
            return system.stressed and self.absent < set(system.modalities)
        damaged = {block.modality for block in self.replaced.values()}
        return not damaged or (system.stressed and not damaged.isdisjoint(system.modalities))


def lineage(systems: Sequence[System], name: str) -> list[System]:
    """The named system, last, after all that it draws on."""
    needed = {name}
    for system in reversed(systems):
        if system.name in needed and system.late:
            needed.update(system.inputs)
    return [system for system in systems if system.name in needed]
