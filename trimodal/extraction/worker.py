"""What a worker process does: decode each source once, feed its encoders, and cache the results.

It is apart from `fill` so that a worker imports neither the corpus nor pandas.
"""

import errno
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from trimodal.cache.disk import DiskCache
from trimodal.encoders.base import Encoder, Sink
from trimodal.errors import UnusableError, UserError
from trimodal.learning.blocks import Part
from trimodal.media.base import Decoder, Request
from trimodal.records import Features, Missing, Source
from trimodal.worker import heartbeat, watching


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
