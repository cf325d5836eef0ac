import numpy as np
import pytest
import soundfile

from tests.support.clips import write_video
from trimodal.encoders.face.behaviour import Behaviour
from trimodal.encoders.speech.handcrafted import Prosody
from trimodal.encoders.text.tfidf import Tfidf
from trimodal.extraction.batches import plan_batches
from trimodal.extraction.worker import Task
from trimodal.media.base import Request
from trimodal.media.face.decoder import FaceDecoder
from trimodal.media.speech.decoder import AudioDecoder
from trimodal.media.text.decoder import TextDecoder
from trimodal.parallel import Pool
from trimodal.records import OPEN_END, Source


def task(source):
    kinds = {"audio": (AudioDecoder, Prosody), "video": (FaceDecoder, Behaviour), "text": (TextDecoder, Tfidf)}
    decoder, encoder = kinds[source.kind]
    return Task(source, decoder(), Request(), None, {"key": encoder()}, "", {})


def sound(path, seconds, rate, **where):
    soundfile.write(path, np.random.default_rng(0).uniform(-0.5, 0.5, seconds * rate), rate)
    return Source("audio", path, **where)


def test_long_recordings_count_by_their_seconds_and_kinds_take_turns(tmp_path):
    (tmp_path / "broken.wav").write_bytes(bytes(3_000_000))
    sources = [
        sound(tmp_path / "large.wav", 40, 96_000),
        sound(tmp_path / "long.wav", 80, 16_000),
        sound(tmp_path / "span.wav", 80, 16_000, spans=((10.0, 15.0),)),
        Source("audio", tmp_path / "broken.wav"),
        *(Source("text", inline="word " * count) for count in (1, 2, 3)),
    ]
    with Pool(1) as pool:
        batches = plan_batches(map(task, sources), pool, 60)
    assert [batch.amount for batch in batches] == [3_000_000, 80, 15, 40, 10, 5, 5]
    assert len({batch.kind for batch in batches}) == 3


def test_a_span_without_an_end_counts_by_the_seconds_to_the_end_of_its_recording(tmp_path):
    spans = {"whole": None, "open": ((30.0, OPEN_END),), "closed": ((30.0, 40.0),)}
    sources = [sound(tmp_path / f"{name}.wav", 80, 16_000, spans=own) for name, own in spans.items()]
    with Pool(1) as pool:
        batches = plan_batches(map(task, sources), pool, 60)
    assert [batch.amount for batch in batches] == [80, 50, 10]


def test_small_files_are_not_compared_by_bytes_that_their_compression_decides(tmp_path):
    noise, plain = np.random.default_rng(0).integers(0, 256, (25, 64, 64, 3), np.uint8), np.zeros((75, 64, 64, 3), "u1")
    videos = [write_video(tmp_path / f"{len(images)}.mp4", images, codec="libx264") for images in (noise, plain)]
    assert videos[0].stat().st_size > videos[1].stat().st_size
    sounds = [sound(tmp_path / f"voice.{ending}", 1, 16_000) for ending in ("wav", "ogg")]
    with Pool(1) as pool:
        batches = plan_batches(map(task, [*(Source("video", path) for path in videos), *sounds]), pool, 60)
    assert [batch.amount for batch in batches if batch.tasks[0].source.kind == "video"] == pytest.approx([3, 1])
    assert len({batch.kind for batch in batches}) == 3
