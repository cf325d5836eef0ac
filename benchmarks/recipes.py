"""The study recipes as commands, from raw files to the report, on small replicas and with tiny stand-in models."""

import os
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd

from benchmarks.harness import main, processor_clock, scratch, timed, trimodal_command
from tests.recipe.test_etd import paradigm
from tests.recipe.test_tridep import transcribed_replica
from tests.support.replicas import daic_woz, e_daic
from tests.support.stand_ins import save_all, smaller_networks
from trimodal.corpora.synthetic import write_cohort
from trimodal.recipe.recipe import Recipe


def _folder() -> Path:
    """A new one in the scratch folder."""
    return Path(mkdtemp(dir=Path(os.environ["TRIMODAL_CACHE"]).parent))


@cache
def _models() -> dict[str, str]:
    return save_all(_folder())


def _time(name: str, data: Path, settings: dict) -> None:
    """Processor seconds. Only the first run also exports the stand-ins, so the median leaves that out."""
    settings = settings | {"diarizer": "none"}  # to a speaker model, the synthetic vowels are all one voice
    for key, table in Recipe.load(name).resolved()["encoders"].items():
        if (kind := table.get("kind", key)) in _models():
            settings[f"encoders.{key}.model"] = _models()[kind]
    run = partial(trimodal_command, "run", name, "--data", data, *(f"--set={key}={to}" for key, to in settings.items()))
    print(f"| `{name}` | {timed(lambda: run('--out', _folder()), clock=processor_clock)[0]:.1f} s |", flush=True)


def _synthetic_cohort() -> Path:
    path = write_cohort(_folder(), people=16) / "manifest.csv"
    manifest = pd.read_csv(path)
    manifest.loc[manifest["text"].isna(), "transcript"] = "I slept well"  # the transcriber has no stand-in
    manifest.to_csv(path, index=False)
    return path


def daic() -> None:
    _time("daic", daic_woz(_folder(), 40, seconds=10).root, {})


def edaic() -> None:
    _time("edaic", e_daic(_folder(), 40, seconds=10).root, {})


def lmhi() -> None:
    _time("lmhi", daic_woz(_folder(), 40, seconds=10).root, {})


def etd() -> None:
    _time("etd", paradigm(_folder(), people=24), smaller_networks("etd", epochs=10))


def tridep() -> None:
    data, words = transcribed_replica(_folder(), shuffled=False)
    _time("tridep", data, words | smaller_networks("tridep", epochs=10))


def fusion() -> None:
    _time("fusion", _synthetic_cohort(), {"split.repeats": 1})


def robustness() -> None:
    _time("robustness", _synthetic_cohort(), {"split.repeats": 1})


if __name__ == "__main__":
    with scratch():
        main(daic, edaic, lmhi, etd, tridep, fusion, robustness)
