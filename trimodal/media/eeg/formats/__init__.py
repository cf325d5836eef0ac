"""Which reader opens which EEG file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from trimodal.errors import UnusableError
from trimodal.files import file_state
from trimodal.media.eeg.files import Files
from trimodal.media.eeg.formats import cnt, edf, headsets, matlab, persyst, through_mne, xdf
from trimodal.media.eeg.formats.sidecars import with_sidecars
from trimodal.media.eeg.recording import FileSettings, Recording, reading
from trimodal.media.sources import file_name
from trimodal.media.spans import SpanMemory

Reader = Callable[[list[Path], Files, FileSettings], Recording]
"""It takes the source and its companions on disk."""

_FORMATS: dict[str, tuple[str, Reader]] = {
    suffix: (what, reader)
    for suffixes, what, reader in (
        (".edf", ".edf EEG file", edf.read),
        (".bdf", ".bdf EEG file", edf.read),
        (".gdf", "GDF file", through_mne.gdf),
        (".fif .fif.gz", "FIF file", through_mne.fif),
        (".vhdr .ahdr", "BrainVision recording", through_mne.brainvision),
        (".set", "EEGLAB file", matlab.read),
        (".mat", "MATLAB file", matlab.read),
        (".raw", "EGI file", through_mne.egi),
        (".cnt", ".cnt EEG file", cnt.read),
        (".cdt .cdt.dpa .cdt.dpo .cdt.cef .dap .rs3 .cef", "Curry recording", through_mne.curry),
        (".lay", "Persyst recording", persyst.read),
        (".data", "Nicolet recording", through_mne.nicolet),
        (".nxe", "eXimia file", through_mne.eximia),
        (".nedf", "NEDF file", through_mne.nedf),
        (".con .sqd", "KIT file", through_mne.kit),
        (".xdf .xdfz .xdf.gz", "XDF file", xdf.read),
        (".csv .tsv .txt", "table of samples", headsets.read),
    )
    for suffix in suffixes.split()
}
_HEADERS_OF_PARTS = {
    ".eeg": (".vhdr", ".ahdr"),
    ".vmrk": (".vhdr",),
    ".amrk": (".ahdr",),
    ".dat": (".vhdr", ".lay", ".set"),
    ".fdt": (".set",),
    ".head": (".data",),
}
_NIHON_KOHDEN_SIGNATURES = (b"EEG-", b"QI-", b"DAE-")

_last_read = SpanMemory[Recording](1)
"""Opening a recording parses all of its annotations, and in some formats every sample."""


@contextmanager
def open_recording(files: Files, settings: FileSettings) -> Iterator[Recording]:
    if not files.head(1):
        raise UnusableError("it is empty")
    what, reader = _format_of(files)
    with reading(what):
        companions = files.companions()
    with files.on_disk(*companions) as paths:
        with reading(what):
            read = partial(reader, paths, files, settings)
            # A member is unpacked only for the while, and FIF's reader notes further files as it finds them.
            if files.source.member is None and reader is not through_mne.fif:
                question = settings.model_dump_json(), *map(file_state, paths)
                read = partial(_last_read.get, files.source, question, read)
            recording = with_sidecars(read(), files)
        yield replace(recording, bad=[*recording.bad, *files.source.options.get("bad", ())])


def _format_of(files: Files) -> tuple[str, Reader]:
    suffix, start = files.suffix, files.head(64)
    if files.source.kind == "modma3":
        return "table of three integers a row", headsets.modma3
    if files.source.kind == "modma128":
        return _FORMATS[".mat"]
    if suffix in _FORMATS:
        return _FORMATS[suffix]
    if files.name == "signal1.bin":  # stands for its EGI folder, since a source is a file
        return "EGI folder", through_mne.egi
    if suffix == ".eeg" and start.startswith(_NIHON_KOHDEN_SIGNATURES):
        return "Nihon Kohden file", through_mne.nihon_kohden
    if suffix == ".dat" and b"HeaderLen" in start:
        return "BCI2000 file", through_mne.bci2000
    if suffix == ".dat" and files.with_suffix(".dap"):
        return _FORMATS[".dap"]
    headers = _HEADERS_OF_PARTS.get(suffix, ())
    if header := files.with_suffix(*headers):
        raise UnusableError(
            f"it is only a part of a recording; give the {Path(file_name(header)).suffix} file beside it"
        )
    if headers:
        raise UnusableError(
            f"it is a {suffix} file of a format that is not supported, or one whose header ({' or '.join(headers)}) is "
            "missing. Give the header, or convert it to EDF"
        )
    named = f"a readable {suffix} EEG file" if suffix else "named with an extension"
    raise UnusableError(f"it is not {named}: that format is not supported. Convert it to EDF")
