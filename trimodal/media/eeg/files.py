"""Which files make up one recording, on disk or in an archive."""

import errno
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from pathlib import Path, PurePosixPath, PureWindowsPath

from trimodal.errors import UnusableError, raise_if_machine_failed
from trimodal.media.archives import members
from trimodal.media.eeg.recording import reading
from trimodal.media.sources import file_name, local_path, open_source
from trimodal.records import Source

_HEADER_BYTES = 2**16
_SAMPLE_SUFFIXES = {".vhdr": (".eeg", ".dat"), ".ahdr": (".eeg", ".dat"), ".lay": (".dat",), ".set": (".fdt",)}
_CURRY = (".cdt", ".cdt.dpa", ".cdt.dpo", ".cdt.cef", ".cdt.ceo", ".dat", ".dap", ".rs3", ".cef", ".ceo")
_SAME_STEM = {".eeg": (".21e", ".pnt", ".log"), ".data": (".head",)}


@dataclass(frozen=True)
class Files:
    """The source, and the files beside it."""

    source: Source
    opened: list[Path] = field(default_factory=list)
    """Each file on disk that was looked for."""

    @property
    def name(self) -> str:
        return file_name(self.source)

    @property
    def suffix(self) -> str:
        """In lower case, and whole where it has two parts."""
        double = re.search(r"\.(cdt\.\w+|(fif|xdf)\.gz)$", self.name.lower())
        return double[0] if double else PurePosixPath(self.name).suffix.lower()

    @property
    def stem(self) -> str:
        return self.name[: len(self.name) - len(self.suffix)]

    def find(self, *names: str) -> Source | None:
        """The first of these files that exists."""
        path, member = self.source.path, self.source.member
        assert path is not None
        for name in dict.fromkeys(names):
            if member is None:
                self.opened.append(beside := path.parent / name)
                if os.path.isfile(beside):  # noqa: PTH113 (pathlib's raises on a name that is too long)
                    return Source("eeg", beside)
            elif (packed := member.removesuffix(self.name) + name) in members(path)[0]:
                return Source("eeg", path, packed)
        return None

    def with_suffix(self, *suffixes: str) -> Source | None:
        """The first file of the source's own stem that exists, with one of these suffixes in either case."""
        return self.find(*(self.stem + spelt for suffix in suffixes for spelt in (suffix.lower(), suffix.upper())))

    def names(self) -> list[str]:
        """Everything in its folder."""
        path, member = self.source.path, self.source.member
        assert path is not None
        if member is None:
            return sorted(os.listdir(path.parent))  # noqa: PTH208
        folder = PurePosixPath(member).parent
        return sorted(one.name for one in map(PurePosixPath, members(path)[0]) if one.parent == folder)

    def head(self, size: int = _HEADER_BYTES) -> bytes:
        with open_source(self.source) as stream:
            return stream.read(size)

    @contextmanager
    def on_disk(self, *others: Source) -> Iterator[list[Path]]:
        """Real files for the source and others, for a library that needs them."""
        with local_path(replace(self.source, companions=others)) as path:
            unpacked = [path.with_name(file_name(one)) if one.member else one.path for one in others]
            yield [path, *filter(None, unpacked)]

    def stated(self, key: str) -> str:
        """The value of `key=` in a text header."""
        found = re.search(rb"(?im)^[ \t]*%b[ \t]*=([^\r\n]*)" % key.encode(), self.head())
        return decoded(found[1]).strip() if found else ""

    def samples(self, named: str) -> Source:
        """The file with the samples of a header, which gives its name as `named`.

        Renaming a recording leaves the old name in its header, and after renumbering that is somebody else's file. So
        the file of the header's own stem comes first.
        """
        written = PureWindowsPath(named)
        suffixes = [suffix for suffix in (written.suffix, *_SAMPLE_SUFFIXES[self.suffix]) if suffix]
        if written.stem.casefold() == self.stem.casefold():
            found = self.find(written.name, written.as_posix()) or self.with_suffix(*suffixes)
        elif found := self.with_suffix(*suffixes):
            if named and self.find(written.name) and self._a_header_lacks_samples(suffixes):
                raise _unclear(written.name, f"'{file_name(found)}' has its own name")
        elif named and (found := self.find(written.name, written.as_posix())):
            other = self.find(written.stem + self.name.removeprefix(self.stem))
            if other and PureWindowsPath(Files(other).named_samples()).name != written.name:
                raise _unclear(written.name, f"that file has the name of the header '{file_name(other)}'")
        if found is None:
            raise FileNotFoundError(errno.ENOENT, "missing", written.name or self.stem + suffixes[0])
        return found

    def _a_header_lacks_samples(self, suffixes: Sequence[str]) -> bool:
        """Then headers and samples in this folder were not renamed together."""
        names = {name.lower() for name in self.names() if not name.startswith(".")}
        stems = {name.removesuffix(self.suffix) for name in names if name.endswith(self.suffix)}
        orphans = [name for name in names if name.endswith(suffixes[0].lower()) and Path(name).stem not in stems]
        lacking = [stem for stem in stems if not any(stem + suffix.lower() in names for suffix in suffixes)]
        return bool(orphans and lacking)

    def named_samples(self) -> str:
        """What the header calls the file with its samples; empty for an EEGLAB file that holds its own."""
        if self.suffix != ".set":
            return self.stated("File" if self.suffix == ".lay" else "DataFile")
        from pymatreader import read_mat

        with self.on_disk() as (path,), reading("EEGLAB file"):
            content = read_mat(path, variable_names=["EEG", "data"])
            data = content.get("EEG", content).get("data")
        return data if isinstance(data, str) else ""

    def markers(self, samples: Source) -> Source | None:
        """A BrainVision header's marker file. It was renamed if the file with the samples was."""
        suffix, named = self.suffix.replace("hdr", "mrk"), PureWindowsPath(self.stated("MarkerFile"))
        if PureWindowsPath(self.named_samples()).stem != PurePosixPath(file_name(samples)).stem or not named.name:
            return self.with_suffix(suffix)
        return self.find(named.name, named.as_posix()) or self.with_suffix(suffix)

    def companions(self) -> list[Source]:
        """The other files of the recording. BIDS sidecars only describe it, and are not among them."""
        suffix, path = self.suffix, self.source.path
        found: list[Source | None]
        if suffix in (".vhdr", ".ahdr"):
            samples = self.samples(self.named_samples())
            found = [samples, self.markers(samples)]
        elif suffix == ".lay":
            found = [self.samples(self.named_samples())]
        elif suffix == ".set":
            found = [self.with_suffix(".fdt") or self._renamed_fdt()]
        elif suffix == ".fif":  # a long recording goes on in name-1.fif, or in BIDS in split-02
            found = self._series(lambda part: f"{self.stem}-{part - 1}.fif")
            if "split-01" in self.name:
                found += self._series(lambda part: self.name.replace("split-01", f"split-{part:02}"))
        elif suffix in _CURRY:
            found = [self.with_suffix(other) for other in _CURRY if other != suffix]
        elif path and path.parent.suffix.lower() == ".mff":
            found = [self.find(name) for name in self.names() if name != self.name and not name.startswith(".")]
        else:
            found = [self.with_suffix(other) for other in _SAME_STEM.get(suffix, ())]
        return [source for source in found if source]

    def _renamed_fdt(self) -> Source | None:
        """A `.set` file is slow to open, so that waits for a sign that it may name another."""
        if any(name.lower().endswith(".fdt") for name in self.names()) and (named := self.named_samples()):
            return self.samples(named)
        return None

    def _series(self, name_of: Callable[[int], str]) -> list[Source | None]:
        return list(takewhile(bool, (self.find(name_of(part)) for part in count(2))))


def with_companions(source: Source) -> Source:
    try:
        return replace(source, companions=tuple(Files(source).companions()))
    except (OSError, UnusableError) as error:  # the decoder gives the reason
        raise_if_machine_failed(error, source.place)
        return source


def renamed_remarks(named: str, found: str) -> list[str]:
    old, new = PureWindowsPath(named), PurePosixPath(found)
    if old.stem.casefold() in (new.stem.casefold(), "$b", ""):  # $b is BrainVision's word for the header's stem
        return []
    return ["it was renamed: its header names another file, and the samples are read from the file of its own name"]


def decoded(text: bytes) -> str:
    """Text is in UTF-8 or, from older Windows programs, in Latin-1."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("latin1")


def _unclear(named: str, conflict: str) -> UnusableError:
    return UnusableError(
        f"it is unclear whose samples are whose: its header names '{named}', but {conflict}. "
        "Give each header and its samples the same name"
    )
