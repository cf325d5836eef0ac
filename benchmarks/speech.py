"""The speech encoders beside the plain librosa and transformers loops.

Our times are those of `trimodal.extract` with no features cached and the network already exported: starting the
workers, their imports and model loading all count. The plain loops are timed on all cores, with their libraries already
imported and compiled, which spares them the seconds that the case `start_up` shows.
"""

import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from benchmarks.harness import DATA, main, scratch, show, timed

MODEL = "facebook/wav2vec2-base-960h"
RATE = 16_000
EARLY = [1, 2, 3, 4, 5, 6]


def load(path: Path) -> np.ndarray:
    import librosa

    samples = librosa.load(path, sr=RATE)[0]
    return samples / np.abs(samples).max()


def tridep_windows(path: Path) -> list[np.ndarray]:
    import librosa
    from scipy.signal import medfilt

    samples = medfilt(librosa.effects.trim(load(path), top_db=20)[0], 3)
    size = 5 * RATE
    return [samples[start : start + size] for start in range(0, len(samples) - size, size // 2)] + [samples[-size:]]


def plain_tridep(path: Path) -> np.ndarray:
    import librosa

    rows = []
    for window in tridep_windows(path):
        sounds = librosa.effects.split(window, top_db=30)
        phonation = np.diff(sounds).sum() / len(window)
        pitch, rms = librosa.yin(window, fmin=50, fmax=500, sr=RATE), librosa.feature.rms(y=window)
        prosody = (
            np.mean(window**2),
            pitch.mean(),
            rms.mean(),
            1 - phonation,
            phonation,
            len(sounds) * RATE / len(window),
        )
        rows.append(np.r_[prosody, librosa.feature.mfcc(y=window, sr=RATE, n_mfcc=40).mean(axis=1)])
    return np.array(rows)


def plain_mfcc(path: Path) -> np.ndarray:
    import librosa

    samples = np.pad(load(path), (512 - 400) // 2)  # librosa centres the window within the transform's length
    mel = librosa.feature.melspectrogram(
        y=samples, sr=RATE, n_fft=512, win_length=400, hop_length=160, n_mels=40, center=False
    )
    floor = 1e-11 * 150 * 512  # the encoder's, on librosa's scale: times the window's energy and the transform's length
    return librosa.feature.mfcc(S=librosa.power_to_db(mel, amin=floor, top_db=None), n_mfcc=13).T


def plain_prosody(path: Path) -> np.ndarray:
    """The nearest that librosa comes to the default set: it takes `pyin` to know which frames are voiced."""
    import librosa

    samples = load(path)
    pitch = librosa.pyin(samples, fmin=60, fmax=600, sr=RATE, frame_length=1024)[0]
    frames = librosa.feature.mfcc(y=samples, sr=RATE, n_fft=1024, hop_length=160, n_mels=40)
    pauses = len(librosa.effects.split(samples, top_db=35))
    return np.r_[12 * np.log2(np.nanmedian(pitch) / 27.5), frames.mean(axis=1), frames.std(axis=1), pauses]


def plain_hubert(name: str, paths: Sequence[Path], layers: Sequence[int], tridep: bool = False) -> np.ndarray:
    """Float32, one window at a time, all layers."""
    import torch
    from transformers import AutoModel, Wav2Vec2FeatureExtractor

    from trimodal.cache.models import ModelRef, fetch

    network, prepare = AutoModel.from_pretrained(fetch(ModelRef(name)).path).eval(), Wav2Vec2FeatureExtractor()
    rows = []
    for path in paths:
        samples = load(path)
        means = []
        for window in tridep_windows(path) if tridep else np.array_split(samples, -(-len(samples) // (5 * RATE))):
            with torch.inference_mode():
                output = network(**prepare(window, sampling_rate=RATE, return_tensors="pt"), output_hidden_states=True)
            means.append(torch.cat([output.hidden_states[layer][0].mean(dim=0) for layer in layers]).numpy())
        rows.append(np.mean(means, axis=0))
    return np.array(rows)


def plain_whisper(
    name: str, paths: Sequence[Path], layers: Sequence[int], padded: bool = False, halve_after: int | None = None
) -> np.ndarray:
    """Through transformers' own encoder, which takes less than 30 s only if its position table is replaced."""
    import torch
    from transformers import AutoModel, WhisperFeatureExtractor

    from trimodal.cache.models import ModelRef, fetch

    network = AutoModel.from_pretrained(fetch(ModelRef(name)).path).encoder.eval()
    prepare, table = WhisperFeatureExtractor(network.config.num_mel_bins), network.embed_positions.weight
    if halve_after:
        pool = torch.nn.AvgPool1d(2, ceil_mode=True)
        network.layers[halve_after].register_forward_pre_hook(lambda _, given: (pool(given[0].mT).mT, *given[1:]))
    rows = []
    for path in paths:
        samples, means = load(path), []
        for window in np.array_split(samples, -(-len(samples) // (10 * RATE))):
            padding = "max_length" if padded else "longest"
            mels = prepare(window, sampling_rate=RATE, padding=padding, return_tensors="pt")["input_features"]
            vars(network.config)["max_source_positions"] = mels.shape[-1] / 2  # an odd count of frames gives a half
            network.embed_positions = torch.nn.Embedding.from_pretrained(table[: (mels.shape[-1] + 1) // 2])
            with torch.inference_mode():
                states = network(mels, output_hidden_states=True).hidden_states
            heard = (len(window) // 160 + 1) // 2
            means.append(torch.cat([states[layer][0, :heard].mean(dim=0) for layer in layers]).numpy())
        rows.append(np.mean(means, axis=0))
    return np.array(rows)


def centred_cosine(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """For each recording, after the reference's mean over the corpus is taken from both."""
    found, expected = found - expected.mean(axis=0), expected - expected.mean(axis=0)
    return (found * expected).sum(axis=1) / np.linalg.norm(found, axis=1) / np.linalg.norm(expected, axis=1)


def clips(count: int) -> list[Path]:
    return sorted((DATA / "ravdess").glob("*/*.flac"))[:count]


def joined(folder: Path, files: int, seconds: int) -> list[Path]:
    """Long recordings, made of the clips end to end."""
    samples = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in clips(96)])
    paths = [folder / f"{number}.wav" for number in range(files)]
    for number, path in enumerate(paths):
        soundfile.write(path, np.resize(np.roll(samples, -number * len(samples) // files), seconds * RATE), RATE)
    return paths


def ours(paths: Sequence[Path], kind: str, settings: dict[str, Any]) -> tuple[float, Any]:
    from trimodal.api.extract import extract
    from trimodal.cache.disk import cache_folder, cache_root

    exports = cache_folder("exported")
    with scratch() as folder:
        cache_root().mkdir(parents=True)
        (cache_root() / "exported").symlink_to(exports)
        rows = [f"p{number:03},{path}" for number, path in enumerate(paths)]
        (folder / "manifest.csv").write_text("\n".join(["participant,speech", *rows]))
        (folder / "recipe.toml").write_text(f'diarizer = "none"\n[encoders.{kind}]')
        overrides = {f"encoders.{kind}.{key}": value for key, value in settings.items()}
        seconds, found = timed(lambda: extract(folder, folder / "recipe.toml", overrides=overrides))
    return seconds, found.blocks[f"speech@{kind}"]


def _hubert(label: str, paths: Sequence[Path]) -> None:
    plain_hubert(MODEL, clips(1), [-1])
    ours(clips(1), "prosody", {})
    plain_seconds, expected = timed(lambda: plain_hubert(MODEL, paths, [*EARLY, -1]))
    early, last = np.split(expected, [expected.shape[1] * len(EARLY) // (len(EARLY) + 1)], axis=1)
    for name, settings, reference in (
        ("last layer", {"layers": [-1]}, last),
        ("default", {}, early),
        ("bfloat16", {"precision": "bfloat16"}, early),
    ):
        ours(clips(1), "hubert", {"model": MODEL, **settings})
        seconds, block = ours(paths, "hubert", {"model": MODEL, **settings})
        agreement = f"least centred cosine {centred_cosine(block.values, reference).min():.4f}"
        show(f"hubert, {name}: {label}", plain_seconds, seconds, agreement)


def hubert_clips() -> None:
    _hubert("48 clips of about 3.6 s", clips(48))


def hubert_long() -> None:
    with scratch() as folder:
        _hubert("4 recordings of 1 min", joined(folder, 4, 60))


def whisper() -> None:
    name, paths = "openai/whisper-base", clips(48)
    plain_whisper(name, clips(1), EARLY)
    ours(clips(1), "whisper", {})
    seconds, block = ours(paths, "whisper", {})
    plain_seconds, expected = timed(lambda: plain_whisper(name, paths, EARLY))
    agreement = f"least centred cosine {centred_cosine(block.values, expected).min():.4f}"
    show("whisper: 48 clips of about 3.6 s, transformers unpadded", plain_seconds, seconds, agreement)
    plain_seconds, _ = timed(lambda: plain_whisper(name, paths, EARLY, padded=True))
    show("whisper: the same, transformers padded to 30 s as it asks", plain_seconds, seconds)


def _handcrafted(
    label: str, plain: Callable[[Path], np.ndarray], kind: str, settings: dict[str, Any], first: int
) -> None:
    plain(clips(1)[0])
    with scratch() as folder:
        for size, paths in (("96 clips", clips(96)), ("2 recordings of 30 min", joined(folder, 2, 1800))):
            plain_seconds, expected = timed(lambda paths=paths: np.array([plain(path).mean(axis=0) for path in paths]))
            seconds, block = ours(paths, kind, settings)
            error = np.abs(block.values - expected)[:, first:].max()
            show(f"{label}: {size}", plain_seconds, seconds, f"largest difference {error:.2g}")


def tridep() -> None:
    _handcrafted("TRI-DEP's 46 values", plain_tridep, "prosody", {"features": "tridep"}, 0)


def mfcc() -> None:
    _handcrafted("MFCC frames", plain_mfcc, "mfcc", {}, 1)


def prosody() -> None:
    plain_prosody(clips(1)[0])
    with scratch() as folder:
        for size, paths in (("48 clips", clips(48)), ("2 recordings of 2 min", joined(folder, 2, 120))):
            plain_seconds, expected = timed(lambda paths=paths: np.array([*map(plain_prosody, paths)]))
            seconds, block = ours(paths, "prosody", {})
            apart = np.median(np.abs(block.values[:, block.names.index("f0_median")] - expected[:, 0]))
            show(f"prosody: {size}", plain_seconds, seconds, f"median pitch typically {apart:.2f} semitones apart")


def start_up() -> None:
    """One clip in a new process on both sides, so that all imports count."""
    for kind, settings, plain in (
        ("hubert", {"model": MODEL}, "plain_hubert(MODEL, clips(1), [-1])"),
        ("prosody", {"features": "tridep"}, "plain_tridep(clips(1)[0])"),
    ):
        ours(clips(1), kind, settings)
        commands = [
            [sys.executable, "-c", f"from benchmarks.speech import *; {call}"]
            for call in (plain, f"ours(clips(1), {kind!r}, {settings!r})")
        ]
        seconds = [timed(partial(subprocess.run, command, check=True, capture_output=True))[0] for command in commands]
        show(f"{kind}: one clip in a new process", *seconds)


if __name__ == "__main__":
    main(hubert_clips, hubert_long, whisper, prosody, tridep, mfcc, start_up)
