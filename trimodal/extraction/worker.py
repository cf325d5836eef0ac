"""What a worker process does: decode each source once, feed its encoders, and cache the results.

It is apart from `fill` so that a worker imports neither the corpus nor pandas.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import format_exception

import numpy as np

from trimodal.cache.disk import DiskCache, cache_folder
from trimodal.cache.models import ModelRef, fetch
from trimodal.code_digest import is_built_in
from trimodal.encoders.base import Encoder, Sink
from trimodal.errors import MachineError, UnusableError, UserError, raise_if_machine_failed
from trimodal.learning.blocks import Part
from trimodal.media.base import Decoder, Request
from trimodal.media.dependencies import FileStates, SourceCache, full_key
from trimodal.media.sources import content_digest
from trimodal.records import Features, Missing, Source
from trimodal.worker import heartbeat, watching


@dataclass(frozen=True, eq=False)
class Task:
    """One source, and the encoders that want it, by cache key."""

    source: Source
    decoder: Decoder
    request: Request
    cache: DiskCache
    encoders: Mapping[str, Encoder]
    content: str
    """The hash of the source that the keys were made from."""
    revisions: Mapping[ModelRef, str]
    """Of the models that the keys were made from."""


@dataclass(frozen=True)
class Encoded:
    """What became of a task."""

    results: Mapping[str, Part | Missing]
    opened: FileStates


@dataclass(frozen=True)
class TransientFailure(Missing):
    """A failure whose cause the cache key may not cover, and which is therefore tried again by the next run."""


@dataclass(frozen=True)
class Unexplained(TransientFailure):
    """A crash, a stall or an unexpected exception. It is held against the recording only if others work."""

    traceback: str = ""


def crashed(stall_seconds: float) -> Unexplained:
    return Unexplained(f"decoding it crashed, or made no progress for {stall_seconds:g} seconds")


def run_tasks(tasks: Sequence[Task], stall_seconds: float) -> list[Encoded]:
    with watching(stall_seconds):
        _check_models(tasks)
        readings = [_Reading(task) for task in tasks]
        by_encoder: dict[int, list[tuple[_Reading, str]]] = defaultdict(list)
        for reading in readings:
            reading.feed()
            for key in reading.sinks:
                by_encoder[id(reading.task.encoders[key])].append((reading, key))
        is_finished = all(_finish(fed) for fed in by_encoder.values())
        _check_models(tasks)  # they are loaded on first use, so one may have been replaced by then
    if not is_finished:  # find whose fault it is
        return [encoded for task in tasks for encoded in run_tasks([task], stall_seconds)]
    return [reading.store() for reading in readings]


def run_control(task: Task, stall_seconds: float) -> None:
    """Encode a sound recording again from nothing, and raise if even that fails."""
    with TemporaryDirectory(dir=cache_folder("scratch")) as folder:
        (encoded,) = run_tasks([replace(task, cache=DiskCache(Path(folder)))], stall_seconds)
    for result in encoded.results.values():
        if isinstance(result, Unexplained):
            raise MachineError(
                f"{task.source.place or 'A text'}: it was encoded before, but now {result.reason}. So the fault lies "
                f"with this machine or the code, and not with the recordings.\n{result.traceback}".rstrip()
            )


class _Reading:
    """One task on its way from the source to the cache."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.sinks: dict[str, Sink] = {}
        self.results: dict[str, Features | Missing] = {}
        self._cache = verified_cache(task.cache, task.source, task.content)
        self._remarks: list[str] = []

    def feed(self) -> None:
        """Afterwards each encoder has either a sink that waits to be finished, or a reason why not."""
        task = self.task
        needs = frozenset().union(*(encoder.needs for encoder in task.encoders.values()))
        request = replace(
            task.request, needs=needs, cache=self._cache, remarks=self._remarks, opened=self._cache.opened
        )
        try:
            with closing(chunk for chunk in task.decoder.stream(task.source, request)) as chunks:
                for chunk in chunks:
                    self._push(chunk)
        except Exception as error:
            refusal = self._decoder_failure(error)
            self.sinks, self.results = {}, dict.fromkeys(task.encoders, refusal)
        for key in task.encoders.keys() - self.sinks.keys() - self.results.keys():
            self.results[key] = TransientFailure("nothing could be decoded from it")

    def _decoder_failure(self, error: Exception) -> TransientFailure:
        """None is cached, since a decoder may go by anything around the file."""
        source = self.task.source
        found = failure(error, source.place)
        if isinstance(error, OSError) and isinstance(error.filename, str | Path):
            path = Path(error.filename)
            if not (path in self._cache.opened or (source.path and path.is_relative_to(source.path.parent))):
                return _unexplained(error)  # such as a model or a program that this machine lacks
        return found if isinstance(found, TransientFailure) else TransientFailure(found.reason)

    def _push(self, chunk: object) -> None:
        for key, encoder in self.task.encoders.items():
            heartbeat()
            if key in self.results:
                continue
            try:
                if key not in self.sinks:  # not sooner: opening may load a model, which a refused file never needs
                    self.sinks[key] = encoder.open()
                self.sinks[key].push(chunk)
            except Exception as error:
                self.sinks.pop(key, None)
                self.results[key] = _encoder_failure(error, self.task.source.place)

    def store(self) -> Encoded:
        states, stored = self._cache.states(), {}
        for key, result in self.results.items():
            if isinstance(result, Features):
                result = replace(result, remark="; ".join(self._remarks))
            # A plug-in may refuse a recording for a cause that no key covers, such as a program that is not installed.
            is_final = not isinstance(result, TransientFailure) and is_built_in(type(self.task.encoders[key]))
            if isinstance(result, Features) or is_final:
                self._cache.put_features(key, result)
            stored[key] = as_part(result, self.task.cache, full_key(key, self.task.source, states))
        return Encoded(stored, states)


def _finish(fed: Sequence[tuple[_Reading, str]]) -> bool:
    """Finish one encoder's sinks together. False if there are several and that fails."""
    heartbeat()
    first, first_key = fed[0]
    try:
        results = first.task.encoders[first_key].finish_all([reading.sinks[key] for reading, key in fed])
        for (reading, key), result in zip(fed, results, strict=True):
            reading.results[key] = checked(result)
    except Exception as error:
        if len(fed) > 1 and not isinstance(error, UserError):
            return False
        first.results[first_key] = _encoder_failure(error, first.task.source.place)
    return True


def _check_models(tasks: Sequence[Task]) -> None:
    for model, revision in {model: revision for task in tasks for model, revision in task.revisions.items()}.items():
        if fetch(model).revision != revision:
            raise MachineError(
                f"The model '{model.name}' is not the one that the run began with. "
                "Give every worker the same models, and leave them unchanged during a run."
            )


def verified_cache(cache: DiskCache, source: Source, content: str) -> SourceCache:
    """Make sure that this worker sees the source whose hash is `content`, and give the cache to read it with.

    A worker may run on another machine, or long after the look-up. The cache refuses entries once the source changes.
    """
    if not cache.folder.parent.is_dir():
        raise MachineError(
            f"{cache.folder.parent}: the worker cannot see the cache. Set TRIMODAL_CACHE to a shared folder."
        )
    own = SourceCache.within(cache, source)
    own.opened.extend(part.path for part in (source, *source.companions) if part.path)
    try:
        if content_digest(source) == content:
            return own
        cause = "its content differs"
    except (OSError, UnusableError) as error:
        raise_if_machine_failed(error, source.place)
        cause = getattr(error, "strerror", None) or str(error)
    raise seen_differently(source.place, cause)


def seen_differently(place: str, cause: str) -> MachineError:
    return MachineError(
        f"{place}: the worker does not see the file that the run sees ({cause}). "
        "Leave the data unchanged during a run, and give every worker of a cluster the data at the same path."
    )


def failure(error: Exception, place: str = "") -> Missing:
    """What an exception in reading the file at `place` means for it. Those that concern the whole run are raised."""
    raise_if_machine_failed(error, place)
    if isinstance(error, UnusableError):
        if isinstance(error.__context__, MemoryError):
            return Unexplained(f"{error} (FFmpeg was refused memory, though the machine has some to spare)")
        return Missing(str(error))
    if isinstance(error, UserError | ImportError):
        raise error
    if isinstance(error, OSError) and error.strerror:
        return TransientFailure(f"it cannot be read: {error.strerror}")
    return _unexplained(error)


def _encoder_failure(error: Exception, place: str) -> Missing:
    """An encoder opens no recording, so a file that it cannot read is not one."""
    found = failure(error, place)
    return _unexplained(error) if isinstance(error, OSError) else found


def _unexplained(error: Exception) -> Unexplained:
    return Unexplained(f"it could not be encoded: {type(error).__name__}: {error}", "".join(format_exception(error)))


def checked(result: Features | Missing) -> Features | Missing:
    """Let nothing through that only looks like features."""
    if isinstance(result, Missing):
        return result
    values = np.asarray(result.values, dtype=np.float32)
    summary = None if result.summary is None else np.asarray(result.summary, dtype=np.float32)
    result = replace(result, values=values, summary=summary)
    if values.size == 0 or np.isnan(result.pooled()).all():
        return TransientFailure("it holds no values that can be measured")
    if np.isinf(values).any() or np.isinf(result.pooled()).any():
        return TransientFailure("its features hold infinite values")
    return result


def as_part(result: Features | Missing, cache: DiskCache, key: str) -> Part | Missing:
    return result if isinstance(result, Missing) else Part.of(result, partial(_reload, cache, key))


def _reload(cache: DiskCache, key: str) -> Features:
    if not isinstance(features := cache.get_features(key), Features):
        raise MachineError(
            f"{cache.folder}: a cache entry vanished during the run, or lies on another machine. "
            "Run the same command again; on a cluster, set TRIMODAL_CACHE to a folder that every worker shares."
        )
    return features
