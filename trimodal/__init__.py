"""Benchmarks of depression screening from face, speech, text and EEG."""

from importlib import import_module
from typing import Any

# Resolved on first use, so that `trimodal --help` and worker processes import only what they need.
_PUBLIC = {
    "Corpus": "trimodal.corpora.corpus",
    "Result": "trimodal.runs.result",
    "UserError": "trimodal.errors",
    "Split": "trimodal.splits.split",
    "extract": "trimodal.runs.features",
    "split_corpus": "trimodal.runs.splitting",
    "verify_split": "trimodal.runs.split_checks",
    "publish_split": "trimodal.runs.split_publishing",
    "export_transcripts": "trimodal.runs.transcripts",
    "track_videos": "trimodal.runs.tracking",
    "validate": "trimodal.runs.external",
    "evaluate": "trimodal.runs.evaluation",
    "export": "trimodal.runs.exporting",
    "fetch_models": "trimodal.runs.models",
    "write_report": "trimodal.runs.result",
    "predict": "trimodal.runs.prediction",
    "read_split": "trimodal.splits.read",
    "write_split": "trimodal.splits.read",
    "load": "trimodal.corpora.layouts",
    "run": "trimodal.runs.benchmark",
}

__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'trimodal' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)


def __dir__() -> list[str]:
    return __all__
