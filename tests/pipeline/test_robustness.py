"""Damaged test recordings, from raw files to the report."""

import pandas as pd
import pytest

import trimodal
from tests.support.cohorts import QUICK, value
from trimodal.corpora.synthetic import write_cohort
from trimodal.media.degradations import DEGRADATIONS
from trimodal.recipe.recipe import Recipe

DAMAGED = {
    "audio_noise": [1.0],
    "face_dark": [1.0],
    "face_dropped": [0.5],
    "text_absent": [0.5, 1.0],
    "eeg_mains": [1.0],
}
HANDCRAFTED = dict.fromkeys(
    ("encoders.hubert", "encoders.bert", "encoders.cbramod", "transcriber", "conditions.degraded"), "none"
)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("robustness")
    data, settings = write_cohort(folder / "data", people=30), QUICK | HANDCRAFTED
    damaged = settings | {f"conditions.degraded.{kind}": strengths for kind, strengths in DAMAGED.items()}
    return trimodal.run(data, "robustness", overrides=settings), trimodal.run(
        data, "robustness", folder / "run", overrides=damaged
    )


def rows(result, system, condition):
    table = result.predictions
    return (
        table[(table["system"] == system) & (table["condition"] == condition)]
        .drop(columns="condition")
        .reset_index(drop=True)
    )


def test_the_recipe_names_every_damage():
    assert set(Recipe.load("robustness").settings.conditions.degraded) == set(DEGRADATIONS.kinds())


def test_models_stay_as_trained_on_clean_data(runs):
    clean, damaged = runs
    for system in (clean.primary, "eeg+face+speech+text:cross_attention"):
        pd.testing.assert_frame_equal(rows(clean, system, "observed"), rows(damaged, system, "observed"))


def test_damage_reaches_its_own_channel_and_what_is_lost_is_masked(runs):
    _, result = runs
    conditions = set(result.predictions["condition"])
    assert sum(name.startswith("missing:") for name in conditions) == 14
    assert "degraded:face_dark-1" not in conditions  # a table of face measurements has no pixels to darken
    assert (
        rows(result, "speech", "degraded:audio_noise-1")["quality"].fillna(0).mean()
        < rows(result, "speech", "observed")["quality"].mean()
    )
    assert rows(result, "text", "degraded:audio_noise-1").empty
    assert rows(result, "text", "degraded:text_absent-1")["abstained"].all()
    assert value(result, "brier", condition="degraded:text_absent-1") == value(
        result, "brier", condition="missing:text"
    )


def test_the_report_draws_scores_against_strength(runs):
    figure = (runs[1].folder / "figures" / "degraded.svg").read_text(encoding="utf-8")
    assert all(label in figure for label in ("audio noise", "text absent", "cross_attention", "quality_weighted"))
