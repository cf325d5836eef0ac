"""Recognising what a folder holds."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from trimodal.corpora.corpus import Corpus
from trimodal.corpora.manifest import find_manifest, read_manifest
from trimodal.corpora.paths import Finder
from trimodal.corpora.settings import CorpusSettings
from trimodal.errors import UserError


def load(path: str | os.PathLike[str], **corpus_settings: Any) -> Corpus:
    """The corpus in a manifest, or in a folder as downloaded. The keywords are those of a recipe's `[corpus]` table."""
    settings = CorpusSettings.parse(corpus_settings, "corpus")
    path = Path(path).expanduser().absolute()
    if not os.path.exists(path):  # noqa: PTH110
        raise UserError(f"'{path}' {Finder(Path.cwd()).why_not(str(path))}")
    manifest = find_manifest(path) if path.is_dir() else path
    if manifest is None:
        raise UserError(f"{path}: it holds no manifest.csv.")
    return replace(read_manifest(manifest), options=settings.model_dump(exclude_defaults=True))
