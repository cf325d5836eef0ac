"""What a run says of itself: its data, its cautions, and what it left out."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from trimodal.cache.disk import digest
from trimodal.cache.models import locate
from trimodal.corpora.corpus import Corpus, Problem
from trimodal.cross_validation.folds import Experiment
from trimodal.extraction.extract import Extraction
from trimodal.extraction.plan import FeatureSet, all_models
from trimodal.learning.learner import any_present
from trimodal.media.face.track import FACE_MODEL
from trimodal.media.speech.decoder import OTHER_VOICES
from trimodal.media.text import SPOKEN
from trimodal.media.text.decoder import TextDecoder
from trimodal.pipeline.plan import Plan
from trimodal.run_info import DataInfo, Origin, Step


def run_identity(plan: Plan, extraction: Extraction) -> dict[str, str]:
    learners = digest([system.learner.identity() for system in plan.systems if system.learner])
    return plan.identity() | {"features": extraction.key, "learners": learners}


def describe_run(plan: Plan, extraction: Extraction, experiment: Experiment) -> Origin:
    corpus = plan.corpus
    return {
        "command": "run",
        "primary": plan.primary,
        "modalities": list(plan.modalities),
        "split": {"name": plan.split.name, "description": plan.split.describe(), "partition": plan.partition},
        "data": describe_data(corpus, extraction),
        "channels": {
            name: {
                "dims": block.width,
                "participants": int(corpus.sessions["participant"][block.present].nunique()),
                "sessions": int(block.present.sum()),
                "segments": sum(part.segments for parts in block.parts_by_session() for part in parts),
            }
            for name, block in extraction.blocks.items()
        },
        "steps": _steps(plan, extraction),
        "notes": [*corpus.notes, *transcript_notes(corpus, plan.feature_sets), *_cautions(plan, experiment)],
        "recipe": plan.recipe.resolved(),
        "seed": plan.seed,
        "models": {ref.name: model.revision for ref in all_models(plan.feature_sets) if (model := locate(ref))},
        "identity": run_identity(plan, extraction),
    }


def _steps(plan: Plan, extraction: Extraction) -> list[Step]:
    """Those that some recording in use went through, which are fewer than those that the recipe allows."""
    used = [one for one in plan.feature_sets if one.name in extraction.usable]
    read = [(one.decoder, source.kind) for one in used for source in one.sources.values()]
    ran: dict[Step, bool] = {
        "face tracking": any(FACE_MODEL in one.models() for one in used),
        "diarization": any(one.awaiting_speakers for one in used),
        "transcription": any(isinstance(decoder, TextDecoder) and kind in SPOKEN for decoder, kind in read),
        "blink removal": any(getattr(decoder, "remove_blinks", False) for decoder, _ in read),
    }
    return [step for step in ran if ran[step]]


def describe_data(corpus: Corpus, extraction: Extraction) -> DataInfo:
    return {
        "layout": corpus.layout,
        "path": str(corpus.origin) if corpus.origin else None,
        "options": dict(corpus.options),
        "synthetic": corpus.synthetic,
        "language": corpus.language,
        "fingerprint": extraction.fingerprint,
        "participants": len(corpus.participants),
        "sessions": len(corpus.sessions),
        "items": len(corpus.items),
    }


def transcript_notes(corpus: Corpus, feature_sets: Sequence[FeatureSet]) -> list[str]:
    """Sentences for the report's first screen: what was recognised by machine, and whether corrections were used."""
    reading = [feature_set for feature_set in feature_sets if feature_set.encoder.slot(feature_set.modality) == "text"]
    decoder = next(
        (feature_set.decoder for feature_set in reading if isinstance(feature_set.decoder, TextDecoder)), None
    )
    if decoder is None:
        return []
    sources = [source for item in corpus.items if (source := decoder.pick(item.sources, "text"))]
    heard = [source for source in sources if source.kind in SPOKEN]
    notes = []
    if heard and decoder.transcriber:
        model = Path(decoder.transcriber.model_ref().name).name
        notes.append(f"The text of {len(heard)} of {len(sources)} items was transcribed by {model}, and not corrected.")
    if not reading[0].diarizer and (whole := sum(not source.others for source in heard)):
        notes.append(
            f"The speakers were not separated in {whole} transcribed recordings: "
            "if an interviewer is heard in them, those words count as the participant's."
        )
    if files := set(decoder.corrected.values()):
        used = len(files & {source.path for source in sources})
        unused = "" if used == len(files) else " The others match no recording, or its turns have changed since."
        notes.append(f"Of {len(files)} transcripts in the corrections folder, {used} were used.{unused}")
    return notes


def _cautions(plan: Plan, experiment: Experiment) -> Iterator[str]:
    planned = {feature_set.modality for feature_set in plan.feature_sets}
    for modality in sorted({*plan.corpus.modalities, *planned} - set(plan.modalities)):
        cause = "none of its recordings was usable" if modality in planned else "no encoder of the recipe reads it"
        yield f"The {modality} modality was left out: {cause}."
    remarks: dict[str, dict[int, str]] = {}
    for block in experiment.blocks.values():
        for part in (part for parts in block.parts_by_session() for part in parts if part.remark):
            remarks.setdefault(block.modality, {})[part.item] = part.remark
    if separated := sum(remark == OTHER_VOICES for remark in remarks.get("speech", {}).values()):
        yield f"In {separated} recordings, {OTHER_VOICES}. `trimodal speakers` shows the turns, for correction."
    for modality, by_item in remarks.items():
        if faults := [remark for remark in by_item.values() if remark != OTHER_VOICES]:
            yield f"{len(faults)} {modality} recordings had to be put right. In one, {faults[0]}. See `trimodal check`."


def excluded(plan: Plan, extraction: Extraction) -> list[Problem]:
    """Those with a modality concern one recording; those without, a whole session."""
    problems = [problem for problem in (*plan.corpus.problems, *extraction.problems) if problem.excludes]
    return [*problems, *_unread(plan), *_whole_sessions(plan, extraction)]


def _unread(plan: Plan) -> list[Problem]:
    """Recordings of a modality in use that none of its encoders takes."""
    corpus, in_split, modalities = plan.corpus, plan.in_split, plan.modalities
    read = {(one.modality, position) for one in plan.feature_sets for position in one.sources}
    return [
        Problem(
            item.participant, source.place, f"no encoder of the recipe reads {source.kind} files", slot, item.session
        )
        for position, item in enumerate(corpus.items)
        for slot, source in item.sources.items()
        if slot in modalities and (slot, position) not in read and in_split[corpus.rows[position]]
    ]


def _whole_sessions(plan: Plan, extraction: Extraction) -> list[Problem]:
    sessions = plan.corpus.sessions
    usable = any_present(list(extraction.usable.values()))
    kept_back = sessions["participant"].isin(plan.split.partitions.get("test", ())) & (plan.partition == "dev")
    causes = {
        "in the test partition, which only --final scores": kept_back & ~plan.in_split,
        "it has no label": ~plan.target.labelled & ~plan.in_split,
        "not in the split": ~plan.in_split,
        "no usable modality, so it gets no prediction": ~usable,
        "it has no label, so it gets a prediction but no score": ~plan.target.labelled,
    }
    reasons = np.select(list(causes.values()), list(causes), "")
    return [
        Problem(sessions["participant"][row], "", str(reasons[row]), "", sessions["session"][row])
        for row in np.flatnonzero(reasons != "").tolist()
    ]
