"""Samples as a file holds them: libsndfile for WAV, FLAC and their kin, FFmpeg for all else."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from trimodal.errors import UnusableError
from trimodal.media.ffmpeg import ends_early, open_container, states_duration
from trimodal.media.sources import open_source
from trimodal.records import Source

_BLOCK_SECONDS = 30
_BLOCK_VALUES = 2**22
_LOWEST_RATE, _HIGHEST_RATE = 4_000, 768_000
_SNDFILE_SIGNATURES = (b"RIFF", b"RIFX", b"RF64", b"riff", b"fLaC", b"FORM", b"caff", b"NIST", b".snd")
_UNKNOWN_LENGTH = 0x7FFF0000  # recorders that write to a pipe declare this many bytes, or more
# The sizes of WAV and CAF, AIFF, RF64, W64 and AU, as libsndfile's log names them.
_SHORTER_THAN_DECLARED = re.compile(r"(?m)^\s*(?:data|SSND|Riff size|riff|Data Size)\s*: (\d+) \(should be (\d+)\)")

Blocks = Iterator[tuple[int, np.ndarray]]
"""The position of each block's first frame, and its float32 frames x channels."""


@dataclass(frozen=True)
class AudioStream:
    rate: int
    seconds: float | None
    blocks: Blocks


@contextmanager
def open_audio(source: Source, begin: float = 0.0) -> Iterator[AudioStream]:
    """A decoder whose blocks start at or before `begin` seconds."""
    with open_source(source) as stream:
        # FFmpeg alone takes truncated WAV and damaged FLAC for whole, and decodes big-endian and G.721 WAV as noise.
        file = _open_sndfile(stream) if stream.read(4) in _SNDFILE_SIGNATURES else None
        with _sndfile(file, begin) if file is not None else _ffmpeg(stream, begin) as decoder:
            if not _LOWEST_RATE <= decoder.rate <= _HIGHEST_RATE:
                raise UnusableError(f"its sample rate, {decoder.rate} Hz, is not one that speech is recorded at")
            yield decoder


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
def _sndfile(file: Any, begin: float) -> Iterator[AudioStream]:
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

    with closing(file):
        _refuse_if_cut_short(file)
        yield AudioStream(file.samplerate, file.frames / file.samplerate, blocks())


@contextmanager
def _ffmpeg(stream: IO[bytes], begin: float) -> Iterator[AudioStream]:
    import av

    with open_container(stream, "it is not audio or video, or its header is missing or damaged") as container:
        if not container.streams.audio:
            raise UnusableError("it has no audio track")
        track = container.streams.audio[0]
        if track.codec_context is None or not track.codec_context.sample_rate:
            raise UnusableError("it is damaged, or its audio is in a format that FFmpeg cannot decode")
        seconds = float(track.duration * track.time_base) if track.duration and track.time_base else None
        if seconds is None and container.duration and len(container.streams) == 1:
            seconds = container.duration / av.time_base
        rate = track.codec_context.sample_rate
        yield AudioStream(rate, seconds, _gathered(_frames(container, track, begin, seconds), rate))


def _frames(container: Any, track: Any, begin: float, seconds: float | None) -> Blocks:
    import av

    rate, origin = track.codec_context.sample_rate, (container.start_time or 0) / av.time_base
    packer = av.AudioResampler(format="flt")
    position = None
    try:
        if begin > 1:  # codecs need a run-up
            container.seek(int((origin + begin - 1) * av.time_base))
        for frame in container.decode(track):
            stamped = None if frame.time is None else round((frame.time - origin) * rate)
            if position is None or (stamped is not None and stamped - position > rate // 10):
                position = max(stamped or 0, 0)
            for packed in packer.resample(frame):
                yield position, packed.to_ndarray().reshape(packed.samples, -1)
                position += packed.samples
    except (av.FFmpegError, ValueError) as error:
        raise UnusableError(f"it is truncated or damaged: {getattr(error, 'strerror', error)}") from None
    tagged = container.format.name == "mp3" and origin > 0  # the tag that gives an MP3's delay gives its length too
    stated = seconds if tagged or states_duration(container) else None
    if stated and position and ends_early(position / rate + max(origin, 0), stated):
        raise UnusableError(f"it is truncated: its audio ends after {position / rate:.1f} of {stated:.1f} s")


def _gathered(frames: Blocks, rate: int) -> Blocks:
    """Join a codec's small frames, except across a gap in the time stamps."""
    held: list[np.ndarray] = []
    start = end = 0
    for position, frame in frames:
        if held and (position != end or end - start >= _block_frames(rate, frame.shape[1])):
            yield start, np.concatenate(held)
            held = []
        start, end = start if held else position, position + len(frame)
        held.append(frame)
    if held:
        yield start, np.concatenate(held)
