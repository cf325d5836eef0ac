from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import Ridge

from tests.support.predictions import cohort, run
from tests.support.simulated_faces import USEFUL, USELESS, face_verdicts
from trimodal.api.power import Scenario
from trimodal.cache.disk import DiskCache
from trimodal.fusion.late import Weighted
from trimodal.heads.ridge_path import PENALTIES, RidgePath
from trimodal.learning.blocks import Block
from trimodal.learning.learner import Inner
from trimodal.learning.target import Target
from trimodal.parallel import Pool
from trimodal.significance import holm
from trimodal.stats.increments import increments_asked
from trimodal.stats.permutation import jobs
from trimodal.stats.permutation.labels import Training
from trimodal.stats.shuffling import Exchange, permutation_test


@pytest.mark.parametrize("features", [4, 40])
def test_leave_out_errors_are_those_of_real_refits(features):
    rng, people = np.random.default_rng(0), np.repeat(np.arange(9), [1, 2, 3] * 3)
    x, y = rng.normal(size=(18, features)), rng.normal(size=(18, 2))
    path = RidgePath.of(x - x.mean(axis=0), people)
    for at in (0, 5):
        ridge = Ridge(PENALTIES[at] * path.unit)
        left_out = [ridge.fit(x[people != p], y[people != p]).predict(x[people == p]) for p in range(9)]
        assert path.leave_out_errors(y - y.mean(axis=0), path.vectors.T @ (y - y.mean(axis=0)))[at] == pytest.approx(
            y - np.vstack(left_out)
        )


@pytest.mark.parametrize("varies", [False, True])
def test_shuffles_move_whole_people_within_strata(varies):
    people = np.repeat(np.arange(12), [1, 3] * 6)
    strata, truth = people // 6, np.arange(24) % 2 if varies else people % 2
    shuffles = Exchange.of(people, strata, truth).draw(50, np.random.default_rng(0))
    assert (np.sort(shuffles, axis=1) == np.arange(24)).all()
    assert (strata[shuffles] == strata).all()
    assert all(len(set(zip(people, people[one], strict=True))) == 12 for one in shuffles)
    assert set(people[shuffles[:, 1]]) == {1, 3, 5}
    assert (shuffles[:, 1] > shuffles[:, 2]).any() == varies


def test_stopping_early_keeps_the_level_and_small_p_values():
    exchange = Exchange.of(np.arange(30), np.zeros(30, dtype=int), np.zeros(30))

    def tried(values, seed):
        return permutation_test(lambda s: values[s] @ np.arange(30), exchange, 199, np.random.default_rng(seed))

    tests = [tried(np.random.default_rng([1, seed]).normal(size=30), seed) for seed in range(2000)]
    for level in (0.01, 0.05, 0.2):
        assert np.mean([test.p_value <= level for test in tests]) == pytest.approx(level, abs=3 * (level / 2000) ** 0.5)
    assert np.mean([len(test.null) for test in tests]) < 70
    assert tried(np.arange(30.0), 0).p_value == 1 / 200
    assert tried(np.ones(30), 0).p_value == 1


def test_holm():
    assert holm(np.array([0.04, np.nan, 0.01, 0.03])) == pytest.approx([0.06, np.nan, 0.03, 0.06], nan_ok=True)


def test_without_anything_to_adjust_for_it_is_a_sign_flip_test_of_the_covariance():
    """The same p-value, within Monte Carlo error, as a plain calculation on one feature."""
    rng = np.random.default_rng(3)
    labels = np.arange(60) % 2
    feature = rng.normal(size=60) + 0.3 * labels
    result = run({"face": feature[:, None]}, labels, {"evidence.permutations": 4999, "split.repeats": 1})
    products = (labels - labels.mean()) * (feature - feature.mean())
    expected = (np.abs(rng.choice([-1, 1], size=(20000, 60)) @ products) >= abs(products.sum())).mean()
    assert 0.02 < expected < 0.6 and result.increments["p_value"][0] == pytest.approx(expected, abs=0.03)


def test_the_label_test_refits_the_primary_system():
    labels, features = cohort(150, face=1.2, speech=1.2)
    features["face"][::9] = np.nan
    result = run(features, labels, {"split.repeats": 1})
    test = result.tables["label_permutation"].iloc[0]
    auc = result.metrics.query("system == @result.primary and condition == 'observed' and metric == 'auc'")["value"]
    assert test["observed"] == pytest.approx(auc.item(), abs=0.015)
    assert (test["null_mean"], test["p_value"]) == (pytest.approx(0.5, abs=0.025), 0.01)


def test_the_label_test_weighs_a_modalitys_encoders_as_the_scored_system_does():
    rng, truth, train = np.random.default_rng(0), np.arange(80) % 2, np.arange(80) < 60
    estimates = [expit(0.5 * (signal * (truth - 0.5) + rng.normal(size=80))) for signal in (1.5, 0, 0)]
    blocks = [Block.from_values(f"eeg@e{at}", np.column_stack([1 - p, p])) for at, p in enumerate(estimates)]
    target, inner = Target("binary", 1.0 * truth[train], ("0", "1")), Inner(np.arange(60), truth[train])
    scored = Weighted(weights="screened").fit([block.take(np.arange(60)) for block in blocks], target, inner, 0)
    data = replace(Scenario(0.1).cohort(80, rng), truth=truth)
    refitted = Training(data, train).fused([one[None] for one in estimates], truth[None], screened=True)
    assert scored.weights[0] > 0.6
    assert refitted[0] == pytest.approx(np.column_stack(estimates) @ scored.weights, abs=0.005)


def test_workers_and_resumption_change_nothing(monkeypatch, tmp_path):
    data, names = Scenario(0.1).cohort(40, np.random.default_rng(0)), ["added", "rest"]
    arguments = data, names, increments_asked(names, [], False), {}, 39, 0
    with Pool(2) as pool:
        inline = jobs.permutation_tests(*arguments, pool)
        monkeypatch.setattr("trimodal.parallel._WORTH_PROCESSES", 0)
        assert jobs.permutation_tests(*arguments, pool, DiskCache(tmp_path)) == inline
        monkeypatch.setattr(pool, "map", lambda _, jobs, seconds: pytest.fail("tested again") if jobs else ())
        assert jobs.permutation_tests(*arguments, pool, DiskCache(tmp_path)) == inline


@pytest.mark.parametrize("kind", [kind for kind in USELESS if not kind.endswith("in_one_feature")])
def test_a_useless_face_seldom_adds(kind):
    """A loose limit on ten cohorts. benchmarks/levels.py measures the level."""
    assert face_verdicts(kind, 38, range(10))[:, 1].sum() <= 2


@pytest.mark.parametrize("kind", USEFUL)
def test_a_useful_face_mostly_adds(kind):
    assert face_verdicts(kind, 120, range(5))[:, 1].sum() >= 4


def test_an_interaction_counts_only_where_the_primary_rule_can_use_it():
    assert face_verdicts("interaction", 120, range(5), {"primary": "gated", "fusion.gated": {}})[:, 1].all()
    assert face_verdicts("interaction", 120, range(5))[:, 1].sum() <= 1
