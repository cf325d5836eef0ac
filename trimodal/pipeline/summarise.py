"""From predictions to a `Result`, whether they come from a run, a saved model or another tool."""

import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version

import numpy as np
import pandas as pd

from trimodal.analyses.base import FittedSystems
from trimodal.corpora.acquisition import Acquisition
from trimodal.corpora.corpus import Problem
from trimodal.corpora.labels import codes_read_as_unknown
from trimodal.cross_validation.tables import cost_table, shown_classes
from trimodal.extraction.extract import Extraction
from trimodal.learning.target import Target, outcomes_of
from trimodal.pipeline.baselines import durations
from trimodal.pipeline.covariates import covariates_of
from trimodal.pipeline.describe import describe_run, excluded
from trimodal.pipeline.plan import Plan
from trimodal.report.findings import answers, interval_methods, tests_used, threshold_used
from trimodal.results.result import Result
from trimodal.run_info import Origin, RunInfo, describe_target
from trimodal.significance import ALPHA
from trimodal.stats.covariates import DURATION, RECORDING_DURATION, adjusted_for, confounding, terms_of
from trimodal.stats.scoring import PermutationTests, score_predictions
from trimodal.stats.settings import EvidenceSettings

_LIBRARIES = ("trimodal", "numpy", "scipy", "pandas", "scikit-learn", "torch", "transformers", "mne", "openvino", "av")


def summarise(
    predictions: pd.DataFrame,
    origin: Origin,
    target: Target,
    covariates: pd.DataFrame,
    settings: EvidenceSettings,
    *,
    stages: Mapping[str, pd.DataFrame] | None = None,
    problems: Sequence[Problem] = (),
    tests: PermutationTests | None = None,
    acquisition: Acquisition | None = None,
) -> Result:
    """Every table and every fact of `run.json` that follows from the predictions.

    `target` and `covariates` have a row for each session of the data, whether tested or not. `stages` holds the
    sessions that were left at each step before testing, the last being `labelled`, and `problems` what was left out.
    """
    primary, tests = origin["primary"], tests or PermutationTests()
    if acquisition:
        covariates = covariates.assign(**acquisition.covariates)
    rows = np.flatnonzero(target.labelled) if stages is None else stages["labelled"].index.to_numpy()
    people = pd.factorize(covariates["participant"].iloc[rows])[0]
    terms = terms_of(adjusted_for(covariates.iloc[rows], settings.adjust), people)
    outcomes = outcomes_of(target.values[rows], target.unordered)
    fixing = {name for outcome in outcomes for name in confounding(terms, outcome, people)}
    confounders = [name for name in terms if name in fixing]
    scores = score_predictions(
        predictions,
        target.kind,
        target.classes,
        primary,
        settings,
        covariates=covariates,
        stages=stages,
        tests=tests,
        confounders=confounders,
        seed=origin["seed"],
    )
    if acquisition:
        scores.tables["acquisition"] = acquisition.tests
    said = answers(scores.tables, primary, target.describe(), scores.covariates, settings.permutations, tests.transfer)
    info: RunInfo = {
        **origin,
        "target": describe_target(target),
        "versions": _versions(),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "findings": [*said["face"], *said["channels"], *said["distrust"]],
        "answers": said,
        "evidence": {
            "metric": scores.metric,
            "alpha": ALPHA,
            "bootstrap": settings.bootstrap,
            "permutations": settings.permutations,
            "refitted": bool(tests.increments),
            "strata": scores.strata,
            "covariates": scores.covariates,
            "transfer": tests.transfer,
            "confounded": bool(confounders),
            "intervals": interval_methods(scores.tables),
            "tests": tests_used(scores.tables, settings.permutations, scores.covariates, tests.transfer),
        },
    }
    exclusions = _exclusion_table(problems, covariates, target)
    return Result(info, {"predictions": predictions, **scores.tables, "exclusions": exclusions})


def summarise_run(plan: Plan, extraction: Extraction, fitted: FittedSystems) -> Result:
    sessions, in_split, settings = plan.corpus.sessions, plan.in_split, plan.recipe.settings
    covariates = covariates_of(plan.corpus, plan.target, settings.evidence)
    if (fitted.predictions["system"] == "shortcut:duration").any():
        name = RECORDING_DURATION if DURATION in covariates else DURATION
        covariates[name] = np.fmax.reduce(durations(plan, extraction))
    # The labels of people whom this run keeps back stay out of its files.
    target = replace(plan.target, values=np.where(in_split, plan.target.values, np.nan))
    origin = describe_run(plan, extraction, fitted.experiment)
    origin["notes"] += [note for note, _ in codes_read_as_unknown(plan.corpus, plan.target)]
    origin["notes"] += _untrained_categories(plan)
    result = summarise(
        fitted.predictions,
        origin,
        target,
        covariates,
        settings.evidence,
        stages={"found": sessions, "in the split": sessions[in_split], "labelled": sessions[target.labelled]},
        problems=excluded(plan, extraction),
        tests=fitted.tests,
        acquisition=plan.acquisition,
    )
    if target.classes:
        learner = next(system.learner for system in plan.systems if system.name == plan.primary)
        decides = bool(learner and learner.decides)
        result.info["evidence"]["tests"]["threshold"] = threshold_used(settings.decision, target.width, decides)
    return replace(result, tables={**result.tables, "costs": cost_table(plan.systems, fitted.results)})


def _untrained_categories(plan: Plan) -> list[str]:
    target = plan.target
    if not target.unordered:
        return []
    lacking = [set(target.values[fold.test]) - set(target.values[fold.train]) for fold in plan.folds]
    return [
        f"In {count} of {len(lacking)} folds, class '{name}' is tested but no training person has it. Those folds "
        "never predict it, so its test people count as errors."
        for index, name in enumerate(target.classes)
        if (count := sum(index in absent for absent in lacking))
    ]


def _exclusion_table(problems: Sequence[Problem], sessions: pd.DataFrame, target: Target) -> pd.DataFrame:
    table = pd.DataFrame(
        map(asdict, problems), columns=["participant", "session", "modality", "path", "reason"], dtype=str
    )
    keys = zip(sessions["participant"], sessions["session"], strict=True)
    labels = dict(zip(keys, shown_classes(target, target.values), strict=True))
    return table.assign(label=[labels.get((problem.participant, problem.session)) for problem in problems])


@cache
def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found
