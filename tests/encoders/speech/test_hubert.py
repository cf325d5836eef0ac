"""wav2vec2-base runs with its weights; tiny checkpoints of the real classes stand in for the other architectures."""

import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from benchmarks.speech import centred_cosine, plain_hubert
from tests.support.voices import encode, heard, in_a_room, voice, write
from trimodal import runtime
from trimodal.cache.models import ModelRef, fetch
from trimodal.encoders.networks import open_network
from trimodal.encoders.speech.hubert import Hubert
from trimodal.encoders.torch_networks import HiddenStates
from trimodal.errors import UserError
from trimodal.worker import Resources, using_resources

TINY = {
    "hidden_size": 32,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "conv_dim": [16] * 7,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 4,
    "initializer_range": 0.2,
}
LARGE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}
ARCHITECTURES = {
    "hubert": ("HubertModel", {}),
    "hubert-large": ("HubertForCTC", LARGE),
    "distilhubert": ("HubertModel", {"feat_proj_layer_norm": False, "num_conv_pos_embeddings": 15}),
    "xlsr": ("Wav2Vec2ForPreTraining", LARGE),
    "wavlm": ("WavLMModel", {"num_buckets": 16, "max_bucket_distance": 40}),
    "wavlm-large": ("WavLMModel", LARGE),
    "with-batch-norm": ("HubertModel", {"conv_pos_batch_norm": True}),
}


def checkpoint(folder, architecture="hubert"):
    name, settings = ARCHITECTURES[architecture]
    kind = getattr(transformers, name)
    torch.manual_seed(0)
    network = kind(kind.config_class(**TINY | settings)).eval().requires_grad_(False)
    for parameter in network.parameters():
        parameter += 0.1 * torch.randn_like(parameter)  # norms and biases start as ones and zeros, which hide errors
    network.save_pretrained(folder)
    return network.base_model


def standardised(samples):
    return (samples - samples.mean()) / samples.std()


def layer_means(network, samples, layers):
    output = network(torch.tensor(samples[None]), output_hidden_states=True)
    states = [*output.hidden_states[:-1], output.last_hidden_state]
    return np.concatenate([states[layer][0].mean(dim=0) for layer in layers])


def rewrite(folder, change):
    path = folder / "model.safetensors"
    safetensors.torch.save_file(change(safetensors.torch.load(path.read_bytes())), path, {"format": "pt"})


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write(tmp_path_factory.mktemp("audio") / "a.wav", 0.02 * in_a_room(voice(2, (110, 180))))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_architecture_equals_transformers_in_both_runtimes(tmp_path, path, architecture):
    network, samples = checkpoint(tmp_path, architecture), standardised(heard(path))
    for layers in ([0, 2], [3, 4]):
        expected = layer_means(network, samples, layers)
        found = encode(Hubert(model=str(tmp_path), layers=layers), path)
        np.testing.assert_allclose(found.values[0], expected, atol=3e-4, rtol=1e-4)
        in_torch = HiddenStates(tmp_path, max(layers)).on_device("cpu", "float32")
        np.testing.assert_allclose(in_torch({"input_values": samples[None]})[layers].ravel(), expected, atol=1e-5)


@pytest.mark.parametrize("architecture", ["hubert-large", "wavlm"])
def test_an_export_of_any_architecture_takes_any_length_in_any_order(tmp_path, architecture, monkeypatch):
    monkeypatch.setattr(runtime, "_MOST_SHAPES", 3)
    network, rng = checkpoint(tmp_path, architecture), np.random.default_rng(0)
    example = {"input_values": np.zeros((1, 4000), np.float32)}
    exported = open_network(fetch(ModelRef(str(tmp_path))), "float32", example, 4)
    for length in (512, 80_000, 1300, 400, 31_234):
        samples = rng.normal(size=length).astype(np.float32)
        found = exported({"input_values": samples[None]}).ravel()
        np.testing.assert_allclose(found, layer_means(network, samples, range(5)), atol=3e-4, rtol=1e-4)


def test_a_later_process_runs_the_export_without_torch(tmp_path, path):
    checkpoint(tmp_path)
    encode(Hubert(model=str(tmp_path)), path)
    script = f"""
import sys
from pathlib import Path
from tests.support.voices import encode
from trimodal.encoders.speech.hubert import Hubert
from trimodal.worker import Resources, using_resources
with using_resources(Resources(device="cpu")):
    encode(Hubert(model={str(tmp_path)!r}, layers=[2]), Path({str(path)!r}))
assert not {{"torch", "transformers"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_model_that_wants_raw_samples_gets_them_at_full_scale(tmp_path, path):
    network, samples = checkpoint(tmp_path, "xlsr"), heard(path)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(tmp_path)
    expected = layer_means(network, samples / np.abs(samples).max(), [1, 2])
    np.testing.assert_allclose(encode(Hubert(model=str(tmp_path)), path).values[0], expected, atol=3e-4)


def test_an_old_checkpoint_in_torchs_format_reads_the_same(tmp_path, path):
    weights = checkpoint(tmp_path).state_dict()
    expected = encode(Hubert(model=str(tmp_path), layers=[-1]), path).values
    old = {"parametrizations.weight.original0": "weight_g", "parametrizations.weight.original1": "weight_v"}
    for new, name in old.items():
        weights[f"encoder.pos_conv_embed.conv.{name}"] = weights.pop(f"encoder.pos_conv_embed.conv.{new}")
    torch.save(weights, tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    np.testing.assert_array_equal(encode(Hubert(model=str(tmp_path), layers=[-1]), path).values, expected)


def test_deeper_layers_are_not_computed_and_a_missing_weight_is_never_random(tmp_path, path):
    checkpoint(tmp_path)
    expected = encode(Hubert(model=str(tmp_path)), path).values
    rewrite(tmp_path, lambda weights: {name: value for name, value in weights.items() if ".layers.2." not in name})
    np.testing.assert_array_equal(encode(Hubert(model=str(tmp_path)), path).values, expected)
    with pytest.raises(UserError, match=r"lacks weights.*layers\.2\."):
        encode(Hubert(model=str(tmp_path), layers=[3]), path)
    rewrite(tmp_path, lambda weights: weights | {"encoder.layer_norm.bias": torch.full((32,), torch.nan)})
    with pytest.raises(UserError, match=r"layer_norm\.bias holds NaN"):
        encode(Hubert(model=str(tmp_path)), path)


def test_a_wrong_model_or_layer_stops_the_run(tmp_path, path):
    checkpoint(tmp_path)
    with pytest.raises(UserError, match="no layer 5"):
        encode(Hubert(model=str(tmp_path), layers=[5]), path)
    with pytest.raises(UserError, match="up to 2"):
        encode(Hubert(model=str(tmp_path), layers=[-1], precision="bfloat16"), path)
    (tmp_path / "model.safetensors").write_bytes(b"version https://git-lfs.github.com/spec/v1")
    with pytest.raises(UserError, match="cannot be loaded"):
        encode(Hubert(model=str(tmp_path)), path)
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(UserError, match="says 'bert'"):
        encode(Hubert(model=str(tmp_path)), path)


def test_a_window_does_not_depend_on_its_neighbours_and_a_short_answer_is_kept(tmp_path):
    network, encoder = checkpoint(tmp_path), Hubert(model=str(tmp_path), window=1)
    path = write(tmp_path / "a.wav", in_a_room(voice(3, (100, 200))))
    alone = encode(encoder, path, spans=((1.0, 2.0),)).values[0]
    np.testing.assert_allclose(encode(encoder, path).values[1], alone, atol=1e-4)
    expected = layer_means(network, standardised(heard(path, spans=((0.0, 0.2),))), [1, 2])
    np.testing.assert_allclose(encode(encoder, path, spans=((0.0, 0.2),)).values, [expected], atol=3e-4)


def test_each_language_has_a_default_and_a_named_model_wins():
    assert "chinese-hubert" in Hubert().for_language("zh").model
    assert "hubert-base" in Hubert().for_language("en").model
    assert "xls-r" in Hubert().for_language("de").model
    assert Hubert(model="mine").for_language("zh").models() == [ModelRef("mine")]


def test_real_weights_agree_with_a_plain_call_on_every_recording(shared, hub_model):
    name = hub_model("facebook/wav2vec2-base-960h")
    paths = sorted((shared / "data/ravdess").glob("*/*.flac"))[::20]
    expected = plain_hubert(name, paths, [1, 2, 3, 4, 5, 6])
    found = np.stack([encode(Hubert(model=name), path).pooled() for path in paths])
    assert centred_cosine(found, expected).min() > 0.999
    with using_resources(Resources(threads=2)):
        np.testing.assert_allclose(encode(Hubert(model=name), paths[0]).pooled(), found[0], atol=1e-5)
    halved = np.stack([encode(Hubert(model=name, precision="bfloat16"), path).pooled() for path in paths])
    assert centred_cosine(halved, expected).min() > 0.99


def test_trideps_settings_give_its_windows(tmp_path, shared):
    checkpoint(tmp_path)
    path = shared / "data/librispeech/librispeech-1995-1837-0001.wav"
    found = encode(Hubert(model=str(tmp_path), layers=[-1], hop=2.5, preprocessing="tridep"), path)
    assert np.diff(found.times).ravel() == pytest.approx([5, 5, 5])
    np.testing.assert_allclose(found.pooled(), plain_hubert(str(tmp_path), [path], [-1], tridep=True)[0], atol=3e-4)
