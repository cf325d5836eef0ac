from concurrent.futures import ThreadPoolExecutor

import pytest

import trimodal
from tests.eeg.checkpoints import save_cbramod, save_labram
from tests.studies.stand_ins import QUICK, save_bert, save_hubert, save_vit
from trimodal.parallel import Pool
from trimodal.terminal import console


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """The folder of a stand-in for each kind of pretrained encoder."""
    folder = tmp_path_factory.mktemp("models")
    save_cbramod(folder / "cbramod", layers=1)
    save_labram(folder / "labram", layers=1)
    vit = save_vit(folder / "vit")
    return {
        "cbramod": str(folder / "cbramod"),
        "labram": str(folder / "labram"),
        "hubert": save_hubert(folder / "hubert"),
        "bert": save_bert(folder / "bert"),
        "eeg_spectrogram": vit,
        "speech_spectrogram": vit,
    }


@pytest.fixture
def in_process(monkeypatch):
    """Jobs run on a thread, which spares each run's workers the import of torch and the model libraries."""
    with ThreadPoolExecutor(1) as thread:
        monkeypatch.setattr(Pool, "_open", lambda _: thread)
        yield


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """Runs a recipe through to its report, as the command does. Gives the result and what was printed."""
    monkeypatch.setattr(console, "quiet", False)

    def run_recipe(data, recipe, overrides=None, out="run"):
        result = trimodal.run(data, recipe, tmp_path / out, overrides=QUICK | (overrides or {}), workers=1)
        assert (tmp_path / out / "report.html").is_file()
        return result, capsys.readouterr().out

    return run_recipe
