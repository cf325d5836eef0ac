"""Exporting transcripts for correction."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from trimodal.cache.disk import DiskCache
from trimodal.cache.models import fetch
from trimodal.corpora.corpus import Corpus, Item, Problem
from trimodal.errors import UnusableError, UserError
from trimodal.extraction.worker import failure
from trimodal.files import write_atomically
from trimodal.media.base import Request
from trimodal.media.sources import content_digest
from trimodal.media.text.decoder import TextDecoder, as_text, recording_code, transcripts_in, untranscribed
from trimodal.media.text.turns import Turn
from trimodal.parallel import Crash, Pool
from trimodal.pipeline.plan import open_corpus
from trimodal.recipe.recipe import Recipe
from trimodal.records import Missing, Source
from trimodal.terminal import console, progress
from trimodal.worker import watching

Job = tuple[Source, Request]


@dataclass
class Export:
    written: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    """Files that were there already, and were left as they are."""
    problems: list[Problem] = field(default_factory=list)


def export_transcripts(
    corpus: Corpus | str | Path,
    out: str | Path,
    recipe: str | Path = "default",
    overrides: Mapping[str, Any] | None = None,
    *,
    workers: int | None = None,
    cluster: str | None = None,
    device: str = "auto",
) -> Export:
    """Write a file for each recording that has no text, to be corrected and named as `media.text.corrections`."""
    settings, folder = Recipe.load(recipe, overrides), Path(out).expanduser()
    decoder = settings.decoders["text"]
    if not isinstance(decoder, TextDecoder) or decoder.transcriber is None:
        raise UserError("transcriber: the recipe has none. Use `default`, or add --set transcriber=faster-whisper.")
    corpus = open_corpus(corpus, settings)
    export = Export(problems=[one for one in corpus.problems if one.excludes and one.modality == "speech"])
    waiting = _unexported(corpus, folder, export)
    if waiting:
        decoder.transcriber.check_installed()
        console.print(f"Transcribing {len(waiting)} recordings with {decoder.transcriber.model_ref().name}")
        fetch(decoder.transcriber.model_ref())
        transcribe = partial(_transcribe, decoder, settings.settings.extraction.stall_seconds)
        with Pool(workers, cluster, device) as pool:
            finished = pool.map_surviving(transcribe, [job for _, _, job in waiting])
            for position, result in progress(finished, len(waiting), "Transcribing"):
                code, item, (source, _) = waiting[position]
                if isinstance(result, list):
                    _write(folder, code, item, source, result, export)
                else:
                    reason = "transcribing it crashed or stalled" if isinstance(result, Crash) else result.reason
                    export.problems.append(Problem(item.participant, source.place, reason, "text", item.session))
    return export


def _unexported(corpus: Corpus, folder: Path, export: Export) -> list[tuple[str, Item, Job]]:
    spoken = [(item, source) for item in corpus.items if (source := untranscribed(item.sources))]
    if not spoken:
        raise UserError("There is nothing to transcribe: every item with audio or video already has its text.")
    present = transcripts_in(folder)
    waiting: dict[str, tuple[str, Item, Job]] = {}
    for item, source in spoken:
        try:
            code, cache = recording_code(source), DiskCache.of(content_digest(source))
        except (OSError, UnusableError) as error:
            export.problems.append(Problem(item.participant, source.place, failure(error).reason, "text", item.session))
            continue
        if code in present:
            export.kept.append(present[code])
        else:
            cache.claim(item.participant)
            request = Request(language=item.language or corpus.language, cache=cache)
            waiting.setdefault(code, (code, item, (source, request)))
    return list(waiting.values())


def _transcribe(decoder: TextDecoder, stall_seconds: float, job: Job) -> list[Turn] | Missing:
    with watching(stall_seconds):
        try:
            return decoder.transcribe(*job)
        except Exception as error:
            return failure(error)


def _write(folder: Path, code: str, item: Item, source: Source, turns: list[Turn], export: Export) -> None:
    recording = Path(source.member or source.place)
    person, stem = (re.sub(r"[^\w-]+", "_", name)[:60] for name in (item.participant, recording.stem))
    path = folder / person / f"{stem}.{code}.txt"
    if path.exists():  # another export wrote it meanwhile
        export.kept.append(path)
        return
    write_atomically(path, as_text(turns, code, recording.name))
    export.written.append(path)
