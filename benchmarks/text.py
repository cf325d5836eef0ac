"""Text and transcripts beside the plain scripts. `transcription` needs the `whisperx` extra for its peer."""

import csv
import os
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, main, show, timed
from trimodal.encoders import ENCODERS
from trimodal.encoders.base import Encoder
from trimodal.hardware import Allowance, allowing
from trimodal.media.base import Request
from trimodal.media.text.producer import TextProducer
from trimodal.media.text.transcriber import Transcriber
from trimodal.media.text.whisper_model import loading_arguments
from trimodal.media.text.words import in_one_script, words
from trimodal.records import Features, Source

THREADS = 2


def clips(corpus: str) -> dict[Path, str]:
    with (DATA / corpus / "transcripts.csv").open(encoding="utf-8") as table:
        return {DATA / corpus / row["file"]: row["transcript"] for row in csv.DictReader(table)}


def edit_distance(truth: Sequence[str], heard: Sequence[str]) -> int:
    row = list(range(len(heard) + 1))
    for number, word in enumerate(truth, 1):
        above, row = row, [number]
        for at, other in enumerate(heard):
            row.append(min(above[at] + (word != other), above[at + 1] + 1, row[at] + 1))
    return row[-1]


def errors(references: Sequence[str], texts: Sequence[str]) -> str:
    """Word errors, or character errors in Chinese, without case, punctuation or script."""
    pairs = [(words(truth), words(in_one_script(text, None))) for truth, text in zip(references, texts, strict=True)]
    wrong, total = sum(edit_distance(*pair) for pair in pairs), sum(len(truth) for truth, _ in pairs)
    return f"{wrong}/{total} = {wrong / total:.1%}"


def ours(**settings: str) -> Callable[[Path, str], str]:
    producer = TextProducer(transcriber=Transcriber.parse(settings, "transcriber"))
    return lambda path, language: " ".join(
        turn.text for turn in producer.stream(Source("audio", path), Request(language=language))
    )
