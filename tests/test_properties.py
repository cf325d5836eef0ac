"""Seeded property tests of the table reader, the late rules and the metrics."""

import csv
import io

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

from trimodal.fusion import RULES
from trimodal.fusion.base import PredictionBlock
from trimodal.learning.decision import equal_thresholds
from trimodal.stats.metrics import Scored, measure
from trimodal.tables import read_table

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
seeds = st.integers(0, 2**32)
cells = st.text('ab019 ,;|"é抑\n.-', max_size=8).map(str.strip)


@seeded
@given(
    st.lists(st.tuples(cells, cells), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_any_cells_come_back_however_the_table_was_saved(rows, delimiter, line_end, marked):
    rows = [[f"{number:03}", *row] for number, row in enumerate(rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=line_end).writerows(
        [["Participant", "task", "transcript"], *rows]
    )
    content = io.BytesIO(text.getvalue().encode("utf-8-sig" if marked else "utf-8"))
    table = read_table(content, "table", ["participant", "task", "transcript"])
    assert list(table.columns) == ["participant", "task", "transcript"] and table.to_numpy().tolist() == rows


@seeded
@given(st.sampled_from(["weighted", "bayesian", "voting", "soft_voting"]), st.integers(2, 5), st.integers(1, 4), seeds)
def test_a_late_rule_ignores_order_and_what_is_masked_and_follows_unanimity(kind, channels, width, seed):
    rng = np.random.default_rng(seed)
    values = rng.dirichlet(np.ones(width), (channels, 20)) if width > 1 else rng.normal(size=(channels, 20, 1))
    present, weights = rng.random((channels, 20)) < 0.7, rng.uniform(0.1, 1, channels)
    weights = np.ones(channels) if "voting" in kind else weights

    def fuse(values, order):
        thresholds = np.tile(equal_thresholds(width), (20, 1))
        blocks = [
            PredictionBlock(str(one), str(one), values[one], present[one], np.ones(20), thresholds=thresholds)
            for one in order
        ]
        return RULES.build(kind, {}).restore({}, {"weights": weights[order]}).predict(blocks)

    masked = np.where(present[..., None], values, np.nan)
    fused, answered = fuse(values, np.arange(channels)), present.any(axis=0)
    np.testing.assert_allclose(fuse(masked, rng.permutation(channels)), fused)
    assert (np.isnan(fused).any(axis=1) == ~answered).all()
    prediction_blocks = masked[..., 0] if width == 1 else np.where(present, values.argmax(axis=2), np.nan)
    lowest, highest = np.fmin.reduce(prediction_blocks), np.fmax.reduce(prediction_blocks)
    if width == 1:
        assert ((lowest - 1e-12 <= fused[:, 0]) & (fused[:, 0] <= highest + 1e-12))[answered].all()
    else:
        np.testing.assert_allclose(fused[answered].sum(axis=1), 1)
        assert (fused.argmax(axis=1) == lowest)[lowest == highest].all()


@seeded
@given(st.integers(3, 40), st.integers(1, 3), seeds)
def test_weighting_sessions_is_repeating_them(sessions, decimals, seed):
    rng = np.random.default_rng(seed)
    truth, decided, counts = rng.integers(0, 2, sessions), rng.integers(0, 2, sessions), rng.integers(0, 4, sessions)
    probability, rows = rng.random(sessions).round(decimals), np.repeat(np.arange(sessions), counts)
    assume(len(set(truth[rows])) == 2)
    probabilities = np.column_stack([1 - probability, probability])[None]
    scored = Scored(truth, decided[None].astype(float), probabilities, np.zeros(sessions, dtype=int))
    with np.errstate(invalid="ignore"):
        found = {name: values.item() for name, values in measure(scored, counts[:, None].astype(float)).items()}
    assert found["auc"] == pytest.approx(roc_auc_score(truth[rows], probability[rows]))
    assert found["macro_f1"] == pytest.approx(f1_score(truth[rows], decided[rows], average="macro"))
