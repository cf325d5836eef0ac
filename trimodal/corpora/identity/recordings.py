"""A corpus's recordings with what recognises each: the hash of its content and its fingerprint, through the cache."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import xxhash

from trimodal.cache.disk import DiskCache
from trimodal.corpora.corpus import Corpus, Item
from trimodal.corpora.identity.rows import Row, sampled_row
from trimodal.corpora.recordings import within
from trimodal.errors import UserError
from trimodal.media.archives import opens_quickly
from trimodal.media.base import Request
from trimodal.media.fingerprints.fingerprint import Fingerprint
from trimodal.media.fingerprints.jobs import STILLS, Job, Outcome, run_jobs, skipping_unreadable
from trimodal.media.fingerprints.signals import FAMILIES, PERSONAL_FROM_VALUES, canonical, fingerprint
from trimodal.media.ready import read_ready
from trimodal.media.sources import content_digest, open_source
from trimodal.parallel import Pool
from trimodal.records import Source
from trimodal.terminal import progress

_SHORT_TEXT_BYTES = {"transcript": 2**9, "text": 2**11}
"""People can say the same few lines, or read the same passage."""
_WORTH_PROCESSES_BYTES = 2**26
_OPENING_COSTS_BYTES = 2**18
_BATCH_BYTES = 2**23
_BATCH_JOBS = 32
_FEWEST_BATCHES = 16
_EXCERPT_SECONDS = 10


@dataclass(frozen=True, eq=False)
class Recording:
    """One source of one item, with what recognises it."""

    item: Item
    slot: str
    source: Source
    content: str
    """Equal for equal content, packed or unpacked; for ready features, for equal numbers. Empty if too simple."""
    family: str | None = None
    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint32))
    key_frames: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint32))
    load: Callable[[], Fingerprint] | None = None
    """Gives its fingerprint, if it has one. Only the keys are held in memory."""
    stills: np.ndarray | None = None
    """Of a video, which gets a fingerprint only if it looks like another."""
    extent: tuple[float, ...] = ()
    """Of a video, the first and the last second of the source."""
    header: Mapping[str, str] = field(default_factory=dict)
    """How and when it was recorded."""
    row: Row | None = None
    """Of ready features."""

    def with_fingerprint(self, found: Fingerprint, load: Callable[[], Fingerprint] | None = None) -> "Recording":
        return replace(self, keys=found.keys, key_frames=found.key_frames, load=load or (lambda: found))


@dataclass(frozen=True)
class Workers:
    """Where recordings are decoded. Without a pool, little work is done in this process, and more in a new pool."""

    pool: Pool | None = None
    stall_seconds: float = 600


def recordings_of(
    corpus: Corpus, workers: Workers | None = None, people: Collection[str] | None = None, quickly: bool = False
) -> list[Recording]:
    """Those of these people, by default of all. With `quickly`, without those inside large tar.gz archives.

    What cannot be read is left out: the extraction reports it.
    """
    ready, files = [], []
    for item in corpus.items:
        if people is not None and item.participant not in people:
            continue
        for slot, source in item.sources.items():
            if slot.endswith(".interviewer") or (quickly and not opens_quickly(source)):
                continue
            with skipping_unreadable(source):
                if source.kind == "features" and opens_quickly(source):
                    ready += _ready_features(item, slot, source)
                elif source.path and not _is_short_text(source):
                    family = FAMILIES.get((slot, source.kind))
                    files.append(Recording(item, slot, source, content_digest(source), family))
    return [*ready, *examined(files, workers or Workers())]


def _ready_features(item: Item, slot: str, source: Source) -> list[Recording]:
    """They are as quick to read as a cache entry would be."""
    values = canonical(read_ready(source).values)
    row = sampled_row(values, source.names)
    if all(len(np.unique(some)) < PERSONAL_FROM_VALUES for some in (values[0], values)):
        return [Recording(item, slot, source, "", row=row)] if row else []
    orders = [values]
    if source.names and list(source.names) != sorted(source.names):  # another table may order its columns otherwise
        orders.append(values[:, np.argsort(source.names)])
    recording, *others = (
        Recording(item, slot, source, xxhash.xxh3_128_hexdigest(str(one.shape).encode() + one.tobytes()), row=row)
        for one in orders
    )
    if len(values) > 1:
        load = partial(fingerprint, "features", source, Request())
        recording = replace(recording, family="features").with_fingerprint(load(), load)
    return [recording, *others]


def _is_short_text(source: Source) -> bool:
    if not ((limit := _SHORT_TEXT_BYTES.get(source.kind)) and opens_quickly(source)):
        return False
    with open_source(source) as stream:
        return len(stream.read(limit + 1)) <= limit


def examined(recordings: Sequence[Recording], workers: Workers) -> list[Recording]:
    """Each with its fingerprint; a video with its stills, unless it has those already. Empty ones are left out."""
    done: dict[int, Recording | None] = {}
    caches: dict[str, DiskCache] = {}
    waiting: dict[int, Job] = {}
    for at, recording in enumerate(recordings):
        source = recording.source
        if recording.family is None and not (source.member and opens_quickly(source) and "." not in recording.slot):
            done[at] = recording
            continue
        is_glance = recording.family == "video" and recording.stills is None
        content = recording.content if recording.stills is None else content_digest(source)
        cache = caches[content] = caches.get(content) or DiskCache.of(content)
        cache.claim(recording.item.participant)
        job = Job(source, STILLS if is_glance else recording.family, cache)
        if outcome := job.cached():
            done[at] = _completed(recording, outcome, job)
        else:
            waiting[at] = job
    for at, outcome in progress(_outcomes(waiting, workers), len(waiting), "Looking for copies"):
        done[at] = _completed(recordings[at], outcome, waiting[at]) if outcome else recordings[at]
    return [found for at in sorted(done) if (found := done[at])]


def with_excerpts(recordings: Sequence[Recording], workers: Workers) -> list[Recording]:
    """For keeping: each video that has no fingerprint gets one of its middle, which any long copy of it holds."""

    def middle(video: Recording) -> Recording:
        start = max(sum(video.extent) - _EXCERPT_SECONDS, 0) / 2
        spans = within(((start, start + _EXCERPT_SECONDS),), video.source.spans) or video.source.spans
        return replace(video, source=replace(video.source, spans=spans))

    excerpts = {one: middle(one) for one in recordings if one.extent and not one.load}
    found = {one.source: one for one in examined(list(excerpts.values()), workers)}
    return [
        replace(found.get(excerpts[one].source, one), source=one.source) if one in excerpts else one
        for one in recordings
    ]


def _completed(recording: Recording, outcome: Outcome, job: Job) -> Recording | None:
    if outcome.content is None:
        return None
    known = replace(recording, content=outcome.content, header=outcome.header or recording.header)
    if STILLS in outcome.arrays:
        return replace(known, stills=outcome.arrays[STILLS], extent=tuple(outcome.arrays["extent"].tolist()))
    if not outcome.arrays:
        return known
    return known.with_fingerprint(Fingerprint(**outcome.arrays), partial(_reload, job))


def _reload(job: Job) -> Fingerprint:
    if (outcome := job.cached()) is None:
        raise UserError(f"{job.cache.folder}: a cache entry vanished during the run. Run the same command again.")
    return Fingerprint(**outcome.arrays)


def _outcomes(jobs: Mapping[int, Job], workers: Workers) -> Iterator[tuple[int, Outcome | None]]:
    sizes = {at: job.source.path.stat().st_size if job.source.path else 0 for at, job in jobs.items()}
    files = {job.source.place: sizes[at] for at, job in jobs.items()}  # the spans of one file share its bytes
    if workers.pool is None and sum(files.values()) + len(jobs) * _OPENING_COSTS_BYTES < _WORTH_PROCESSES_BYTES:
        yield from ((at, run_jobs([job])[0]) for at, job in jobs.items())
        return
    with ExitStack() as stack:
        pool = workers.pool or stack.enter_context(Pool())
        batches = list(_batches(sizes))
        while batches:
            work, singly = [[jobs[at] for at in batch] for batch in batches], []
            for position, outcomes in pool.map_surviving(partial(run_jobs, stall_seconds=workers.stall_seconds), work):
                batch = batches[position]
                if isinstance(outcomes, list):  # a worker on another machine may not see a file that this one does
                    yield from ((at, one or run_jobs([jobs[at]])[0]) for at, one in zip(batch, outcomes, strict=True))
                elif len(batch) > 1:
                    singly += [[at] for at in batch]
                else:
                    yield batch[0], None
            batches = singly


def _batches(sizes: Mapping[int, int]) -> Iterator[list[int]]:
    most = min(_BATCH_JOBS, len(sizes) / _FEWEST_BATCHES)
    batch: list[int] = []
    for at in sorted(sizes, key=sizes.__getitem__, reverse=True):
        batch.append(at)
        if len(batch) >= most or len(batch) * sizes[batch[0]] >= _BATCH_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch
