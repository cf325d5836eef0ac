"""The sources that a row of a manifest gives its item: the files, and which part of them is the participant's."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from trimodal.corpora.corpus import Item, Problem
from trimodal.corpora.features.files import is_feature_table
from trimodal.corpora.features.tables import TABLE
from trimodal.corpora.recordings import Finder, source_of, within
from trimodal.errors import UnusableError, UserError, raise_if_machine_failed, suggest
from trimodal.media.speech.fit import Misfit, find_misfit, refuse_misfit
from trimodal.media.text import WRITTEN
from trimodal.media.text.formats.names import PARTICIPANT
from trimodal.media.text.turns import name_key, read_turns, speaker_spans, spoken_by
from trimodal.records import OPEN_END, Source, Spans
from trimodal.tables import is_blank

_NAMES_A_FILE = re.compile(
    r"[^\n]{1,200}\.(txt|md|csv|tsv|xlsx?|json|srt|vtt|sbv|ass|ssa|ttml|textgrid|eaf|cha|docx?|rtf|odt|pdf|xml|html?)"
    r"|\S*[/\\]\S*\.\w{1,10}",
    re.IGNORECASE,
)
_MAY_NAME_A_FILE = re.compile(r"\S{1,200}|[^\n]{1,200}\.\w{1,10}")
_VOICE = re.compile(r"voice ?\d+", re.IGNORECASE)
_CHANNELS = {"left": 1, "l": 1, "right": 2, "r": 2}
_PLACES = ("largest", "left", "right", "centre")


class _Conversation:
    """A file's turns, and what every row that takes a span of it needs to know."""

    def __init__(self, source: Source) -> None:
        self.turns = turns = read_turns(source)
        self.names = {turn.speaker for turn in turns}
        self.speakers = set(map(name_key, self.names)) - {""}
        self.with_words = {name_key(name) for name in {turn.speaker for turn in turns if turn.text} - {""}}
        self.has_words = any(turn.text for turn in turns)
        self.timed = bool(turns) and turns[0].timed
        self.spoken_by = cache(partial(spoken_by, turns))
        self.spans = cache(partial(speaker_spans, turns))
        self._misfits: dict[str, Misfit | None] = {}

    def check_fit(self, audio: Source) -> None:
        if audio.place not in self._misfits:
            self._misfits[audio.place] = find_misfit(self.turns, audio)
        refuse_misfit(self._misfits[audio.place], audio.spans)


class RowReader:
    """Gives items their sources, and collects what goes wrong on the way."""

    def __init__(self, root: Path, modalities: Sequence[str]) -> None:
        self.problems: list[Problem] = []
        self.notes: set[str] = set()
        self._finder = Finder(root)
        self._modalities = modalities
        self._is_table = cache(is_feature_table)
        self._conversations: dict[tuple[Any, ...], _Conversation] = {}

    def with_sources(self, item: Item, row: Mapping[str, str], times: Mapping[str, float]) -> Item:
        listed = {name: cell for name, cell in row.items() if not is_blank(cell)}
        span = _span(times, item.place)
        words = listed.get("transcript", "")
        columns = {modality: modality for modality in self._modalities if modality in listed}
        if "video" in listed:
            columns = {"face": "video", "speech": "video"} | columns
        if self._names_a_file(words):
            columns.setdefault("text", "transcript")
        sources = {}
        tables: dict[str, list[Source]] = {modality: [] for modality in self._modalities}
        further = [(modality, name) for name in listed if (modality := modality_of_tables(name, self._modalities))]
        for modality, column in [*columns.items(), *further]:
            if not (path := self._find(item, modality, column, listed[column])):
                continue
            if (modality, column) in further or (column == modality and self._is_table(modality, path)):
                tables[modality].append(Source(TABLE, path, spans=span, options={"column": column}))
            else:
                source = Source("video", path) if column == "video" else source_of(modality, path)
                sources[modality] = replace(source, spans=span) if span and source.kind != "features" else source
        if tables["text"] and "text" not in sources:
            columns.pop("text", None)
        if words and "text" not in columns:
            sources["text"] = Source("text", inline=words.replace("\xa0", " "), spans=span)
        elif words and columns["text"] == "text":
            self.notes.add("Where a row has both `text` and `transcript`, only the `text` file is read.")
        for modality, own in tables.items():
            if own:
                slot = f"{modality}.features" if modality in sources else modality
                sources[slot] = replace(own[0], companions=tuple(own[1:]))
        if "text" in sources and sources["text"].kind in WRITTEN:
            self._separate_by_text(item, sources, listed)
        elif "turns" not in listed:
            _ask_for_voice(item, sources, listed.get("speaker", ""))
        if "turns" in listed:
            self._separate_by_turns(item, sources, listed, span, has_text="text" in columns or bool(words))
        if "speech" in sources and "channel" in listed:
            sources["speech"] = _with_option(sources["speech"], "channel", _channel(listed["channel"], item.place))
        for slot in ("face", "face.features"):
            if slot in sources and "follow" in listed:
                sources[slot] = _with_option(sources[slot], "follow", _follow(listed["follow"], item.place))
        if (table := sources.pop("speech.features", None)) and "speech" in sources:  # its turns are the recording's
            sources["speech.features"] = replace(table, spans=sources["speech"].spans)
        return replace(item, sources=sources)

    def _conversation(self, source: Source, keep: bool) -> _Conversation:
        """`keep` it where other rows are likely to name the same file."""
        if not (keep and source.path):
            return _Conversation(source)
        if (key := (source.path, *source.options.items())) not in self._conversations:
            self._conversations[key] = _Conversation(source)
        return self._conversations[key]

    def _names_a_file(self, cell: str) -> bool:
        """A `transcript` cell holds the words themselves, or else a file's name."""
        if _NAMES_A_FILE.fullmatch(cell):
            return True
        return bool(_MAY_NAME_A_FILE.fullmatch(cell)) and self._finder.find(cell) is not None

    def _separate_by_text(self, item: Item, sources: dict[str, Source], listed: Mapping[str, str]) -> None:
        """Apply `speaker` to the row's text and, unless it has `turns`, the text's times to its speech."""
        speaker, text = listed.get("speaker", ""), sources["text"]
        named = _with_option(text, "speaker", speaker) if speaker else text
        try:
            said = self._conversation(named, keep=text.spans is not None)
        except (UnusableError, OSError) as error:  # the decoder reports the text
            raise_if_machine_failed(error, text.place)
            sources["text"] = named
            if speaker and "turns" not in listed and _has_audio(sources):
                del sources["speech"]
                self._report(item, "speech", text.place, f"the participant's turns cannot be read: {error}")
            return
        speakers, timed = said.speakers, said.timed
        # `speaker` may be meant for the `turns` file or for a voice in the audio, or may only repeat the id.
        meant_elsewhere = not timed and ("turns" in listed or speaker == item.participant)
        if not speakers and (not speaker or meant_elsewhere or (_VOICE.fullmatch(speaker) and _has_audio(sources))):
            if timed and not _has_audio(sources):
                self.notes.add("Some timed transcripts name no speaker, so their speakers are not separated.")
        else:
            sources["text"] = named
            speaker = speaker or (PARTICIPANT if PARTICIPANT in speakers and len(speakers) > 1 else "")
            sources |= _others_words(text, said, speaker)
            if speaker and timed and "turns" not in listed:
                self._keep_own_speech(item, sources, said, speaker, text.place or item.place, "transcript")
                return
        if "turns" not in listed and name_key(speaker) not in speakers:
            _ask_for_voice(item, sources, speaker)

    def _separate_by_turns(
        self, item: Item, sources: dict[str, Source], listed: Mapping[str, str], span: Spans | None, has_text: bool
    ) -> None:
        """The participant's part of a conversation. Without usable turns there is none: the rest is somebody else."""
        if has_text and not _has_audio(sources):
            return
        modality = "speech" if _has_audio(sources) else "text"
        speaker, described = listed.get("speaker", ""), f"turns file '{listed['turns']}'"
        if not (path := self._find(item, modality, "turns", listed["turns"])):
            sources.pop(modality, None)
            return
        audio = sources["speech"].path if _has_audio(sources) else None
        options = {"speaker": speaker, "recording": audio.stem if audio else None}
        try:
            said = self._conversation(Source("transcript", path, options=options), keep=True)
            if not (said.timed or any(said.names)):
                raise UnusableError("it gives neither times nor speakers")
            speaker = speaker or _only_speaker(said.names, item)
            said.spoken_by(speaker)
        except (UnusableError, OSError) as error:
            raise_if_machine_failed(error, str(path))
            sources.pop(modality, None)
            self._report(item, modality, path, f"{described}: {error}")
            return
        if said.timed and not self._keep_own_speech(item, sources, said, speaker, path, described):
            return
        if not has_text and said.has_words:
            sources["text"] = Source("transcript", path, spans=span, options={"speaker": speaker})
            sources |= _others_words(sources["text"], said, speaker)

    def _keep_own_speech(
        self,
        item: Item,
        sources: dict[str, Source],
        said: _Conversation,
        speaker: str,
        path: Path | str,
        described: str,
    ) -> bool:
        """Narrow the row's speech to the speaker's turns. Where they do not fit it, leave it out and return False."""
        if not _has_audio(sources):
            return True
        speech = sources.pop("speech")
        try:
            own, others = (within(speech.spans, spans) if speech.spans else spans for spans in said.spans(speaker))
            said.check_fit(speech)
            if not own:
                cause = "does not speak in it between `start` and `end`" if speech.spans else "has no turn with times"
                raise UnusableError(f"'{speaker}' {cause}")
        except UnusableError as error:
            self._report(item, "speech", path, f"{described}: {error}")
            return False
        sources["speech"] = replace(speech, spans=own, others=others)
        return True

    def _find(self, item: Item, modality: str, column: str, written: str) -> Path | None:
        if column == "eeg" and written.rstrip("/\\").lower().endswith(".mff"):  # EGI's recording is a folder
            written = written.rstrip("/\\") + "/signal1.bin"
        if (path := self._finder.find(written)) is None:
            if column == "text" and not re.search(r"\.\w{1,5}$", written):
                self._report(item, modality, item.place, "`text` names no file. Words in place go in `transcript`.")
            else:
                reason = f"{column} file '{written}' {self._finder.why_not(written)}"
                self._report(item, modality, self._finder.root / written.replace("\\", "/"), reason)
        return path

    def _report(self, item: Item, modality: str, path: Path | str, reason: str) -> None:
        self.problems.append(item.problem(f"{item.place}: {reason}", modality, str(path)))


def modality_of_tables(column: str, modalities: Sequence[str]) -> str | None:
    """The modality of a column such as `speech_features` or `face_features_smile`."""
    modality, found, title = column.partition("_features")
    return modality if found and modality in modalities and title[:1] in ("", "_") else None


def _has_audio(sources: Mapping[str, Source]) -> bool:
    return "speech" in sources and sources["speech"].kind != "features"


def _ask_for_voice(item: Item, sources: dict[str, Source], speaker: str) -> None:
    """A `speaker` that no file of the row knows is left to the diarizer, unless it only repeats the id."""
    if speaker and speaker != item.participant and _has_audio(sources):
        sources["speech"] = _with_option(sources["speech"], "speaker", speaker)


def _others_words(text: Source, said: _Conversation, speaker: str) -> dict[str, Source]:
    """What the other speakers say, for the interviewer shortcut."""
    if name_key(speaker) not in said.with_words or len(said.with_words) < 2:
        return {}
    return {"text.interviewer": replace(text, options={"speaker": speaker, "others": True})}


def _with_option(source: Source, name: str, value: Any) -> Source:
    return replace(source, options={**source.options, name: value})


def _channel(cell: str, place: str) -> int:
    written = cell.casefold().removesuffix(".0")
    number = int(written) if written.isdecimal() else _CHANNELS.get(written, 0)
    if number < 1:
        raise UserError(f"{place}: channel '{cell}' is not an audio channel. Write left, right, or a number from 1.")
    return number


def _follow(cell: str, place: str) -> str:
    written = cell.casefold().replace("center", "centre")
    if written not in _PLACES:
        raise UserError(f"{place}: follow '{cell}' is not a place in the picture. {suggest(written, _PLACES)}")
    return written


def _span(times: Mapping[str, float], place: str) -> Spans | None:
    given = {name: seconds for name, seconds in times.items() if not math.isnan(seconds)}
    start, end = given.get("start", 0.0), min(given.get("end", OPEN_END), OPEN_END)
    if not 0 <= start < end:
        raise UserError(f"{place}: the span from {start:g} to {end:g} s is impossible. Make 0 <= start < end.")
    return ((start, end),) if given else None


def _only_speaker(names: set[str], item: Item) -> str:
    if PARTICIPANT in map(name_key, names):
        return PARTICIPANT
    if len(names) > 1:
        raise UserError(
            f"{item.place}: `speaker` is empty, and the turns are by {', '.join(sorted(names))}. "
            "Say which is the participant."
        )
    return next(iter(names), "")
