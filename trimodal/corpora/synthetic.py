"""A synthetic cohort, written as real files. Speech and text carry signal, the face adds to them, and EEG is noise.

A recording's `sign` is how depressed it seems, in standard deviations.
"""

import hashlib
import io
import re
import wave
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from trimodal.errors import UserError
from trimodal.files import refuse_to_overwrite, write_atomically

MARKER = "SYNTHETIC"
_NOTICE = """These data are synthetic. trimodal generated every recording, label, score, age and sex in this folder.
No real person is in them, and no result on them says anything about depression.

The speech, text and face files each carry a planted sign of the label, with errors that are unrelated.
The EEG is noise. Below is the SHA-256 of each file as it was written.

"""
_SUFFIXES = {"face": "csv", "speech": "wav", "text": "txt", "eeg": "edf"}
_OWN_FILE = re.compile(r"^([0-9a-f]{64})  (manifest\.csv|(?:face|speech|text|eeg)/S\d+\.[a-z]{3})$", re.MULTILINE)
# How strongly each modality's sign follows the score, against an error of standard deviation 1.
_SIGNAL = {"face": 0.8, "speech": 0.75, "text": 0.75}
_CUTOFF = 10
_FEWEST, _MOST = 12, 2000
_SPEECH_RATE = 16_000
_VOWELS = np.array([(730, 1090, 2440), (530, 1840, 2480), (300, 2290, 3010), (570, 840, 2410), (320, 870, 2240)])

_EEG_RATE = 128
_ELECTRODES = {
    **{"Fp1": (-0.3, 0.95), "Fp2": (0.3, 0.95)},
    **{"F7": (-0.8, 0.6), "F3": (-0.4, 0.5), "Fz": (0, 0.5), "F4": (0.4, 0.5), "F8": (0.8, 0.6)},
    **{"T7": (-1, 0), "C3": (-0.5, 0), "Cz": (0, 0), "C4": (0.5, 0), "T8": (1, 0)},
    **{"P7": (-0.8, -0.6), "P3": (-0.4, -0.5), "Pz": (0, -0.5), "P4": (0.4, -0.5), "P8": (0.8, -0.6)},
    **{"O1": (-0.3, -0.95), "O2": (0.3, -0.95)},
}

_FRAME_RATE = 15
# How each action unit's intensity follows the sign: less smiling, more frowning.
_UNITS = {1: 0.2, 2: 0, 4: 0.35, 5: 0, 6: -0.35, 7: 0, 9: 0, 10: -0.2, 12: -0.4, 14: 0.2, 15: 0.35, 17: 0.2}
_UNITS |= {20: 0, 23: 0, 25: -0.2, 26: -0.2}

_TOPICS = ("work", "home", "the weekend", "the morning", "the evening", "this week", "the holiday", "last month")
_OPENINGS = ("I think", "Well,", "To be honest,", "I would say", "You know,", "I suppose")
_BRIGHT = ("good", "easy", "cheerful", "lively", "hopeful", "restful")
_DARK = ("bad", "hard", "tiring", "lonely", "hopeless", "pointless")
_VERBS = ("was", "felt", "seemed", "has been")


def write_cohort(folder: str | Path, people: int = 120, seed: int = 0) -> Path:
    """Write `manifest.csv`, the recordings and a notice, and return the folder. It replaces only its own files."""
    if not _FEWEST <= people <= _MOST:
        raise UserError(f"A synthetic cohort has {_FEWEST} to {_MOST} people, not {people}.")
    folder = Path(folder)
    earlier = _earlier_files(folder)
    files = dict(_files(people, np.random.default_rng([seed, people])))
    for name in files:
        if name not in earlier:
            refuse_to_overwrite(folder / name, "an unchanged file of the synthetic cohort")
    for name in earlier:
        (folder / name).unlink()
    listing = "".join(f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in files.items())
    write_atomically(folder / MARKER, _NOTICE + listing)
    for name, content in files.items():
        write_atomically(folder / name, content)
    return folder


def _earlier_files(folder: Path) -> set[str]:
    """The files of an earlier cohort that are still as they were written."""
    marker = folder / MARKER
    listed = _OWN_FILE.findall(marker.read_text(encoding="utf-8", errors="replace")) if marker.is_file() else []
    if not listed:
        refuse_to_overwrite(folder, "a synthetic cohort or an empty folder")
    return {
        name
        for checksum, name in listed
        if (folder / name).is_file() and hashlib.sha256((folder / name).read_bytes()).hexdigest() == checksum
    }


def _files(people: int, random: np.random.Generator) -> Iterator[tuple[str, bytes]]:
    label = random.permutation(np.arange(people) < round(0.45 * people))
    score = np.where(label, _CUTOFF + random.binomial(14, 0.35, people), random.binomial(_CUTOFF - 1, 0.4, people))
    signs = _signs(score, random)

    def unrelated(draw: Callable[[], np.ndarray]) -> np.ndarray:
        """Drawn again until it is no shortcut to the label by chance."""
        while abs(np.mean(((values := draw()) - values.mean()) * label)) > values.std() * label.std() / people**0.5:
            pass
        return values

    age = unrelated(lambda: random.integers(19, 66, people))
    female = unrelated(lambda: random.permutation(people) % 2)
    pitch = unrelated(lambda: np.where(female, 200, 120) * random.lognormal(0, 0.08, people))
    length = unrelated(lambda: random.uniform(0.85, 1.15, people))
    lacking = dict(zip(random.permutation(people).tolist(), list(_SUFFIXES) * max(people // 40, 1), strict=False))
    rows = [f"participant,label,score,age,sex,language,{','.join(_SUFFIXES)}"]
    for one in range(people):
        person = f"S{one + 1:0{len(str(people))}}"
        recordings = {
            "face": openface_csv(random, signs["face"][one], 20 * length[one]),
            "speech": speech_wav(random, signs["speech"][one], 6 * length[one], pitch[one]),
            "text": transcript(random, signs["text"][one], round(24 * length[one])),
            "eeg": eeg_edf(random, round(24 * length[one])),
        }
        names = {kind: f"{kind}/{person}.{suffix}" for kind, suffix in _SUFFIXES.items() if kind != lacking.get(one)}
        yield from ((name, recordings[kind]) for kind, name in names.items())
        facts = (person, int(label[one]), score[one], age[one], "female" if female[one] else "male", "en")
        rows.append(",".join([*map(str, facts), *(names.get(kind, "") for kind in _SUFFIXES)]))
    yield "manifest.csv", "".join(f"{row}\n" for row in rows).encode()


def _signs(score: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    """What each modality shows of the score. The errors are exactly uncorrelated, so every seed plants as much."""
    drawn = np.column_stack([np.ones(len(score)), score, random.normal(size=(len(score), len(_SIGNAL)))])
    errors = np.linalg.qr(drawn)[0][:, 2:].T * len(score) ** 0.5
    severity = (score - score.mean()) / score.std()
    return {
        name: (signal * severity + error) / np.hypot(signal, 1)
        for (name, signal), error in zip(_SIGNAL.items(), errors, strict=True)
    }


def speech_wav(random: np.random.Generator, sign: float, seconds: float, pitch: float) -> bytes:
    """Phrases of vowels with pauses between. The sign flattens the melody and dulls the voice."""
    sound = np.zeros(round(seconds * _SPEECH_RATE))
    melody, tract = 2.2 * np.exp(-0.35 * sign), random.normal(1, 0.03)
    start, phrase_left = round(0.2 * _SPEECH_RATE), random.integers(4, 9)
    while start + (length := 256 * int(random.integers(10, 17))) < len(sound):
        first, last = (melody * random.normal(size=2)).clip(-9, 9)
        notes = np.linspace(first, last, length)
        cycles = np.cumsum(pitch * 2 ** (notes / 12)) / _SPEECH_RATE
        source = cycles % 1 - 0.5 + random.normal(0, 0.01, length)
        hertz = np.fft.rfftfreq(length, 1 / _SPEECH_RATE)
        formants = tract * random.choice(_VOWELS)
        shape = (1 / (1 + ((hertz - formants[:, None]) / 90) ** 2)).sum(axis=0) + 0.15
        vowel = np.fft.irfft(np.fft.rfft(source) * shape * (1 + hertz / 500) ** (-0.25 * sign))
        sound[start : start + length] = vowel / vowel.std() * np.hanning(length) ** 0.5 * random.uniform(0.7, 1)
        start, phrase_left = start + length, phrase_left - 1
        if not phrase_left:
            start, phrase_left = start + round(random.uniform(0.3, 0.6) * _SPEECH_RATE), random.integers(4, 9)
    sound = sound / np.abs(sound).max() * random.uniform(0.4, 0.8) + random.normal(0, 0.001, len(sound))
    with wave.open(stream := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, _SPEECH_RATE, 0, "NONE", ""))
        file.writeframes(np.rint(sound * 32767).astype(np.int16).tobytes())
    return stream.getvalue()


def transcript(random: np.random.Generator, sign: float, sentences: int) -> bytes:
    """Short remarks on daily life. The sign makes dark words likelier."""
    darkness = 1 / (1 + np.exp(-sign))

    def pick(words: tuple[str, ...]) -> str:
        return words[random.integers(len(words))]

    def remark() -> str:
        first, second = (pick(_DARK if random.random() < darkness else _BRIGHT) for _ in range(2))
        return f"{pick(_OPENINGS)} {pick(_TOPICS)} {pick(_VERBS)} {first} and {second}."

    return "".join(f"{remark()}\n" for _ in range(sentences)).encode()


def openface_csv(random: np.random.Generator, sign: float, seconds: float) -> bytes:
    """OpenFace 2's table without landmarks. The sign changes the action units, and lowers and slows the head."""
    frames = round(seconds * _FRAME_RATE)

    def drift(count: int) -> np.ndarray:
        hertz = np.fft.rfftfreq(frames, 1 / _FRAME_RATE)
        return _coloured(random, np.exp(-((hertz / 0.7) ** 2)), count, frames)

    strength = np.exp(np.array(list(_UNITS.values())) * sign + random.normal(0, 0.15, len(_UNITS)))
    units = (strength[:, None] * (0.7 + 0.6 * drift(len(_UNITS)))).clip(0, 5)
    blinks = np.convolve(random.random(frames) < 0.3 / _FRAME_RATE, [1.5, 3, 1.5], "same").clip(0, 5)
    intensities = {f"AU{unit:02}": row for unit, row in zip(_UNITS, units, strict=True)} | {"AU45": blinks}
    sway = np.exp(-0.2 * sign + random.normal(0, 0.15)) * drift(6)
    place = random.normal((0, 20, 550), 25)[:, None] + 8 * sway[:3]
    turn = random.normal((0.03 * sign, 0, 0), 0.04)[:, None] + 0.05 * sway[3:]
    gaze = random.normal((0, 0.15), 0.05)[:, None] + 0.1 * drift(2)
    eye = (np.sin(gaze[0]), np.sin(gaze[1]), -np.cos(gaze[0]) * np.cos(gaze[1]))
    tracked = random.random(frames) > 0.01
    measured = {f"gaze_{side}_{axis}": row for side in "01" for axis, row in zip("xyz", eye, strict=True)}
    measured |= {"gaze_angle_x": gaze[0], "gaze_angle_y": gaze[1]}
    measured |= dict(zip((f"pose_{kind}{axis}" for kind in "TR" for axis in "xyz"), (*place, *turn), strict=True))
    measured |= {f"{name}_r": row for name, row in intensities.items()}
    measured |= {f"{name}_c": row > 1 for name, row in intensities.items()}
    clock = np.arange(frames)
    table = np.column_stack([clock + 1, 0 * clock, clock / _FRAME_RATE, 0.98 * tracked, tracked, *measured.values()])
    table[~tracked, 5:] = 0
    header = ", ".join(["frame", "face_id", "timestamp", "confidence", "success", *measured])
    formats = ["%d", "%d", "%.3f", "%.2f", "%d", *("%d" if name.endswith("_c") else "%.3f" for name in measured)]
    rows = (", ".join(formats) + "\n") * frames % tuple(table.ravel().tolist())
    return f"{header}\n{rows}".encode()


def eeg_edf(random: np.random.Generator, seconds: int) -> bytes:
    """Resting EEG on the 10-20 electrodes: a 1/f background, with alpha at the back. It knows of no sign."""
    import edfio

    samples, places = seconds * _EEG_RATE, np.array(list(_ELECTRODES.values()))
    hertz = np.fft.rfftfreq(samples, 1 / _EEG_RATE)
    spread = np.exp(-2.5 * np.linalg.norm(places[:, None] - places, axis=2))
    background = spread @ _coloured(random, (1 + hertz) ** -random.normal(0.9, 0.08), len(places), samples)
    alpha = spread @ _coloured(random, np.exp(-((hertz - random.normal(10, 0.6)) ** 2)), len(places), samples)
    alpha *= random.lognormal(0, 0.3) * np.exp(-places[:, 1:])
    microvolts = random.lognormal(0, 0.15, (len(places), 1)) * (10 * background + 3 * alpha)
    signals = [
        edfio.EdfSignal(row, _EEG_RATE, label=name, physical_dimension="uV", physical_range=(-500, 500))
        for name, row in zip(_ELECTRODES, microvolts.clip(-500, 500), strict=True)
    ]
    edfio.Edf(signals).write(stream := io.BytesIO())
    return stream.getvalue()


def _coloured(random: np.random.Generator, gains: np.ndarray, count: int, samples: int) -> np.ndarray:
    """Rows of noise with this spectrum and unit variance."""
    noise = np.fft.irfft(np.fft.rfft(random.normal(size=(count, samples))) * gains, samples)
    return (noise - noise.mean(axis=1, keepdims=True)) / noise.std(axis=1, keepdims=True)
