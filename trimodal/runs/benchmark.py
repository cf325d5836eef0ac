"""A run, from a corpus to its results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trimodal.corpora.corpus import Corpus
from trimodal.errors import UserError
from trimodal.parallel import Pool
from trimodal.protocol.loop import Memo, cross_predict
from trimodal.protocol.tables import cost_table, prediction_table
from trimodal.runs.announce import announce_plan, announce_result, announce_time
from trimodal.runs.assess import assess, check_evidence
from trimodal.runs.exclusions import exclusion_table
from trimodal.runs.folder import claiming, refuse_other_run
from trimodal.runs.further import analyse, check_systems, check_transcriber
from trimodal.runs.overlap import save_people
from trimodal.runs.provenance import describe_run, plan_identity, study_identity
from trimodal.runs.recipe import Recipe
from trimodal.runs.result import Result
from trimodal.runs.saved_model import refit_primary, save_model
from trimodal.runs.study import Study, make_plan, open_corpus, prepare
from trimodal.splits.read import write_split
from trimodal.splits.split import Split
from trimodal.store.cache import Shelf, digest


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
        check_transcriber(plan.channels)
    with Pool(workers, cluster, device) as pool, claiming(out, plan_identity(plan)) as scratch:
        study = prepare(plan, pool)
        announce_time(study)
        result = _evaluate(study, pool) if scratch is None else _evaluate_into(scratch, study, pool)
    announce_result(result)
    return result


def _evaluate(study: Study, pool: Pool, memo: Memo | None = None, score_memo: Memo | None = None) -> Result:
    outcomes = cross_predict(study.systems, study.experiment, pool, memo)
    predictions = prediction_table(study.systems, outcomes, study.experiment, study.plan.corpus.sessions)
    tables, facts = assess(study, outcomes, predictions, pool, memo)
    tables |= {"exclusions": exclusion_table(study), "costs": cost_table(study.systems, outcomes)}
    for analysis in analyse(study, outcomes, tables, pool, memo, score_memo):
        tables |= analysis.tables
        facts["sections"] = [*facts.get("sections", ()), analysis.section()]
    return Result(describe_run(study) | facts, tables)


def _evaluate_into(scratch: Path, study: Study, pool: Pool) -> Result:
    folder, identity = scratch.parent, study_identity(study)
    refuse_other_run(folder, identity)
    result = _evaluate(study, pool, Shelf(scratch / digest(identity)), Shelf(scratch / digest([identity, "score"])))
    refit = refit_primary(study, pool, Shelf(scratch / digest([identity, "refit"])))
    save_model(folder, study, refit, result.predictions)
    save_people(folder, study.plan.corpus, study.extraction)
    write_split(study.plan.split, folder / "split.json")
    return result.save(folder)
