"""What is compared, and under which conditions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from trimodal.cross_validation.calibrated import Predictions
from trimodal.learning.blocks import Block
from trimodal.learning.learner import Learner


@dataclass(frozen=True, eq=False)
class System:
    """A learner with its inputs. A run's systems form a graph, listed so that each comes after its inputs."""

    name: str
    learner: Learner | None
    """None for another name of its only input."""
    inputs: tuple[str, ...]
    """Names of blocks; or, for a late rule or another name, of earlier systems."""
    modalities: tuple[str, ...]
    stressed: bool = False
    """Whether it is also tested with modalities missing or degraded."""
    kind: str = ""
    """The learner's registry and kind, such as `heads.ridge`, by which a saved model finds its class."""

    @property
    def late(self) -> bool:
        return self.learner is None or self.learner.late

    def input_blocks(self, features: Mapping[str, Block], earlier: Mapping[str, Predictions]) -> list[Block]:
        """What its learner is given, in training, in testing and in a saved model alike."""
        return [earlier[name].as_block(name) if self.late else features[name] for name in self.inputs]


@dataclass(frozen=True, eq=False)
class Condition:
    """What happens to the test people's blocks. Training never sees it."""

    name: str
    absent: frozenset[str] = frozenset()
    """Modalities that are masked."""
    replaced: Mapping[str, Block] = field(default_factory=dict)
    """Blocks encoded again from degraded recordings."""

    def concerns(self, system: System) -> bool:
        if self.absent:
            return system.stressed and self.absent < set(system.modalities)
        degraded = {block.modality for block in self.replaced.values()}
        return not degraded or (system.stressed and not degraded.isdisjoint(system.modalities))


def lineage(systems: Sequence[System], name: str) -> list[System]:
    """The named system, last, after all that it draws on."""
    needed = {name}
    for system in reversed(systems):
        if system.name in needed and system.late:
            needed.update(system.inputs)
    return [system for system in systems if system.name in needed]
