import pytest

from trimodal.names import SystemName, absent_in, degradation_in, missing_condition, subsets


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("speech", SystemName(("speech",))),
        ("speech@hubert-cnn", SystemName(("speech",), "hubert", "cnn")),
        ("face+speech:weighted", SystemName(("face", "speech"), rule="weighted")),
        ("shortcut:duration", SystemName(("duration",), control="shortcut")),
        ("baseline", SystemName(("baseline",))),  # `evaluate` names systems after files
        ("baseline+my-model:voting", SystemName(("baseline", "my-model"), rule="voting")),
    ],
)
def test_a_name_falls_into_its_parts(name, parts):
    assert SystemName.parse(name) == parts


def test_the_same_rule_over_other_modalities():
    name = SystemName.parse("face+speech+text:gated")
    assert (name.over(["text", "speech"]), name.over(["text"])) == ("speech+text:gated", "text")
    assert name.is_rival("face+speech+text:voting") and not name.is_rival("face+speech:gated")


def test_subsets_come_smallest_first():
    assert subsets("abc", 2) == [("a", "b"), ("a", "c"), ("b", "c"), ("a", "b", "c")]
    assert subsets("ab", 0, 1) == [(), ("a",), ("b",)]


def test_a_condition_falls_into_its_parts():
    assert absent_in(missing_condition({"text", "face"})) == ["face", "text"]
    assert degradation_in("degraded:audio_noise-1e-05") == ("audio_noise", 1e-5)
    assert degradation_in("degraded:low-pass-0.5") == ("low-pass", 0.5)  # a plug-in's kind
    assert (absent_in("degraded:audio_noise-1"), degradation_in("missing:face")) == ([], None)
