"""Shortcuts and baselines, on the run's own folds. They are fitted after its systems, and so can feed none of them."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from trimodal.cross_validation.calibrated import Predictions
from trimodal.cross_validation.fitting import FoldResult
from trimodal.cross_validation.loop import Experiment, FoldResults, cross_predict
from trimodal.cross_validation.systems import OBSERVED, System, lineage
from trimodal.encoders.text.tfidf import Tfidf
from trimodal.extraction.extract import extract_blocks
from trimodal.extraction.plan import plan_feature_sets
from trimodal.fusion.late import Weighted
from trimodal.heads.ridge import Ridge
from trimodal.learning.blocks import Block
from trimodal.parallel import Pool
from trimodal.pipeline.covariates import questionnaire_of
from trimodal.pipeline.plan import Study, only_sessions
from trimodal.recipe.systems import fused_name
from trimodal.stats.confounds import ACQUISITION, DEMOGRAPHICS, indicators
from trimodal.stats.increments import BASELINES, MEAN, systems_over
from trimodal.stats.subgroups import is_measurement

_RULE = "weighted"


def baseline_blocks(study: Study, covariates: pd.DataFrame, pool: Pool) -> dict[str, Block]:
    """By the name of its system, each shortcut or baseline that varies among the people of the split."""
    plan, blocks = study.plan, list(study.experiment.blocks.values())
    in_split = plan.in_split
    known = covariates[in_split]
    columns = {
        "shortcut:demographics": [_as_features(known[name]) for name in DEMOGRAPHICS if name in known],
        "shortcut:acquisition": [_as_features(known[name]) for name in ACQUISITION if name in known],
        "shortcut:duration": [np.log1p(seconds[in_split]) for seconds in durations(study)],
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
    found |= _interviewer(study, pool)
    return {name: replace(block, name=name, modality=name.partition(":")[2]) for name, block in found.items()}


def durations(study: Study) -> list[np.ndarray]:
    """For each modality, the seconds of each session that an encoder covered; NaN without a clock."""
    found = []
    for modality in study.modalities:
        own = [block for block in study.experiment.blocks.values() if block.modality == modality]
        found.append(np.fmax.reduce([_seconds(block) for block in own]))
    return found


def fit_baselines(
    study: Study, results: FoldResults, blocks: Mapping[str, Block], pool: Pool
) -> tuple[list[System], FoldResults, Experiment]:
    """The further systems, their outcomes, and the experiment that they ran in."""
    experiment = study.experiment
    experiment = replace(experiment, blocks={**experiment.blocks, **blocks}, conditions=experiment.conditions[:1])
    added = [System(name, Ridge(), (name,), (block.modality,)) for name, block in blocks.items()]
    added += _fusions(study, blocks)
    needed = {name for system in added if system.late for name in system.inputs}
    earlier = {one.name: one for name in needed for one in lineage(study.systems, name)}
    # A system that no late rule learnt from has kept no out-of-fold predictions, and is fitted again for them.
    known = {name: results[name] for name in earlier if len(results[name][0].out_of_fold.values)}
    systems = [*(system for system in study.systems if system.name in earlier), *added]
    found = cross_predict(systems, experiment, pool, known=known)
    if experiment.target.kind == "score":
        added.append(System(MEAN, None, (), ()))
        found[MEAN] = [_mean_outcome(experiment.target.values[fold.train], len(fold.test)) for fold in experiment.folds]
    return added, found, experiment


def _fusions(study: Study, blocks: Mapping[str, Block]) -> list[System]:
    """The face with each baseline; and every subset of the modalities, unless one of the recipe's rules has them."""
    modalities, names = study.modalities, [system.name for system in study.systems]
    subsets = [subset for size in range(2, len(modalities) + 1) for subset in combinations(modalities, size)]
    inputs = {subset: subset for subset in subsets} if systems_over(subsets, names, study.primary) is None else {}
    if "face" in modalities:
        inputs |= {("face", name): ("face", system) for name, system in BASELINES.items() if system in blocks}
    systems = [System(fused_name(subset, _RULE), Weighted(), own, subset) for subset, own in inputs.items()]
    return [system for system in systems if system.name not in names]


def _interviewer(study: Study, pool: Pool) -> dict[str, Block]:
    plan = study.plan
    feature_sets = plan_feature_sets(plan.corpus, {"interviewer": Tfidf(speaker="interviewer")}, plan.recipe.decoders)
    if not (feature_sets := only_sessions(plan, feature_sets, plan.in_split)):
        return {}
    (block,) = extract_blocks(plan.corpus, feature_sets, pool, plan.recipe.settings.extraction).blocks.values()
    return {"shortcut:interviewer": block} if block.present.any() else {}


def _mean_outcome(training: np.ndarray, tested: int) -> FoldResult:
    mean = np.full((tested, 1), training.mean())
    return FoldResult(Predictions.blank(0, 1), {OBSERVED: Predictions(mean, mean, np.ones(tested))})


def _seconds(block: Block) -> np.ndarray:
    sessions = block.parts_by_session()
    return np.array([sum(part.seconds for part in parts) if parts else np.nan for parts in sessions])


def _as_features(column: pd.Series) -> np.ndarray:
    return column.to_numpy(dtype=float) if is_measurement(column) else indicators(column)


def _varies(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)].astype(float)
    return bool(len(known) and np.ptp(known) > 1e-6 * np.abs(known).max())
