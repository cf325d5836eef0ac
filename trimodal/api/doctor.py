"""What is installed, reachable and broken on this machine."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Literal

from trimodal.cache.disk import cache_folder
from trimodal.cache.models import ModelRef, download_failure, locate
from trimodal.errors import UserError

_IMPORT_SECONDS = 300
_MARK = "trimodal-doctor:"
# Each check is a line of input. They run in another process, since a broken binary can end the one that loads it.
_CHECK_LOOP = f"""
import sys
for check in sys.stdin.read().splitlines():
    scope = {{"note": ""}}
    try:
        exec(check, scope)
        print("\\n{_MARK}ok", scope["note"], flush=True)
    except Exception as error:
        print("\\n{_MARK}broken", type(error).__name__ + ":", " ".join(str(error).split())[:300], flush=True)
"""
_NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1", "PYANNOTE_METRICS_ENABLED": "0"}


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "absent", "broken"]
    """`absent` is for what only some uses need."""
    detail: str


@dataclass(frozen=True)
class Library:
    distribution: str
    check: str
    """One line of Python. What it assigns to `note` is shown."""
    use: str
    extra: str | None = None


LIBRARIES = (
    Library("scikit-learn", "import sklearn.linear_model", "heads"),
    Library("pandas", "import pandas", "tables"),
    Library("pyarrow", "import pyarrow.csv", "large tables"),
    Library("matplotlib", "import matplotlib.figure", "the report"),
    Library("soundfile", "import soundfile", "WAV and FLAC"),
    Library("soxr", "import soxr", "resampling"),
    Library("av", "from trimodal.media.self_test import check_decoding as c; note = c()", "video and audio"),
    Library("opencv-python-headless", "import cv2; cv2.resize", "faces"),
    Library("openvino", "from trimodal.runtime import openvino_core as c; c().available_devices[0]", "networks"),
    Library("mne", "import mne.io", "EEG"),
    Library(
        "torch",
        "import torch; gpus = {'cuda': torch.cuda, 'mps': torch.backends.mps}; "
        "note = ', '.join(['devices: cpu', *(name for name in gpus if gpus[name].is_available())])",
        "neural heads, and networks on a GPU",
    ),
    Library("torchaudio", "import torchaudio", "cbramod and labram"),
    Library("transformers", "from transformers import BertModel", "pretrained encoders"),
    Library("onnxscript", "import onnxscript", "exporting pretrained encoders"),
    Library("timm", "import timm", "image encoders"),
    Library("braindecode", "import braindecode.models", "cbramod and labram"),
    Library("faster-whisper", "import faster_whisper, onnxruntime", "transcripts"),
    Library("whisperx", "import whisperx.asr", "the whisperx transcriber", "whisperx"),
    Library("mediapipe", "import mediapipe", "the mediapipe tracker", "mediapipe"),
    Library("distributed", "import distributed", "--cluster", "cluster"),
)


def diagnose(
    recipe: str = "default", language: str | None = None, overrides: Mapping[str, Any] | None = None
) -> Iterator[Finding]:
    """Findings on the machine, the libraries and a recipe's models. It asks only after models that are not here."""
    yield _machine()
    yield _cache()
    if folder := os.environ.get("TRIMODAL_MODELS"):
        there = Path(folder).expanduser().is_dir()
        yield Finding("TRIMODAL_MODELS", "ok" if there else "broken", folder if there else f"{folder} is not a folder")
    yield from check_libraries(LIBRARIES)
    try:
        from trimodal.api.models import models_of
        from trimodal.recipe.recipe import Recipe

        yield from map(_model, models_of(Recipe.load(recipe, overrides), language=language))
    except ImportError as error:
        yield Finding("models", "broken", f"the recipe cannot be read until the libraries are fixed: {error}")


def check_libraries(libraries: Sequence[Library]) -> Iterator[Finding]:
    versions = {library: _version(library) for library in libraries}
    outcomes = _outcomes([library.check for library in libraries if versions[library]])
    for library in libraries:
        name = library.distribution
        if versions[library]:
            status, _, note = next(outcomes).partition(" ")
            if status == "ok":
                yield Finding(name, "ok", f"{versions[library]} {note}".strip())
            else:
                fix = f"It is needed for {library.use}. Run: pip install --force-reinstall {name}"
                yield Finding(name, "broken", f"{versions[library]}: {note}. {fix}")
        elif library.extra:
            yield Finding(name, "absent", f"only for {library.use}. In the checkout: pip install '.[{library.extra}]'")
        else:
            yield Finding(name, "broken", f"not installed. It is needed for {library.use}. Run: pip install {name}")


def _version(library: Library) -> str | None:
    try:
        return version(library.distribution)
    except PackageNotFoundError:
        return None


def _outcomes(checks: list[str]) -> Iterator[str]:
    """`ok NOTE` or `broken CAUSE` for each. After a check that ends its process, a new one takes the rest."""
    while checks:
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-c", _CHECK_LOOP],
                input="\n".join(checks).encode(),
                capture_output=True,
                env=os.environ | _NO_TELEMETRY,
                timeout=_IMPORT_SECONDS,
                check=False,
            )
            output, ending = done.stdout, f"it ends Python with status {done.returncode}"
        except subprocess.TimeoutExpired as error:
            output, ending = error.stdout or b"", "it hangs"
        lines = output.decode(errors="replace").splitlines()
        found = [line.removeprefix(_MARK) for line in lines if line.startswith(_MARK)]
        yield from [*found, f"broken {ending}"][: len(checks)]
        checks = checks[len(found) + 1 :]


def _machine() -> Finding:
    import loky
    import psutil

    hardware = f"{loky.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB of memory"
    software = f"{version('trimodal')} on Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    return Finding("trimodal", "ok", f"{software}, {hardware}")


def _cache() -> Finding:
    try:
        folder = cache_folder("scratch")
        tempfile.TemporaryFile(dir=folder).close()
    except UserError as error:
        return Finding("cache", "broken", str(error))
    except OSError as error:
        return Finding("cache", "broken", f"it cannot be written: {error.strerror}. Set TRIMODAL_CACHE to a folder.")
    return Finding("cache", "ok", f"{folder.parent}, {shutil.disk_usage(folder).free / 2**30:.0f} GiB free")


def _model(ref: ModelRef) -> Finding:
    try:
        model = locate(ref)
    except UserError as error:
        return Finding(ref.name, "broken", str(error))
    if model:
        return Finding(ref.name, "ok", f"revision {model.revision[:12]}, {model.path}")
    if failure := download_failure(ref):
        return Finding(ref.name, "absent", f"not here, and not reachable: {failure}")
    return Finding(ref.name, "absent", "not here, but reachable: `trimodal models fetch` or a run downloads it")
