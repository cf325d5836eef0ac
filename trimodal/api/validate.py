"""External validation: a saved model, unchanged, on a second labelled corpus."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trimodal.api.predict import Application, apply_model, load_unchanged
from trimodal.cache.disk import digest
from trimodal.corpora.corpus import Corpus, Problem
from trimodal.corpora.labels import resolve_target
from trimodal.cross_validation.systems import OBSERVED
from trimodal.cross_validation.tables import NO_MODALITY, prediction_columns, shown_classes
from trimodal.errors import UserError
from trimodal.learning.target import Target, TargetSettings
from trimodal.parallel import Pool
from trimodal.pipeline.announce import announce_result
from trimodal.pipeline.covariates import covariates_of
from trimodal.pipeline.exclusions import as_exclusions
from trimodal.pipeline.plan import open_corpus
from trimodal.pipeline.provenance import describe_data, describe_target, stamp
from trimodal.recipe.files import overridden
from trimodal.results.folder import claiming, refuse_other_run
from trimodal.results.people import people_met
from trimodal.results.result import Result
from trimodal.stats.scoring import score_predictions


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
    """Score a run's saved model on another corpus. `target.*` overrides say how its label maps to the model's.

    People with an id or a recording that the run's corpus also had are left out; with `ids_differ`, the latter only.
    """
    model = load_unchanged(run, overrides)
    corpus = open_corpus(data, model.recipe)
    asked = TargetSettings.parse(overridden({}, overrides).get("target", {}), "target")
    target = _mapped_target(corpus, asked, model.target)
    identity = {"model": digest([model.description, ids_differ]), "labels": digest(target.values.tolist())}
    with Pool(workers, device=device) as pool, claiming(out, identity):
        applied = apply_model(model, corpus, pool)
        identity["features"] = applied.extraction.key
        result = _score(applied, target, people_met(Path(run), corpus, applied.extraction, ids_differ), identity)
        if out is not None:
            refuse_other_run(Path(out), identity)
            result = result.save(Path(out))
    announce_result(result)
    return result


def _mapped_target(corpus: Corpus, asked: TargetSettings, trained: Target) -> Target:
    if trained.kind == "score":
        asked = asked.model_copy(update={"kind": "score"})
    target = resolve_target(corpus, asked)
    if target.width != trained.width:
        raise UserError(
            f"The model predicts {trained.describe()}, but these data have {target.describe()}. "
            "Say how they map, with --set target.cutoff=N or --set target.column=NAME."
        )
    instruments = {one.settings.instrument for one in (target, trained)} - {None}
    if trained.kind == "score" and len(instruments) > 1:
        raise UserError(
            f"The model estimates {trained.describe()}, which cannot be scored against {target.describe()}. "
            "Validate a model of classes instead, or name a column on the same scale with --set target.column=NAME."
        )
    return target


def _score(applied: Application, target: Target, met: Mapping[str, str], identity: dict[str, str]) -> Result:
    model, corpus, sessions = applied.model, applied.corpus, applied.corpus.sessions
    new = ~sessions["participant"].isin(list(met)).to_numpy()
    if not (new & target.labelled).any():
        raise UserError(
            "Every labelled person of these data was also in the run's corpus, so nobody is left to validate on. "
            "If the two corpora only number their people alike, say so with --ids-differ."
        )
    labels, primary = shown_classes(target, target.values), model.description["primary"]
    predictions = pd.concat(
        sessions.assign(
            repeat=1, fold=1, system=name, condition=OBSERVED, label=labels, **prediction_columns(target, one)
        )[new]
        for name, one in applied.forecasts.items()
    ).reset_index(drop=True)
    predictions["reason"] = np.where(predictions["abstained"], NO_MODALITY, "")
    settings = model.recipe.settings.evidence
    tables, facts = score_predictions(
        predictions,
        target.kind,
        primary,
        settings,
        covariates=covariates_of(corpus, target, settings),
        classes=target.classes,
        target=target.describe(),
        flow=[("found", sessions), ("new to the model", sessions[new]), ("labelled", sessions[new & target.labelled])],
    )
    in_both = [
        Problem(person, "", f"also in the model's own corpus: {met[person]}", "", session)
        for person, session in sessions[~new].itertuples(index=False)
    ]
    tables = {
        "predictions": predictions,
        **tables,
        "exclusions": as_exclusions([*applied.problems, *in_both], sessions, labels),
    }
    notes = [
        f"Label mapping: the model was trained on {model.target.describe()}; it is scored against {target.describe()}.",
        f"{len(met)} people who were also in the model's own corpus were left out.",
        *["The model was trained on synthetic data."] * model.description["synthetic"],
        *corpus.notes,
    ]
    info = {
        "command": "validate",
        "primary": primary,
        "modalities": sorted({block.modality for block in applied.blocks.values()}),
        "target": describe_target(target),
        "split": {"name": "external", "description": "an unchanged model on another corpus", "partition": "external"},
        "data": describe_data(corpus, applied.extraction),
        "notes": notes,
        "recipe": model.recipe.resolved(),
        "seed": 0,
        **stamp(),
        "identity": identity,
    }
    return Result(info | facts, tables)
