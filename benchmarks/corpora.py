"""Reading tables, archives and manifests, beside the plain pandas script. All inputs are made here."""

import io
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import trimodal
from benchmarks.harness import main, scratch, show, timed
from tests.support.replicas.common import lines, numbers, tarred, write, zipped
from tests.support.replicas.daic import interview
from trimodal.media.sources import open_source
from trimodal.records import Source
from trimodal.splits.read import read_split
from trimodal.tables import read_numeric_table

_USUAL_LEVEL = 6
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


def _pandas(file, header: bool = True) -> np.ndarray:
    return pd.read_csv(file, skipinitialspace=True, header=0 if header else None).to_numpy(float)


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
        ours, found = timed(lambda: [_ours(Source("", path, name), header) for name, header in headed.items()], 3)
        for how, opened in (("unpacked", folder.joinpath), ("through zipfile", archive.open)):
            plain, expected = timed(lambda at=opened: [_pandas(at(name), head) for name, head in headed.items()], 3)
            show(
                f"{minutes}-minute DAIC-WOZ tables from the zip; pandas {how}", plain, ours, _agreement(expected, found)
            )


def interview_small() -> None:
    _interview_tables(1)


def interview_large() -> None:
    _interview_tables(16)


def wide_table() -> None:
    for frames in (300, 9000):
        values = np.random.default_rng(0).normal(0, 100, (frames, 714)).round(3)
        with scratch() as folder:
            write(folder, {"face.csv": numbers(values, [f"c{at}" for at in range(714)], ", ")})
            plain, expected = timed(lambda: _pandas(folder / "face.csv"), 3)
            ours, found = timed(lambda: _ours(Source("", folder / "face.csv")), 3)
            show(f"714-column table, {frames} frames", plain, ours, _agreement([expected], [found]))


def tar_member() -> None:
    def plain_read(path: Path) -> np.ndarray:
        with tarfile.open(path) as archive:
            return _pandas(io.BytesIO(archive.extractfile("b.csv").read()), header=False)

    for rows in (3000, 60_000):
        table = numbers(np.random.default_rng(0).normal(size=(rows, 50)))
        with scratch() as folder:
            write(folder, {"a.tar.gz": tarred(dict.fromkeys(("a.csv", "b.csv", "c.csv"), table))})
            plain, expected = timed(lambda: plain_read(folder / "a.tar.gz"), 2)
            ours, found = timed(lambda: _ours(Source("", folder / "a.tar.gz", "b.csv"), header=False), 2)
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
            plain, count = timed(lambda: plain_read(folder), 3)
            ours, corpus = timed(lambda: trimodal.load(folder), 3)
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


if __name__ == "__main__":
    main(interview_small, interview_large, wide_table, tar_member, manifest, check)
