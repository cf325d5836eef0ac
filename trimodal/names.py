"""The names of systems and conditions, and the subsets of modalities that they cover."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeVar

T = TypeVar("T")
OBSERVED = "observed"
"""The condition in which nothing is masked or degraded."""
_CONTROLS = ("shortcut", "baseline")
_DEGRADED = re.compile(r"degraded:(.+?)-([\d.]+(?:e-\d+)?)")
"""A plug-in's kind may have hyphens, and so has a very small strength."""


@dataclass(frozen=True)
class SystemName:
    """`speech`, `speech@hubert`, `speech@hubert-cnn`, `face+speech:weighted` or `shortcut:duration`, in its parts.

    The name of a feature set, `speech@hubert`, is that of its system with the default head.
    """

    modalities: tuple[str, ...]
    encoder: str = ""
    head: str = ""
    """Empty for the recipe's default head."""
    rule: str = ""
    control: str = ""
    """`shortcut` or `baseline`. What such a system reads stands in the place of its modality."""

    @classmethod
    def parse(cls, name: str) -> "SystemName":
        inputs, _, rule = name.partition(":")
        if rule and inputs in _CONTROLS:
            return cls((rule,), control=inputs)
        modalities, _, variant = inputs.partition("@")
        encoder, _, head = variant.partition("-")
        return cls(tuple(modalities.split("+")), encoder, head, rule)

    @property
    def modality(self) -> str:
        """Of a system that has only one."""
        return self.modalities[0]

    @property
    def variant(self) -> str:
        """The encoder, with its head unless that is the default one."""
        return f"{self.encoder}-{self.head}" if self.head else self.encoder

    def is_rival(self, system: str) -> bool:
        """Whether that system fuses the same modalities, by any rule."""
        other = SystemName.parse(system)
        return bool(other.rule) and other.modalities == self.modalities

    def over(self, modalities: Iterable[str]) -> str:
        """The name of the system that has the same rule and other modalities."""
        return fused_name(modalities, self.rule)

    def without_face(self) -> str:
        return self.over(set(self.modalities) - {"face"})


def fused_name(modalities: Iterable[str], rule: str) -> str:
    """One modality needs no rule."""
    ordered = sorted(modalities)
    return "+".join(ordered) + (f":{rule}" if len(ordered) > 1 else "")


def missing_condition(absent: Iterable[str]) -> str:
    """`missing:face+speech`, the condition in which those modalities are masked."""
    return "missing:" + "+".join(sorted(absent))


def absent_in(condition: str) -> list[str]:
    """The modalities that a condition masks, if any."""
    sort, _, absent = condition.partition(":")
    return absent.split("+") if sort == "missing" else []


def degradation_in(condition: str) -> tuple[str, float] | None:
    """The kind and the strength of a condition such as `degraded:audio_noise-0.5`. None for any other condition."""
    found = _DEGRADED.fullmatch(condition)
    return (found[1], float(found[2])) if found else None


def subsets(members: Sequence[T], smallest: int = 1, largest: int | None = None) -> list[tuple[T, ...]]:
    """From the smallest to the largest, each in the order of `members`."""
    sizes = range(smallest, (len(members) if largest is None else largest) + 1)
    return [subset for size in sizes for subset in combinations(members, size)]
