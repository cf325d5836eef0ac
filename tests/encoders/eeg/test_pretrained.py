"""The real classes with random weights: these tests show the input and the loading, not what pretraining is worth."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import plain_eeg as plain
from tests.support.eeg_checkpoints import save_as_labram_authors, save_cbramod, save_labram
from tests.support.eeg_signals import SITES, centred_cosines, encode, noise, preprocessed, tone, write_fif
from trimodal.cache.models import ModelRef, fetch
from trimodal.encoders.eeg import pretrained
from trimodal.errors import UnusableError, UserError
from trimodal.records import Source
from trimodal.runtime import OnnxNetwork
from trimodal.worker import Resources


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    builders = {"cbramod": save_cbramod, "labram": save_labram}
    return {kind: (str(folder / kind), save(folder / kind)) for kind, save in builders.items()}


@pytest.fixture
def saved(checkpoints, in_torch):
    """They run in torch, since each export takes seconds."""
    return checkpoints


@pytest.fixture
def source(tmp_path):
    return write_fif(tmp_path / "a.fif", noise(seconds=10))


@pytest.mark.parametrize("kind", ["cbramod", "labram"])
def test_real_eeg_gives_what_mne_and_braindecode_give(shared, saved, kind):
    import mne

    folder, network = saved[kind]
    ours, theirs = [], []
    for path in sorted((shared / "data" / "eegmat").glob("*.edf"))[:6]:
        raw = mne.io.read_raw(path, verbose="error").pick([f"EEG {site}" for site in SITES])
        if kind == "cbramod":
            expected = plain.cbramod(network, plain.filtered(raw, 200, 0.3, 75))
        else:
            expected = plain.labram(plain.labram_for_five_seconds(network), plain.filtered(raw, 200, 0.1, 75), SITES)
        ours.append(encode(Source("eeg", path), kind, model=folder).pooled())
        theirs.append(expected.mean(axis=0))
    assert centred_cosines(ours, theirs).min() > 0.999
    np.testing.assert_allclose(ours, theirs, atol=0.01 * np.std(theirs))


@pytest.mark.parametrize("kind", ["cbramod", "labram"])
def test_channel_order_changes_nothing_but_channel_names_do(tmp_path, saved, kind):
    signal = noise(seconds=10) * np.linspace(0.5, 3, 19)[:, None]
    straight, shuffled, misnamed = (
        encode(write_fif(tmp_path / "a.fif", samples, labels), kind, model=saved[kind][0]).values
        for samples, labels in [(signal, SITES), (signal[::-1], SITES[::-1]), (signal, SITES[::-1])]
    )
    np.testing.assert_array_equal(shuffled, straight)
    assert np.abs(misnamed - straight).max() > 1e-3


@pytest.mark.parametrize("kind", ["cbramod", "labram"])
def test_a_dead_channel_s_level_does_not_matter(tmp_path, saved, kind):
    signal, results = noise(seconds=10), []
    for level in (0, 900):
        signal[4] = level
        results.append(encode(write_fif(tmp_path / "a.fif", signal), kind, model=saved[kind][0]).values)
    assert np.isfinite(results).all()
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("kind", ["cbramod", "labram"])
def test_unknown_sites_and_units_are_refused(tmp_path, saved, source, kind):
    unplaced = write_fif(tmp_path / "b.fif", noise(4), ["Ch1", "Ch2", "Ch3", "Ch4"])
    with pytest.raises(UnusableError, match=r"media\.eeg\.rename"):
        encode(unplaced, kind, model=saved[kind][0])
    with pytest.raises(UnusableError, match="needs microvolts"):
        encode(source, kind, media={"gain": "unknown"}, model=saved[kind][0])


def test_a_fine_tuned_cbramod_file_gives_what_its_folder_gives(tmp_path, source, in_torch):
    import torch

    network = save_cbramod(tmp_path / "folder", layers=12)
    weights = {f"backbone.{name}": tensor for name, tensor in network.state_dict().items() if "final" not in name}
    torch.save(weights | {"classifier.0.weight": torch.zeros(2, 200)}, tmp_path / "tuned.pth")
    results = [encode(source, "cbramod", model=str(tmp_path / name)).values for name in ("folder", "tuned.pth")]
    np.testing.assert_array_equal(*results)
    torch.save({name: tensor for name, tensor in weights.items() if ".11." not in name}, tmp_path / "short.pth")
    with pytest.raises(UserError, match=r"missing, such as 'encoder\.layers\.11"):
        encode(source, "cbramod", model=str(tmp_path / "short.pth"))


def test_the_file_of_labram_s_authors_gives_what_the_folder_gives(tmp_path, source, in_torch):
    save_as_labram_authors(save_labram(tmp_path / "folder", layers=12), tmp_path / "labram-base.pth")
    results = [encode(source, "labram", model=str(tmp_path / name)).values for name in ("folder", "labram-base.pth")]
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    ("kind", "name"), [("cbramod", "encoder.layers.1.linear1.bias"), ("labram", "position_embedding")]
)
@pytest.mark.parametrize("fault", ["missing", "another shape", "not finite"])
def test_any_backbone_weight_that_does_not_load_is_an_error(tmp_path, saved, source, kind, name, fault):
    from safetensors.torch import load_file, save_file

    folder = shutil.copytree(saved[kind][0], tmp_path / "model")
    weights = load_file(f"{saved[kind][0]}/model.safetensors")
    tensor = weights.pop(name)
    if fault != "missing":
        weights[name] = tensor * np.nan if fault == "not finite" else tensor[..., 1:].contiguous()
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(UserError, match=f"{fault}, such as '{name}'"):
        encode(source, kind, model=str(folder))


def test_other_checkpoints_are_errors(tmp_path, saved, source):
    import torch

    with pytest.raises(UserError, match="cannot be loaded as CBraMod"):
        encode(source, "cbramod", model=saved["labram"][0])
    torch.save({"model": {}, "hook": shutil.which}, tmp_path / "code.pth")
    with pytest.raises(UserError, match="holds more than weights"):
        encode(source, "cbramod", model=str(tmp_path / "code.pth"))
    with pytest.raises(UserError, match="up to 15 s"):
        encode(write_fif(tmp_path / "b.fif", noise()), "labram", model=saved["labram"][0], window_seconds=16)


@pytest.mark.parametrize("kind", ["cbramod", "labram"])
def test_a_recording_shorter_than_a_window_is_one_segment(tmp_path, saved, kind):
    short, folder = write_fif(tmp_path / "a.fif", noise(seconds=2)), saved[kind][0]
    values = encode(short, kind, model=folder).values
    assert values.shape == (1, 200)
    np.testing.assert_array_equal(values, encode(short, kind, model=folder, window_seconds=2).values)


@pytest.mark.parametrize("kind", ["cbramod", "labram"])
def test_the_export_gives_what_torch_gives_at_other_shapes(models, kind):
    from trimodal.encoders.eeg.checkpoints import CBraModChannels, LabramMean

    path, random = Path(models[kind]), np.random.default_rng(0)
    model = fetch(ModelRef(models[kind]))
    if kind == "cbramod":
        exported, network = pretrained._cbramod(model, Resources(device="cpu")), CBraModChannels(path)
    else:
        exported, network = pretrained._labram(model, 5, Resources(device="cpu"))[0], LabramMean(path, 5)
    assert isinstance(exported, OnnxNetwork)
    for windows, channels, patches in [(1, 1, 1), (8, 19, 5), (1, 64, 2), (3, 1, 30), (2, 18, 1), (1, 19, 5)]:
        shape = (windows, channels, patches if kind == "cbramod" else 5, 200)
        inputs = {"samples": random.normal(0, 0.3, shape).astype(np.float32)}
        inputs["samples"][0, 1:2] = 0
        if kind == "labram":
            inputs["positions"] = np.r_[0, random.permutation(100)[:channels] + 1]
        expected = network.on_device("cpu", "float32")(inputs)
        np.testing.assert_allclose(exported(inputs), expected, atol=1e-4 * expected.std())


@pytest.mark.parametrize("exported", [True, False])
def test_a_checkpoint_that_is_replaced_while_it_loads_is_not_kept_under_its_old_revision(
    tmp_path, monkeypatch, exported
):
    monkeypatch.setenv("TRIMODAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("trimodal.encoders.networks._runs_on_cpu", lambda: exported)
    save_cbramod(tmp_path / "model", layers=2)
    model = fetch(ModelRef(str(tmp_path / "model")))
    save_cbramod(tmp_path / "model", layers=1)
    with pytest.raises(UserError, match="changed while it was being loaded"):
        pretrained._cbramod(model, Resources(device="cpu"))
    assert not list((tmp_path / "cache").rglob("model.onnx"))


def test_a_finished_export_needs_neither_torch_nor_braindecode(models, source):
    for kind in ("cbramod", "labram"):
        encode(source, kind, model=models[kind])
    script = f"""
import sys
from pathlib import Path
from tests.support.eeg_signals import Source, encode
from trimodal.worker import Resources, using_resources

with using_resources(Resources(device="cpu")):
    for kind in ("cbramod", "labram"):
        encode(Source("eeg", Path({str(source.path)!r})), kind, model={models!r}[kind])
assert not {{"torch", "braindecode"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[3])


@pytest.mark.parametrize("band", [(0.3, 75), (0.1, 75), (2, 40)])
def test_the_fir_filter_is_mne_s(tmp_path, band):
    import mne

    source = write_fif(tmp_path / "a.fif", noise(2, 120) + tone(50, 30, 120), SITES[:2])
    found = np.hstack(preprocessed(source, filter="fir", rate=200, band=band))
    expected = plain.filtered(mne.io.read_raw(source.path, verbose="error"), 200, *band)
    np.testing.assert_allclose(found[:, 5000:-5000], expected[:, 5000:-5000], atol=0.01)
