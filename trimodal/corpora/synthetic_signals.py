"""Made-up recordings, as the bytes of real files. `sign` is how depressed each seems, in standard deviations."""

import io
import wave

import numpy as np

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
