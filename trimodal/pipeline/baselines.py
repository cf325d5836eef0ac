"""Shortcuts and baselines: what a run's systems are compared with."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from trimodal.cross_validation.calibrated import Predictions
from trimodal.cross_validation.fitting import FoldResult, FoldResults
from trimodal.cross_validation.folds import Experiment
from trimodal.cross_validation.systems import System
from trimodal.extraction.extract import Extraction
from trimodal.fusion.late import Weighted
from trimodal.heads.ridge import Ridge
from trimodal.learning.blocks import Block
from trimodal.names import OBSERVED, SystemName, fused_name, subsets
from trimodal.pipeline.covariates import questionnaire_of
from trimodal.pipeline.plan import Plan
from trimodal.stats.covariates import ACQUISITION, DEMOGRAPHICS, as_columns
from trimodal.stats.increments import BASELINES, MEAN, systems_over


def baseline_blocks(plan: Plan, extraction: Extraction, covariates: pd.DataFrame) -> dict[str, Block]:
    """By the name of its system, each shortcut or baseline that varies among the people of the split."""
    blocks, in_split = extraction.usable.values(), plan.in_split
    # Every fact of the headers that varies: choosing those that follow the label would use the test people's labels.
    known = covariates.assign(**plan.acquisition.facts)[in_split]
    columns = {
        "shortcut:demographics": [as_columns(known[name]) for name in DEMOGRAPHICS if name in known],
        "shortcut:acquisition": [as_columns(known[name]) for name in ACQUISITION if name in known],
        "shortcut:duration": [np.log1p(seconds[in_split]) for seconds in durations(plan, extraction)],
        "shortcut:quality": [np.where(block.present, block.quality, np.nan)[in_split] for block in blocks],
        "shortcut:missingness": [block.present[in_split] for block in blocks],
    }
    if named := plan.recipe.settings.evidence.questionnaire:
        columns[BASELINES["questionnaire"]] = [questionnaire_of(plan.corpus, plan.target, named, in_split)[in_split]]
    found = {}
    for name, parts in columns.items():
        if varying := [column for part in parts for column in np.atleast_2d(part.T) if _varies(column)]:
            values = np.full((len(in_split), len(varying)), np.nan)
            values[in_split] = np.transpose(varying)
            found[name] = Block.from_values(name, values)
    if extraction.interviewer:
        found["shortcut:interviewer"] = extraction.interviewer
    return {name: replace(block, name=name, modality=SystemName.parse(name).modality) for name, block in found.items()}


def baseline_systems(plan: Plan, blocks: Mapping[str, Block]) -> list[System]:
    """Ridge on each block; the face fused with each baseline; and the subsets that none of the recipe's rules has."""
    systems = [System(name, Ridge(), (name,), (block.modality,)) for name, block in blocks.items()]
    names, fused = [system.name for system in plan.systems], subsets(plan.modalities, 2)
    inputs = {subset: subset for subset in fused} if systems_over(fused, names, plan.primary) is None else {}
    if "face" in plan.modalities:
        inputs |= {("face", name): ("face", system) for name, system in BASELINES.items() if system in blocks}
    systems += [System(fused_name(subset, "weighted"), Weighted(), own, subset) for subset, own in inputs.items()]
    if plan.target.kind == "score":
        systems.append(System(MEAN, None, (), ()))
    return [system for system in systems if system.name not in names]


def mean_baseline(experiment: Experiment) -> FoldResults:
    """For a score, each fold's training mean."""
    if experiment.target.kind != "score":
        return {}
    means = [np.full((len(fold.test), 1), experiment.target.values[fold.train].mean()) for fold in experiment.folds]
    predictions = [Predictions(mean, mean, np.ones(len(mean))) for mean in means]
    return {MEAN: [FoldResult(Predictions.blank(0, 1), {OBSERVED: one}) for one in predictions]}


def durations(plan: Plan, extraction: Extraction) -> list[np.ndarray]:
    """For each modality, the seconds of each session that an encoder covered; NaN without a clock."""
    blocks = extraction.usable.values()
    return [np.fmax.reduce([_seconds(one) for one in blocks if one.modality == name]) for name in plan.modalities]


def _seconds(block: Block) -> np.ndarray:
    sessions = block.parts_by_session()
    return np.array([sum(part.seconds for part in parts) if parts else np.nan for parts in sessions])


def _varies(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)].astype(float)
    return bool(len(known) and np.ptp(known) > 1e-6 * np.abs(known).max())
