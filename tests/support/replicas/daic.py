import io
import wave
from itertools import chain

import numpy as np

from tests.support.replicas.common import Replica, lines, numbers, signs, tarred, write, zipped
from trimodal.corpora.synthetic import openface_csv, speech_wav, transcript
from trimodal.splits.read import read_split

FAULTY = ("440", "487", "409", "319", "321", "367", "451", "402", "444", "373")
SIDECAR = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X".ljust(37) + b"\xb0" + bytes(4058)
EARLY = {"318": 34.319917, "321": 3.8379167, "341": 6.1892, "362": 16.8582}
_CLOCK = ["frame", "timestamp", "confidence", "success"]
_UNITS = [f"AU{unit:02}_r" for unit in (1, 2, 4, 5, 6, 9, 10, 12, 14, 15, 17, 20, 25, 26)]
_UNITS += [f"AU{unit:02}_c" for unit in (4, 12, 15, 23, 28, 45)]
_ITEMS = ["NoInterest", "Depressed", "Sleep", "Tired", "Appetite", "Failure", "Concentrating", "Moving"]
_EGEMAPS = ["Loudness_sma3", "alphaRatio_sma3", "hammarbergIndex_sma3", "slope0-500_sma3", "slope500-1500_sma3"]
_EGEMAPS += ["spectralFlux_sma3", *(f"mfcc{n}_sma3" for n in range(1, 5)), "F0semitoneFrom27.5Hz_sma3nz"]
_EGEMAPS += [
    f"{name}_sma3nz" for name in ("jitterLocal", "shimmerLocaldB", "HNRdBACF", "logRelF0-H1-H2", "logRelF0-H1-A3")
]
_EGEMAPS += [
    f"F{n}{what}_sma3nz"
    for n in "123"
    for what in ("frequency", "bandwidth", "amplitudeLogRelF0")
    if n == "1" or what != "bandwidth"
]
_QUESTION, _TURN = 1.0, 5.0


def daic_woz(folder, people=30, signal=1.0, shuffled=False, seed=0, *, seconds=20, packed=False, test_labels=True):
    """Released ids in their own partitions, the faulty ones first.

    440 has lost its transcript, 487 has a sidecar, 409's label contradicts its score, 319 lacks an item score, 321's
    transcript is early, 367 has `-1.#IND`, 451 has no Ellie, and 402's video stops early.
    """
    random = np.random.default_rng(seed)
    partitions, scores = _cohort(random, "daic-woz", people, FAULTY)
    labels = {person: int(score >= 10) for person, score in scores.items()}
    for person, sign in _signs(random, partitions, labels, signal, shuffled).items():
        files = interview(random, person, sign, seconds)
        if person == "487":
            files = {"._487_TRANSCRIPT.csv": SIDECAR, **files}
        if packed:
            content = zipped(files)
            write(
                folder,
                {f"{person}_P.zip": content[: content.index(b"440_CLNF_hog") + 500] if person == "440" else content},
            )
        else:
            write(folder / f"{person}_P", dict(list(files.items())[:5]) if person == "440" else files)

    def row(person):
        items = [scores[person] // 8 + (at < scores[person] % 8) for at in range(8)]
        items[2] = "" if person == "319" else items[2]
        return [person, 0 if person == "409" else labels[person], scores[person], int(person) % 2, *items]

    header = ["Participant_ID", "PHQ8_Binary", "PHQ8_Score", "Gender", *(f"PHQ8_{item}" for item in _ITEMS)]
    tables = {
        f"{partition}_split_Depression_AVEC2017.csv": [header, *map(row, partitions[partition]), []]
        for partition in ("train", "dev")
    }
    tables["test_split_Depression_AVEC2017.csv"] = [
        ["participant_ID", "Gender"],
        *([p, int(p) % 2] for p in partitions["test"]),
    ]
    if test_labels:
        tables["full_test_split.csv"] = [
            ["Participant_ID", "PHQ_Binary", "PHQ_Score", "Gender"],
            *(row(p)[:4] for p in partitions["test"]),
        ]
    write(folder, {name: lines(rows) for name, rows in tables.items()})
    write(folder, {"util.zip": zipped({"Read_HOG_files.m": ""}), "SYNTHETIC": ""})
    return Replica(folder, labels)


def interview(random, person, sign, seconds):
    """A DAIC-WOZ session's ten files, in the order of its zip."""
    early = EARLY.get(person, 0.0)
    sound, turns = _conversation(random, sign, seconds, early)
    rows = [["start_time", "stop_time", "speaker", "value"], [0.0, 0.0, "Participant", "<sync>"]]
    for start, said in turns:
        question = "how_doingV (how are you doing today)" if int(person) > 363 else "how are you doing today"
        if person not in ("451", "458", "480"):
            rows.append([start, start + _QUESTION - 0.2, "Ellie", question])
        rows += [[start + _QUESTION, start + _TURN - 0.2, "Participant", f"<laughter> {said} xxx"], []]
    rows.append([rows[-2][1], rows[-2][1] + 0.15, "Participant", "scrubbed_entry"])
    voice = random.normal(0, 1, (round(100 * (seconds + early)), 74)) + 0.4 * sign
    voice[:, 0], voice[:, 1] = 160 + 20 * voice[:, 0], random.random(len(voice)) < 0.7
    voice[7, 6] = -np.inf
    formants = 500 + 1000 * np.arange(5) + random.normal(20 * sign, 50, (len(voice) - 1, 5))
    tables = _clnf(random, sign, 0.8 * seconds if person == "402" else seconds, person in ("367", "396", "432"))
    files = {
        "AUDIO.wav": sound,
        **{f"CLNF_{name}.txt": tables[name] for name in ("AUs", "features", "features3D", "gaze")},
    }
    files["CLNF_hog.bin"] = (
        np.array([12, 12, 31], "<i4").tobytes() + np.r_[1, random.random(4464)].astype("<f4").tobytes()
    )
    files |= {"CLNF_pose.txt": tables["pose"], "COVAREP.csv": numbers(voice).replace("inf", "Inf")}
    files |= {"FORMANT.csv": numbers(formants), "TRANSCRIPT.csv": lines(rows, "\t", "\r\n")}
    return {f"{person}_{name}": content for name, content in files.items()}


def e_daic(folder, people=30, signal=1.0, shuffled=False, seed=0, *, seconds=20, packed=False, test_labels=True):
    """383 has no OpenFace table, and the released label of the first positive person in each partition is 0."""
    random = np.random.default_rng(seed)
    partitions, scores = _cohort(random, "e-daic", people, ("383",))
    labels = {person: int(score >= 10) for person, score in scores.items()}
    for person, sign in _signs(random, partitions, labels, signal, shuffled).items():
        sound, turns = _conversation(random, sign, seconds, 0)
        rows = [[start + _QUESTION, start + _TURN - 0.2, f'" {said}"', 0.93] for start, said in turns]
        rows += [[seconds - 0.1, seconds, "", 0.5], [1.0, 0.5, "okay", 0.8], [seconds + 5, seconds + 6, "bye", 0.9]]
        voice = np.abs(random.normal(2 + 0.4 * sign, 1, (100 * seconds, 24)))
        voice[:, 0] = np.arange(len(voice)) / 100
        table = numbers(voice, ["frameTime", *_EGEMAPS], ";").splitlines(keepends=True)
        files = {
            f"{person}_AUDIO.wav": sound,
            f"{person}_Transcript.csv": lines([["Start_Time", "End_Time", "Text", "Confidence"], *rows]),
            f"features/{person}_OpenSMILE2.3.0_egemaps.csv": "name;" + "'unknown';".join(table),
            f"features/{person}_BoAW_openSMILE_2.3.0_MFCC.csv": "'unknown';0.0;1;2\n",
        }
        if person != "383":
            face = [line.split(", ") for line in openface_csv(random, sign, seconds).decode().splitlines()]
            files[f"features/{person}_OpenFace2.1.0_Pose_gaze_AUs.csv"] = lines([row[0], *row[2:]] for row in face)
        files = {f"{person}_P/{name}": content for name, content in files.items()}
        write(folder / "data", {f"{person}_P.tar.gz": tarred(files)} if packed else files)
    for partition, listed in partitions.items():
        wrong = next((person for person in listed if labels[person]), None)
        rows = [[p, ("female ", "male")[int(p) % 2], 0 if p == wrong else labels[p], scores[p], 0, 25] for p in listed]
        rows = rows if test_labels or partition != "test" else [[*row[:2], "", "", "", ""] for row in rows]
        header = ["Participant_ID", "Gender", "PHQ_Binary", "PHQ_Score", "PCL-C (PTSD)", "PTSD Severity"]
        write(folder, {f"labels/{partition}_split.csv": lines([header, *rows], end="\r\n")})
    write(folder, {"SYNTHETIC": ""})
    return Replica(folder, labels)


def _cohort(random, name, people, first):
    """Half the people in train and a quarter each in dev and test, with the classes in turn. 409 is positive."""
    released = read_split(name).partitions
    counts = {"train": people - 2 * (people // 4), "dev": people // 4, "test": people // 4}
    partitions, scores = {}, {}
    for partition, count in counts.items():
        ordered = [person for person in first if person in released[partition]]
        ordered += [person for person in released[partition] if person not in first and person not in EARLY]
        partitions[partition] = ordered[:count]
        scores |= {
            p: int(random.integers(10, 22) if at % 2 else random.integers(0, 10))
            for at, p in enumerate(partitions[partition])
        }
    return partitions, scores


def _signs(random, partitions, labels, signal, shuffled):
    parts = [
        signs(random, {person: labels[person] for person in partition}, signal, shuffled)
        for partition in partitions.values()
    ]
    return dict(chain(*(part.items() for part in parts)))


def _conversation(random, sign, seconds, early):
    """Audio in which a high voice asks and the participant answers, and each exchange's start and words."""
    pitch, starts = random.uniform(110, 200), np.arange(0, seconds - _TURN + 0.1, _TURN).tolist()
    samples = bytes(2 * round(16_000 * early))
    for _ in starts:
        samples += speech_wav(random, 0, _QUESTION, 320)[44:] + speech_wav(random, sign, _TURN - _QUESTION, pitch)[44:]
    with wave.open(stream := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(samples)
    said = [transcript(random, sign, 2).decode().lower().replace(",", "").replace(".", "").split() for _ in starts]
    return stream.getvalue(), [(start, " ".join(words)) for start, words in zip(starts, said, strict=True)]


def _clnf(random, sign, seconds, indefinite):
    frames = np.arange(round(30 * seconds))
    tracked = frames % 97 != 50
    clock = np.column_stack([frames + 1, frames / 30, 0.97 * tracked, tracked])

    def drift(count):
        phases = random.uniform(0.2, 1, (2, 1, count)) * frames[:, None] / 10 + random.uniform(0, 7, (2, 1, count))
        return np.sin(phases).sum(axis=0) / 2

    lively = np.exp(-0.4 * sign)
    units = np.clip(1 + drift(20), 0, 5) * np.where(
        np.isin(_UNITS, ["AU06_r", "AU12_r", "AU12_c"]), lively, lively**-0.5
    )
    units[:, 14:] = units[:, 14:] > 1.2
    units[~tracked] = -100
    gaze = np.tile(np.array([0, 0, -1]) + 0.1 * lively * drift(3), 4)
    gaze[~tracked] = [0, 0, -1] * 4
    pose = np.array([0, 20, 550, 0, 0, 0]) + lively * drift(6) * [8, 8, 8, 0.1, 0.1, 0.1]
    shape = _mean_face()
    points = np.array([320] * 68 + [240] * 68) + 80 * shape + 3 * lively * drift(136)
    solid = np.column_stack([60 * shape + lively * drift(136), 550 + drift(68)])
    if indefinite:
        pose[3], points[3] = np.nan, np.nan
    tables = {
        "AUs": (units, _UNITS),
        "gaze": (gaze, [f"{axis}_{eye}" for eye in ("0", "1", "h0", "h1") for axis in "xyz"]),
        "pose": (pose, ["Tx", "Ty", "Tz", "Rx", "Ry", "Rz"]),
        "features": (points, [f"{axis}{point}" for axis in "xy" for point in range(68)]),
        "features3D": (solid, [f"{axis}{point}" for axis in "XYZ" for point in range(68)]),
    }
    return {
        name: numbers(np.hstack([clock, values]), [*_CLOCK, *names], ", ").replace("nan", "-1.#IND")
        for name, (values, names) in tables.items()
    }


def _mean_face():
    """68 x, then 68 y: jaw, brows, nose, eyes and mouth."""

    def ring(count, x, y, width, height):
        turn = np.linspace(np.pi, -np.pi, count, endpoint=False)
        return np.column_stack([x + width * np.cos(turn), y - height * np.sin(turn)])

    jaw = np.linspace(np.pi, 0, 17)
    parts = [np.column_stack([np.cos(jaw), 1.4 * np.sin(jaw) - 0.3])]
    parts += [np.linspace(*ends) for ends in (((-0.8, -0.6), (-0.2, -0.65), 5), ((0.2, -0.65), (0.8, -0.6), 5))]
    parts += [np.linspace((0, -0.4), (0, 0.1), 4), np.linspace((-0.2, 0.25), (0.2, 0.25), 5)]
    parts += [ring(6, -0.45, -0.35, 0.17, 0.07), ring(6, 0.45, -0.35, 0.17, 0.07)]
    return np.vstack([*parts, ring(12, 0, 0.6, 0.4, 0.17), ring(8, 0, 0.6, 0.3, 0.06)]).T.ravel()
