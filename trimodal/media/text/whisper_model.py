"""Loading Whisper for CTranslate2, from a checkpoint of either library."""

import gc
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from trimodal.cache.disk import cache_folder
from trimodal.cache.models import fetch
from trimodal.errors import UserError, suggest
from trimodal.hardware import granted_resources
from trimodal.media.text.transcriber import Transcriber
from trimodal.watchdog import heartbeat


def loading_arguments(settings: Transcriber) -> tuple[str, str, str, int]:
    """The model's folder, the device, the compute type and the threads."""
    from ctranslate2 import get_cuda_device_count

    asked = granted_resources().device
    on_cuda = asked in ("auto", "cuda") and get_cuda_device_count() > 0
    if asked == "cuda" and not on_cuda:
        raise UserError("--device cuda: CTranslate2 finds no such device on this machine. Use --device cpu.")
    return str(_folder(settings)), "cuda" if on_cuda else "cpu", settings.precision, granted_resources().threads


def unloadable(folder: str | Path, error: Exception) -> UserError:
    cause = str(error).strip().partition("\n")[0]
    return UserError(f"transcriber.model: {folder} does not load as a Whisper model: {cause}. Name another model.")


def check_language(language: str | None, known: Collection[str]) -> None:
    if language is not None and language not in known:
        raise UserError(
            f"transcriber.model: it does not know the language '{language}'. Correct the `language` column, or name "
            f"another model. {suggest(language, known)}"
        )


def _folder(settings: Transcriber) -> Path:
    model = fetch(settings.model_ref())
    if (model.path / "model.bin").is_file():
        if not (model.path / "tokenizer.json").is_file():  # faster-whisper would download another model's
            raise UserError(f"{model.path}: there is no tokenizer.json. Copy it in from the original checkpoint.")
        return model.path
    from filelock import FileLock, Timeout

    converted = cache_folder("models") / f"ctranslate2-{model.revision}"
    while not converted.is_dir():  # one process converts, and the others wait
        heartbeat()
        with suppress(Timeout), FileLock(f"{converted}.lock", timeout=10):
            if not converted.is_dir():
                _convert(model.path, converted)
    return converted


def _convert(checkpoint: Path, target: Path) -> None:
    from ctranslate2.converters import TransformersConverter
    from transformers import AutoFeatureExtractor, AutoTokenizer
    from transformers.utils.logging import disable_progress_bar

    class StrictConverter(TransformersConverter):
        def load_model(self, model_class: Any, name: str, **options: Any) -> Any:
            if model_class.config_class.model_type != "whisper":
                raise ValueError(f"it is of the type '{model_class.config_class.model_type}'")
            model, report = model_class.from_pretrained(name, output_loading_info=True, **options)
            if missing := sorted(report["missing_keys"]):
                raise ValueError(f"it lacks {len(missing)} weights, such as {missing[0]}")
            return model

    disable_progress_bar()
    scratch = target.with_suffix(".partial")
    try:
        StrictConverter(str(checkpoint)).convert(str(scratch), force=True)
        AutoTokenizer.from_pretrained(checkpoint).backend_tokenizer.save(str(scratch / "tokenizer.json"))
        AutoFeatureExtractor.from_pretrained(checkpoint).save_pretrained(scratch)
    except Exception as error:  # each library on the way has errors of its own
        shutil.rmtree(scratch, ignore_errors=True)
        raise unloadable(checkpoint, error) from None
    scratch.rename(target)
    gc.collect()  # the torch model, gigabytes of it, must go before the converted one is loaded
