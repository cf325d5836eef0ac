"""Commands that have no plain peer, and how a run grows with its cohort. Start-up is included."""

import sys
from functools import partial

import pandas as pd

from benchmarks.harness import main, scratch, timed, trimodal_command, watched


def commands() -> None:
    """Commands that have no plain peer, on the demo's cohort."""
    with scratch() as folder:
        data, run = folder / "demo" / "data", folder / "demo"
        for arguments in (
            ["--help"],
            ["demo", "--out", run],
            ["check", data],
            ["extract", "handcrafted", "--data", data],
        ):
            print(
                f"| {arguments[0]} | {timed(partial(trimodal_command, *arguments), 1, cached=True)[0]:.2f} s |",
                flush=True,
            )
        predictions = pd.read_csv(run / "predictions.csv")
        for name in ("face", "speech", "text"):
            predictions[predictions["system"] == name].to_csv(folder / f"{name}.csv", index=False)
        for arguments in (
            ["report", run],
            ["predict", run, "--data", data, "--out", folder / "estimates.csv"],
            [
                "evaluate",
                *(folder / f"{name}.csv" for name in ("face", "speech", "text")),
                "--out",
                folder / "evaluated",
            ],
            ["compare", run, folder / "evaluated"],
            ["export", run, "--out", folder / "exported"],
            ["split", "make", "--data", data, "--out", folder / "split.json"],
        ):
            print(
                f"| {arguments[0]} | {timed(partial(trimodal_command, *arguments), 1, cached=True)[0]:.2f} s |",
                flush=True,
            )


_READY = """
import sys, numpy as np, trimodal
people, rng = int(sys.argv[1]), np.random.default_rng(0)
labels = np.arange(people) % 3 == 0
shift = np.float32(0.05) * labels[:, None]
features = {name: rng.standard_normal((people, 256), np.float32) + shift for name in ("face", "speech", "text")}
corpus = trimodal.Corpus.from_arrays(features, labels)
trimodal.run(corpus, "handcrafted", sys.argv[2], overrides={"evidence.permutations": 99})
"""


def scale() -> None:
    """Three channels of 256 synthetic ready features, five repeats of five folds, 99 permutations, to the report."""
    for people in (1_200, 12_000):
        with scratch() as folder:
            _watch(people, "-c", _READY, people, folder / "run")


def scale_raw() -> None:
    """`handcrafted` on the demo's kind of cohort: four modalities as raw files, 99 permutations, to the report."""
    from trimodal.corpora.synthetic import write_cohort

    for people in (200, 2_000):
        with scratch() as folder:
            run = [
                "run",
                "handcrafted",
                "--data",
                write_cohort(folder / "data", people=people),
                "--out",
                folder / "run",
            ]
            _watch(people, "-m", "trimodal", *run, "--set", "evidence.permutations=99")


def _watch(people: int, *arguments: object) -> None:
    seconds, peak = watched(sys.executable, *arguments)
    print(f"| {people:,} people | {seconds:.0f} s | {peak / 2**30:.1f} GB |", flush=True)


if __name__ == "__main__":
    main(commands, scale, scale_raw)
