"""A file that a manifest cuts into spans is read once, and each span gets its own part."""

import numpy as np
import pandas as pd
import pytest

import trimodal
from trimodal.corpora.features import tables as feature_tables
from trimodal.corpora.inspection import inspect_corpus
from trimodal.errors import UnusableError
from trimodal.media.base import Request
from trimodal.media.eeg.decoder import EegDecoder
from trimodal.media.spans import SpanMemory
from trimodal.media.text import turns
from trimodal.media.text.decoder import TextDecoder
from trimodal.records import Source


def counting(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given, **named: calls.append(1) or function(*given, **named))
    return calls


def cut(folder, starts, length, **columns):
    rows = pd.DataFrame({"participant": "p", "start": starts, "end": np.add(starts, length), **columns})
    rows.to_csv(folder / "manifest.csv", index=False)
    return trimodal.load(folder)


def test_a_transcript_is_not_read_again_for_each_span(tmp_path, monkeypatch):
    said = [(at, at + 0.9, ("Participant", "Ellie")[at % 2], f"word{at}") for at in range(40)]
    pd.DataFrame(said, columns=["start", "end", "speaker", "text"]).to_csv(tmp_path / "t.csv", index=False)
    reads = counting(monkeypatch, turns, "read_bytes")
    corpus = cut(tmp_path, range(0, 40, 4), 4, text="t.csv")
    assert not inspect_corpus(corpus).problems
    heard = [[turn.text for turn in TextDecoder().stream(item.sources["text"], Request())] for item in corpus.items]
    assert heard == [[f"word{at}", f"word{at + 2}"] for at in range(0, 40, 4)]
    assert len(reads) == 2  # for who speaks when, and for the words


def test_summaries_of_a_long_table_of_frames_come_from_the_cache_until_it_changes(tmp_path, monkeypatch):
    frames = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 3)), columns=["a_sma", "b_sma", "c_sma"])
    frames.assign(frameTime=frames.index / 100).to_csv(tmp_path / "f.csv", index=False)
    reads = counting(monkeypatch, feature_tables, "read_feature_file")

    def means(length):
        return [item.sources["speech"].inline[0, 0] for item in cut(tmp_path, [0, 50], length, speech="f.csv").items]

    expected = [frames["a_sma"][start : start + 1000].mean() for start in (0, 5000)]
    assert means(10) == means(10) == pytest.approx(expected) and len(reads) == 1
    assert means(20)[0] == pytest.approx(frames["a_sma"][:2000].mean()) and len(reads) == 2
    (-frames).assign(frameTime=frames.index / 100).to_csv(tmp_path / "f.csv", index=False)
    assert means(10) == pytest.approx(np.negative(expected))


def test_a_table_of_eeg_samples_is_parsed_once(tmp_path, monkeypatch):
    np.savetxt(tmp_path / "e.txt", np.random.default_rng(0).integers(0, 1000, (2500, 3)), "%d")
    reads = counting(monkeypatch, np, "loadtxt")
    for start, end in ((0, 2), (2, 5), (5, 10)):
        assert EegDecoder().probe(Source("modma3", tmp_path / "e.txt", spans=((start, end),))) == end - start
    assert len(reads) == 1


def test_a_fault_of_the_content_is_remembered_but_not_one_of_the_machine(tmp_path):
    (tmp_path / "a").touch()
    source, memory = Source("text", tmp_path / "a", spans=((0, 1),)), SpanMemory(1)

    def fail(error):
        raise error

    with pytest.raises(MemoryError):
        memory.get(source, "", lambda: fail(MemoryError()))
    for read in (lambda: fail(UnusableError("it is empty")), lambda: "never asked"):
        with pytest.raises(UnusableError, match="it is empty"):
            memory.get(source, "", read)
