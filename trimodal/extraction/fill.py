"""Getting every item's features: from the cache, or else from a worker that decodes it once for all its encoders."""

import errno
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from trimodal.cache.disk import DiskCache, digest
from trimodal.cache.models import fetch
from trimodal.corpora.corpus import Corpus
from trimodal.corpora.identity import recording_digest
from trimodal.encoders.base import Encoder, Sink
from trimodal.errors import UnusableError, UserError
from trimodal.extraction.plan import FeatureSet
from trimodal.learning.blocks import Part
from trimodal.media.base import Decoder, Degradation, Request
from trimodal.media.ready import read_ready
from trimodal.media.sources import content_digest, selection_key
from trimodal.parallel import Crash, Pool
from trimodal.records import Features, Missing, Source
from trimodal.terminal import progress
from trimodal.worker import heartbeat, watching

_BATCH_BYTES = 2**21
_BATCH_TASKS = 64
_FEWEST_BATCHES = 8


@dataclass(frozen=True, eq=False)
class Task:
    """One source, and the encoders that want it, by cache key."""

    source: Source
    decoder: Decoder
    request: Request
    cache: DiskCache
    encoders: dict[str, Encoder]


@dataclass(frozen=True)
class TransientFailure(Missing):
    """A failure that may not be the recording's fault, and so is not cached."""


def run_tasks(tasks: Sequence[Task], stall_seconds: float) -> dict[str, Part | Missing]:
    with watching(stall_seconds):
        results: dict[str, Features | Missing] = {}
        fed: dict[int, tuple[Encoder, dict[str, Sink]]] = {}
        remarks: dict[str, list[str]] = {}
        for task in tasks:
            remarked: list[str] = []
            remarks |= dict.fromkeys(task.encoders, remarked)
            for key, outcome in _feed(task, remarked).items():
                if isinstance(outcome, Missing):
                    results[key] = outcome
                else:
                    fed.setdefault(id(task.encoders[key]), (task.encoders[key], {}))[1][key] = outcome
        for encoder, sinks in fed.values():
            heartbeat()
            try:
                results |= zip(sinks, map(checked, encoder.finish_all(list(sinks.values()))), strict=True)
            except Exception as error:
                if len(sinks) > 1 and not isinstance(error, UserError):  # find whose fault it is
                    return {key: found for task in tasks for key, found in run_tasks([task], stall_seconds).items()}
                results |= dict.fromkeys(sinks, failure(error))
    caches = {key: task.cache for task in tasks for key in task.encoders}
    for key, result in results.items():
        if isinstance(result, Features):
            result = results[key] = replace(result, remark="; ".join(remarks[key]))
        if not isinstance(result, TransientFailure):
            caches[key].put_features(key, result)
    return {key: as_part(result, caches[key], key) for key, result in results.items()}


def _feed(task: Task, remarks: list[str]) -> dict[str, Sink | Missing]:
    outcomes: dict[str, Any] = {key: encoder.open() for key, encoder in task.encoders.items()}
    needs = frozenset().union(*(encoder.needs for encoder in task.encoders.values()))
    request = replace(task.request, needs=needs, cache=task.cache, remarks=remarks)
    try:
        with closing(chunk for chunk in task.decoder.stream(task.source, request)) as chunks:
            for chunk in chunks:
                for key, sink in outcomes.items():
                    heartbeat()
                    try:
                        if not isinstance(sink, Missing):
                            sink.push(chunk)
                    except Exception as error:
                        outcomes[key] = failure(error)
    except Exception as error:
        return dict.fromkeys(outcomes, failure(error))
    return outcomes


def failure(error: Exception) -> Missing:
    """What an exception means for one item. Those that concern the whole run are raised again."""
    if isinstance(error, UnusableError):
        return Missing(str(error))
    if isinstance(error, UserError | ImportError):
        raise error
    if isinstance(error, MemoryError) or getattr(error, "errno", None) in (errno.ENOSPC, errno.ENOMEM):
        raise UserError("The machine ran out of memory or disk space. Free some, or use fewer --workers.") from error
    if isinstance(error, OSError) and error.strerror:
        return TransientFailure(f"it cannot be read: {error.strerror}")
    return TransientFailure(f"it could not be encoded: {type(error).__name__}: {error}")


def checked(result: Features | Missing) -> Features | Missing:
    """Let nothing through that only looks like features."""
    if isinstance(result, Missing):
        return result
    values = np.asarray(result.values, dtype=np.float32)
    summary = None if result.summary is None else np.asarray(result.summary, dtype=np.float32)
    result = replace(result, values=values, summary=summary)
    if values.size == 0 or np.isnan(result.pooled()).all():
        return Missing("it holds no values that can be measured")
    if np.isinf(values).any() or np.isinf(result.pooled()).any():
        return Missing("its features hold infinite values")
    return result


def as_part(result: Features | Missing, cache: DiskCache, key: str) -> Part | Missing:
    return result if isinstance(result, Missing) else Part.of(result, partial(_reload, cache, key))


def _reload(cache: DiskCache, key: str) -> Features:
    if not isinstance(features := cache.get_features(key), Features):
        raise UserError(f"{cache.folder}: a cache entry vanished during the run. Run the same command again.")
    return features


@dataclass
class Filled:
    """Keyed by the feature set's name and the item's position."""

    results: dict[tuple[str, int], Part | Missing] = field(default_factory=dict)
    contents: dict[tuple[str, int], str] = field(default_factory=dict)
    """A hash of the content."""
    recordings: dict[tuple[str, int], str] = field(default_factory=dict)
    """A hash of the content, and of the spans taken from it."""
    keys: dict[tuple[str, int], str] = field(default_factory=dict)
    """A hash of all that the features depend on."""
    computed: int = 0


def fill(
    corpus: Corpus,
    feature_sets: Sequence[FeatureSet],
    pool: Pool,
    degradation: Degradation | None,
    seed: int,
    stall_seconds: float,
) -> Filled:
    filled = Filled()
    found: dict[str, Part | Missing] = {}
    tasks: dict[str, Task] = {}
    contents: dict[Source, str] = {}
    for feature_set in feature_sets:
        revisions = {model: fetch(model).revision for model in feature_set.models()}
        encoding = digest(
            [feature_set.encoder.identity(), [revisions[model] for model in feature_set.encoder.models()]]
        )
        for position, source in progress(
            feature_set.sources.items(), len(feature_set.sources), f"Looking up {feature_set.name}"
        ):
            item, at = corpus.items[position], (feature_set.name, position)
            try:
                content = contents[source] = contents.get(source) or content_digest(source)
            except (OSError, UnusableError) as error:
                filled.results[at] = failure(error)
                continue
            recording = filled.recordings[at] = recording_digest(source, content)
            filled.contents[at] = content
            if source.kind == "features" and source.member is None:
                filled.results[at], filled.keys[at] = _read_directly(source), recording
                continue
            request = Request(language=item.language or corpus.language)
            if degradation and degradation.reaches(feature_set.modality, source):
                request = replace(request, degradation=degradation, seed=int(digest([seed, content])[:15], 16))
            decoder = feature_set.decoder
            models = [revisions[model] for model in decoder.models(source)]
            reading = digest(
                [
                    content,
                    selection_key(source),
                    decoder.key(source, request.language),
                    models,
                    request.degradation_key(),
                ]
            )
            key = filled.keys[at] = digest([reading, encoding])
            cache = DiskCache.of(content)
            cache.claim(item.participant)
            if key in found:
                continue
            if (cached := cache.get_features(key)) is not None:
                found[key] = as_part(cached, cache, key)
            else:
                tasks.setdefault(reading, Task(source, decoder, request, cache, {})).encoders[key] = feature_set.encoder
    computed = _compute(list(_batches(tasks.values())), pool, stall_seconds)
    found |= computed
    filled.computed = len(computed)
    filled.results |= {at: found[key] for at, key in filled.keys.items() if key in found}
    return filled


def _read_directly(source: Source) -> Part | Missing:
    """Ready features are as quick to read as a cache entry would be."""
    try:
        result = checked(read_ready(source))
    except (OSError, UnusableError) as error:
        return failure(error)
    return result if isinstance(result, Missing) else Part.of(result, partial(read_ready, source))


def _size(task: Task) -> int:
    return task.source.path.stat().st_size if task.source.path else len(str(task.source.inline))


def _batches(tasks: Iterable[Task]) -> Iterator[list[Task]]:
    """Long recordings go alone, longest first; short ones go together, so that networks can batch them."""
    by_decoder: dict[str, list[tuple[int, Task]]] = defaultdict(list)
    for task in tasks:
        by_decoder[type(task.decoder).__name__].append((_size(task), task))
    for sized in by_decoder.values():
        room = min(_BATCH_BYTES, sum(size for size, _ in sized) / _FEWEST_BATCHES)
        batch: list[Task] = []
        used = 0
        for size, task in sorted(sized, key=lambda pair: -pair[0]):
            if batch and (used + size > room or len(batch) == _BATCH_TASKS):
                yield batch
                batch, used = [], 0
            batch.append(task)
            used += size
        yield batch


def _compute(batches: list[list[Task]], pool: Pool, stall_seconds: float) -> dict[str, Part | Missing]:
    found: dict[str, Part | Missing] = {}
    singly: list[list[Task]] = []
    finished = pool.map_surviving(partial(run_tasks, stall_seconds=stall_seconds), batches)
    for position, result in progress(finished, len(batches), "Encoding"):
        batch = batches[position]
        if not isinstance(result, Crash):
            found |= result
        elif len(batch) > 1:
            singly += [[task] for task in batch]
        else:
            reason = f"decoding it crashed, or made no progress for {stall_seconds:g} seconds"
            found |= dict.fromkeys(batch[0].encoders, TransientFailure(reason))
    return found | (_compute(singly, pool, stall_seconds) if singly else {})
