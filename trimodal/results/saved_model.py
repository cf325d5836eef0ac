"""The primary system, refitted on everyone whom the run may train on, as JSON and safetensors."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from trimodal.analyses.base import FittedSystems
from trimodal.cache.models import fetch
from trimodal.code_digest import code_digest, is_built_in
from trimodal.corpora.corpus import Corpus
from trimodal.cross_validation.calibrated import Predictions
from trimodal.cross_validation.fitting import FoldResults
from trimodal.cross_validation.loop import predict_from_states
from trimodal.cross_validation.systems import System, lineage
from trimodal.errors import UserError
from trimodal.extraction.plan import FeatureSet
from trimodal.files import write_atomically
from trimodal.fusion import RULES
from trimodal.heads import HEADS
from trimodal.heads.given import table_of
from trimodal.learning.blocks import Block
from trimodal.learning.learner import Learner, prefixed, under
from trimodal.learning.target import Target, TargetSettings
from trimodal.names import SystemName
from trimodal.recipe.files import overridden, shipped_recipes
from trimodal.recipe.recipe import Recipe
from trimodal.results.intervals import fit_spreads
from trimodal.results.local_paths import put_paths, save_paths, saved_paths, take_paths
from trimodal.results.migrations import model_from_format_1
from trimodal.results.result import read_versioned
from trimodal.run_info import describe_target

FORMAT = 2
_PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"
_MAY_CHANGE = ("corpus.", "target.", "extraction.", "evidence.", "transcriber", "diarizer", "media.")


@dataclass(frozen=True, eq=False)
class SavedModel:
    description: Mapping[str, Any]
    """The content of `model.json`."""
    weights: Mapping[str, np.ndarray]
    recipe: Recipe
    """For reading and encoding recordings. The systems are the saved ones, whatever it would define today."""

    @classmethod
    def load(cls, run: str | Path, overrides: Mapping[str, Any] | None = None) -> "SavedModel":
        """From a run's folder, or from its `model` folder alone.

        Overrides may say how to read the new data and where a pretrained model lies, but not change the model.
        """
        run = Path(run).expanduser()
        folder = run if (run / "model.json").exists() else run / "model"
        description = read_versioned(folder / "model.json", FORMAT)
        local = description.get("local_paths", ())
        paths = {key: str(value) for key, value in (overrides or {}).items() if key in local}
        changes = {key: value for key, value in (overrides or {}).items() if key not in local}
        changes = {key: value for key, value in changes.items() if not _takes_object(description, key, value)}
        for key in changes:
            if not (key.startswith(_MAY_CHANGE) or (key.startswith("encoders.") and key.endswith(".model"))):
                raise UserError(f"{key}: a saved model is applied as it was trained. To change this, make a new run.")
        try:
            weights = safetensors.numpy.load_file(folder / "weights.safetensors")
        except (OSError, safetensors.SafetensorError) as error:
            raise UserError(f"{folder / 'weights.safetensors'}: {error}. Restore it, or repeat the run.") from None
        if description["format"] == 1:
            description, weights = model_from_format_1(description, weights)
        if local:
            paths = saved_paths(folder) | paths
            description |= {part: put_paths(description[part], paths) for part in ("recipe", "systems")}
        return cls(description, weights, Recipe.from_tables(overridden(description["recipe"], changes)))

    @property
    def primary(self) -> str:
        return self.description["primary"]

    @property
    def target(self) -> Target:
        """What it predicts, with no sessions."""
        saved = self.description["target"]
        settings = TargetSettings(**{name: saved[name] for name in ("column", "cutoff", "instrument", "range")})
        return Target(saved["kind"], np.empty(0), tuple(saved["classes"]), settings)

    @cached_property
    def systems(self) -> list[System]:
        systems = [
            System(one["name"], _learner(one), tuple(one["inputs"]), SystemName.parse(one["name"]).modalities)
            for one in self.description["systems"]
        ]
        self.check_plug_ins(systems=systems)
        return systems

    def check_plug_ins(self, feature_sets: Sequence[FeatureSet] = (), systems: Sequence[System] = ()) -> None:
        """Refuse a plug-in whose code has changed. Digests are of bytecode, so another Python's cannot be compared."""
        trained = self.description.get("plug_in_code", {}).get(_PYTHON, {})
        for part, digest in _plug_in_code(feature_sets, systems).items():
            if trained.get(part, digest) != digest:
                raise UserError(
                    f"{part}: this plug-in's code has changed since the model was trained, so the saved weights may no "
                    "longer fit it. Restore the code that the run used, or make a new run."
                )

    @property
    def feature_sets(self) -> dict[str, dict[str, Any]]:
        """Those that its systems read."""
        return {
            name: self.description["feature_sets"][name] for one in self.systems if not one.late for name in one.inputs
        }

    def predict(self, blocks: Mapping[str, Block]) -> dict[str, Predictions]:
        """The primary system's predictions, and those of each system that it draws on."""
        states = [
            (saved["state"], under(f"{saved['name']}|", self.weights)) if saved["state"] else None
            for saved in self.description["systems"]
        ]
        return predict_from_states(self.systems, states, blocks, self.target.width)


def _plug_in_code(feature_sets: Sequence[FeatureSet], systems: Sequence[System]) -> dict[str, str]:
    parts: dict[str, object] = {f"The learner of {one.name}": one.learner for one in systems if one.learner}
    for one in feature_sets:
        parts |= {f"The decoder of {one.name}": one.decoder, f"The encoder of {one.name}": one.encoder}
    return {name: code_digest(type(part)) for name, part in parts.items() if not is_built_in(type(part))}


def _takes_object(description: Mapping[str, Any], key: str, value: Any) -> bool:
    """Whether an override gives the estimator or module of a head or a rule again. The saved systems then find it."""
    group, _, name = key.partition(".")
    if group not in ("heads", "fusion") or not (table := table_of(value, group)):
        return False
    saved = description["recipe"][group].get(name, {})
    given = (HEADS if group == "heads" else RULES).build(name, table).model_dump(mode="json")
    (setting,) = (setting for setting in table if table[setting] is value)
    if given[setting]["checksum"] != (saved.get(setting) or {}).get("checksum"):
        raise UserError(f"{key}: this is not the object that the run used. run.json has its class and parameters.")
    return True


def _learner(saved: Mapping[str, Any]) -> Learner | None:
    if not saved["kind"]:
        return None
    sort, _, kind = saved["kind"].partition(".")
    return (HEADS if sort == HEADS.sort else RULES).build(kind, saved["settings"])


def save_model(
    folder: Path,
    recipe: Recipe,
    corpus: Corpus,
    feature_sets: Sequence[FeatureSet],
    fitted: FittedSystems,
    refitted: FoldResults,
) -> None:
    experiment, systems, weights = fitted.experiment, [], dict[str, np.ndarray]()
    paths: dict[str, str] = {}
    for system in (saved := lineage(fitted.systems, fitted.primary)):
        state = refitted[system.name][0].state if system.learner else None
        facts, arrays = state or (None, {})
        place = _table_of(system, recipe)
        settings = take_paths(system.learner and system.learner.model_dump(mode="json"), place, paths)
        facts = take_paths(facts, f"{place}.fitted", paths)
        systems.append(
            {"name": system.name, "inputs": system.inputs, "kind": system.kind, "settings": settings, "state": facts}
        )
        weights |= prefixed(f"{system.name}|", {name: np.ascontiguousarray(array) for name, array in arrays.items()})
    trained = np.concatenate([fold.train for fold in experiment.folds])
    usable = [one for one in feature_sets if one.name in experiment.blocks]
    description = {
        "format": FORMAT,
        "primary": fitted.primary,
        "target": describe_target(experiment.target),
        "recipe": take_paths(_needed_recipe(recipe, usable, saved), "", paths),
        "local_paths": sorted(paths),
        "language": corpus.language,
        "synthetic": corpus.synthetic,
        "feature_sets": {one.name: _describe(one, experiment.blocks[one.name], trained) for one in usable},
        "systems": systems,
        "plug_in_code": {_PYTHON: _plug_in_code(usable, saved)},
        "spreads": fit_spreads(fitted.predictions, experiment.target.kind, fitted.primary),
    }
    write_atomically(folder / "weights.safetensors", safetensors.numpy.save(weights))
    write_atomically(folder / "model.json", json.dumps(description, ensure_ascii=False))
    save_paths(folder, paths)


def _table_of(system: System, recipe: Recipe) -> str:
    """The dotted name of the recipe's table that holds a system's learner."""
    name = SystemName.parse(system.name)
    return f"heads.{name.head or recipe.settings.head}" if name.encoder else f"fusion.{name.rule}"


def _needed_recipe(recipe: Recipe, feature_sets: Sequence[FeatureSet], systems: Sequence[System]) -> dict[str, Any]:
    """With the models that this corpus's language chose, and without what belongs to this corpus or study alone."""
    localised = {SystemName.parse(one.name).encoder: one.encoder for one in feature_sets}
    tables = replace(recipe, encoders=localised).resolved()
    for name in ("description", "corpus", "split", "modalities", "conditions", "analyses"):
        del tables[name]
    if tables["name"] not in shipped_recipes():
        tables["name"] = "custom"
    tables["media"]["text"].pop("corrections")
    (tables.get("diarizer") or {}).pop("corrections", None)
    tables["evidence"] |= {"questionnaire": None, "subgroups": [], "adjust": []}
    used = {_table_of(system, recipe) for system in systems}
    for group in ("heads", "fusion"):
        tables[group] = {
            name: {key: value for key, value in table.items() if key != "encoders"}
            for name, table in tables[group].items()
            if f"{group}.{name}" in used or (group, name) == ("heads", tables["head"])
        }
    return tables


def _describe(feature_set: FeatureSet, block: Block, trained: np.ndarray) -> dict[str, Any]:
    measured = measured_proportion(block)[trained][block.present[trained]]
    shape: dict[str, Any] = {"names": block.names, "width": block.width, "scaling": block.scaling}
    shape["origin"] = feature_set.decoder.common_origin(feature_set.sources.values())
    return shape | {"measured": float(measured.min()) if len(measured) else 1.0, "encoding": encoding(feature_set)}


def measured_proportion(block: Block) -> np.ndarray:
    if block.scaling == "counts":
        return block.present.astype(float)
    return (~np.isnan(block.values)).mean(axis=1)


def encoding(feature_set: FeatureSet) -> dict[str, Any]:
    """What must be the same, beside the settings, for new features to mean what the trained ones did."""
    revisions = [fetch(model).revision for model in feature_set.encoder.models()]
    return {"version": feature_set.encoder.version, "revisions": revisions}
