from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage.feature import hog

from tests.encoders.test_images import save_timm
from tests.support.clips import encode, plain_track, produce
from trimodal.cache.models import ModelRef
from trimodal.encoders.face.appearance import Appearance, LbpTop
from trimodal.encoders.face.lmhi import ANCHOR_PLACES, ANCHORS, Lmhi
from trimodal.encoders.images import embed_images
from trimodal.errors import UnusableError
from trimodal.media.face.track import aligned_crop
from trimodal.records import Source


def moving_mouth():
    """One point goes right by a pixel a frame, for 51 frames."""
    points = np.full((51, 68, 2), 50.0)
    points[:, ANCHORS] = ANCHOR_PLACES
    points[:, 48] = np.c_[100 + np.arange(51), np.full(51, 180)]
    return plain_track(np.arange(51) / 25, landmarks=points)


def test_later_movement_is_brighter_whatever_the_head_does():
    track = moving_mouth()
    maps = np.eye(2) + np.random.default_rng(0).uniform(-0.3, 0.3, (51, 2, 2))
    for landmarks in (track.landmarks, track.landmarks @ maps + 40):
        image = encode(Lmhi(descriptors=["image"]), replace(track, landmarks=landmarks)).values.reshape(252, 248)
        assert image[180, 100:151].tolist() == list(range(5, 256, 5)) and np.count_nonzero(image) == 51 + 5


def test_descriptors_of_a_real_table(faces):
    track = produce(Source("openface", faces / "interview_openface.csv"), "landmarks")
    image = encode(Lmhi(descriptors=["image"]), track).values.reshape(252, 248)
    features = encode(Lmhi(), track)
    assert features.values.shape == (1, 1296 + 59 + 243) and features.times.round(1).tolist() == [[0, 5.3]]
    np.testing.assert_allclose(
        encode(Lmhi(descriptors=["hog"]), track).values[0], hog(image, 9, (32, 32), (2, 2)), atol=1e-3
    )
    assert features.values[0, 1296:].sum() == pytest.approx(2)


@pytest.mark.parametrize(("landmarks", "reason"), [(None, "no 2D landmarks"), (np.zeros((51, 68, 2)), "never move")])
def test_a_track_without_moving_landmarks_has_no_image(landmarks, reason):
    with pytest.raises(UnusableError, match=reason):
        encode(Lmhi(), replace(moving_mouth(), landmarks=landmarks))


def test_the_aligned_face_is_the_same_turned_and_enlarged(talking, talking_track):
    image, points = talking[0], talking_track.landmarks[0]
    change = cv2.getRotationMatrix2D((0, 0), 25, 3.5) + np.array([[0, 0, 0], [0, 0, 200]])
    larger = cv2.warpAffine(image, change, (1500, 1500))
    difference = aligned_crop(larger, points @ change[:, :2].T + change[:, 2]).astype(int) - aligned_crop(image, points)
    assert np.abs(difference).mean() < 1


def drifting(rate, speed):
    """Vertical stripes that move sideways."""
    times = np.arange(2 * rate) / rate
    row = 128 + 100 * np.sin((np.arange(224) - speed * times[:, None]) / 9)
    return plain_track(times, crops=np.broadcast_to(row[:, None, :, None], (len(times), 224, 224, 3)).astype(np.uint8))


def test_lbptop_sees_movement_in_the_time_planes_at_any_frame_rate():
    still, slow, fast = (
        encode(LbpTop(blocks=1), drifting(*how)).summary.reshape(3, 59) for how in ((30, 0), (10, 40), (60, 40))
    )
    np.testing.assert_allclose(slow, fast, atol=0.02)
    assert still[2, 57] == 1 and slow[2, 57] < 0.2  # the pattern of all equal
    assert np.abs(still[0] - slow[0]).max() < 0.05 < np.abs(still[1] - slow[1]).max()


def test_appearance_is_the_mean_of_a_face_a_second(tmp_path):
    save_timm(tmp_path)
    crops = np.random.default_rng(0).integers(0, 256, (30, 32, 32, 3), dtype=np.uint8)
    track = plain_track(np.arange(30) / 10, crops=crops).failing(np.arange(30) == 10)
    features = encode(Appearance(model=str(tmp_path), window=2), track)
    vectors = embed_images(ModelRef(str(tmp_path)), crops[[0, 11, 20]])
    np.testing.assert_allclose(features.values, [vectors[:2].mean(axis=0), vectors[2]], atol=1e-4)
    np.testing.assert_allclose(features.summary, vectors.mean(axis=0), atol=1e-4)
