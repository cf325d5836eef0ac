"""How much there is to do in a recording, for ordering jobs and estimating the time left."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from trimodal.media.archives import opens_quickly
from trimodal.media.base import Decoder, seconds_within
from trimodal.parallel import Pool
from trimodal.records import Source
from trimodal.time_left import Work
from trimodal.worker import watching

LONG_FROM_BYTES = 2**21
LONG_FROM_SECONDS = 60
SECONDS = "seconds"
Reading = tuple[Decoder, Source]


def source_bytes(source: Source) -> int:
    return max(1, source.path.stat().st_size if source.path else len(str(source.inline)))


def amounts(readings: Sequence[Reading], pool: Pool, stall_seconds: float) -> list[Work]:
    """The seconds of a video or a long sound, whose bytes depend on how it was compressed. The bytes of any other.

    Opening a short sound would take much of the time that encoding it does, so its format has a unit of its own.
    """
    sources = [source for _, source in readings]
    sizes = [source_bytes(source) for source in sources]
    if len(sources) == 1:  # nothing to order or to estimate
        return [("bytes", sizes[0])]
    seconds = {
        at: seconds_within(source.spans, None) if source.spans else None
        for at, source in enumerate(sources)
        if (source.kind == "video" or (source.kind == "audio" and sizes[at] > LONG_FROM_BYTES))
        and opens_quickly(source)
    }
    unknown = [at for at in seconds if seconds[at] is None]
    for job, found in pool.map_surviving(partial(_probe, stall_seconds), [readings[at] for at in unknown]):
        seconds[unknown[job]] = found if isinstance(found, float) else None
    return [
        (SECONDS, length) if (length := seconds.get(at)) else (_byte_unit(source), sizes[at])
        for at, source in enumerate(sources)
    ]


def _byte_unit(source: Source) -> str:
    return f"bytes of {source.path.suffix.lower()}" if source.path and source.kind == "audio" else "bytes"


def _probe(stall_seconds: float, reading: Reading) -> float | None:
    """Whatever goes wrong here, decoding meets too, and reports."""
    decoder, source = reading
    with watching(stall_seconds), suppress(Exception):
        return decoder.probe(source)
    return None
