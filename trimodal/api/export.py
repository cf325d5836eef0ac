"""A run's features, predictions and split for other tools; or its aggregates alone, for publication."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from trimodal.corpora.corpus import Corpus
from trimodal.corpora.layouts import load
from trimodal.cross_validation.tables import shown_classes
from trimodal.errors import UserError
from trimodal.extraction.extract import extract_blocks
from trimodal.files import new_folder
from trimodal.learning.blocks import Block, row_batches
from trimodal.parallel import Pool
from trimodal.pipeline.plan import make_plan
from trimodal.recipe.recipe import Recipe
from trimodal.report.shareable.view import EXPORTED, shareable_view
from trimodal.results.result import Result
from trimodal.splits.read import read_split, split_table
from trimodal.splits.split import Split
from trimodal.tables import write_table
from trimodal.terminal import console

_SUMMARY = ("primary", "modalities", "target", "channels", "evidence", "answers", "notes", "seed", "versions", "split")


def export(
    run: str | Path,
    out: str | Path,
    data: Corpus | str | Path | None = None,
    *,
    shareable: bool = False,
    workers: int | None = None,
) -> Path:
    """Write a run's features, predictions and split as Parquet files, or its aggregates alone for sharing.

    Parameters
    ----------
    run : str or Path
        The folder of a finished run.
    out : str or Path
        A new folder.
    data : Corpus, str or Path, optional
        The run's data, if they have moved or were made in Python. Their features come from the cache.
    shareable : bool
        Write only the aggregate tables and the report, which hold nothing about one person.
    workers : int, optional
        The most worker processes. By default, as many as the cores and the memory allow.

    Returns
    -------
    Path
        The folder `out`.
    """
    run, out = Path(run).expanduser(), Path(out).expanduser()
    result = Result.load(run, without=["predictions"] if shareable else ())
    with new_folder(out) as folder:
        if shareable:
            _write_aggregates(result, folder)
        else:
            result.predictions.to_parquet(folder / "predictions.parquet", index=False)
            if result.info["command"] == "run":  # `evaluate` and `validate` keep neither split nor features
                split = read_split(run / "split.json")
                places = split_table(split)
                places.insert(0, "participant", places.pop("participant"))
                places.to_parquet(folder / "splits.parquet", index=False)
                _write_features(result, split, data, workers, folder)
    console.print(f"Wrote {', '.join(sorted(path.name for path in out.iterdir()))} to {out}")
    if not shareable:
        console.print("These files hold personal data. For what can be published, use --shareable.")
    return out


def _write_aggregates(result: Result, folder: Path) -> None:
    from trimodal.report.page import write_page  # matplotlib is slow to import

    view, _ = shareable_view(result.info, result.tables)
    for name in set(EXPORTED) & set(result.tables):
        write_table(view.tables[name], folder / f"{name}.csv")
    facts = {name: fact for name, fact in view.info.items() if name in _SUMMARY}
    (folder / "summary.json").write_text(json.dumps(facts, indent=1, ensure_ascii=False), encoding="utf-8")
    write_page(view, folder)


def _write_features(result: Result, split: Split, data: Any, workers: int | None, folder: Path) -> None:
    info, recipe = result.info, Recipe.from_tables(result.info["recipe"])
    if (data := data or info["data"]["path"]) is None:
        raise UserError("This run's corpus was made in Python. To export its features, pass that corpus as `data`.")
    corpus = data if isinstance(data, Corpus) else load(data, **info["data"]["options"])
    plan = make_plan(corpus, recipe, split, info["split"]["partition"] == "test", info["seed"])
    with Pool(workers) as pool:
        extraction = extract_blocks(corpus, plan.feature_sets, pool, recipe.settings.extraction)
    if (extraction.fingerprint, plan.identity()["labels"]) != (
        info["data"]["fingerprint"],
        info["identity"]["labels"],
    ):
        raise UserError(f"{data}: these are not the recordings and labels of that run. Name those with --data.")
    sessions = corpus.sessions.assign(label=shown_classes(plan.target, plan.target.values))
    blocks, people = extraction.usable, sessions["participant"]
    described = pa.table({name: pa.array(sessions[name], from_pandas=True) for name in sessions})

    def tables(marks: np.ndarray | bool) -> Iterator[pa.Table]:
        """The marked sessions of the split, a few at a time, since counts of words are wide."""
        rows = np.flatnonzero(marks & plan.in_split)
        for batch in row_batches(len(rows), sum(block.width for block in blocks.values())):
            table = described.take(rows[batch])
            for name, block in blocks.items():
                table = table.append_column(name, _feature_column(block.take(rows[batch])))
            yield table

    with pyarrow.parquet.ParquetWriter(folder / "features.parquet", next(tables(False)).schema) as writer:
        for table in tables(True):
            writer.write_table(table)
    names = {name: block.names for name, block in blocks.items()}
    (folder / "feature_names.json").write_text(json.dumps(names), encoding="utf-8")
    partitions = {name: marks & plan.in_split for name, marks in _partitions(split, people).items()}
    _write_dataset({name: tables(marks) for name, marks in partitions.items() if marks.any()}, folder / "dataset")


def _feature_column(block: Block) -> pa.Array:
    """A list of pooled features for each session; null where the modality is missing."""
    offsets = np.r_[0, np.cumsum(block.present * block.width)]
    return pa.LargeListArray.from_arrays(offsets, block.values[block.present].ravel(), mask=pa.array(~block.present))


def _partitions(split: Split, people: pd.Series) -> dict[str, np.ndarray]:
    """Marks on the sessions of each partition, or on the test people of each fold of the first repeat."""
    first = [fold for fold in split.folds if fold.repeat == split.folds[0].repeat]
    partitions: Mapping[str, tuple[str, ...]] = split.partitions or {f"fold_{fold.number}": fold.test for fold in first}
    marks = {name: people.isin(members).to_numpy() for name, members in partitions.items()}
    marks.setdefault("train", ~np.any(list(marks.values()), axis=0))  # those whom no fold tests
    return marks


def _write_dataset(partitions: Mapping[str, Iterator[pa.Table]], folder: Path) -> None:
    """As a `DatasetDict` saves itself, which would hold all partitions in memory at once."""
    from datasets import Dataset

    for name, tables in partitions.items():
        Dataset(pa.concat_tables(tables)).save_to_disk(folder / name)
    (folder / "dataset_dict.json").write_text(json.dumps({"splits": list(partitions)}), encoding="utf-8")
