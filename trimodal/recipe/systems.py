"""The systems and conditions that a recipe gives on the channels that a corpus has."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

from trimodal.cross_validation.systems import Condition, System
from trimodal.errors import UserError, suggest
from trimodal.fusion.base import Rule
from trimodal.fusion.late import Weighted
from trimodal.recipe.recipe import Recipe


def define_systems(recipe: Recipe, feature_sets: Collection[str]) -> tuple[list[System], str]:
    """Systems in an order in which they can be fitted, and the name of the primary one."""
    systems = list(_heads(recipe, feature_sets))
    members = _members(recipe, systems, feature_sets)
    modalities = tuple(sorted(members))
    for modality in modalities:
        inputs = tuple(system.name for system in members[modality])
        systems.append(System(modality, Weighted(weights="equal") if inputs[1:] else None, inputs, (modality,), True))
    if len(modalities) == 1:
        return systems, modalities[0]
    if not recipe.rules:
        raise UserError(f"The data have {', '.join(modalities)}, but the recipe has no fusion. Add [fusion.weighted].")
    for subset in (subset for size in range(2, len(modalities) + 1) for subset in combinations(modalities, size)):
        features = tuple(dict.fromkeys(system.inputs[0] for modality in subset for system in members[modality]))
        for name, rule in recipe.rules.items():
            named = _named_channels(rule, feature_sets, modalities)
            span = tuple(sorted({feature_set.partition("@")[0] for feature_set in named}))
            span = span if span[1:] and name != recipe.settings.primary else modalities
            if _wanted(rule, subset, span):
                inputs = subset if rule.late else _named_channels(rule, feature_sets, subset) or features
                systems.append(System(fused_name(subset, name), rule, inputs, subset, subset == span))
    return systems, fused_name(modalities, recipe.settings.primary)


def fused_name(modalities: Collection[str], rule: str) -> str:
    """The name of the system over these modalities."""
    joined = "+".join(sorted(modalities))
    return f"{joined}:{rule}" if len(modalities) > 1 else joined


def missing_conditions(recipe: Recipe, modalities: Sequence[str]) -> list[Condition]:
    most = {"none": 0, "each": 1, "all": len(modalities)}[recipe.settings.conditions.missing]
    sizes = range(1, min(most, len(modalities) - 1) + 1)
    return [
        Condition(f"missing:{'+'.join(absent)}", frozenset(absent))
        for size in sizes
        for absent in combinations(sorted(modalities), size)
    ]


def _heads(recipe: Recipe, feature_sets: Collection[str]) -> Iterator[System]:
    for feature_set in sorted(feature_sets):
        modality, encoder = feature_set.split("@")
        for name, head in recipe.heads.items():
            if encoder in recipe.encoders_of(name):
                suffix = "" if name == recipe.settings.head else f"-{name}"
                yield System(feature_set + suffix, head, (feature_set,), (modality,), True)


def _members(recipe: Recipe, heads: Sequence[System], feature_sets: Collection[str]) -> dict[str, list[System]]:
    """For each modality, the heads that combine into its system."""
    possible = {
        *recipe.encoders,
        *(f"{encoder}-{head}" for head in recipe.heads for encoder in recipe.encoders_of(head)),
    }
    for modality, listed in recipe.settings.modalities.items():
        for name in set(listed) - possible:
            raise UserError(f"modalities.{modality}: '{name}' is no encoder or variant. {suggest(name, possible)}")
    members = {}
    for modality in {system.modalities[0] for system in heads}:
        own = [system for system in heads if system.modalities == (modality,)]
        listed = recipe.settings.modalities.get(modality, [])
        chosen = [system for system in own if system.name.partition("@")[2] in listed]
        if listed and not chosen:
            raise UserError(
                f"modalities.{modality}: none of {listed} could read the data. "
                f"Those that could: {', '.join(system.name.partition('@')[2] for system in own)}. List one of them."
            )
        members[modality] = chosen or [system for system in own if system.name in feature_sets] or own
    if not members:
        raise UserError("No head of the recipe applies to the data's encoders. Check `heads.*.encoders`.")
    return members


def _named_channels(rule: Rule, feature_sets: Collection[str], modalities: Collection[str]) -> tuple[str, ...]:
    """Those that the rule's own `encoders` setting lists, if it has one. They need not be in a modality's system."""
    listed = getattr(rule, "encoders", ())
    own = (feature_set for feature_set in sorted(feature_sets) if feature_set.partition("@")[0] in modalities)
    return tuple(feature_set for feature_set in own if feature_set in listed or feature_set.partition("@")[2] in listed)


def _wanted(rule: Rule, subset: tuple[str, ...], modalities: tuple[str, ...]) -> bool:
    if not set(subset) <= set(modalities):
        return False
    left_out = set(modalities) - set(subset)
    return not left_out or rule.subsets == "all" or (rule.subsets == "face" and left_out == {"face"})
