"""Metrics, late fusion and a report for other tools' predictions. Nothing can be refitted, so nothing is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trimodal.api.report import publish
from trimodal.cache.disk import digest
from trimodal.corpora.labels import codes_read_as_unknown
from trimodal.corpora.predictions.files import Given, read_prediction_files
from trimodal.cross_validation.calibrated import Predictions
from trimodal.cross_validation.tables import prediction_table
from trimodal.errors import UserError, suggest
from trimodal.fusion.base import Rule
from trimodal.fusion.late import Pooling
from trimodal.learning.decision import decide, equal_thresholds
from trimodal.learning.learner import Inner
from trimodal.learning.target import Target
from trimodal.names import OBSERVED, SystemName, fused_name, subsets
from trimodal.pipeline.covariates import covariates_of
from trimodal.pipeline.summarise import summarise
from trimodal.recipe.files import overridden
from trimodal.recipe.recipe import Recipe
from trimodal.results.folder import claiming
from trimodal.results.result import Result
from trimodal.run_info import Origin

_TABLES = ("target", "fusion", "primary", "evidence")
_UNFITTED = {"weights": "equal", "calibrate": False}
_EVERY_SUBSET_UP_TO = 5
_NOTE = (
    "These predictions come from another tool. Whether anything in them was fitted or chosen on the people scored "
    "cannot be known here. Fusion uses fixed weights and a threshold of one half. "
    "A verdict needs the features, so there is none."
)


def evaluate(
    files: Given | Sequence[Given] | Mapping[str, Given],
    out: str | Path | None = None,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
) -> Result:
    """Score the predictions of other tools, and fuse them.

    Parameters
    ----------
    files : path, pandas.DataFrame, or a list or dict of them
        Tables with a row for each person or session. A table with a column `prediction` or `probability` is one system,
        named after its file or its key in the dict. Any other table has a column for each model, which names it.
    out : str or Path, optional
        A folder for the tables and the report.
    seed : int
        Seeds the resampling.
    overrides : dict, optional
        Settings of `target`, `fusion`, `primary` and `evidence`, by their dotted names.

    Returns
    -------
    Result
        The scores of each system and of their fusions.
    """
    recipe = _recipe(overrides)
    evidence = recipe.settings.evidence
    given = read_prediction_files(files, recipe.settings.target, [*evidence.subgroups, *evidence.adjust])
    corpus, sessions, systems, target = given.corpus, given.tested, given.systems, given.target.take(given.rows)
    evidence.check_margin(target.kind)
    predicted = {name: _as_predictions(answers, target) for name, answers in sorted(systems.items())}
    unsure = {
        name for name, one in systems.items() if target.classes and (one["p0"].isna() & one["prediction"].notna()).any()
    }
    predicted |= dict(_fused(recipe, dict(predicted), unsure, target))
    tested = sessions.assign(**{name: _numbered(sessions[name]) for name in ("repeat", "fold")})
    series = {(name, OBSERVED): one for name, one in predicted.items()}
    table = prediction_table(tested, target, series, "no prediction was given, or the votes tie")
    table = table.drop(columns=["threshold", "quality"], errors="ignore")
    classes_only = [name for name in predicted if unsure.intersection(SystemName.parse(name).modalities)]
    table.loc[table["system"].isin(classes_only), list(table.filter(like="probability"))] = np.nan

    people, count = len(corpus.participants), len(corpus.sessions)
    origin: Origin = {
        "command": "evaluate",
        "primary": fused_name(systems, "voting" if unsure else recipe.settings.primary),
        "modalities": sorted(systems),
        "split": {"name": "given", "description": "the folds in the files", "partition": "as given"},
        "data": {"layout": "predictions", "synthetic": False, "participants": people, "sessions": count},
        "notes": [_NOTE, *corpus.notes, *(note for note, _ in codes_read_as_unknown(corpus, given.target))],
        "recipe": {name: table for name, table in recipe.resolved().items() if name in _TABLES},
        "seed": seed,
        "identity": {"predictions": digest(table.to_csv()), "recipe": digest(recipe.resolved()), "seed": str(seed)},
    }
    covariates = covariates_of(corpus, given.target, evidence)
    with claiming(out, origin["identity"]):
        return publish(summarise(table, origin, given.target, covariates, evidence, problems=corpus.problems), out)


def _recipe(overrides: Mapping[str, Any] | None) -> Recipe:
    for key in overrides or ():
        if (table := key.partition(".")[0]) not in _TABLES:
            raise UserError(f"{key}: `evaluate` has no such settings. {suggest(table, _TABLES)}")
    rules = dict.fromkeys(("weighted", "bayesian", "voting"), _UNFITTED)
    recipe = Recipe.from_tables(overridden({"name": "evaluate", "fusion": rules}, overrides))
    for name, rule in recipe.rules.items():
        if not _fits_nothing(rule):
            raise UserError(
                f"fusion.{name}: it would be fitted on the very people who are scored. "
                "Use a late rule with `calibrate = false`, weights that are equal or given, and a given prior."
            )
    if "voting" not in recipe.rules:
        raise UserError("fusion.voting: it is the only rule for files without probabilities, so it must stay.")
    return recipe


def _fits_nothing(rule: Rule) -> bool:
    if not isinstance(rule, Pooling) or rule.calibrate or getattr(rule, "prior", None) == "training":
        return False
    return rule.weights == "equal" or isinstance(rule.weights, dict)


def _as_predictions(answers: pd.DataFrame, target: Target) -> Predictions:
    """With thresholds that give each file's own decision, whatever threshold its maker used."""
    decided, quality = answers["prediction"].to_numpy(dtype=float), np.ones(len(answers))
    if target.kind == "score":
        return Predictions(decided[:, None], np.ones((len(decided), 1)), quality)
    chosen = decided[:, None] == np.arange(target.width)
    values = answers.drop(columns="prediction").to_numpy(dtype=float)
    values = np.where(np.isnan(decided[:, None]), np.nan, np.where(np.isnan(values), chosen, values))
    thresholds = np.tile(equal_thresholds(target.width), (len(values), 1))
    contrary = (decide(values, thresholds) != decided) & ~np.isnan(decided)
    values[contrary] = values[contrary].clip(1e-9, 1 - 1e-9)
    thresholds[contrary] = (values * np.where(chosen, 1 - 1e-10, 1))[contrary]
    return Predictions(values, thresholds, quality)


def _fused(
    recipe: Recipe, given: Mapping[str, Predictions], unsure: set[str], target: Target
) -> Iterator[tuple[str, Predictions]]:
    """Systems without probabilities can only vote."""
    nobody = np.empty(0, dtype=int)
    smallest = 2 if len(given) <= _EVERY_SUBSET_UP_TO else len(given) - 1
    for subset in subsets(list(given), smallest):
        blocks = [given[name].as_block(name) for name in subset]
        untrained = [block.take(nobody) for block in blocks]
        for name, rule in recipe.rules.items():
            if rule.decides or unsure.isdisjoint(subset):
                values = rule.fit(untrained, target.take(nobody), Inner(nobody, nobody), 0).predict(blocks)
                if target.unordered or (rule.decides and target.classes):
                    leading = np.isclose(values, values.max(axis=1, keepdims=True), rtol=1e-14, atol=0)
                    values[leading.sum(axis=1) > 1] = np.nan
                thresholds = np.tile(equal_thresholds(target.width), (len(values), 1))
                yield fused_name(subset, name), replace(given[subset[0]], values=values, thresholds=thresholds)


def _numbered(names: pd.Series) -> np.ndarray:
    """Folds and repeats keep their numbers; names such as `fold_a` are numbered in order."""
    return names.astype(int).to_numpy() if names.str.isdecimal().all() else pd.factorize(names, sort=True)[0] + 1
