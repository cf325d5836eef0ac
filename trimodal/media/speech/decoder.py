"""The participant's speech in a recording, as 16 kHz mono chunks. libsndfile reads WAV and its kin, FFmpeg all else."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import IO, Any, ClassVar

import numpy as np
from pydantic import Field

from trimodal.errors import UnusableError
from trimodal.media.base import Decoder, Request, seconds_within
from trimodal.media.ffmpeg import ends_early, open_container, states_duration
from trimodal.media.sources import open_source
from trimodal.media.speech.audio import RATE, Audio, clipped_proportion
from trimodal.media.speech.channels import Blocks, in_phase, one_channel
from trimodal.media.speech.tables import TABLE_KINDS, probe_acoustic_table, read_acoustic_table
from trimodal.records import OPEN_END, Source, Spans

OTHER_VOICES = "other voices were found, and left out"
_LONGEST_HOURS = 24
_MILLISECONDS_FROM = 100
"""Times the length of the audio."""
_BLOCK_SECONDS = 30
_BLOCK_VALUES = 2**22
_LOWEST_RATE, _HIGHEST_RATE = 4_000, 768_000
_SNDFILE_SIGNATURES = (b"RIFF", b"RIFX", b"RF64", b"riff", b"fLaC", b"FORM", b"caff", b"NIST", b".snd")
_UNKNOWN_LENGTH = 0x7FFF0000  # recorders that write to a pipe declare this many bytes, or more
# Delimited text with a number in a later line, or Weka's ARFF, which openSMILE writes by default.
_TABLE = re.compile(rb"\s*@relation|[^\0\n]*[,;\t][^\0\n]*\n[^\0\n]*\d[.,]\d", re.IGNORECASE)
_NOT_AUDIO_BUT_TEXT = (
    "it is not audio but a table, such as openSMILE writes. "
    "If it holds features, list it under `speech_features`, or save its numbers as a .npy file of segments x dims"
)
_FLAC_HEADER, _FLAC_READ_AHEAD = re.compile(rb"fLaC[\x00\x80]\x00\x00\x22"), 2**16
_JOIN = "Join the takes in an audio editor, or give each its own row"
# The sizes of WAV and CAF, AIFF, RF64, W64 and AU, as libsndfile's log names them.
_SHORTER_THAN_DECLARED = re.compile(r"(?m)^\s*(?:data|SSND|Riff size|riff|Data Size)\s*: (\d+) \(should be (\d+)\)")

Piece = tuple[tuple[int, int], int, np.ndarray]
"""Which span and which unbroken run of it; the position of the first sample; the samples."""


@dataclass(frozen=True)
class _AudioStream:
    rate: int
    seconds: float | None
    blocks: Blocks


class AudioDecoder(Decoder):
    """Decodes audio, or a video's first audio track, at any rate, depth and channel count."""

    version: ClassVar[int] = 2

    channel: int | None = Field(None, ge=1)
    """The participant's channel in every file, counted from 1. The manifest's `channel` column overrides it."""

    def stream(self, source: Source, request: Request) -> Iterator[Any]:
        if source.kind in TABLE_KINDS:
            return iter([read_acoustic_table(source)])
        if "speaks" in source.options and source.others:
            request.remarks.append(OTHER_VOICES)
        return request.degraded("speech", self._decode(source))

    def probe(self, source: Source) -> float | None:
        if source.kind in TABLE_KINDS:
            probe_acoustic_table(source)
            return None
        with _open_audio(source) as audio:
            pieces = _pieces(_mono(_channels(audio, source, self.channel_of(source))), audio, source.spans)
            next(piece for piece in pieces if np.ptp(piece[2]))
        return audio.seconds if source.spans is None else seconds_within(source.spans, audio.seconds)

    def channel_of(self, source: Source) -> int | None:
        return source.options.get("channel", self.channel)

    def _decode(self, source: Source) -> Iterator[Audio]:
        with _open_audio(source) as audio:
            pieces = _pieces(_mono(_channels(audio, source, self.channel_of(source))), audio, source.spans)
            opened = -1
            for (span, _), run in groupby(pieces, key=lambda piece: piece[0]):
                for chunk in _resampled(run, audio.rate):
                    yield chunk if span == opened else replace(chunk, **_lead_in(source, span))
                    opened = span


def channel_chunks(source: Source, channel: int | None = None) -> Iterator[Audio]:
    """Chunks of samples x channels: every channel, or the one that is named."""
    with _open_audio(source) as audio:
        blocks = _channels(audio, source, channel)
        for _, run in groupby(_pieces(blocks, audio, source.spans), key=lambda piece: (piece[0], piece[2].shape[1])):
            yield from _resampled(run, audio.rate)


def seconds_of(source: Source, counted: bool = False) -> float | None:
    """The length of the whole recording: as its header gives it, or `counted` by decoding it."""
    with _open_audio(replace(source, spans=None)) as audio:
        if counted:
            return max((position + len(block) for position, block in audio.blocks), default=0) / audio.rate
        return audio.seconds


def _channels(audio: _AudioStream, source: Source, channel: int | None) -> Blocks:
    def most_channels() -> int:
        with _open_audio(replace(source, spans=None)) as whole:
            return max(block.shape[1] for _, block in whole.blocks)

    return one_channel(audio.blocks, channel, most_channels) if channel else in_phase(audio.blocks)


def _mono(blocks: Blocks) -> Blocks:
    for position, block in blocks:
        count = block.shape[1]
        yield position, block[:, 0] if count == 1 else block @ np.full(count, 1 / count, np.float32)


def _pieces(blocks: Blocks, audio: _AudioStream, spans: Spans | None) -> Iterator[Piece]:
    """What lies within the spans. It ends in an error unless there was some signal."""
    longest = _LONGEST_HOURS * 3600
    too_long = UnusableError(f"it is longer than the limit of {_LONGEST_HOURS} hours")
    if spans is None and (audio.seconds or 0) > longest:
        raise too_long
    if spans and audio.seconds and _MILLISECONDS_FROM * max(audio.seconds, 1) < spans[-1][1] < OPEN_END:
        raise UnusableError(
            f"its part is said to end at {spans[-1][1]:g} s, but the audio lasts {audio.seconds:.1f} s. "
            "Give times in seconds, not milliseconds"
        )
    bounds = np.round(np.array([(0, np.inf)] if spans is None else spans).reshape(-1, 2) * audio.rate)
    low, high, runs, reached, kept = np.inf, -np.inf, 0, 0, 0
    for position, block in blocks:
        runs += position != reached
        reached = position + len(block)
        for span in np.flatnonzero((bounds[:, 0] < reached) & (bounds[:, 1] > position)):
            first, last = np.clip(bounds[span], position, reached).astype(int)
            if len(samples := block[first - position : last - position]):
                low, high, kept = min(low, samples.min()), max(high, samples.max()), kept + len(samples)
                yield (int(span), runs), int(first), samples
        if kept > longest * audio.rate:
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

    first = next(run)
    resampler = None if rate == RATE else soxr.ResampleStream(rate, RATE, first[2][0].size)
    piece: Piece | None = first
    start, made = first[1] / rate, 0
    while piece is not None:
        native, piece = np.ascontiguousarray(piece[2]), next(run, None)
        samples = resampler.resample_chunk(native, last=piece is None) if resampler else native
        if len(samples):
            yield Audio(samples, start + made / RATE, clipped_proportion(native) if native.ndim == 1 else 0.0)
            made += len(samples)


def _lead_in(source: Source, span: int) -> dict[str, Any]:
    """What came before a span: another speaker, or a pause. Without the others' turns, neither is known."""
    if not source.spans or not source.others:
        return {}
    start, end = source.spans[span]
    # Found turns take in the silence around them, and `speaks` says where the voice begins.
    start = next((onset for onset, _ in source.options.get("speaks", ()) if start <= onset < end), start)
    previous = source.spans[span - 1][1] if span else -np.inf
    prompts = [stop for begin, stop in source.others if begin < start and stop > previous]
    if not prompts:
        return {"pause": start - previous} if span else {}
    return {"latency": start - max(prompts)} if max(prompts) < end else {}  # else it is a mere "mm" under their turn


@contextmanager
def _open_audio(source: Source) -> Iterator[_AudioStream]:
    """Audio whose blocks start at or before the source's first span."""
    begin = max(source.spans[0][0], 0) if source.spans else 0.0
    with open_source(source) as stream:
        # FFmpeg alone takes truncated WAV and damaged FLAC for whole, and decodes big-endian and G.721 WAV as noise.
        file = _open_sndfile(stream) if stream.read(4) in _SNDFILE_SIGNATURES else None
        with _sndfile(file, stream, begin) if file is not None else _ffmpeg(stream, begin) as audio:
            if not _LOWEST_RATE <= audio.rate <= _HIGHEST_RATE:
                raise UnusableError(f"its sample rate, {audio.rate} Hz, is not one that speech is recorded at")
            yield replace(audio, blocks=_finite(audio.blocks))


def _finite(blocks: Blocks) -> Blocks:
    for position, block in blocks:
        if not np.isfinite(block).all():
            raise UnusableError("it holds samples that are NaN or infinite")
        yield position, block


def _block_frames(rate: int, channels: int) -> int:
    return min(_BLOCK_SECONDS * rate, _BLOCK_VALUES // channels)


def _open_sndfile(stream: IO[bytes]) -> Any:
    """None for what only FFmpeg reads, such as AVI, or a WAV or FLAC file that does not state its length."""
    import soundfile

    stream.seek(0)
    try:
        file = soundfile.SoundFile(stream)
    except soundfile.SoundFileError:
        return None
    if 0 < file.frames < 2**62:
        return file
    _refuse_if_cut_short(file)
    file.close()
    return None


def _refuse_if_cut_short(file: Any) -> None:
    """libsndfile reads what there is of a truncated file, and says so only in its log."""
    if found := _SHORTER_THAN_DECLARED.search(file.extra_info):
        declared, there = map(int, found.groups())
        if there + file.samplerate // 10 < declared < _UNKNOWN_LENGTH:
            raise UnusableError(f"it is truncated: it holds {there / declared:.0%} of the audio that its header states")


@contextmanager
def _sndfile(file: Any, stream: IO[bytes], begin: float) -> Iterator[_AudioStream]:
    import soundfile

    def blocks() -> Blocks:
        position = min(int(begin * file.samplerate), file.frames)
        try:
            if 0 < position < file.frames:
                position = file.seek(position) if file.seekable() else 0
            while position < file.frames:
                block = file.read(_block_frames(file.samplerate, file.channels), "float32", always_2d=True)
                if not len(block):
                    raise UnusableError("it is truncated: it holds less audio than its header states")
                yield position, block
                position += len(block)
        except soundfile.LibsndfileError as error:
            raise UnusableError(f"it is truncated or damaged: {error.error_string.rstrip('.')}") from None
        if file.format == "FLAC":  # the decoder has stopped a little beyond the end of the first file
            stream.seek(max(1, stream.tell() - _FLAC_READ_AHEAD))
            if _FLAC_HEADER.search(stream.read(2 * _FLAC_READ_AHEAD)):
                raise UnusableError(f"it is several FLAC files end to end, of which only one would be read. {_JOIN}")

    with closing(file):
        _refuse_if_cut_short(file)
        yield _AudioStream(file.samplerate, file.frames / file.samplerate, blocks())


@contextmanager
def _ffmpeg(stream: IO[bytes], begin: float) -> Iterator[_AudioStream]:
    import av

    refusal = (
        _NOT_AUDIO_BUT_TEXT if _is_table(stream) else "it is not audio or video, or its header is missing or damaged"
    )
    if _is_joined_wav(stream):
        raise UnusableError(f"it is several WAV files end to end, of which only the first would be read. {_JOIN}")
    with open_container(stream, refusal) as container:
        if not container.streams.audio:
            raise UnusableError("it has no audio track")
        track = container.streams.audio[0]
        if track.codec_context is None or not track.codec_context.sample_rate:
            raise UnusableError("it is damaged, or its audio is in a format that FFmpeg cannot decode")
        seconds = float(track.duration * track.time_base) if track.duration and track.time_base else None
        if seconds is None and container.duration and len(container.streams) == 1:
            seconds = container.duration / av.time_base
        rate = track.codec_context.sample_rate
        yield _AudioStream(rate, seconds, _gathered(_frames(container, track, begin, seconds), rate))


def _is_joined_wav(stream: IO[bytes]) -> bool:
    stream.seek(0)
    if (header := stream.read(12))[:4] + header[8:] != b"RIFFWAVE":
        return False
    stream.seek(8 + int.from_bytes(header[4:8], "little"))
    return b"RIFF" in stream.read(5)  # a byte of padding may come first


def _is_table(stream: IO[bytes]) -> bool:
    stream.seek(0)
    return bool(_TABLE.match(stream.read(2**16)))


def _frames(container: Any, track: Any, begin: float, seconds: float | None) -> Blocks:
    import av

    rate, origin = track.codec_context.sample_rate, (container.start_time or 0) / av.time_base
    clocked = container.format.name != "aac"  # FFmpeg makes up raw AAC's time stamps, wrongly once its rate changes
    position = None
    try:
        if begin > 1 and clocked:  # codecs need a run-up
            container.seek(int((origin + begin - 1) * av.time_base))
        for frame in _at_one_rate(_decoded(container, track), rate):
            stamped = None if frame.time is None or not clocked else round((frame.time - origin) * rate)
            if position is None or (stamped is not None and stamped - position > rate // 10):
                position = max(stamped or 0, 0)
            yield position, frame.to_ndarray().reshape(frame.samples, -1)
            position += frame.samples
    except (av.FFmpegError, ValueError) as error:
        if isinstance(error, av.error.PatchWelcomeError) and container.format.name == "ogg":
            raise UnusableError(f"it is a chain of Ogg streams that differ in rate or channels. {_JOIN}") from None
        raise UnusableError(f"it is truncated or damaged: {getattr(error, 'strerror', error)}") from None
    # The tag that gives an MP3's delay gives its length too. That of joined takes is estimated from the file's size.
    stated_bytes = (seconds or 0) * (track.codec_context.bit_rate or 0) / 8
    tagged = container.format.name == "mp3" and origin > 0 and stated_bytes > container.size
    stated = seconds if tagged or states_duration(container) else None
    if stated and position and ends_early(position / rate + max(origin, 0), stated):
        raise UnusableError(f"it is truncated: its audio ends after {position / rate:.1f} of {stated:.1f} s")


def _decoded(container: Any, track: Any) -> Iterator[Any]:
    import av

    for packet in container.demux(track):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if not bytes(packet).startswith((b"ID3", b"TAG")):  # the tags between takes that were joined
                raise


def _at_one_rate(frames: Iterator[Any], rate: int) -> Iterator[Any]:
    """Packed float32 frames. A file that was joined from takes can change its rate and its channels midway."""
    import av

    for _, take in groupby(frames, key=lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = av.AudioResampler(format="flt", rate=rate)
        for frame in chain(take, [None]):
            yield from resampler.resample(frame)


def _gathered(frames: Blocks, rate: int) -> Blocks:
    """Join a codec's small frames, except across a gap in the time stamps or a change of channels."""
    held: list[np.ndarray] = []
    start = end = 0
    for position, frame in frames:
        channels = frame.shape[1]
        if held and (position != end or channels != held[0].shape[1] or end - start >= _block_frames(rate, channels)):
            yield start, np.concatenate(held)
            held = []
        start, end = start if held else position, position + len(frame)
        held.append(frame)
    if held:
        yield start, np.concatenate(held)
