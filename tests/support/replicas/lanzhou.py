import io

import numpy as np
from scipy.io import savemat

from tests.support.replicas.common import Replica, eeg, lines, signs, workbook, write, zipped
from trimodal.corpora.synthetic import speech_wav
from trimodal.splits.read import read_split

AUDIO, REST, THREE = "audio_lanzhou_2015", "EEG_128channels_resting_lanzhou_2015", "EEG_3channels_resting_lanzhou_2015"
AUDIO_ONLY, EEG_ONLY = "02010003", "02020013"
_NAMES = (
    "{}rest 20150416 1017..mat",
    "{}_rest 20150619 1653.mat",
    "{} 20150805 1730.mat.mat",
    "{}restnew 20150709 10.mat",
)
_HEADER = [
    "subject id",
    "type",
    "age",
    "gender",
    "education（years）",
    "PHQ-9",
    "CTQ-SF",
    "LES",
    "SSRS",
    "GAD-7",
    "PSQI",
]


def modma(
    folder, people=38, signal=1.0, shuffled=False, seed=0, *, items=29, seconds=2.0, eeg_seconds=20, packed=False
):
    """The first `people` of TRI-DEP's cohort, of both classes in turn, and two more who have one modality each.

    `items` is how many of the 29 WAVs each has, or their numbers. 02010004's 24 to 28 are corrupt.
    """
    random = np.random.default_rng(seed)
    cohort = read_split("modma-tridep").participants
    cohort = sorted(
        cohort, key=lambda person: [p[:4] == "0201" for p in cohort[: cohort.index(person)]].count(person[:4] == "0201")
    )
    labels = {person: int(person.startswith("0201")) for person in [*cohort[:people], AUDIO_ONLY, EEG_ONLY]}
    sets = {AUDIO: {"Interview questions.pdf": b"%PDF-1.4"}, REST: {}, THREE: {}}
    for at, (person, sign) in enumerate(signs(random, labels, signal, shuffled).items()):
        pitch = random.uniform(110, 220)
        for number in () if person == EEG_ONLY else range(1, items + 1) if isinstance(items, int) else items:
            corrupt = person == "02010004" and 24 <= number <= 28
            sound = bytes(8) + random.bytes(20_000) if corrupt else speech_wav(random, sign, seconds, pitch)
            sets[AUDIO][f"{person}/{number:02}.wav"] = sound
        if person != AUDIO_ONLY:
            name = _NAMES[at % len(_NAMES)].format(person)
            sets[REST][name] = _mat(random, name, sign, eeg_seconds, impedances=at % 5 > 0)
            counts = np.rint(100 * eeg(random, sign, 3, 250 * eeg_seconds, 250)).astype(np.int64) % 2**32
            sets[THREE][f"{person}_still.txt"] = lines(counts.T.tolist(), "\t", "\r\n")
    rows = {
        person: [
            person,
            "MDD" if label else "HC",
            20 + at % 17,
            "FM"[at // 2 % 2],
            9 + at % 8,
            2 + 15 * label + at % 3,
            40,
            -12,
            35,
            4,
            6,
        ]
        for at, (person, label) in enumerate(labels.items())
    }
    for name, files in sets.items():
        listed = [list(row) for person, row in rows.items() if person != (EEG_ONLY if name == AUDIO else AUDIO_ONLY)]
        for row in listed if name == AUDIO else ():
            row[0] = int(row[0])
        listed[0] += [None, "PHQ-9: Patient Health Questionnaire"]
        files[f"subjects_information_{name}.xlsx"] = workbook(
            [_HEADER, *listed, [None] * 12 + ["LES: Life Event Scale"]]
        )
        inside = {f"{name}/{file}": content for file, content in files.items()}
        write(folder, {f"854301_{name}.zip": zipped(inside)} if packed else inside)
    write(folder, {"EEG_128channels_ERP_lanzhou_2015/chan_info_egi_128.mat": b"", "SYNTHETIC": ""})
    return Replica(folder, {person: labels[person] for person in cohort[:people]})


def _mat(random, name, sign, seconds, impedances):
    signal = eeg(random, sign, 129, 250 * seconds, 250) + random.normal(0, 5000, (129, 1))
    signal[128] = 0
    variable = "a" + name.replace(" ", "_").replace(".", "")[:27]
    content = {variable: signal.astype(np.float32), "samplingRate": [[250.0]]}
    savemat(stream := io.BytesIO(), content | ({"Impedances_0": np.ones((129, 1))} if impedances else {}))
    return stream.getvalue()
