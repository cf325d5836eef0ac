"""Recognising what a folder holds."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from trimodal.corpora import avec, bids, daic_woz, e_daic, hub, modma, vlogs
from trimodal.corpora.corpus import Corpus
from trimodal.corpora.manifest import find_manifest, read_manifest
from trimodal.corpora.paths import Finder
from trimodal.corpora.settings import CorpusSettings
from trimodal.corpora.tree import Tree, is_archive
from trimodal.errors import UserError

_RELEASES = {
    "MODMA": (modma.recognises, modma.read),
    "DAIC-WOZ": (daic_woz.recognises, daic_woz.read),
    "E-DAIC": (e_daic.recognises, e_daic.read),
    "D-Vlog": (vlogs.recognises_dvlog, vlogs.read_dvlog),
    "LMVD": (vlogs.recognises_lmvd, vlogs.read_lmvd),
    "AVEC 2014": (avec.recognises, avec.read),
}
# Looked for only where there is no release, since a release's folder may hold a copy in one of these formats.
_FORMATS = {"BIDS EEG": (bids.recognises, bids.read), "a Hugging Face dataset": (hub.recognises, hub.read)}


def load(path: str | os.PathLike[str], **corpus_settings: Any) -> Corpus:
    """The corpus in a manifest, or in a folder as downloaded. The keywords are those of a recipe's `[corpus]` table."""
    settings = CorpusSettings.parse(corpus_settings, "corpus")
    given = os.path.expanduser(path)  # noqa: PTH111 (pathlib's raises for an unknown user)
    if not (os.path.isdir(given) or os.path.isfile(given)):  # noqa: PTH112, PTH113 (and these for a long name)
        raise UserError(f"'{given}' {Finder(Path.cwd()).why_not(given)}")
    root = Path(given).absolute()
    root = root.resolve() if root.name == ".." else root
    manifest = find_manifest(root) if root.is_dir() else None if is_archive(root) else root
    corpus = read_manifest(manifest) if manifest else _read_download(Tree(root), settings)
    synthetic = ((manifest.parent if manifest else root) / "SYNTHETIC").is_file()
    return replace(corpus, synthetic=synthetic, origin=root, options=settings.model_dump(exclude_defaults=True))


def _read_download(tree: Tree, settings: CorpusSettings) -> Corpus:
    for layouts in (_RELEASES, _FORMATS):
        found = {name: read for name, (recognises, read) in layouts.items() if recognises(tree)}
        if len(found) > 1:
            raise UserError(f"{tree.root}: it holds files of {' and '.join(found)}. Name the folder of one of them.")
        for name, read in found.items():
            corpus = read(tree, settings)
            people = {one.participant for one in corpus.items} | {one.participant for one in corpus.problems}
            problems = [*tree.problems(people), *corpus.problems]
            if not any(item.sources for item in corpus.items):
                first = f" First problem: {problems[0].path}: {problems[0].reason}." if problems else ""
                raise UserError(
                    f"{tree.root}: it looks like {name}, but holds no usable recording. Name the folder that holds "
                    f"both the recordings and the label files.{first}"
                )
            return replace(corpus, problems=problems)
    table = tree.first(r"manifest\.(csv|tsv|xlsx)") or tree.first(r".*\.(csv|tsv|xlsx)")
    fix = f"If '{table.place}' is your manifest, name it." if table and not table.member else "Write a manifest.csv."
    raise UserError(
        f"{tree.root}: it holds no manifest.csv, and is none of {', '.join([*_RELEASES, *_FORMATS])}. {fix}"
    )
