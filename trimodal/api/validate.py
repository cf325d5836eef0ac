"""External validation: a saved model, unchanged, on a second labelled corpus."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trimodal.api.report import publish
from trimodal.cache.disk import digest
from trimodal.corpora.acquisition import Acquisition
from trimodal.corpora.corpus import Corpus, Problem
from trimodal.corpora.identity import Copies, Workers, find_copies
from trimodal.corpora.instruments import instrument_of
from trimodal.corpora.labels import MOST_CLASSES, class_key, codes_read_as_unknown, resolve_target
from trimodal.corpora.missing_codes import as_numbers
from trimodal.cross_validation.folds import people_of, with_counted_as
from trimodal.cross_validation.tables import prediction_table
from trimodal.errors import UserError
from trimodal.extraction.extract import Extraction
from trimodal.learning.target import Target, TargetSettings
from trimodal.names import OBSERVED
from trimodal.parallel import Pool
from trimodal.pipeline.covariates import covariates_of
from trimodal.pipeline.describe import describe_data
from trimodal.pipeline.features import extract_for_model
from trimodal.pipeline.plan import open_corpus
from trimodal.pipeline.summarise import summarise
from trimodal.recipe.files import overridden
from trimodal.results.folder import claiming
from trimodal.results.people import people_met
from trimodal.results.result import Result
from trimodal.results.saved_model import SavedModel
from trimodal.run_info import Origin


def validate(
    run: str | Path,
    data: Corpus | str | Path,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    ids_differ: bool = False,
    workers: int | None = None,
    device: str = "auto",
) -> Result:
    """Score a run's saved model, unchanged, on another corpus.

    People with an id or a recording that the run's corpus also had are left out.

    Parameters
    ----------
    run : str or Path
        The folder of a finished run.
    data : Corpus, str or Path
        The other corpus, with labels.
    out : str or Path, optional
        A folder for the tables and the report.
    overrides : dict, optional
        As for `predict`. The `target` settings say how this corpus's label maps to the model's.
    ids_differ : bool
        Say that equal ids in the two corpora are different people, so that only shared recordings count.
    workers : int, optional
        The most worker processes. By default, as many as the cores and the memory allow.
    device : str
        Where networks run: `auto`, `cpu`, `cuda` or `mps`.

    Returns
    -------
    Result
        The predictions and scores on the other corpus.
    """
    model = SavedModel.load(run, overrides)
    corpus = open_corpus(data, model.recipe)
    asked = TargetSettings.parse(overridden({}, overrides).get("target", {}), "target")
    target = _mapped_target(corpus, asked, model.target)
    identity = {"model": digest([model.description, ids_differ]), "labels": digest(target.values.tolist())}
    with Pool(workers, device=device) as pool, claiming(out, identity):
        extraction = extract_for_model(model, corpus, pool)
        decoding = Workers(pool, model.recipe.settings.extraction.stall_seconds)
        copies = find_copies(corpus, decoding)
        met = people_met(Path(run).expanduser(), corpus, copies, ids_differ, decoding)
        identity = identity | {"features": extraction.key}
        return publish(_score(model, corpus, copies, extraction, target, met, identity), out)


def _mapped_target(corpus: Corpus, asked: TargetSettings, trained: Target) -> Target:
    if trained.kind == "score":
        asked = asked.model_copy(update={"kind": "score"})
    target = resolve_target(corpus, _as_categories_of(trained, asked) if trained.unordered else asked)
    if target.width != trained.width or target.unordered != trained.unordered:
        raise UserError(
            f"The model predicts {trained.describe()}, but these data have {target.describe()}. "
            "Say how they map, with --set target.cutoff=N or --set target.column=NAME."
        )
    if trained.kind == "score" and _holds_classes(target, trained):
        raise UserError(
            f"The model estimates {trained.describe()}, which cannot be scored against the classes in column "
            f"'{target.settings.column}'. Name a column on the model's scale with --set target.column=NAME, or "
            "validate a model of classes, such as one from a run with --set target.cutoff=N."
        )
    if trained.kind == "score" and len({_scale(target), _scale(trained)} - {None}) > 1:
        raise UserError(
            f"The model estimates {trained.describe()}, which cannot be scored against {target.describe()}. "
            "Validate a model of classes instead, or name a column on the same scale with --set target.column=NAME."
        )
    return target


def _as_categories_of(trained: Target, asked: TargetSettings) -> TargetSettings:
    """Categories are matched by name. Other names or codes must be listed, each in the place of the model's class."""
    own, listed = list(map(class_key, trained.classes)), list(map(class_key, asked.classes or ()))
    are_codes = bool(listed) and not np.isnan(as_numbers(pd.Series(listed))).any()
    if set(listed) <= set(own) and not are_codes:
        return asked.model_copy(update={"kind": "categories", "classes": list(trained.classes)})
    misplaced = any(name in own and name != meant for name, meant in zip(listed, own, strict=False))
    if len(listed) != len(own) or (misplaced and not are_codes):
        raise UserError(
            f"target.classes: the model's classes are {', '.join(trained.classes)}. List what these data call each of "
            "them, in that order."
        )
    return asked.model_copy(update={"kind": "categories"})


def _scale(target: Target) -> str | None:
    known = instrument_of(target.settings.instrument or target.settings.column)
    return known.name if known else target.settings.instrument


def _holds_classes(target: Target, trained: Target) -> bool:
    """Whether a column that was read as a score is 0 and 1, 1 and 2, or a `label` of a few whole numbers."""
    values = np.unique(target.values[target.labelled])
    is_label = target.settings.column == "label" != trained.settings.column
    is_few = len(values) <= MOST_CLASSES and values.max() <= MOST_CLASSES and not (values % 1).any()
    return bool(is_few and (is_label or (len(values) == 2 and values.max() <= 2)))


def _score(
    model: SavedModel,
    corpus: Corpus,
    copies: Copies,
    extraction: Extraction,
    target: Target,
    met: Mapping[str, str],
    identity: dict[str, str],
) -> Result:
    settings, sessions = model.recipe.settings.evidence, with_counted_as(corpus.sessions, copies.counted_as)
    new = ~sessions["participant"].isin(list(met)).to_numpy()
    if not (new & target.labelled).any():
        by_id = "the same id" in met.values()
        raise UserError(
            "Every labelled person of these data was also in the run's corpus, so nobody is left to validate on. "
            + (
                "If the two corpora only number their people alike, say so with --ids-differ."
                if by_id
                else "Give other people."
            )
        )
    rows = np.flatnonzero(new)
    predicted = model.predict({name: block.take(rows) for name, block in extraction.blocks.items()})
    series = {(name, OBSERVED): predictions for name, predictions in predicted.items()}
    in_both = [
        Problem(person, "", f"also in the model's own corpus: {met[person]}", "", session)
        for person, session in corpus.sessions[~new].itertuples(index=False)
    ]
    notes = [
        f"Label mapping: the model was trained on {model.target.describe()}; it is scored against {target.describe()}.",
        f"{len(met)} people who were also in the model's own corpus were left out.",
        *(note for note, _ in codes_read_as_unknown(corpus, target)),
    ]
    if (counted := len(np.unique(people_of(sessions[new])))) < (people := sessions["participant"][new].nunique()):
        notes.append(f"Some of the {people} people share a recording, so they count as {counted} in intervals.")
    if model.description["synthetic"]:
        notes.append("The model was trained on synthetic data.")
    origin: Origin = {
        "command": "validate",
        "primary": model.primary,
        "modalities": sorted({block.modality for block in extraction.blocks.values()}),
        "split": {"name": "external", "description": "an unchanged model on another corpus", "partition": "external"},
        "data": describe_data(corpus, extraction),
        "notes": [*notes, *corpus.notes],
        "recipe": model.recipe.resolved(),
        "seed": 0,
        "identity": identity,
    }
    return summarise(
        prediction_table(sessions[new].assign(repeat=1, fold=1), target.take(rows), series),
        origin,
        target,
        covariates_of(corpus, target, settings),
        settings,
        stages={"found": sessions, "new to the model": sessions[new], "labelled": sessions[new & target.labelled]},
        problems=[*extraction.problems, *in_both],
        acquisition=Acquisition.of(corpus, copies, target, new),
    )
