import subprocess
import sys

import cv2
import numpy as np
import pytest

from tests.support.clips import images_of, produce, track_images, write_video
from trimodal.media.face.networks import Networks
from trimodal.records import Source
from trimodal.worker import Resources, using_resources


def error(found, expected):
    """Mean distance, as a proportion of that between the outer eye corners."""
    eyes = np.linalg.norm(expected[..., 33, :2] - expected[..., 263, :2], axis=-1).mean()
    return np.linalg.norm(found[..., :2] - expected[..., :2], axis=-1).mean() / eyes


def test_landmarks_are_those_that_mediapipe_s_own_test_expects(faces):
    (image,) = images_of(faces / "portrait.png")
    expected = np.loadtxt(faces / "portrait_landmarks.csv", delimiter=",", skiprows=1)[:, :2] * image.shape[1::-1]
    assert error(track_images([image]).mesh[0], expected) < 0.002


def test_pose_and_landmarks_have_openface_s_units(faces):
    ours = produce(Source("video", faces / "interview.mp4"))
    theirs = produce(Source("openface", faces / "interview_openface.csv"), "landmarks")
    np.testing.assert_array_equal(ours.frames, theirs.frames)
    np.testing.assert_allclose(ours.times, theirs.times, atol=1e-3)
    assert (np.abs(ours.pose - theirs.pose).mean(axis=0) < [5, 5, 25, 0.05, 0.05, 0.05]).all()
    assert all(np.corrcoef(ours.pose[:, axis], theirs.pose[:, axis])[0, 1] > 0.3 for axis in (0, 1, 3, 4, 5))
    assert np.linalg.norm(ours.landmarks - theirs.landmarks, axis=2)[:, 17:].mean() < 8
    assert np.nanmean(ours.expression[:, 9:11], axis=1).argmax() in np.flatnonzero(theirs.expression[:, -2])  # AU45_c


@pytest.mark.parametrize("degrees", [-30, 15, 30])
def test_roll_follows_a_clockwise_turn(talking, talking_track, degrees):
    turn = cv2.getRotationMatrix2D((180, 144), -degrees, 1)
    turned = track_images([cv2.warpAffine(image, turn, (360, 288)) for image in talking])
    assert np.abs(np.degrees(turned.pose[:, 5] - talking_track.pose[:, 5]) - degrees).mean() < 3


def test_yaw_is_positive_towards_the_picture_s_left(faces):
    images = images_of(faces / "two_faces.mp4", 2)
    woman = track_images(images, "left")
    assert woman.pose[0, 4] > 0.2 and woman.gaze[0, 0] < 0


def test_a_small_face_in_a_wide_frame_is_found(talking, talking_track):
    wide = np.full((5, 1080, 1920, 3), 90, np.uint8)
    wide[:, 700:844, 1500:1680] = [cv2.resize(image, (180, 144), interpolation=cv2.INTER_AREA) for image in talking[:5]]
    track = track_images(wide)
    assert track.success.all()
    assert error((track.mesh[..., :2] - [1500, 700]) * 2, talking_track.mesh[:5]) < 0.05
    assert 0.3 < track.quality.mean() < 0.8 < talking_track.quality.mean()


@pytest.mark.parametrize("follow", ["left", "right"])
def test_one_of_two_people_is_followed_throughout(faces, follow):
    track = produce(Source("video", faces / "two_faces.mp4"), follow=follow)
    assert track.success.mean() > 0.9
    assert ((track.landmarks[track.success, 30, 0] < 240) == (follow == "left")).all()


def test_a_lost_face_is_found_again_and_no_other_takes_its_place(talking):
    other = np.zeros_like(talking[0])
    other[:200, :250] = cv2.resize(talking[0], (250, 200))
    hidden = (np.arange(25) >= 8) & (np.arange(25) < 16)
    track = track_images([np.hstack([other, image * (not gone)]) for image, gone in zip(talking, hidden, strict=True)])
    np.testing.assert_array_equal(track.success, ~hidden)
    assert (track.landmarks[~hidden, :, 0] > 360).all() and np.isnan(track.expression[hidden]).all()


def test_a_lone_face_is_found_again_somewhere_else(talking):
    blank = np.zeros_like(talking[0])
    pairs = [(talking[0], blank), (blank, blank), (blank, talking[1]), (blank, talking[2])]
    assert track_images([np.hstack(pair) for pair in pairs], rate=1).success.tolist() == [True, False, True, True]


def test_quality_falls_with_darkness_and_blur(talking, talking_track):
    dark = track_images([image // 10 for image in talking[:3]])
    blurred = track_images([cv2.GaussianBlur(image, (0, 0), 5) for image in talking[:3]])
    assert dark.success.all() and blurred.success.all()
    assert max(dark.quality.max(), blurred.quality.max()) < 0.7 < 0.95 < talking_track.quality.min()


def test_the_runtime_cannot_report_home(shared):
    script = (
        "import sys; from trimodal.media.face.networks import Networks; Networks();"
        "print([name for name in sys.modules if 'telemetry' in name or name.startswith(('mediapipe', 'torch'))])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_the_network_gives_the_same_from_the_cache(talking, empty_cache):
    crop = cv2.resize(talking[0], (256, 256))
    compiled = Networks().mesh(crop)
    assert len(list(empty_cache.rglob("compiled/*"))) == 3
    np.testing.assert_equal(Networks().mesh(crop), compiled)


@pytest.mark.parametrize("rate", [None, 12])
def test_a_second_core_changes_no_value(tmp_path, talking, rate):
    source = Source("video", write_video(tmp_path / "a.avi", talking))
    with using_resources(Resources(2)):
        shared_out = produce(source, rate=rate)
    np.testing.assert_equal(shared_out.arrays(), produce(source, rate=rate).arrays())


@pytest.mark.parametrize("frames", [3, 25])
def test_a_failure_on_the_second_core_is_raised(talking, monkeypatch, frames):
    monkeypatch.setattr(Networks, "blendshapes", lambda *_: 1 / 0)
    with using_resources(Resources(2)), pytest.raises(ZeroDivisionError):
        track_images(talking[:frames])
