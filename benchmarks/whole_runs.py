"""Whole runs from raw files to the report, start-up included. The plain scripts need `.ci/mediapipe`'s environment."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import av
import cv2
import numpy as np
import pandas as pd
import soundfile

from benchmarks.competent_study import TEXT_MODELS
from benchmarks.face import run_mediapipe
from benchmarks.harness import DATA, call, main, scratch, show, timed, timed_in_turns, trimodal_command, watched
from benchmarks.speech import MODEL, RATE
from benchmarks.text import made_up_texts
from tests.support.clips import images_of, write_video
from tests.support.eeg_checkpoints import save_cbramod

PEOPLE = 38
DAIC_INTERVIEWS, DAIC_MINUTES = 189, 16
NOT_IN_USUAL_STUDY = ("whisper", "symptoms", "connectivity", "aperiodic")
AVX2_ALONE = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OV_CPU_MAX_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
"""It is an imitation: MediaPipe has no such switch, and nor have some of OpenVINO's matrix products."""


def write_real_cohort(folder: Path) -> pd.DataFrame:
    """Real recordings of unrelated people put side by side: 9 s of video, 20 s of speech, 60 s of EEG, 100 words."""
    clips, eeg = sorted((DATA / "grid").glob("*.mpg")), sorted((DATA / "eegmat").glob("*.edf"))
    voices, rows = pd.read_csv(DATA / "ravdess" / "manifest.csv").groupby(["participant", "label"])["speech"], []
    for number, ((_, label), own) in zip(range(PEOPLE), voices, strict=False):
        images = images_of(clips[number % len(clips)])
        write_video(
            folder / f"{number}.mp4", np.roll([*images, *images[::-1], *images], number, axis=0), codec="libx264"
        )
        samples = np.concatenate([soundfile.read(DATA / "ravdess" / name)[0] for name in own])
        soundfile.write(folder / f"{number}.wav", np.resize(samples, 20 * RATE), RATE)
        rows.append((number, label, f"{number}.mp4", f"{number}.wav", eeg[number], "en"))
    table = pd.DataFrame(rows, columns=["participant", "label", "face", "speech", "eeg", "language"])
    table.assign(transcript=made_up_texts("librispeech", PEOPLE, 90, 110)).to_csv(folder / "manifest.csv", index=False)
    return table


@contextmanager
def _cohort() -> Iterator[Path]:
    """With a CBraMod of the published size and random weights."""
    with scratch() as folder:
        write_real_cohort(folder)
        save_cbramod(folder / "cbramod", layers=12)
        yield folder


def _default(folder: Path) -> list[str]:
    """With the usual scripts' models, and without what those lack."""
    models = {"hubert": MODEL, "bert": TEXT_MODELS["default"], "cbramod": folder / "cbramod"}
    settings = [f"encoders.{kind}.model={name}" for kind, name in models.items()]
    settings += [f"encoders.{kind}=none" for kind in NOT_IN_USUAL_STUDY]
    settings += ["evidence.permutations=0", "fusion.cross_attention=none"]
    return ["default", *(f"--set={setting}" for setting in settings)]


def _ours(folder: Path, recipe: Sequence[str]) -> None:
    shutil.rmtree(folder / "run", ignore_errors=True)
    trimodal_command("run", *recipe, "--data", folder, "--out", folder / "run")
    _check_nothing_is_excluded(folder / "run")


def _check_nothing_is_excluded(run: Path) -> None:
    if len(excluded := pd.read_csv(run / "exclusions.csv")):
        raise RuntimeError(f"The run was spared some of its work:\n{excluded}")


def _usual(folder: Path) -> None:
    run_mediapipe(sorted(folder.glob("*.mp4")), folder)
    call(sys.executable, "-m", "benchmarks.usual_study", folder)


def _competent(folder: Path, recipe: str) -> None:
    """For `fast` it takes every second frame, which is fewer than trimodal measures."""
    run_mediapipe(sorted(folder.glob("*.mp4")), folder, os.cpu_count(), every=2 if recipe == "fast" else 1)
    call(sys.executable, "-m", "benchmarks.competent_study", recipe, folder)


def raw_to_report() -> None:
    """The cohort reuses videos and voices, so it is for timing only. The plain scripts give no intervals or report."""
    with _cohort() as folder:
        recipes = {"fast": ["fast"], "default": _default(folder)}
        ours = {name: partial(_ours, folder, recipe) for name, recipe in recipes.items()}
        competent = {f"competent {name}": partial(_competent, folder, name) for name in recipes}
        first, again = {}, {}
        for name, run in ours.items():
            first[name], again[name] = timed(run, 1)[0], timed(run, cached=True)[0]
        seconds = timed_in_turns({"usual": partial(_usual, folder), **ours, **competent})
    for name in recipes:
        show(f"`{name}`, usual practice", seconds["usual"], seconds[name])
        show(f"`{name}`, same work", seconds[f"competent {name}"], seconds[name])
        show(f"`{name}`, the very first run, which exports the networks", seconds["usual"], first[name])
        show(f"`{name}`, again from the cache", seconds["usual"], again[name])


def avx2_alone() -> None:
    """`default`, with the libraries of both sides told to use nothing beyond AVX2."""
    with _cohort() as folder, patch.dict(os.environ, AVX2_ALONE):
        ours = partial(_ours, folder, _default(folder))
        ours()  # it exports the networks
        seconds = timed_in_turns({"usual": partial(_usual, folder), "default": ours})
    show("`default` on AVX2 alone, usual practice", seconds["usual"], seconds["default"])


def _write_looped_video(path: Path, images: Sequence[np.ndarray], minutes: int, rate: int = 30) -> None:
    """The clip is encoded once, and its packets are repeated."""
    clip = write_video(path.with_suffix(".clip.mp4"), images, rate, codec="libx264")
    with av.open(clip) as source, av.open(path, "w") as looped:
        stream = looped.add_stream_from_template(source.streams.video[0])
        for loop in range(minutes * 60 * rate // len(images)):
            source.seek(0)
            for packet in filter(lambda packet: packet.size, source.demux(video=0)):
                shift = round(loop * len(images) / rate / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                looped.mux(packet)
    clip.unlink()


def write_interviews(folder: Path, people: int, minutes: int) -> None:
    """Real clips, looped: video of 640 x 512 at 30 frames a second, and speech throughout. The words are random.

    Each actor keeps to one mood, since alternating moods can be taken for two speakers.
    """
    voices = pd.read_csv(DATA / "ravdess" / "manifest.csv").query("label == 0").groupby("participant")["speech"]
    clips, rows = sorted((DATA / "grid").glob("*.mpg")), []
    for number, clip, (_, own) in zip(range(people), cycle(clips), voices, strict=False):
        images = [cv2.resize(image, (640, 512)) for image in images_of(clip)]
        if number >= len(clips):
            images = [image[:, ::-1] for image in images]
        _write_looped_video(folder / f"{number}.mp4", [*images, *images[::-1]], minutes)
        samples = np.concatenate([soundfile.read(DATA / "ravdess" / name)[0] for name in own])
        soundfile.write(folder / f"{number}.wav", np.resize(samples, minutes * 60 * RATE), RATE)
        rows.append((number, number % 2, f"{number}.mp4", f"{number}.wav", "en"))
    table = pd.DataFrame(rows, columns=["participant", "label", "face", "speech", "language"])
    texts = made_up_texts("librispeech", people, 90 * minutes, 110 * minutes)
    table.assign(transcript=texts).to_csv(folder / "manifest.csv", index=False)


def daic_size() -> None:
    """`fast` at the full frame rate on a tenth of a study of DAIC's size, once. It prints its own time left."""
    people = round(DAIC_INTERVIEWS / 10)
    with scratch() as folder:
        write_interviews(folder, people, DAIC_MINUTES)
        run = ["run", "fast", "--set=media.face.rate=none", "--data", folder, "--out", folder / "run"]
        seconds, peak = watched(sys.executable, "-m", "trimodal", *run)
        hours = seconds * DAIC_INTERVIEWS / people / 3600
        print(f"| {people} interviews | {seconds:.0f} s | {peak / 2**30:.1f} GB | {hours:.1f} hours for all |")
        _check_nothing_is_excluded(folder / "run")


if __name__ == "__main__":
    main(raw_to_report, avx2_alone, daic_size)
