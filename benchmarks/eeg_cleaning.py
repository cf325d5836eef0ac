"""Blink removal on real EEG: its effect, its cost and the change in accuracy. And the finding of a stored reference."""

import csv
import re
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.linalg  # noqa: F401 (the limit on threads reaches only the libraries that are loaded)
from threadpoolctl import threadpool_limits

import trimodal
from benchmarks import harness
from tests.support.eeg_signals import SITES, blinks, decode, encode, write_fif
from trimodal.encoders import ENCODERS
from trimodal.media.base import Request
from trimodal.media.eeg.blinks import without_blinks
from trimodal.media.eeg.chunks import EegChunk
from trimodal.media.eeg.decoder import EegDecoder
from trimodal.media.eeg.names import site
from trimodal.records import Source

_EEGMAT = sorted((harness.DATA / "eegmat").glob("*.edf"))
_MUMTAZ = sorted((harness.DATA / "mumtaz").glob("*.edf"))
_DOUBLES = ("H S30", "MDD S34")


def _as_recorded(path: Path) -> EegChunk:
    (chunk,) = EegDecoder(remove_blinks=False).stream(Source("eeg", path), Request())
    return chunk


def _band_power(chunk: EegChunk) -> np.ndarray:
    """Channels x bands, in natural logs."""
    sink = ENCODERS.build("bandpower", {}).open()
    sink.push(chunk)
    return sink.finish().pooled().reshape(len(chunk.names), 2, -1)[:, 0]


def injected() -> None:
    """The authors of `eegmat` removed its own blinks."""
    for microvolts in (75, 150, 300):
        left, errors = [], []
        for seed, path in enumerate(_EEGMAT[::2]):
            clean = _as_recorded(path)
            rows = [[site(label) for label in SITES].index(name) for name in clean.names]
            added = blinks(clean.samples.shape[1] / clean.rate, clean.rate, seed, microvolts=microvolts)[rows]
            blinking = replace(clean, samples=clean.samples + added)
            (cleaned,) = without_blinks([blinking])
            left.append(np.sum((cleaned.samples - clean.samples) ** 2) / np.sum(added**2))
            powers = [_band_power(chunk)[clean.names.index("Fp1"), 0] for chunk in (clean, blinking, cleaned)]
            errors.append(np.abs(np.subtract(powers[1:], powers[0])))
        before, after = np.median(errors, axis=0)
        print(
            f"blinks of {microvolts} µV in {len(left)} recordings: {np.median(left):.1%} of their energy is left, "
            f"{np.quantile(left, 0.9):.1%} at the 90th percentile;"
            f" error of log delta power at Fp1 {before:.2f} before, {after:.2f} after"
        )


def as_recorded() -> None:
    for name, paths in (
        ("eegmat", _EEGMAT),
        ("mumtaz, eyes closed", [path for path in _MUMTAZ if path.stem.endswith("EC")]),
        ("mumtaz, eyes open", [path for path in _MUMTAZ if path.stem.endswith("EO")]),
    ):
        changes = []
        for chunk in map(_as_recorded, paths):
            (cleaned,) = without_blinks([chunk])
            if cleaned.blinks:
                changes.append(np.abs(_band_power(cleaned) - _band_power(chunk)))
        print(f"{name}: {len(changes)} of {len(paths)} recordings are changed at all")
        if changes:
            print("  mean change of their log power, delta to gamma:", np.nanmean(changes, axis=(0, 1)).round(3))


def _milliseconds(paths: list[Path], remove: bool) -> float:
    start = time.process_time()
    for path in paths:
        encode(Source("eeg", path), media={"remove_blinks": remove})
    return 1000 * (time.process_time() - start) / len(paths)


def speed() -> None:
    """CPU time of decoding and `bandpower`, for one recording. It runs first, so that it sees the import."""
    blinking = [path for path in _MUMTAZ if path.stem.endswith("EO")][:24]
    _milliseconds(blinking[:1], remove=False)
    print(f"the first four recordings, with their imports: {4 * _milliseconds(blinking[:4], remove=True):.0f} ms")
    for name, paths in (("eegmat", _EEGMAT[:24]), ("mumtaz, eyes open", blinking)):
        print(f"{name}: {_milliseconds(paths, False):.0f} ms without, {_milliseconds(paths, True):.0f} ms with")


def accuracy() -> None:
    with harness.scratch() as folder:
        with (folder / "manifest.csv").open("w", newline="") as file:
            rows = [(re.fullmatch(r"(H|MDD) +(S\d+) +(E[CO])", path.stem), path) for path in _MUMTAZ]
            table = [(f"{one[1]} {one[2]}", int(one[1] == "MDD"), one[3], path) for one, path in rows if one]
            kept = [row for row in table if row[0] not in _DOUBLES]
            csv.writer(file).writerows([("participant", "label", "task", "eeg"), *kept])
        recipe = folder / "spectral.toml"
        recipe.write_text("[encoders.bandpower]\n[encoders.covariance]\n")
        for name, data in (("eegmat", harness.DATA / "eegmat"), ("mumtaz", folder)):
            for remove in (False, True):
                overrides = {"media.eeg.remove_blinks": remove, "evidence.permutations": 0}
                result = trimodal.run(data, recipe, overrides=overrides, workers=1)
                metrics = result.metrics.query("system == @result.primary and metric in ('macro_f1', 'auc')")
                print(f"{name}, remove_blinks={remove}", metrics.to_string(index=False), sep="\n", flush=True)


def stored_reference() -> None:
    """Each site in turn is made the reference, or is set to zero under the recorded reference."""
    with harness.scratch() as folder:
        for site_name in ("Cz", "Pz", "F3"):
            found = []
            for path in [*_EEGMAT[1::2], *_MUMTAZ[1::3]]:  # the thresholds were set on others
                chunk = _as_recorded(path)
                row, dead = chunk.names.index(site_name), chunk.samples.copy()
                dead[row] = 0
                for signal in (chunk.samples - chunk.samples[row], dead):
                    source = write_fif(folder / "a.fif", signal, chunk.names, chunk.rate)
                    found.append(decode(source, remove_blinks=False)[0].reference == site_name)
            print(f"{site_name}, {len(found) // 2} recordings: found {sum(found[::2])}, mistaken {sum(found[1::2])}")


if __name__ == "__main__":
    with threadpool_limits(1):
        harness.main(speed, injected, as_recorded, accuracy, stored_reference)
