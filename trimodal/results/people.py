"""Finding the people whom a run has already met, in another corpus."""

import json
from pathlib import Path

from trimodal.corpora.corpus import Corpus
from trimodal.corpora.layouts import id_namespace
from trimodal.extraction.extract import Extraction
from trimodal.files import write_atomically
from trimodal.results.result import read_versioned
from trimodal.splits.split import id_key

FORMAT = 1


def save_people(folder: Path, corpus: Corpus, extraction: Extraction) -> None:
    """It stands beside `model/`, not in it, so that the model can be shared without ids."""
    recordings = {person: sorted(extraction.recordings.get(person, ())) for person in corpus.participants}
    write_atomically(
        folder / "people.json", json.dumps({"format": FORMAT, "layout": corpus.layout, "people": recordings})
    )


def people_met(folder: Path, corpus: Corpus, extraction: Extraction, ids_differ: bool = False) -> dict[str, str]:
    """The participants who were also in the run's corpus, each with how that is known."""
    saved = read_versioned(folder / "people.json", FORMAT)
    namespaces = {id_namespace(saved["layout"]), id_namespace(corpus.layout)}
    comparable = not ids_differ and (len(namespaces) == 1 or None in namespaces)
    ids = {id_key(person) for person in saved["people"]} if comparable else set()
    recordings = {recording for own in saved["people"].values() for recording in own}
    met = {person: "the same id" for person in corpus.participants if id_key(person) in ids}
    return met | {person: "the same recording" for person, own in extraction.recordings.items() if own & recordings}
