import re

import numpy as np
import pytest

from trimodal import Corpus, UserError, inspect_corpus
from trimodal.corpora.labels import known_values, resolve_target
from trimodal.learning.target import TargetSettings
from trimodal.recipe.files import parse_overrides

NAN = np.nan
PHQ, PERCENT, BINARY = list(range(24)), list(range(5, 96, 5)), [0, 1] * 5


def corpus(**columns):
    count = len(next(iter(columns.values())))
    people = [f"p{row:03}" for row in range(count)]
    return Corpus.from_arrays({"speech": np.arange(count)[:, None]}, participants=people, columns=columns)


def target(values, name="score", **settings):
    return resolve_target(corpus(**{name: values}), TargetSettings(column=name, **settings))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *(
            ("score", [*PHQ, code])
            for code in (999, 99, 88, 77, 9999, 997, 999.9, -1, -9, -99, -1.7976931348623157e308)
        ),
        *(("score", [*PHQ, code]) for code in (555, 95, 96, 66, 255, 1000, -10, -9.99)),
        *(("label", [*BINARY, code]) for code in (9, 8, 99, -1, -9)),
        ("label", [*PHQ, 999]),
        ("score", [*[0, 1, 2, 3] * 4, 9]),
        ("score", [*PERCENT, 999]),
        ("depressed", [*BINARY, 9]),
    ],
)
def test_a_likely_code_stops_the_run_and_either_setting_in_the_message_works(name, values):
    with pytest.raises(UserError, match=rf"row {len(values) - 1} .* looks like a missing code") as refusal:
        target(values, name)
    missing, accept = parse_overrides(re.findall("--set '(.*?)'", str(refusal.value))).values()
    np.testing.assert_array_equal(target(values, name, missing=missing).values, [*values[:-1], NAN])
    assert target(values, name, accept=accept).labelled.all()


@pytest.mark.parametrize("code", ["999", "Unknown"])
def test_a_code_among_words_is_never_the_other_class(code):
    with pytest.raises(UserError, match="looks like a missing code"):
        target(["MDD", code, "MDD"], "label", positive="MDD")
    np.testing.assert_array_equal(target(["MDD", code, "HC"], "label", missing=code).values, [1, NAN, 0])


@pytest.mark.parametrize(
    ("values", "settings"),
    [
        ([*PERCENT, 77, 88, 99], {}),
        ([*range(-12, 9), -9, -1], {}),
        (list(range(-5, 12)), {}),
        ([0, 2, 3, 5, 9], {}),
        ([*PHQ, 77, 99], {"range": (0, 100)}),
        ([*range(25, 60), 77], {"instrument": "SDS"}),
    ],
)
def test_real_scores_are_left_alone(values, settings):
    assert target(values, **settings).values.tolist() == values


def test_two_classes_may_be_written_minus_one_and_one():
    assert target([-1, 1, -1], "label").values.tolist() == [0, 1, 0]
    with pytest.raises(UserError, match=r"missing=\[999\]"):
        target([-1, 1, 999], "label")


@pytest.mark.parametrize(("name", "settings"), [("score", {"instrument": "phq 8"}), ("PHQ8_Total", {})])
def test_an_instrument_brings_its_range_and_codes_outside_it_are_unknown(name, settings):
    found = target([3, 999, 9, -9, 24], name, cutoff=10, **settings)
    np.testing.assert_array_equal(found.values, [0, NAN, 0, NAN, 1])
    assert found.settings.range == (0, 24)
    with pytest.raises(UserError, match="'25' is outside the range 0 to 24"):
        target([3, 4, 25], name, **settings)


def test_a_range_is_not_forced_on_classes_or_on_another_scale_of_the_same_name():
    assert target(BINARY, "label", instrument="SDS").values.tolist() == BINARY
    assert target([0, 4, 11, 30], "SDS").settings.range is None


def test_the_labels_code_is_not_taken_out_of_a_column_where_it_is_real():
    data = corpus(label=[*BINARY, 9], anxiety=[*range(5, 15), 555], smoker=[*BINARY, 9], dose=[*range(10), -9])
    settings = TargetSettings(missing=[9, 555])
    np.testing.assert_array_equal(known_values(data, "anxiety", settings), [*range(5, 15), NAN])
    np.testing.assert_array_equal(known_values(data, "smoker", settings), [*BINARY, NAN])
    secondary = resolve_target(data, settings.model_copy(update={"column": "anxiety"}), is_secondary=True)
    np.testing.assert_array_equal(secondary.values, [*range(5, 15), NAN])
    with pytest.raises(UserError, match="dose '-9' looks like a missing code"):
        known_values(data, "dose", settings)


@pytest.mark.parametrize(
    ("name", "real", "codes"),
    [
        ("age", [18, 25, 40, 64, 77, 88], [999, -9, -1, 0, 99, 1985]),
        ("Age (years)", [61, 70, 77, 85, 99, 104], [999]),
        ("age", [18, 19, 21, 25], [77, 88]),
        ("age", [230, 410, 777, 800], [-9]),
        ("age", [-1.5, -1, 0, 0.4, 1.2], [999]),
        ("Gender", [1, 2, 1], [9, -99]),
        ("sex", [-1, 1], []),
        ("sex", ["F", "M", "F", "M", "F"], ["9", "unknown"]),
        ("education", [6, 9, 12, 16], [99, 88]),
        ("site", [1, 2, 9, 77], [999, -1]),
    ],
)
def test_a_code_never_becomes_a_covariate(name, real, codes):
    column = corpus(**{name: [*real, *codes]}).column(name)
    assert column[: len(real)].tolist() == real
    assert column[len(real) :].isna().all()


def test_check_names_each_code_and_a_real_age_can_be_accepted():
    data = corpus(score=[3, 12, 999, 7], age=[20, 99, 31, 45])
    found = inspect_corpus(data, TargetSettings(instrument="PHQ-9", cutoff=10))
    assert (found.positives, found.unlabelled) == (1, 1)
    said = {problem.participant: problem.reason for problem in found.problems}
    assert said.keys() == {"p001", "p002"}
    assert "age of 99" in said["p001"] and "target.accept=99" in said["p001"] and "score of 999" in said["p002"]
    assert known_values(data, "age", TargetSettings(accept=99)).tolist() == [20, 99, 31, 45]
