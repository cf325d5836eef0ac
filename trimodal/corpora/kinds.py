"""What kind of source a file is, and which files belong with it."""

import re
from pathlib import Path

from trimodal.records import Source

VIDEOS = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".mts", ".ogv", ".3gp"}
TABLES = {".csv", ".tsv", ".xlsx"}
TRANSCRIPTS = TABLES | {".json", ".srt", ".vtt"}
RECORDINGS = VIDEOS | {".wav", ".flac", ".mp3", ".m4a", ".ogg", ".edf", ".bdf", ".vhdr", ".set", ".fif", ".npy"}


def source_of(modality: str, path: Path) -> Source:
    """The source that a file makes for a modality, going by its name. Decoders check the content."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return Source("features", path)
    if modality == "face":
        return Source("openface" if suffix in TABLES or suffix == ".txt" else "video", path)
    if modality == "speech":
        return Source("video" if suffix in VIDEOS else "audio", path)
    if modality == "text":
        return Source("transcript" if suffix in TRANSCRIPTS else "text", path)
    if suffix == ".mat":
        return Source("modma128", path)
    return Source("eeg", path, companions=tuple(Source("eeg", file) for file in _eeg_companions(path)))


def _eeg_companions(header: Path) -> list[Path]:
    """The files that hold the samples and markers of a header."""
    suffix = header.suffix.lower()
    if suffix in (".vhdr", ".ahdr"):
        try:
            with header.open("rb") as stream:
                named = re.findall(rb"(?im)^\s*(?:Data|Marker)File\s*=\s*(.+?)\s*$", stream.read(2**16))
        except OSError:  # the decoder gives the reason
            named = []
        beside = [header.parent / name.decode(errors="replace") for name in named]
        beside += [header.with_suffix(other) for other in (".eeg", ".vmrk")]
    elif suffix == ".set":
        beside = [header.with_suffix(other) for other in (".fdt", ".FDT")]
    elif suffix == ".fif":  # a long recording goes on in name-1.fif, or in BIDS in split-02
        beside = [header.with_stem(f"{header.stem}-{part}") for part in range(1, 10)]
        beside += [header.with_name(header.name.replace("split-01", f"split-{part:02}")) for part in range(2, 10)]
    elif header.parent.suffix.lower() == ".mff":
        beside = sorted(header.parent.glob("[!.]*"))
    else:
        return []
    return [file for file in dict.fromkeys(beside) if file != header and file.is_file()]
