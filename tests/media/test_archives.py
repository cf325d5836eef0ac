import io
import zipfile

import numpy as np
import pytest

from tests.support.replicas.common import tarred, write, zipped
from trimodal.errors import UnusableError
from trimodal.media import archives
from trimodal.media.sources import content_digest, local_path, open_source
from trimodal.records import Source

CONTENT = np.random.default_rng(0).integers(48, 58, 700_000, dtype=np.uint8).tobytes()
FILES = {"x/a.vhdr": CONTENT, "x/a.eeg": b"short", "x/last": CONTENT[::-1]}


class Pipe(io.BytesIO):
    """A zip written to it has each member's sizes after the data."""

    def seek(self, *_):
        raise OSError


def piped(files):
    with zipfile.ZipFile(pipe := Pipe(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            with archive.open(name, "w", force_zip64=name.endswith("eeg")) as member:
                member.write(content)
    return pipe.getvalue()


PACKERS = {
    "deflated.zip": zipped,
    "stored.zip": lambda files: zipped(files, zipfile.ZIP_STORED),
    "piped.zip": piped,
    "a.tar.gz": tarred,
}


def read(source):
    with open_source(source) as stream:
        return stream.read()


@pytest.mark.parametrize("cut", [0, 5000])
@pytest.mark.parametrize("name", PACKERS)
def test_members_before_a_cut_read_like_files(tmp_path, name, cut):
    write(tmp_path, {name: PACKERS[name](FILES)[: -cut or None]})
    assert archives.members(tmp_path / name) == (list(FILES)[: 2 if cut else 3], not cut)
    with open_source(Source("", tmp_path / name, "x/a.vhdr")) as stream:
        assert stream.seek(0, io.SEEK_END) == len(CONTENT)
        for position in (600_000, 3, 300_000, 699_990, 262_100):
            stream.seek(position)
            assert stream.read(50_000) == CONTENT[position : position + 50_000]
    if cut:
        with pytest.raises(UnusableError, match="cut short"):
            read(Source("", tmp_path / name, "x/last"))


def test_damage_is_reported_even_to_a_reader_that_stops_early(tmp_path):
    content = bytearray(zipped(FILES, zipfile.ZIP_STORED))
    content[200_000] ^= 1
    write(tmp_path, {"a.zip": bytes(content)})
    with (
        pytest.raises(UnusableError, match="damaged"),
        open_source(Source("", tmp_path / "a.zip", "x/a.vhdr")) as stream,
    ):
        stream.read(400_000)


@pytest.mark.parametrize(("offset", "value", "message"), [(8, 1, "password"), (10, 9, "compression")])
def test_a_password_or_deflate64_asks_for_unpacking(tmp_path, offset, value, message):
    content = bytearray(zipped({"a": b"short"}))
    content[content.index(b"PK\x01\x02") + offset] = value
    write(tmp_path, {"a.zip": bytes(content)})
    with pytest.raises(UnusableError, match=f"{message}.*unpack it first"):
        read(Source("", tmp_path / "a.zip", "a"))


def test_a_member_that_expands_without_bound_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("trimodal.media.archives._ALWAYS_ALLOWED_BYTES", 1000)
    write(tmp_path, {"a.zip": zipped({"zeros": bytes(10**6)}, level=9)})
    with pytest.raises(UnusableError, match="expands"):
        read(Source("", tmp_path / "a.zip", "zeros"))


@pytest.mark.parametrize("name", ["deflated.zip", "a.tar.gz"])
def test_digests_follow_content_not_names(tmp_path, name):
    write(tmp_path, {name: PACKERS[name]({"a": CONTENT, "b": CONTENT, "c": CONTENT[:-1] + b"x"})})
    first, same, other = (content_digest(Source("", tmp_path / name, member)) for member in "abc")
    assert first == same != other


@pytest.mark.parametrize(
    ("name", "stored"),
    [("deflated.zip", "a44b641f48319df92d15a901552c9b4f"), ("a.tar.gz", "b434a06281d966e9e44edf64ca44a466")],
)
def test_digests_stay_those_that_users_have_stored(tmp_path, name, stored):
    write(tmp_path, {name: PACKERS[name]({"a": b"0123456789" * 5000})})
    assert content_digest(Source("", tmp_path / name, "a")) == stored


def test_a_large_tar_is_hashed_without_inflating_and_notices_a_change(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_QUICK_TAR_BYTES", 0)
    monkeypatch.setattr(archives, "gzip", None)
    write(tmp_path, {"a.tar.gz": tarred(FILES)})
    before = [content_digest(Source("", tmp_path / "a.tar.gz", member)) for member in FILES]
    write(tmp_path, {"a.tar.gz": tarred(FILES | {"x/a.eeg": b"other"})})
    assert len({*before, content_digest(Source("", tmp_path / "a.tar.gz", "x/a.eeg"))}) == 4


def test_a_member_is_unpacked_with_its_companions_and_removed(tmp_path):
    write(tmp_path, {"a.zip": zipped(FILES)})
    data = Source("eeg", tmp_path / "a.zip", "x/a.eeg")
    with local_path(Source("eeg", tmp_path / "a.zip", "x/a.vhdr", companions=(data,))) as path:
        assert (path.read_bytes(), path.with_suffix(".eeg").read_bytes()) == (CONTENT, b"short")
    assert not path.parent.exists()
