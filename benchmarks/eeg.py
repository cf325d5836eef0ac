"""EEG encoders and image models beside plain MNE, SciPy, braindecode and transformers scripts.

Large inputs are synthetic. CBraMod and LaBraM have their published size and random weights. Neither side removes
blinks; `benchmarks.eeg_cleaning` measures that. Networks are exported into the usual cache before they are timed.
"""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import scipy.linalg  # noqa: F401 (the limit on threads reaches only the libraries that are loaded)
from threadpoolctl import threadpool_limits

from benchmarks import harness, plain_encoders
from benchmarks.plain_encoders import LABELS, PICTURED, SITES
from tests.support import plain_eeg as plain
from tests.support.eeg_checkpoints import save_cbramod, save_labram
from tests.support.eeg_signals import centred_cosines, noise, power_law, write_edf, write_fif, write_mat
from trimodal.cache.disk import cache_folder, cache_root
from trimodal.cache.models import ModelRef, fetch
from trimodal.encoders import ENCODERS, images
from trimodal.encoders.eeg import pretrained
from trimodal.encoders.eeg.windows import CHANNEL_SETS
from trimodal.media.base import DECODERS, Request
from trimodal.media.eeg.names import HYDROCEL_128
from trimodal.media.eeg.recording import numbered
from trimodal.records import Source
from trimodal.worker import Resources, granted_resources, torch_device, using_resources

_EEGMAT = sorted((harness.DATA / "eegmat").glob("*.edf"))
_CLIPS = sorted((harness.DATA / "ravdess").rglob("*.*a[vc]"))[::7]
_PICTURED = {"channels": SITES[:PICTURED], "notch": []}


def _ours(*kinds: str, source: str = "eeg", **settings: object) -> Callable[[Path], np.ndarray]:
    encoders = [ENCODERS.build(kind, settings) for kind in kinds]
    decoder = DECODERS.build("speech", {}) if source == "audio" else DECODERS.build("eeg", {"remove_blinks": False})

    def encode(path: Path) -> np.ndarray:
        sinks = [encoder.open() for encoder in encoders]
        for chunk in decoder.stream(Source(source, path), Request()):
            for sink in sinks:
                sink.push(chunk)
        return np.concatenate([sink.finish().pooled() for sink in sinks])

    return encode


def _error(found: np.ndarray, expected: np.ndarray) -> str:
    agreement = f"error {np.linalg.norm(found - expected) / np.linalg.norm(expected):.4%}"
    if len(found) > 2:
        agreement += f", centred cosine at least {centred_cosines(found, expected).min():.4f}"
    return agreement


def _compare(case: str, inputs: Sequence, theirs: Callable, ours: Callable, agreement: Callable = _error) -> None:
    """On one core, after a first call of each, which imports and loads."""
    theirs(inputs[0]), ours(inputs[0])
    with threadpool_limits(1):
        plain_seconds, expected = harness.timed(lambda: np.array([theirs(one) for one in inputs]))
        our_seconds, found = harness.timed(lambda: np.array([ours(one) for one in inputs]))
    harness.show(case, plain_seconds, our_seconds, agreement(found, expected))


def _race(kinds: Sequence[str], files: Sequence[Path], model: object = "", **settings: object) -> None:
    """Whole commands on all cores, start-up included."""
    kept = [cache_folder("exported"), cache_folder("models")]
    with harness.scratch() as folder:
        cache_root().mkdir(parents=True)
        for one in kept:
            (cache_root() / one.name).symlink_to(one)
        modality = ENCODERS.build(kinds[0], {}).modality
        pd.DataFrame({"participant": range(len(files)), modality: files}).to_csv(folder / "manifest.csv", index=False)
        settings |= {"model": str(model)} if model else {}
        table = "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
        tables = "".join(f"[encoders.{kind}]\n{table}" for kind in kinds)
        (folder / "recipe.toml").write_text(f'diarizer = "none"\n[media.eeg]\nremove_blinks = false\n{tables}')
        script = sys.executable, "-m", "benchmarks.plain_encoders", ",".join(kinds), model, *files
        command = "extract", folder / "recipe.toml", "--data", folder / "manifest.csv", "--device", "cpu"
        seconds = [
            harness.timed(work)[0]
            for work in (partial(harness.call, *script), partial(harness.trimodal_command, *command))
        ]
    harness.show(f"{' + '.join(kinds)}, {len(files)} files, whole commands", *seconds)


def _rate(name: str, network: Callable, exported: Callable, **inputs: np.ndarray) -> None:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    torch.backends.mha.set_fastpath_enabled(False)  # the counter does not see into fused attention
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        expected = network({key: torch.tensor(array) for key, array in inputs.items()}).numpy()
    torch.backends.mha.set_fastpath_enabled(True)
    seconds, found = harness.timed(partial(exported, inputs), 5)
    harness.show_rate(
        f"{name}, within {np.abs(found - expected).max():.0e} of torch", counter.get_total_flops(), seconds
    )


def _by_measure(*measures: str, each: int) -> Callable[[np.ndarray, np.ndarray], str]:
    """Each channel or pair has `each` values of each measure in turn."""

    def agreement(found: np.ndarray, expected: np.ndarray) -> str:
        sides, lines = np.reshape([found, expected], (2, -1, len(measures), each)), []
        for at, name in enumerate(measures):
            differences, counts = np.abs(np.subtract(*sides[:, :, at])), np.isfinite(sides[:, :, at]).sum(axis=(1, 2))
            if not np.isnan(differences).all():
                median, far = np.nanquantile(differences, (0.5, 0.95))
                lines.append(f"{name} differs by {median:.2g} (95% by under {far:.2g})")
            if np.isnan(differences).any():
                lines.append(f"{name} is found in {counts[0]} against {counts[1]} of {differences.size}")
        return "; ".join(lines)

    return agreement


def _handcrafted(case: str, files: Sequence[Path], labels: Sequence[str], sites: Sequence[str]) -> None:
    for kinds, settings, agreement in (
        (("bandpower", "covariance"), {}, _error),
        (("connectivity",), {"debiased": False}, _by_measure("coherence", "wPLI", each=5)),
        (("aperiodic",), {}, _by_measure("slope", "offset", "alpha frequency", "alpha height", each=1)),
    ):
        theirs, ours = plain_encoders.handcrafted(kinds, labels), _ours(*kinds, channels=sites, **settings)
        _compare(f"{' + '.join(kinds)}, {case}", files, theirs, ours, agreement)
    _compare(
        f"asymmetry, {case}",
        files,
        plain_encoders.handcrafted(["asymmetry"], labels),
        _ours("asymmetry", channels=sites),
    )
    reading, _ = harness.timed(lambda: [plain_encoders.read(path, labels).get_data().shape for path in files])
    print(f"MNE takes {reading:.3g} s to read these channels")


def handcrafted_small() -> None:
    _handcrafted("72 one-minute recordings", _EEGMAT, LABELS, SITES)


def handcrafted_large() -> None:
    """The 10-20 sites of a HydroCel net, whose Cz is the reference."""
    numbers = {name: f"E{number}" for number, name in HYDROCEL_128.items()}
    sites = [name for name in CHANNEL_SETS["10-20"] if name != "Cz"]
    with TemporaryDirectory() as folder:
        signal = np.tile(noise(128, seconds=60).astype(np.float32), 60)
        hour = write_edf(Path(folder, "hour.edf"), signal, [f"E{number}" for number in range(1, 129)])
        _handcrafted("an hour of 128 channels", [hour.path], [numbers[name] for name in sites], sites)


def handcrafted_commands() -> None:
    _race(["bandpower", "covariance"], _EEGMAT)
    _race(["bandpower", "covariance", "connectivity", "aperiodic"], _EEGMAT[:24])


def aperiodic_by_length() -> None:
    """200 simulated channels with a slope of -1.5, an offset of 2 and no peak."""
    with TemporaryDirectory() as folder:
        for seconds in (2, 8, 20, 60, 300):
            source = write_fif(Path(folder, "a.fif"), power_law(-1.5, 200, seconds), numbered(200))
            slope, offset, peak, _ = _ours("aperiodic", reference="recorded")(source.path).reshape(-1, 4).T
            print(f"{seconds} s: slope {slope.mean():.2f}, offset {offset.mean():.2f}, {np.isfinite(peak).sum()} peaks")


def statistics() -> None:
    from scipy.io import loadmat

    settings = {"channels": "tridep-29", "reference": "average", "notch": [], "max_windows": 30}
    with TemporaryDirectory() as folder:
        for seconds in (30, 305):
            _compare(
                f"eeg_statistics, a MODMA-like file of {seconds} s",
                [write_mat(Path(folder, "rest.mat"), noise(129, seconds)).path],
                lambda path: plain.tridep_statistics(loadmat(path)["a02010002rest_2015"]).mean(axis=0),
                _ours("eeg_statistics", source="modma128", **settings),
            )


@contextmanager
def _foundation(kind: str, save: Callable) -> Iterator[Path]:
    """Times a model, and then lends its folder."""
    torch_device()  # one thread
    with TemporaryDirectory() as name:
        save(folder := Path(name, kind), layers=12)
        theirs, ours = getattr(plain_encoders, kind)(folder), _ours(kind, model=str(folder))
        _compare(f"{kind}, 4 one-minute recordings", _EEGMAT[:4], theirs, ours)
        long = write_edf(Path(name, "long.edf"), noise(seconds=300), LABELS)
        _compare(f"{kind}, a five-minute recording", [long.path], theirs, ours)
        _race([kind], _EEGMAT[:24], folder)
        yield folder


def _a_minute_of_patches() -> np.ndarray:
    return noise(19, 60, 200).astype(np.float32).reshape(12, 19, 5, 200) / 100


def cbramod() -> None:
    from trimodal.encoders.eeg.checkpoints import CBraModChannels

    with _foundation("cbramod", save_cbramod) as folder:
        exported = pretrained._cbramod(fetch(ModelRef(str(folder))), granted_resources())
        _rate("CBraMod", CBraModChannels(folder), exported, samples=_a_minute_of_patches())


def labram() -> None:
    from trimodal.encoders.eeg.checkpoints import LabramMean

    with _foundation("labram", save_labram) as folder:
        exported, _ = pretrained._labram(fetch(ModelRef(str(folder))), 5, granted_resources())
        _rate("LaBraM", LabramMean(folder, 5), exported, samples=_a_minute_of_patches(), positions=np.arange(20))


def _image_model(kind: str) -> Path:
    """Shows the rate of an encoder's default model, and gives its folder."""
    from trimodal.encoders.image_networks import ImageVectors

    torch_device()  # one thread
    (name,) = ENCODERS.build(kind, {}).models()
    model, image = fetch(name), np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3)).astype(np.float32)
    exported = images._open(model, (224, 224), granted_resources())
    _rate(name.name, ImageVectors(model.path, False, (224, 224)), exported, images=image)
    return model.path


def spectrograms() -> None:
    folder = _image_model("eeg_spectrogram")
    theirs, ours = plain_encoders.eeg_spectrogram(folder), _ours("eeg_spectrogram", **_PICTURED)
    _compare(f"eeg_spectrogram, a minute of {PICTURED} channels", _EEGMAT[:1], theirs, ours)
    theirs, ours = plain_encoders.speech_spectrogram(folder), _ours("speech_spectrogram", source="audio")
    _compare("speech_spectrogram, 4 clips", _CLIPS[:4], theirs, ours)


def spectrogram_commands() -> None:
    folder = fetch(ENCODERS.build("eeg_spectrogram", {}).models()[0])
    _race(["eeg_spectrogram"], _EEGMAT[:2], folder.path, **_PICTURED)
    _race(["speech_spectrogram"], _CLIPS[:8], folder.path)


def appearance() -> None:
    from tests.support.clips import encode, plain_track, produce

    theirs = plain_encoders.mean_class_token(_image_model("appearance"), do_resize=False)
    crops = produce(Source("video", harness.DATA / "grid" / "bbaf2n.mpg"), "crops").crops
    for seconds in (5, 20):
        _compare(
            f"appearance, {seconds} s of crops",
            [plain_track(np.arange(30 * seconds) / 30, crops=crops[np.arange(30 * seconds) % len(crops)])],
            lambda track: theirs(track.crops[::30]),
            lambda track: encode(ENCODERS.build("appearance", {}), track).summary,
        )


if __name__ == "__main__":
    with using_resources(Resources(device="cpu")):
        handcrafted = handcrafted_small, handcrafted_large, handcrafted_commands, aperiodic_by_length, statistics
        harness.main(*handcrafted, cbramod, labram, spectrograms, spectrogram_commands, appearance)
