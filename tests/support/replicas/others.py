import io
import json

import numpy as np

from tests.support.replicas.common import Replica, eeg, lines, npy, signs, write, zipped
from trimodal.corpora.synthetic import openface_csv, speech_wav, transcript

_ELECTRODES = ["Fp1", "Fp2", "F3", "F4", "C3", "C4", "O1", "O2"]


def _cohort(ids, signal, shuffled, seed):
    random = np.random.default_rng(seed)
    labels = {person: at % 2 for at, person in enumerate(ids)}
    return random, labels, signs(random, labels, signal, shuffled)


def _side(at, names):
    return names[(0, 0, 1, 2)[at // 2 % 4]]


def d_vlog(folder, people=32, signal=1.0, shuffled=False, seed=0):
    """Every vlog has rows without a face, vlog 1 has no face at all, and vlog 2's two lengths differ."""
    random, labels, seeming = _cohort(map(str, range(people)), signal, shuffled, seed)
    rows, root = [["index", "label", "duration", "gender", "fold"]], folder / "dvlog-dataset"
    for at, (vlog, sign) in enumerate(seeming.items()):
        visual = random.normal(0.3 * sign, 1, (26 if vlog == "2" else 30, 136))
        visual[slice(None) if vlog == "1" else slice(5, 9)] = 0
        acoustic = random.normal(0.3 * sign, 1, (30, 25))
        write(root / vlog, {f"{vlog}_visual.npy": npy(visual), f"{vlog}_acoustic.npy": npy(acoustic)})
        label = "depression" if labels[vlog] else "normal"
        rows.append([vlog, label, 30.2, "mf"[at // 2 % 2], _side(at, ("train", "valid", "test"))])
    write(folder, {"dvlog-dataset/labels.csv": lines(rows), "SYNTHETIC": ""})
    return Replica(folder, labels)


def lmvd(folder, people=20, signal=1.0, shuffled=False, seed=0):
    """Ids on both sides of the change in padding, labels still zipped, and no audio for 002."""
    ids = [f"{1 + at:03}" if at < people // 2 else f"{602 + at:04}" for at in range(people)]
    random, labels, seeming = _cohort(ids, signal, shuffled, seed)
    for vlog, sign in seeming.items():
        write(folder, {f"Video_feature/{vlog}.csv": openface_csv(random, sign, 20)})
        if vlog != "002":
            write(folder, {f"Audio_feature/{int(vlog):03}.npy": npy(random.normal(0.3 * sign, 1, (20, 128)))})
    archive = zipped({f"{vlog}_Depression.csv": f"{label}\r\n" for vlog, label in labels.items()})
    write(folder, {"label.zip": archive, "SYNTHETIC": ""})
    return Replica(folder, labels)


def avec(folder, people=16, signal=1.0, shuffled=False, seed=0, *, picture=None):
    """203 recurs in Development, 204 in Testing, and 205 has two training sessions.

    The signal is in the sound. The videos show `picture` (RGB), or else no face.
    """
    random, labels, seeming = _cohort([str(203 + at) for at in range(people)], signal, shuffled, seed)
    sessions = [(person, 1, _side(at, ("Training", "Development", "Testing"))) for at, person in enumerate(labels)]
    for person, session, partition in [
        *sessions,
        ("203", 2, "Development"),
        ("204", 2, "Testing"),
        ("205", 2, "Training"),
    ]:
        score = random.integers(20, 40) if labels[person] else random.integers(0, 12)
        write(folder / partition, {f"DepressionLabels/{person}_{session}_Depression.csv": f"{score}\n"})
        for task in ("Freeform", "Northwind"):
            video = _video(speech_wav(random, seeming[person], 2, random.uniform(110, 200)), picture)
            write(folder / partition / task, {f"{person}_{session}_{task}_video.mp4": video})
    write(folder, {"SYNTHETIC": ""})
    return Replica(folder, labels)


def _video(wav, picture):
    import av

    picture = np.full((64, 64, 3), 90, np.uint8) if picture is None else picture
    with av.open(stream := io.BytesIO(), "w", "mp4") as container:
        video = container.add_stream("mpeg4", rate=5, width=picture.shape[1], height=picture.shape[0])
        audio = container.add_stream("aac", rate=16_000, layout="mono")
        for _ in range(10):
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        sound = av.AudioFrame.from_ndarray(np.frombuffer(wav[44:], np.int16)[None], format="s16", layout="mono")
        sound.sample_rate = 16_000
        container.mux([*audio.encode(sound), *audio.encode(), *video.encode()])
    return stream.getvalue()


def bids(folder, people=20, signal=1.0, shuffled=False, seed=0):
    """As MODMA's copy: `.EDF`, a hyphen in the task, doubled tabs. sub-001 has a bad channel, and sub-099 no EEG."""
    import edfio

    random, labels, seeming = _cohort([f"sub-{at + 1:03}" for at in range(people)], signal, shuffled, seed)
    root = folder / "EEG_LZU_2015_2_resting state"
    for person, sign in seeming.items():
        rows = zip(_ELECTRODES, eeg(random, sign, len(_ELECTRODES), 20 * 250, 250), strict=True)
        signals = [edfio.EdfSignal(row, 250, label=name, physical_dimension="uV") for name, row in rows]
        edfio.Edf(signals).write(stream := io.BytesIO())
        channels = [
            [name, "EEG", "uV", "bad" if (person, name) == ("sub-001", "C3") else "good"] for name in _ELECTRODES
        ]
        files = {
            "eeg.EDF": stream.getvalue(),
            "channels.tsv": lines([["name", "type", "units", "status"], *channels], "\t"),
        }
        write(
            root / person / "eeg", {f"{person}_task-Resting-state_{name}": content for name, content in files.items()}
        )
        write(root / "derivatives/clean" / person / "eeg", {f"{person}_task-Resting-state_eeg.edf": b""})
    rows = [
        [p, "FM"[at // 2 % 2] + "\t" * (at % 3 > 0), 20 + at, "MDD" if label else "HC", 3 + 12 * label]
        for at, (p, label) in enumerate([*labels.items(), ("sub-099", 1)])
    ]
    description = json.dumps({"Name": "replica", "BIDSVersion": "1.8.0"})
    table = lines([["participant_id", "gender", "age", "group", "PHQ-9"], *rows], "\t")
    write(root, {"participants.tsv": table, "dataset_description.json": description})
    write(folder, {"SYNTHETIC": ""})
    return Replica(folder, labels)


def hub_dataset(folder, people=20, signal=1.0, shuffled=False, seed=0, *, parquet=False):
    """Written by `datasets`: audio inside the table, ready face features, and classes whose codes are reversed."""
    import datasets

    random, labels, seeming = _cohort([f"{at:03}" for at in range(people)], signal, shuffled, seed)
    columns = {
        "participant": list(labels),
        "label": [1 - label for label in labels.values()],
        "speech": [{"bytes": speech_wav(random, sign, 2, 150), "path": "answer.wav"} for sign in seeming.values()],
        "face": [random.normal(0.5 * sign, 1, (4, 6)).tolist() for sign in seeming.values()],
        "transcript": [transcript(random, sign, 4).decode() for sign in seeming.values()],
    }
    columns["speech"][0] = None
    dataset = datasets.Dataset.from_dict(columns).cast_column(
        "label", datasets.ClassLabel(names=["depressed", "control"])
    )
    dataset = dataset.cast_column("speech", datasets.Audio(decode=False))
    if parquet:
        dataset.to_parquet(folder / "data" / "train-00000-of-00001.parquet")
    else:
        dataset.save_to_disk(folder)
    write(folder, {"SYNTHETIC": ""})
    return Replica(folder, labels)
