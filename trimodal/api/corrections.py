"""Exporting speaker turns and transcripts for a person to correct. A file that is already there is never replaced."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from trimodal.cache.disk import DiskCache
from trimodal.cache.models import fetch
from trimodal.corpora.corpus import Corpus, Item, Problem
from trimodal.encoders.text.tfidf import Tfidf
from trimodal.errors import UnusableError, UserError
from trimodal.extraction.compute import Tally
from trimodal.extraction.plan import FeatureSet, recordings_without_turns
from trimodal.extraction.speakers import find_in_corpus, settle_speakers
from trimodal.extraction.worker import Unexplained, failure, verified_cache
from trimodal.files import write_atomically
from trimodal.media.amounts import amounts
from trimodal.media.base import Request
from trimodal.media.corrections import exported_in, recording_code
from trimodal.media.sources import content_digest
from trimodal.media.speakers import export as speaker_files
from trimodal.media.text.decoder import ENDING, TextDecoder, as_text, transcript_code, untranscribed
from trimodal.media.text.turns import Turn
from trimodal.parallel import Crash, Pool
from trimodal.pipeline.plan import open_corpus
from trimodal.recipe.recipe import Recipe, RecipeLike
from trimodal.records import Missing, Source
from trimodal.terminal import console, progress_of_jobs
from trimodal.worker import watching

Job = tuple[Source, str | None, DiskCache, str]
"""A recording, its language, its cache, and the hash of its content."""


@dataclass
class Export:
    written: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    """Files that were there already, and were left as they are."""
    problems: list[Problem] = field(default_factory=list)

    def report(self, item: Item, source: Source, reason: str, modality: str) -> None:
        self.problems.append(item.problem(reason, modality, source.place))

    def unwritten(
        self,
        corpus: Corpus,
        recordings: Mapping[int, Source],
        present: Mapping[str, Path],
        code_of: Callable[[Source], str],
        modality: str,
    ) -> dict[int, str]:
        """The code of each recording that has no file yet, by the position of the first item that has it."""
        waiting: dict[str, int] = {}
        for position, source in recordings.items():
            try:
                code = code_of(source)
            except (OSError, UnusableError) as error:
                self.report(corpus.items[position], source, failure(error, source.place).reason, modality)
                continue
            if code in present:
                self.kept.append(present[code])
            else:
                waiting.setdefault(code, position)
        return {position: code for code, position in waiting.items()}

    def write(
        self, folder: Path, item: Item, source: Source, code: str, ending: str, text_of: Callable[[str, str], str]
    ) -> None:
        """`text_of` takes the code and the recording's name."""
        recording = Path(source.member or source.place)
        person, stem = (re.sub(r"[^\w-]+", "_", name)[:60] for name in (item.participant, recording.stem))
        path = folder / person / f"{stem}.{code}{ending}"
        if path.exists():  # another export wrote it meanwhile
            self.kept.append(path)
            return
        write_atomically(path, text_of(code, recording.name))
        self.written.append(path)


def export_speakers(
    corpus: Corpus | str | Path,
    out: str | Path,
    recipe: RecipeLike = "handcrafted",
    overrides: Mapping[str, Any] | None = None,
    *,
    workers: int | None = None,
    cluster: str | None = None,
    device: str = "auto",
) -> Export:
    """Write the speaker turns of each recording that has none, for a person to correct.

    Name the corrected folder as `diarizer.corrections`. A recording in which the participant is unclear gets its file,
    and is also among the problems.

    Parameters
    ----------
    corpus : Corpus, str or Path
        A corpus, or the path of a manifest or of a corpus's folder.
    out : str or Path
        The folder for the files. A file that is already there is never replaced.
    recipe : str, Path, dict or Recipe
        The name of a shipped recipe, a recipe file, a dict with the tables of such a file, or a loaded recipe.
    overrides : dict, optional
        Changes to the recipe by dotted key, such as `{"split.repeats": 1}`.
    workers : int, optional
        The most worker processes. By default, as many as the cores and the memory allow.
    cluster : str, optional
        The address of a Dask scheduler whose workers do the work.
    device : str
        Where networks run: `auto`, `cpu`, `cuda` or `mps`.

    Returns
    -------
    Export
        The files that were `written`, those that existed and were `kept`, and the `problems`.
    """
    settings, folder = Recipe.load(recipe, overrides), Path(out).expanduser()
    if settings.diarizer is None:
        raise UserError("diarizer: the recipe has none. Use `handcrafted`, or add --set diarizer=resemblyzer.")
    corpus = open_corpus(corpus, settings)
    if not (recordings := recordings_without_turns(corpus, settings.decoders)):
        raise UserError("There are no speakers to find: these data have no audio in which it is unknown who speaks.")
    export = Export(problems=[one for one in corpus.problems if one.excludes and one.modality == "speech"])
    codes = export.unwritten(corpus, recordings, exported_in(folder, speaker_files.ENDING), recording_code, "speech")
    stall_seconds = settings.settings.extraction.stall_seconds
    with Pool(workers, cluster, device) as pool:
        found = find_in_corpus(corpus, settings.diarizer, recordings, codes, pool, stall_seconds)
    for at, code in codes.items():
        item, speakers = corpus.items[at], found[at]
        if not isinstance(speakers, Missing):
            export.write(
                folder, item, recordings[at], code, speaker_files.ENDING, partial(speaker_files.as_text, speakers)
            )
        if isinstance(speakers, Missing) or speakers.participant is None:
            export.report(item, recordings[at], speakers.reason, "speech")
    return export


def export_transcripts(
    corpus: Corpus | str | Path,
    out: str | Path,
    recipe: RecipeLike = "default",
    overrides: Mapping[str, Any] | None = None,
    *,
    workers: int | None = None,
    cluster: str | None = None,
    device: str = "auto",
) -> Export:
    """Write a transcript of each recording that has no text, for a person to correct.

    Name the corrected folder as `media.text.corrections`.

    Parameters
    ----------
    corpus : Corpus, str or Path
        A corpus, or the path of a manifest or of a corpus's folder.
    out : str or Path
        The folder for the files. A file that is already there is never replaced.
    recipe : str, Path, dict or Recipe
        The name of a shipped recipe, a recipe file, a dict with the tables of such a file, or a loaded recipe.
    overrides : dict, optional
        Changes to the recipe by dotted key, such as `{"split.repeats": 1}`.
    workers : int, optional
        The most worker processes. By default, as many as the cores and the memory allow.
    cluster : str, optional
        The address of a Dask scheduler whose workers do the work.
    device : str
        Where networks run: `auto`, `cpu`, `cuda` or `mps`.

    Returns
    -------
    Export
        The files that were `written`, those that existed and were `kept`, and the `problems`.
    """
    settings, folder = Recipe.load(recipe, overrides), Path(out).expanduser()
    decoder = settings.decoders["text"]
    if not isinstance(decoder, TextDecoder) or decoder.transcriber is None:
        raise UserError("transcriber: the recipe has none. Use `default`, or add --set transcriber=faster-whisper.")
    corpus = open_corpus(corpus, settings)
    export = Export(problems=[one for one in corpus.problems if one.excludes and one.modality == "speech"])
    spoken = {at: source for at, item in enumerate(corpus.items) if (source := untranscribed(item.sources))}
    if not spoken:
        raise UserError("There is nothing to transcribe: every item with audio or video already has its text.")
    if not (codes := export.unwritten(corpus, spoken, exported_in(folder, ENDING), transcript_code, "text")):
        return export
    decoder.transcriber.check_installed()
    stall_seconds = settings.settings.extraction.stall_seconds
    recordings = recordings_without_turns(corpus, settings.decoders) if settings.diarizer else {}
    words = FeatureSet(
        "text", "text", Tfidf(), decoder, {at: spoken[at] for at in codes}, settings.diarizer, recordings
    )
    with Pool(workers, cluster, device) as pool:
        settled = settle_speakers(corpus, [words], pool, stall_seconds).sources
        jobs: dict[int, Job] = {}
        for at in codes:
            item, own = corpus.items[at], settled.get((words.name, at), spoken[at])
            if isinstance(own, Missing):
                export.report(item, spoken[at], own.reason, "text")
                continue
            cache = DiskCache.of(content := content_digest(own))
            cache.claim(item.participant)
            jobs[at] = own, item.language or corpus.language, cache, content
        console.print(f"Transcribing {len(jobs)} recordings with {decoder.transcriber.model_ref().name}")
        fetch(decoder.transcriber.model_ref())
        tally = Tally("transcriber", "or name another", len(jobs) + len(export.kept), working=len(export.kept))
        positions = list(jobs)
        work = amounts([(decoder, job[0]) for job in jobs.values()], pool, stall_seconds)
        networks = pool.for_networks()
        finished = networks.map_surviving(partial(_transcribe, decoder, stall_seconds), list(jobs.values()))
        for job, result in progress_of_jobs(finished, work, networks.at_once, "Transcribing"):
            at = positions[job]
            heard = Unexplained("transcribing it crashed or stalled") if isinstance(result, Crash) else result
            tally.add(spoken[at].place, heard)
            if isinstance(heard, Missing):
                export.report(corpus.items[at], spoken[at], heard.reason, "text")
            else:
                export.write(folder, corpus.items[at], spoken[at], codes[at], ENDING, partial(as_text, heard))
    tally.close()
    return export


def _transcribe(decoder: TextDecoder, stall_seconds: float, job: Job) -> list[Turn] | Missing:
    source, language, cache, content = job
    with watching(stall_seconds):
        request = Request(language=language, cache=verified_cache(cache, source, content))
        try:
            return decoder.transcribe(source, request)
        except Exception as error:
            return failure(error, source.place)
