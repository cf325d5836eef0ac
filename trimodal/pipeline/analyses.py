"""Adding to a run's result the analyses that its recipe switches on. None of them feeds a reported prediction."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from trimodal.analyses.attribution import attribute
from trimodal.analyses.base import Analysis, FittedSystems
from trimodal.analyses.learning_curve import learning_curve
from trimodal.analyses.optimistic import optimistic_figures
from trimodal.analyses.rescoring import beside_published, by_seed, derived_binary
from trimodal.analyses.tasks import ablate_tasks
from trimodal.extraction.extract import Extraction
from trimodal.learning.learner import Checkpoints
from trimodal.pipeline.fit import fit
from trimodal.pipeline.plan import Plan
from trimodal.pipeline.summarise import summarise_run
from trimodal.results.result import Result
from trimodal.significance import ALPHA, holm
from trimodal.stats.increments import REST, verdict_of


def analyse(
    result: Result, plan: Plan, extraction: Extraction, fitted: FittedSystems, score_checkpoints: Checkpoints | None
) -> Result:
    if result.metrics.empty:  # nobody who was tested has a label
        return result
    settings, found = plan.recipe.settings.analyses, [by_seed(fitted)]
    if settings.binary:
        found.append(derived_binary(fitted))
    if settings.optimistic:
        found.append(optimistic_figures(fitted))
    if settings.score and plan.target.classes:
        found += _on_the_score(plan, extraction, fitted, score_checkpoints)
    if settings.targets:
        found.append(_on_further_targets(plan, extraction, fitted))
    if settings.learning_curve:
        found.append(learning_curve(fitted))
    if settings.tasks:
        found.append(ablate_tasks(fitted, settings.tasks))
    if settings.attribution:
        found.append(attribute(fitted, settings.attribution))
    for analysis in filter(None, found):
        result = _with(result, analysis)
    if settings.published:
        result = _with(result, beside_published(settings.published, result.tables, plan.corpus.synthetic))
    return result


def _with(result: Result, analysis: Analysis) -> Result:
    info = result.info.copy()
    text, captions, brief = list(analysis.text), dict(analysis.captions), list(analysis.brief)
    info["sections"] = [
        *info.get("sections", ()),
        {"title": analysis.title, "text": text, "tables": captions, "brief": brief},
    ]
    return Result(info, {**result.tables, **analysis.tables})


def _on_the_score(
    labelled: Plan, extraction: Extraction, on_label: FittedSystems, checkpoints: Checkpoints | None
) -> Iterator[Analysis]:
    if (plan := labelled.on_score()) is None:
        lacking = "There are no results for a score, since the data have no `score` column."
        yield Analysis("The score", [lacking], brief=[lacking])
        return
    fitted = fit(plan, extraction, on_label.pool, checkpoints)
    result = summarise_run(plan, extraction, fitted)
    said = [*result.info["answers"]["face"], *result.info["answers"]["performance"]]
    yield Analysis(
        "The score",
        [f"The same systems were fitted again, on the same split, for {plan.target.describe()}.", *said],
        {
            "score_increments": result.increments.loc[:, :"effect"],
            "score_metrics": result.metrics.drop(columns=["condition", "sessions"]),
        },
        {"score_increments": "What each modality adds for the score", "score_metrics": "Each system on the score"},
        [f"For {plan.target.describe()}:", *(f"  {sentence}" for sentence in said)],
    )
    if plan.recipe.settings.analyses.optimistic and len(result.metrics) and (optimistic := optimistic_figures(fitted)):
        yield replace(
            optimistic,
            title=f"{optimistic.title} for the score",
            tables={"score_optimistic": optimistic.tables["optimistic"]},
            captions={"score_optimistic": optimistic.captions["optimistic"]},
        )


def _on_further_targets(main: Plan, extraction: Extraction, on_main: FittedSystems) -> Analysis:
    """Their verdicts are one family, over all targets and modalities. The main target was named first, and is apart."""
    tables = []
    for name in dict.fromkeys(main.recipe.settings.analyses.targets):
        plan = main.on_column(name)
        increments = summarise_run(plan, extraction, fit(plan, extraction, on_main.pool)).increments
        tables.append(increments[increments["baseline"] == REST].assign(target=name))
    table = pd.concat(tables, ignore_index=True)
    table["p_holm"] = holm(table["p_value"].to_numpy(dtype=float))
    table["verdict"] = table["verdict"].where(table["verdict"] == "confounded", table["p_holm"].map(verdict_of))
    columns = "target modality metric value reference_value gain low high n p_value p_holm verdict"
    adding = table[table["verdict"] == "adds"]
    found = ", ".join(adding["modality"] + " for " + adding["target"]) or "none"
    said = f"Of {len(table)} pairs of a further target and a modality, these add after Holm's adjustment: {found}."
    text = [
        "The same systems were fitted again, on the same split, for each further target. The p-values are adjusted "
        "over all these targets and modalities together. The intervals are not.",
        said,
    ]
    permutations = main.recipe.settings.evidence.permutations
    if permutations and len(table) > ALPHA * (permutations + 1):
        text.append(f"For any of so many to add, raise evidence.permutations to {round(len(table) / ALPHA)} or more.")
    caption = "What each modality adds for each further target"
    return Analysis("Further targets", text, {"targets": table[columns.split()]}, {"targets": caption}, text[1:])
