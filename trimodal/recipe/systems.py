"""The systems and conditions that a recipe gives on the feature sets that a corpus has."""

from collections.abc import Collection, Iterator, Sequence

from trimodal.cross_validation.systems import Condition, System
from trimodal.errors import UserError, suggest
from trimodal.fusion.base import Rule
from trimodal.fusion.late import Weighted
from trimodal.names import SystemName, fused_name, missing_condition, subsets
from trimodal.recipe.recipe import Recipe


def define_systems(recipe: Recipe, feature_sets: Collection[str]) -> tuple[list[System], str]:
    """Systems in an order in which they can be fitted, and the name of the primary one."""
    systems = list(_heads(recipe, feature_sets))
    members = _members(recipe, systems, feature_sets)
    modalities = tuple(sorted(members))
    for modality in modalities:
        inputs = tuple(system.name for system in members[modality])
        learner, kind = (Weighted(weights="screened"), "fusion.weighted") if len(inputs) > 1 else (None, "")
        systems.append(System(modality, learner, inputs, (modality,), True, kind))
    if len(modalities) > 1 and not recipe.rules:
        raise UserError(f"The data have {', '.join(modalities)}, but the recipe has no fusion. Add [fusion.weighted].")
    for subset in subsets(modalities, 2):
        features = tuple(dict.fromkeys(system.inputs[0] for modality in subset for system in members[modality]))
        for name, rule in recipe.rules.items():
            named = _named_feature_sets(rule, feature_sets, modalities)
            span = tuple(sorted({SystemName.parse(one).modality for one in named}))
            if len(span) < 2 or name == recipe.settings.primary:
                span = modalities
            if _wanted(rule, subset, span):
                inputs = subset if rule.late else _named_feature_sets(rule, feature_sets, subset) or features
                kind = recipe.kind_of("fusion", name)
                systems.append(System(fused_name(subset, name), rule, inputs, subset, subset == span, kind))
    return systems, fused_name(modalities, recipe.settings.primary)


def missing_conditions(recipe: Recipe, modalities: Sequence[str]) -> list[Condition]:
    most = {"none": 0, "each": 1, "all": len(modalities)}[recipe.settings.conditions.missing]
    masked = subsets(sorted(modalities), 1, min(most, len(modalities) - 1))
    return [Condition(missing_condition(absent), frozenset(absent)) for absent in masked]


def _heads(recipe: Recipe, feature_sets: Collection[str]) -> Iterator[System]:
    for feature_set in sorted(feature_sets):
        parts = SystemName.parse(feature_set)
        for name, head in recipe.heads.items():
            if parts.encoder in recipe.encoders_of(name):
                system = feature_set if name == recipe.settings.head else f"{feature_set}-{name}"
                yield System(system, head, (feature_set,), parts.modalities, True, recipe.kind_of("heads", name))


def _members(recipe: Recipe, heads: Sequence[System], feature_sets: Collection[str]) -> dict[str, list[System]]:
    """For each modality, the heads that combine into its system."""
    possible = {
        *recipe.encoders,
        *(f"{encoder}-{head}" for head in recipe.heads for encoder in recipe.encoders_of(head)),
    }
    for modality, listed in recipe.settings.modalities.items():
        if name := next((name for name in listed if name not in possible), None):
            raise UserError(f"modalities.{modality}: '{name}' is no encoder or variant. {suggest(name, possible)}")
    members = {}
    for modality in {system.modalities[0] for system in heads}:
        own = [system for system in heads if system.modalities == (modality,)]
        listed = recipe.settings.modalities.get(modality, [])
        variants = {SystemName.parse(system.name).variant: system for system in own}
        chosen = [system for variant, system in variants.items() if variant in listed]
        if listed and not chosen:
            raise UserError(
                f"modalities.{modality}: none of {listed} could read the data. "
                f"Those that could: {', '.join(variants)}. List one of them."
            )
        members[modality] = chosen or [system for system in own if system.name in feature_sets] or own
    if not members:
        raise UserError("No head of the recipe applies to the data's encoders. Check `heads.*.encoders`.")
    return members


def _named_feature_sets(rule: Rule, feature_sets: Collection[str], modalities: Collection[str]) -> tuple[str, ...]:
    """Those that the rule's own `encoders` setting lists, if it has one. They need not be in a modality's system."""
    listed = set(getattr(rule, "encoders", ()))
    parts = {name: SystemName.parse(name) for name in sorted(feature_sets)}
    return tuple(name for name, one in parts.items() if one.modality in modalities and listed & {name, one.encoder})


def _wanted(rule: Rule, subset: tuple[str, ...], modalities: tuple[str, ...]) -> bool:
    if not set(subset) <= set(modalities):
        return False
    left_out = set(modalities) - set(subset)
    return not left_out or rule.subsets == "all" or (rule.subsets == "face" and left_out == {"face"})
