"""The speech encoders beside plain scripts on librosa, pandas and transformers.

Unless a case says otherwise, each side is a new process, so both pay for their imports and for loading their models.
Ours has no features cached, and its networks are already exported.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

from benchmarks.harness import DATA, REPEATS, call, main, scratch, show, show_rate, timed, trimodal_command
from trimodal.cache.disk import cache_folder, cache_root

MODEL = "facebook/wav2vec2-base-960h"
WHISPER = "openai/whisper-base"
RATE = 16_000
EARLY = [1, 2, 3, 4, 5, 6]
_BATCH = 6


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


def _batches(windows: Sequence[np.ndarray], most: int) -> Iterator[list[np.ndarray]]:
    """Only windows of one length go together, since padding would change their values."""
    for _, run in groupby(windows, len):
        alike = list(run)
        yield from (alike[first : first + most] for first in range(0, len(alike), most))


def plain_hubert(
    name: str, paths: Sequence[Path], layers: Sequence[int], tridep: bool = False, thrifty: bool = False
) -> np.ndarray:
    """In float32, all layers and a window at a time. A `thrifty` script batches, and stops at the last it keeps."""
    import torch
    from transformers import AutoModel, Wav2Vec2FeatureExtractor

    from trimodal.cache.models import ModelRef, fetch

    depth = {"num_hidden_layers": max(layers)} if thrifty else {}
    network, prepare = AutoModel.from_pretrained(fetch(ModelRef(name)).path, **depth).eval(), Wav2Vec2FeatureExtractor()
    rows = []
    for path in paths:
        samples, means = load(path), []
        windows = tridep_windows(path) if tridep else np.array_split(samples, -(-len(samples) // (5 * RATE)))
        for batch in _batches(windows, _BATCH if thrifty else 1):
            with torch.inference_mode():
                output = network(**prepare(batch, sampling_rate=RATE, return_tensors="pt"), output_hidden_states=True)
            means += torch.cat([output.hidden_states[layer].mean(dim=1) for layer in layers], dim=1).tolist()
        rows.append(np.mean(means, axis=0))
    return np.array(rows)


def plain_whisper(
    name: str, paths: Sequence[Path], layers: Sequence[int], halve_after: int | None = None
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
        for batch in _batches(np.array_split(samples, -(-len(samples) // (10 * RATE))), _BATCH):
            mels = prepare(batch, sampling_rate=RATE, padding="longest", return_tensors="pt")["input_features"]
            vars(network.config)["max_source_positions"] = mels.shape[-1] / 2  # an odd count of frames gives a half
            network.embed_positions = torch.nn.Embedding.from_pretrained(table[: (mels.shape[-1] + 1) // 2])
            with torch.inference_mode():
                states = network(mels, output_hidden_states=True).hidden_states
            means += torch.cat([states[layer].mean(dim=1) for layer in layers], dim=1).tolist()
        rows.append(np.mean(means, axis=0))
    return np.array(rows)


def plain_speakers(paths: Sequence[Path]) -> np.ndarray:
    """The seconds of the larger of two clusters: the same network in torch on windows at the same hop, and k-means."""
    import librosa
    import torch
    from sklearn.cluster import KMeans

    from trimodal.cache.models import fetch
    from trimodal.media.speakers.network import SPEAKER_MODEL

    state = torch.load(fetch(SPEAKER_MODEL).path, map_location="cpu", weights_only=True)["model_state"]
    lstm = torch.nn.LSTM(40, 256, 3, batch_first=True).requires_grad_(False)
    lstm.load_state_dict({name[5:]: tensor for name, tensor in state.items() if name.startswith("lstm.")})
    seconds = []
    for path in paths:
        samples = librosa.load(path, sr=RATE)[0]
        mels = librosa.feature.melspectrogram(
            y=0.03 * samples / samples.std(), sr=RATE, n_fft=400, hop_length=160, n_mels=40
        )
        windows = torch.tensor(mels.T).unfold(0, 160, 70).mT
        last = torch.cat([lstm(batch)[1][0][-1] for batch in windows.split(128)])
        vectors = torch.nn.functional.normalize(torch.relu(last @ state["linear.weight"].T + state["linear.bias"]))
        seconds.append(0.7 * np.bincount(KMeans(2, random_state=0).fit_predict(vectors.numpy())).max())
    return np.array(seconds)


def plain_table(path: Path) -> np.ndarray:
    """The mean and SD of a COVAREP or eGeMAPS table within the turns, with no regard for voicing."""
    import pandas as pd

    if path.name.endswith("COVAREP.csv"):
        tables = [pd.read_csv(str(path).replace("COVAREP", name), header=None) for name in ("COVAREP", "FORMANT")]
        frames = pd.concat(tables, axis=1).replace(-np.inf, np.nan)
        turns = pd.read_csv(str(path).replace("COVAREP", "TRANSCRIPT"), sep="\t").query("speaker == 'Participant'")
    else:
        frames = pd.read_csv(path, sep=";").drop(columns=["name", "frameTime"])
        turns = pd.read_csv(next(path.parents[1].glob("*_Transcript.csv")))
    own = pd.concat(frames[round(100 * start) : round(100 * stop)] for start, stop in turns.iloc[:, :2].to_numpy())
    return np.array([np.r_[own.mean(), own.std()]])


def centred_cosine(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """For each recording, after the reference's mean over the corpus is taken from both."""
    found, expected = found - expected.mean(axis=0), expected - expected.mean(axis=0)
    return (found * expected).sum(axis=1) / np.linalg.norm(found, axis=1) / np.linalg.norm(expected, axis=1)


def clips(count: int) -> list[Path]:
    return sorted((DATA / "ravdess").glob("*/*.flac"))[:count]


def long_recordings(folder: Path, files: int, seconds: int) -> list[Path]:
    """Each is one reader's clips, repeated. They hold hardly any silence."""
    from tests.support.interviews import speaker

    paths = [folder / f"{number}.wav" for number in range(files)]
    for name, path in zip("xbeg", paths, strict=False):
        soundfile.write(path, np.resize(speaker(DATA, name), seconds * RATE), RATE)
    return paths


def write_manifest(folder: Path, paths: Sequence[Path]) -> Path:
    rows = [f"p{number:03},{path}" for number, path in enumerate(paths)]
    (folder / "manifest.csv").write_text("\n".join(["participant,speech", *rows]))
    return folder / "manifest.csv"


def script(folder: Path, paths: Sequence[Path], features: str) -> tuple[float, np.ndarray]:
    """The seconds and the value of an expression in `paths` and this module's names, in a new process."""
    program = f"from benchmarks.speech import *; out, *paths = map(Path, sys.argv[1:]); np.save(out, {features})"
    seconds, _ = timed(partial(call, sys.executable, "-c", program, folder / "plain.npy", *paths))
    return seconds, np.load(folder / "plain.npy")


def ours(folder: Path, data: Path, recipe: str, api: bool = False) -> tuple[float, Any]:
    """The seconds of the command or, with `api`, of a program; and the blocks. `recipe` is the text of a file."""
    import trimodal

    (path := folder / "recipe.toml").write_text(recipe)
    if api:
        work = partial(call, sys.executable, "-c", "import sys, trimodal; trimodal.extract(*sys.argv[1:])", data, path)
    else:
        work = partial(trimodal_command, "extract", path, "--data", data)
    seconds, _ = timed(work)
    return seconds, trimodal.extract(data, path).blocks


def _alone(encoder: str, settings: str = "") -> str:
    return f'diarizer = "none"\n[encoders.{encoder}]\n{settings}'


def fast() -> None:
    """The whole speech stage of `fast` beside the usual wav2vec2 script."""
    import trimodal

    recipe, exports = 'extends = "fast"\ntranscriber = "none"', cache_folder("exported")
    with scratch() as folder:
        cache_root().mkdir(parents=True, exist_ok=True)
        (cache_root() / "exported").symlink_to(exports)
        trimodal.extract(write_manifest(folder, clips(1)), "fast", {"transcriber": "none"})  # it exports the network
        for case, paths in (("96 clips", clips(96)), ("one recording of 5 min", long_recordings(folder, 1, 300))):
            usual, _ = script(folder, paths, "plain_hubert(MODEL, paths, [-1])")
            for api in (False, True):
                seconds, blocks = ours(folder, write_manifest(folder, paths), recipe, api)
                assert all(block.present.all() for block in blocks.values())
                show(f"fast, {api=}: {case}", usual, seconds)


def _processor_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    times = []
    for _ in range(REPEATS):
        start, result = time.process_time(), work()
        times.append(time.process_time() - start)
    return statistics.median(times), result


def networks() -> None:
    """Processor time on one thread, without imports or the loading of models on either side."""
    import torch

    from tests.support.voices import encode
    from trimodal.encoders.speech.hubert import Hubert
    from trimodal.encoders.speech.whisper import Whisper

    def loaded(plain: Callable[[Sequence[Path]], np.ndarray], paths: Sequence[Path]) -> tuple[float, np.ndarray]:
        plain(clips(1))
        seconds, found = _processor_seconds(partial(plain, paths))
        return seconds - _processor_seconds(partial(plain, []))[0], found

    def pooled(encoder: Any, paths: Sequence[Path]) -> np.ndarray:
        return np.array([encode(encoder, path).pooled() for path in paths])

    torch.set_num_threads(1)
    with TemporaryDirectory() as folder, threadpool_limits(1):
        for case, paths in (("8 clips", clips(8)), ("30 s", long_recordings(Path(folder), 1, 30))):
            usual, _ = loaded(partial(plain_hubert, MODEL, layers=[-1]), paths)
            for encoder, same_work in (
                (Hubert(model=MODEL), partial(plain_hubert, MODEL, layers=EARLY, thrifty=True)),
                (Whisper(halve_after=3), partial(plain_whisper, WHISPER, layers=EARLY, halve_after=3)),
            ):
                pooled(encoder, clips(1))
                plain, expected = loaded(same_work, paths)
                seconds, found = _processor_seconds(partial(pooled, encoder, paths))
                name, error = type(encoder).__name__, np.abs(found - expected).max()
                show(f"{name}, same work: {case}", plain, seconds, f"largest difference {error:.2g}")
                show(f"{name}, usual practice: {case}", usual, seconds)


def halving() -> None:
    """How far `halve_after = 3` moves the three layers that it affects, and the similarities of windows of 5 s."""
    from tests.support.voices import encode
    from trimodal.encoders.speech.whisper import Whisper

    for corpus, paths in (
        ("aishell", sorted(DATA.glob("aishell/*.wav"))),
        ("ami", sorted(DATA.glob("ami/*.flac"))),
        ("ravdess", clips(96)[::4]),
    ):
        encoders = Whisper(window=5), Whisper(window=5, halve_after=3)
        rows = [np.vstack([encode(encoder, path).values for path in paths]) for encoder in encoders]
        full, halved = ((one - one.mean(axis=0)) / one.std(axis=0) for one in rows)
        features = np.median((full * halved).mean(axis=0)[full.shape[1] // 2 :])
        pairs = np.triu_indices(len(full), 1)
        similarities = np.corrcoef((full @ full.T)[pairs], (halved @ halved.T)[pairs])[0, 1]
        print(f"| {corpus} | {len(full)} | {features:.2f} | {similarities:.3f} |", flush=True)


def rates() -> None:
    """On one core, for windows of the default length."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from trimodal.cache.models import ModelRef, fetch
    from trimodal.encoders.networks import run_or_export
    from trimodal.encoders.torch_networks import HiddenStates, WhisperStates
    from trimodal.media.speakers.network import BANDS, WIDTH, embed

    rng = np.random.default_rng(0)
    for name, make, variant, key, shape in (
        (MODEL, HiddenStates, [6], "input_values", (1, 5 * RATE)),
        (WHISPER, WhisperStates, [6, 3], "input_features", (1, 80, 1000)),
    ):
        model, inputs = fetch(ModelRef(name)), {key: rng.standard_normal(shape, np.float32)}
        with (
            FlopCounterMode(display=False) as counter,
            torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH),
        ):
            make(model.path, *variant)({key: torch.tensor(inputs[key])})
        network = run_or_export(model, partial(make, model.path, *variant), inputs, variant)
        show_rate(name, counter.get_total_flops(), _processor_seconds(partial(network, inputs))[0])
    windows = rng.random((128, 160, BANDS), np.float32)
    gates = 2 * 4 * WIDTH * (BANDS + 5 * WIDTH)  # for a frame: three layers, each with input and recurrent weights
    show_rate("the speaker network", 128 * 160 * gates, _processor_seconds(partial(embed, list(windows)))[0])


def _handcrafted(plain: str, kind: str, settings: str, first: int) -> None:
    """`plain` names a function that gives a row for each segment. Dims from `first` on are compared."""
    with scratch() as folder:
        for case, paths in (("96 clips", clips(96)), ("2 recordings of 30 min", long_recordings(folder, 2, 1800))):
            plain_seconds, expected = script(folder, paths, f"[{plain}(path).mean(axis=0) for path in paths]")
            seconds, blocks = ours(folder, write_manifest(folder, paths), _alone(kind, settings))
            error = np.abs(blocks[f"speech@{kind}"].values - expected)[:, first:].max()
            show(f"{plain}: {case}", plain_seconds, seconds, f"largest difference {error:.2g}")


def tridep() -> None:
    _handcrafted("plain_tridep", "prosody", 'features = "tridep"', 0)


def mfcc() -> None:
    _handcrafted("plain_mfcc", "mfcc", "", 1)


def prosody() -> None:
    with scratch() as folder:
        for case, paths in (("12 clips", clips(12)), ("one recording of 1 min", long_recordings(folder, 1, 60))):
            plain_seconds, expected = script(folder, paths, "[*map(plain_prosody, paths)]")
            seconds, blocks = ours(folder, write_manifest(folder, paths), _alone("prosody"))
            block = blocks["speech@prosody"]
            apart = np.median(np.abs(block.values[:, block.names.index("f0_median")] - expected[:, 0]))
            show(f"prosody: {case}", plain_seconds, seconds, f"median pitch typically {apart:.2f} semitones apart")


def tables() -> None:
    """On synthetic replicas of DAIC-WOZ and E-DAIC."""
    from tests.support.replicas.daic import daic_woz, e_daic

    for kind, replica, pattern in (("covarep", daic_woz, "*_COVAREP.csv"), ("egemaps", e_daic, "*_egemaps.csv")):
        for seconds in (20, 480):
            with scratch() as folder:
                replica(data := folder / "data", 12, seconds=seconds)
                plain, _ = script(folder, sorted(data.rglob(pattern)), "[*map(plain_table, paths)]")
                for api in (False, True):
                    show(
                        f"{kind}, {api=}: 12 interviews of {seconds} s", plain, ours(folder, data, _alone(kind), api)[0]
                    )


if __name__ == "__main__":
    main(fast, networks, halving, rates, prosody, tridep, mfcc, tables)
