"""Benchmarks of depression screening from face, speech, text and EEG."""

from importlib import import_module
from typing import Any

# Resolved on first use, so that `trimodal --help` and worker processes import only what they need.
_PUBLIC = {
    "Corpus": "trimodal.corpora.corpus",
    "Result": "trimodal.runs.result",
    "Scenario": "trimodal.refits.power",
    "Split": "trimodal.splits.split",
    "UserError": "trimodal.errors",
    "compare": "trimodal.runs.comparing",
    "evaluate": "trimodal.runs.evaluation",
    "export": "trimodal.runs.exporting",
    "export_transcripts": "trimodal.runs.transcripts",
    "extract": "trimodal.runs.features",
    "fetch_models": "trimodal.runs.models",
    "inspect_corpus": "trimodal.corpora.inspection",
    "load": "trimodal.corpora.layouts",
    "power_table": "trimodal.refits.power",
    "predict": "trimodal.runs.prediction",
    "publish_split": "trimodal.runs.split_publishing",
    "read_split": "trimodal.splits.read",
    "run": "trimodal.runs.benchmark",
    "split_corpus": "trimodal.runs.splitting",
    "track_videos": "trimodal.runs.tracking",
    "validate": "trimodal.runs.external",
    "verify_split": "trimodal.runs.split_checks",
    "write_report": "trimodal.runs.result",
    "write_split": "trimodal.splits.read",
}

__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'trimodal' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)


def __dir__() -> list[str]:
    return __all__
