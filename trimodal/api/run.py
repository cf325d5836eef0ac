"""A run, from a corpus to its results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trimodal.cache.disk import DiskCache, digest
from trimodal.corpora.corpus import Corpus
from trimodal.cross_validation.loop import Checkpoints, cross_predict
from trimodal.cross_validation.tables import cost_table, prediction_table
from trimodal.errors import UserError
from trimodal.parallel import Pool
from trimodal.pipeline.analyses import analyse, check_systems, check_transcriber
from trimodal.pipeline.announce import announce_plan, announce_result, announce_time
from trimodal.pipeline.exclusions import exclusion_table
from trimodal.pipeline.plan import Study, make_plan, open_corpus, prepare
from trimodal.pipeline.provenance import describe_run, plan_identity, study_identity
from trimodal.pipeline.summarise import assess, check_evidence
from trimodal.recipe.recipe import Recipe
from trimodal.results.folder import claiming, refuse_other_run
from trimodal.results.people import save_people
from trimodal.results.result import Result
from trimodal.results.saved_model import refit_primary, save_model
from trimodal.splits.read import write_split
from trimodal.splits.split import Split


def run(
    corpus: Corpus | str | Path,
    recipe: str | Path = "default",
    out: str | Path | None = None,
    split: Split | str | Path | None = None,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    *,
    final: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    device: str = "auto",
) -> Result:
    """Benchmark a recipe on a corpus, or on the data at a path.

    `overrides` changes settings by dotted key. With `out`, the run's folder and report are written there. With train,
    dev and test partitions, only `final` scores the test people.
    """
    if seed < 0:
        raise UserError(f"seed: {seed} is negative. Give 0 or more.")
    settings = Recipe.load(recipe, overrides)
    scored = "none" if split or settings.settings.split.name else "test" if final else "dev"
    plan = make_plan(open_corpus(corpus, settings, scored), settings, split, final, seed)
    check_evidence(plan)
    check_systems(plan)
    announce_plan(plan)
    if not cluster:
        check_transcriber(plan.feature_sets)
    with Pool(workers, cluster, device) as pool, claiming(out, plan_identity(plan)) as scratch:
        study = prepare(plan, pool)
        announce_time(study)
        result = _evaluate(study, pool) if scratch is None else _evaluate_into(scratch, study, pool)
    announce_result(result)
    return result


def _evaluate(
    study: Study, pool: Pool, checkpoints: Checkpoints | None = None, score_checkpoints: Checkpoints | None = None
) -> Result:
    results = cross_predict(study.systems, study.experiment, pool, checkpoints)
    predictions = prediction_table(study.systems, results, study.experiment, study.plan.corpus.sessions)
    tables, facts = assess(study, results, predictions, pool, checkpoints)
    tables |= {"exclusions": exclusion_table(study), "costs": cost_table(study.systems, results)}
    for analysis in analyse(study, results, tables, pool, checkpoints, score_checkpoints):
        tables |= analysis.tables
        facts["sections"] = [*facts.get("sections", ()), analysis.section()]
    return Result(describe_run(study) | facts, tables)


def _evaluate_into(scratch: Path, study: Study, pool: Pool) -> Result:
    folder, identity = scratch.parent, study_identity(study)
    refuse_other_run(folder, identity)
    result = _evaluate(
        study, pool, DiskCache(scratch / digest(identity)), DiskCache(scratch / digest([identity, "score"]))
    )
    refit = refit_primary(study, pool, DiskCache(scratch / digest([identity, "refit"])))
    save_model(folder, study, refit, result.predictions)
    save_people(folder, study.plan.corpus, study.extraction)
    write_split(study.plan.split, folder / "split.json")
    return result.save(folder)
