"""Face processing beside plain scripts. The `track_*` cases need the environment that `.ci/mediapipe` makes."""

import os
import subprocess
import sys
import zipfile
from collections import Counter
from functools import partial
from itertools import combinations, cycle, islice
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from benchmarks import plain_face
from benchmarks.harness import DATA, call, main, scratch, show, show_rate, timed, timed_in_turns, trimodal_command
from tests.support.clips import encode, images_of, named, painted, plain_track, produce, track_images, write_video
from trimodal.cache.disk import DiskCache
from trimodal.cache.models import fetch
from trimodal.encoders.face.appearance import LbpTop
from trimodal.encoders.face.behaviour import Behaviour
from trimodal.encoders.face.lmhi import Lmhi
from trimodal.encoders.face.pulse import Pulse
from trimodal.errors import UnusableError
from trimodal.media.face.networks import SHAPES, read_network
from trimodal.media.face.track import FACE_MODEL, Track
from trimodal.parallel import map_on_threads
from trimodal.records import Source
from trimodal.runtime import compile_once
from trimodal.worker import Resources, using_resources

FACES = DATA / "faces"
CLIPS = sorted((DATA / "grid").glob("*.mpg"))
HERE = Path(__file__).parent
MEDIAPIPE_PYTHON = Path(os.environ.get("MEDIAPIPE_ENVIRONMENT", HERE.parent / ".venv-mediapipe")) / "bin" / "python"


def run_mediapipe(videos: list[Path], out: Path, processes: int = 1, every: int = 1) -> None:
    """Write `STEM.npz` for each video, without a network. The videos are dealt out to the processes by size."""
    script = ["unshare", "-rn", MEDIAPIPE_PYTHON, HERE / "plain_mediapipe.py", fetch(FACE_MODEL).path, out, every]
    videos = sorted(videos, key=lambda video: video.stat().st_size)
    parts = [videos[first::processes] for first in range(min(processes, len(videos)))]
    list(map_on_threads(lambda part: call(*script, *part), parts, processes))


def _race(case: str, videos: list[Path], out: Path) -> None:
    """Whole commands, start-up included, on a machine that has compiled the networks before."""
    for workers in {1, min(2, len(videos))}:
        trimodal_command("track", *[FACES / "portrait.png", CLIPS[0]][:workers], "--out", out)
    pd.DataFrame({"participant": range(len(videos)), "face": videos}).to_csv(manifest := out / "m.csv", index=False)
    peers = {
        f"{count} of `mediapipe`": partial(run_mediapipe, videos, out, count) for count in {1, min(2, len(videos))}
    }
    ours = {
        "track": partial(trimodal_command, "track", *videos, "--out", out),
        "fast": partial(trimodal_command, "extract", "fast", "--data", manifest, "--set", "diarizer=none"),
    }
    seconds = timed_in_turns(peers | ours)
    errors = []
    for video in videos:
        theirs = np.load(out / f"{video.stem}.npz")["arr_0"]
        found = pd.read_csv(out / f"{video.stem}.csv").loc[:, "x_0":"y_477"].to_numpy().reshape(-1, 2, 478).mT
        eyes = np.linalg.norm(theirs[:, 33] - theirs[:, 263], axis=1)
        errors.append(np.nanmean(np.linalg.norm(found - theirs, axis=2).mean(axis=1) / eyes))
    agreement = f"landmarks within {max(errors):.2%} of the eye distance"
    for peer in peers:
        show(f"`track` of {case}, against {peer}", seconds[peer], seconds["track"], agreement)
        show(f"`extract fast` of {case}, against {peer}", seconds[peer], seconds["fast"])


def _looped(folder: Path, count: int, seconds: int, size: tuple[int, int]) -> list[Path]:
    """GRID clips, played forwards and backwards at 30 frames a second."""
    videos = []
    for clip in CLIPS[:count]:
        images = [cv2.resize(image, size) for image in images_of(clip)]
        frames = islice(cycle(images + images[::-1]), 30 * seconds)
        videos.append(write_video(folder / f"{clip.stem}.mp4", frames, 30, codec="libx264"))
    return videos


def track_one() -> None:
    with scratch() as out:
        _race("5 s at 720p", [FACES / "interview.mp4"], out)
        _race("31 s at 240p", [FACES / "still_face.mp4"], out)


def track_folder() -> None:
    with scratch() as out:
        _race("11 clips of 3 s", CLIPS, out)


def track_longer() -> None:
    with scratch() as out:
        _race("2 videos of 60 s", _looped(out, 2, 60, (360, 288)), out)


def track_large() -> None:
    with scratch() as out:
        _race("2 videos of 5 s at 1080p", _looped(out, 2, 5, (1350, 1080)), out)


def network_rates() -> None:
    """Operations are those of the convolutions, which are also the blendshape network's matrix products."""
    for name, shape in SHAPES.items():
        model = read_network(name)
        layers = [layer for layer in model.get_ops() if layer.get_type_name().endswith("Convolution")]
        operations = sum(2 * np.prod([*one.input(1).get_shape(), *list(one.shape)[2:]]) for one in layers)
        request = compile_once(model.clone, [FACE_MODEL.sha256, name]).create_infer_request()
        infer = partial(request.infer, np.random.default_rng(0).random((1, *shape), np.float32))
        seconds = min(timed(infer, 1, cached=True)[0] for _ in range(200))  # the best run, as for the peak
        show_rate(f"{name}, {operations / 1e6:.0f} million operations in {1000 * seconds:.2f} ms", operations, seconds)


def long_video() -> None:
    """Peak memory and time of `behaviour` on 6 and 60 minutes. The clip is looped at 2 frames a second."""
    script = (
        "import sys, time; from pathlib import Path; from trimodal.encoders.face.behaviour import Behaviour;"
        "from trimodal.media.base import Request; from trimodal.media.face.decoder import FaceDecoder;"
        "from trimodal.records import Source; from trimodal.cache.disk import DiskCache; sink = Behaviour().open();"
        "cache = DiskCache.of(sys.argv[2]); cache.claim('benchmark');"
        "chunks = FaceDecoder().stream(Source('video', Path(sys.argv[1])), Request(cache=cache));"
        "frames = sum(sink.push(chunk) or len(chunk) for chunk in chunks); sink.finish();"
        "peak = [line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line][0];"
        "print(f'{int(peak) / 1024:.0f} MB, {1000 * time.process_time() / frames:.1f} ms of CPU a frame')"
    )
    images = [image[::2, ::2] for image in images_of(DATA / "grid" / "bbaf2n.mpg")]
    with scratch() as folder:
        for minutes in (6, 60):
            video = write_video(folder / "long.mp4", islice(cycle(images), 120 * minutes), 2, codec="mpeg4")
            print(f"{minutes} minutes: ", end="", flush=True)
            subprocess.run([sys.executable, "-c", script, video, str(minutes)], check=True)


def _long_table(minutes: float) -> pd.DataFrame:
    """The real OpenFace table, repeated."""
    table = pd.read_csv(FACES / "interview_openface.csv", skipinitialspace=True).filter(regex="^(?!eye_lmk|p_)")
    frames = np.arange(round(1800 * minutes))
    return table.iloc[frames % len(table)].assign(frame=frames + 1, timestamp=(frames / 30).round(4))


def daic_tables() -> None:
    table = _long_table(16)
    parts = {
        "features": table.filter(regex=r"^[xy]_\d").rename(columns=lambda name: name.replace("_", "")),
        "features3D": table.filter(regex=r"^[XYZ]_\d").rename(columns=lambda name: name.replace("_", "")),
        "gaze": table.filter(regex=r"^gaze_\d").rename(columns=lambda name: f"{name[-1]}_{name[5]}"),
        "pose": table.filter(like="pose_").rename(columns=lambda name: name[-2:]),
        "AUs": table.filter(like="AU"),
    }
    with scratch() as folder:
        with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, part in parts.items():  # with noise in the last digits, so that it packs like real tables
                noisy = (part + np.random.default_rng(0).uniform(0, 0.1, part.shape)).round(4)
                rows = pd.concat([table[["frame", "timestamp", "confidence", "success"]], noisy], axis=1)
                (folder / name).write_text(rows.to_csv(index=False).replace(",", ", "))
                archive.write(folder / name, name)
        first, *others = (Source("clnf", folder / "a.zip", name, options={"table": name}) for name in parts)
        source = Source("clnf", first.path, first.member, options=first.options, companions=tuple(others))
        seconds = {name: timed(partial(pd.read_csv, folder / name))[0] for name in parts}
        for encoder, needs, used in (
            ("behaviour", [], ["gaze", "pose", "AUs"]),
            ("lmhi", ["landmarks"], set(parts) - {"features3D"}),
        ):
            ours, track = timed(partial(produce, source, *needs))
            case = f"Read a zipped 16-minute interview for `{encoder}`, against pandas on"
            show(f"{case} all 5 tables unpacked", sum(seconds.values()), ours, f"{len(track)} rows")
            show(f"{case} the {len(used)} that it uses", sum(map(seconds.get, used)), ours, f"{len(track)} rows")


def _from_table(name: str, plain_script, encoder, agreement) -> None:
    with scratch() as folder:
        for minutes in (0.5, 8):
            _long_table(minutes).to_csv(path := folder / "face.csv", index=False)
            plain, theirs = timed(partial(plain_script, path))
            ours, found = timed(
                lambda path=path: encode(encoder, produce(Source("openface", path), *encoder.needs), 4096)
            )
            show(f"`{name}` of a table of {minutes} min", plain, ours, agreement(found, theirs))


def behaviour() -> None:
    def agreement(found, theirs):
        return f"{len(theirs)} measures within {max(abs(named(found)[name] - theirs[name]) for name in theirs):.0e}"

    _from_table("behaviour", plain_face.behaviour, Behaviour(), agreement)


def lmhi() -> None:
    encoder = Lmhi(descriptors=("hog",))
    _from_table(
        "lmhi", plain_face.lmhi, encoder, lambda found, theirs: f"within {np.abs(found.values - theirs).max():.0e}"
    )


def table_commands() -> None:
    """Whole commands, start-up included, on a folder of tables."""
    with scratch() as folder:
        lines = _long_table(4).to_csv(index=False).splitlines(keepends=True)
        tables = [folder / f"{number}.csv" for number in range(8)]
        for number, table in enumerate(tables):  # no two alike, or ours would encode only one
            table.write_text("".join(lines[: len(lines) - number]))
        pd.DataFrame({"participant": range(8), "face": tables}).to_csv(manifest := folder / "m.csv", index=False)
        for name in ("behaviour", "lmhi"):
            (recipe := folder / "recipe.toml").write_text(f"[encoders.{name}]")
            script = f"import sys; from benchmarks.plain_face import {name}; list(map({name}, sys.argv[1:]))"
            plain, _ = timed(partial(call, sys.executable, "-c", script, *tables))
            ours, _ = timed(partial(trimodal_command, "extract", recipe, "--data", manifest))
            show(f"`extract` of `{name}` from 8 tables of 4 min", plain, ours)


def _crops(seconds: int) -> Track:
    crops = produce(Source("video", DATA / "grid" / "bbaf2n.mpg"), "crops").crops
    return plain_track(np.arange(30 * seconds) / 30, crops=crops[np.arange(30 * seconds) % len(crops)])


def lbptop() -> None:
    for seconds in (5, 60):
        track = _crops(seconds)
        plain, theirs = timed(partial(plain_face.lbptop, track.crops))
        ours, found = timed(partial(encode, LbpTop(window=60), track))
        show(f"`lbptop` of {seconds} s of crops", plain, ours, f"within {np.abs(found.summary - theirs).max():.0e}")


def pulse() -> None:
    crops = _crops(1).crops
    for seconds in (10, 60):
        times = np.arange(30 * seconds) / 30
        gains = 1 + 0.02 * np.sin(2 * np.pi * 1.2 * times)[:, None] * [0.33, 0.77, 0.53]
        track = plain_track(times, crops=np.stack([cv2.transform(crops[0], np.diag(gain)) for gain in gains]))
        plain, theirs = timed(partial(plain_face.pulse, track.crops))
        ours, found = timed(partial(encode, Pulse(), track))
        show(f"`pulse` of {seconds} s of crops", plain, ours, f"{found.summary[0]:.1f} and {theirs:.1f} bpm")


def painted_pulse() -> None:
    """Accuracy, from a lossless file through the tracker."""
    images = images_of(FACES / "still_face.mp4")
    meshes = track_images(images).mesh
    with scratch() as folder:
        for bpm, rate in ((50, 25), (50, 30), (150, 25), (150, 30)):
            video = write_video(folder / "pulse.avi", painted(images, meshes, bpm, rate), rate)
            rates = encode(Pulse(), produce(Source("video", video), "crops")).values[:, 0]
            print(f"{bpm} bpm at {rate} frames a second, by window: {rates.round(1)}")


def roll() -> None:
    """Accuracy of head roll, on a clip that is turned by a known angle."""
    images = images_of(DATA / "grid" / "bbaf2n.mpg", 25)
    upright = track_images(images).pose[:, 5]
    for degrees in (-30, 15, 30):
        turn = cv2.getRotationMatrix2D((180, 144), -degrees, 1)
        turned = track_images([cv2.warpAffine(image, turn, (360, 288)) for image in images]).pose[:, 5]
        print(f"{degrees} degrees: mean error {np.abs(np.degrees(turned - upright) - degrees).mean():.2f}")


def _ten_people() -> list[list[np.ndarray]]:
    """A `grid` clip of each, at half the frame rate."""
    clips = pd.read_csv(DATA / "grid" / "manifest.csv").drop_duplicates("participant")["face"]
    return [images_of(DATA / "grid" / name)[::2] for name in clips]


def cuts() -> None:
    """Accuracy where the picture cuts to somebody else in the same place, and back to a later moment."""
    taken = kept = 0
    pairs = list(combinations(_ten_people(), 2))
    for own, other in pairs:
        success = track_images(own[:4] + other[15:18] + own[20:24], rate=12.5).success
        taken, kept = taken + success[4:7].any(), kept + (success[:4].all() and success[7:].all())
    print(f"Of {len(pairs)} pairs, the other's face was taken in {taken}, and all the person's frames kept in {kept}")


def speaking_face() -> None:
    """Accuracy of the choice by speech. Two people side by side each speak for 1.6 s, and rest while the other does."""
    people, outcomes = _ten_people(), Counter[str]()
    for left, right in zip(people, people[1:] + people[:1], strict=True):
        resting = [(clip[:-5:-1] + clip[-4:]) * 3 for clip in (left, right)]
        images = map(np.hstack, zip(left[7:27] + resting[0][:20], resting[1][:20] + right[7:27], strict=True))
        with scratch() as folder:
            video = write_video(folder / "both.mkv", images, 25, np.arange(40) / 12.5, codec="libx264")
            for speaks, on_left in (([0, 1.6], True), ([1.6, 3.2], False)):
                try:
                    track = produce(Source("video", video, options={"speaks": [speaks]}), cache=DiskCache(folder))
                    outcomes["right" if ((track.landmarks[:, 30, 0] < 360) == on_left).all() else "wrong"] += 1
                except UnusableError:
                    outcomes["excluded"] += 1
    print(dict(outcomes))


def pulse_traces() -> None:
    """Accuracy of the gate on real traces of poor quality, against each trace's mean reference."""
    index = pd.read_csv(DATA / "pulse-traces" / "index.csv")
    for floor in (None, 0, -np.inf):
        encoder, errors = Pulse(min_quality=floor), []
        for trace in index.itertuples():
            colours = pd.read_csv(DATA / "pulse-traces" / trace.trace).to_numpy()[:, None]
            times = np.arange(len(colours)) / trace.fps
            for window in range(int(len(times) / trace.fps // encoder.window)):
                inside = times // encoder.window == window
                errors.append(abs(encoder.measure(times[inside], colours[inside])[0] - trace.reference_bpm))
        kept = pd.Series(errors).dropna()
        print(f"min_quality {floor}: {len(errors) - len(kept)} of {len(errors)} rejected, MAE {kept.mean():.1f} bpm")


if __name__ == "__main__":
    tracking = [track_one, track_folder, track_longer, track_large, network_rates]
    encoding = [daic_tables, behaviour, lmhi, table_commands, lbptop, pulse]
    with using_resources(Resources(2)):  # what a lone job gets on two cores, and what the peers' libraries take
        main(*tracking, *encoding, long_video, roll, cuts, speaking_face, painted_pulse, pulse_traces)
