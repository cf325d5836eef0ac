"""Split files: our versioned JSON, TRI-DEP's JSON, and tables."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from trimodal.errors import UserError, suggest
from trimodal.files import write_atomically
from trimodal.resources import shipped
from trimodal.splits.split import Fold, Split
from trimodal.splits.tabular import side_named, split_from_table, split_table
from trimodal.tables import write_table

FORMAT = "trimodal-split"
VERSION = 1
_MOST_BYTES = 2**28


class _ListedFold(BaseModel):
    model_config = ConfigDict(extra="forbid")

    repeat: int
    fold: int
    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]


class _SplitFile(BaseModel):
    name: str
    source: str = ""
    checksum: str
    keyed_by: Literal["id", "checksum"]
    folds: list[_ListedFold] = []
    partitions: dict[str, tuple[str, ...]] = {}


def shipped_splits() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("splits").glob("*.json"))}


def read_split(name_or_path: str | Path) -> Split:
    """A shipped split, a JSON file, a table, or a folder that `publish_split` wrote."""
    known = shipped_splits()
    path = known.get(str(name_or_path), Path(name_or_path).expanduser())
    path = path / "split.json" if path.is_dir() else path
    if not path.is_file():
        raise UserError(f"Split '{path}' is neither a shipped split nor a file. {suggest(str(name_or_path), known)}")
    return _from_json(path) if path.suffix.lower() == ".json" else split_from_table(path)


def write_split(split: Split, path: str | Path) -> None:
    """Versioned JSON with a checksum, or a CSV: the same bytes on every platform. Only a split is overwritten."""
    path = Path(path)
    if path.suffix.lower() == ".csv":
        table = split_table(split)
        _refuse_other_file(path, ",".join(table.columns) + "\n")
        write_table(table, path)
    elif path.suffix.lower() == ".json":
        head = {"format": FORMAT, "version": VERSION, "name": split.name, "source": split.source}
        text = json.dumps({**head, "checksum": split.checksum, **split.assignments()}, indent=1, ensure_ascii=False)
        _refuse_other_file(path, text[: text.index(",")])
        write_atomically(path, text + "\n")
    else:
        raise UserError(f"{path}: a split is saved as JSON or CSV. Give a file name that ends in .json or .csv.")


def _refuse_other_file(path: Path, opening: str) -> None:
    if path.is_file() and path.stat().st_size:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            if file.read(len(opening)) != opening:
                raise UserError(f"{path}: exists, and is not a split that trimodal wrote. Choose another name.")


def _from_json(path: Path) -> Split:
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(f"{path}: larger than {_MOST_BYTES >> 20} MiB, so not a split. Check the path.")
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"{path}: cannot be read as JSON: {error}. Fetch or make the split again.") from None
    try:
        if isinstance(content, dict) and content.get("format") == FORMAT:
            return _from_ours(content, path)
        if isinstance(content, dict) and content and all(key.startswith("fold_") for key in content):
            return _from_tridep(content, path)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(
            f"{path}, at {'.'.join(map(str, first['loc']))}: {first['msg']}. People are lists of ids in quotes; "
            "correct the file, or fetch it again."
        ) from None
    raise UserError(
        f"{path}: not a split. Give a file from `trimodal split make`, TRI-DEP's JSON (fold_1, fold_2, ... each with "
        "train, val and test), or a CSV."
    )


def _from_ours(content: dict[str, Any], path: Path) -> Split:
    if content.get("version") != VERSION:
        raise UserError(
            f"{path}: its format is version {content.get('version')}, and this trimodal reads version {VERSION}. "
            "Upgrade trimodal."
        )
    file = _SplitFile.model_validate(content)
    folds = tuple(Fold(one.train, one.validation, one.test, one.repeat, one.fold) for one in file.folds)
    split = _built(path, file.name, folds, file.partitions, file.source, file.keyed_by)
    if split.checksum != file.checksum:
        raise UserError(
            f"{path}: the checksum does not match, so the file was changed after it was made. Fetch it again; "
            "to move people yourself, write the split as a CSV."
        )
    return split


def _from_tridep(content: dict[str, Any], path: Path) -> Split:
    folds = []
    for key, listed in TypeAdapter(dict[str, dict[str, list[str]]]).validate_python(content).items():
        number = key.removeprefix("fold_")
        if not number.isdecimal():
            raise UserError(f"{path}: '{key}' is not a numbered fold. Name the folds fold_1, fold_2 and so on.")
        sides: dict[str, list[str]] = {"train": [], "dev": [], "test": []}
        for role, people in listed.items():
            sides[side_named(role, f"{path}, {key}")] += people
        train, validation, test = (tuple(sorted(side)) for side in sides.values())
        folds.append(Fold(train, validation, test, 1, int(number)))
    return _built(path, path.stem, tuple(sorted(folds, key=lambda fold: fold.number)), {}, path.name)


def _built(path: Path, *fields: Any) -> Split:
    try:
        return Split(*fields)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
