import hashlib
import socket

import pytest

from trimodal.api.doctor import Library, check_libraries
from trimodal.api.models import fetch_models, models_of
from trimodal.cache.models import ModelRef, copy_to, download_failure, fetch, locate
from trimodal.errors import UserError
from trimodal.recipe.recipe import Recipe

COMMIT = "c0ffee" * 6 + "abcd"


@pytest.fixture
def bare(tmp_path, monkeypatch, empty_cache):
    """A machine with no models, on which opening a connection fails the test."""
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("TRIMODAL_MODELS", str(tmp_path / "models"))
    monkeypatch.setattr(socket, "socket", lambda *_, **__: pytest.fail("a connection was opened"))
    return tmp_path


def saved(folder, weights="model.safetensors"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text("{}")
    (folder / weights).write_text("weights")
    return folder


def in_hub_cache(root, weights="model.safetensors"):
    (root / "models--lab--net/refs").mkdir(parents=True, exist_ok=True)
    (root / "models--lab--net/refs/main").write_text(COMMIT)
    return saved(root / "models--lab--net/snapshots" / COMMIT, weights)


def test_a_folders_revision_follows_its_content_and_not_its_place(bare):
    first, second = (fetch(ModelRef(str(saved(bare / name)))) for name in "ab")
    assert first.revision == second.revision
    (bare / "a/README.md").write_text("notes")
    assert fetch(ModelRef(str(bare / "a"))).revision == first.revision
    (bare / "a/model.safetensors").write_text("trained")
    assert fetch(ModelRef(str(bare / "a"))).revision != first.revision


@pytest.mark.parametrize("name", ["lab/net", "lab--net", "net"])
def test_the_models_folder_comes_before_the_hubs_cache(bare, name):
    snapshot = in_hub_cache(bare / "hub")
    assert (fetch(ModelRef("lab/net")).path, fetch(ModelRef("lab/net")).revision) == (snapshot, COMMIT)
    assert saved(bare / "models" / name) == fetch(ModelRef("lab/net")).path


def test_an_interrupted_download_is_no_model(bare):
    in_hub_cache(bare / "hub", "model-00001-of-00002.safetensors")
    assert locate(ModelRef("lab/net")) is None
    in_hub_cache(bare / "hub", "model-00002-of-00002.safetensors")
    assert locate(ModelRef("lab/net")).revision == COMMIT


def test_a_copy_for_an_offline_machine_keeps_the_revision(bare, monkeypatch):
    in_hub_cache(bare / "hub")
    copy_to(ModelRef("lab/net"), bare / "models")
    monkeypatch.setenv("HF_HUB_CACHE", str(bare / "elsewhere"))
    model = fetch(ModelRef("lab/net"))
    assert (model.revision, (model.path / "model.safetensors").read_text()) == (COMMIT, "weights")


def test_a_wrong_folder_is_an_error_that_asks_no_hub(bare):
    with pytest.raises(UserError, match="no such model folder"):
        fetch(ModelRef(str(bare / "absent")))
    with pytest.raises(UserError, match="holds no model weights"):
        fetch(ModelRef(str(bare)))


def test_one_file_is_downloaded_once_and_checked(bare):
    (origin := bare / "origin").write_bytes(b"mesh")
    ref = ModelRef("mesh.task", origin.as_uri(), hashlib.sha256(b"mesh").hexdigest())
    with pytest.raises(UserError, match="another SHA-256"):
        fetch(ModelRef(ref.name, ref.url, "0" * 64))
    assert locate(ref) is None
    assert download_failure(ref) is None
    assert fetch(ref).revision == ref.sha256
    origin.unlink()
    assert fetch(ref).path.read_bytes() == b"mesh"
    assert "cannot be reached" in download_failure(ref)
    assert copy_to(ref, bare / "models") == locate(ref)
    (bare / "models/mesh.task").write_bytes(b"other")
    with pytest.raises(UserError, match="not the expected model"):
        fetch(ref)


def test_the_hub_gives_only_the_files_needed(hub_model):
    model = fetch(ModelRef(hub_model("sentence-transformers/all-MiniLM-L6-v2")))
    assert len(model.revision) == 40
    assert (model.path / "1_Pooling/config.json").is_file()
    assert (model.path / "model.safetensors").is_file()


def test_a_recipes_models_follow_the_language_and_the_data(shared):
    chinese = " ".join(model.name for model in models_of(Recipe.load("default"), language="zh"))
    for part in ("chinese-hubert", "macbert", "whisper", "face_landmarker"):
        assert part in chinese
    assert [model.name for model in models_of(Recipe.load("handcrafted"))] == ["face_landmarker.task"]
    assert models_of(Recipe.load("handcrafted"), shared / "data/ravdess") == []


def test_fetching_a_recipe_goes_on_after_a_failure(bare):
    in_hub_cache(bare / "hub")
    (bare / "r.toml").write_text(
        f"[encoders.hubert]\nmodel = '{bare / 'absent'}'\n[encoders.other]\nkind = 'hubert'\nmodel = 'lab/net'"
    )
    with pytest.raises(UserError, match="absent"):
        fetch_models(bare / "r.toml", to=bare / "models")
    assert locate(ModelRef("lab/net")).path.is_relative_to(bare / "models")


def test_a_model_that_cannot_be_had_ends_the_command_with_what_to_do(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (tmp_path / "r.toml").write_text("[encoders.hubert]\nmodel = 'lab/net'")
    assert "lab/net  not here" in cli("models", "list", tmp_path / "r.toml").stdout
    message = cli("models", "fetch", tmp_path / "r.toml", status=2).stderr
    assert "'lab/net'" in message
    assert "TRIMODAL_MODELS" in message


def test_the_doctor_tells_broken_from_absent_and_survives_a_crash():
    findings = list(
        check_libraries(
            [
                Library("pytest", "raise OSError('libx.so is missing')", "tests"),
                Library("no-such-extra", "", "extras", "more"),
                Library("pytest", "import os; os._exit(9)", "tests"),
                Library("no-such-library", "", "all"),
                Library("pytest", "print('noise', end=''); note = 'fine'", "tests"),
            ]
        )
    )
    assert [finding.status for finding in findings] == ["broken", "absent", "broken", "broken", "ok"]
    expected = ["libx.so is missing", "'.[more]'", "status 9", "not installed", f"{pytest.__version__} fine"]
    assert all(part in finding.detail for part, finding in zip(expected, findings, strict=True))
