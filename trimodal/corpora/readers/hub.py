"""A Hugging Face `datasets` folder with the manifest's columns: saved to disk, Parquet, or media with metadata."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import replace
from io import BytesIO
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from trimodal.cache.disk import DiskCache
from trimodal.corpora.arrays import id_text
from trimodal.corpora.columns import column_for
from trimodal.corpora.corpus import Corpus, Problem
from trimodal.corpora.manifest import corpus_of_table
from trimodal.corpora.readers.base import Reader, partition_of, partitioned
from trimodal.corpora.recordings import VIDEOS, known_modalities
from trimodal.corpora.tree import File, Tree
from trimodal.errors import UserError
from trimodal.files import write_atomically
from trimodal.tables import normalise_name, read_text

_SHARD = r"data-\d+-of-\d+\.arrow|.*\.parquet|metadata\.(?:csv|jsonl)"
_SUFFIXES = {"speech": ".wav", "face": ".mp4", "video": ".mp4", "eeg": ".edf", "text": ".txt", "turns": ".csv"}


class HubDataset(Reader):
    """A table with the manifest's columns, whose cells may hold the recordings themselves."""

    title = "a Hugging Face dataset"
    holds_any_corpus = True

    def recognises(self, tree: Tree) -> bool:
        return bool(_shards(tree))

    def read(self, tree: Tree) -> Corpus:
        rows, assigned = [], []
        written: dict[str, str] = {}
        modalities = known_modalities()
        for file in _shards(tree):
            partition = partition_of([*file.folders[1:], file.name])
            for row in _rows(file):
                written |= {normalise_name(name): name for name in row}
                row = _with_paths({normalise_name(name): value for name, value in row.items()}, file)
                person = _cell("participant", _whose(row, file), "", modalities)
                rows.append({name: _cell(name, value, person, modalities) for name, value in row.items()})
                assigned.append((person, partition))
        table = pd.DataFrame(rows, index=range(1, len(rows) + 1), dtype=str).fillna("")
        table.attrs["written"] = written
        corpus = corpus_of_table(table, tree.root, tree.root.name)
        try:
            return replace(corpus, split=partitioned(tree.root.name, assigned, "the dataset's own splits"))
        except UserError as error:
            note = "The dataset's own splits put a person in two partitions, so they are not used."
            problem = Problem("", str(tree.root), f"{error} The dataset's own splits are not used.", excludes=False)
            return replace(corpus, problems=[*corpus.problems, problem], notes=[*corpus.notes, note])


def _whose(row: dict[str, Any], file: File) -> Any:
    column = column_for("participant", row, lambda name: [row[name]], file.place)
    return row[column] if column else None


def _shards(tree: Tree) -> list[File]:
    found = [file for _, file in tree.matching(_SHARD) if file.member is None and len(file.folders) <= 3]
    return [file for file in found if file.name.endswith(".arrow")] or found


def _rows(file: File) -> Iterator[dict[str, Any]]:
    """With class labels by name. Read with pyarrow, since `datasets` would decode every recording on the way."""
    import pyarrow as pa
    import pyarrow.parquet

    try:
        if file.name.endswith(".csv"):
            table = file.table(["participant", "file_name"])
            yield from table.rename(columns=table.attrs["written"]).to_dict("records")
            return
        if file.name.endswith(".jsonl"):
            yield from (dict(json.loads(line)) for line in read_text(file.path, file.place).split("\n") if line.strip())
            return
        if file.name.endswith(".arrow"):
            batches = pa.ipc.open_stream(pa.memory_map(str(file.path)))
            schema = batches.schema
        else:
            parquet = pyarrow.parquet.ParquetFile(file.path)
            batches, schema = parquet.iter_batches(batch_size=16), parquet.schema_arrow
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        classes = {
            name: dict(enumerate(feature["names"]))
            for name, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
        for batch in batches:
            for at in range(len(batch)):
                (row,) = batch.slice(at, 1).to_pylist()
                yield row | {name: names.get(row[name]) for name, names in classes.items()}
    except UserError:
        raise
    except (pa.ArrowException, OSError, ValueError, TypeError) as error:
        raise UserError(f"{file.place}: it is not a readable dataset file ({error}). Download it again.") from None


def _with_paths(row: dict[str, Any], file: File) -> dict[str, Any]:
    """In a folder of media, `file_name` and `<column>_file_name` are relative to the metadata."""
    for name in [name for name in row if name.endswith("file_name")]:
        if written := row.pop(name):
            path = file.path.parent / str(written)
            default = "video" if path.suffix.lower() in VIDEOS else "speech"
            row[name.removesuffix("file_name").rstrip("_") or default] = path
    return row


def _cell(column: str, value: Any, person: str, modalities: Collection[str]) -> str:
    """A value as a manifest would hold it. What the table itself holds becomes a file in the cache."""
    if isinstance(value, list) and column in modalities:
        saved = BytesIO()
        try:
            np.save(saved, np.array(value, dtype=np.float32))
        except (TypeError, ValueError):
            raise UserError(f"The {column} features of '{person}' are not numbers, segments x dims.") from None
        return _stored(saved.getvalue(), ".npy", person) if value else ""
    if isinstance(value, dict | bytes) and (column in modalities or column in _SUFFIXES):
        content, name = (value, "") if isinstance(value, bytes) else (value.get("bytes"), value.get("path") or "")
        if not re.fullmatch(r"\.\w+", suffix := PurePath(name).suffix):
            suffix = _SUFFIXES.get(column, "")
        return _stored(content, suffix, person) if content else name
    if isinstance(value, dict):
        return str(value.get("path") or "")
    if value is None or isinstance(value, list | bytes) or pd.isna(value):
        return ""
    return id_text(value).strip()


def _stored(content: bytes, suffix: str, person: str) -> str:
    """In the recording's own cache folder, so that forgetting the person removes it."""
    cache = DiskCache.of(xxhash.xxh3_128_hexdigest(content))
    cache.claim(unicodedata.normalize("NFC", person))
    if not (path := cache.folder / f"recording{suffix}").is_file():
        write_atomically(path, content)
    return str(path)
