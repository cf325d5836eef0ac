import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import trimodal
from trimodal.parallel import Pool
from trimodal.terminal import console

SHARED = Path(__file__).resolve().parents[2] / "shared"


def unavailable(reason):
    """Skip on a machine that lacks something; in CI, which must have it, fail."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRIMODAL_CACHE", str(tmp_path_factory.mktemp("cache")))
        if SHARED.is_dir():
            patch.setenv("TRIMODAL_MODELS", str(SHARED / "models"))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRIMODAL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def shared():
    """The folder of real recordings (`data`), facts and the face model."""
    if not SHARED.is_dir():
        unavailable("the real recordings in ../shared are not on this machine")
    return SHARED


@pytest.fixture(scope="session")
def hub_model():
    """Fetches a hub model by name and gives the name back."""
    from trimodal.cache.models import ModelRef, fetch
    from trimodal.errors import UserError

    def need(name):
        try:
            fetch(ModelRef(name))
        except UserError as error:
            unavailable(f"no model hub: {error}")
        return name

    return need


@pytest.fixture(scope="session")
def cli():
    """Runs the command in a new process and checks its exit status."""

    def run(*arguments, status=0):
        command = [sys.executable, "-m", "trimodal", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def faces(shared):
    return shared / "data" / "faces"


@pytest.fixture(scope="session")
def talking(shared):
    """A second of a real face, 360 x 288."""
    from tests.support.clips import images_of

    return images_of(shared / "data" / "grid" / "bbaf2n.mpg", 25)


@pytest.fixture(scope="session")
def talking_track(talking):
    from tests.support.clips import track_images

    return track_images(talking)


@pytest.fixture(scope="session")
def encode():
    """Encodes texts or sources together, as a worker does."""
    from trimodal.encoders import ENCODERS
    from trimodal.media.base import Request
    from trimodal.media.text.decoder import TextDecoder
    from trimodal.records import Source

    def run(kind, texts, language=None, **settings):
        encoder = ENCODERS.build(kind, settings).for_language(language)
        sinks = [encoder.open() for _ in texts]
        for sink, text in zip(sinks, texts, strict=True):
            source = text if isinstance(text, Source) else Source("text", inline=text)
            for turn in TextDecoder().stream(source, Request(language=language)):
                sink.push(turn)
        return encoder.finish_all(sinks)

    return run


@pytest.fixture
def in_torch(monkeypatch):
    """The path that a GPU takes, here on the CPU."""
    monkeypatch.setattr("trimodal.encoders.networks._runs_on_cpu", lambda: False)


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """The folder of a stand-in for each kind of pretrained encoder."""
    from tests.support.stand_ins import save_all

    return save_all(tmp_path_factory.mktemp("models"))


@pytest.fixture
def in_process(monkeypatch):
    """Jobs run on a thread, which spares each run's workers the import of torch and the model libraries."""
    with ThreadPoolExecutor(1) as thread:
        monkeypatch.setattr(Pool, "_open", lambda _: thread)
        yield


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """Runs a recipe through to its report, as the command does. Gives the result and what was printed."""
    from tests.support.stand_ins import QUICK

    monkeypatch.setattr(console, "quiet", False)

    def run_recipe(data, recipe, overrides=None, out="run"):
        result = trimodal.run(data, recipe, tmp_path / out, overrides=QUICK | (overrides or {}), workers=1)
        assert (tmp_path / out / "report.html").is_file()
        return result, capsys.readouterr().out

    return run_recipe
