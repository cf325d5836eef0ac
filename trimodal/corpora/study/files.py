"""The files in a study's folders: which column of a manifest each belongs in, or why it is no recording."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from trimodal.corpora.features.files import FEATURE_TABLES, table_kind
from trimodal.corpora.paths import words_in, words_of
from trimodal.corpora.recordings import AUDIO, EEG, VIDEOS
from trimodal.corpora.tree import Tree, is_archive

_MODALITY_WORDS = {
    "face": "face faces facial video videos visual openface pyfeat libreface au aus",
    "speech": "speech audio audios voice sound wav acoustic opensmile egemaps",
    "text": "text texts transcript transcripts transcription transcriptions txt",
    "eeg": "eeg",
}
MODALITY_OF_WORD = {word: modality for modality, words in _MODALITY_WORDS.items() for word in words.split()}
_TEXTS = {".txt", ".srt", ".vtt", ".sbv", ".ass", ".ttml", ".textgrid", ".eaf", ".cha", ".docx", ".rtf", ".odt"}
_EEG_PARTS = {".eeg", ".vmrk", ".fdt", ".dpa", ".dpo", ".dat"}
_PAPERWORK = {"readme", "notes", "note", "log", "consent", "license", "licence", "details", "events", "channels"}
_PAPERWORK |= {"electrodes", "scans", "sessions", "metadata", "meta", "info", "manifest", "participants", "markers"}
_OTHER_PEOPLE = {"interviewer", "therapist", "clinician", "experimenter", "examiner"}
_BY_KIND = {"openface": "face", "action units": "face_features", "untimed": "face_features"}
_BY_KIND |= {"opensmile": "speech_features", "words": "text"}
_JSON_BYTES = 2**16


@dataclass(frozen=True)
class StudyFile:
    path: Path
    parts: tuple[str, ...]
    """Its folders from the given one down, and its name without the extension."""
    suffix: str


def files_under(folders: Iterable[Path]) -> list[StudyFile]:
    """Each file once. An EGI recording, which is a folder, counts as one file."""
    found = {}
    for folder in folders:
        for file in Tree(folder).files:
            if file.member:
                continue
            path = next((one for one in file.path.parents if one.suffix.lower() == ".mff"), file.path)
            inside = path.relative_to(folder.parent) if path.is_relative_to(folder.parent) else Path(path.name)
            name = inside.name.removesuffix(".gz")
            found[path] = StudyFile(path, (*inside.parts[:-1], Path(name).stem), Path(name).suffix.lower())
    return list(found.values())


def column_of(file: StudyFile, modality: str | None = None) -> tuple[str, str]:
    """The manifest's column for it, or "" and the reason. `modality` is given where a pattern or `--table` says it."""
    words = words_in(file.parts)
    own = set(words_of(file.parts[-1]))
    modality = modality or next((MODALITY_OF_WORD[word] for word in words[::-1] if word in MODALITY_OF_WORD), None)
    if is_archive(file.path):
        return "", "it is an archive. Unpack it"
    if _OTHER_PEOPLE.intersection([*own, *file.parts[1:-1]]) and "participant" not in own:
        return "", "its name says that it records somebody other than the participant"
    if file.suffix in VIDEOS:
        return "video", ""
    if file.suffix in AUDIO:
        return "speech", ""
    if file.suffix in EEG or file.suffix == ".mff" or (file.suffix in (".raw", ".mat") and modality == "eeg"):
        return "eeg", ""
    if file.suffix in _EEG_PARTS:
        return "", "it is read with its EEG header file"
    if file.suffix == ".npy":
        return (modality, "") if modality else ("", "nothing in its path names its modality, such as a folder `speech`")
    if own & _PAPERWORK:
        return "", "it is not a recording"
    if file.suffix in _TEXTS:
        is_eeg = file.suffix == ".txt" and modality == "eeg"
        return ("eeg", "") if is_eeg else ("face", "") if table_kind(file.path) == "openface" else ("text", "")
    if file.suffix == ".json" and (modality == "text" or _holds_words(file.path)):
        return "text", ""
    if file.suffix == ".rttm":
        return "", "it gives turns. Add it by hand as `turns`, with the participant's name as `speaker`"
    return _table_column(file.path, modality) if file.suffix in FEATURE_TABLES else ("", "it is not a recording")


def _holds_words(path: Path) -> bool:
    with path.open("rb") as file:
        top = file.read(_JSON_BYTES)
    return b'"text"' in top or b'"transcript"' in top


def _table_column(path: Path, modality: str | None) -> tuple[str, str]:
    kind = table_kind(path)
    if kind == "cohort":
        return "", "it is a table of several people. If it holds features, give it with --table MODALITY=FILE"
    if modality == "eeg" and kind != "words":  # a headset's export
        return "eeg", ""
    if kind in _BY_KIND:
        return _BY_KIND[kind], ""
    if modality and kind:
        return f"{modality}_features", ""
    if modality == "text":
        return "text", ""
    return "", "it is a table of unknown kind. If it holds features, give its folder with --table MODALITY=FOLDER"
