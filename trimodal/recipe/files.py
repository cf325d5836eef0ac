"""Reading a recipe's TOML, with what it extends and what `--set` changes."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from trimodal.errors import UserError, suggest
from trimodal.files import shipped

_COMPONENT_GROUPS = ("encoders", "heads", "fusion")
# Not a default of the settings, since a recipe that was stored before there was a diarizer must stay without one.
_UNLESS_TURNED_OFF: dict[str, Any] = {"diarizer": {}}


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("recipes").glob("*.toml"))}


def read_recipe(recipe: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The tables of a shipped recipe, a file, or a dict that holds what a file would. Overrides have dotted keys."""
    if not isinstance(recipe, Mapping):
        return overridden(_read(recipe, Path(), ()), overrides)
    tables = {"name": "recipe", **recipe}
    parent = tables.pop("extends", None)
    base = _read(parent, Path(), ()) if parent else _UNLESS_TURNED_OFF
    return overridden(overridden(base, tables), overrides)


def overridden(tables: dict[str, Any], overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    for key, value in (overrides or {}).items():
        for step in reversed(key.split(".")):
            value = {step: value}
        tables = _merged(tables, value, ())
    return tables


def parse_overrides(assignments: Iterable[str] | None) -> dict[str, Any]:
    """`KEY=VALUE` pairs. A value is TOML where it can be, and otherwise text."""
    overrides = {}
    for assignment in assignments or ():
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise UserError(f"--set {assignment}: write KEY=VALUE, for example --set evidence.permutations=0")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        overrides[key] = value
    return overrides


def _read(name: str | Path, folder: Path, below: tuple[Path, ...]) -> dict[str, Any]:
    known = shipped_recipes()
    path = known.get(str(name), folder / name)
    if not path.is_file():
        raise UserError(f"Recipe '{name}' is neither a shipped recipe nor a file. {suggest(str(name), known)}")
    if path.resolve() in below:
        raise UserError(f"{path}: the recipe extends itself. Remove `extends` from one of the files.")
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path}: not valid TOML in UTF-8: {error}. Correct that line.") from None
    parent = tables.pop("extends", None)
    base = _read(parent, path.parent, (*below, path.resolve())) if parent else _UNLESS_TURNED_OFF
    return _merged(base, {"name": path.stem, **tables}, ())


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any], place: tuple[str, ...]) -> dict[str, Any]:
    """Tables merge key by key. In place of a component's table, a word is its kind, and `none` removes it."""
    merged = dict(base)
    for key, value in changes.items():
        old, here = merged.get(key), (*place, key)
        is_component = here in (("transcriber",), ("diarizer",)) or (len(here) == 2 and here[0] in _COMPONENT_GROUPS)
        if len(here) == 2 and here[0] in ("heads", "fusion") and not isinstance(value, str | bool | Mapping | None):
            from trimodal.heads.given import table_of  # the command line has no objects, and must start quickly

            value = table_of(value, here[0]) or value
        is_table = is_component or isinstance(old, dict) or here == ("analyses",)
        if value is None or ((value == "none" or value is False) and is_table):
            if old is None and len(here) == 2 and is_component:
                raise UserError(f"{'.'.join(here)}: the recipe has no such table to remove. {suggest(key, base)}")
            merged.pop(key, None)
            continue
        if is_component and isinstance(value, str | bool):
            value = {"kind": value} if isinstance(value, str) else {}
        merged[key] = (
            _merged(old if isinstance(old, dict) else {}, value, here) if isinstance(value, Mapping) else value
        )
    return merged
