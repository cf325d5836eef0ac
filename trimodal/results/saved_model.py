"""The primary system, refitted on everyone whom the run may train on, as JSON and safetensors."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy

from trimodal.cache.models import fetch
from trimodal.cross_validation.calibrated import CalibratedModel, Predictions
from trimodal.cross_validation.folds import FoldRows
from trimodal.cross_validation.loop import Checkpoints, FoldResults, as_block, cross_predict
from trimodal.cross_validation.systems import lineage
from trimodal.errors import UserError
from trimodal.extraction.plan import FeatureSet
from trimodal.files import write_atomically
from trimodal.learning.blocks import Block
from trimodal.learning.learner import State
from trimodal.learning.target import Target, TargetSettings
from trimodal.parallel import Pool
from trimodal.pipeline.plan import Study
from trimodal.pipeline.provenance import describe_target
from trimodal.recipe.files import overridden
from trimodal.recipe.recipe import Recipe
from trimodal.recipe.systems import define_systems
from trimodal.results.intervals import fit_spreads
from trimodal.results.result import read_versioned

FORMAT = 1


def refit_primary(study: Study, pool: Pool, checkpoints: Checkpoints | None) -> FoldResults:
    """With a single fold, that is the very model that the run scored."""
    folds, experiment = study.plan.folds, study.experiment
    train = np.unique(np.concatenate([fold.train for fold in folds]))
    everyone = folds[0] if len(folds) == 1 else FoldRows(0, 0, train, train[:0])
    final = replace(experiment, folds=[everyone], conditions=experiment.conditions[:1])
    return cross_predict(lineage(study.systems, study.primary), final, pool, checkpoints, keep_state=True)


def save_model(run_folder: Path, study: Study, results: FoldResults, predictions: pd.DataFrame) -> None:
    plan, systems, weights = study.plan, [], dict[str, np.ndarray]()
    for system in lineage(study.systems, study.primary):
        facts, arrays = (results[system.name][0].state if system.learner else None) or (None, {})
        systems.append({"name": system.name, "inputs": system.inputs, "state": facts})
        weights |= {f"{system.name}|{name}": np.ascontiguousarray(array) for name, array in arrays.items()}
    trained = np.concatenate([fold.train for fold in plan.folds])
    feature_sets = [feature_set for feature_set in plan.feature_sets if feature_set.name in study.experiment.blocks]
    description = {
        "format": FORMAT,
        "primary": study.primary,
        "target": describe_target(plan.target),
        "recipe": _portable_recipe(plan.recipe, feature_sets),
        "language": plan.corpus.language,
        "synthetic": plan.corpus.synthetic,
        "channels": {one.name: _describe(one, study.experiment.blocks[one.name], trained) for one in feature_sets},
        "systems": systems,
        "spreads": fit_spreads(predictions, plan.target.kind, study.primary, study.modalities),
    }
    write_atomically(run_folder / "model" / "weights.safetensors", safetensors.numpy.save(weights))
    write_atomically(run_folder / "model" / "model.json", json.dumps(description, ensure_ascii=False))


def _portable_recipe(recipe: Recipe, feature_sets: list[FeatureSet]) -> dict[str, Any]:
    """With the models that this corpus's language chose, and without what belongs to this corpus alone."""
    localised = {feature_set.name.partition("@")[2]: feature_set.encoder for feature_set in feature_sets}
    tables = replace(recipe, encoders={**recipe.encoders, **localised}).resolved()
    tables["media"]["text"].pop("corrections")
    tables["corpus"] = {}
    tables["evidence"] |= {"questionnaire": None, "subgroups": []}
    for table in (*tables["encoders"].values(), tables["transcriber"] or {}):
        if table.get("model") and Path(table["model"]).exists():
            table["model"] = str(Path(table["model"]).resolve())
    return tables


def _describe(feature_set: FeatureSet, block: Block, trained: np.ndarray) -> dict[str, Any]:
    measured = measured_share(block)[trained][block.present[trained]]
    shape = {"names": block.names, "width": block.values.shape[1], "scaling": block.scaling}
    return shape | {"measured": float(measured.min()) if len(measured) else 1.0, "encoding": encoding(feature_set)}


def measured_share(block: Block) -> np.ndarray:
    return (~np.isnan(block.values)).mean(axis=1)


def encoding(feature_set: FeatureSet) -> dict[str, Any]:
    """What must be the same, beside the settings, for new features to mean what the trained ones did."""
    revisions = [fetch(model).revision for model in feature_set.encoder.models()]
    return {"version": feature_set.encoder.version, "revisions": revisions}


@dataclass(frozen=True, eq=False)
class SavedModel:
    description: Mapping[str, Any]
    """The content of `model.json`."""
    weights: Mapping[str, np.ndarray]
    recipe: Recipe

    @classmethod
    def load(cls, run: str | Path, overrides: Mapping[str, Any] | None = None) -> "SavedModel":
        """From a run's folder, or from its `model` folder alone."""
        folder = Path(run) if (Path(run) / "model.json").exists() else Path(run) / "model"
        description = read_versioned(folder / "model.json", FORMAT)
        try:
            weights = safetensors.numpy.load_file(folder / "weights.safetensors")
        except (OSError, safetensors.SafetensorError) as error:
            raise UserError(f"{folder / 'weights.safetensors'}: {error}. Restore it, or repeat the run.") from None
        return cls(description, weights, Recipe.from_tables(overridden(description["recipe"], overrides)))

    @property
    def target(self) -> Target:
        """What it predicts, with no sessions."""
        saved = self.description["target"]
        settings = TargetSettings(**{name: saved[name] for name in ("column", "cutoff", "instrument", "range")})
        return Target(saved["kind"], np.empty(0), tuple(saved["classes"]), settings)

    @property
    def feature_sets(self) -> dict[str, dict[str, Any]]:
        """The blocks that the primary system reads."""
        systems = lineage(define_systems(self.recipe, self.description["channels"])[0], self.description["primary"])
        return {name: self.description["channels"][name] for one in systems if not one.late for name in one.inputs}

    def state(self, system: str) -> State | None:
        """None for a system that had too few people to learn from."""
        facts = next(saved["state"] for saved in self.description["systems"] if saved["name"] == system)
        own = {name.partition("|")[2]: array for name, array in self.weights.items() if name.startswith(f"{system}|")}
        return facts and (facts, own)

    def predicted(self, blocks: Mapping[str, Block]) -> dict[str, Predictions]:
        """The primary system's predictions, and those of each system that it draws on."""
        forecasts: dict[str, Predictions] = {}
        for system in lineage(
            define_systems(self.recipe, self.description["channels"])[0], self.description["primary"]
        ):
            inputs = [as_block(name, forecasts[name]) if system.late else blocks[name] for name in system.inputs]
            if system.learner is None:
                forecasts[system.name] = forecasts[system.inputs[0]]
            elif state := self.state(system.name):
                forecasts[system.name] = CalibratedModel.restore(system.learner, state).predict(inputs)
            else:
                forecasts[system.name] = Predictions.blank(len(inputs[0]), self.target.width)
        return forecasts
