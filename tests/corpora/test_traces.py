"""What reading leaves in the cache, and what it loads."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import soundfile

import trimodal
from trimodal.cache.disk import forget


def test_forgetting_reaches_what_a_dataset_copied_into_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRIMODAL_CACHE", str(tmp_path / "cache"))
    soundfile.write(tmp_path / "a.wav", np.sin(np.arange(16_000) / 10), 16_000)
    row = {
        "participant": "Zoe\u0308",
        "speech": {"bytes": (tmp_path / "a.wav").read_bytes(), "path": "a.wav"},
        "face": [[1.0, 2.0]],
        "transcript": "i am fine",
    }
    (tmp_path / "data").mkdir()
    pyarrow.parquet.write_table(pa.Table.from_pylist([row]), tmp_path / "data" / "train.parquet")
    corpus = trimodal.load(tmp_path / "data")
    assert trimodal.extract(corpus, "handcrafted", workers=1).computed == 2
    assert forget(corpus.participants[0]).entries == 3
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_worker_for_audio_and_plain_text_loads_no_pandas():
    modules = ["extraction.worker", "encoders.text.tfidf", "encoders.speech.handcrafted", "media.text.decoder"]
    script = f"import sys, {', '.join(f'trimodal.{name}' for name in modules)}; print('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"
