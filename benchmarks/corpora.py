"""Reading tables, archives and manifests, beside the plain pandas script. All inputs are made here."""

import io
import os
import statistics
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import trimodal
from benchmarks.harness import REPEATS, main, scratch, show, timed
from tests.support import replicas
from tests.support.replicas.common import lines, numbers, tarred, write, zipped
from tests.support.replicas.daic import interview
from trimodal.corpora.inspection import inspect_corpus
from trimodal.media.sources import open_source
from trimodal.records import Source
from trimodal.splits.read import read_split
from trimodal.tables import read_numeric_table

_USUAL_LEVEL = 6
_USED = {f"c{at}" for at in range(0, 714, 14)}
"""As many of OpenFace's columns as `behaviour` reads."""
_PLAIN_CHECK = """
import sys, zipfile, pathlib, pandas as pd, soundfile
for path in sorted(pathlib.Path(sys.argv[1]).glob("*_P.zip")):
    with zipfile.ZipFile(path) as archive:
        name = path.name[:3]
        soundfile.info(archive.open(f"{name}_AUDIO.wav"))
        pd.read_csv(archive.open(f"{name}_TRANSCRIPT.csv"), sep="\\t")
        pd.read_csv(archive.open(f"{name}_CLNF_pose.txt"), skipinitialspace=True).success.mean()
"""


def _ours(source: Source, header: bool = True) -> np.ndarray:
    with open_source(source) as stream:
        return read_numeric_table(stream, "", header=header).to_numpy()


def _pandas(file, header: bool = True, **options) -> np.ndarray:
    return pd.read_csv(file, skipinitialspace=True, header=0 if header else None, **options).to_numpy(float)


def _agreement(plain: list[np.ndarray], ours: list[np.ndarray]) -> str:
    for expected, found in zip(plain, ours, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12)
    return "equal values"


def _interview_tables(minutes: int) -> None:
    files = interview(np.random.default_rng(0), "300", 0, 60 * minutes)
    headed = {name: "CLNF" in name for name in files if name.endswith((".txt", "COVAREP.csv", "FORMANT.csv"))}
    with scratch() as folder:
        write(folder, {**files, "300_P.zip": zipped(files, level=_USUAL_LEVEL)})
        path, archive = folder / "300_P.zip", zipfile.ZipFile(folder / "300_P.zip")
        ours, found = timed(lambda: [_ours(Source("", path, name), header) for name, header in headed.items()])
        for how, opened in (("unpacked", folder.joinpath), ("through zipfile", archive.open)):
            plain, expected = timed(lambda at=opened: [_pandas(at(name), head) for name, head in headed.items()])
            show(
                f"{minutes}-minute DAIC-WOZ tables from the zip; pandas {how}", plain, ours, _agreement(expected, found)
            )


def interview_small() -> None:
    _interview_tables(1)


def interview_large() -> None:
    _interview_tables(8)


def wide_table() -> None:
    for frames in (300, 6000):
        values = np.random.default_rng(0).normal(0, 100, (frames, 714)).round(3)
        with scratch() as folder:
            write(folder, {"face.csv": numbers(values, [f"c{at}" for at in range(714)], ", ")})
            plain, expected = timed(lambda: _pandas(folder / "face.csv"))
            ours, found = timed(lambda: _ours(Source("", folder / "face.csv")))
            show(f"714-column table, {frames} frames", plain, ours, _agreement([expected], [found]))
            plain, expected = timed(lambda: _pandas(folder / "face.csv", usecols=_USED.__contains__))
            ours, found = timed(lambda: read_numeric_table(folder / "face.csv", "", _USED.__contains__).to_numpy())
            show(f"{len(_USED)} of its columns, {frames} frames", plain, ours, _agreement([expected], [found]))


def tar_member() -> None:
    def plain_read(path: Path) -> np.ndarray:
        with tarfile.open(path) as archive:
            return _pandas(io.BytesIO(archive.extractfile("b.csv").read()), header=False)

    for rows in (3000, 30_000):
        table = numbers(np.random.default_rng(0).normal(size=(rows, 50)))
        with scratch() as folder:
            write(folder, {"a.tar.gz": tarred(dict.fromkeys(("a.csv", "b.csv", "c.csv"), table))})
            plain, expected = timed(lambda: plain_read(folder / "a.tar.gz"))
            ours, found = timed(lambda: _ours(Source("", folder / "a.tar.gz", "b.csv"), header=False))
            show(f"The middle table of a tar.gz, {rows} rows", plain, ours, _agreement([expected], [found]))


def manifest() -> None:
    def plain_read(folder: Path) -> int:
        table = pd.read_csv(folder / "manifest.csv", dtype={"participant": str})
        return sum((folder / row.speech).is_file() for _, row in table.iterrows())

    for people in (40, 2000):
        rows = [[f"{person:04}", person % 2, f"{person}/{at}.wav"] for person in range(people) for at in range(10)]
        with scratch() as folder:
            write(
                folder,
                {row[2]: b"" for row in rows} | {"manifest.csv": lines([["participant", "label", "speech"], *rows])},
            )
            plain, count = timed(lambda: plain_read(folder))
            ours, corpus = timed(lambda: trimodal.load(folder))
            assert count == len(corpus.items)
            show(f"Manifest of {len(rows)} rows, files checked", plain, ours, "equal counts")


def check() -> None:
    """Every zip holds the same 16-minute interview under its own names, so all are duplicates, and are hashed."""
    files = interview(np.random.default_rng(0), "300", 0, 960)
    files = {
        name: files[name] for name in files if name.endswith(("AUDIO.wav", "TRANSCRIPT.csv", "pose.txt", "AUs.txt"))
    }
    people = read_split("daic-woz").participants
    with scratch() as folder:
        write_interviews(folder, files, people)
        ours, done = timed(lambda: _command("-m", "trimodal", "check", folder))
        plain, _ = timed(lambda: _command("-c", _PLAIN_CHECK, folder))
        assert done.count(f"{len(people)} of {len(people)}") == 3
        show(f"check, {len(people)} zipped 16-minute interviews", plain, ours, "all found usable")


def write_interviews(folder: Path, files: dict, people: list[str]) -> None:
    """Compressing is slow, so it is done once, and each copy gets another id in its members' names."""
    content = zipped(files, level=_USUAL_LEVEL)
    for person in people:
        (folder / f"{person}_P.zip").write_bytes(content.replace(b"300_", f"{person}_".encode()))
    rows = [["Participant_ID", "PHQ8_Score"], *([person, int(person) % 20] for person in people)]
    write(folder, {"train_split_Depression_AVEC2017.csv": lines(rows)})


def _command(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _processor_seconds(prepare: Callable[[Path], Path]) -> float:
    """The median for loading and checking, workers included, each time on new files and with an empty cache."""
    seconds = []
    for _ in range(REPEATS):
        with scratch() as folder:
            data, start = prepare(folder / "data"), sum(os.times()[:4])
            inspect_corpus(trimodal.load(data))
            seconds.append(sum(os.times()[:4]) - start)
    return statistics.median(seconds)


def _cut_into_spans(kind: str, minutes: int, folder: Path) -> Path:
    """One long file, and a manifest with a row for every 10 s of it."""
    import edfio

    rng, seconds = np.random.default_rng(0), 60 * minutes

    def frames(rate: int, clock: str, names: list[str]) -> str:
        times = np.arange(rate * seconds) / rate
        return pd.DataFrame(rng.random((len(times), len(names))).round(3), times, names).to_csv(index_label=clock)

    def edf() -> bytes:
        samples = zip(("Fp1", "Fp2", "C3", "C4", "O1", "O2"), rng.normal(0, 15, (6, 128 * seconds)), strict=True)
        signals = [edfio.EdfSignal(row, 128, label=site, physical_dimension="uV") for site, row in samples]
        return edfio.Edf(signals, annotations=[edfio.EdfAnnotation(at, None, "cue") for at in starts]).to_bytes()

    starts = range(0, seconds, 10)
    said = [[at, at + 2, "Participant" if at % 9 else "Ellie", f"word {at} " * 5] for at in range(0, seconds, 3)]
    column, name, content = {
        "face table": ("face", "f.csv", lambda: frames(30, "timestamp", [f"AU{at:02}_r" for at in range(1, 18)])),
        "transcript": ("text", "t.csv", lambda: lines([["start", "end", "speaker", "text"], *said])),
        "feature table": ("speech", "s.csv", lambda: frames(100, "frameTime", [f"x{at}_sma" for at in range(5)])),
        "EDF": ("eeg", "e.edf", edf),
    }[kind]
    rows = [["participant", "start", "end", column], *(["p", at, at + 10, name] for at in starts)]
    write(folder, {name: content(), "manifest.csv": lines(rows)})
    return folder


def spans() -> None:
    for kind in ("face table", "transcript", "feature table", "EDF"):
        short, long = (_processor_seconds(partial(_cut_into_spans, kind, minutes)) for minutes in (10, 60))
        print(f"| {kind} in spans of 10 s: 10 and 60 minutes | {short:.2f} s | {long:.2f} s |", flush=True)


def readers() -> None:
    for name in sorted(set(replicas.__all__) - {"Replica"}):
        build = getattr(replicas, name)
        few, many = (_processor_seconds(lambda at, n=n, build=build: build(at, n).root) for n in (12, 48))
        print(f"| replica {name}: 12 and 48 people | {few:.2f} s | {many:.2f} s |", flush=True)


if __name__ == "__main__":
    main(interview_small, interview_large, wide_table, tar_member, manifest, check, spans, readers)
