"""A synthetic cohort, written as real files. Speech and text carry signal, the face adds to them, and EEG is noise."""

import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from trimodal.corpora.synthetic_signals import eeg_edf, openface_csv, speech_wav, transcript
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
