import weakref

import numpy as np
import pytest

from tests.support import plain_eeg as plain
from tests.support.eeg_signals import (
    SITES,
    by_name,
    decode,
    encode,
    noise,
    preprocessed,
    tone,
    write_edf,
    write_fif,
    write_mat,
)
from trimodal.encoders import ENCODERS
from trimodal.encoders.eeg.aperiodic import Aperiodic
from trimodal.encoders.eeg.filters import Filter
from trimodal.encoders.eeg.spectra import segment_spectra
from trimodal.encoders.eeg.windows import Step
from trimodal.errors import UnusableError, UserError
from trimodal.media.base import Request
from trimodal.media.degradations import DEGRADATIONS
from trimodal.media.eeg.decoder import EegDecoder
from trimodal.records import Source

HANDCRAFTED = ["bandpower", "covariance", "asymmetry", "eeg_statistics"]


@pytest.fixture(scope="module")
def modma(tmp_path_factory):
    net = noise(129, seconds=315) + np.linspace(-54_000, 5_000, 129)[:, None] + tone(50, 30, seconds=315)
    net[128] = 0
    return net, write_mat(tmp_path_factory.mktemp("modma") / "a.mat", net)


@pytest.fixture(scope="module")
def real(shared):
    import mne

    raw = mne.io.read_raw(shared / "data" / "eegmat" / "Subject03_1.edf", verbose="error")
    return raw.get_data(range(19), units="uV")


@pytest.mark.parametrize("rate", [100, 250, 512, 600.615])
def test_a_tone_has_its_power_whatever_the_rate(tmp_path, rate):
    signal = noise(2, rate=rate) / 20 + np.array([tone(10, 20, rate=rate), tone(10, 40, rate=rate)])
    source = write_fif(tmp_path / "a.fif", signal, ["F3", "F4"], rate)
    power = by_name(encode(source))
    assert np.exp(power["F3.alpha"]) == pytest.approx(20**2 / 2, rel=0.01)
    assert power["F3.alpha_share"] == pytest.approx(0, abs=0.01)
    assert by_name(encode(source, "asymmetry")) == {"F4/F3.alpha": pytest.approx(np.log(4), abs=0.01)}


def test_a_band_beyond_the_file_s_rate_is_unmeasured(tmp_path):
    power = by_name(encode(write_fif(tmp_path / "a.fif", noise(rate=64), rate=64)))
    assert np.isnan(power["Cz.gamma"])
    assert np.isfinite(power["Cz.beta"])


@pytest.mark.parametrize("kind", ["bandpower", "covariance"])
def test_real_eeg_gives_what_mne_and_scipy_give(shared, kind):
    import mne

    path = shared / "data" / "eegmat" / "Subject03_1.edf"
    raw = mne.io.read_raw(path, verbose="error").pick([f"EEG {site}" for site in SITES])
    expected = getattr(plain, kind)(plain.referenced_windows(raw, "average"), 125)
    features = encode(Source("eeg", path), kind, channels="10-20")
    np.testing.assert_allclose(features.pooled(), expected.mean(axis=0), atol=0.02)


def test_tridep_s_first_pipeline(modma):
    net, source = modma
    settings = {"channels": "tridep-29", "reference": "average", "notch": [], "max_windows": 30}
    features = encode(source, "eeg_statistics", reject_artefacts=False, **settings)
    assert features.values.shape == (30, 290)
    assert features.names[:2] == ("Fp2.mean", "Fp2.kurtosis")
    assert features.times[:, 0].tolist() == list(range(0, 300, 10))
    # SciPy pads the start by 27 samples only, so its first window differs.
    np.testing.assert_allclose(features.values[1:], plain.tridep_statistics(net)[1:], rtol=2e-3, atol=1e-3)


def test_tridep_s_second_pipeline(modma):
    from mne import filter

    net, source = modma
    expected = filter.resample(net[np.array(plain.TRIDEP_19) - 1], 200, 250, npad="auto", verbose="error")
    expected = filter.filter_data(expected, 200, 0.3, 75, verbose="error")
    expected = plain.windows_of(filter.notch_filter(expected, 200, 50, verbose="error"), 1000)
    settings = {"rate": 200, "band": (0.3, 75), "filter": "fir", "notch": [50], "reference": "recorded"}
    ours = preprocessed(source, channels="tridep-19", window_seconds=5, max_windows=60, **settings)
    assert ours.shape == (60, 19, 1000)
    np.testing.assert_allclose(ours, expected[:60], atol=0.3)


@pytest.mark.parametrize("kind", HANDCRAFTED)
def test_channel_order_changes_no_feature(tmp_path, real, kind):
    order = np.random.default_rng(0).permutation(19)
    straight = encode(write_edf(tmp_path / "a.edf", real, rate=125), kind)
    shuffled = encode(write_edf(tmp_path / "b.edf", real[order], np.array(SITES)[order], rate=125), kind)
    assert shuffled.names == straight.names
    np.testing.assert_array_equal(shuffled.values, straight.values)


def test_extra_channels_leave_the_band_power_of_the_others(tmp_path):
    signal = noise(23)
    small = by_name(encode(write_fif(tmp_path / "a.fif", signal[:19])))
    large = by_name(encode(write_fif(tmp_path / "b.fif", signal, [*SITES, "AF3", "AF4", "Oz", "POz"])))
    assert {name: large[name] for name in small} == pytest.approx(small, abs=1e-4)


@pytest.mark.parametrize("kind", HANDCRAFTED)
@pytest.mark.parametrize("fault", ["flat", "loose", "marked"])
def test_a_bad_channel_is_unmeasured_and_as_if_absent(tmp_path, real, kind, fault):
    signal = real.copy()
    signal[2] = {"flat": 123.0, "loose": noise(1, 60, 125)[0] * 100, "marked": signal[2]}[fault]
    broken = encode(write_fif(tmp_path / "a.fif", signal, rate=125, bads=["F3"] * (fault == "marked")), kind)
    without = encode(write_fif(tmp_path / "b.fif", np.delete(real, 2, 0), np.delete(SITES, 2), 125), kind)
    assert {name for name, value in by_name(broken).items() if np.isnan(value)} == {
        name for name in broken.names if "F3" in name
    }
    measured = {name: value for name, value in by_name(broken).items() if "F3" not in name}
    assert measured == pytest.approx(by_name(without), rel=5e-3, abs=5e-3)
    assert broken.quality == pytest.approx(without.quality * 18 / 19, abs=1e-3)


def test_a_dead_channel_barely_moves_the_covariances_of_the_others(tmp_path, real):
    whole = encode(write_fif(tmp_path / "a.fif", real, rate=125), "covariance").pooled()
    holed = encode(write_fif(tmp_path / "b.fif", real, rate=125, bads=["F3"]), "covariance").pooled()
    assert np.nanmean(np.abs(holed - whole)) < 0.03


def test_a_dropout_loses_its_windows_only(tmp_path):
    signal = noise(seconds=40)
    signal[:, 8 * 250 : 16 * 250] = 0
    features = encode(write_fif(tmp_path / "a.fif", signal))
    assert features.times[:, 0].tolist() == [0, 4, 16, 20, 24, 28, 32, 36]
    assert features.quality == pytest.approx(0.8, abs=0.05)


def test_spikes_lower_the_quality(tmp_path):
    signal = noise()
    signal[:, 500::1000] += 800
    assert encode(write_fif(tmp_path / "a.fif", signal)).quality == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("mains", [50, 60])
def test_mains_is_notched_and_lowers_the_quality(tmp_path, mains):
    signal = noise(3, seconds=40)
    clean = write_fif(tmp_path / "a.fif", signal, SITES[:3])
    humming = write_fif(tmp_path / "b.fif", signal + tone(mains, 100, seconds=40), SITES[:3])
    wide = {"rate": 250, "band": (0.5, 100)}
    np.testing.assert_allclose(preprocessed(humming, **wide)[1:-1], preprocessed(clean, **wide)[1:-1], atol=0.1)
    assert encode(humming).quality < 0.55 < 0.9 < encode(clean).quality


def test_dead_channels_are_seeded_and_grow_with_strength(tmp_path):
    source = write_fif(tmp_path / "a.fif", noise())

    def dead(strength, seed):
        features = encode(
            source, degradation=DEGRADATIONS.build("eeg_dead_channels", {"strength": strength}), seed=seed
        )
        return {name.partition(".")[0] for name, value in by_name(features).items() if np.isnan(value)}

    assert (len(dead(0.1, 0)), len(dead(0.5, 0))) == (2, 10)
    assert dead(0.1, 0) < dead(0.5, 0) == dead(0.5, 0) != dead(0.5, 1)
    with pytest.raises(UnusableError, match="flat"):
        dead(1, 0)


def test_mains_hum_lies_at_its_frequency_and_grows_with_strength(tmp_path):
    source = write_fif(tmp_path / "a.fif", noise())
    degradations = [
        DEGRADATIONS.build("eeg_mains", {"strength": strength, "frequency": 60}) for strength in (0.01, 0.3, 1)
    ]
    qualities = [encode(source, degradation=degradation).quality for degradation in (None, *degradations)]
    assert (np.diff(qualities) < 0).all()
    (chunk,) = EegDecoder().stream(source, Request(degradation=degradations[-1]))
    assert np.abs(np.fft.rfft(chunk.samples[0])).argmax() / 20 == 60
    assert chunk.samples.std() == pytest.approx(100 * 10, rel=0.25)


def test_absent_channels_are_named(tmp_path):
    source = write_fif(tmp_path / "a.fif", noise(2), ["O1", "O2"])
    with pytest.raises(UnusableError, match="none of the channel pairs Fp1/Fp2"):
        encode(source, "asymmetry")
    with pytest.raises(UnusableError, match="none of the channels T7; it has O1, O2"):
        encode(source, channels=["T3"])


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("bandpower", {"band": [1, 70]}, "below half the rate"),
        ("bandpower", {"bands": {"high": [50, 90]}}, "bands.high must lie within"),
        ("bandpower", {"channels": "1020"}, "10-20"),
        ("labram", {"rate": 250}, "must be 200"),
    ],
)
def test_impossible_settings_are_mistakes(kind, settings, message):
    with pytest.raises(UserError, match=message):
        ENCODERS.build(kind, settings)


def test_encoders_that_preprocess_alike_filter_once_and_give_what_they_give_alone(tmp_path, monkeypatch):
    source = write_fif(tmp_path / "a.fif", noise(seconds=300))
    wanted = [("bandpower", {}), ("covariance", {}), ("aperiodic", {}), ("bandpower", {"reference": "recorded"})]
    filtered, apply = [], Filter.apply
    monkeypatch.setattr(Filter, "apply", lambda *arguments: filtered.append(1) or apply(*arguments))
    alone = [encode(source, kind, **settings).values for kind, settings in wanted]
    blocks, chunks = len(filtered) // len(wanted), decode(source)
    assert len(chunks) > 1
    filtered.clear()
    monkeypatch.setattr(Aperiodic, "encode", _then_erasing(Aperiodic.encode))
    for (kind, settings), expected in reversed(list(zip(wanted, alone, strict=True))):
        sink = ENCODERS.build(kind, settings).open()
        for chunk in chunks:
            sink.push(chunk)
        np.testing.assert_array_equal(sink.finish().values, expected)
    assert len(filtered) == 2 * blocks


def _then_erasing(method):
    def erasing(encoder, windows):
        values = method(encoder, windows)
        windows.samples[:] = 0
        return values

    return erasing


def test_the_windows_go_with_their_chunk(tmp_path):
    (chunk,) = decode(write_fif(tmp_path / "a.fif", noise()))
    step = weakref.ref(Step.first(ENCODERS.build("bandpower", {}), chunk))
    assert step() is not None
    del chunk
    assert step() is None


@pytest.mark.parametrize("mode", ["complex", "psd"])
@pytest.mark.parametrize(("size", "overlap"), [(256, True), (125, True), (250, False), (2000, True)])
def test_segment_spectra_are_scipy_s(mode, size, overlap):
    from scipy.signal import spectrogram

    signal, used = noise(3, 4).astype(np.float32) + 5, min(size, 1000)
    frequencies, _, expected = spectrogram(signal, 250, "hann", used, used // 2 if overlap else 0, mode=mode)
    found = segment_spectra(signal, 250, size, mode, overlap)
    np.testing.assert_allclose(found[0], frequencies)
    np.testing.assert_allclose(found[1], expected, atol=1e-5)
