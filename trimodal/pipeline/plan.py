"""Everything about a run that can be settled, and refused, before a recording is opened; then what copies change."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from trimodal.analyses.attribution import check_attribution
from trimodal.analyses.tasks import NO_TASK, check_tasks
from trimodal.cache.disk import digest
from trimodal.corpora.acquisition import Acquisition
from trimodal.corpora.corpus import Corpus, Problem
from trimodal.corpora.identity import Copies, Workers, find_copies
from trimodal.corpora.labels import known_values, resolve_target
from trimodal.corpora.layouts import differing_settings, load
from trimodal.cross_validation.folds import FoldRows, fold_rows, with_counted_as
from trimodal.cross_validation.systems import System
from trimodal.errors import UserError
from trimodal.extraction.omissions import left_out, refuse_lost_columns, without_left_out
from trimodal.extraction.plan import FeatureSet, only_sessions, plan_feature_sets
from trimodal.learning.target import Target, TargetSettings
from trimodal.media.text import SPOKEN
from trimodal.names import SystemName
from trimodal.parallel import Pool
from trimodal.pipeline.covariates import covariates_of, questionnaire_of, spelt_as_in
from trimodal.pipeline.splitting import choose_split
from trimodal.recipe.recipe import Recipe
from trimodal.recipe.systems import define_systems
from trimodal.splits.split import Split


@dataclass(frozen=True, eq=False)
class Plan:
    corpus: Corpus
    recipe: Recipe
    target: Target
    split: Split
    partition: str
    """What is scored: `cross-validation`, `dev` or `test`."""
    folds: Sequence[FoldRows]
    feature_sets: Sequence[FeatureSet]
    systems: Sequence[System]
    primary: str
    seed: int
    is_split_given: bool
    """Whether the split is the user's or the release's, and so must stay as it is."""
    copies: Copies = field(default_factory=Copies)
    """Known once `allowing_for_copies` has looked."""

    @property
    def sessions(self) -> pd.DataFrame:
        return with_counted_as(self.corpus.sessions, self.copies.counted_as)

    @property
    def modalities(self) -> tuple[str, ...]:
        return SystemName.parse(self.primary).modalities

    @property
    def in_split(self) -> np.ndarray:
        """Marks the sessions that some fold trains on or tests."""
        return _in_folds(self.folds, len(self.corpus.sessions))

    @cached_property
    def acquisition(self) -> Acquisition:
        texts = [one.sources for one in self.feature_sets if one.modality == "text"]
        transcribed = {at: source.kind in SPOKEN for sources in texts for at, source in sources.items()}
        return Acquisition.of(self.corpus, self.copies, self.target, self.in_split, transcribed)

    @property
    def tasks(self) -> set[str]:
        return {self.corpus.items[at].task or NO_TASK for one in self.feature_sets for at in one.sources}

    def identity(self) -> dict[str, str]:
        """Hashes that tell one run from another, as far as they are known before extraction."""
        corpus = self.corpus
        return {
            "recipe": digest(self.recipe.resolved()),
            "seed": str(self.seed),
            "labels": digest([corpus.sessions.to_numpy().tolist(), self.target.values.tolist()]),
            "split": digest([self.partition, [(fold.train.tolist(), fold.test.tolist()) for fold in self.folds]]),
            "columns": digest({name: corpus.column(name).astype(str).tolist() for name in corpus.columns}),
        }

    def on_score(self) -> "Plan | None":
        """The same systems and sessions with the score as the target, if the recipe asks and the data have one."""
        settings, is_cut = self.recipe.settings, self.target.settings.cutoff is not None
        if not (settings.analyses.score and self.target.classes and (is_cut or "score" in self.corpus.columns)):
            return None
        asked = settings.target.model_copy(update={"kind": "score", **({} if is_cut else {"column": "score"})})
        return self._on_target(asked, settings.evidence.questionnaire)

    def on_column(self, name: str) -> "Plan":
        """The same systems and sessions with another column as the target. Words or two values are classes."""
        column = known_values(self.corpus, name, self.target.settings)
        if column.nunique() < 2:
            raise UserError(f"analyses.targets: column '{name}' is neither classes nor a score. Name another.")
        asked = TargetSettings(
            column=str(column.name),
            kind="binary" if column.nunique() == 2 else "score" if column.dtype.kind in "iuf" else None,
            missing=self.target.settings.missing,
            accept=self.target.settings.accept,
        )
        try:
            return self._on_target(asked, questionnaire=None)
        except UserError as error:
            own_run = ""
            if "--set target.kind" in str(error):  # which would change the main target
                own_run = f". That takes a run of its own, with --set target.column={name}"
            raise UserError(f"analyses.targets, column '{name}': {error}{own_run}") from None

    def _on_target(self, asked: TargetSettings, questionnaire: str | None) -> "Plan":
        settings = self.recipe.settings
        changes = {
            "target": asked,
            "evidence": settings.evidence.model_copy(update={"margin": None, "questionnaire": questionnaire}),
            "conditions": type(settings.conditions)(missing="none"),
            "analyses": type(settings.analyses)(optimistic=settings.analyses.optimistic),
        }
        recipe = replace(self.recipe, settings=settings.model_copy(update=changes), degradations={})
        further = asked.column is not None and spelt_as_in(self.corpus, asked.column) != self.target.settings.column
        target = resolve_target(self.corpus, asked, further)
        target = replace(target, values=np.where(self.in_split, target.values, np.nan))
        return _with_folds(replace(self, recipe=recipe, target=target))


def open_corpus(data: Corpus | str | Path, recipe: Recipe, scored: str = "none") -> Corpus:
    """Read the data with the recipe's `[corpus]` settings. A `Corpus` may have been changed, so it stays as it is.

    `scored` is the official partition that will be scored, if any: it keeps a person who recurs in several.
    """
    options = {"scored": scored, **recipe.settings.corpus}
    if not isinstance(data, Corpus):
        return load(data, **options)
    if not (differing := differing_settings(data, options)):
        return data
    listed = ", ".join(f"{key}={value!r}" for key, value in differing.items())
    note = f"The corpus was used as it was passed in. To read it as this recipe would, give trimodal.load {listed}."
    return replace(data, notes=[*data.notes, note])


def feature_sets_for(corpus: Corpus, recipe: Recipe) -> list[FeatureSet]:
    asked = recipe.settings.extraction.leave_out
    refuse_lost_columns(corpus, {encoder.modality for encoder in recipe.encoders.values() if encoder.modality}, asked)
    feature_sets = plan_feature_sets(corpus, recipe.encoders, recipe.decoders, recipe.diarizer)
    feature_sets = without_left_out(feature_sets, left_out(feature_sets, asked))
    if not feature_sets:
        raise UserError(
            f"No encoder of recipe '{recipe.settings.name}' can read these data, which have "
            f"{', '.join(corpus.modalities) or 'no recordings'}. Run `trimodal check` on them, or use another recipe."
        )
    return feature_sets


def make_plan(corpus: Corpus, recipe: Recipe, split: Split | str | Path | None, final: bool, seed: int) -> Plan:
    if seed < 0:
        raise UserError(f"seed: {seed} is negative. Give 0 or more.")
    settings = recipe.settings.split
    target = resolve_target(corpus, recipe.settings.target)
    chosen = choose_split(corpus, target, split or settings.name, settings.folds, settings.repeats, seed)
    folds, partition = chosen.scored(final)
    rows = fold_rows(folds, corpus.sessions, target, settings.validation == "hold_out")
    if not any(len(fold.test) for fold in rows):
        raise UserError(f"Split '{chosen.name}': the data hold nobody whom it scores ({partition}). Use another split.")
    feature_sets = only_sessions(corpus, feature_sets_for(corpus, recipe), _in_folds(rows, len(corpus.sessions)))
    if not feature_sets:
        raise UserError(f"Split '{chosen.name}': its people have no recordings. Run `trimodal check` on the data.")
    systems, primary = define_systems(recipe, [one.name for one in feature_sets])
    is_given = bool(split or settings.name or corpus.split)
    plan = Plan(corpus, recipe, target, chosen, partition, rows, feature_sets, systems, primary, seed, is_given)
    if target.settings.column in [spelt_as_in(corpus, name) for name in recipe.settings.evidence.adjust]:
        raise UserError(f"evidence.adjust: '{target.settings.column}' is the target itself. Remove it from the list.")
    _check_settings(plan)
    return plan


def allowing_for_copies(plan: Plan, pool: Pool) -> Plan:
    """People who share a recording go into one partition of a split that the run makes, and count as one person.

    A partition that the run keeps back is not read.
    """
    corpus, settings = plan.corpus, plan.recipe.settings.split
    people = set(corpus.sessions["participant"][plan.in_split]) if plan.is_split_given else None
    workers = Workers(pool, plan.recipe.settings.extraction.stall_seconds)
    plan = replace(plan, copies=find_copies(corpus, workers, people))
    if not (counted_as := plan.copies.counted_as):
        return plan
    if not plan.is_split_given:
        split = choose_split(corpus, plan.target, None, settings.folds, settings.repeats, plan.seed, counted_as)
        plan = replace(plan, split=split)
    plan = _with_folds(plan)
    return replace(plan, corpus=_told_of_copies(corpus, plan.copies, plan.folds))


def _with_folds(plan: Plan) -> Plan:
    """With the folds' rows found again, after a change to the split, the target or who shares a recording."""
    folds, _ = plan.split.scored(plan.partition == "test")
    hold_out = plan.recipe.settings.split.validation == "hold_out"
    return replace(plan, folds=fold_rows(folds, plan.sessions, plan.target, hold_out))


def _told_of_copies(corpus: Corpus, copies: Copies, folds: Sequence[FoldRows]) -> Corpus:
    withheld = np.concatenate([fold.withheld for fold in folds])
    unused = np.setdiff1d(withheld, np.concatenate([rows for fold in folds for rows in (fold.train, fold.test)]))
    problems = [
        Problem(person, "", "it shares a recording with a test person, so it is not trained on", "", session)
        for person, session in corpus.sessions.iloc[unused].itertuples(index=False)
    ]
    remedy = (
        "The split parts some of them, so a fold does not train on those who share with one of its test people."
        if len(withheld)
        else "No fold trains on one of them and tests another."
    )
    note = (
        f"{len(copies.counted_as)} people have a recording that is also filed under another person. They count as "
        f"{len(copies.linked)} in intervals and tests. {remedy} See `trimodal check`."
    )
    return replace(corpus, problems=[*corpus.problems, *problems], notes=[*corpus.notes, note])


def _check_settings(plan: Plan) -> None:
    """Those of `[evidence]` and `[analyses]` that name columns, tasks or systems."""
    evidence, analyses = plan.recipe.settings.evidence, plan.recipe.settings.analyses
    evidence.check_margin(plan.target.kind)
    _check_heads(plan)
    covariates_of(plan.corpus, plan.target, evidence)
    if evidence.questionnaire:
        questionnaire_of(plan.corpus, plan.target, evidence.questionnaire, plan.in_split)
    if analyses.tasks:
        check_tasks(analyses.tasks, plan.tasks, plan.systems, plan.target.kind)
    if analyses.attribution:
        check_attribution(analyses.attribution, plan.systems)
    for name in analyses.targets:
        _check_heads(plan.on_column(name))
    if on_score := plan.on_score():
        _check_settings(on_score)


def _check_heads(plan: Plan) -> None:
    for name, head in plan.recipe.heads.items():
        try:
            head.check(plan.target)
        except UserError as error:
            raise UserError(f"heads.{name}, for {plan.target.describe()}: {error}") from None


def _in_folds(folds: Sequence[FoldRows], sessions: int) -> np.ndarray:
    listed = [rows for fold in folds for rows in (fold.train, fold.test, fold.withheld)]
    return np.isin(np.arange(sessions), np.concatenate(listed))
