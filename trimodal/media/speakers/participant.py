"""Which voice is the participant's, and each source cut down to what is theirs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from trimodal.media.spans import united
from trimodal.media.speakers.voices import Voice, speaks_most
from trimodal.media.text.turns import name_key
from trimodal.records import Source, Spans

FOUND_NAME = re.compile(r"voice\d+", re.IGNORECASE)
HOW_TO_SETTLE = (
    "Run `trimodal speakers` to see who speaks when, and name the participant's voice in the file that it writes or "
    "in the manifest's `speaker` column, or give `turns`"
)
_LONGEST_MARGIN = 1.0


@dataclass(frozen=True)
class Speakers:
    """Who speaks when in one item's recording."""

    turns: Mapping[str, Spans]
    """By voice, on the recording's clock. A turn includes its pauses."""
    participant: str | None
    """Which of the voices is theirs; None if that is unclear."""
    reason: str
    """How that was settled, or why it could not be."""
    channel: int | None = None
    """The participant's audio channel, counted from 1, if the speakers have one each."""
    whole: bool = False
    """Whether the source is the participant's as it stands, so that nothing is cut from it."""
    speech: Spans | None = None
    """The participant's turns without their pauses, where those are known."""

    @property
    def own(self) -> Spans:
        return self.turns.get(self.participant or "", ())

    @property
    def others(self) -> Spans:
        return united(span for name, spans in self.turns.items() if name != self.participant for span in spans)


def choose_participant(
    found: Sequence[Voice], extent: np.ndarray, speaker: str | None, channel: int | None
) -> Speakers:
    """By the manifest's `speaker` or `channel`; else set aside the voices that recur, and take who speaks most."""
    voices = {f"voice{number}": voice for number, voice in enumerate(found, 1)}
    turns = _turns(voices, extent)
    if len(voices) < 2 and not (speaker and FOUND_NAME.fullmatch(speaker) and name_key(speaker) != "voice1"):
        return Speakers(turns, "voice1", "it holds one voice", whole=True, speech=found[0].speech if found else ())
    heard = ", ".join(f"{name} for {voice.seconds:.0f} s" for name, voice in voices.items())
    if speaker:
        if (chosen := voices.get(name_key(speaker))) is None:
            reason = f"its `speaker`, '{speaker}', cannot be applied: no turns are given, and the voices in it are"
            return Speakers(turns, None, f"{reason} {heard}. {HOW_TO_SETTLE}")
        reason = "the manifest names this voice"
    else:
        on_channel = [voice for voice in found if channel and voice.channel == channel] or found
        candidates = [voice for voice in on_channel if not voice.recurs] or on_channel
        if (chosen := speaks_most(candidates)) is None:
            by_channel = ", or `channel`" if any(voice.channel for voice in found) and not channel else ""
            reason = f"it is unclear which voice is the participant's: it holds {heard}. {HOW_TO_SETTLE}{by_channel}"
            return Speakers(turns, None, reason)
        if len(candidates) > 1:
            reason = "this voice speaks most" + (" of those that can be theirs" if candidates != found else "")
        elif len(on_channel) == 1:
            reason = "this voice is on the named channel"
        else:
            reason = "every other voice is heard with many participants"
    name = next(name for name, voice in voices.items() if voice is chosen)
    return Speakers(turns, name, reason, chosen.channel, speech=chosen.speech)


def _turns(voices: Mapping[str, Voice], extent: np.ndarray) -> dict[str, Spans]:
    """The first and the last take in some of the silence at the audio's ends, where a faint word may lie."""
    turns: dict[str, Spans] = dict.fromkeys(voices, ())
    stretches = sorted((*span, name) for name, voice in voices.items() for span in voice.speech)
    if stretches:
        first, last = stretches[0], stretches[-1]
        start, end = np.clip([first[0] - _LONGEST_MARGIN, last[1] + _LONGEST_MARGIN], *extent).round(2).tolist()
        stretches = [(start, first[0], first[2]), *stretches, (last[1], end, last[2])]
    for name, run in groupby(stretches, key=lambda stretch: stretch[2]):
        turn = list(run)
        turns[name] += ((turn[0][0], turn[-1][1]),)
    return turns


def own_spans(speakers: Speakers) -> Spans:
    """Their turns, with up to half of the silence between each and another's turn, where a faint word may lie."""
    own, others = np.reshape(speakers.own, (-1, 2)), np.reshape(speakers.others, (-1, 2))
    spans = []
    for start, end in speakers.own:
        before = others[others[:, 0] < start, 1].max(initial=-np.inf)
        after = others[others[:, 1] > end, 0].min(initial=np.inf)
        if own[own[:, 0] < start, 1].max(initial=-np.inf) < before < start:
            start -= min((start - before) / 2, _LONGEST_MARGIN)
        if end < after < own[own[:, 1] > end, 0].min(initial=np.inf):
            end += min((after - end) / 2, _LONGEST_MARGIN)
        spans.append((round(float(start), 3), round(float(end), 3)))
    return united(spans)


def with_speaking_times(source: Source, speakers: Speakers) -> Source:
    """A face or a transcript, told when the participant speaks and when others do."""
    speaks = [list(span) for span in speakers.speech or speakers.own]
    return replace(source, others=speakers.others, options={**source.options, "speaks": speaks})
