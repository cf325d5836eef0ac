"""What a file's path says: whose it is, and of which visit. Where it could be two people's, it is nobody's."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import PurePosixPath
from typing import NamedTuple

from trimodal.errors import UserError, suggest

Words = tuple[str, ...]

_WORD = re.compile(r"\d+|[A-Z]+(?![^\W\d_A-Z])|[^\W\d_][^\W\d_A-Z]*")
_DATE_OR_TIME = re.compile(
    r"(?<!\d)((19|20)\d\d([-_.]?)(0[1-9]|1[0-2])\3[0-3]\d([T_ -]\d\d([-_.:]?)\d\d\6\d\d)?"
    r"|[0-3]?\d([-.])[0-3]?\d\7(19|20)\d\d)(?!\d)"
)
_RAVDESS = re.compile(r"0[1-3]-0[12]-0[1-8](-0[12]){3}-\d\d")
_ID_WORDS = {"sub", "subj", "subject", "participant", "id", "pid", "person", "actor", "speaker", "spk", "pp", "vp"}
_ID_PREFIXES = _ID_WORDS | {"p", "s", "pt", "patient"}
_VISIT_WORDS = {"ses", "sess", "session", "visit", "v", "wave", "timepoint", "tp", "t", "week", "wk", "month", "day"}
_NAMED_VISITS = {"baseline", "followup", "pre", "post"}
COUNTED = _VISIT_WORDS | {
    *("take", "run", "trial", "task", "part", "rep", "clip", "block", "item", "q", "question", "answer", "segment"),
    *("seg", "cam", "camera", "mic", "ch", "channel", "copy", "version", "batch", "site", "study", "test", "img"),
}
"""Words after which a number counts something other than people."""
GROUP_WORDS = {
    **dict.fromkeys(("control", "controls", "healthy", "hc", "nc", "normal"), "controls"),
    **dict.fromkeys(("patients", "patient", "mdd", "depressed", "depression", "cases"), "patients"),
}
_COMPANIONS = {"mother", "mom", "mum", "father", "dad", "parent", "child", "infant", "partner", "spouse", "wife"}
_COMPANIONS |= {"husband", "sibling", "sister", "brother", "twin", "friend", "caregiver", "carer", "informant"}
FIELDS = ("participant", "session", "task", "modality")
_GIVE_A_PATTERN = "Say where the id stands, as in --pattern '{participant}_{task}' or '{participant}/*'"
_MOST_FOLDERS_OF_TASKS = 3


@lru_cache(2**16)
def _written_words(text: str) -> tuple[re.Match[str], ...]:
    return tuple(_WORD.finditer(unicodedata.normalize("NFKC", text)))


def _plain(word: str) -> str:
    return str(int(word)) if word.isdecimal() else word.casefold()


def words_of(text: str) -> Words:
    """Runs of letters and of digits, in lower case and without leading zeros: `subP07` is sub, p, 7."""
    return tuple(_plain(word[0]) for word in _written_words(text))


def words_in(parts: Iterable[str]) -> Words:
    return tuple(word for part in parts for word in words_of(part))


def path_parts(written: str) -> tuple[str, ...]:
    """Its folders, and its name without the extension."""
    *folders, name = PurePosixPath(written.replace("\\", "/")).parts or ("",)
    return *folders, re.sub(r"\.[a-zA-Z]\w{1,7}$", "", name)


def without(words: Words, part: Words) -> Words | None:
    """The words with "" in place of `part`. None if it is not among them."""
    for at in range(len(words) - len(part) + 1):
        if part and words[at : at + len(part)] == part:
            return (*words[:at], "", *words[at + len(part) :])
    return None


def visit_key(visit: str) -> Words:
    """Equal for `2`, `ses-02`, `Visit 2` and REDCap's `visit_2_arm_1`."""
    words = words_of(re.sub(r"_arm_\d+$|\.0$", "", visit))
    words = words[1:] if len(words) > 1 and words[0] in _VISIT_WORDS else words
    return ("".join(words),) if all(map(str.isalpha, words)) else words


def visit_among(words: Words) -> tuple[str, Words]:
    """The visit that these words of a path name outright, or "", and the other words."""
    for at, word in enumerate(words):
        after = words[at + 1] if at + 1 < len(words) else ""
        if word in _VISIT_WORDS and after and (after.isdecimal() or word == "ses"):
            return after, _every_out(words, (word, after))
    for name, part in [*((word, (word,)) for word in sorted(_NAMED_VISITS)), ("followup", ("follow", "up"))]:
        if without(words, part) is not None:
            return name, _every_out(words, part)
    return "", words


def group_among(words: Words) -> str:
    """`patients` or `controls`, by the last of these words that names one; otherwise empty."""
    return next((GROUP_WORDS[word] for word in reversed(words) if word in GROUP_WORDS), "")


def _every_out(words: Words, part: Words) -> Words:
    return words if (rest := without(words, part)) is None else _every_out(rest, part)


@dataclass(frozen=True)
class Owner:
    """Whose a path is."""

    participant: str = ""
    """Empty if it is nobody's, and then `reason` says why."""
    reason: str = ""
    words: Words = ()
    """Those of the path, with "" in place of the id."""
    fields: Mapping[str, str] | None = None
    """What a pattern found."""


class _Mention(NamedTuple):
    """Something in a path that may be an id."""

    slot: tuple[bool, int, str]
    """Whether it is in the file's name, how many numbers precede it, and the word before it."""
    shown: str
    people: tuple[str, ...]
    marked: bool
    """Whether it is spelt as an id, like `P07`, and is not a bare number."""
    prefix: str
    positions: range


class People:
    """The ids of a study, to be recognised in other spellings."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = set(ids)
        self._by_number: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._by_letters: dict[str, list[str]] = defaultdict(list)
        """The ids that are not a number with at most one word before it, by their words joined."""
        for person in sorted(self.ids):
            words = words_of(person.removesuffix(".0"))
            words = words[1:] if len(words) > 2 and words[0] in _ID_WORDS else words
            if 0 < len(words) <= 2 and words[-1].isdecimal() and all(map(str.isalpha, words[:-1])):
                self._by_number[words[-1]].append(("".join(words[:-1]), person))
            elif words:
                self._by_letters[_joined(words)].append(person)
        self._prefixes = {prefix for same in self._by_number.values() for prefix, _ in same} - {""}
        self._numbers_repeat = any(len({prefix for prefix, _ in same}) > 1 for same in self._by_number.values())
        self._longest = max((len(words_of(same[0])) for same in self._by_letters.values()), default=0) + 1

    def named(self, cells: Iterable[str]) -> dict[str, Owner]:
        """The owner of each cell that is an id and nothing else. Two spellings never become one person."""
        found = {cell: self._named(cell) for cell in dict.fromkeys(cells)}
        spellings = defaultdict(list)
        for cell, owner in found.items():
            spellings[owner.participant].append(cell)
        for person, same in spellings.items():
            if person and len(same) > 1:
                reason = f"'{same[0]}' and '{same[1]}' could both be participant '{person}'. Spell the ids alike"
                found |= {cell: Owner(reason=reason) for cell in same if cell != person}
        return found

    def _named(self, cell: str) -> Owner:
        if (cell := unicodedata.normalize("NFC", cell)) in self.ids:
            return Owner(cell)
        words = words_of(cell.removesuffix(".0"))
        for mention in self.mentions([cell.removesuffix(".0")], dates=False):
            rest = {word for at, word in enumerate(words) if at not in mention.positions}
            if rest <= _ID_WORDS:
                return _owner(mention, ())
        return Owner(reason=f"no participant is called '{cell}'")

    def owners(self, paths: Sequence[Sequence[str]], pattern: str | None = None) -> list[Owner]:
        """For paths as their folders and their name without its extension, which are judged together."""
        if pattern:
            return self._by_pattern(paths, pattern)
        mentions = [self.mentions(parts) for parts in paths]
        reach: dict[object, set[str]] = defaultdict(set)
        values: dict[object, set[str]] = defaultdict(set)
        for one in chain.from_iterable(mentions):
            reach[one.slot].update(one.people)
            values[one.slot].add(one.shown)
        widest = max(map(len, reach.values()), default=0)
        owners, chosen = [], []
        namesakes = Counter(words_of(parts[-1]) for parts in set(map(tuple, paths)))
        for parts, own in zip(paths, mentions, strict=True):
            varying = [one for one in own if one.marked or len(values[one.slot]) > 1 or widest < 2]
            mention, reason = self._choose(varying, reach, widest)
            words = words_in(parts)
            is_numbered = mention is not None and not mention.marked and mention.slot[0]
            if is_numbered and namesakes[words_of(parts[-1])] > max(_MOST_FOLDERS_OF_TASKS, widest / 2):
                reason = f"so many folders have a file of this name that it may number an answer. {_GIVE_A_PATTERN}"
                mention = None
            if mention is None:
                owners.append(Owner(reason=reason))
            else:
                alike = [one for one in own if one.marked and one.people == mention.people]
                repeats = [mention, *(one for one in alike if one.prefix != "s")]  # `P1_S1` may be of session 1
                taken = {at for one in repeats for at in one.positions}
                owners.append(_owner(mention, tuple("" if at in taken else word for at, word in enumerate(words))))
            chosen.append(mention.prefix if mention else "")
        return _without_companions(_without_namesakes(owners, chosen))

    def _choose(
        self, mentions: Sequence[_Mention], reach: Mapping[object, set[str]], widest: int
    ) -> tuple[_Mention | None, str]:
        """The id is at the place in the paths that runs through far more of the people than any other place does."""
        marked = [one for one in mentions if one.marked and (one.people or reach[one.slot] or not widest)]
        outspoken = any(one.prefix in _ID_WORDS or 2 * len(reach[one.slot]) >= widest for one in marked)
        ranked = sorted(marked if outspoken else mentions, key=lambda one: (-len(reach[one.slot]), not one.marked))
        if not ranked:
            return None, "its path holds no participant's id"
        best, span = ranked[0], len(reach[ranked[0].slot])
        if not best.marked and (4 * span < widest or span == 1 < widest):
            return None, "its path holds no id where the other files have theirs"
        for rival in ranked[1:]:
            if rival.people == best.people:
                continue
            rival_span = len(reach[rival.slot])
            names_a_folder = best.slot[0] and not rival.slot[0] and rival_span > 1 and not best.marked
            if 2 * rival_span > span or names_a_folder or (not best.marked and 2 * span <= len(self.ids)):
                return None, f"either '{best.shown}' or '{rival.shown}' could be the participant. {_GIVE_A_PATTERN}"
        return best, ""

    def mentions(self, parts: Sequence[str], dates: bool = True) -> list[_Mention]:
        mentions, offset = [], 0
        for depth, part in enumerate(parts, start=1):
            part = unicodedata.normalize("NFKC", part)
            written, words, is_name = _written_words(part), words_of(part), depth == len(parts)
            skipped = [one.span() for one in _DATE_OR_TIME.finditer(part) if dates and one[0] not in self.ids]
            if is_ravdess := bool(_RAVDESS.fullmatch(part)):  # its last number is the actor
                skipped = [(0, len(part) - 2)]
            at = 0
            while at < len(words):
                numbers = sum(map(str.isdecimal, words[:at]))
                lengths = range(min(self._longest, len(words) - at), 0, -1)
                if length := next((n for n in lengths if _joined(words[at : at + n]) in self._by_letters), 0):
                    people = tuple(self._by_letters[_joined(words[at : at + length])])
                    shown = part[written[at].start() : written[at + length - 1].end()]
                    where = range(offset + at, offset + at + length)
                    mentions.append(_Mention((is_name, numbers, " "), shown, people, True, "", where))
                elif words[at].isdecimal() and not any(low <= written[at].start() < high for low, high in skipped):
                    before = words[at - 1] if at and not words[at - 1].isdecimal() else ""
                    if before not in COUNTED or before in self._prefixes:
                        glued = bool(before) and written[at - 1].end() == written[at].start()
                        is_prefix = before in _ID_PREFIXES or before in self._prefixes
                        prefix = "actor" if is_ravdess else before if glued or is_prefix else ""
                        first = at - bool(prefix and before)
                        shown = part[written[first].start() : written[at].end()]
                        group = prefix or self._prefix_in_folders(parts[: depth - 1])
                        people = self._with_number(words[at], group, written[at][0])
                        where = range(offset + first, offset + at + 1)
                        slot = (is_name, numbers, "*" if _is_code(prefix) and not is_prefix else before)
                        mentions.append(_Mention(slot, shown, people, is_prefix or is_ravdess, prefix, where))
                at += length or 1
            offset += len(words)
        return mentions

    def _prefix_in_folders(self, folders: Sequence[str]) -> str:
        """`HC/07.wav` is `HC07`'s."""
        groups = [name for name in map(str.casefold, folders) if name in self._prefixes or name in GROUP_WORDS]
        return groups[-1] if groups and groups[-1] in self._prefixes else ""

    def _with_number(self, number: str, prefix: str, digits: str) -> tuple[str, ...]:
        same = self._by_number.get(number, [])
        if prefix in self._prefixes:
            fitting = [person for own, person in same if own == prefix]
        elif prefix and prefix not in _ID_WORDS:  # `C07` is not `P07`
            fitting = [person for own, person in same if not own or (own in _ID_WORDS and prefix in _ID_PREFIXES)]
        elif self._numbers_repeat and len(same) == 1 and same[0][0]:  # each prefix counts from 1, so it must be there
            fitting = []
        else:
            fitting = [person for _, person in same]
        if len({own for own, person in same if person in fitting}) == 1 < len(fitting):  # such as `7` and `007`
            fitting = [person for person in fitting if re.sub(r"\D", "", person) == digits] or fitting
        return tuple(fitting)

    def _by_pattern(self, paths: Sequence[Sequence[str]], pattern: str) -> list[Owner]:
        found = fields_in(paths, pattern)
        named = self.named(one["participant"] for one in found if one)
        owners = []
        for parts, fields in zip(paths, found, strict=True):
            owner = named[fields["participant"]] if fields else Owner(reason="its path does not fit the pattern")
            words = words_in(parts)
            rest = without(words, words_of(fields["participant"])) if fields else None
            owners.append(Owner(owner.participant, owner.reason, words if rest is None else rest, fields))
        return _without_namesakes(owners, [""] * len(owners))


def ids_spelt_in(paths: Sequence[Sequence[str]], pattern: str | None) -> list[str]:
    """Without a list of participants, an id must be found by a pattern or be spelt as one, like `Actor_07`."""
    if pattern:
        return [fields["participant"] if fields else "" for fields in fields_in(paths, pattern)]
    nobody, ids = People(()), []
    for parts in paths:
        marked = [one for one in nobody.mentions(parts) if one.marked]
        ids.append(marked[0].shown if len({words_of(one.shown)[-1] for one in marked}) == 1 else "")
    return ids


def _joined(words: Words) -> str:
    """Equal however the letters were cut into words, while `1_23` stays apart from `12_3`."""
    return "".join(f" {word} " if word.isdecimal() else word for word in words)


def _is_code(prefix: str) -> bool:
    """Such as `hc` in `HC07`, which is part of the id. `reading` in `reading07` is not."""
    return 0 < len(prefix) <= 3 or prefix in GROUP_WORDS


def _owner(mention: _Mention, words: Words) -> Owner:
    if len(mention.people) == 1:
        return Owner(mention.people[0], words=words)
    if mention.people:
        first, second, *_ = mention.people
        return Owner(reason=f"'{mention.shown}' could be participant '{first}' or '{second}'. Write the whole id")
    return Owner(reason=f"no participant is called '{mention.shown}'")


def _without_namesakes(owners: list[Owner], prefixes: Sequence[str]) -> list[Owner]:
    """`HC07` and `MDD07`, or `controls/07` and `patients/07`, are two people, even if the sheet has only one 7."""
    marks: dict[tuple[str, bool], set[str]] = defaultdict(set)
    for owner, prefix in zip(owners, prefixes, strict=True):
        marks[owner.participant, True].update(filter(_is_code, {prefix} - _ID_WORDS))
        marks[owner.participant, False].update({group_among(owner.words)} - {""})
    doubts = {
        person: f"files marked {' and '.join(sorted(own))} would both be participant '{person}'. Write whole ids"
        for (person, _), own in marks.items()
        if person and len(own) > 1
    }
    return [Owner(reason=doubts[one.participant]) if one.participant in doubts else one for one in owners]


def _without_companions(owners: list[Owner]) -> list[Owner]:
    """Beside `105`, `105_mother` may hold somebody else. If all their files say `mother`, she is the participant."""
    named: dict[str, list[set[str]]] = defaultdict(list)
    for owner in owners:
        named[owner.participant].append(_COMPANIONS.intersection(owner.words))
    in_all = {person: set.intersection(*own) for person, own in named.items()}
    kept = []
    for owner in owners:
        if owner.participant and (others := _COMPANIONS.intersection(owner.words) - in_all[owner.participant]):
            reason = f"'{min(others)}' in its path may be another person. If not, give a --pattern that fits this file"
            owner = Owner(reason=reason)
        kept.append(owner)
    return kept


def fields_in(paths: Sequence[Sequence[str]], pattern: str) -> list[dict[str, str] | None]:
    """What a pattern such as `{participant}/{task}_*` finds at the end of each path, whose extension it ignores."""
    expression, seen = "", set()
    for piece in re.split(r"(\{[^{}]*\}|\*\*/|\*)", re.sub(r"\.(\w{1,8}|\*)$", "", pattern.replace("\\", "/"))):
        if piece.startswith("{") and piece.endswith("}"):
            name = {"visit": "session", "id": "participant"}.get(piece[1:-1], piece[1:-1])
            if name not in FIELDS:
                raise UserError(f"--pattern: there is no field {piece}. {suggest(name, FIELDS)}")
            expression += f"(?P={name})" if name in seen else f"(?P<{name}>[^/]+?)"
            seen.add(name)
        else:
            expression += {"*": "[^/]*?", "**/": "(?:.*/)?"}.get(piece, re.escape(piece))
    if "participant" not in seen:
        raise UserError("--pattern: it has no {participant}. Write for example '{participant}/{task}_*'.")
    fits = re.compile(f"(?:.*/)?{expression}", re.IGNORECASE).fullmatch
    return [match.groupdict() if (match := fits("/".join(parts))) else None for parts in paths]
