import numpy as np
import pytest
import soundfile

from tests.support import plain_eeg as plain
from tests.support.eeg_signals import SITES, centred_cosines, encode, noise, tone, write_fif
from trimodal.encoders import ENCODERS, spectrograms
from trimodal.errors import UnusableError
from trimodal.media.speech.audio import Audio

VIT = "google/vit-base-patch16-224"


@pytest.fixture
def images(monkeypatch):
    """The images that would go to the network."""
    seen = []

    def keep(model, batch):
        seen.extend(batch)
        return np.ones((len(batch), 2))

    monkeypatch.setattr(spectrograms, "embed_images", keep)
    return seen


def encode_speech(samples, chunk=16_000, **settings):
    sink = ENCODERS.build("speech_spectrogram", settings).open()
    for first in range(0, len(samples), chunk):
        sink.push(Audio(samples[first : first + chunk].astype(np.float32), first / 16_000))
    return sink.finish()


def clips(shared, count):
    return [soundfile.read(path)[0] for path in sorted((shared / "data" / "ravdess").rglob("*.*a[vc]"))[::9][:count]]


def test_each_live_channel_is_an_image_with_its_tone_at_the_right_height(tmp_path, images):
    signal = noise(3) / 10 + [tone(4, 30), tone(32, 30), tone(9, 30)]
    signal[2] = 0
    features = encode(write_fif(tmp_path / "a.fif", signal, SITES[:3]), "eeg_spectrogram")
    assert features.values.shape == (2, 2)
    heights = [223 - image.sum(axis=(1, 2)).argmax() for image in images]
    assert 0.5 * 250 ** (np.array(heights) / 223) == pytest.approx([4, 32], rel=0.06)


def test_a_mel_image_is_the_one_that_matplotlib_draws_however_the_audio_is_cut(shared, images):
    (samples,) = clips(shared, 1)
    encode_speech(samples)
    encode_speech(samples / 100, chunk=333)
    expected = plain.mel_image(samples)
    assert np.abs(images[0].astype(int) - expected).mean() < 1
    assert np.abs(images[0].astype(int) - images[1]).mean() < 0.01


def test_a_click_is_refused(images):
    with pytest.raises(UnusableError, match="s of sound"):
        encode_speech(np.ones(100))


def test_vit_gives_what_transformers_gives_for_the_same_images(shared, hub_model, in_torch, monkeypatch):
    import torch
    from transformers import AutoImageProcessor, AutoModel

    from trimodal.cache.models import ModelRef, fetch

    folder, drawn, draw = fetch(ModelRef(hub_model(VIT))).path, [], spectrograms.picture
    monkeypatch.setattr(spectrograms, "picture", lambda power: drawn.append(draw(power)) or drawn[-1])
    ours = [encode_speech(samples).pooled() for samples in clips(shared, 4)]
    with torch.no_grad():
        pixels = AutoImageProcessor.from_pretrained(folder)(drawn, return_tensors="pt")
        theirs = AutoModel.from_pretrained(folder)(**pixels).last_hidden_state[:, 0].numpy()
    assert centred_cosines(ours, theirs).min() > 0.999
