"""Decoding a tiny video and sounds that are made on the spot, since importing a library proves nothing."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import av
import numpy as np

from trimodal.media.base import DECODERS, Request
from trimodal.media.face.video import read_frames
from trimodal.media.speech.audio import RATE
from trimodal.records import Source

_FRAMES, _GREY, _HERTZ = 5, 120, 440
_WRITTEN_RATE = 44100
_SOUNDS = {"wav": "pcm_s16le", "flac": "flac", "mp3": "mp3", "m4a": "aac"}


def check_decoding() -> str:
    """What was decoded. It raises if a decoder fails, or gives something other than what was written."""
    with TemporaryDirectory() as folder:
        frames = list(read_frames(Source("video", _write_video(Path(folder, "grey.mp4")))))
        if len(frames) != _FRAMES or any(one.image is None or abs(one.image.mean() - _GREY) > 8 for one in frames):
            raise RuntimeError(f"a video of {_FRAMES} grey frames came back otherwise")
        for suffix, codec in _SOUNDS.items():
            source = Source("audio", _write_tone(Path(folder, f"tone.{suffix}"), codec))
            samples = np.concatenate([one.samples for one in DECODERS.build("speech", {}).stream(source, Request())])
            hertz = np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples)
            if abs(hertz - _HERTZ) > 5:
                raise RuntimeError(f"a tone of {_HERTZ} Hz in a .{suffix} file came back as {hertz:.0f} Hz")
    return f"decodes mp4, {', '.join(_SOUNDS)}"


def _write_video(path: Path) -> Path:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", 25, width=64, height=64)
        for _ in range(_FRAMES):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((64, 64, 3), _GREY, np.uint8), "rgb24")))
        container.mux(stream.encode())
    return path


def _write_tone(path: Path, codec: str) -> Path:
    tone = 0.3 * np.sin(2 * np.pi * _HERTZ * np.arange(_WRITTEN_RATE, dtype=np.float32) / _WRITTEN_RATE)
    frame = av.AudioFrame.from_ndarray(tone[None], "flt", "mono")
    frame.sample_rate = _WRITTEN_RATE
    with av.open(str(path), "w") as container:
        stream = cast(av.AudioStream, container.add_stream(codec, _WRITTEN_RATE, layout="mono"))
        container.mux([*stream.encode(frame), *stream.encode()])
    return path
