import os
import subprocess
import sys
from pathlib import Path

import pytest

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
    from trimodal.errors import UserError
    from trimodal.store.models import ModelRef, fetch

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
