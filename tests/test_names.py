import pytest

from trimodal.names import SystemName, subsets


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
