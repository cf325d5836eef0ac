import shutil

import numpy as np
import pytest
import soundfile

import trimodal
from trimodal.api.corrections import export_transcripts
from trimodal.errors import UserError
from trimodal.pipeline.describe import transcript_notes
from trimodal.pipeline.plan import feature_sets_for
from trimodal.recipe.recipe import Recipe

TINY = {"transcriber.model": "openai/whisper-tiny"}


@pytest.fixture(scope="module")
def study(shared, hub_model, tmp_path_factory):
    """A corpus with a clip, a conversation, silence, a broken file and a given text; and its first export."""
    hub_model(TINY["transcriber.model"])
    root = tmp_path_factory.mktemp("study")
    shutil.copy(shared / "data/librispeech/librispeech-1995-1837-0001.wav", root / "clip.wav")
    soundfile.write(root / "room.wav", np.random.default_rng(0).normal(0, 0.01, 32000), 16000)
    (root / "broken.wav").write_bytes(b"no header" * 100)
    ami = shared / "data/ami"
    (root / "manifest.csv").write_text(
        "participant,speech,turns,speaker,transcript,language\n../a,clip.wav,,,,en\n"
        f"b,{ami / 'dev00.flac'},{ami / 'turns.rttm'},MEE012,,en\n"
        "c,room.wav,,,,en\nd,broken.wav,,,,en\ne,clip.wav,,,given words,en\n"
    )
    (root / "words.toml").write_text("[transcriber]\n[encoders.lexical]\n")
    return root, export_transcripts(root, root / "out", root / "words.toml", TINY, workers=1)


def test_export_writes_a_file_for_each_recording_without_text(study):
    root, export = study
    files = {path.relative_to(root / "out").parts[0]: path.read_text().splitlines() for path in export.written}
    assert sorted(files) == ["_a", "b", "c"]
    assert files["_a"][0] == "# trimodal transcript 1"
    assert "great sorrow" in files["_a"][4]
    assert float(files["b"][4].split("\t")[0]) >= 13.15
    assert len(files["c"]) == 4
    assert [problem.participant for problem in export.problems] == ["d"]


def test_corrections_survive_an_export_and_replace_the_transcript(study, tmp_path):
    root, _ = study
    out = shutil.copytree(root / "out", tmp_path / "out")
    (clip,), (talk,) = out.glob("_a/*"), out.glob("b/*")
    corrected = "\ufeff# trimodal transcript 1\r\n0.5 2 just three words [laughs]\r\n".encode()
    clip.write_bytes(corrected)
    talk.unlink()
    again = export_transcripts(root, out, root / "words.toml", TINY, workers=1)
    assert (again.written, len(again.kept), clip.read_bytes()) == ([talk], 2, corrected)

    changes = {"transcriber": "none", "media.text.corrections": str(out)}
    found = trimodal.extract(root, root / "words.toml", changes, workers=1)
    block = found.blocks["text@lexical"]
    assert block.present.tolist() == [True, True, False, False, True]
    assert block.values[[0, 4], block.names.index("words")].tolist() == [3, 2]
    assert [(problem.participant, problem.reason) for problem in found.problems] == [
        ("c", "it holds no words of the participant")
    ]


def notes(root, changes):
    corpus = trimodal.load(root)
    return " ".join(transcript_notes(corpus, feature_sets_for(corpus, Recipe.load(root / "words.toml", changes))))


def test_notes_say_where_the_text_came_from(study, tmp_path):
    root, _ = study
    assert "4 of 5 items was transcribed by whisper-tiny" in notes(root, TINY)
    assert "not separated" not in notes(root, TINY)
    assert "speakers were not separated in 3" in notes(root, {**TINY, "diarizer": "none"})
    assert notes(root, {"transcriber": "none"}) == ""
    out = shutil.copytree(root / "out", tmp_path / "out")
    (out / "old.0123456789abcdef.txt").write_text("# trimodal transcript 1\n")
    assert "Of 4 transcripts in the corrections folder, 3 were used" in notes(
        root, {"media.text.corrections": str(out)}
    )


def test_wrong_corrections_folder_is_an_error(study, tmp_path):
    with pytest.raises(UserError, match="no exported transcripts"):
        notes(study[0], {"media.text.corrections": str(tmp_path / "typo")})
