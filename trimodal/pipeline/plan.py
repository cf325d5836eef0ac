"""Everything about a run that is settled before anything is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from trimodal.corpora.corpus import Corpus, Problem
from trimodal.corpora.labels import resolve_target
from trimodal.cross_validation.folds import FoldRows, fold_rows, people_of
from trimodal.cross_validation.loop import Experiment
from trimodal.cross_validation.systems import OBSERVED, Condition, System
from trimodal.errors import UserError
from trimodal.extraction.extract import Extraction, extract_blocks
from trimodal.extraction.plan import FeatureSet, plan_feature_sets
from trimodal.learning.blocks import Block
from trimodal.learning.target import Target
from trimodal.parallel import Pool
from trimodal.pipeline.pretrained import with_pretrained
from trimodal.pipeline.splitting import choose_split
from trimodal.recipe.recipe import Recipe
from trimodal.recipe.systems import define_systems, missing_conditions
from trimodal.splits.split import Split


@dataclass(frozen=True, eq=False)
class Plan:
    """What can be known, and refused, before a recording is opened."""

    corpus: Corpus
    recipe: Recipe
    target: Target
    split: Split
    partition: str
    """What is scored: `cross-validation`, `dev` or `test`."""
    folds: Sequence[FoldRows]
    feature_sets: Sequence[FeatureSet]
    seed: int

    @property
    def in_split(self) -> np.ndarray:
        """Marks the sessions that some fold trains on or tests."""
        used = np.concatenate([rows for fold in self.folds for rows in (fold.train, fold.test)])
        return np.isin(np.arange(len(self.corpus.sessions)), used)


@dataclass(frozen=True, eq=False)
class Study:
    """The plan with its features, and the systems that they allow."""

    plan: Plan
    extraction: Extraction
    experiment: Experiment
    systems: Sequence[System]
    primary: str

    @property
    def modalities(self) -> tuple[str, ...]:
        return next(system.modalities for system in self.systems if system.name == self.primary)


def open_corpus(data: Corpus | str | Path, recipe: Recipe, scored: str = "none") -> Corpus:
    """Read the data with the recipe's `[corpus]` settings, unless that has been done.

    `scored` is the official partition that will be scored, if any: it keeps a person who recurs in several.
    """
    from trimodal.corpora.layouts import load

    options = recipe.settings.corpus
    if not isinstance(data, Corpus):
        return load(data, **{"scored": scored, **options})
    wanted = {**data.options, **({"scored": scored} if data.layout == "avec-2014" else {}), **options}
    return load(data.origin, **wanted) if data.origin and wanted != data.options else data


def feature_sets_for(corpus: Corpus, recipe: Recipe) -> list[FeatureSet]:
    feature_sets = plan_feature_sets(corpus, recipe.encoders, recipe.decoders)
    if not feature_sets:
        raise UserError(
            f"No encoder of recipe '{recipe.settings.name}' can read these data, which have "
            f"{', '.join(corpus.modalities) or 'no recordings'}. Run `trimodal check` on them, or use another recipe."
        )
    return feature_sets


def make_plan(corpus: Corpus, recipe: Recipe, split: Split | str | Path | None, final: bool, seed: int) -> Plan:
    settings = recipe.settings.split
    target = resolve_target(corpus, recipe.settings.target)
    chosen = choose_split(corpus, target, split or settings.name, settings.folds, settings.repeats, seed)
    folds, partition = chosen.scored(final)
    rows = fold_rows(folds, corpus.sessions, target, settings.validation == "hold_out")
    if not any(len(fold.test) for fold in rows):
        raise UserError(f"Split '{chosen.name}': the data hold nobody from its {partition} side. Use another split.")
    plan = Plan(corpus, recipe, target, chosen, partition, rows, feature_sets_for(corpus, recipe), seed)
    return replace(plan, feature_sets=only_sessions(plan, plan.feature_sets, plan.in_split))


def prepare(plan: Plan, pool: Pool) -> Study:
    corpus, recipe = plan.corpus, plan.recipe
    extraction = extract_blocks(corpus, plan.feature_sets, pool, recipe.settings.extraction)
    blocks = {name: block for name, block in extraction.blocks.items() if block.present.any()}
    if not blocks:
        first = (extraction.problems or [Problem("", "the split", "its people have no recordings")])[0]
        raise UserError(f"No recording could be used. For one, {first.path}: {first.reason}. Run `trimodal check`.")
    systems, primary = define_systems(recipe, blocks)
    systems = with_pretrained(systems, (corpus, extraction))
    modalities = sorted({block.modality for block in blocks.values()})
    conditions = [Condition(OBSERVED), *missing_conditions(recipe, modalities), *_degraded(plan, blocks, pool)]
    experiment = Experiment(
        blocks,
        plan.target,
        people_of(corpus.sessions),
        plan.folds,
        conditions,
        recipe.settings.decision,
        recipe.settings.split.inner_folds,
        plan.seed,
        {name: shared for name, block in blocks.items() if (shared := _shared_recordings(block))},
    )
    return Study(plan, extraction, experiment, systems, primary)


def only_sessions(plan: Plan, feature_sets: Sequence[FeatureSet], wanted: np.ndarray) -> list[FeatureSet]:
    kept = wanted[plan.corpus.rows]
    narrowed = [
        replace(one, sources={at: source for at, source in one.sources.items() if kept[at]}) for one in feature_sets
    ]
    return [feature_set for feature_set in narrowed if feature_set.sources]


def _degraded(plan: Plan, blocks: dict[str, Block], pool: Pool) -> list[Condition]:
    """Damage the test people's raw recordings and encode them again, for each damage that reaches some channel."""
    tested = np.isin(np.arange(len(plan.corpus.sessions)), np.concatenate([fold.test for fold in plan.folds]))
    conditions = []
    for name, degradation in plan.recipe.degradations.items():
        reached = [
            feature_set
            for feature_set in only_sessions(plan, plan.feature_sets, tested)
            if feature_set.name in blocks
            and any(degradation.reaches(feature_set.modality, one) for one in feature_set.sources.values())
        ]
        if reached:
            damaged = extract_blocks(
                plan.corpus, reached, pool, plan.recipe.settings.extraction, degradation, plan.seed
            )
            aligned = {key: block.aligned(blocks[key].names) for key, block in damaged.blocks.items()}
            conditions.append(Condition(f"degraded:{name}", replaced=aligned))
    return conditions


def _shared_recordings(block: Block) -> dict[int, frozenset[str]]:
    sessions = enumerate(block.parts_by_session())
    return {row: shared for row, parts in sessions if (shared := frozenset(p.shared for p in parts if p.shared))}
