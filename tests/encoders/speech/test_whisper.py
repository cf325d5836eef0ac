"""whisper-base runs with its weights; tiny random checkpoints of the real classes stand in for the other sizes."""

import numpy as np
import pytest
import safetensors.torch
import transformers

from benchmarks.speech import centred_cosine, plain_whisper
from tests.support.stand_ins import save_whisper
from tests.support.voices import encode, in_a_room, voice, write
from trimodal.encoders.speech.whisper import Whisper, log_mel
from trimodal.errors import UserError
from trimodal.recipe.recipe import Recipe


def recording(folder, seconds):
    return write(folder / f"{seconds}.wav", 0.02 * in_a_room(voice(seconds, (110, 180))))


@pytest.mark.parametrize("bands", [80, 128])
def test_the_spectrogram_is_that_of_transformers(bands):
    samples = np.r_[voice(1, (110, 180))[:15_987], np.zeros(3000)].astype(np.float32)
    expected = transformers.WhisperFeatureExtractor(bands)(samples, sampling_rate=16_000, padding="longest")
    np.testing.assert_allclose(log_mel(samples, bands), expected["input_features"][0], atol=2e-4)


def test_one_export_equals_transformers_at_any_length(tmp_path):
    model = save_whisper(tmp_path / "model", encoder_layers=3, num_mel_bins=128)
    paths = [recording(tmp_path, seconds) for seconds in (0.21, 9.5, 2, 24)]
    found = [encode(Whisper(model=model), path) for path in paths]
    assert [len(one.values) for one in found] == [1, 1, 1, 3]
    np.testing.assert_allclose([one.pooled() for one in found], plain_whisper(model, paths, [1, 2, 3]), atol=3e-4)
    whole = recording(tmp_path, 30)
    assert encode(Whisper(model=model, window=30), whole).values.shape == (1, 96)


@pytest.mark.parametrize("architecture", ["WhisperModel", "WhisperForAudioClassification"])
def test_any_layers_of_any_checkpoint_equal_transformers_in_torch(tmp_path, in_torch, architecture):
    model, path = save_whisper(tmp_path / "model", architecture, encoder_layers=12), recording(tmp_path, 2)
    for asked, layers in ((None, [2, 4, 6, 8, 10, 12]), ([0], [0]), ([3, 1], [3, 1]), ([-1], [12])):
        found = encode(Whisper(model=model, layers=asked), path).values
        np.testing.assert_allclose(found, plain_whisper(model, [path], layers), atol=3e-4)


def test_layers_beyond_halve_after_read_pairs_of_frames_at_any_length(tmp_path):
    model = save_whisper(tmp_path / "model", encoder_layers=3)
    paths = [recording(tmp_path, seconds) for seconds in (0.21, 2, 2.02)]
    found = np.stack([encode(Whisper(model=model, halve_after=1), path).pooled() for path in paths])
    np.testing.assert_allclose(found, plain_whisper(model, paths, [1, 2, 3], halve_after=1), atol=3e-4)


def test_halving_is_turned_off_by_none_and_is_no_switch():
    assert Recipe.load("fast", {"encoders.whisper.halve_after": "none"}).encoders["whisper"] == Whisper()
    for switch, cause in (
        (True, ": 'halve_after' is not a switch"),
        (False, r"\.halve_after: .*greater than or equal to 1"),
    ):
        with pytest.raises(UserError, match=r"encoders\.whisper" + cause):
            Recipe.load("fast", {"encoders.whisper.halve_after": switch})


def test_a_wrong_model_layer_or_window_stops_the_run(tmp_path, in_torch):
    folder, path = tmp_path / "model", recording(tmp_path, 1)
    model = save_whisper(folder, max_source_positions=250)
    with pytest.raises(UserError, match="at most 5 s"):
        encode(Whisper(model=model), path)
    with pytest.raises(UserError, match="no layer 2"):
        encode(Whisper(model=model, window=5, layers=[2]), path)
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    del weights["model.encoder.conv2.bias"]
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(UserError, match=r"lacks weights.*conv2\.bias"):
        encode(Whisper(model=model, window=5), path)
    transformers.HubertConfig().save_pretrained(folder)
    with pytest.raises(UserError, match="does not describe a Whisper model"):
        encode(Whisper(model=model), path)


def test_real_weights_agree_with_transformers_on_english_and_mandarin(shared, hub_model):
    name = hub_model(Whisper().model)
    paths = [*sorted((shared / "data/ravdess").glob("*/*.flac"))[::40], shared / "data/aishell/audio_0.wav"]
    found = np.stack([encode(Whisper(), path).pooled() for path in paths])
    assert centred_cosine(found, plain_whisper(name, paths, [1, 2, 3, 4, 5, 6])).min() > 0.9999
