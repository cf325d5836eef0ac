"""The evidence of a run: every table that follows from its predictions, or from refitting."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from trimodal.cross_validation.loop import FoldResults
from trimodal.cross_validation.seeds import seed_predictions
from trimodal.cross_validation.systems import lineage
from trimodal.cross_validation.tables import prediction_table
from trimodal.learning.learner import Checkpoints
from trimodal.parallel import Pool
from trimodal.pipeline.baselines import baseline_blocks, durations, fit_baselines
from trimodal.pipeline.covariates import covariates_of, questionnaire_of
from trimodal.pipeline.plan import Plan, Study
from trimodal.stats.confounds import acquisition_strata
from trimodal.stats.increments import BASELINES, increments_asked
from trimodal.stats.permutation.data import PermutationData
from trimodal.stats.permutation.jobs import refit_tests
from trimodal.stats.scoring import score_predictions
from trimodal.stats.summary import seed_table
from trimodal.stats.wording import SEED_SECTION, threshold_used


def check_evidence(plan: Plan) -> None:
    """Refuse a mistaken `[evidence]` table before any recording is opened."""
    settings = plan.recipe.settings.evidence
    if settings.subgroups:
        covariates_of(plan.corpus, plan.target, settings)
    if settings.questionnaire:
        questionnaire_of(plan.corpus, plan.target, settings.questionnaire, plan.in_split)


def assess(
    study: Study, results: FoldResults, predictions: pd.DataFrame, pool: Pool, checkpoints: Checkpoints | None
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """Tables by the names of their files, and facts for `run.json`. The predictions gain the baselines' rows."""
    plan, settings, sessions = study.plan, study.plan.recipe.settings.evidence, study.plan.corpus.sessions
    covariates = covariates_of(plan.corpus, plan.target, settings)
    blocks = baseline_blocks(study, covariates, pool)
    systems, further, experiment = fit_baselines(study, results, blocks, pool)
    if systems:
        added = prediction_table(systems, further, experiment, sessions)
        predictions = pd.concat([predictions, added], ignore_index=True)
    refitted = None
    if settings.permutations:
        cohort = PermutationData.of(experiment, _refitted_blocks(study, blocks), acquisition_strata(covariates))
        asked = increments_asked(study.modalities, blocks)
        refitted = refit_tests(cohort, study.modalities, asked, settings.permutations, plan.seed, pool, checkpoints)
    seconds, in_split = np.fmax.reduce(durations(study)), plan.in_split
    tables, facts = score_predictions(
        predictions,
        plan.target.kind,
        study.primary,
        settings,
        covariates=covariates.assign(duration=seconds) if "shortcut:duration" in blocks else covariates,
        classes=plan.target.classes,
        target=plan.target.describe(),
        flow=[
            ("found", sessions),
            ("in the split", sessions[in_split]),
            ("labelled", sessions[in_split & plan.target.labelled]),
        ],
        refitted=refitted,
        seed=plan.seed,
    )
    if plan.target.classes:
        learner = next(system.learner for system in study.systems if system.name == study.primary)
        decides = bool(learner and learner.decides)
        facts["evidence"]["tests"]["threshold"] = threshold_used(experiment.decision, plan.target.width, decides)
    if len(seeds := seed_predictions(study.systems, results, study.experiment, sessions)):
        tables["seeds"], facts["sections"] = seed_table(seeds, plan.target.kind), [SEED_SECTION]
    return {"predictions": predictions, **tables}, facts


def _refitted_blocks(study: Study, baselines: Collection[str]) -> list[str]:
    """The features that each modality's own system reads, and those of the face's baselines."""
    heads = [system for modality in study.modalities for system in lineage(study.systems, modality) if not system.late]
    compared = [block for name, block in BASELINES.items() if block in baselines and name not in study.modalities]
    return [*dict.fromkeys(name for system in heads for name in system.inputs), *compared]
