"""Splits as tables: `participant,fold`, `participant,partition` or `fold,role,participant`."""

import re
from pathlib import Path
from typing import Literal

import pandas as pd

from trimodal.errors import UserError, suggest
from trimodal.splits.split import PARTITIONS, Fold, Split
from trimodal.tables import is_blank, read_table

_KEY_COLUMN = "recording_checksum"
_PERSON_COLUMNS = ("participant", "participant_id", "subject", "subject_id", _KEY_COLUMN)
_SIDE_COLUMNS = ("role", "partition", "split", "subset", "set")
_SIDES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_NUMBERED = re.compile(r"(?:fold|repeat)?[ _]?(\d{1,9})(?:[.,]0+)?", re.IGNORECASE)
_MOST_PLACES = 50_000_000


def side_named(word: str, place: str) -> str:
    """`train`, `dev` or `test`, however it is spelt."""
    if word.casefold() not in _SIDES:
        raise UserError(f"{place}: '{word}' is not train, dev, val or test. {suggest(word.casefold(), _SIDES)}")
    return _SIDES[word.casefold()]


def split_table(split: Split) -> pd.DataFrame:
    """A row for each person on each side, as `read_split` reads it back from a CSV."""
    person = "participant" if split.keyed_by == "id" else _KEY_COLUMN
    if split.partitions:
        listed = [(one, name) for name in PARTITIONS for one in sorted(split.partitions.get(name, ()))]
        return pd.DataFrame(listed, columns=[person, "partition"])
    rows = [
        (fold.repeat, fold.number, role, one)
        for fold in split.folds
        for role, side in fold.sides.items()
        for one in sorted(side)
    ]
    return pd.DataFrame(rows, columns=["repeat", "fold", "role", person])


def split_from_table(path: Path) -> Split:
    """Any of the three tables, the two of folds with an optional `repeat`. A person's rows may recur if they agree."""
    table = read_table(path, str(path), (*_PERSON_COLUMNS, *_SIDE_COLUMNS, "fold", "repeat"))
    person, side = (next((name for name in names if name in table), "") for names in (_PERSON_COLUMNS, _SIDE_COLUMNS))
    if not person or not (side or "fold" in table):
        raise UserError(
            f"{path}: a split needs the columns participant,fold or participant,partition or fold,role,participant; "
            f"found: {', '.join(table.columns[:12])}. Correct the header."
        )
    if table.empty:
        raise UserError(f"{path}: the split lists nobody. Add a row for each participant.")
    for name in (name for name in (person, side, "fold", "repeat") if name in table):
        for row in table.index[table[name] == "" if name == person else table[name].map(is_blank)]:
            raise UserError(f"{path}, row {row}: {name} is empty. Fill it in, or remove the row.")
    if not side and table["fold"].str.casefold().isin(_SIDES).any():
        table, side = table.rename(columns={"fold": "partition"}), "partition"
    rows = pd.DataFrame({"person": table[person]})
    if side:
        words = table[side].drop_duplicates()
        rows["side"] = table[side].map({word: side_named(word, f"{path}, row {row}") for row, word in words.items()})
    for name in ("repeat", "fold"):
        rows[name] = _numbered(table[name], path) if name in table else 1
    rows = rows.drop_duplicates().sort_values("person", kind="stable")
    _refuse_two_sides(rows, path)
    keyed_by: Literal["id", "checksum"] = "checksum" if person == _KEY_COLUMN else "id"
    try:
        if "fold" not in table and "repeat" not in table:
            return Split(path.stem, (), _sides(rows), path.name, keyed_by)
        return Split(path.stem, _listed_folds(rows) if side else _implied_folds(rows), {}, path.name, keyed_by)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _numbered(column: pd.Series, path: Path) -> pd.Series:
    """Numbers as they are written. Names, such as those of sites, are numbered in alphabetical order."""
    cells = column.drop_duplicates()
    numbers = {cell: int(found[1]) for cell in cells if (found := _NUMBERED.fullmatch(cell))}
    if not numbers:
        names = sorted({cell.casefold() for cell in cells})
        return column.str.casefold().map({name: number for number, name in enumerate(names, 1)})
    for row, cell in cells[~cells.isin(numbers)].items():
        raise UserError(
            f"{path}, row {row}: {column.name} '{cell}' is not a whole number from 0 up, as the others are. "
            "Correct it. For people who are only trained on, use the columns fold,role,participant."
        )
    return column.map(numbers)


def _refuse_two_sides(rows: pd.DataFrame, path: Path) -> None:
    within, what = (["person", "repeat", "fold"], "side") if "side" in rows else (["person", "repeat"], "fold")
    twice = rows[rows.duplicated(within, keep=False)].sort_values(within, kind="stable")
    if len(twice):
        first, second = (f"fold {value}" if what == "fold" else value for value in twice[what].iloc[:2])
        raise UserError(
            f"{path}, rows {twice.index[0]} and {twice.index[1]}: overlap: participant '{twice['person'].iloc[0]}' is "
            f"in both {first} and {second}, and so would be on two sides. Remove or correct one of the rows."
        )


def _sides(rows: pd.DataFrame) -> dict[str, tuple[str, ...]]:
    return {name: side for name in PARTITIONS if (side := tuple(rows["person"][rows["side"] == name].tolist()))}


def _listed_folds(rows: pd.DataFrame) -> tuple[Fold, ...]:
    folds = []
    for (repeat, number), listed in rows.groupby(["repeat", "fold"]):
        train, validation, test = map(_sides(listed).get, PARTITIONS)
        folds.append(Fold(train or (), validation or (), test or (), int(repeat), int(number)))
    return tuple(folds)


def _implied_folds(rows: pd.DataFrame) -> tuple[Fold, ...]:
    """Each fold trains on the rest of its repeat."""
    if len(rows) * rows["fold"].nunique() > _MOST_PLACES:
        raise UserError(f"{rows['fold'].nunique()} folds are too many for {len(rows)} rows. Check the fold column.")
    folds = []
    for repeat, listed in rows.groupby("repeat"):
        people, numbers = listed["person"].to_numpy(object), listed["fold"].to_numpy()
        for number in sorted(set(numbers.tolist())):
            tested = numbers == number
            folds.append(Fold(tuple(people[~tested]), (), tuple(people[tested]), int(repeat), number))
    return tuple(folds)
