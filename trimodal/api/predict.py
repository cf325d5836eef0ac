"""Applying a saved model, unchanged, to new recordings."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trimodal.corpora.corpus import Corpus
from trimodal.cross_validation.calibrated import Predictions
from trimodal.cross_validation.tables import NO_MODALITY, prediction_columns
from trimodal.errors import UserError
from trimodal.extraction.extract import Extraction
from trimodal.files import first_line, refuse_to_overwrite
from trimodal.parallel import Pool
from trimodal.pipeline.features import extract_for_model
from trimodal.pipeline.plan import open_corpus
from trimodal.results.intervals import interval
from trimodal.results.saved_model import SavedModel
from trimodal.tables import write_table
from trimodal.terminal import console


def predict(
    run: str | Path,
    data: Corpus | str | Path,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    workers: int | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """Give a research estimate for each session of new data, from a run's saved model.

    Parameters
    ----------
    run : str or Path
        The folder of a finished run, or its `model` folder.
    data : Corpus, str or Path
        The new data. They need no labels.
    out : str or Path, optional
        A CSV file to write the estimates to.
    overrides : dict, optional
        Settings that say how to read the new data, or the estimator or module that the run was given. They cannot
        change the model.
    workers : int, optional
        The most worker processes. By default, as many as the cores and the memory allow.
    device : str
        Where networks run: `auto`, `cpu`, `cuda` or `mps`.

    Returns
    -------
    pandas.DataFrame
        A row for each session, with its estimate, an interval, and the modalities that were used.
    """
    if out is not None:
        _refuse_other_file(out := Path(out).expanduser())
    model = SavedModel.load(run, overrides)
    corpus = open_corpus(data, model.recipe)
    with Pool(workers, device=device) as pool:
        table = _estimates(model, corpus, extract_for_model(model, corpus, pool))
    console.print(f"\n{table['note'].iloc[0]}")
    console.print(f"{(~table['abstained']).sum()} of {len(table)} sessions got an estimate.")
    if failed := (table["reason"] != "").sum():
        console.print(f"{failed} had a recording that could not be used, or none: see the column `reason`.")
    if out is not None:
        write_table(table, Path(out))
        console.print(f"Estimates: {out}")
    return table


def _estimates(model: SavedModel, corpus: Corpus, extraction: Extraction) -> pd.DataFrame:
    target, predicted = model.target, model.predict(extraction.blocks)
    table = corpus.sessions.assign(**prediction_columns(target, predicted[model.primary]))
    modalities = sorted({block.modality for block in extraction.blocks.values()})
    qualities = pd.DataFrame({modality: _quality(modality, predicted, extraction) for modality in modalities})
    qualities.loc[table["abstained"]] = np.nan
    table["channels"] = ["+".join(qualities.columns[used]) for used in qualities.notna().to_numpy()]
    values = table["prediction" if target.kind == "score" else "probability"]
    limits = [
        interval(model.description["spreads"], target.kind, *row) for row in zip(table["channels"], values, strict=True)
    ]
    table[["low", "high"]] = np.clip(limits, *((target.kind == "score" and target.settings.range) or (-np.inf, np.inf)))
    reasons = defaultdict(list)
    for person, session in corpus.sessions[table["abstained"]].itertuples(index=False):
        reasons[person, session].append(NO_MODALITY)
    for problem in extraction.problems:
        if problem.modality in ("", *modalities):
            reasons[problem.participant, problem.session].append(f"{problem.modality}: {problem.reason}")
    table["reason"] = ["; ".join(dict.fromkeys(reasons[key])) for key in corpus.sessions.itertuples(index=False)]
    trained_on = " It was trained on synthetic data." if model.description["synthetic"] else ""
    note = f"A research estimate of {model.description['target']['description']}; not a diagnosis.{trained_on}"
    return table.join(qualities.add_prefix("quality_")).assign(note=note)


def _quality(modality: str, predicted: Mapping[str, Predictions], extraction: Extraction) -> np.ndarray:
    """NaN where the model had nothing of this modality to use."""
    if own := predicted.get(modality):
        return np.where(np.isnan(own.values[:, 0]), np.nan, own.quality)
    blocks = [block for block in extraction.blocks.values() if block.modality == modality]
    return pd.DataFrame([np.where(block.present, block.quality, np.nan) for block in blocks]).mean().to_numpy()


def _refuse_other_file(out: Path) -> None:
    if out.is_dir():
        raise UserError(f"--out {out}: that is a folder. Name a CSV file.")
    refuse_to_overwrite(out, "a table of estimates", lambda path: b"abstained,channels,low,high" in first_line(path))
