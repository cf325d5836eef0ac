import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import trimodal
from tests.support.predictions import cohort, predictions, run
from trimodal.api.compare import compare
from trimodal.api.power import Scenario, people_needed, power_table
from trimodal.errors import UserError
from trimodal.stats.bootstrap import PredictionArrays
from trimodal.stats.comparison import rank_systems

UNTESTED = {"evidence.permutations": 0}
LABELS, FEATURES = cohort(80, good=3, poor=0)


def run_of(name, **given):
    return run({"speech": FEATURES[name]}, LABELS, UNTESTED, **given)


def fold_aucs(result):
    folds = result.predictions.query("system == 'speech'").groupby(["repeat", "fold"])
    return np.array([roc_auc_score(fold["label"], fold["probability"]) for _, fold in folds])


def test_cross_validation_gets_the_corrected_t_test(tmp_path, cli):
    good, poor = (run_of(name, out=tmp_path / name) for name in FEATURES)
    gains = fold_aucs(good) - fold_aucs(poor)
    t = gains.mean() / np.sqrt(gains.var(ddof=1) * (1 / 10 + 1 / 4))
    done = cli("compare", good.folder, poor.folder, "--out", tmp_path / "pairs.csv")
    pair = pd.read_csv(tmp_path / "pairs.csv").iloc[0]
    assert "Nadeau" in done.stdout
    assert (pair["gain"], pair["p_value"]) == pytest.approx((gains.mean(), 2 * stats.t.sf(t, 4)), rel=1e-4)


def test_a_held_out_set_gets_the_paired_bootstrap():
    ids = tuple(f"{row:03}" for row in range(80))
    split = trimodal.Split("fixed", partitions={"train": ids[:40], "dev": ids[40:]})
    good, poor = (run_of(name, split=split) for name in FEATURES)
    found = compare([good, poor, good])
    assert "bootstrap" in found.method
    assert found.pairs["gain"][0] == pytest.approx((fold_aucs(good) - fold_aucs(poor)).item())
    assert (found.pairs["p_holm"] < 0.05).tolist() == [True, False, True]
    assert found.ranks["system"].iloc[-1] == "run 2 speech"


def test_unpaired_runs_are_refused():
    whole = run_of("good")
    others = {
        "different people": run({"speech": FEATURES["good"][1:]}, LABELS[1:], UNTESTED),
        "different labels": run({"speech": FEATURES["good"]}, 1 - LABELS, UNTESTED),
        "different splits": run({"speech": FEATURES["good"]}, LABELS, UNTESTED | {"split.folds": 4}),
    }
    for fault, other in others.items():
        with pytest.raises(UserError, match=fault):
            compare([whole, other])


def test_friedman_nemenyi_and_cliffs_delta():
    rng, labels, folds = np.random.default_rng(0), np.arange(120) % 2, np.arange(120) // 10
    systems = {
        name: stats.norm.cdf(rng.normal(size=120) + far * labels) for name, far in zip("abc", (2, 1, 0), strict=True)
    }
    aucs = np.round(
        [[roc_auc_score(labels[folds == f], p[folds == f]) for f in range(12)] for p in systems.values()], 9
    )
    friedman, ranks, pairs = rank_systems(PredictionArrays.of(predictions(labels, folds, **systems), "binary"), "auc")
    assert (friedman["statistic"], friedman["p_value"]) == pytest.approx(tuple(stats.friedmanchisquare(*aucs)))
    assert friedman["critical_difference"] == pytest.approx(2.343 * np.sqrt(3 * 4 / (6 * 12)), abs=1e-3)
    apart = np.abs(np.diff(ranks["mean_rank"].to_numpy()[[[0, 1], [0, 2], [1, 2]]])).ravel()
    assert ((pairs["p_nemenyi"] < 0.05) == (apart > friedman["critical_difference"])).all()
    assert pairs["cliffs_delta"][1] == pytest.approx(2 * stats.mannwhitneyu(aucs[0], aucs[2]).statistic / 144 - 1)


def test_power_rises_with_people_and_with_the_gain():
    large, small = (
        power_table(Scenario(gain, features=5, channels=1), sizes=[20, 100], cohorts=20)["power"]
        for gain in (0.15, 0.005)
    )
    assert large[0] < 0.8 < large[1]
    assert small[1] < 0.4
    table = pd.DataFrame({"people": [25, 100], "power": [0.7, 0.9]})
    assert [people_needed(table, power) for power in (0.5, 0.8, 0.95)] == [25, 50, None]


def test_an_impossible_gain_is_refused(cli):
    assert "below 1" in cli("power", "--gain", "0.4", status=2).stderr
