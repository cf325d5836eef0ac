"""A recipe's own models and layers in a well-made script: `python -m benchmarks.competent_study RECIPE FOLDER`.

It loads each model once, computes only the layers that it keeps, batches the windows of a recording, and shares the
participants among a process for each core. The faces have been tracked by `plain_mediapipe.py`.
"""

import multiprocessing
import sys
from collections.abc import Callable
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits
from transformers import AutoModel, AutoTokenizer, WhisperFeatureExtractor

from benchmarks.plain_fusion import face_features, write_scores
from benchmarks.speech import EARLY, MODEL, RATE, load, plain_tridep
from tests.support import plain_eeg as plain
from tests.support.eeg_signals import SITES
from trimodal.cache.models import ModelRef, fetch

TEXT_MODELS = {
    "default": "sentence-transformers/all-MiniLM-L6-v2",
    "fast": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
Encode = Callable[..., np.ndarray]


def _windows(path: Path, seconds: int) -> np.ndarray:
    samples = load(path)
    count = -(-len(samples) // (seconds * RATE))
    return samples[: len(samples) // count * count].reshape(count, -1)


def _pooled(states: tuple[torch.Tensor, ...]) -> np.ndarray:
    return torch.cat([states[layer].mean(dim=(0, 1)) for layer in EARLY]).numpy()


def wav2vec2() -> Encode:
    network = AutoModel.from_pretrained(fetch(ModelRef(MODEL)).path, num_hidden_layers=max(EARLY)).eval()

    def encode(path: Path) -> np.ndarray:
        batch = torch.from_numpy(_windows(path, 5))
        return _pooled(network(torch.layer_norm(batch, batch.shape[1:]), output_hidden_states=True).hidden_states)

    return encode


def whisper() -> Encode:
    """Without the padding to 30 s, which takes a shorter table of positions."""
    network = AutoModel.from_pretrained(fetch(ModelRef("openai/whisper-base")).path).encoder.eval()
    prepare, table = WhisperFeatureExtractor(), network.embed_positions.weight

    def encode(path: Path) -> np.ndarray:
        mels = prepare(_windows(path, 10), sampling_rate=RATE, padding="longest", return_tensors="pt")["input_features"]
        vars(network.config)["max_source_positions"] = mels.shape[-1] / 2
        network.embed_positions = torch.nn.Embedding.from_pretrained(table[: (mels.shape[-1] + 1) // 2])
        return _pooled(network(mels, output_hidden_states=True).hidden_states)

    return encode


def cbramod(folder: Path) -> Encode:
    from braindecode.models import CBraMod

    network = CBraMod.from_pretrained(folder / "cbramod").eval()
    return lambda raw: plain.cbramod(network, plain.filtered(raw, 200, 0.3, 75)).mean(axis=0)


def text_features(model: str, texts: list[str], with_symptoms: bool) -> dict[str, list]:
    """All texts in one batch. Each is a single sentence, so `symptoms` can use the same vectors."""
    from trimodal.encoders.text.symptoms import statements

    folder = fetch(ModelRef(model)).path
    tokenizer, network = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder).eval()

    def embed(sentences: list[str]) -> torch.Tensor:
        inputs = tokenizer(sentences, padding=True, return_tensors="pt")
        return torch.nn.functional.normalize((network(**inputs)[0] * inputs["attention_mask"][..., None]).sum(dim=1))

    vectors = embed(texts)
    found = {"text@tfidf": texts, "text@bert": list(vectors.numpy())}
    if with_symptoms:
        leanings = [embed(one["present"]).mean(0) - embed(one["absent"]).mean(0) for one in statements().values()]
        found["text@symptoms"] = list((vectors @ torch.stack(leanings).T).numpy())
    return found


def participant_features(row: dict) -> dict[str, np.ndarray]:
    raw = mne.io.read_raw(row["eeg"], preload=True, verbose="error").pick([f"EEG {site}" for site in SITES])
    windows = plain.referenced_windows(raw.copy(), "average"), raw.info["sfreq"]
    found = {
        "face@behaviour": face_features(FOLDER, row["face"]),
        "speech@prosody": plain_tridep(FOLDER / row["speech"]).mean(axis=0),
        "speech@network": SPEECH_NETWORK(FOLDER / row["speech"]),
        "eeg@bandpower": plain.bandpower(*windows).mean(axis=0),
        "eeg@covariance": plain.covariance(*windows).mean(axis=0),
    }
    if EEG_NETWORK:
        return found | {"eeg@cbramod": EEG_NETWORK(raw)}
    return found | {
        "eeg@connectivity": plain.connectivity(*windows).ravel(),
        "eeg@aperiodic": plain.aperiodic(*windows)[:, :2].ravel(),
    }


if __name__ == "__main__":
    recipe, FOLDER = sys.argv[1], Path(sys.argv[2])
    table = pd.read_csv(FOLDER / "manifest.csv")
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    SPEECH_NETWORK, EEG_NETWORK = (whisper(), None) if recipe == "fast" else (wav2vec2(), cbramod(FOLDER))
    with threadpool_limits(1), multiprocessing.get_context("fork").Pool() as pool:
        rows = pool.map_async(participant_features, table.to_dict("records"), chunksize=1)
        blocks = text_features(TEXT_MODELS[recipe], table["transcript"].tolist(), recipe == "fast")
        blocks |= pd.DataFrame(rows.get()).to_dict("list")
    write_scores(FOLDER, blocks, table["label"])
