"""Loading a corpus: finding its manifest, or the reader that recognises its folder."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from trimodal.corpora.corpus import Corpus
from trimodal.corpora.manifest import corpus_of_frame, find_manifest, read_manifest
from trimodal.corpora.readers import READERS
from trimodal.corpora.readers.base import Reader
from trimodal.corpora.recordings import Finder
from trimodal.corpora.synthetic import MARKER
from trimodal.corpora.tree import Tree, is_archive
from trimodal.errors import UserError, suggest


def load(
    path: str | os.PathLike[str] | pd.DataFrame, *, relative_to: str | Path | None = None, **corpus_settings: Any
) -> Corpus:
    """Read a manifest, or a corpus as it was downloaded. No recording is decoded yet.

    Parameters
    ----------
    path : str, Path or pandas.DataFrame
        A manifest, a folder that holds one, the folder of a known corpus, or a DataFrame with a manifest's columns.
    relative_to : str or Path, optional
        The folder in which a DataFrame's relative paths start. By default, the working directory.
    **corpus_settings
        The settings of a recipe's `[corpus]` table, for the reader of a known corpus.

    Returns
    -------
    Corpus
        The recordings and labels. Rows and files that could not be used are in its `problems`.
    """
    readers = _readers(corpus_settings)
    if isinstance(path, pd.DataFrame):
        folder = Path(relative_to or "").expanduser().absolute()
        return replace(corpus_of_frame(path, folder), synthetic=(folder / MARKER).is_file())
    if relative_to is not None:
        raise UserError("load: `relative_to` is for a DataFrame. A manifest's paths start in its own folder. Drop it.")
    given = os.path.expanduser(path)  # noqa: PTH111 (pathlib's raises for an unknown user)
    if not (os.path.isdir(given) or os.path.isfile(given)):  # noqa: PTH112, PTH113 (and these for a long name)
        raise UserError(f"'{given}' {Finder(Path.cwd()).why_not(given)}")
    root = Path(given).absolute()
    root = root.resolve() if root.name == ".." else root
    manifest = find_manifest(root) if root.is_dir() else None if is_archive(root) else root
    corpus = read_manifest(manifest, manifest.name) if manifest else _read_download(Tree(root), readers)
    synthetic = ((manifest.parent if manifest else root) / MARKER).is_file()
    options: dict[str, Any] = {}
    for reader in readers.values():
        options |= reader.model_dump(mode="json", exclude_defaults=True)
    return replace(corpus, synthetic=synthetic, origin=root, options=options)


def differing_settings(corpus: Corpus, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of these `[corpus]` settings with which its own reader would have read the corpus otherwise."""
    before, after = (_readers(one).get(corpus.layout) for one in (corpus.options, {**corpus.options, **options}))
    if not (corpus.origin and before and after):
        return {}
    return {key: value for key, value in options.items() if getattr(before, key, None) != getattr(after, key, None)}


def id_namespace(layout: str) -> str | None:
    """Equal for releases that number their people alike. None if the layout can hold any corpus, or is unknown."""
    if layout not in READERS.kinds():
        return None
    reader = READERS.find(layout)
    return None if reader.holds_any_corpus else reader.same_ids_as or layout


def how_released_ids_reveal(ids: Sequence[str]) -> str | None:
    """Why the ids alone tell the label, if they are those of a release whose ids do."""
    for reader in _readers({}).values():
        if reader.revealing_ids and all(re.fullmatch(reader.revealing_ids, person) for person in ids):
            return f"{reader.title}'s ids hold a code for the patient or control group"
    return None


def _readers(settings: Mapping[str, Any]) -> dict[str, Reader]:
    """Every reader, with those settings that it has. One recipe can so serve several layouts."""
    classes = {layout: READERS.find(layout) for layout in READERS.kinds()}
    known = {key for reader in classes.values() for key in reader.model_fields}
    if unknown := [key for key in settings if key not in known]:
        raise UserError(f"corpus: there is no setting '{unknown[0]}'. {suggest(unknown[0], known)}")
    return {
        layout: reader.parse({key: settings[key] for key in reader.model_fields if key in settings}, "corpus")
        for layout, reader in classes.items()
    }


def _read_download(tree: Tree, readers: Mapping[str, Reader]) -> Corpus:
    layout = _recognised(tree, readers)
    corpus = readers[layout].read(tree)
    people = {one.participant for one in corpus.items} | {one.participant for one in corpus.problems}
    problems = [*tree.problems(people), *corpus.problems]
    if not any(item.sources for item in corpus.items):
        first = f" First problem: {problems[0].path}: {problems[0].reason}." if problems else ""
        raise UserError(
            f"{tree.root}: it looks like {readers[layout].title}, but holds no usable recording. Name the folder that "
            f"holds both the recordings and the label files.{first}"
        )
    return replace(corpus, layout=layout, root=tree.root, problems=problems)


def _recognised(tree: Tree, readers: Mapping[str, Reader]) -> str:
    """The folder's layout. Releases come first, since a release may hold a copy of itself in a general format."""
    for general in (False, True):
        found = [name for name, one in readers.items() if one.holds_any_corpus == general and one.recognises(tree)]
        if len(found) > 1:
            titles = " and ".join(readers[name].title for name in found)
            raise UserError(f"{tree.root}: it holds files of {titles}. Name the folder of one of them.")
        if found:
            return found[0]
    manifest = tree.first(r"manifest\.(csv|tsv|xlsx)")
    if manifest and manifest.member:
        raise UserError(f"{manifest.place}: a manifest is not read from an archive. Unpack the archive, and name it.")
    table = manifest or tree.first(r".*\.(csv|tsv|xlsx)")
    fix = f"If '{table.place}' is your manifest, name it." if table and not table.member else "Write a manifest.csv."
    titles = ", ".join(reader.title for reader in readers.values())
    raise UserError(f"{tree.root}: it holds no manifest.csv, and is none of {titles}. {fix}")
