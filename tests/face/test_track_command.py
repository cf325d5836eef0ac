import numpy as np
import pandas as pd
import pytest

from tests.face.clips import images_of, produce, write_video
from trimodal.errors import UserError
from trimodal.records import Source
from trimodal.runs.tracking import track_videos


def test_the_table_loads_back_as_the_same_track(talking, tmp_path):
    cut_off = [image[:, 112:] * (index not in (3, 4)) for index, image in enumerate(talking)]
    video = write_video(tmp_path / "müde 1.avi", cut_off)
    (done,) = track_videos([video], tmp_path / "out", overlay=True)
    assert (done.table, done.frames, done.with_face) == (tmp_path / "out" / "müde 1.csv", 25, 23)
    tracked, table = produce(Source("video", video), "mesh").arrays(), pd.read_csv(done.table)
    mesh = tracked.pop("mesh")
    np.testing.assert_equal(produce(Source("openface", done.table), "landmarks").arrays(), tracked)
    assert list(table.columns[:3]) == ["frame", "timestamp", "success"] and np.nanmin(mesh[..., 0]) < 0
    np.testing.assert_array_equal(table.loc[:, "x_0":].to_numpy(np.float32), mesh.mT.reshape(25, -1))
    overlay = images_of(tmp_path / "out" / "müde 1_overlay.mp4")
    assert len(overlay) == 25 and overlay[3][0, 100, 0] > 200 and overlay[0][0, 100, 0] < 100


def test_a_folder_with_repeated_names_and_bad_videos(talking, tmp_path, cli):
    for name in "abc":
        (tmp_path / "in" / name).mkdir(parents=True)
    write_video(tmp_path / "in/a/vid.avi", talking[:4])
    write_video(tmp_path / "in/b/vid.avi", [0 * talking[0]] * 3)
    (tmp_path / "in/c/vid.avi").write_text("not a video")
    done = cli("track", tmp_path / "in", "--out", tmp_path / "out", status=2)
    assert "no face in any of 3 frames" in done.stdout and "c/vid.avi: it is not a video" in done.stderr
    written = {path.parent.name: pd.read_csv(path)["success"].tolist() for path in (tmp_path / "out").rglob("*.*")}
    assert written == {"a": [1] * 4, "b": [0] * 3}


def test_mistakes_stop_it_before_anything_is_lost(tmp_path):
    for name in ("a.mp4", "a.csv", "b.mp4", "b.avi"):
        (tmp_path / name).write_text("mine")
    for videos, options, message in [
        (["a.mp4"], {}, "would be lost"),
        (["b.mp4", "b.avi"], {}, "Rename"),
        (["c.mp4"], {}, "no such video"),
        (["b.mp4"], {"follow": "tallest"}, "follow"),
    ]:
        with pytest.raises(UserError, match=message):
            track_videos([tmp_path / video for video in videos], tmp_path, **options)
    assert (tmp_path / "a.csv").read_text() == "mine"


def test_processes_write_what_threads_do(talking, tmp_path, monkeypatch):
    videos = [write_video(tmp_path / f"{start}.avi", talking[start : start + 4]) for start in (0, 9)]
    threaded = [done.table.read_bytes() for done in track_videos(videos, tmp_path / "out")]
    monkeypatch.setattr("trimodal.runs.tracking._WORTH_PROCESSES", 0)
    assert [done.table.read_bytes() for done in track_videos(videos, tmp_path / "other")] == threaded
    assert threaded[0] != threaded[1]
