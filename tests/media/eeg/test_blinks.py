"""Simulated blinks in real EEG, from which its authors removed the real ones."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from tests.support import eeg_replicas as replicas
from tests.support.eeg_signals import SITES, blinks, by_name, decode, encode, in_file_order, noise, write_fif
from trimodal.media.eeg.blinks import without_blinks
from trimodal.media.eeg.butterworth import forward_and_backward
from trimodal.media.eeg.ica import component_following
from trimodal.records import Source
from trimodal.results.saved_model import SavedModel

RATE = 125
BLINKS = blinks(60, RATE)


@pytest.fixture(autouse=True)
def one_thread():
    import scipy.linalg  # noqa: F401 (the limit reaches only the libraries that are loaded)

    with threadpool_limits(1):
        yield


@pytest.fixture
def through(tmp_path):
    def decoded(signal, labels=SITES, **settings):
        return in_file_order(decode(write_fif(tmp_path / "a.fif", signal, labels, RATE), **settings), labels)

    return decoded


def left_over(cleaned, clean, added=BLINKS):
    return np.sum((cleaned - clean) ** 2) / np.sum(added**2)


@pytest.mark.parametrize("sign", [1, -1])
def test_blinks_go_and_the_signal_between_them_stays(through, real_eeg, sign):
    clean = sign * real_eeg + np.linspace(-20_000, 20_000, 19)[:, None]
    cleaned = through(clean + sign * BLINKS)
    assert left_over(cleaned, clean) < 0.04
    assert np.isclose(cleaned, clean + sign * BLINKS, rtol=0, atol=1e-6).all(axis=0).mean() > 0.6
    np.testing.assert_array_equal(through(clean + sign * BLINKS), cleaned)


def test_band_power_comes_back(tmp_path, real_eeg):
    clean, cleaned, blinking = (
        by_name(encode(write_fif(tmp_path / "a.fif", signal, rate=RATE), media={"remove_blinks": remove}))
        for signal, remove in ((real_eeg, False), (real_eeg + BLINKS, True), (real_eeg + BLINKS, False))
    )
    assert blinking["Fp1.delta"] > clean["Fp1.delta"] + 1.5
    assert cleaned == pytest.approx(clean, abs=0.25)
    assert cleaned["O1.alpha"] == pytest.approx(clean["O1.alpha"], abs=0.03)


def test_what_has_no_blinks_or_cannot_show_them_stays_as_it_is(through, real_eeg):
    popping = real_eeg.copy()
    popping[0] += BLINKS[0]
    blinking = real_eeg + BLINKS
    for signal, labels in (
        (real_eeg, SITES),
        (popping, SITES),
        (blinking[:, : 15 * RATE], SITES),
        (blinking[:6], SITES[:6]),
        (blinking[2:], SITES[2:]),
    ):
        np.testing.assert_allclose(through(signal, labels), signal, atol=1e-4)


def test_dead_and_loose_channels_neither_change_nor_spread(through, real_eeg):
    signal = real_eeg + BLINKS
    signal[2], signal[5] = 7.0, np.random.default_rng(0).normal(0, 2000, signal.shape[1])
    cleaned, others = through(signal), np.delete(np.arange(19), [2, 5])
    np.testing.assert_allclose(cleaned[[2, 5]], signal[[2, 5]], atol=1e-3)
    assert left_over(cleaned[others], real_eeg[others]) < 0.04


def test_blinks_go_from_stretches_with_steps_between_them_and_from_a_long_recording(tmp_path, real_eeg):
    from scipy.signal import resample_poly

    clean = np.tile(resample_poly(real_eeg, 2, 1, axis=1), 6)[:, : 310 * 250]
    clean += np.repeat(np.random.default_rng(0).normal(0, 2000, (19, 31)), 2500, axis=1)
    added, markers = blinks(310, 250, every=5), [f"New Segment,,{2500 * part + 1},1,0" for part in range(31)]
    cleaned = in_file_order(decode(replicas.brainvision(tmp_path / "a.vhdr", clean + added, markers)))
    assert left_over(cleaned, clean, added) < 0.04
    assert left_over(cleaned[:, -2500:], clean[:, -2500:], added[:, -2500:]) < 0.1


def test_rounding_does_not_change_how_real_blinks_are_removed(shared):
    corrected = 0
    for path in sorted((shared / "data" / "mumtaz").glob("*EO.edf"))[::2]:
        (chunk,) = decode(Source("eeg", path), remove_blinks=False)
        rounded = chunk.samples * np.random.default_rng(0).normal(1, 1e-7, chunk.samples.shape)
        (one,), (other,) = (without_blinks([replace(chunk, samples=samples)]) for samples in (chunk.samples, rounded))
        np.testing.assert_allclose(one.samples, other.samples, rtol=0, atol=0.05)
        corrected += bool(one.blinks)
    assert corrected > 20


def test_the_component_is_one_of_scikit_learn_s_and_none_follows_a_mixture():
    from sklearn.decomposition import FastICA

    rng = np.random.default_rng(0)
    sources, mixing = rng.laplace(size=(6, 4000)), rng.standard_normal((6, 6))
    samples = mixing @ sources
    weights, pattern = component_following(sources[0] + 0.5 * sources[1], samples, 0.7)
    theirs = FastICA(random_state=0).fit_transform(samples.T).T
    assert np.abs(np.corrcoef(weights @ samples, theirs)[0, 1:]).max() > 0.995
    assert abs(np.corrcoef(pattern, mixing[:, 0])[0, 1]) > 0.995
    assert weights @ pattern == pytest.approx(1)
    assert component_following(sources.sum(axis=0), samples, 0.7) is None


def test_a_model_of_the_first_release_keeps_its_preprocessing():
    folder = Path(__file__).parents[2] / "results" / "format1" / "models" / "ridge"
    assert "remove_blinks" not in json.loads((folder / "model.json").read_text())["recipe"]["media"]["eeg"]
    decoder = SavedModel.load(folder).recipe.decoders["eeg"]
    assert (decoder.remove_blinks, decoder.bad_marks, decoder.stored_reference, decoder.rate) == (
        False,
        (),
        "none",
        250,
    )


@pytest.mark.parametrize("length", [1, 2, 40, 3000])
@pytest.mark.parametrize(("rate", "order", "edges"), [(100, 2, (1, 15)), (40, 2, (1, 15)), (40, 4, 15), (500, 4, 15)])
def test_the_filters_are_scipy_s(length, rate, order, edges):
    from scipy.signal import butter, sosfiltfilt

    signal = noise(2, length, rate=1).cumsum(axis=1) + 500
    sections = butter(order, edges, "lowpass" if edges == 15 else "bandpass", fs=rate, output="sos")
    expected = sosfiltfilt(sections, signal, padtype="even", padlen=min(rate, length - 1))
    np.testing.assert_allclose(forward_and_backward(signal, rate, order, edges), expected, atol=1e-6)
