"""The participant's speech in a recording, as 16 kHz mono chunks."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from pydantic import Field

from trimodal.errors import UnusableError
from trimodal.media.base import Decoder, Request
from trimodal.media.speech.audio import RATE, Audio, clipped_share
from trimodal.media.speech.decoding import AudioStream, Blocks, open_audio
from trimodal.media.speech.tables import TABLE_KINDS, probe_acoustic_table, read_acoustic_table
from trimodal.records import Source, Spans

LONGEST_HOURS = 24


class AudioDecoder(Decoder):
    """Decodes audio, or a video's first audio track, at any rate, depth and channel count."""

    channel: int | None = Field(None, ge=1)
    """The one channel to read, counted from 1, where each speaker has their own. Default: the mean of all."""

    def stream(self, source: Source, request: Request) -> Iterator[Any]:
        if source.kind in TABLE_KINDS:
            return iter([read_acoustic_table(source)])
        return request.degraded("speech", self._decode(source))

    def probe(self, source: Source) -> float | None:
        if source.kind in TABLE_KINDS:
            probe_acoustic_table(source)
            return None
        with open_audio(source, _begin(source)) as decoder:
            next(piece for piece in _pieces(self._mono(decoder.blocks), decoder, source.spans) if np.ptp(piece[2]))
        if source.spans is None:
            return decoder.seconds
        return float(np.ptp(np.clip(source.spans, 0, decoder.seconds), axis=1).sum())

    def _decode(self, source: Source) -> Iterator[Audio]:
        with open_audio(source, _begin(source)) as decoder:
            pieces = _pieces(self._mono(decoder.blocks), decoder, source.spans)
            opened = -1
            for (span, _), run in groupby(pieces, key=lambda piece: piece[0]):
                for chunk in _resampled(run, decoder.rate):
                    yield chunk if span == opened else replace(chunk, **_lead_in(source, span))
                    opened = span

    def _mono(self, blocks: Blocks) -> Blocks:
        weights = None
        for position, block in blocks:
            if not np.isfinite(block).all():
                raise UnusableError("it holds samples that are NaN or infinite")
            channels = block.shape[1]
            if (self.channel or 1) > channels:
                raise UnusableError(f"media.speech.channel is {self.channel}, but it has only {channels}")
            if weights is None and not self.channel and channels > 1 and block.any():
                weights = _mixing_weights(block)
            yield position, block[:, (self.channel or 1) - 1] if weights is None else block @ weights


Piece = tuple[tuple[int, int], int, np.ndarray]
"""Which span and which unbroken run of it; the position of the first sample; the samples."""


def _begin(source: Source) -> float:
    return max(source.spans[0][0], 0) if source.spans else 0.0


def _mixing_weights(block: np.ndarray) -> np.ndarray:
    """The mean of the channels; one that is wired in reverse is turned round, or the mean would cancel."""
    products = (block.T @ block).astype(float)
    power = products.diagonal()
    reversed_ = products[power.argmax()] < -0.9 * np.sqrt(power * power.max())
    return (np.where(reversed_, -1, 1) / len(power)).astype(np.float32)


def _pieces(blocks: Blocks, decoder: AudioStream, spans: Spans | None) -> Iterator[Piece]:
    """What lies within the spans. It ends in an error unless there was some signal."""
    longest = LONGEST_HOURS * 3600
    too_long = UnusableError(f"it is longer than the limit of {LONGEST_HOURS} hours")
    if spans is None and (decoder.seconds or 0) > longest:
        raise too_long
    bounds = np.round(np.array([(0, np.inf)] if spans is None else spans).reshape(-1, 2) * decoder.rate)
    low, high, runs, reached, kept = np.inf, -np.inf, 0, 0, 0
    for position, block in blocks:
        runs += position != reached
        reached = position + len(block)
        for span in np.flatnonzero((bounds[:, 0] < reached) & (bounds[:, 1] > position)):
            first, last = np.clip(bounds[span], position, reached).astype(int)
            if len(samples := block[first - position : last - position]):
                low, high, kept = min(low, samples.min()), max(high, samples.max()), kept + len(samples)
                yield (int(span), runs), int(first), samples
        if kept > longest * decoder.rate:
            raise too_long
        if reached >= bounds.max(initial=0):
            break
    if not kept and spans is not None:
        raise UnusableError("the participant's turns lie outside the audio" if spans else "the participant has no turn")
    if not kept:
        raise UnusableError("it holds no samples")
    if low == high:
        raise UnusableError("it is silent: every sample is zero" if low == 0 else "it is constant: no sample differs")


def _resampled(run: Iterator[Piece], rate: int) -> Iterator[Audio]:
    import soxr

    resampler = None if rate == RATE else soxr.ResampleStream(rate, RATE, 1)
    piece: Piece | None = next(run)
    start, made = piece[1] / rate if piece else 0.0, 0
    while piece is not None:
        native, piece = np.ascontiguousarray(piece[2]), next(run, None)
        samples = resampler.resample_chunk(native, last=piece is None) if resampler else native
        if len(samples):
            yield Audio(samples, start + made / RATE, clipped_share(native))
            made += len(samples)


def _lead_in(source: Source, span: int) -> dict[str, Any]:
    """What came before a span: another speaker, or a pause. Without the others' turns, neither is known."""
    if not source.spans or not source.others:
        return {}
    start, end = source.spans[span]
    previous = source.spans[span - 1][1] if span else -np.inf
    prompts = [stop for begin, stop in source.others if begin < start and stop > previous]
    if not prompts:
        return {"pause": start - previous} if span else {}
    return {"latency": start - max(prompts)} if max(prompts) < end else {}  # else it is a mere "mm" under their turn
