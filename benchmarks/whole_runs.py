"""Whole commands, start-up included. `raw_to_report` needs the environment that `.ci/mediapipe` makes."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from benchmarks.harness import DATA, main, scratch, show, timed
from benchmarks.speech import MODEL, RATE

PEOPLE = 38
NOT_IN_PLAIN_STUDY = ("whisper", "symptoms", "connectivity", "aperiodic")
NO_EXTRAS = ("--set", "evidence.permutations=0", "--set", "fusion.cross_attention=none")


def call(*command: object) -> float:
    return timed(partial(subprocess.run, list(map(str, command)), check=True, capture_output=True))[0]


def trimodal(*arguments: object) -> float:
    return call(sys.executable, "-m", "trimodal", *arguments)


def write_real_cohort(folder: Path) -> pd.DataFrame:
    """Real recordings of unrelated people put side by side: 9 s of video, 20 s of speech, 60 s of EEG, 100 words."""
    from benchmarks.text import made_up_texts
    from tests.support.clips import images_of, write_video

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


def raw_to_report() -> None:
    """CBraMod has its published size and random weights. The plain scripts give no intervals, tests or report."""
    from benchmarks.face import HERE, MEDIAPIPE_PYTHON
    from benchmarks.plain_study import TEXT_MODEL
    from tests.support.eeg_checkpoints import save_cbramod
    from trimodal.cache.disk import RECORDINGS, cache_folder
    from trimodal.cache.models import fetch
    from trimodal.media.face.track import FACE_MODEL

    with scratch() as folder:
        videos = [folder / name for name in write_real_cohort(folder)["face"]]
        save_cbramod(folder / "cbramod", layers=12)
        models = {"hubert": MODEL, "bert": TEXT_MODEL, "cbramod": folder / "cbramod"}
        run = [
            "run",
            "default",
            "--data",
            folder,
            *(f"--set=encoders.{kind}.model={name}" for kind, name in models.items()),
            *(f"--set=encoders.{kind}=none" for kind in NOT_IN_PLAIN_STUDY),
        ]
        plain = call(
            "unshare", "-rn", MEDIAPIPE_PYTHON, HERE / "plain_mediapipe.py", fetch(FACE_MODEL).path, folder, *videos
        )
        plain += call(sys.executable, "-m", "benchmarks.plain_study", folder)
        exporting = trimodal(*run, "--out", folder / "exporting", *NO_EXTRAS)
        show("The very first run, which also exports the networks", plain, exporting)
        shutil.rmtree(cache_folder(RECORDINGS))
        ours = trimodal(*run, "--out", folder / "first", *NO_EXTRAS)
        theirs = pd.read_csv(folder / "plain.csv", index_col=0).iloc[:, 0]["speech"]
        auc = (
            pd.read_csv(folder / "first" / "metrics.csv")
            .query("system == 'speech' and metric == 'auc'")["value"]
            .iloc[0]
        )
        show("Raw files to report, ridge heads and late fusion", plain, ours, f"speech AUC {theirs:.2f} and {auc:.2f}")
        again = trimodal(*run, "--out", folder / "again", *NO_EXTRAS)
        show("The same again, from the cache", plain, again)
        show(
            "From the cache, with cross-attention and the permutation tests",
            plain,
            trimodal(*run, "--out", folder / "all"),
        )
        shutil.rmtree(cache_folder(RECORDINGS))
        halved = trimodal(*run, "--out", folder / "half", *NO_EXTRAS, "--set", "encoders.hubert.precision=bfloat16")
        show("Raw files to report, with `hubert` in bfloat16", plain, halved)


if __name__ == "__main__":
    main(raw_to_report)
