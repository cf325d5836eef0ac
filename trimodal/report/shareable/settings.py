"""The settings of a recipe that the Methods text may state: numbers, switches, and names that may be shared."""

from collections.abc import Mapping
from typing import Any

from trimodal.report.shareable.names import Aliases

_NUMBERS = ("window", "window_seconds", "band", "longest", "calibrate", "levels_only", "debiased")
_CHOICES = {
    "weights": ("fitted", "screened", "equal", "grid"),
    "features": ("full", "tridep", "tridep_mfcc"),
    "speaker": ("participant", "interviewer"),
}


def shareable_recipe(recipe: Mapping[str, Any], names: Aliases) -> dict[str, Any]:
    """Each encoder, head and rule is listed under the name that it has in the shared tables."""

    def group(key: str, sort: str) -> dict[str, dict[str, Any]]:
        return {
            names.name(sort, name): {"kind": names.name(sort, table.get("kind", name)), **_allowed(table)}
            for name, table in recipe.get(key, {}).items()
        }

    return {
        "name": names.name("recipe", recipe["name"]) if "name" in recipe else None,
        "head": names.name("head", recipe["head"]) if "head" in recipe else None,
        "encoders": group("encoders", "encoder"),
        "heads": group("heads", "head"),
        "fusion": group("fusion", "rule"),
        "modalities": {
            names.modality(modality): [names.system(f"{modality}@{variant}") for variant in variants]
            for modality, variants in recipe.get("modalities", {}).items()
        },
    }


def _allowed(table: Mapping[str, Any]) -> dict[str, Any]:
    numbers = {key: table[key] for key in _NUMBERS if _is_numeric(table.get(key))}
    return numbers | {key: table[key] for key, choices in _CHOICES.items() if table.get(key) in choices}


def _is_numeric(value: Any) -> bool:
    return all(isinstance(one, int | float) for one in (value if isinstance(value, list) else [value]))
