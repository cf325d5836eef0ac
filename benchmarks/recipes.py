"""The study recipes as commands, from raw files to the report, on small replicas and with tiny stand-in models."""

from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd

from benchmarks.harness import main, scratch, timed, trimodal_command
from tests.recipe.test_etd import paradigm
from tests.recipe.test_tridep import transcribed_replica
from tests.support.replicas import daic_woz, e_daic
from tests.support.stand_ins import save_all, smaller_networks
from trimodal.corpora.synthetic import write_cohort
from trimodal.recipe.recipe import Recipe

PEOPLE = 40


def _time(name: str, data: Path, folder: Path, settings: dict) -> None:
    models, recipe = save_all(folder / "models"), Recipe.load(name)
    for key, table in recipe.resolved()["encoders"].items():
        if (kind := table.get("kind", key)) in models:
            settings = settings | {f"encoders.{key}.model": models[kind]}
    run = partial(trimodal_command, "run", name, "--data", data, *(f"--set={key}={to}" for key, to in settings.items()))
    print(f"| `{name}` | {timed(lambda: run('--out', mkdtemp(dir=folder)))[0]:.1f} s |", flush=True)


def _interviews(name, replica):
    """To a speaker model, the replicas' synthetic vowels are all one voice."""
    with scratch() as folder:
        _time(name, replica(folder / "data", PEOPLE, seconds=10).root, folder, {"diarizer": "none"})


def _synthetic(name):
    with scratch() as folder:
        manifest = pd.read_csv(write_cohort(folder / "data", people=16) / "manifest.csv")
        manifest.loc[manifest["text"].isna(), "transcript"] = "I slept well"  # the transcriber has no stand-in
        manifest.to_csv(folder / "data" / "manifest.csv", index=False)
        _time(name, folder / "data", folder, {"split.repeats": 1})


def daic():
    _interviews("daic", daic_woz)


def edaic():
    _interviews("edaic", e_daic)


def lmhi():
    _interviews("lmhi", daic_woz)


def etd():
    with scratch() as folder:
        _time("etd", paradigm(folder / "data", people=24), folder, smaller_networks("etd", epochs=10))


def tridep():
    with scratch() as folder:
        data, words = transcribed_replica(folder, shuffled=False)
        _time("tridep", data, folder, words | smaller_networks("tridep", epochs=10))


def fusion():
    _synthetic("fusion")


def robustness():
    _synthetic("robustness")


if __name__ == "__main__":
    main(daic, edaic, lmhi, etd, tridep, fusion, robustness)
