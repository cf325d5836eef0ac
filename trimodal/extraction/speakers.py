"""Narrowing each item's sources to the participant, before anything is encoded."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from trimodal.cache.disk import DiskCache
from trimodal.cache.models import fetch
from trimodal.corpora.corpus import Corpus
from trimodal.corpora.recordings import within
from trimodal.errors import UnusableError, UserError, raise_if_machine_failed
from trimodal.extraction.diarizing import Job, find_clusters
from trimodal.extraction.plan import FeatureSet, has_turns, holds_speech, names_no_speaker
from trimodal.extraction.worker import TransientFailure, Unexplained, crashed, failure
from trimodal.media.archives import opens_quickly
from trimodal.media.base import Decoder
from trimodal.media.corrections import recording_code
from trimodal.media.sources import content_digest
from trimodal.media.speakers.clusters import Clusters
from trimodal.media.speakers.diarizer import Diarizer
from trimodal.media.speakers.export import read_speakers
from trimodal.media.speakers.network import SPEAKER_MODEL
from trimodal.media.speakers.participant import (
    Speakers,
    choose_participant,
    own_spans,
    with_speaking_times,
)
from trimodal.media.speakers.voices import voices_in_corpus
from trimodal.media.speech.audio import AUDIO_KINDS
from trimodal.media.speech.decoder import seconds_of
from trimodal.media.speech.fit import check_turns_fit
from trimodal.media.text.turns import Turn
from trimodal.parallel import Crash, Pool
from trimodal.records import OPEN_END, Missing, Source
from trimodal.terminal import progress

_SAME_LENGTH_SECONDS = 1.0


@dataclass(frozen=True)
class Settlement:
    sources: dict[tuple[str, int], Source | Missing] = field(default_factory=dict)
    """By feature set's name and item's position: what to read in place of the planned source, or why nothing is."""
    speakers: dict[int, Speakers] = field(default_factory=dict)
    """By item's position, wherever turns were given or found."""


def settle_speakers(corpus: Corpus, feature_sets: Sequence[FeatureSet], pool: Pool, stall_seconds: float) -> Settlement:
    """What each feature set reads of each item. The feature sets are those of one plan, or some of them."""
    found: dict[int, Speakers | Missing] = {}
    wanted = {position for one in feature_sets for position in one.awaiting_speakers}
    if (first := next((one for one in feature_sets if one.diarizer), None)) and first.diarizer and wanted:
        found = find_in_corpus(corpus, first.diarizer, first.without_turns, wanted, pool, stall_seconds)
    for position in {position for one in feature_sets for position in one.sources} - wanted:
        if (audio := corpus.items[position].sources.get("speech")) and has_turns(audio):
            turns = {"participant": audio.spans or (), **({"others": audio.others} if audio.others else {})}
            found[position] = Speakers(turns, "participant", "its turns are given", audio.options.get("channel"), True)
    settlement = Settlement(speakers={at: one for at, one in found.items() if isinstance(one, Speakers)})
    for feature_set in feature_sets:
        for position, source in feature_set.sources.items():
            audio = corpus.items[position].sources.get("speech")
            try:
                narrowed = _narrowed(feature_set, source, audio, found.get(position)) if audio else source
            except OSError as error:
                narrowed = failure(error, source.place)
            if narrowed is not source:
                settlement.sources[feature_set.name, position] = narrowed
    return settlement


def find_in_corpus(
    corpus: Corpus,
    diarizer: Diarizer,
    recordings: Mapping[int, Source],
    wanted: Collection[int],
    pool: Pool,
    stall_seconds: float,
) -> dict[int, Speakers | Missing]:
    """The speakers of the wanted items. The other recordings only show which voices recur."""
    found: dict[int, Speakers | Missing] = {}
    found |= {at: corrected for at in wanted if (corrected := _corrected(diarizer, recordings[at]))}
    open_ones = {at: source for at, source in recordings.items() if at in wanted and at not in found}
    clusters = _clusters(corpus, diarizer, open_ones, pool, stall_seconds)
    if any(isinstance(one, Clusters) and len(one) > 1 for one in clusters.values()):
        rest = {at: source for at, source in recordings.items() if at not in open_ones}
        clusters |= _clusters(corpus, diarizer, rest, pool, stall_seconds)
    heard = {at: (corpus.items[at].participant, one) for at, one in clusters.items() if isinstance(one, Clusters)}
    voices = dict(zip(heard, voices_in_corpus(list(heard.values())), strict=True))
    for at, source in open_ones.items():
        if isinstance(result := clusters[at], Missing):
            found[at] = result
        else:
            named = source.options.get("speaker"), source.options.get("channel")
            found[at] = choose_participant(voices[at], result.extent, *named)
    return found


def _corrected(diarizer: Diarizer, audio: Source) -> Speakers | None:
    path = None
    with suppress(OSError, UnusableError):  # finding its speakers reports a recording that cannot be read
        path = diarizer.corrected and diarizer.corrected.get(recording_code(audio))
    if not path:
        return None
    try:
        speakers = read_speakers(path, audio.options.get("speaker"))
        listed = [Turn(start, end, name, "") for name, spans in speakers.turns.items() for start, end in spans]
        if all(math.isfinite(turn.end) for turn in listed):
            check_turns_fit(listed, audio)
    except (OSError, UnusableError) as error:
        return Speakers({}, None, f"its corrected turns, {path}, cannot be used: {failure(error, str(path)).reason}")
    turns = {name: within(spans, audio.spans or ((0, OPEN_END),)) for name, spans in speakers.turns.items()}
    return replace(speakers, turns=turns)


def _clusters(
    corpus: Corpus, diarizer: Diarizer, recordings: Mapping[int, Source], pool: Pool, stall_seconds: float
) -> dict[int, Clusters | Missing]:
    found: dict[int, Clusters | Missing] = {}
    jobs: dict[int, Job] = {}
    caches: dict[str, DiskCache] = {}
    for position, source in recordings.items():
        try:
            content = content_digest(source)
        except (OSError, UnusableError) as error:
            found[position] = failure(error, source.place)
            continue
        cache = caches.setdefault(content, DiskCache.of(content))
        cache.claim(corpus.items[position].participant)
        if (cached := diarizer.cached(source, cache)) is None:
            jobs[position] = source, cache, content
        else:
            found[position] = cached
    if jobs:
        _fetch_model()
        positions = list(jobs)
        finished = pool.map_surviving(
            partial(find_clusters, diarizer, stall_seconds),
            list(jobs.values()),
            in_doubt=lambda result: isinstance(result, Unexplained),
        )
        for at, result in progress(finished, len(jobs), "Finding speakers"):
            found[positions[at]] = crashed(stall_seconds) if isinstance(result, Crash) else result
    return found


def _fetch_model() -> None:
    try:
        fetch(SPEAKER_MODEL)
    except UserError as error:
        raise UserError(
            f"{error} This model finds the speakers: if nobody but the participant is heard in any recording, "
            "--set diarizer=none does without it."
        ) from None


def _narrowed(
    feature_set: FeatureSet, source: Source, audio: Source, speakers: Speakers | Missing | None
) -> Source | Missing:
    if feature_set.modality == "face":
        if not isinstance(speakers, Speakers) or not speakers.own or "follow" in source.options:
            return source
        shared = _shares_clock(feature_set.decoder, source, audio)
        return with_speaking_times(source, speakers) if shared else source
    if feature_set.modality not in ("speech", "text") or source.kind == "features":
        return source
    if speakers is None:
        if holds_speech(source) and feature_set.diarizer is None and (speaker := source.options.get("speaker")):
            return Missing(
                f"its `speaker`, '{speaker}', cannot be applied: no turns are given, and `diarizer` is none. "
                "Give `turns`, or leave `speaker` empty if nobody else is heard"
            )
        return source
    if isinstance(speakers, Missing):  # the words and tables of a recording that is lost stay as they are
        return speakers if source.kind in AUDIO_KINDS or isinstance(speakers, TransientFailure) else source
    if holds_speech(source):
        if speakers.whole:
            return source
        return Missing(speakers.reason) if speakers.participant is None else _own_speech(source, speakers)
    if feature_set.diarizer is None or not names_no_speaker(source):
        return source
    if speakers.participant is None:
        return replace(source, options={**source.options, "unclear": speakers.reason})
    return with_speaking_times(source, speakers) if speakers.others else source


def _own_speech(source: Source, speakers: Speakers) -> Source:
    options = {**source.options, "speaks": [list(turn) for turn in speakers.own]}
    if speakers.channel and source.kind in AUDIO_KINDS:
        options["channel"] = speakers.channel
    return replace(source, spans=within(own_spans(speakers), source.spans), others=speakers.others, options=options)


def _shares_clock(decoder: Decoder, face: Source, audio: Source) -> bool:
    """A row's files are on one clock, as its `start` and `end` assume, unless their lengths show otherwise."""
    if face.place == audio.place or face.kind == "openface":
        return True
    if face.kind != "video" or not (opens_quickly(face) and opens_quickly(audio)):
        return False
    try:
        shown, heard = decoder.probe(replace(face, spans=None)), seconds_of(audio)
    except UnusableError as error:  # the decoder gives the reason
        raise_if_machine_failed(error, face.place)
        return False
    return shown is not None and heard is not None and abs(shown - heard) <= _SAME_LENGTH_SECONDS
