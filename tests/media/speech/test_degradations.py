import numpy as np
import pytest
import soundfile

from tests.support.voices import RATE, encode, heard, in_a_room, voice, write
from trimodal.encoders.speech.handcrafted import Prosody
from trimodal.media.degradations import DEGRADATIONS


def degradation(kind, strength):
    return DEGRADATIONS.build(kind, {"strength": strength})


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "a.wav", 0.01 * in_a_room(voice(6)))


@pytest.mark.parametrize(("strength", "snr"), [(0.5, 15), (1, 0)])
def test_noise_has_the_stated_ratio(path, strength, snr):
    clean = heard(path)
    noise = heard(path, degradation=degradation("audio_noise", strength)) - clean
    assert 10 * np.log10(clean.var() / noise.var()) == pytest.approx(snr, abs=0.1)


def test_clipping_has_the_stated_limit(path):
    clean = heard(path)
    limit = np.abs(clean).max() * 10 ** (-15 / 20)
    np.testing.assert_allclose(
        heard(path, degradation=degradation("audio_clipped", 0.5)), np.clip(clean, -limit, limit), rtol=1e-5
    )


@pytest.mark.parametrize(("hertz", "gain"), [(100, 0), (1000, 1), (5000, 0)])
def test_the_telephone_passes_its_band_alone(tmp_path, hertz, gain):
    path = write(tmp_path / "a.wav", np.sin(2 * np.pi * hertz * np.arange(32 * RATE) / RATE))
    samples = heard(path, degradation=degradation("audio_telephone", 0.5))[RATE:]
    assert np.abs(samples).max() == pytest.approx(gain, abs=0.025)


def test_dropouts_lose_the_stated_share_and_leave_the_rest(path):
    samples = heard(path, degradation=degradation("audio_dropouts", 0.6))
    assert (samples == 0).mean() == pytest.approx(0.3, abs=0.011)
    np.testing.assert_array_equal(samples[samples != 0], heard(path)[samples != 0])


@pytest.mark.parametrize("kind", ["audio_noise", "audio_dropouts"])
def test_the_seed_decides_the_degradation(path, kind):
    first, again, other = (heard(path, degradation=degradation(kind, 0.5), seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("kind", ["audio_noise", "audio_clipped", "audio_dropouts"])
def test_quality_falls_as_the_degradation_grows(shared, kind):
    path = shared / "data/librispeech/librispeech-1995-1837-0001.wav"
    qualities = [
        encode(Prosody(), path, degradation=level and degradation(kind, level)).quality for level in (None, 0.3, 0.6, 1)
    ]
    assert np.all(np.diff(qualities) < 0), qualities
    assert qualities[0] > 0.95
    assert 0.1 < qualities[-1] < 0.5


def test_clipping_is_seen_before_resampling_hides_it(tmp_path):
    clean = voice(3, rate=44_100)
    assert encode(Prosody(), write(tmp_path / "a.wav", clean, 44_100, "PCM_16")).quality > 0.8
    soundfile.write(tmp_path / "b.wav", np.clip(8 * clean, -1, 1), 44_100, "PCM_16")
    assert encode(Prosody(), tmp_path / "b.wav").quality < 0.4


@pytest.mark.parametrize("slope", [0, 0.5, 1])
def test_noise_of_any_colour_without_speech_is_poor_but_above_the_floor(tmp_path, slope):
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(10 * RATE))
    noise = np.fft.irfft(spectrum / np.maximum(np.arange(len(spectrum)), 200) ** slope)
    assert 0.1 < encode(Prosody(), write(tmp_path / "a.wav", noise / np.abs(noise).max())).quality < 0.3
