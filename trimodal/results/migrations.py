"""Reading what earlier releases stored. Each function spells out what its release did, and uses no later logic."""

from copy import deepcopy
from typing import Any

import numpy as np

from trimodal.names import SystemName

ADDED_SINCE_FORMAT_1: dict[str, dict[str, Any]] = {
    "encoders.ready": {"drop": [], "keep": []},
    "media.eeg": {
        "bad_marks": [],
        "rate": 250,
        "remove_blinks": False,
        "stored_reference": "none",
        "xdf_stream": None,
    },
    "media.face": {"rate": None},
}
"""For each table of a recipe, the settings that format 1 lacked, with the values that do what its release did."""


def model_from_format_1(
    description: dict[str, Any], weights: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Format 1 did not store each system's learner, which followed from the system's name and the recipe."""
    systems = [system | _learner_of_format_1(system, description["recipe"]) for system in description["systems"]]
    renamed = {}
    for name, array in weights.items():
        if "|reading." in name:
            name = name.replace("|reading.", "|calibrator.").replace(".cuts", ".thresholds")
        renamed[name] = array
    recipe = deepcopy(description["recipe"])
    for place, added in ADDED_SINCE_FORMAT_1.items():
        group, _, table = place.partition(".")
        if table in recipe[group]:
            recipe[group][table] |= added
    changed = {"format": 2, "recipe": recipe, "feature_sets": description["channels"], "systems": systems}
    return description | changed, renamed


def _learner_of_format_1(system: dict[str, Any], recipe: dict[str, Any]) -> dict[str, Any]:
    name = SystemName.parse(system["name"])
    if name.encoder:
        group, table = "heads", name.head or recipe["head"]
    elif name.rule:
        group, table = "fusion", name.rule
    elif len(system["inputs"]) > 1:
        return {"kind": "fusion.weighted", "settings": {"weights": "equal", "calibrate": True}}
    else:
        return {"kind": "", "settings": None}
    settings = dict(recipe[group][table])
    if group == "heads":
        settings.pop("encoders", None)
    return {"kind": f"{group}.{settings.pop('kind', table)}", "settings": settings}
