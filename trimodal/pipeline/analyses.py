"""The analyses that a recipe's `[analyses]` table switches on, and what they cost."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from trimodal.analyses import cost
from trimodal.analyses.attribution import attribute, check_attribution
from trimodal.analyses.base import Analysis, FittedSystems
from trimodal.analyses.binary import derived_binary
from trimodal.analyses.optimistic import optimistic_figures
from trimodal.analyses.published import beside_published
from trimodal.analyses.tasks import NO_TASK, ablate_tasks, check_tasks
from trimodal.cross_validation.loop import FoldResults, cross_predict
from trimodal.cross_validation.systems import System
from trimodal.cross_validation.tables import prediction_table
from trimodal.extraction.plan import FeatureSet
from trimodal.learning.learner import Checkpoints
from trimodal.media.text import SPOKEN
from trimodal.parallel import Pool
from trimodal.pipeline.plan import Plan, Study, make_plan, prepare
from trimodal.pipeline.pretrained import with_pretrained
from trimodal.pipeline.summarise import assess, check_evidence
from trimodal.recipe.systems import define_systems


def check_systems(plan: Plan) -> None:
    """Refuse mistaken systems and analyses before any recording is opened."""
    settings, (systems, _) = plan.recipe.settings.analyses, _planned(plan)
    with_pretrained(systems)
    if settings.tasks:
        check_tasks(settings.tasks, _tasks(plan), systems, plan.target.kind)
    if settings.attribution:
        check_attribution(settings.attribution, systems)
    if scored := _score_plan(plan):
        check_evidence(scored)


def check_transcriber(feature_sets: Sequence[FeatureSet]) -> None:
    """Refuse an engine that is needed but not installed, before any model is downloaded."""
    for feature_set in feature_sets:
        transcriber = getattr(feature_set.decoder, "transcriber", None)
        if transcriber and any(source.kind in SPOKEN for source in feature_set.sources.values()):
            transcriber.check_installed()


def expected_cost(plan: Plan) -> list[str]:
    """From the sizes of the data and the recipe, before extraction."""
    systems, primary = _planned(plan)
    fits = cost.count_fits(_workload(plan, systems, primary), plan.recipe.settings.split.inner_folds)
    folds = f"{len(plan.folds)} fold{'s' * (len(plan.folds) > 1)}"
    training = f"up to {fits:,} fits of networks and estimators" if fits else "closed-form fits only"
    return [*cost.encoding_cost(plan.feature_sets), f"{len(systems)} systems on {folds}: {training}"]


def expected_time(study: Study) -> str | None:
    return cost.training_time(_workload(study.plan, study.systems, study.primary), study.experiment.blocks)


def analyse(
    study: Study,
    results: FoldResults,
    tables: Mapping[str, pd.DataFrame],
    pool: Pool,
    checkpoints: Checkpoints | None,
    score_checkpoints: Checkpoints | None,
) -> list[Analysis]:
    """`tables` are the run's own."""
    plan, settings = study.plan, study.plan.recipe.settings.analyses
    if tables["metrics"].empty:  # nobody who was tested has a label
        return []
    fitted, found = _bench(study, results, pool, checkpoints), []
    if settings.binary:
        found.append(derived_binary(fitted))
    if settings.optimistic and (optimistic := optimistic_figures(fitted)):
        found.append(optimistic)
    if settings.score and plan.target.classes:
        found += _on_the_score(plan, pool, score_checkpoints)
    if settings.tasks:
        found.append(ablate_tasks(fitted, settings.tasks))
    if settings.attribution:
        found.append(attribute(fitted, settings.attribution))
    if settings.published:
        everything = {**tables, **{name: table for one in found for name, table in one.tables.items()}}
        found.append(beside_published(settings.published, everything, plan.corpus.synthetic))
    return found


def _planned(plan: Plan) -> tuple[list[System], str]:
    return define_systems(plan.recipe, [feature_set.name for feature_set in plan.feature_sets])


def _tasks(plan: Plan) -> set[str]:
    return {plan.corpus.items[at].task or NO_TASK for feature_set in plan.feature_sets for at in feature_set.sources}


def _workload(plan: Plan, systems: Sequence[System], primary: str) -> cost.Workload:
    settings = plan.recipe.settings.analyses
    loads = cost.workload(systems, primary, plan.folds, settings, len(_tasks(plan)))
    if scored := _score_plan(plan):
        loads += cost.workload(systems, primary, scored.folds, scored.recipe.settings.analyses, 0)
    return loads


def _bench(study: Study, results: FoldResults, pool: Pool, checkpoints: Checkpoints | None) -> FittedSystems:
    plan, observed = study.plan, replace(study.experiment, conditions=study.experiment.conditions[:1])
    draws = plan.recipe.settings.evidence.bootstrap
    return FittedSystems(
        study.systems, study.primary, observed, results, plan.corpus.sessions, draws, pool, checkpoints
    )


def _score_plan(plan: Plan) -> Plan | None:
    """The same systems and split on the score, if it is wanted and the data have one."""
    settings, is_cut = plan.recipe.settings, plan.target.settings.cutoff is not None
    if not (settings.analyses.score and plan.target.classes and (is_cut or "score" in plan.corpus.columns)):
        return None
    changes = {
        "target": settings.target.model_copy(update={"kind": "score", **({} if is_cut else {"column": "score"})}),
        "conditions": type(settings.conditions)(missing="none"),
        "analyses": type(settings.analyses)(optimistic=settings.analyses.optimistic),
    }
    recipe = replace(plan.recipe, settings=settings.model_copy(update=changes), degradations={})
    return make_plan(plan.corpus, recipe, plan.split, plan.partition == "test", plan.seed)


def _on_the_score(labelled: Plan, pool: Pool, checkpoints: Checkpoints | None) -> Iterator[Analysis]:
    if (plan := _score_plan(labelled)) is None:
        lacking = "There are no results for a score, since the data have no `score` column."
        yield Analysis("The score", [lacking], brief=[lacking])
        return
    study = prepare(plan, pool)
    results = cross_predict(study.systems, study.experiment, pool, checkpoints)
    predictions = prediction_table(study.systems, results, study.experiment, plan.corpus.sessions)
    tables, facts = assess(study, results, predictions, pool, checkpoints)
    said = [sentence for part in ("face", "performance") for sentence in facts["answers"][part]]
    yield Analysis(
        "The score",
        [f"The same systems were fitted again, on the same split, for {plan.target.describe()}.", *said],
        {
            "score_increments": tables["increments"].loc[:, :"verdict"],
            "score_metrics": tables["metrics"].drop(columns=["condition", "sessions"]),
        },
        {"score_increments": "What each channel adds for the score", "score_metrics": "Each system on the score"},
        [f"For {plan.target.describe()}:", *(f"  {sentence}" for sentence in said)],
    )
    wanted = plan.recipe.settings.analyses.optimistic and len(tables["metrics"])
    if wanted and (optimistic := optimistic_figures(_bench(study, results, pool, checkpoints))):
        yield replace(
            optimistic,
            title=f"{optimistic.title} for the score",
            tables={"score_optimistic": optimistic.tables["optimistic"]},
            captions={"score_optimistic": optimistic.captions["optimistic"]},
        )
