"""Applying a saved model, unchanged, to new recordings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trimodal.corpora.corpus import Corpus, Problem
from trimodal.cross_validation.calibrated import Predictions
from trimodal.cross_validation.tables import NO_MODALITY, prediction_columns
from trimodal.errors import UserError
from trimodal.extraction.extract import Extraction, extract_blocks
from trimodal.extraction.plan import plan_feature_sets
from trimodal.learning.blocks import Block
from trimodal.parallel import Pool
from trimodal.pipeline.announce import announce_channels
from trimodal.pipeline.plan import open_corpus
from trimodal.results.intervals import interval
from trimodal.results.saved_model import SavedModel, encoding, measured_share
from trimodal.tables import write_table
from trimodal.terminal import console

_MAY_CHANGE = ("corpus.", "target.", "extraction.", "evidence.", "transcriber", "media.")


@dataclass(frozen=True, eq=False)
class Application:
    """A saved model on a corpus."""

    model: SavedModel
    corpus: Corpus
    extraction: Extraction
    blocks: Mapping[str, Block]
    forecasts: Mapping[str, Predictions]
    problems: list[Problem]


def predict(
    run: str | Path,
    data: Corpus | str | Path,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    workers: int | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """A research estimate for each session of unlabelled data, from a run's saved model. `out` names a CSV file."""
    if out is not None:
        _refuse_other_file(Path(out))
    model = load_unchanged(run, overrides)
    with Pool(workers, device=device) as pool:
        table = _estimates(apply_model(model, open_corpus(data, model.recipe), pool))
    console.print(f"\n{table['note'].iloc[0]}")
    console.print(f"{(~table['abstained']).sum()} of {len(table)} sessions got an estimate.")
    if failed := (table["reason"] != "").sum():
        console.print(f"{failed} had a recording that could not be used, or none: see the column `reason`.")
    if out is not None:
        write_table(table, Path(out))
        console.print(f"Estimates: {out}")
    return table


def load_unchanged(run: str | Path, overrides: Mapping[str, Any] | None) -> SavedModel:
    """Overrides may say how to read the new data and where a pretrained model lies, but not change the model."""
    for key in overrides or ():
        if not (key.startswith(_MAY_CHANGE) or (key.startswith("encoders.") and key.endswith(".model"))):
            raise UserError(f"{key}: a saved model is applied as it was trained. To change this, make a new run.")
    return SavedModel.load(run, overrides)


def apply_model(model: SavedModel, corpus: Corpus, pool: Pool) -> Application:
    wanted, recipe = model.feature_sets, model.recipe
    feature_sets = [one for one in plan_feature_sets(corpus, recipe.encoders, recipe.decoders) if one.name in wanted]
    if not feature_sets:
        raise UserError(
            f"The model reads {', '.join(wanted)}, and these data ({', '.join(corpus.modalities) or 'no recordings'}) "
            "have nothing that those encoders take. Give it recordings of the kind that it was trained on."
        )
    announce_channels(feature_sets)
    for feature_set in feature_sets:
        if (now := encoding(feature_set)) != (then := wanted[feature_set.name]["encoding"]):
            raise UserError(
                f"{feature_set.name}: the model was trained on features from {then}, but here it would be {now}. "
                f"Point at the same weights with --set encoders.{feature_set.name.partition('@')[2]}.model=FOLDER."
            )
    extraction = extract_blocks(corpus, feature_sets, pool, recipe.settings.extraction)
    problems = [problem for problem in (*corpus.problems, *extraction.problems) if problem.excludes]
    blocks = {}
    for name, saved in wanted.items():
        found = extraction.blocks.get(name)
        blocks[name], unfit = _as_trained(name, found, saved, corpus, model.description["language"])
        for row, reason in unfit.items():
            person, session = corpus.sessions.iloc[row]
            problems.append(Problem(person, "", reason, blocks[name].modality, session))
    return Application(model, corpus, extraction, blocks, model.predicted(blocks), problems)


def _as_trained(
    name: str, found: Block | None, saved: Mapping[str, Any], corpus: Corpus, language: str | None
) -> tuple[Block, dict[int, str]]:
    """The block with the model's dims, and why any of its rows is not what the model was trained on."""
    sessions = len(corpus.sessions)
    if found is None or not found.present.any():
        empty = Block.from_parts(name, [()] * sessions, saved["scaling"], saved["names"] and tuple(saved["names"]))
        return replace(empty, values=np.full((sessions, saved["width"]), np.nan, dtype=np.float32)), {}
    block = found.aligned(saved["names"] and tuple(saved["names"]))
    if block.values.shape[1] != saved["width"]:
        raise UserError(f"{name}: the data have {block.values.shape[1]} dims, but the model takes {saved['width']}.")
    too_little = block.present & (measured_share(block) < saved["measured"] / 2)
    unfit = dict.fromkeys(
        np.flatnonzero(too_little).tolist(), f"it lacks most of the features that {name} was trained on"
    )
    if block.modality == "text" and language and not name.endswith("@ready"):
        for row, item in zip(corpus.rows.tolist(), corpus.items, strict=True):
            if block.present[row] and item.language not in (None, language):
                unfit[row] = f"its language is '{item.language}', but the model learnt from '{language}'"
    return block.keeping(~np.isin(np.arange(sessions), list(unfit))), unfit


def _estimates(applied: Application) -> pd.DataFrame:
    model, target = applied.model, applied.model.target
    table = applied.corpus.sessions.assign(
        **prediction_columns(target, applied.forecasts[model.description["primary"]])
    )
    modalities = sorted({block.modality for block in applied.blocks.values()})
    qualities = pd.DataFrame({modality: _quality(applied, modality) for modality in modalities})
    qualities.loc[table["abstained"]] = np.nan
    table["channels"] = ["+".join(qualities.columns[used]) for used in qualities.notna().to_numpy()]
    values = table["prediction" if target.kind == "score" else "probability"]
    limits = [
        interval(model.description["spreads"], target.kind, *row) for row in zip(table["channels"], values, strict=True)
    ]
    table[["low", "high"]] = np.clip(limits, *((target.kind == "score" and target.settings.range) or (-np.inf, np.inf)))
    reasons: dict[tuple[str, str], dict[str, None]] = {}
    for problem in applied.problems:
        if problem.modality in ("", *modalities):
            reasons.setdefault((problem.participant, problem.session), {})[f"{problem.modality}: {problem.reason}"] = (
                None
            )
    table["reason"] = [
        "; ".join([NO_MODALITY] * abstained + list(reasons.get((person, session), ())))
        for person, session, abstained in table[["participant", "session", "abstained"]].itertuples(index=False)
    ]
    trained_on = " It was trained on synthetic data." if model.description["synthetic"] else ""
    note = f"A research estimate of {model.description['target']['description']}; not a diagnosis.{trained_on}"
    return table.join(qualities.add_prefix("quality_")).assign(note=note)


def _quality(applied: Application, modality: str) -> np.ndarray:
    """NaN where the model had nothing of this modality to use."""
    if predicted := applied.forecasts.get(modality):
        return np.where(np.isnan(predicted.values[:, 0]), np.nan, predicted.quality)
    own = [
        np.where(block.present, block.quality, np.nan)
        for block in applied.blocks.values()
        if block.modality == modality
    ]
    return pd.DataFrame(own).mean().to_numpy()


def _refuse_other_file(out: Path) -> None:
    if out.is_dir():
        raise UserError(f"--out {out}: that is a folder. Name a CSV file.")
    if out.is_file() and out.stat().st_size:
        with out.open("rb") as file:
            if b"abstained,channels,low,high" not in file.readline():
                raise UserError(f"--out {out}: that file exists, and holds no estimates. Name a new one.")
