import json
import runpy
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest

from tests.support.clips import encode, images_of, named, painted, plain_track, produce, track_images, write_video
from trimodal.encoders.face.pulse import Pulse
from trimodal.files import shipped
from trimodal.media.face.track import aligned_crop
from trimodal.records import Missing, Source

TINT = np.array([0.33, 0.77, 0.53])


@pytest.fixture(scope="module")
def still(faces):
    images = images_of(faces / "still_face.mp4", 300)
    return images, track_images(images)


def skin(times, wave, noise=0.02):
    """Features of a synthetic face of even colour, fed in as the means of its patches."""
    colours = [150, 110, 90] * (1 + 0.005 * wave[:, None, None] * TINT)
    colours = colours + np.random.default_rng(0).normal(0, noise, (len(times), 16, 3))

    def measure(pulse):
        sink = pulse.open()
        sink.trim = lambda chunk: chunk
        sink.push(plain_track(times, crops=colours))
        return sink.finish()

    return measure


@pytest.mark.parametrize(("bpm", "rate"), [(50, 25), (50, 30), (93, 30), (150, 25)])
def test_a_painted_pulse_is_recovered(still, bpm, rate):
    images, track = still
    crops = np.stack(list(map(aligned_crop, painted(images, track.mesh, bpm, rate), track.landmarks)))
    features = encode(Pulse(), replace(track, times=np.arange(300) / rate, crops=crops))
    assert named(features)["heart_rate"] == pytest.approx(bpm, abs=3)


def test_a_still_photo_with_noise_is_rejected(still, tmp_path):
    rng = np.random.default_rng(0)
    noisy = (
        (still[0][0] + 3 * rng.standard_normal((240, 320, 3), np.float32)).clip(0, 255).astype(np.uint8)
        for _ in range(150)
    )
    track = produce(Source("video", write_video(tmp_path / "photo.avi", noisy, 15)), "crops")
    for method in ("pos", "chrom", "ica"):
        assert "too weak: 0 of 1" in encode(Pulse(method=method), track).reason


@pytest.mark.parametrize("method", ["pos", "chrom", "ica"])
def test_each_method_follows_real_frame_times(method):
    times = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.06, 800))
    features = skin(times, np.sin(2 * np.pi * 1.3 * times))(Pulse(method=method))
    np.testing.assert_allclose(features.values[:, 0], [78] * 3, atol=0.5)
    assert np.isnan(features.summary[2:]).all()  # half a minute says nothing of variability


def test_flickering_light_and_grey_video_are_no_pulse():
    times = np.arange(300) / 30
    flicker = 1 + 0.02 * np.sin(2 * np.pi * 1.3 * times)[:, None, None]
    noise = np.random.default_rng(0).normal(0, 0.05, (300, 16, 3))
    assert np.isnan(Pulse().measure(times, [150, 110, 90] * flicker + noise)[0])
    assert np.isnan(Pulse(method="ica").measure(times, np.full((300, 16, 3), 100) * flicker)).all()


def test_variability_needs_a_clean_minute():
    times = np.arange(61 * 30) / 30
    intervals = 0.85 + 0.04 * np.sin(np.arange(80) * 2 * np.pi / 9)
    wave = np.cos(2 * np.pi * np.interp(times, intervals.cumsum() - 1, np.arange(80)))
    found = named(skin(times, wave)(Pulse()))
    assert found["pulse_sdnn"] == pytest.approx(1000 * intervals.std(), rel=0.15)
    assert found["pulse_rmssd"] == pytest.approx(1000 * np.diff(intervals).std(), rel=0.25)
    broken = skin(times, wave * ((times < 30) | (times > 40)))(Pulse())
    assert np.isnan(broken.values[3, 0]) and np.isnan(broken.summary[2:]).all()
    assert broken.quality == pytest.approx(5 / 6)


def test_a_short_clip_has_no_heart_rate():
    times = np.arange(150) / 30
    found = skin(times, np.sin(8 * times))(Pulse())
    assert isinstance(found, Missing) and "too short" in found.reason


def test_the_script_scores_replicas_of_both_corpora(still, tmp_path):
    """The contact wave is 3 bpm faster than the painted one, and one recording has no face."""
    images, track = still
    frames = list(painted(images[:150], track.mesh[:150], 90, 15))
    times = np.arange(600) / 60
    wave = np.sin(2 * np.pi * 93 / 60 * times)
    for folder in ("subject1", "5-gt", "01-01/01-01"):
        (tmp_path / folder).mkdir(parents=True)
    write_video(tmp_path / "subject1/vid.avi", frames, 15)
    np.savetxt(tmp_path / "subject1/ground_truth.txt", [wave, 0 * wave, times])
    write_video(tmp_path / "5-gt/vid.avi", np.zeros((10, 32, 32, 3), np.uint8), 1)
    np.savetxt(tmp_path / "5-gt/gtdump.xmp", np.c_[1000 * times, 0 * wave, 0 * wave, wave], delimiter=",")
    for index, frame in enumerate(frames):
        cv2.imwrite(str(tmp_path / f"01-01/01-01/Image{10**18 + index * 10**9 // 15}.png"), frame[..., ::-1])
    samples = [{"Timestamp": 10**18 + int(1e9 * t), "Value": {"waveform": v}} for t, v in zip(times, wave, strict=True)]
    (tmp_path / "01-01/01-01.json").write_text(json.dumps({"/FullPackage": samples}))

    runpy.run_path(str(shipped("recipes") / "score_pulse.py"))["main"](tmp_path, tmp_path / "out", Pulse())
    scores = pd.read_csv(tmp_path / "out/scores.csv").iloc[0]
    assert (scores["windows"], scores["share_rejected"]) == pytest.approx((3, 1 / 3))
    assert (scores["bias"], scores["mae"], scores["rmse"]) == pytest.approx((-3, 3, 3), abs=1)
