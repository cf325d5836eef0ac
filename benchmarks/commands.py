"""Commands that have no plain peer, how a run grows with its cohort, and a cluster. Start-up is included."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd

from benchmarks.harness import DATA, REPEATS, main, processor_clock, scratch, timed, trimodal_command, watched
from trimodal.corpora.synthetic import write_cohort

MODALITIES = ("face", "speech", "text")
FEW_PERMUTATIONS = ("--set", "evidence.permutations=99")
OUT = "{out}"
"""Stands for a new folder in each run of a command."""


def _time(
    name: str, folder: Path, *arguments: object, cached: bool = True, clock: Callable[[], float] = time.perf_counter
) -> None:
    def once() -> None:
        out = mkdtemp(dir=folder)
        trimodal_command(*(str(argument).replace(OUT, out) for argument in arguments))

    print(f"| `{name}` | {timed(once, cached=cached, clock=clock)[0]:.1f} s |", flush=True)


def _commands(folder: Path, data: Path, others: Path, sources: list) -> None:
    """In processor seconds. `others` are other people, and `init` makes the manifest of `data` from `sources`."""
    run, split = folder / "run", folder / "split.json"
    trimodal_command("run", "handcrafted", "--data", data, "--out", run, *FEW_PERMUTATIONS)
    trimodal_command("validate", run, "--data", others, "--out", folder / "validated", "--ids-differ")
    trimodal_command("split", "make", "--data", data, "--out", split)
    predictions = pd.read_csv(run / "predictions.csv").query("condition == 'observed'")
    files = [folder / f"predicted_{name}.csv" for name in MODALITIES]
    for name, file in zip(MODALITIES, files, strict=True):
        predictions[predictions["system"] == name].to_csv(file, index=False)
    for name, arguments in {
        "init": [*sources, "--out", f"{OUT}/manifest.csv"],
        "check": [data],
        "extract": ["handcrafted", "--data", data],
        "split make": ["--data", data, "--out", f"{OUT}/split.json"],
        "split verify": [split, "--data", data],
        "report": [run],
        "predict": [run, "--data", others, "--out", f"{OUT}/estimates.csv"],
        "validate": [run, "--data", others, "--out", OUT, "--ids-differ"],
        "evaluate": [*files, "--out", OUT],
        "compare": [run, run, "--system", "face", "--system", "speech"],
        "table": [run, folder / "validated", "--out", f"{OUT}/table.md"],
        "export": [run, "--out", OUT],
    }.items():
        _time(name, folder, *name.split(), *arguments, clock=processor_clock)


def _write_tables(folder: Path, people: int, features: int, seed: int = 0) -> list:
    """A CSV of synthetic features for each modality, a sheet and a manifest. Gives the arguments of `init`."""
    rng, ids = np.random.default_rng(seed), pd.Index([f"p{seed}_{at}" for at in range(people)], name="participant")
    labels = (np.arange(people) % 3 == 0).astype(int)
    folder.mkdir()
    pd.DataFrame({"label": labels, "age": rng.integers(18, 70, people)}, ids).to_csv(folder / "sheet.csv")
    for name in MODALITIES:
        values = rng.standard_normal((people, features)) + 0.8 * features**-0.5 * labels[:, None]
        pd.DataFrame(values, ids).add_prefix(f"{name}_").to_csv(folder / f"{name}.csv", float_format="%.4f")
    sources = [*(f"--table={name}={folder / name}.csv" for name in MODALITIES), "--labels", folder / "sheet.csv"]
    trimodal_command("init", *sources, "--out", folder / "manifest.csv")
    return sources


def on_recordings() -> None:
    """The demo's 120 people, with their features in the cache, and 30 others."""
    with scratch() as folder:
        data, others = write_cohort(folder / "data"), write_cohort(folder / "others", people=30, seed=1)
        pd.read_csv(data / "manifest.csv")[["participant", "label"]].to_csv(folder / "sheet.csv", index=False)
        sources = [*(data / name for name in (*MODALITIES, "eeg")), "--labels", folder / "sheet.csv"]
        _commands(folder, data, others, sources)


def on_tables() -> None:
    """Three tables of 64 features for 6,000 people, and for 1,500 others."""
    with scratch() as folder:
        sources, _ = _write_tables(folder / "data", 6_000, 64), _write_tables(folder / "others", 1_500, 64, seed=1)
        _commands(folder, folder / "data", folder / "others", sources)


def others() -> None:
    """Each starts from an empty cache."""
    with scratch() as folder:
        _time("--help", folder, "--help")
        _time("demo", folder, "demo", "--out", OUT, cached=False)
        _time("review", folder, "review", write_cohort(folder / "data", people=12), "--out", OUT, cached=False)
        _time("power", folder, "power")


def for_correction() -> None:
    """In processor seconds, on 24 RAVDESS clips whose speakers and words are in the cache after a first run."""
    with scratch() as folder:
        clips, data = pd.read_csv(DATA / "ravdess" / "manifest.csv")[:24], folder / "manifest.csv"
        clips[["participant"]].assign(speech=f"{DATA}/ravdess/" + clips["speech"], language="en").to_csv(
            data, index=False
        )
        small = ["--set", "transcriber.model=openai/whisper-tiny"]
        for command in (["speakers", data], ["transcripts", "--data", data, *small]):
            trimodal_command(*command, "--out", mkdtemp(dir=folder))
            _time(command[0], folder, *command, "--out", OUT, clock=processor_clock)


def _growth(sizes: tuple[int, ...], write: Callable[[Path, int], object]) -> None:
    for people in sizes:
        with scratch() as folder:
            write(folder / "data", people)
            run = partial(watched, sys.executable, "-m", "trimodal", "run", "handcrafted", "--data", folder / "data")
            watches = []
            for _ in range(REPEATS):
                watches.append(timed(partial(run, "--out", mkdtemp(dir=folder), *FEW_PERMUTATIONS), 1)[1])
            seconds, peak = map(statistics.median, zip(*watches, strict=True))
            print(f"| {people:,} people | {seconds:.1f} s | {peak / 2**30:.1f} GB |", flush=True)


def scale() -> None:
    """Three tables of 64 synthetic features, five repeats of five folds and 99 permutations, to the report."""
    _growth((600, 6_000), partial(_write_tables, features=64))


def scale_raw() -> None:
    """`handcrafted` on the demo's kind of cohort: four modalities as raw files, 99 permutations, to the report."""
    _growth((50, 500), write_cohort)


def cluster() -> None:
    """A run on 50 people's raw files, on two local workers and on a Dask cluster of two on this machine."""
    from distributed import LocalCluster

    with scratch() as folder:
        run = ["run", "handcrafted", "--data", write_cohort(folder / "data", people=50), "--out", OUT]
        _time("run", folder, *run, cached=False)
        with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as workers:
            _time("run --cluster", folder, *run, "--cluster", workers.scheduler_address, cached=False)


if __name__ == "__main__":
    main(on_recordings, on_tables, others, for_correction, scale, scale_raw, cluster)
