"""Score the `pulse` encoder against the contact reference of UBFC-rPPG or PURE.

python score_pulse.py DATA OUT [pos|chrom|ica]

DATA is the corpus's folder as downloaded. OUT gets windows.csv, scores.csv and bland_altman.png.
"""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from trimodal.encoders.face.pulse import Pulse
from trimodal.encoders.face.rppg import peak
from trimodal.errors import UnusableError
from trimodal.media.face.track import Frame
from trimodal.media.face.tracking import track_with_crops
from trimodal.media.face.video import read_frames
from trimodal.parallel import Pool
from trimodal.records import Missing, Source
from trimodal.tables import write_table
from trimodal.terminal import progress

REFERENCE_HERTZ = 60
COLUMNS = ["recording", "start", "reference", "estimate", "signal_quality", "reason"]


def read(reference: Path) -> tuple[Iterator[Frame], np.ndarray, np.ndarray]:
    """A recording's frames, and the times and values of its contact pulse wave."""
    if reference.suffix == ".json":
        images = sorted(reference.parent.rglob("Image*.png"))
        if not images:
            raise UnusableError("it has no Image*.png files")
        stamps = np.array([int(image.stem.removeprefix("Image")) for image in images])
        samples = json.loads(reference.read_text())["/FullPackage"]
        times = np.array([sample["Timestamp"] - stamps[0] for sample in samples]) / 1e9
        frames = (
            Frame(
                at + 1, (stamps[at] - stamps[0]) / 1e9, cv2.imdecode(np.fromfile(image, np.uint8), cv2.IMREAD_COLOR_RGB)
            )
            for at, image in enumerate(images)
        )
        return frames, times, np.array([sample["Value"]["waveform"] for sample in samples])
    frames = read_frames(Source("video", reference.with_name("vid.avi")))
    if reference.suffix == ".txt":
        wave, _, times = np.loadtxt(reference)
        return frames, times, wave
    milliseconds, _, _, wave = np.loadtxt(reference, delimiter=",").T
    return frames, milliseconds / 1000, wave


def compare(reference: Path, pulse: Pulse) -> list[dict]:
    """A row for each whole window of the contact wave. Where the encoder abstains, `estimate` is NaN."""
    row = {"recording": reference.parent.name, "reference": np.nan, "estimate": np.nan}
    try:
        frames, times, wave = read(reference)
        sink = pulse.open()
        for chunk in track_with_crops(frames, "built_in", "largest"):
            sink.push(chunk)
    except (UnusableError, OSError, ValueError, KeyError) as error:
        return [row | {"reason": f"it cannot be read: {error}"}]
    try:
        found = sink.finish()
    except UnusableError as error:
        found = Missing(str(error))
    rows = [row | {"start": start * pulse.window} for start in range(int(times[-1] / pulse.window + 0.02))]
    for row in rows:
        clock = row["start"] + np.arange(0, pulse.window, 1 / REFERENCE_HERTZ)
        row["reference"] = peak(np.interp(clock, times, wave), REFERENCE_HERTZ)[0]
        if isinstance(found, Missing):
            row["reason"] = found.reason
        elif (at := np.flatnonzero(np.abs(found.times[:, 0] - row["start"]) < pulse.window / 2)).size:
            row["estimate"], row["signal_quality"] = found.values[at[0], :2]
    return rows


def main(data: Path, out: Path, pulse: Pulse) -> None:
    references = [*data.rglob("ground_truth.txt"), *data.rglob("gtdump.xmp"), *data.rglob("[0-9][0-9]-[0-9][0-9].json")]
    if not references:
        sys.exit(f"{data}: it holds no ground_truth.txt, gtdump.xmp or 01-01.json. Give UBFC-rPPG's or PURE's folder.")
    with Pool() as pool:
        done = dict(progress(pool.map(partial(compare, pulse=pulse), sorted(references)), len(references), "Tracking"))
    windows = pd.DataFrame([row for at in sorted(done) for row in done[at]], columns=COLUMNS)
    write_table(windows, out / "windows.csv")
    for row in windows[windows["start"].isna()].itertuples():
        print(f"Left out {row.recording}: {row.reason}")

    scored = windows.dropna(subset="reference")
    kept = scored.dropna(subset="estimate")
    error = kept["estimate"] - kept["reference"]
    scores = {
        "windows": len(scored),
        "share_rejected": scored["estimate"].isna().mean(),
        "mae": error.abs().mean(),
        "rmse": (error**2).mean() ** 0.5,
        "r": kept["estimate"].corr(kept["reference"]),
        "bias": error.mean(),
        "lower_limit": error.mean() - 1.96 * error.std(),
        "upper_limit": error.mean() + 1.96 * error.std(),
    }
    write_table(pd.DataFrame([scores]), out / "scores.csv")
    print(pd.Series(scores).round(3).to_string())

    figure = Figure(layout="constrained")
    axes = figure.add_subplot(xlabel="Mean of video and contact (bpm)", ylabel="Video minus contact (bpm)")
    axes.scatter(kept["reference"] + error / 2, error, s=10)
    for line in ("bias", "lower_limit", "upper_limit"):
        axes.axhline(scores[line], color="grey", linestyle="-" if line == "bias" else "--")
    figure.savefig(out / "bland_altman.png")


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[3:] not in ([], ["pos"], ["chrom"], ["ica"]):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), Pulse(method=[*sys.argv[3:], "pos"][0]))
