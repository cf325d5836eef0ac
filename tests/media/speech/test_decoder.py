import struct
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
from scipy.signal import correlate

from tests.support.voices import RATE, chunks, encode, heard, in_a_room, voice, write
from trimodal.encoders.speech.handcrafted import Prosody
from trimodal.errors import UnusableError
from trimodal.media.base import Request
from trimodal.media.speech.decoder import AudioDecoder
from trimodal.records import OPEN_END, Source

GLIDE = (120, 190)


def compressed(path, codec, rate=48_000, seconds=6, options=None, layout="mono"):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate, layout=layout)
        container.metadata["title"] = stream.metadata["title"] = "interview"
        frame = av.AudioFrame.from_ndarray(voice(seconds, GLIDE, rate=rate)[None].astype(np.float32), "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.mark.parametrize(
    ("name", "rate", "subtype", "channels"),
    [
        ("a.wav", 44_100, "PCM_24", 1),
        ("a.wav", 8_000, "ULAW", 1),
        ("a.wav", 22_050, "PCM_U8", 2),
        ("a.wav", 96_000, "DOUBLE", 10),
        ("a.flac", 48_000, "PCM_16", 2),
        ("a.aiff", 11_025, "PCM_16", 1),
        ("a.rf64", 16_000, "PCM_32", 1),
        ("a.w64", 16_000, "FLOAT", 1),
    ],
)
def test_any_rate_depth_and_channel_count_gives_the_same_samples(tmp_path, name, rate, subtype, channels):
    path = write(tmp_path / name, np.tile(voice(2, rate=rate)[:, None], channels), rate, subtype)
    samples = heard(path)
    assert samples.dtype == np.float32
    np.testing.assert_allclose(samples[200:-200], voice(2)[200:-200], atol=0.02)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "mp3"), ("a.m4a", "aac"), ("a.ogg", "libopus"), ("a.mkv", "flac")]
)
def test_compressed_audio_keeps_its_clock_also_after_a_seek(tmp_path, name, codec):
    path, expected = compressed(tmp_path / name, codec), voice(6, GLIDE)
    assert np.corrcoef(heard(path)[: 5 * RATE], expected[: 5 * RATE])[0, 1] > 0.98
    (chunk,) = chunks(path, spans=((3.0, 5.0),))
    assert (chunk.start, chunk.end) == pytest.approx((3, 5))
    lags = [chunk.samples @ expected[3 * RATE + lag : 5 * RATE + lag] for lag in range(-800, 801)]
    assert abs(np.argmax(lags) - 800) <= RATE // 1000


def test_a_file_is_read_by_its_content_whatever_its_extension(tmp_path):
    path = compressed(tmp_path / "a.m4a", "aac")
    np.testing.assert_array_equal(heard(path), heard(path.rename(tmp_path / "a.wav")))


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.mkv", "flac"), ("a.wav", "pcm_s16le")])
def test_tags_that_are_not_utf8_do_no_harm(tmp_path, name, codec):
    path = compressed(tmp_path / name, codec, seconds=1)
    expected, content = heard(path), path.read_bytes()
    assert b"interview" in content
    path.write_bytes(content.replace(b"interview", "访谈录音1".encode("gbk")))
    np.testing.assert_array_equal(heard(path), expected)


def test_a_big_endian_wav_is_not_read_as_noise(tmp_path):
    soundfile.write(tmp_path / "a.wav", voice(1), RATE, "PCM_16", endian="BIG")
    np.testing.assert_allclose(heard(tmp_path / "a.wav"), voice(1), atol=1e-4)


def test_a_video_gives_its_sound(shared):
    assert len(heard(shared / "data/grid/bbaf2n.mpg", kind="video")) / RATE == pytest.approx(3, abs=0.05)


def test_chunks_join_without_a_seam(tmp_path):
    time = np.arange(65 * 44_100) / 44_100
    found = chunks(write(tmp_path / "a.wav", np.sin(2 * np.pi * 220 * time), 44_100))
    assert len(found) == 3
    assert [chunk.start for chunk in found[1:]] == pytest.approx([chunk.end for chunk in found[:-1]])
    expected = np.sin(2 * np.pi * 220 * np.arange(65 * RATE) / RATE)
    np.testing.assert_allclose(np.concatenate([c.samples for c in found])[300:-300], expected[300:-300], atol=1e-3)


def test_channels_wired_in_reverse_do_not_cancel_and_one_can_be_chosen(tmp_path):
    left = voice(1)
    np.testing.assert_allclose(heard(write(tmp_path / "a.wav", np.c_[left, -left])), left, atol=1e-6)
    source = Source("audio", write(tmp_path / "b.wav", np.c_[left, voice(1, 220)]))
    np.testing.assert_allclose(
        next(AudioDecoder(channel=2).stream(source, Request())).samples, voice(1, 220), atol=1e-6
    )
    with pytest.raises(UnusableError, match="only 2"):
        AudioDecoder(channel=3).probe(source)


def test_polarity_may_change_at_any_time(tmp_path):
    left = voice(40)
    right = left * np.repeat([1, -1, 1, -1], [3 * RATE, 9 * RATE, 21 * RATE, 7 * RATE])
    wrong = np.abs(heard(write(tmp_path / "a.wav", np.c_[left, 0.9 * right])) - 0.95 * left) > 1e-4
    assert wrong.sum() < 3 * 0.52 * RATE  # at each change, at most the stretch that is judged as one


@pytest.mark.parametrize(("suffix", "codec"), [("mp3", "mp3"), ("aac", "aac")])
@pytest.mark.parametrize("rates", [(44_100, 48_000), (48_000, 22_050)])
def test_takes_of_other_rates_and_channels_are_read_as_one_recording(tmp_path, suffix, codec, rates):
    takes = [
        compressed(tmp_path / f"{layout}.{suffix}", codec, rate, 3, layout=layout).read_bytes()
        for rate, layout in zip(rates, ("mono", "stereo"), strict=True)
    ]
    (tmp_path / "joined").write_bytes(b"".join(takes))
    for options in ({}, {"channel": 2}):
        found = chunks(tmp_path / "joined", options=options)
        samples, expected = np.concatenate([chunk.samples for chunk in found]), voice(3, GLIDE)[RATE : 2 * RATE]
        assert (len(samples) / RATE, found[-1].end) == pytest.approx((6, 6), abs=0.25)
        for take in (samples[RATE // 2 : 5 * RATE // 2], samples[7 * RATE // 2 : 11 * RATE // 2]):
            assert correlate(take, expected, "valid").max() > 0.6 * expected @ expected


@pytest.mark.parametrize(
    ("suffix", "subtype", "cause"),
    [
        ("wav", "PCM_16", "several WAV files"),
        ("flac", "PCM_16", "several FLAC files"),
        ("ogg", "VORBIS", "chain of Ogg"),
    ],
)
def test_joined_takes_that_cannot_be_followed_are_refused_as_such(tmp_path, suffix, subtype, cause):
    takes = [
        write(tmp_path / f"a.{suffix}", voice(2, rate=rate), rate, subtype).read_bytes() for rate in (RATE, 44_100)
    ]
    (tmp_path / "joined").write_bytes(b"".join(takes))
    with pytest.raises(UnusableError, match=cause):
        chunks(tmp_path / "joined")


def test_the_manifests_channel_overrides_the_recipes(tmp_path):
    source = Source("audio", write(tmp_path / "a.wav", np.c_[voice(1), voice(1, 220)]), options={"channel": 1})
    np.testing.assert_allclose(next(AudioDecoder(channel=2).stream(source, Request())).samples, voice(1), atol=1e-6)


def test_a_span_in_milliseconds_is_refused_but_an_open_one_is_not(tmp_path):
    path = write(tmp_path / "a.wav", voice(3))
    assert len(heard(path, spans=((1.0, OPEN_END),))) == len(heard(path, spans=((1.0, 60.0),))) == 2 * RATE
    with pytest.raises(UnusableError, match="milliseconds"):
        chunks(path, spans=((0.0, 2500.0),))


def test_spans_select_samples_and_know_what_came_before(tmp_path):
    samples = voice(10, GLIDE)
    path, spans = write(tmp_path / "a.wav", samples), ((2.0, 3.0), (3.5, 4.0), (5.0, 5.5), (6.8, 99.0))
    found = chunks(path, spans=spans, others=((0.0, 1.25), (4.5, 7.0)))
    assert [(chunk.start, chunk.end) for chunk in found] == [*spans[:3], (6.8, 10)]
    np.testing.assert_allclose(found[1].samples, samples[56_000:64_000], atol=1e-6)
    assert [chunk.latency for chunk in found] == [0.75, None, None, pytest.approx(-0.2)]
    assert [chunk.pause for chunk in found] == [None, 0.5, None, None]
    assert AudioDecoder().probe(Source("audio", path, spans=spans)) == pytest.approx(5.2)
    with pytest.raises(UnusableError, match="outside the audio"):
        chunks(path, spans=((20.0, 30.0),))


def test_a_wav_from_a_recorder_that_never_wrote_its_length_is_read(tmp_path):
    content = bytearray(write(tmp_path / "a.wav", voice(2), subtype="PCM_16").read_bytes())
    for unknown in (0xFFFFFFFF, 0):
        content[4:8] = content[40:44] = struct.pack("<I", unknown)
        (tmp_path / "b.wav").write_bytes(content)
        np.testing.assert_array_equal(heard(tmp_path / "b.wav"), heard(tmp_path / "a.wav"))


def _cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def _holed(path):
    content = write(path, in_a_room(voice(4)), subtype="PCM_16").read_bytes()
    middle = len(content) // 2
    path.write_bytes(content[:middle] + bytes(200) + content[middle + 200 :])


def _headless(path):
    path.write_bytes(write(path, in_a_room(voice(8)), subtype="PCM_24").read_bytes()[4096:])


BAD = {
    "empty.wav": (lambda path: path.touch(), "it is empty"),
    "header.wav": (lambda path: write(path, np.zeros(0), subtype="PCM_16"), "no samples"),
    "silent.wav": (lambda path: write(path, np.zeros(RATE)), "silent"),
    "constant.wav": (lambda path: write(path, np.full(44_100, 0.2), 44_100), "constant"),
    "nan.wav": (lambda path: write(path, np.r_[voice(1), np.nan]), "NaN"),
    "text.wav": (lambda path: path.write_text("participant,label\n" * 50), "not audio"),
    "table.csv": (lambda path: path.write_text("name;frameTime;F0\n'unknown';0.01;2.5e+01\n"), "a table.*npy"),
    "headless.wav": (_headless, "header is missing"),
    "cut.wav": (lambda path: _cut(write(path, voice(4))), "truncated"),
    "cut.rf64": (lambda path: _cut(write(path, voice(4))), "truncated"),
    "cut.w64": (lambda path: _cut(write(path, voice(4))), "truncated"),
    "cut.au": (lambda path: _cut(write(path, voice(4))), "truncated"),
    "holed.flac": (_holed, "damaged"),
    "cut.flac": (lambda path: _cut(write(path, voice(4), subtype="PCM_16")), "truncated"),
    "cut.mkv": (lambda path: _cut(compressed(path, "flac")), "truncated"),
    "cut.mp3": (lambda path: _cut(compressed(path, "mp3")), "truncated"),
    "cut.m4a": (lambda path: _cut(compressed(path, "aac", options={"movflags": "faststart"})), "truncated"),
    "slow.wav": (lambda path: write(path, voice(1), 10), "sample rate"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_with_the_true_reason(tmp_path, name):
    make, reason = BAD[name]
    make(tmp_path / name)
    with pytest.raises(UnusableError, match=reason):
        chunks(tmp_path / name)
    with pytest.raises(UnusableError, match=reason):
        AudioDecoder().probe(Source("audio", tmp_path / name))


def test_memory_does_not_hold_a_long_recording(tmp_path):
    minutes, minute = 20, np.tile(in_a_room(voice(2), np.zeros(RATE)), 20)
    with soundfile.SoundFile(tmp_path / "a.wav", "w", RATE, 1, "PCM_16") as file:
        for _ in range(minutes):
            file.write(minute)
    encode(Prosody(), write(tmp_path / "imports.wav", voice(1)))
    tracemalloc.start()
    sink = Prosody().open()
    for chunk in AudioDecoder().stream(Source("audio", tmp_path / "a.wav"), Request()):
        sink.push(chunk)
    features = sink.finish()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert features.seconds == pytest.approx(60 * minutes)
    assert peak < 4 * minutes * len(minute)  # its samples alone, as float32
