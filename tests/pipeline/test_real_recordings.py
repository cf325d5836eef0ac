"""Real recordings, with the shipped defaults. These are loose floors: benchmarks/accuracy.py has targets."""

import trimodal
from tests.support.cohorts import value

NO_TESTS = {"evidence.permutations": 0}


def test_handcrafted_hears_sadness_and_finds_nothing_in_identical_sentences(shared):
    result = trimodal.run(shared / "data" / "ravdess", "handcrafted", overrides=NO_TESTS)
    assert value(result, "macro_f1", "speech") >= 0.7
    assert 0.4 <= value(result, "auc", "text") <= 0.6


def test_pretrained_encoders_hear_it_too(shared, hub_model):
    models = {
        "encoders.hubert.model": hub_model("facebook/wav2vec2-base-960h"),
        "encoders.bert.model": hub_model("sentence-transformers/all-MiniLM-L6-v2"),
    }
    result = trimodal.run(shared / "data" / "ravdess", "default", overrides=NO_TESTS | models)
    assert value(result, "macro_f1", "speech") >= 0.7
    assert {"speech@hubert", "speech@prosody", "text@bert", "text@tfidf"} <= set(result.metrics["system"])


def test_handcrafted_tells_arithmetic_from_rest(shared):
    result = trimodal.run(shared / "data" / "eegmat", "handcrafted", overrides=NO_TESTS)
    assert result.primary == "eeg"
    assert value(result, "macro_f1") >= 0.6
