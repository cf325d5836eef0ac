"""Typed settings, and the registries that find components by name."""

import sys
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoints, entry_points
from types import NoneType, UnionType
from typing import Any, ClassVar, Generic, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from trimodal.code_digest import code_digest, is_built_in
from trimodal.errors import UserError, suggest


class Settings(BaseModel):
    """A table of a recipe. The docstring under each field is its reference documentation."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_nearest_setting(cls, table: Any) -> Any:
        if isinstance(table, Mapping) and (unknown := [key for key in table if key not in cls.model_fields]):
            raise ValueError(f"there is no setting '{unknown[0]}'. {suggest(unknown[0], cls.model_fields)}")
        return table

    @model_validator(mode="before")
    @classmethod
    def _read_numbers(cls, table: Any) -> Any:
        """TOML has no null, so `none` unsets an optional number. `true` would pass for 1."""
        if not isinstance(table, Mapping):
            return table
        unset: dict[str, None] = {}
        for name, field in cls.model_fields.items():
            given, annotation = table.get(name), field.annotation
            types = set(get_args(annotation)) if isinstance(annotation, UnionType) else {annotation}
            if types <= {int, float, NoneType}:
                if given is True:
                    raise ValueError(f"'{name}' is not a switch. Give a number.")
                if NoneType in types and isinstance(given, str) and given == "none":
                    unset[name] = None
        return {**table, **unset}

    @classmethod
    def parse(cls, table: Any, place: str) -> Self:
        """Validate a table; `place` is its dotted name in the recipe."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(str(part) for part in (place, *first["loc"]) if part != "")
            cause = first["msg"].removeprefix("Value error, ")
            given = "" if first["type"] in ("value_error", "missing") else f", but is {first['input']!r}."
            raise UserError(f"{where or 'recipe'}: {cause}{given}") from None


def one_or_several(given: object) -> object:
    """Validates a setting that is a list, where a single value may stand alone."""
    return [given] if isinstance(given, str | float | int) else given


class Component(Settings):
    """Settings with behaviour: an encoder, a head, a fusion rule and so on."""

    version: ClassVar[int] = 1
    """Raise it whenever the same settings come to give another result: it is part of every cache key."""

    def identity(self) -> dict[str, Any]:
        """All that determines this component's output, as JSON. For a plug-in, that includes its code."""
        code = {} if is_built_in(type(self)) else {"class code": code_digest(type(self))}
        return {"class": type(self).__name__, "version": self.version, **code, **self.model_dump(mode="json")}


C = TypeVar("C", bound=Component)


@cache
def _plugins(sort: str, _search_path: tuple[str, ...]) -> EntryPoints:
    """Reading every package's entry points takes longer than a small estimator's fit."""
    return entry_points(group=f"trimodal.{sort}")


class Registry(Generic[C]):
    """Components of one sort: built in, added by `register`, or from the entry-point group `trimodal.<sort>`."""

    def __init__(self, sort: str, built_in: Mapping[str, str]) -> None:
        self.sort = sort
        self._known: dict[str, str | type[C]] = dict(built_in)

    def register(self, kind: str, component: type[C]) -> None:
        self._known[kind] = component

    def kinds(self) -> list[str]:
        for plugin in _plugins(self.sort, tuple(sys.path)):
            self._known.setdefault(plugin.name, plugin.value)
        return sorted(self._known)

    def find(self, kind: str, place: str = "") -> type[C]:
        if kind not in self._known:
            _plugins.cache_clear()  # a notebook may have installed it since
        if kind not in self._known and kind not in self.kinds():
            raise UserError(
                f"{place or self.sort}: '{kind}' is not among the {self.sort}. {suggest(kind, self._known)} "
                "If it comes from a plug-in, install that."
            )
        found = self._known[kind]
        if not isinstance(found, str):
            return found
        module, name = found.split(":")
        try:
            return getattr(import_module(module), name)
        except (ImportError, AttributeError) as error:
            raise UserError(
                f"{place or self.sort}: '{kind}' cannot be loaded from {found}: {error}. "
                "Reinstall or remove the package that provides it."
            ) from error

    def build(self, name: str, table: Mapping[str, Any], place: str = "") -> C:
        """The component of a recipe table. Its `kind` is the table's name unless the table gives one."""
        place = place or f"{self.sort}.{name}"
        settings = dict(table)
        return self.find(settings.pop("kind", name), place).parse(settings, place)
