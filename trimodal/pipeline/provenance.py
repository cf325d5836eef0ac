"""The facts of a run, for `run.json`."""

import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np

from trimodal.api.transcripts import transcript_notes
from trimodal.cache.disk import digest
from trimodal.cache.models import fetch
from trimodal.corpora.corpus import Corpus
from trimodal.extraction.extract import Extraction
from trimodal.extraction.plan import FeatureSet
from trimodal.learning.target import Target
from trimodal.pipeline.plan import Plan, Study

_LIBRARIES = ("trimodal", "numpy", "scipy", "pandas", "scikit-learn", "torch", "transformers", "mne", "openvino", "av")


def plan_identity(plan: Plan) -> dict[str, str]:
    """Hashes that tell one run from another, as far as they are known before extraction."""
    sessions = plan.corpus.sessions.to_numpy().tolist()
    return {
        "recipe": digest(plan.recipe.resolved()),
        "seed": str(plan.seed),
        "labels": digest([sessions, plan.target.values.tolist()]),
        "split": digest([plan.partition, [(fold.train.tolist(), fold.test.tolist()) for fold in plan.folds]]),
        "columns": digest({name: plan.corpus.column(name).astype(str).tolist() for name in plan.corpus.columns}),
    }


def study_identity(study: Study) -> dict[str, str]:
    learners = digest([system.learner.identity() for system in study.systems if system.learner])
    return plan_identity(study.plan) | {"features": study.extraction.key, "learners": learners}


def describe_run(study: Study) -> dict[str, Any]:
    plan, corpus = study.plan, study.plan.corpus
    return {
        "command": "run",
        "primary": study.primary,
        "modalities": list(study.modalities),
        "target": describe_target(plan.target),
        "split": {"name": plan.split.name, "description": plan.split.describe(), "partition": plan.partition},
        "data": describe_data(corpus, study.extraction),
        "channels": {
            name: {
                "dims": block.values.shape[1],
                "participants": len(np.unique(study.experiment.people[block.present])),
                "sessions": int(block.present.sum()),
                "segments": sum(part.segments for parts in block.parts_by_session() for part in parts),
            }
            for name, block in study.extraction.blocks.items()
        },
        "notes": [*corpus.notes, *transcript_notes(corpus, plan.feature_sets), *_cautions(study)],
        "recipe": plan.recipe.resolved(),
        "seed": plan.seed,
        "models": describe_models(plan.feature_sets),
        **stamp(),
        "identity": study_identity(study),
    }


def describe_target(target: Target) -> dict[str, Any]:
    facts = {"kind": target.kind, "classes": list(target.classes), "description": target.describe()}
    return {**target.settings.model_dump(mode="json"), **facts}


def describe_models(feature_sets: Sequence[FeatureSet]) -> dict[str, str]:
    """The revision of each pretrained model."""
    return {model.name: fetch(model).revision for feature_set in feature_sets for model in feature_set.models()}


def describe_data(corpus: Corpus, extraction: Extraction) -> dict[str, Any]:
    return {
        "layout": corpus.layout,
        "path": corpus.origin and str(corpus.origin),
        "options": dict(corpus.options),
        "synthetic": corpus.synthetic,
        "language": corpus.language,
        "fingerprint": extraction.fingerprint,
        "participants": len(corpus.participants),
        "sessions": len(corpus.sessions),
        "items": len(corpus.items),
    }


def stamp() -> dict[str, Any]:
    return {"versions": _versions(), "finished": datetime.now(UTC).isoformat(timespec="seconds")}


@cache
def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in _LIBRARIES:
        try:
            found[library] = version(library)
        except PackageNotFoundError:
            continue
    return found


def _cautions(study: Study) -> list[str]:
    cautions = []
    for modality in sorted(
        {*study.plan.corpus.modalities, *(feature_set.modality for feature_set in study.plan.feature_sets)}
    ):
        if modality not in study.modalities:
            tried = any(feature_set.modality == modality for feature_set in study.plan.feature_sets)
            cause = "none of its recordings was usable" if tried else "no encoder of the recipe reads it"
            cautions.append(f"The {modality} channel was left out: {cause}.")
    remarks: dict[str, dict[int, str]] = {}
    for block in study.experiment.blocks.values():
        for part in (part for parts in block.parts_by_session() for part in parts if part.remark):
            remarks.setdefault(block.modality, {})[part.item] = part.remark
    for modality, by_item in remarks.items():
        example = next(iter(by_item.values()))
        cautions.append(
            f"{len(by_item)} {modality} recordings had to be put right. In one, {example}. See `trimodal check`."
        )
    shared = study.experiment.shared
    for modality in sorted({name.partition("@")[0] for name in shared}):
        rows = {row for name, found in shared.items() if name.startswith(f"{modality}@") for row in found}
        cautions.append(
            f"{len(rows)} sessions have a {modality} recording that is also filed under another person. A fold never "
            "trains on a recording that it tests, but those people are not independent."
        )
    return cautions
