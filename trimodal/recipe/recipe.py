"""A recipe: which encoders, heads, fusion rules and conditions make up a study."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import Field

from trimodal.analyses.settings import AnalysisSettings
from trimodal.code_digest import is_built_in
from trimodal.components import C, Registry, Settings
from trimodal.encoders import ENCODERS
from trimodal.encoders.base import Encoder
from trimodal.errors import UserError, suggest
from trimodal.extraction.extract import ExtractionSettings
from trimodal.fusion import RULES
from trimodal.fusion.base import Rule
from trimodal.heads import HEADS
from trimodal.learning.decision import DecisionSettings
from trimodal.learning.learner import Learner
from trimodal.learning.target import TargetSettings
from trimodal.media.base import DECODERS, Decoder, Degradation
from trimodal.media.degradations import DEGRADATIONS
from trimodal.media.speakers.diarizer import Diarizer
from trimodal.names import SystemName
from trimodal.recipe.files import overridden, read_recipe
from trimodal.records import MODALITIES
from trimodal.stats.settings import EvidenceSettings

Tables = dict[str, dict[str, Any]]
RecipeLike: TypeAlias = "str | Path | Mapping[str, Any] | Recipe"


class SplitSettings(Settings):
    """Who is trained on and who is scored."""

    name: str | None = None
    """A shipped split or a file, as `--split` takes. Default: the corpus's released split, else one that is made."""
    folds: int = Field(5, ge=2)
    """Folds of a split that is made."""
    repeats: int = Field(5, ge=1)
    """Repeats of a split that is made."""
    inner_folds: int = Field(5, ge=2)
    """Folds of the training people, for learners that have no closed form."""
    validation: Literal["train", "hold_out"] = "train"
    """Whether released validation people join training, or serve for early stopping."""


class ConditionSettings(Settings):
    """What happens to the test people's modalities. Models stay as trained on the clean data."""

    missing: Literal["none", "each", "all"] = "each"
    """Mask each modality in turn, or every combination of them."""
    degraded: dict[str, list[float]] = {}
    """For each kind of degradation, the strengths (above 0, up to 1) at which it is done to the raw recordings."""


class RecipeSettings(Settings):
    """The top level of a recipe file. `extends = "NAME"` starts from another recipe.

    In the table of an encoder, a head or a fusion rule, `like = "NAME"` starts from another table of that group.
    """

    name: str = "recipe"
    """Default: the file's name."""
    description: str = ""
    """Printed with the plan."""
    corpus: dict[str, Any] = {}
    """Settings of the corpus's reader."""
    target: TargetSettings = TargetSettings()
    """What is predicted."""
    split: SplitSettings = SplitSettings()
    """Who is trained on and who is scored."""
    media: Tables = {}
    """How each modality is decoded."""
    diarizer: dict[str, Any] | None = None
    """Finds the speakers where no turns are given. Every recipe file has it, unless it says `none`."""
    transcriber: dict[str, Any] | None = None
    """Transcribes speech that has no text; `none` for no transcription."""
    encoders: Tables = {}
    """A table for each encoder. Its `kind` is the table's name unless it gives one."""
    extraction: ExtractionSettings = ExtractionSettings()
    """When an item counts as missing."""
    heads: Tables = {}
    """A table for each head. All but `head` give variants, `speech@hubert-NAME`, for the `encoders` that they list."""
    head: str = "ridge"
    """The head that every encoder gets."""
    modalities: dict[str, list[str]] = {}
    """Which encoders or variants combine into a modality's system: `speech = ["hubert-cnn"]`. Default: its encoders."""
    fusion: Tables = {}
    """A table for each fusion rule. Its `kind` is the table's name unless it gives one."""
    primary: str = "weighted"
    """The fusion rule whose result over all modalities is the headline."""
    decision: DecisionSettings = DecisionSettings()
    """How probabilities become classes."""
    conditions: ConditionSettings = ConditionSettings()
    """Missing and degraded modalities at test."""
    evidence: EvidenceSettings = EvidenceSettings()
    """Intervals and tests."""
    analyses: AnalysisSettings = AnalysisSettings()
    """Task ablation, attribution, published figures and the like."""


@dataclass(frozen=True)
class Recipe:
    """The settings of a study, with every component built and so checked. Make one with `Recipe.load`.

    Parameters
    ----------
    settings : RecipeSettings
        The recipe's tables.
    decoders : dict
        How each modality is read.
    encoders : dict
        The encoders, by name.
    heads : dict
        The heads, by name.
    rules : dict
        The fusion rules, by name.
    degradations : dict
        The degradations of test recordings, by name.
    diarizer : Diarizer, optional
        What finds the speakers.
    """

    settings: RecipeSettings
    decoders: Mapping[str, Decoder]
    encoders: Mapping[str, Encoder]
    heads: Mapping[str, Learner]
    rules: Mapping[str, Rule]
    degradations: Mapping[str, Degradation]
    diarizer: Diarizer | None = None

    @classmethod
    def load(cls, name: RecipeLike = "default", overrides: Mapping[str, Any] | None = None) -> "Recipe":
        """Load a recipe and check its settings.

        Parameters
        ----------
        name : str, Path, dict or Recipe
            The name of a shipped recipe, a recipe file, a dict with the tables of such a file, or a loaded recipe.
        overrides : dict, optional
            Changes to the recipe by dotted key, such as `{"split.repeats": 1}`.

        Returns
        -------
        Recipe
            The recipe.
        """
        if isinstance(name, Recipe):
            if not overrides:
                return name
            return cls.from_tables(overridden(name.settings.model_dump(exclude_unset=True), overrides))
        return cls.from_tables(read_recipe(name, overrides))

    @classmethod
    def from_tables(cls, tables: Mapping[str, Any]) -> "Recipe":
        """Build a recipe from tables that are already complete, such as those in `run.json`.

        Parameters
        ----------
        tables : dict
            The tables, with no `extends` and no dotted keys.

        Returns
        -------
        Recipe
            The recipe.
        """
        settings = RecipeSettings.parse(tables, "")
        groups = {group: getattr(settings, group) for group in ("encoders", "heads", "fusion")}
        settings = settings.model_copy(
            update={group: {name: _inherited(group, own, name) for name in own} for group, own in groups.items()}
        )
        media: Tables = {kind: {} for kind in DECODERS.kinds()} | settings.media
        if settings.transcriber is not None:  # it hears the audio as the speech encoders do
            media["text"] = {**media["text"], "transcriber": settings.transcriber, "speech": media["speech"]}
        encoders = _build(ENCODERS, {"ready": {}} | settings.encoders)
        if any(map(_needs_every_frame, encoders.values())):
            media["face"] = {**media["face"], "rate": None}
        heads = {name: {k: v for k, v in table.items() if k != "encoders"} for name, table in settings.heads.items()}
        degradations = {
            f"{kind}-{strength:g}": DEGRADATIONS.build(kind, {"strength": strength}, f"conditions.degraded.{kind}")
            for kind, strengths in settings.conditions.degraded.items()
            for strength in strengths
        }
        recipe = cls(
            settings,
            _build(DECODERS, media),
            encoders,
            _build(HEADS, {settings.head: {}} | heads),
            _build(RULES, settings.fusion),
            degradations,
            None if settings.diarizer is None else Diarizer.parse(settings.diarizer, "diarizer"),
        )
        recipe._check_names()
        return recipe

    def encoders_of(self, head: str) -> list[str]:
        """List the encoders that a head is fitted on.

        Parameters
        ----------
        head : str
            The head's name.

        Returns
        -------
        list of str
            The encoders' names.
        """
        listed = self.settings.heads.get(head, {}).get("encoders", list(self.encoders))
        return [listed] if isinstance(listed, str) else listed

    def kind_of(self, group: str, name: str) -> str:
        """Name the registry and kind of a head or a fusion rule.

        Parameters
        ----------
        group : str
            `heads` or `fusion`.
        name : str
            The name of its table.

        Returns
        -------
        str
            For example `heads.ridge`.
        """
        return f"{group}.{getattr(self.settings, group).get(name, {}).get('kind', name)}"

    def resolved(self) -> dict[str, Any]:
        """Give every setting, defaults included.

        Returns
        -------
        dict
            Tables of JSON values that `from_tables` reads.
        """
        as_given = {"heads": self.settings.heads, "fusion": self.settings.fusion}  # they may hold objects
        tables = self.settings.model_copy(update={"heads": {}, "fusion": {}}).model_dump(mode="json") | as_given
        groups: dict[str, Mapping[str, Any]] = {"encoders": self.encoders, "heads": self.heads, "fusion": self.rules}
        # An installed plug-in's decoder that the recipe does not use must not be needed to read it back.
        used = {*MODALITIES, "ready", *self.settings.media, *(e.decoder or e.modality for e in self.encoders.values())}
        groups["media"] = {name: decoder for name, decoder in self.decoders.items() if name in used}
        for group, components in groups.items():
            tables[group] = {
                name: tables[group].get(name, {}) | one.model_dump(mode="json") for name, one in components.items()
            }
        tables["diarizer"] = self.diarizer and self.diarizer.model_dump(mode="json")
        tables["transcriber"] = tables["media"]["text"].pop("transcriber", None)
        tables["media"]["text"].pop("speech", None)
        return tables

    def _check_names(self) -> None:
        primary = self.settings.primary
        if self.rules and primary not in self.rules:
            raise UserError(f"primary: the recipe has no rule '{primary}'. {suggest(primary, self.rules)}")
        listed = {f"heads.{head}": self.encoders_of(head) for head in self.heads}
        for name, rule in self.rules.items():
            listed[f"fusion.{name}"] = [SystemName.parse(one).encoder or one for one in getattr(rule, "encoders", ())]
        for place, encoders in listed.items():
            if encoder := next((encoder for encoder in encoders if encoder not in self.encoders), None):
                raise UserError(f"{place}.encoders: the recipe has no '{encoder}'. {suggest(encoder, self.encoders)}")


def _inherited(group: str, tables: Tables, name: str, heirs: tuple[str, ...] = ()) -> dict[str, Any]:
    """A table with the settings of the one that it is `like`, apart from those that it gives itself."""
    own = dict(tables[name])
    if (parent := own.pop("like", None)) is None:
        return own
    if parent in (*heirs, name):
        raise UserError(f"{group}.{name}.like: the tables are like each other in a circle. Remove one `like`.")
    if str(parent) not in tables:
        raise UserError(f"{group}.{name}.like: the recipe has no [{group}.{parent}]. {suggest(str(parent), tables)}")
    return {"kind": parent} | _inherited(group, tables, str(parent), (*heirs, name)) | own


def _needs_every_frame(encoder: Encoder) -> bool:
    """Whether it may read pixels or single frames of a face video, for which interpolated ones will not do."""
    reads_faces = (encoder.decoder or encoder.modality) in ("face", None)
    return reads_faces and (bool(encoder.needs) or not is_built_in(type(encoder)))


def _build(registry: Registry[C], tables: Tables) -> dict[str, C]:
    for name in tables:
        if not re.fullmatch(r"\w+", name):
            raise UserError(f"{registry.sort}.{name}: name the table with letters, digits and underscores alone.")
    return {name: registry.build(name, table) for name, table in tables.items()}
