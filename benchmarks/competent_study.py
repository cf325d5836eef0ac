"""A recipe's own models and layers in a well-made script: `python -m benchmarks.competent_study RECIPE FOLDER`.

It computes only the layers that it keeps, batches windows and texts, and shares the participants among a process
for each core. The faces have been tracked by `plain_mediapipe.py`.
"""

import multiprocessing
import sys
from functools import partial
from pathlib import Path

import mne
import pandas as pd
import torch
from threadpoolctl import threadpool_limits
from transformers import AutoModel, AutoTokenizer

from benchmarks.plain_fusion import face_features, write_scores
from benchmarks.speech import EARLY, MODEL, WHISPER, plain_hubert, plain_tridep, plain_whisper
from tests.support import plain_eeg as plain
from tests.support.eeg_signals import SITES
from trimodal.cache.models import ModelRef, fetch

TEXT_MODELS = {
    "default": "sentence-transformers/all-MiniLM-L6-v2",
    "fast": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}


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


def eeg_features(recipe: str, folder: Path, paths: list[str]) -> dict[str, list]:
    raws = [mne.io.read_raw(path, preload=True, verbose="error").pick([f"EEG {s}" for s in SITES]) for path in paths]
    windows = [(plain.referenced_windows(raw.copy(), "average"), raw.info["sfreq"]) for raw in raws]
    found = {
        "eeg@bandpower": [plain.bandpower(*one).mean(axis=0) for one in windows],
        "eeg@covariance": [plain.covariance(*one).mean(axis=0) for one in windows],
    }
    if recipe == "fast":
        return found | {
            "eeg@connectivity": [plain.connectivity(*one).ravel() for one in windows],
            "eeg@aperiodic": [plain.aperiodic(*one)[:, :2].ravel() for one in windows],
        }
    from braindecode.models import CBraMod

    network = CBraMod.from_pretrained(folder / "cbramod").eval()
    return found | {"eeg@cbramod": [plain.cbramod(network, plain.filtered(raw, 200, 0.3, 75)).mean(0) for raw in raws]}


def features(recipe: str, folder: Path, table: pd.DataFrame) -> pd.DataFrame:
    audio = [folder / name for name in table["speech"]]
    if recipe == "fast":
        embedded = plain_whisper(WHISPER, audio, EARLY, halve_after=3)
    else:
        embedded = plain_hubert(MODEL, audio, EARLY, thrifty=True)
    found = {
        "face@behaviour": [face_features(folder, video) for video in table["face"]],
        "speech@prosody": [plain_tridep(path).mean(axis=0) for path in audio],
        "speech@network": list(embedded),
        **eeg_features(recipe, folder, table["eeg"].tolist()),
        **text_features(TEXT_MODELS[recipe], table["transcript"].tolist(), with_symptoms=recipe == "fast"),
    }
    return pd.DataFrame(found, table.index)


if __name__ == "__main__":
    recipe, folder, cores = sys.argv[1], Path(sys.argv[2]), multiprocessing.cpu_count()
    table = pd.read_csv(folder / "manifest.csv")
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    with threadpool_limits(1), multiprocessing.get_context("fork").Pool(cores) as pool:
        parts = pool.map(partial(features, recipe, folder), [table[first::cores] for first in range(cores)])
    write_scores(folder, pd.concat(parts).sort_index().to_dict("list"), table["label"])
