import numpy as np
import pytest

from tests.support.clips import encode, images_of, named, produce, write_video
from trimodal import Recipe
from trimodal.encoders.face.behaviour import Behaviour
from trimodal.media.degradations import DEGRADATIONS
from trimodal.media.face import survey
from trimodal.media.face.networks import Networks
from trimodal.media.face.skipping import interpolated
from trimodal.records import Source


@pytest.fixture(scope="module")
def blinking(shared):
    """The eyes are open and the face is calm until frame 8. They are shut in frame 43, and again in 51."""
    return images_of(shared / "data" / "grid" / "bbaf2n.mpg")


@pytest.fixture
def both_rates(tmp_path):
    def track(images, rate=25, **options):
        source = Source("video", write_video(tmp_path / "a.avi", images, rate))
        return produce(source, **options), produce(source, rate=12, **options)

    return track


def test_fewer_frames_give_the_same_behaviour(blinking, both_rates, monkeypatch):
    calls, mesh = [], Networks.mesh
    monkeypatch.setattr(Networks, "mesh", lambda *arguments: calls.append(1) or mesh(*arguments))
    monkeypatch.setattr(survey, "_FRAMES_IN_ENTRY", 32)
    full, fewer = both_rates(blinking)
    assert len(calls) - len(full) < 0.8 * len(full)
    np.testing.assert_array_equal(fewer.times, full.times)
    assert fewer.success.all() and np.abs(fewer.expression - full.expression).mean() < 0.004
    expected, found = (named(encode(Behaviour(), track)) for track in (full, fewer))
    assert found["blink_proxy_rate"] == expected["blink_proxy_rate"] == pytest.approx(40)
    ratios = [found[name] / expected[name] for name in expected if name.endswith(("speed", "velocity"))]
    assert np.median(ratios) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("at", [3, 4, 5])
def test_a_blink_of_one_frame_is_seen(blinking, both_rates, at):
    images = [image.copy() for image in blinking[:8]]
    images[at][120:180] = blinking[43][120:180]
    for track in both_rates(images, 50):
        assert np.flatnonzero(track.expression[:, 9] > 0.3).tolist() == [at]


@pytest.mark.parametrize("at", [5, 6])
def test_a_loss_and_a_cut_fail_the_same_frames(shared, blinking, both_rates, at):
    stranger = images_of(shared / "data" / "grid" / "sbia1a.mpg", 1)
    full, fewer = both_rates([*blinking[:at], *stranger, *blinking[at:12], 0 * blinking[0], *blinking[12:16]])
    assert np.flatnonzero(~full.success).tolist() == np.flatnonzero(~fewer.success).tolist() == [at, 13]
    assert np.isnan(fewer.expression[at]).all()


def test_lost_frames_are_not_filled_in(blinking, both_rates):
    full, fewer = both_rates(blinking[:40], degradation=DEGRADATIONS.build("face_dropped", {}), seed=3)
    np.testing.assert_array_equal(fewer.success, full.success)
    assert 0 < full.success.mean() < 1


def test_each_of_two_faces_keeps_its_own_values(blinking, both_rates):
    images = [np.hstack([one, other[:, ::-1]]) for one, other in zip(blinking[:20], blinking[38:], strict=False)]
    for follow in ("left", "right"):
        full, fewer = both_rates(images, follow=follow)
        np.testing.assert_allclose(fewer.landmarks, full.landmarks, atol=3)


def test_a_slow_video_is_tracked_whole(blinking, both_rates):
    full, fewer = both_rates(blinking[:6], 15)
    np.testing.assert_equal(fewer.arrays(), full.arrays())


def test_interpolation_follows_a_parabola_and_holds_the_last_value():
    times = np.array([0, 1, 3, 4, 7.0])
    found = interpolated(times, times[:, None] ** 2, np.array([2, 3.5, 8]))
    np.testing.assert_allclose(found[:, 0], [4, 12.25, 49])


def test_only_fast_skips_frames_and_only_for_behaviour():
    assert Recipe.load("fast").decoders["face"].rate == 12
    assert Recipe.load("default").decoders["face"].rate is None
    assert Recipe.load("fast", {"media.face.rate": "none"}).decoders["face"].rate is None
    for encoder in ("pulse", "lmhi", "lbptop", "appearance"):
        assert Recipe.load("fast", {f"encoders.{encoder}": {}}).resolved()["media"]["face"]["rate"] is None
