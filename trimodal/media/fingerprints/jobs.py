"""What a worker does to recognise recordings and read their headers. It imports neither the corpus nor pandas."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property

from trimodal.cache.disk import Arrays, DiskCache, digest, stream_digest
from trimodal.errors import UnusableError, raise_if_machine_failed
from trimodal.media import headers
from trimodal.media.archives import is_quick
from trimodal.media.base import DECODERS, Request
from trimodal.media.dependencies import SourceCache, contents_of
from trimodal.media.fingerprints.signals import fingerprint
from trimodal.media.sources import content_digest, naming_key, open_source, packing_digests, selection_key
from trimodal.records import Source
from trimodal.worker import heartbeat, watching

VERSION = 1
"""Fingerprints of different versions cannot be compared. Runs store them, for `validate`."""
STILLS = "stills"

_DECODERS = {"audio": "speech", "eeg": "eeg"}
_TRACKS = {"audio": "audio", STILLS: "video"}
_SAMPLE_BYTES = 2**18
_EMPTY_BELOW_BYTES = 2**11


@dataclass(frozen=True, eq=False)
class Outcome:
    content: str | None
    """Equal for a file and for the same file in an archive. None if there is nothing in it, as in silence."""
    arrays: Arrays
    """What was wanted; empty if the recording cannot be decoded."""
    header: headers.Header


@dataclass(frozen=True, eq=False)
class Job:
    source: Source
    wanted: str | None
    """A family of fingerprints, `STILLS`, or None for the hash of the content alone."""
    cache: DiskCache
    """The content's own, so that forgetting a participant removes their fingerprints."""

    @cached_property
    def key(self) -> str:
        files = [packing_digests(self.source), naming_key(self.source), selection_key(self.source)]
        decoder = self.wanted and DECODERS.find(_DECODERS.get(self.wanted, "face")).version
        return digest(["fingerprint", VERSION, headers.VERSION, self.wanted, decoder, files])

    def cached(self) -> Outcome | None:
        if (entry := SourceCache.within(self.cache, self.source).get(self.key)) is None:
            return None
        (content, header), arrays = entry
        return Outcome(content, arrays, header)


def run_jobs(jobs: Sequence[Job], stall_seconds: float | None = None) -> list[Outcome | None]:
    """None for a file that cannot be read from here. With `stall_seconds`, a decoder that hangs ends the process."""
    outcomes: list[Outcome | None] = [None] * len(jobs)
    with watching(stall_seconds) if stall_seconds else nullcontext():
        for at, job in enumerate(jobs):
            heartbeat()
            with skipping_unreadable(job.source):
                outcomes[at] = _outcome(job)
    return outcomes


@contextmanager
def skipping_unreadable(source: Source) -> Iterator[None]:
    """The extraction reports such a file. A failure of the machine stops the work, or a copy would go unseen."""
    try:
        yield
    except (OSError, UnusableError) as error:
        raise_if_machine_failed(error, source.place)


def _outcome(job: Job) -> Outcome:
    source, cache, arrays = job.source, SourceCache.within(job.cache, job.source), Arrays()
    request, is_certain = Request(opened=cache.opened), True
    try:
        if job.wanted == STILLS:
            from trimodal.media.fingerprints.stills import glance

            arrays = glance(source)
        elif job.wanted:
            arrays = vars(fingerprint(job.wanted, source, request))
        if job.wanted in _TRACKS:
            request.header.update(headers.container_header(source, _TRACKS[job.wanted]))
    except Exception as error:  # the extraction meets it too, and reports it
        raise_if_machine_failed(error, source.place)
        is_certain = isinstance(error, UnusableError)
    # A large tar.gz would have to be inflated once more, and the fingerprint finds its members in any case.
    is_slow = arrays and source.path and not is_quick(source.path)
    content = content_digest(source) if is_slow else unpacked_digest(source)
    if further := contents_of(cache.states()):
        content = digest([content, further])
    outcome = Outcome(None if job.wanted and not arrays and _is_empty(source) else content, arrays, request.header)
    if is_certain:
        cache.put(job.key, [outcome.content, outcome.header], arrays)
    return outcome


def unpacked_digest(source: Source) -> str:
    """What `content_digest` gives once the source is unpacked."""
    if source.member is None:
        return content_digest(source)
    with open_source(source) as stream:
        own = stream_digest(stream)
    return digest([own, *map(unpacked_digest, source.companions)]) if source.companions else own


def _is_empty(source: Source) -> bool:
    """Whether a file that cannot be decoded is silence or a placeholder. Else other settings may yet read it."""
    size = 0
    for part in (source, *source.companions):
        with open_source(part) as stream:
            size += len(zlib.compress(stream.read(_SAMPLE_BYTES), 1))
    return size < _EMPTY_BELOW_BYTES
