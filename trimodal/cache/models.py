"""Finding pretrained models: a folder, then `TRIMODAL_MODELS`, then the download cache, then a download."""

import gc
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from trimodal.cache.disk import DiskCache, cache_folder, digest, remembered_for_file
from trimodal.errors import MachineError, UserError
from trimodal.files import new_folder, replacing, write_atomically
from trimodal.worker import heartbeat

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_TIMEOUT_SECONDS = 20
# A repository often holds the same weights in several formats. The first of these that it has is the one used.
_WEIGHT_FORMATS = ("model*.safetensors", "*.safetensors", "model.bin", "pytorch_model*.bin", "*.pth", "*.pt", "*.onnx")
_SETTINGS_SUFFIXES = (".json", ".txt", ".model")


@dataclass(frozen=True)
class ModelRef:
    """A hub name or a folder; or, with `url` and `sha256`, the name of one file."""

    name: str
    url: str | None = None
    sha256: str | None = None


@dataclass(frozen=True)
class Model:
    path: Path
    revision: str
    """Changes whenever the weights do."""


def locate(ref: ModelRef) -> Model | None:
    """The model, if it is on this machine. Opens no connection."""
    for path in _places(ref):
        if path.is_file() or (path.is_dir() and _holds_weights(path)):
            return _checked(ref, path)
    return next((Model(folder, folder.name) for folder in _snapshots(ref) if _is_complete(ref, folder)), None)


def fetch(ref: ModelRef) -> Model:
    """The model, downloaded or completed if need be. One that cannot be had is a `UserError`."""
    if (model := locate(ref)) is not None:
        return model
    if ref.url:
        return _download_file(ref, ref.url)
    if Path(ref.name).expanduser().is_dir():
        raise UserError(f"{ref.name}: this folder holds no model weights, or only some. Give a saved model's folder.")
    if not _HUB_NAME.fullmatch(ref.name):
        raise UserError(f"{ref.name}: there is no such model folder or file. Give one that exists, or a hub name.")
    return _download_snapshot(ref)


def copy_to(ref: ModelRef, folder: Path) -> Model:
    """Put a model into a folder that `TRIMODAL_MODELS` can name. Its revision stays the same."""
    model = fetch(ref)
    from_hub = model.path.name == model.revision
    target = folder.joinpath(*model.path.parts[-3:]) if from_hub else folder / Path(ref.name).name
    for name in _model_files(model.path) if model.path.is_dir() else [""]:
        with replacing(target / name) as scratch:
            shutil.copyfile(model.path / name, scratch)
    if from_hub:
        write_atomically(target.parents[1] / "refs" / "main", model.revision)
    return Model(target, model.revision)


def weight_files(folder: Path) -> list[Path]:
    """The files of a model's folder that hold its weights."""
    return [folder / name for name in _weights(_model_files(folder))]


def convert_once(folder: Path, convert: Callable[[Path], None]) -> None:
    """Have `convert` fill a folder of the cache, unless it is there. One process converts, and the others wait."""
    from filelock import FileLock, Timeout

    while not folder.is_dir():
        heartbeat()
        with suppress(Timeout), FileLock(f"{folder}.lock", timeout=10):
            if not folder.is_dir():
                with new_folder(folder) as scratch:
                    convert(scratch)
                gc.collect()  # the torch model, gigabytes of it, must go before the converted one is loaded
    os.utime(folder)  # pruning goes by the last use


def refuse_if_changed(model: Model) -> None:
    """A network is kept under the model's revision, which was found before its weights were read."""
    is_snapshot = model.path.name == model.revision  # of the hub, which never changes one
    if not is_snapshot and locate(ModelRef(str(model.path))) != model:
        raise MachineError(
            f"{model.path}: the model changed while it was being loaded. Leave it unchanged during a run."
        )


def download_failure(ref: ModelRef) -> str | None:
    """Why the model could not be downloaded; None if it could. It asks, and downloads nothing."""
    from urllib.request import Request, urlopen

    try:
        if ref.url:
            urlopen(Request(ref.url, method="HEAD"), timeout=_TIMEOUT_SECONDS).close()
        elif _HUB_NAME.fullmatch(ref.name):
            hub_client().model_info(ref.name, timeout=_TIMEOUT_SECONDS)
        else:
            return "there is no such folder or file"
    except Exception as error:  # the hub client's errors differ from release to release
        return _cause(error)
    return None


def _models_folder() -> Path | None:
    return Path(folder).expanduser() if (folder := os.environ.get("TRIMODAL_MODELS")) else None


def _places(ref: ModelRef) -> Iterator[Path]:
    yield Path(ref.name).expanduser()
    if folder := _models_folder():
        yield folder / ref.name
        if _HUB_NAME.fullmatch(ref.name):
            yield from (folder / ref.name.replace("/", "--"), folder / Path(ref.name).name)
    if ref.url:
        yield _download_path(ref)


def _download_path(ref: ModelRef) -> Path:
    return cache_folder("models") / digest([ref.url, ref.sha256]) / Path(ref.name).name


def _weights(names: Sequence[str]) -> list[str]:
    top = [name for name in names if "/" not in name]
    return next(filter(None, ([name for name in top if fnmatchcase(name, form)] for form in _WEIGHT_FORMATS)), [])


def _settings(names: Sequence[str]) -> list[str]:
    """Configurations and vocabularies, and the numbered sub-folders of a sentence model."""
    return [
        name for name in names if re.match(r"\d+_\w+/", name) or ("/" not in name and name.endswith(_SETTINGS_SUFFIXES))
    ]


def _model_files(folder: Path) -> list[str]:
    paths = [*folder.glob("*"), *folder.glob("[0-9]*/*")]
    names = sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file() and path.name[0] != ".")
    return _settings(names) + _weights(names)


def _holds_weights(folder: Path) -> bool:
    """Whether the weights are there, with every shard: an interrupted download leaves some out."""
    weights = weight_files(folder)
    shards = [int(found[1]) for path in weights if (found := re.search(r"-of-(\d+)\.", path.name))]
    return bool(weights) and len(weights) >= max(shards, default=0)


def _checked(ref: ModelRef, path: Path) -> Model:
    if path.is_dir():
        return Model(path.absolute(), digest({name: _sha256(path / name) for name in _model_files(path)}))
    found = _sha256(path)
    if ref.sha256 and found != ref.sha256:
        raise UserError(f"{path}: this is not the expected model, as its SHA-256 differs. Replace it with {ref.url}.")
    return Model(path.absolute(), found)


def _sha256(path: Path) -> str:
    return remembered_for_file(path, "sha256", partial(_read_sha256, path))


def _read_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _download_file(ref: ModelRef, url: str) -> Model:
    import pooch

    path = _download_path(ref)
    try:
        pooch.retrieve(url, ref.sha256, path.name, path.parent)
    except OSError as error:
        raise _unavailable(ref, f"{url} could not be downloaded: {error}") from None
    except ValueError:
        raise _unavailable(ref, f"{url} gave a file with another SHA-256") from None
    return _checked(ref, path)


def hub_client() -> Any:
    """The hub's client, with its telemetry off."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub.constants

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # in case it was imported before
    return huggingface_hub


def _snapshots(ref: ModelRef) -> Iterator[Path]:
    """Of a hub model, in `TRIMODAL_MODELS` and in the hub's cache. They may be partial."""
    if ref.url or not _HUB_NAME.fullmatch(ref.name):
        return
    for cache in dict.fromkeys([_models_folder(), None]):
        with suppress(FileNotFoundError, ValueError):  # it is not there, or the hub would refuse the name
            yield Path(
                hub_client().snapshot_download(ref.name, cache_dir=cache, local_files_only=True, allow_patterns=[])
            )


def _listing(ref: ModelRef, snapshot: Path) -> list[str] | None:
    """The repository's files at the snapshot's commit, if this machine has ever been told them."""
    if entry := DiskCache(cache_folder("models") / "listings").get([ref.name, snapshot.name]):
        return entry[0]
    if not hasattr(hub_client(), "get_cached_repo_tree"):  # the release that WhisperX needs keeps no listings
        return None
    try:
        files = hub_client().get_cached_repo_tree(ref.name, revision=snapshot.name, cache_dir=snapshot.parents[2])
    except hub_client().errors.CachedRepoTreeNotFoundError:
        return None
    return [file.path for file in files]


def _lacking(snapshot: Path, listing: Sequence[str]) -> list[str]:
    return [name for name in _settings(listing) + _weights(listing) if not (snapshot / name).is_file()]


def _is_complete(ref: ModelRef, snapshot: Path) -> bool:
    """Other tools download only the files that they read, and a model without its modules.json pools differently."""
    if not _holds_weights(snapshot):
        return False
    if (listing := _listing(ref, snapshot)) is not None:
        return not _lacking(snapshot, listing)
    # `copy_to` writes plain files, of a complete model, where the hub's client writes links.
    folder = _models_folder()
    in_models_folder = folder is not None and snapshot.resolve().is_relative_to(folder.resolve())
    return in_models_folder and not weight_files(snapshot)[0].is_symlink()


def _download_snapshot(ref: ModelRef) -> Model:
    """A partial snapshot is completed at its own commit: a model is never updated unasked."""
    begun = next(_snapshots(ref), None)
    commit = begun.name if begun else None
    try:
        info = hub_client().model_info(ref.name, revision=commit, timeout=_TIMEOUT_SECONDS)
        listing = [file.rfilename for file in info.siblings]
        if _weights(listing):
            DiskCache(cache_folder("models") / "listings").put([ref.name, info.sha], listing)
            hub_client().snapshot_download(
                ref.name, revision=commit, allow_patterns=_settings(listing) + _weights(listing)
            )
    except UserError:
        raise
    except Exception as error:  # the hub client's errors differ from release to release
        raise _unavailable(ref, _cause(error), begun) from None
    if not _weights(listing):
        raise _unavailable(ref, "the hub has no PyTorch or CTranslate2 weights under that name")
    if (model := locate(ref)) is None:
        raise _unavailable(ref, "its download broke off", begun)
    return model


def _cause(error: Exception) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):
        return f"the hub answers {status}, so the name is wrong or access is refused"
    return f"its source cannot be reached ({type(error).__name__}: {str(error).strip().partition(chr(10))[0]})"


def _unavailable(ref: ModelRef, cause: str, snapshot: Path | None = None) -> UserError:
    if snapshot is None:
        state = "is not on this machine"
    elif listing := _listing(ref, snapshot):
        state = f"is incomplete: {snapshot} lacks {', '.join(_lacking(snapshot, listing))}"
    else:
        state = f"may be incomplete: another tool left {snapshot}, and only the hub knows which files belong there"
    return UserError(
        f"The model '{ref.name}' {state}, and {cause}. Where there is a connection, run "
        "`trimodal models fetch RECIPE --to FOLDER`, copy that folder here and set TRIMODAL_MODELS to it. "
        "Or name another model or a folder, as in --set encoders.NAME.model=FOLDER."
    )
