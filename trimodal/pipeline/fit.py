"""The stage that fits: every system and baseline on the same folds, and the permutation tests."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
import xxhash

from trimodal.analyses.base import FittedSystems
from trimodal.corpora.layouts import id_namespace
from trimodal.cross_validation.fitting import FoldResults
from trimodal.cross_validation.folds import Experiment, FoldRows, people_of
from trimodal.cross_validation.loop import cross_predict
from trimodal.cross_validation.systems import Condition, System, lineage
from trimodal.cross_validation.tables import cross_validated_table
from trimodal.errors import UserError
from trimodal.extraction.extract import Extraction
from trimodal.heads.sequence import SequenceHead
from trimodal.learning.learner import Checkpoints, under
from trimodal.names import OBSERVED
from trimodal.parallel import Pool
from trimodal.pipeline.baselines import baseline_blocks, baseline_systems, mean_baseline
from trimodal.pipeline.covariates import covariates_of, questionnaire_of, transfer_column
from trimodal.pipeline.plan import Plan
from trimodal.recipe.systems import define_systems, missing_conditions
from trimodal.results.people import people_met
from trimodal.results.saved_model import SavedModel
from trimodal.stats.covariates import adjusted_for, terms_of
from trimodal.stats.increments import increments_asked
from trimodal.stats.permutation.data import PermutationData
from trimodal.stats.permutation.jobs import permutation_tests
from trimodal.stats.scoring import PermutationTests


def with_usable_systems(plan: Plan, extraction: Extraction) -> Plan:
    """The plan without the systems of feature sets that nobody turned out to have."""
    systems, primary = define_systems(plan.recipe, extraction.usable)
    return replace(plan, systems=with_pretrained(systems, plan), primary=primary)


def make_experiment(plan: Plan, extraction: Extraction) -> Experiment:
    blocks, settings = extraction.usable, plan.recipe.settings
    modalities = sorted({block.modality for block in blocks.values()})
    conditions = [Condition(OBSERVED), *missing_conditions(plan.recipe, modalities)]
    for name, replaced in extraction.degraded.items():
        if name in plan.recipe.degradations:
            conditions.append(Condition(f"degraded:{name}", replaced=replaced))
    people, inner_folds = people_of(plan.sessions), settings.split.inner_folds
    return Experiment(blocks, plan.target, people, plan.folds, conditions, settings.decision, inner_folds, plan.seed)


def fit(plan: Plan, extraction: Extraction, pool: Pool, checkpoints: Checkpoints | None = None) -> FittedSystems:
    """The baselines share the systems' folds, and are an input of none of the recipe's systems."""
    sessions, evidence = plan.sessions, plan.recipe.settings.evidence
    covariates = covariates_of(plan.corpus, plan.target, evidence)
    experiment = make_experiment(plan, extraction)
    baselines = baseline_blocks(plan, extraction, covariates)
    with_baselines = replace(experiment, blocks={**experiment.blocks, **baselines})
    systems = [*plan.systems, *baseline_systems(plan, baselines)]
    results = cross_predict(systems, with_baselines, pool, checkpoints, known=mean_baseline(experiment))
    predictions = cross_validated_table(systems, results, with_baselines, sessions)
    tests = run_tests(plan, experiment, covariates.assign(**plan.acquisition.covariates), baselines, pool, checkpoints)
    return FittedSystems(
        plan.systems,
        plan.primary,
        experiment.observed(),
        sessions,
        {system.name: results[system.name] for system in plan.systems},
        predictions,
        tests,
        evidence.bootstrap,
        pool,
        checkpoints,
    )


def run_tests(
    plan: Plan,
    experiment: Experiment,
    covariates: pd.DataFrame,
    baselines: Collection[str],
    pool: Pool,
    checkpoints: Checkpoints | None = None,
) -> PermutationTests:
    """The permutation tests, on the features that each modality's own system or the primary system reads."""
    evidence = plan.recipe.settings.evidence
    if not evidence.permutations:
        return PermutationTests()
    systems = [system for name in (*plan.modalities, plan.primary) for system in lineage(plan.systems, name)]
    blocks = dict.fromkeys(name for system in systems if not system.late for name in system.inputs)
    transfer = transfer_column(plan.corpus, plan.target, plan.folds)
    data = PermutationData.of(experiment, blocks, bool(transfer), getattr(systems[-1].learner, "interacts", False))
    columns = adjusted_for(covariates, evidence.adjust)
    if evidence.questionnaire:
        scores = questionnaire_of(plan.corpus, plan.target, evidence.questionnaire, plan.in_split)
        columns = columns.assign(questionnaire=scores)
    terms = terms_of(columns.iloc[data.rows], data.people)
    known = [name for name in terms if name != "questionnaire"]
    asked = increments_asked(plan.modalities, baselines, covariates=True)
    tests = permutation_tests(data, plan.modalities, asked, terms, evidence.permutations, plan.seed, pool, checkpoints)
    return replace(tests, covariates=known, transfer=transfer)


def refit_primary(fitted: FittedSystems, checkpoints: Checkpoints) -> FoldResults:
    """On everyone whom the run may train on. With a single fold, that is the very model that the run scored."""
    folds = fitted.experiment.folds
    train = np.unique(np.concatenate([fold.train for fold in folds]))
    everyone = folds[0] if len(folds) == 1 else FoldRows(0, 0, train, train[:0])
    experiment = replace(fitted.experiment, folds=[everyone])
    return cross_predict(lineage(fitted.systems, fitted.primary), experiment, fitted.pool, checkpoints, keep_state=True)


def with_pretrained(systems: Sequence[System], plan: Plan | None = None) -> list[System]:
    """The systems, each head holding the weights that its `pretrained` names. That run may know nobody in `plan`."""
    return [_started(system, plan) for system in systems]


def _started(system: System, plan: Plan | None) -> System:
    if not (isinstance(head := system.learner, SequenceHead) and head.pretrained):
        return system
    folder, place = Path(head.pretrained).expanduser(), f"{system.name}, pretrained = '{head.pretrained}'"
    if not (folder / "run.json").exists():
        raise UserError(f"{place}: there is no run.json there. Name the folder of a finished run.")
    # Outside a released corpus, an id that the other run also has is mostly chance.
    if plan and (met := people_met(folder, plan.corpus, plan.copies, id_namespace(plan.corpus.layout) is None)):
        person, how = next(iter(met.items()))
        raise UserError(
            f"{place}: that run has met {len(met)} of these people ('{person}' has {how}), so testing on them would "
            "leak. Pre-train on other people."
        )
    arrays = SavedModel.load(folder).weights
    networks = [name.partition("|")[0] for name in arrays if name.endswith("|fitted.net.output.weight")]
    source = [system.name] if system.name in networks else networks
    if len(source) != 1:
        raise UserError(
            f"{place}: its primary system has no network named so (it has: {', '.join(networks) or 'none'}). "
            "Make this head part of that run's primary system."
        )
    weights = under(f"{source[0]}|fitted.net.", arrays)
    checksum = xxhash.xxh3_128_hexdigest(safetensors.numpy.save(weights))
    return replace(system, learner=head.starting_from(weights, checksum))
