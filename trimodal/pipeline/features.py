"""The one stage that opens recordings: the features of a planned run, or those that a saved model reads."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trimodal.cache.disk import digest
from trimodal.corpora.corpus import Corpus, Problem
from trimodal.encoders.text.tfidf import Tfidf
from trimodal.errors import UserError
from trimodal.extraction.extract import Extraction, extract_blocks
from trimodal.extraction.omissions import left_out, refuse_empty, refuse_lost_columns, without_left_out
from trimodal.extraction.plan import FeatureSet, only_sessions, plan_feature_sets
from trimodal.learning.blocks import Block
from trimodal.names import SystemName
from trimodal.parallel import Pool
from trimodal.pipeline.announce import announce_feature_sets
from trimodal.pipeline.plan import Plan
from trimodal.results.saved_model import SavedModel, encoding, measured_proportion


def check_installed(feature_sets: Sequence[FeatureSet]) -> None:
    """Refuse an optional package that is needed but missing, before any model is downloaded."""
    for feature_set in feature_sets:
        feature_set.decoder.check_installed(feature_set.sources.values())


def extract_features(plan: Plan, pool: Pool) -> Extraction:
    """The recipe's features, those of the degraded test recordings, and the interviewer's words."""
    corpus, settings = plan.corpus, plan.recipe.settings.extraction
    extraction = extract_blocks(corpus, plan.feature_sets, pool, settings)
    blocks = extraction.blocks
    refuse_empty(corpus, plan.feature_sets, blocks, extraction.problems, settings.leave_out, spare_one_person=False)

    is_tested = np.isin(np.arange(len(corpus.sessions)), np.concatenate([fold.test for fold in plan.folds]))
    tested = only_sessions(corpus, plan.feature_sets, is_tested)
    degraded = {}
    for name, degradation in plan.recipe.degradations.items():
        reached = [one for one in tested if any(degradation.reaches(one.modality, s) for s in one.sources.values())]
        if reached:
            found = extract_blocks(corpus, reached, pool, settings, degradation, plan.seed).blocks
            degraded[name] = {key: _with_dims_of(blocks[key], block) for key, block in found.items()}

    words = plan_feature_sets(corpus, {"interviewer": Tfidf(speaker="interviewer")}, plan.recipe.decoders)
    words = [
        one for one in only_sessions(corpus, words, plan.in_split) if not {one.name, "text"} & {*settings.leave_out}
    ]
    interviewer = extract_blocks(corpus, words, pool, settings)
    key = digest([extraction.key, interviewer.key])
    return replace(extraction, key=key, degraded=degraded, interviewer=interviewer.usable.get("text@interviewer"))


def _with_dims_of(clean: Block, degraded: Block) -> Block:
    """A degradation that leaves no item usable leaves nothing to tell the dims by."""
    return degraded.aligned(clean.names) if degraded.present.any() else clean.keeping(False)


def extract_for_model(model: SavedModel, corpus: Corpus, pool: Pool) -> Extraction:
    """A block for each feature set that the model reads, with its dims. The problems include the corpus's own."""
    wanted, recipe = model.feature_sets, model.recipe
    # Which columns of a table are features was settled in training, whatever their values suggest in these data.
    ready = [saved["names"] or () for name, saved in wanted.items() if SystemName.parse(name).encoder == "ready"]
    columns = {"keep": [name for names in ready for name in names], "drop": []}
    encoders = {**recipe.encoders, "ready": recipe.encoders["ready"].model_copy(update=columns)}
    planned = plan_feature_sets(corpus, encoders, recipe.decoders, recipe.diarizer)
    planned, asked = [one for one in planned if one.name in wanted], recipe.settings.extraction.leave_out
    refuse_lost_columns(corpus, {SystemName.parse(name).modality for name in wanted}, asked)
    never_trained = model.description["recipe"].get("extraction", {}).get("leave_out", [])
    omitted = left_out(planned, [name for name in asked if name not in never_trained])
    feature_sets = without_left_out(planned, omitted)
    if not feature_sets:
        raise UserError(
            f"The model reads {', '.join(wanted)}, and these data ({', '.join(corpus.modalities) or 'no recordings'}) "
            "have nothing that those encoders take. Give it recordings of the kind that it was trained on."
        )
    announce_feature_sets(feature_sets)
    model.check_plug_ins(feature_sets)
    for one in feature_sets:
        if (now := encoding(one)) != (then := wanted[one.name]["encoding"]):
            raise UserError(
                f"{one.name}: the model was trained on features from {then}, but this machine would give {now}. "
                f"Point at the same weights with --set encoders.{SystemName.parse(one.name).encoder}.model=FOLDER."
            )
    readable, foreign = _of_trained_origin(model, corpus, feature_sets)
    extraction = extract_blocks(corpus, readable, pool, recipe.settings.extraction)
    problems = [problem for problem in (*corpus.problems, *foreign, *extraction.problems) if problem.excludes]
    blocks = {}
    for name, saved in wanted.items():
        found = extraction.usable.get(name)
        blocks[name], unfit = _as_trained(name, found, saved, corpus, model.description["language"])
        for row, reason in unfit.items():
            person, session = corpus.sessions.iloc[row]
            problems.append(Problem(person, "", reason, blocks[name].modality, session))
    refuse_empty(corpus, feature_sets, blocks, problems, asked, spare_one_person=True)
    problems += _omissions(corpus, planned, omitted)
    return replace(extraction, blocks=blocks, problems=problems)


def _omissions(corpus: Corpus, planned: Sequence[FeatureSet], reasons: Mapping[str, str]) -> list[Problem]:
    """The model was trained with these feature sets, so each item that goes without one says why."""
    return [
        Problem(
            item.participant, source.place, f"{one.name} is left out: {reasons[one.name]}", one.modality, item.session
        )
        for one in planned
        if one.name in reasons
        for item, source in ((corpus.items[position], source) for position, source in one.sources.items())
    ]


def _of_trained_origin(
    model: SavedModel, corpus: Corpus, feature_sets: Sequence[FeatureSet]
) -> tuple[list[FeatureSet], list[Problem]]:
    """Without the sources that something else measured than what measured the model's, and why each is left out."""
    saved = model.description["feature_sets"]
    narrowed, problems = [], {}
    for feature_set in feature_sets:
        decoder, modality = feature_set.decoder, feature_set.modality
        alike = [one for name, one in saved.items() if SystemName.parse(name).modality == modality]
        names = [name for one in alike for name in one["names"] or ()]
        trained = saved[feature_set.name].get("origin") or decoder.origin_of_features(names)  # older models state none
        kept = {}
        for position, source in feature_set.sources.items():
            if trained is None or (origin := decoder.origin(source)) in (None, trained):
                kept[position] = source
            else:
                item = corpus.items[position]
                reason = f"it is measured by {origin}, but the model learnt from {trained}. Give it that kind of file"
                problems[modality, position] = Problem(item.participant, source.place, reason, modality, item.session)
        narrowed.append(replace(feature_set, sources=kept))
    return narrowed, list(problems.values())


def _as_trained(
    name: str, found: Block | None, saved: Mapping[str, Any], corpus: Corpus, language: str | None
) -> tuple[Block, dict[int, str]]:
    """The block with the model's dims, and why any of its rows is not what the model was trained on."""
    sessions, names = len(corpus.sessions), saved["names"] and tuple(saved["names"])
    if found is None:
        empty = Block.from_parts(name, [()] * sessions, saved["scaling"], names)
        if not names:
            empty = replace(empty, matrix=np.full((sessions, saved["width"]), np.nan, dtype=np.float32))
        return empty, {}
    is_ready = SystemName.parse(name).encoder == "ready"
    if is_ready and names and found.names and (lacking := sorted(set(names) - set(found.names))):
        raise UserError(
            f"{name}: the data lack {len(lacking)} of the model's columns, such as '{lacking[0]}'. "
            "Add them, with NaN where they were not measured."
        )
    block = found.aligned(names) if found.names else found  # ready features without names go by position
    if block.width != saved["width"]:
        raise UserError(f"{name}: the data have {block.width} dims, but the model takes {saved['width']}.")
    too_sparse = np.flatnonzero(block.present & (measured_proportion(block) < saved["measured"] / 2))
    unfit = dict.fromkeys(too_sparse.tolist(), f"it lacks most of the features that {name} was trained on")
    if block.modality == "text" and language and not is_ready:
        for row, item in zip(corpus.rows.tolist(), corpus.items, strict=True):
            if block.present[row] and item.language not in (None, language):
                unfit[row] = f"its language is '{item.language}', but the model learnt from '{language}'"
    return block.keeping(~np.isin(np.arange(sessions), list(unfit))), unfit
