"""The file in which a recording's turns are exported, corrected and read back."""

import math
import re
from collections import defaultdict
from pathlib import Path

from trimodal.errors import UnusableError, suggest
from trimodal.media.spans import united
from trimodal.media.speakers.participant import Speakers
from trimodal.media.text.turns import name_key
from trimodal.tables import read_text

ENDING = ".speakers.txt"
_MARK, _VERSION = "# trimodal speakers", 1
_SETTING = re.compile(r"(participant|channel)\s*:\s*(.*)", re.IGNORECASE)
_UNKNOWN, _END = "?", "end"


def as_text(speakers: Speakers, code: str, recording: str) -> str:
    turns = sorted((*span, name) for name, spans in speakers.turns.items() for span in spans)
    lines = [
        f"{_MARK} {_VERSION}",
        f"# Recording {code}: {' '.join(recording.split())}",
        f"# As found, {speakers.reason.partition('. ')[0]}.",
        "# A line holds a start and an end in seconds, then a voice. Change, add or delete lines.",
        "# Only the turns of the voice named after `participant:` are used. Keep this file's name and its first line.",
        f"participant: {speakers.participant or _UNKNOWN}",
    ]
    lines += [f"channel: {speakers.channel}"] if speakers.channel else []
    if speakers.whole:
        return "\n".join([*lines, f"0.00\t{_END}\t{speakers.participant}", ""])
    return "\n".join([*lines, *(f"{start:.2f}\t{end:.2f}\t{name}" for start, end, name in turns), ""])


def read_speakers(path: Path, speaker: str | None) -> Speakers:
    """The manifest's `speaker` overrides the file's own choice. A turn that lasts to the end has an infinite end."""
    with path.open("rb") as stream:
        first, *lines = read_text(stream, "").lstrip().splitlines() or [""]
    if not first.startswith(_MARK):
        raise UnusableError(f"its first line is not '{_MARK} {_VERSION}'. Put that line back")
    if (version := first.removeprefix(_MARK).strip()) != str(_VERSION):
        raise UnusableError(f"it is in speakers format {version[:20]!r}, which needs a newer trimodal")
    settings, listed = {}, defaultdict(list)
    for number, line in enumerate(map(str.strip, lines), 2):
        if setting := _SETTING.fullmatch(line):
            settings[setting[1].lower()] = setting[2]
        elif line and not line.startswith("#"):
            start, end, name = _turn(line, number)
            listed[name].append((start, end))
    turns = {name: united(spans) for name, spans in listed.items()}
    channel = settings.get("channel", "")
    if channel and not (channel.isdecimal() and int(channel)):
        raise UnusableError(f"its channel, '{channel}', is not a number from 1")
    own = name_key(settings.get("participant", "")) or _UNKNOWN
    chosen = name_key(speaker) if speaker and (name_key(speaker) in turns or own == _UNKNOWN) else own
    if chosen == _UNKNOWN:
        raise UnusableError("it does not say which voice is the participant's. Name one after `participant:`")
    if chosen not in turns:
        raise UnusableError(f"it has no turn by the participant's voice, '{chosen}'. {suggest(chosen, turns)}")
    whole = turns == {chosen: ((0, math.inf),)} and not channel
    own_channel = int(channel) if channel and own in (chosen, _UNKNOWN) else None
    return Speakers(turns, chosen, "the corrected turns name this voice", own_channel, whole)


def _turn(line: str, number: int) -> tuple[float, float, str]:
    try:
        first, last, name = line.split(maxsplit=2)
        start, end = (float(time.replace(",", ".")) for time in (first, "inf" if last == _END else last))
    except ValueError:
        raise UnusableError(f"line {number} must hold a start and an end in seconds, then a voice") from None
    if not 0 <= start < end:
        raise UnusableError(f"line {number}: the turn from {first} to {last} s is impossible")
    return start, end, name_key(name)
