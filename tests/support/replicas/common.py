import io
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Replica:
    root: Path
    labels: dict
    """The class of each person, as the label files have it."""


def signs(random, labels, signal, shuffled):
    """How depressed each person's recordings seem. Shuffling gives each class as many of either sort."""
    seeming = dict(labels)
    if shuffled:
        for label in (0, 1):
            group = [person for person in labels if labels[person] == label]
            seeming |= zip(group, random.permutation(np.arange(len(group)) % 2), strict=True)
    return {person: signal * (3.0 * label - 1.5) + random.normal(0, 0.3) for person, label in seeming.items()}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(content))


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def zipped(files, method=zipfile.ZIP_DEFLATED, level=1):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method, compresslevel=level) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz", compresslevel=1) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(as_bytes(content))
            archive.addfile(info, io.BytesIO(as_bytes(content)))
    return stream.getvalue()


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def workbook(rows):
    import openpyxl

    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def lines(rows, separator=",", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in rows)


def numbers(values, names=(), separator=","):
    row = separator.join(["%.6g"] * values.shape[1]) + "\n"
    return (separator.join(names) + "\n" if names else "") + row * len(values) % tuple(values.ravel().tolist())


def eeg(random, sign, channels, samples, rate):
    """Microvolts: a 1/f background, and alpha that grows with the sign."""
    hertz = np.fft.rfftfreq(samples, 1 / rate)
    gains = 1 / (1 + hertz) + 0.4 * np.exp(0.6 * sign - (hertz - 10) ** 2 / 2)
    return 60 * np.fft.irfft(np.fft.rfft(random.normal(size=(channels, samples))) * gains, samples)
