"""On synthetic replicas of the DAIC corpora's tables."""

import numpy as np
import pytest

from tests.support.voices import by_name, encode
from trimodal.encoders.speech.acoustic_tables import Covarep, Egemaps
from trimodal.errors import UnusableError
from trimodal.media.speech.decoder import AudioDecoder
from trimodal.records import OPEN_END, Source


def save(path, values):
    np.savetxt(path, values, "%g", ",")
    return path


def test_covarep_keeps_to_voiced_unscrubbed_frames_of_the_participant(tmp_path):
    table = np.ones((1000, 74))
    table[:200, 0] = 300  # the interviewer
    table[200:, 0] = np.tile([100, 120], 400)
    table[400:500, :2] = 55, 0  # unvoiced
    table[600:700] = 0  # scrubbed
    table[300, 4], table[:, 10] = -np.inf, 0.25 * table[:, 11]
    formants = Source("formant", save(tmp_path / "f.csv", np.tile([500, 1500, 2500, 3500, 4500], (999, 1))))
    path = save(tmp_path / "c.csv", table)
    features = encode(Covarep(), path, kind="covarep", spans=((2.0, 10.0),), companions=(formants,))
    found = by_name(features)
    assert (found["F0_mean"], found["F0_sd"], found["VUV_mean"]) == pytest.approx((110, 10, 6 / 7))
    assert (found["H1H2_mean"], found["creak_mean"], found["F2_mean"]) == (1, 0.25, 1500)
    assert features.quality == pytest.approx(7 / 8)
    np.testing.assert_allclose(features.times, [[2, 5.5], [5.5, 10]])
    assert encode(Covarep(), path, kind="covarep", spans=((2.0, OPEN_END),)).quality == pytest.approx(7 / 8)
    with pytest.raises(UnusableError, match="within the participant's turns"):
        encode(Covarep(), path, kind="covarep", spans=((762.0, 768.0),))


def test_egemaps_is_read_by_name_and_by_its_own_clock(tmp_path):
    rows = [f"'unknown';{5 + row / 100:.2f};{row % 2 + 1};{30 * (row % 2)};{0.5 * (row % 2)}" for row in range(400)]
    header = "name;frameTime;Loudness_sma3;F0semitoneFrom27.5Hz_sma3nz;jitterLocal_sma3nz"
    (tmp_path / "e.csv").write_text("\n".join([header, *rows]))
    features = encode(Egemaps(), tmp_path / "e.csv", kind="egemaps", spans=((6.0, 8.0),))
    np.testing.assert_allclose(features.pooled(), [1.5, 30, 0.5, 0.5, 0, 0])
    np.testing.assert_allclose(features.times, [[6, 8]])


def test_a_table_of_another_shape_or_of_zeros_is_refused(tmp_path):
    with pytest.raises(UnusableError, match="73 columns"):
        AudioDecoder().probe(Source("covarep", save(tmp_path / "c.csv", np.ones((50, 73)))))
    with pytest.raises(UnusableError, match="zeros"):
        encode(Covarep(), save(tmp_path / "c.csv", np.zeros((50, 74))), kind="covarep")
    (tmp_path / "e.csv").write_text("a;b\n1;2\n")
    with pytest.raises(UnusableError, match="frameTime"):
        encode(Egemaps(), tmp_path / "e.csv", kind="egemaps")
