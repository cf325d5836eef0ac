import pytest

from trimodal.api.doctor import LIBRARIES, Library, check_libraries
from trimodal.media import self_test


def test_the_doctor_tells_broken_from_absent_and_survives_a_crash():
    findings = list(
        check_libraries(
            [
                Library("pytest", "raise OSError('libx.so is missing')", "tests"),
                Library("no-such-extra", "", "extras", "more"),
                Library("pytest", "import os; os._exit(9)", "tests"),
                Library("no-such-library", "", "all"),
                Library("pytest", "print('noise', end=''); note = 'fine'", "tests"),
            ]
        )
    )
    assert [finding.status for finding in findings] == ["broken", "absent", "broken", "broken", "ok"]
    expected = ["libx.so is missing", "'.[more]'", "status 9", "not installed", f"{pytest.__version__} fine"]
    assert all(part in finding.detail for part, finding in zip(expected, findings, strict=True))


def test_the_doctor_decodes_a_video_and_sounds():
    (finding,) = check_libraries([library for library in LIBRARIES if library.distribution == "av"])
    assert finding.status == "ok" and finding.detail.endswith("decodes mp4, wav, flac, mp3, m4a")


def test_a_decoder_that_imports_but_loses_frames_is_found(monkeypatch):
    read_frames = self_test.read_frames
    monkeypatch.setattr(self_test, "read_frames", lambda source: list(read_frames(source))[1:])
    with pytest.raises(RuntimeError, match="grey frames"):
        self_test.check_decoding()
