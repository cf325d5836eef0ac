"""Synthetic tracks whose measures are known."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from tests.support.clips import encode, named, plain_track
from trimodal.encoders.face.behaviour import Behaviour


def acted(times):
    """A blink of 0.2 s every 4 s, a smile of 2 s and a glance of 3 s every 20 s, and a head shaken at 0.25 Hz."""
    times = times + 1e-4
    noise = np.random.default_rng(0).normal(1, 0.1, len(times))
    pose, gaze = np.zeros((len(times), 6)), np.full((len(times), 2), 0.3)
    pose[:, 4] = 0.2 * np.sin(2 * np.pi * 0.25 * times)
    gaze[:, 0] += 0.4 * ((times - 10) % 20 < 3)
    expression = np.column_stack([noise, 2.0 * ((times - 4) % 20 < 2), (times - 1) % 4 < 0.2])
    return plain_track(
        times, expression=expression, expression_names=("AU04_r", "AU12_r", "AU45_c"), pose=pose, gaze=gaze
    )


EXPECTED = {
    "AU04_level": 1,
    "AU04_variability": 0.1,
    "AU04_speed": 0.2 / np.sqrt(np.pi) / 0.2,
    "AU04_active": 0.5,
    "AU12_level": 0.2,
    "AU12_variability": 0.6,
    "head_yaw_amplitude": 0.2 / np.sqrt(2),
    "head_yaw_velocity": 0.2,
    "blink_rate": 15,
    "blink_duration": 0.2,
    "smile_rate": 3,
    "smile_share": 0.1,
    "smile_duration": 2,
    "gaze_aversion_share": 0.15,
    "gaze_aversion_duration": 3,
}
VARIABLE = np.r_[np.arange(0, 60, 1 / 60), np.arange(60, 120, 1 / 15)]


@pytest.mark.parametrize("times", [*(np.arange(120 * rate) / rate for rate in (10, 24, 30, 60)), VARIABLE])
def test_measures_are_right_at_any_frame_rate(times):
    found = named(encode(Behaviour(), acted(times)))
    assert {name: found[name] for name in EXPECTED} == pytest.approx(EXPECTED, rel=0.06)


def test_windows_have_their_own_times_and_measures():
    features = encode(Behaviour(), acted(np.arange(660) / 30))
    np.testing.assert_allclose(features.times, [[0, 5], [5, 10], [10, 15], [15, 20], [20, 22]], atol=1e-3)
    smiles = features.values[:, features.names.index("smile_share")]
    np.testing.assert_allclose(smiles, [0.2, 0.2, 0, 0, 0], atol=1e-6)
    np.testing.assert_array_equal(encode(Behaviour(), acted(np.arange(660) / 30), size=7).values, features.values)


def test_failed_frames_count_for_nothing_but_quality():
    track = acted(np.arange(3600) / 30)
    failed = (track.times > 40) & (track.times < 80)
    wild = replace(track, success=~failed, pose=track.pose + 9 * failed[:, None])
    features = encode(Behaviour(), wild)
    assert {name: named(features)[name] for name in EXPECTED} == pytest.approx(EXPECTED, rel=0.06)
    assert features.quality == pytest.approx(2 / 3, abs=0.01) and len(features.values) == 16


def test_blendshape_blinks_are_told_from_narrow_eyes():
    times = np.arange(600) / 30
    closure = 0.35 + 0.4 * ((times + 1e-4 - 1) % 4 < 0.2)
    names = ("eyeBlinkLeft", "eyeBlinkRight")
    found = named(encode(Behaviour(), plain_track(times, expression=np.c_[closure, closure], expression_names=names)))
    assert (found["blink_proxy_rate"], found["blink_proxy_duration"]) == pytest.approx((15, 0.2))


def test_an_hour_holds_only_a_few_numbers_a_frame():
    minute, sink = acted(np.arange(1800) / 30), Behaviour(window=30).open()
    tracemalloc.start()
    for start in range(0, 3600, 60):
        sink.push(replace(minute, times=minute.times + start, mesh=np.ones((1800, 478, 3), np.float32)))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 8e6 and len(sink.finish().values) == 120


def test_levels_alone():
    found = named(encode(Behaviour(levels_only=True), acted(np.arange(600) / 30)))
    assert found == pytest.approx({"AU04_level": 1, "AU12_level": 0.2}, abs=0.01)
