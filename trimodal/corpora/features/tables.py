"""Turning the feature tables that a manifest names into each item's ready features. Each file is read once."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from trimodal import __version__
from trimodal.cache.disk import DiskCache
from trimodal.corpora.corpus import Item, Problem
from trimodal.corpora.features.columns import DEMOGRAPHIC, LABEL, QUESTIONNAIRE, copies_of, reasons_by_value
from trimodal.corpora.features.files import FeatureFile, read_feature_file
from trimodal.corpora.paths import Owner, People, path_parts, visit_among, visit_key, without, words_of
from trimodal.errors import UnusableError, UserError
from trimodal.files import file_state
from trimodal.media.sources import HASH_EVERY_TIME_BELOW, content_digest
from trimodal.media.spans import positions_within
from trimodal.records import Source, Spans, measured_mean
from trimodal.summary import listed
from trimodal.tables import TableError, normalise_name
from trimodal.terminal import counted, progress

TABLE = "table"
"""The kind of a source that names feature tables. Further tables of its modality are its companions."""
_STILL = re.compile(r".*\.(png|jpe?g|bmp|tiff?)", re.IGNORECASE)
_MOST_CROWDED = 0.1
_MOST_NAMES_SHOWN = 12
_READING_VERSION = 1
"""Part of the cache key of summarised frames. Raise it when a file would give other features than before."""

Whose = tuple[str, str | None, str, tuple[str, ...], bool]
"""The arguments of `TableIndex.rows`."""


@dataclass(frozen=True, eq=False)
class _Recording:
    """The rows of a table that are one recording's."""

    table: FeatureFile
    rows: np.ndarray

    @cached_property
    def has_frames(self) -> bool:
        return self.table.frames is not None and len(np.unique(self.table.frames[self.rows])) > 1

    @cached_property
    def _by_time(self) -> tuple[np.ndarray, np.ndarray]:
        if self.table.seconds is None:
            raise UnusableError("it has no times, so the span cannot be taken from it. Add `time`, in seconds")
        rows = self.rows[np.argsort(self.table.seconds[self.rows], kind="stable")]
        return rows, self.table.seconds[rows]

    def within(self, spans: Spans | None) -> np.ndarray:
        if spans is None:
            return self.rows
        rows, seconds = self._by_time
        if not len(rows := np.sort(rows[positions_within(seconds, spans)])):
            raise UnusableError("it has no frame within the participant's span or turns")
        return rows


@dataclass(frozen=True, eq=False)
class _Taken:
    """What one item takes from one table."""

    names: tuple[str, ...]
    values: np.ndarray
    """Segments x names."""
    set_aside: Mapping[str, str]
    is_one_frame: bool = False


class TableIndex:
    """Which rows of a table are whose."""

    def __init__(self, table: FeatureFile, people: People) -> None:
        self.table = table
        files = table.keys.get("file", [])
        self.owners: list[Owner] | None = None
        """For each row. None if the table does not say, as that of one recording need not."""
        if "participant" in table.keys:
            named = people.named(table.keys["participant"])
            self.owners = [named[cell] for cell in table.keys["participant"]]
        elif len(distinct := list(dict.fromkeys(files))) > 1 and not (table.frames is not None and _are_stills(files)):
            named = dict(zip(distinct, people.owners([path_parts(cell) for cell in distinct]), strict=True))
            self.owners = [named[cell] for cell in files]
        self._by_person: dict[str, list[int]] = defaultdict(list)
        self._by_stem: dict[str, list[int]] = defaultdict(list)
        for row, owner in enumerate(self.owners or ()):
            self._by_person[owner.participant].append(row)
        self._has_repeats = any(person and len(rows) > 1 for person, rows in self._by_person.items())
        if self.owners:
            stems = {cell: path_parts(cell)[-1] for cell in set(files)}
            for row, cell in enumerate(files):
                self._by_stem[stems[cell]].append(row)

    def has(self, person: str) -> bool:
        return person in self._by_person

    def visit(self, row: int) -> str:
        """As its column or its file's name gives it; "" if neither does."""
        assert self.owners is not None
        keys = self.table.keys
        return keys["session"][row] if "session" in keys else visit_among(self.owners[row].words)[0]

    def rows(self, person: str, session: str | None, task: str, stems: Sequence[str], alone: bool) -> list[int]:
        """`session` is None where the manifest names none, and `alone` says that the person has no other."""
        if self.owners is None:
            return list(range(len(self.table.values)))
        owners, keys = self.owners, self.table.keys
        rows = self._by_person.get(person, [])
        for stem in (*stems, session or ""):
            same = [row for row in self._by_stem.get(stem, ()) if owners[row].participant in (person, "")]
            is_one_file = len({keys["file"][row] for row in same}) == 1
            if is_one_file and (same[0] in rows or (len(same) == len(self._by_stem[stem]) and not stem.isdecimal())):
                return same
        if not rows:
            raise UnusableError(f"it has no row for participant '{person}'")
        if session is not None and any(map(self.visit, rows)):
            rows = [row for row in rows if visit_key(self.visit(row)) == visit_key(session)]
            if not rows:
                raise UnusableError(f"it has no row for session '{session}' of participant '{person}'")
        elif not alone and (self._has_repeats or "file" in keys):
            raise UnusableError(f"it does not say which session of '{person}' a row is of. Add a column `session`")
        if task and "task" in keys:
            if not (rows := [row for row in rows if words_of(keys["task"][row]) == words_of(task)]):
                raise UnusableError(f"it has no row for task '{task}' of participant '{person}'")
        elif task:
            rows = [row for row in rows if without(owners[row].words, words_of(task)) is not None] or rows
        return rows


def _are_stills(files: Sequence[str]) -> bool:
    return all(map(_STILL.fullmatch, files[:10]))


def with_table_features(items: Sequence[Item], named_sessions: bool) -> tuple[list[Item], list[Problem], list[str]]:
    """The items with ready features in place of their tables; what was left out; and which columns were set aside."""
    users: dict[Path, list[tuple[int, str, Source]]] = defaultdict(list)
    for at, item in enumerate(items):
        for slot, source in item.sources.items():
            if source.kind != TABLE:
                continue
            for part in (source, *source.companions):
                assert part.path is not None
                users[part.path].append((at, slot, part))
    if not users:
        return list(items), [], []
    taken, problems = _read_all(items, users, named_sessions)
    judged: dict[tuple[int, str], dict[str, _Taken]] = defaultdict(dict)
    notes = []
    for column, own in sorted(taken.items()):
        reasons, barred = _judge(items, own)
        shared: dict[tuple[str, ...], tuple[np.ndarray, tuple[str, ...]]] = {}
        for key, one in own.items():
            if one.names not in shared:
                kept = np.array([name not in barred for name in one.names])
                shared[one.names] = kept, tuple(compress(one.names, kept))
            kept, names = shared[one.names]
            judged[key][column] = _Taken(names, one.values[:, kept], reasons)
        notes += _notes(column, reasons, {name for _, names in shared.values() for name in names})
    ready = dict(_joined(items, judged))
    for at, slot in judged.keys() - ready.keys():
        reason = f"{items[at].place}: its row of the feature table holds no measurement"
        problems.append(items[at].problem(reason, slot.partition(".")[0], items[at].sources[slot].place))
    result = []
    for at, item in enumerate(items):
        sources = {slot: ready.get((at, slot)) if one.kind == TABLE else one for slot, one in item.sources.items()}
        result.append(replace(item, sources={slot: source for slot, source in sources.items() if source}))
    return result, problems, notes


def _read_all(
    items: Sequence[Item], users: Mapping[Path, Sequence[tuple[int, str, Source]]], named_sessions: bool
) -> tuple[dict[str, dict[tuple[int, str], _Taken]], list[Problem]]:
    """By the manifest's column, then by the item's position and slot."""
    people = People(item.participant for item in items)
    sessions = Counter(person for person, _ in {(item.participant, item.session) for item in items})
    taken: dict[str, dict[tuple[int, str], _Taken]] = defaultdict(dict)
    problems = []
    for path, own in progress(users.items(), len(users), "Reading feature tables"):
        table = _Table(path, people, {items[at].participant for at, *_ in own})
        for at, slot, part in own:
            item = items[at]
            stems = tuple(one.path.stem for one in item.sources.values() if one.path and one.kind != TABLE)
            session = item.session if named_sessions else None
            whose = item.participant, session, item.task, stems, sessions[item.participant] == 1
            try:
                taken[part.options["column"]][at, slot] = table.take(whose, item.sources[slot])
            except UnusableError as error:
                reason = f"{item.place}: feature table '{path.name}': {error}"
                problems.append(item.problem(reason, slot.partition(".")[0], str(path)))
    for own_column in taken.values():  # beside tables of several frames, one of a single frame needs their names
        if not all(one.is_one_frame for one in own_column.values()):
            for key, one in own_column.items():
                own_column[key] = _summarised(one.names, [one.values], one.set_aside) if one.is_one_frame else one
    return taken, problems


class _Table:
    """Reads its file once at most. The summaries of a long table of one person's frames are kept in the cache."""

    def __init__(self, path: Path, people: People, users: set[str]) -> None:
        self._path, self._people, self._is_shared = path, people, len(users) > 1
        self._found: dict[Whose | None, tuple[np.ndarray, list[_Recording]]] = {}
        self._cache: DiskCache | None = None
        if self._is_shared:
            if isinstance(self._index, TableIndex) and self._index.owners is None:
                raise UserError(f"{path.name}: no column says whose each row is. Name that column `participant`.")
            return
        with suppress(OSError):  # reading it will say why
            if path.stat().st_size >= HASH_EVERY_TIME_BELOW:
                self._state = file_state(path)
                self._cache = DiskCache.of(content_digest(Source(TABLE, path)))
                self._cache.claim(*users)

    def take(self, whose: Whose, source: Source) -> _Taken:
        """Rows of summaries as they are. Frames give their mean and SD, for each recording."""
        key = ["frames", __version__, _READING_VERSION, source.spans, source.options.get("follow")]
        if self._cache and (entry := self._cache.get(key)):
            return _Taken(tuple(entry[0]["names"]), entry[1]["values"], entry[0]["set_aside"])
        if isinstance(index := self._index, TableError):
            raise UnusableError(str(index).removeprefix(self._path.name).lstrip(":, "))
        table, (rows, recordings) = index.table, self._recordings(index, whose)
        if not any(one.has_frames for one in recordings):
            return _Taken(table.names, table.values[rows], table.set_aside, table.frames is not None)
        frames = [table.values[_own_frames(table, one.within(source.spans), source)] for one in recordings]
        taken = _summarised(table.names, frames, table.set_aside)
        # Where the table says whose its rows are, they depend on the rest of the manifest.
        if self._cache and index.owners is None and file_state(self._path) == self._state:
            self._cache.put(key, {"names": taken.names, "set_aside": taken.set_aside}, {"values": taken.values})
        return taken

    @cached_property
    def _index(self) -> TableIndex | TableError:
        try:
            return TableIndex(read_feature_file(self._path, self._path.name), self._people)
        except TableError as error:
            if self._is_shared:
                raise
            return error

    def _recordings(self, index: TableIndex, whose: Whose) -> tuple[np.ndarray, list[_Recording]]:
        if (key := whose if index.owners else None) not in self._found:
            table, rows = index.table, index.rows(*whose)
            groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
            if index.owners and table.frames is not None:
                for row in rows:
                    groups[tuple(cells[row] for cells in table.keys.values())].append(row)
            self._found[key] = np.array(rows), [_Recording(table, np.array(one)) for one in groups.values() or [rows]]
        return self._found[key]


def _summarised(columns: Sequence[str], recordings: Sequence[np.ndarray], set_aside: Mapping[str, str]) -> _Taken:
    wanted = [name not in set_aside for name in columns]
    names = list(compress(columns, wanted))
    summaries = []
    for frames in (recording[:, wanted] for recording in recordings):
        if pitch := next((name for name in names if name.startswith("F0semitone")), None):  # zero means unvoiced
            frames[np.ix_(~(frames[:, names.index(pitch)] > 0), [name.endswith("nz") for name in names])] = np.nan
        mean = measured_mean(frames)
        summaries.append(np.r_[mean, np.sqrt(measured_mean(np.square(frames - mean)))])
    summarised = tuple(f"{name}_{statistic}" for statistic in ("mean", "sd") for name in names)
    return _Taken(summarised, np.array(summaries), set_aside)


def _own_frames(table: FeatureFile, rows: np.ndarray, source: Source) -> np.ndarray:
    """Those that were measured, and of the participant's face."""
    assert table.frames is not None
    if "success" in table.names:
        rows = rows[table.values[rows, table.names.index("success")] != 0]
    if "FaceRectX" not in table.names:
        return rows
    _, frame, faces = np.unique(table.frames[rows], return_inverse=True, return_counts=True)
    if (faces > 1).mean() <= _MOST_CROWDED:
        return rows[faces[frame] == 1]
    left, width = (table.values[rows, table.names.index(name)] for name in ("FaceRectX", "FaceRectWidth"))
    ranks = {"left": left, "right": -left, "largest": -width}
    if (follow := source.options.get("follow")) not in ranks:
        raise UnusableError("it has several faces a frame. Say which in the column `follow`: left, right or largest")
    order = np.lexsort((ranks[follow], frame))
    first = order[np.unique(frame[order], return_index=True)[1]]
    return rows[first[faces > 1]]  # a face that is alone may be either person's


def _judge(items: Sequence[Item], own: Mapping[tuple[int, str], _Taken]) -> tuple[dict[str, str], set[str]]:
    """Why each column is set aside, and those that no setting can bring back, since they are the target."""
    reasons: dict[str, str] = {}
    for set_aside in {id(one.set_aside): one.set_aside for one in own.values()}.values():
        reasons |= set_aside
    own = dict({(items[key[0]].participant, one.values.tobytes()): (key, one) for key, one in own.items()}.values())
    namings = dict.fromkeys(one.names for one in own.values())
    place = {name: at for at, name in enumerate(dict.fromkeys(name for names in namings for name in names))}
    columns = {names: [place[name] for name in names] for names in namings}
    values = np.full((len(own), len(place)), np.nan)
    for row, one in enumerate(own.values()):
        values[row, columns[one.names]] = one.values[0]
    described = sorted(items[0].columns, key=lambda name: name not in ("label", "score"))
    known = {name: [items[at].columns[name] for at, _ in own] for name in described}
    spelt = {normalise_name(name): name for name in described}
    copies = {name: spelt[normalise_name(name)] for name in place if normalise_name(name) in spelt}
    reasons = dict.fromkeys(copies, "a column of the manifest too") | reasons
    personal = [name for name in place if reasons.get(name) in (LABEL, QUESTIONNAIRE, DEMOGRAPHIC)]
    known |= {name: values[:, place[name]].tolist() for name in personal if name not in known}
    copies |= copies_of(values, list(place), known)
    reasons = {name: f"a copy of `{other}`" for name, other in copies.items()} | reasons
    reasons = dict.fromkeys(_unchanging(values, place), "the same in every frame of a recording") | reasons
    rest = [name for name in place if name not in reasons]
    reasons |= reasons_by_value(values[:, [place[name] for name in rest]], rest)
    frames = [name.removesuffix("_mean") for name in reasons if name.endswith("_mean")]
    reasons |= {f"{name}_sd": reasons[f"{name}_mean"] for name in frames if f"{name}_sd" in place}
    return reasons, {name for name, other in copies.items() if other in ("label", "score")}


def _unchanging(values: np.ndarray, place: Mapping[str, int]) -> list[str]:
    """The means that differ between recordings but never within one, so that they describe the person."""
    still, moving = [], False
    for name, at in place.items():
        if name.endswith("_mean") and (sd := place.get(f"{name.removesuffix('_mean')}_sd")) is not None:
            if (values[:, sd] > 1e-9 * abs(values[:, at])).any():
                moving = True
            elif len(np.unique(values[~np.isnan(values[:, at]), at])) > 1:
                still.append(name)
    return still if moving else []


def _notes(column: str, reasons: Mapping[str, str], names: set[str]) -> list[str]:
    by_reason = defaultdict(list)
    for name, reason in reasons.items():
        by_reason[reason].append(name)
    if not (count := len(names - reasons.keys())):
        raise UserError(f"{column}: no feature is left in its tables. {_listing(by_reason)}. Check the file.")
    opening = f"The tables under `{column}` give {counted(count, 'feature')}."
    return [f"{opening} Set aside: {_listing(by_reason)}." if reasons else opening]


def _listing(by_reason: Mapping[str, Sequence[str]]) -> str:
    return "; ".join(f"{listed(names, _MOST_NAMES_SHOWN)} ({reason})" for reason, names in by_reason.items())


def _joined(
    items: Sequence[Item], judged: Mapping[tuple[int, str], Mapping[str, _Taken]]
) -> Iterator[tuple[tuple[int, str], Source]]:
    """A modality's tables side by side. A name that two of them share gets its table's before it."""
    layouts = {(column, one.names) for own in judged.values() for column, one in own.items()}
    pairs = {(column, name) for column, names in layouts for name in names}
    uses = Counter((column.partition("_features")[0], name) for column, name in pairs)
    named: dict[object, tuple[np.ndarray, tuple[str, ...], tuple[str, ...]]] = {}
    for (at, slot), own in judged.items():
        if (layout := tuple((column, one.names) for column, one in own.items())) not in named:
            names, is_feature = [], []
            for column, one in own.items():
                modality, _, title = column.partition("_features")
                prefix = f"{title.lstrip('_') or column}."
                names += [prefix + name if uses[modality, name] > 1 else name for name in one.names]
                is_feature += [name not in one.set_aside for name in one.names]
            wanted = np.array(is_feature, dtype=bool)
            named[layout] = wanted, tuple(compress(names, wanted)), tuple(compress(names, ~wanted))
        wanted, features, others = named[layout]
        parts = [one.values for one in own.values()]
        values = np.hstack([measured_mean(part)[None] for part in parts]) if len(parts) > 1 else parts[0]
        values = values.astype(np.float32)
        if not np.isnan(values[:, wanted]).all():
            spare = Source("features", inline=values[:, ~wanted], names=others)
            path, inline = items[at].sources[slot].path, np.ascontiguousarray(values[:, wanted])
            yield (at, slot), Source("features", path, inline=inline, names=features, set_aside=spare)
