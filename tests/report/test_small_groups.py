"""An attempt at the subtraction, by someone who knows everyone's covariates and whose recordings are missing."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import trimodal
from tests.support.cohorts import QUICK, gaussian
from trimodal.report.shareable.view import shareable_view

FEWEST = 5


def study(seed, people=60, kind="binary", sites=None, lost=None, abstainers=None):
    """Sites of random sizes, a device that nearly follows the site, and a few people who lack something."""
    random = np.random.default_rng(seed)
    features, labels, ids = gaussian(people, seed=seed, dims=3)
    if sites is None:
        sites = [*random.integers(1, 9, 2), people // 3]
    site = np.searchsorted(np.cumsum(sites), np.arange(people), side="right")
    known = pd.DataFrame(
        {
            "site": [f"site {number}" for number in site],
            "device": np.where(np.arange(people) < sum(sites) + random.integers(3), "phone", "laptop"),
            "sex": np.where(np.arange(people) < people - random.integers(3), random.choice(["f", "m"], people), None),
        }
    )
    order = random.permutation(people)
    abstainers = random.choice([0, 0, 1, 6]) if abstainers is None else abstainers
    features["face"][order[: abstainers + (random.choice([0, 1, 3]) if lost is None else lost)]] = np.nan
    features["speech"][order[:abstainers]] = np.nan
    truth = labels if kind == "binary" else 10 * labels + random.normal(size=people)
    corpus = trimodal.Corpus.from_arrays(features, truth, ids, columns=dict(known))
    has = {name: ~np.isnan(values[:, 0]) for name, values in features.items()}
    return corpus, known.fillna("unknown"), has, labels


def viewed(corpus):
    overrides = QUICK | {"split.folds": 2, "fusion.bayesian": "none", "conditions.missing": "each"}
    result = trimodal.run(corpus, "handcrafted", overrides=overrides)
    return result, shareable_view(result.info, result.tables)[0]


def what_is_told(tables, known, has):
    """The sets of people whose number is told, and those whose number of positives is told or implied."""
    tested, scored = np.ones(len(known), dtype=bool), has["face"] | has["speech"]
    counted, labelled = [tested, scored], [scored]

    def members(covariate, group):
        if covariate in ("all", "participants", "label"):
            return tested
        sizes = known[covariate].map(known[covariate].value_counts())
        return (sizes < 2).to_numpy() if group == "other" else (known[covariate] == group).to_numpy()

    def answered(system, condition):
        used = {name for name in has if name in system and name not in condition}
        return np.any([has[name] for name in used], axis=0) if used and "demographics" not in system else tested

    for row in tables["subgroups"].itertuples():
        counted.append(people := members(row.covariate, row.group) & scored)
        assert row.n == people.sum()
        if pd.notna(row.positives) or (row.metric in ("sensitivity", "specificity") and pd.notna(row.value)):
            labelled.append(people)
    for row in tables["participants"].itertuples():
        (counted if row.label == "all" else labelled).append(members(row.covariate, row.group) & scored)
    for row in tables["coverage"].query("covariate != 'all'").itertuples():
        both = [members(row.covariate, row.group) & among for among in (tested, answered(row.system, row.condition))]
        (labelled if row.covariate == "label" else counted).extend(both)
    for row in tables["subgroup_gaps"].dropna(subset="n").itertuples():
        others = scored & (known[row.covariate] != "unknown").to_numpy() & ~members(row.covariate, row.group)
        counted += [members(row.covariate, row.group) & scored, others]
    by_class_size = ["sensitivity", "specificity", "precision", "balanced_accuracy"]
    per_class = tables["metrics"][tables["metrics"]["metric"].isin(by_class_size)]
    labelled += [answered(row.system, row.condition) for row in per_class.itertuples()]
    labelled += [answered(system, "") for system in tables["curves"]["system"].unique()]
    if (tables["confusion"]["prediction"] == "abstained").any():
        labelled.append(tested)
    for row in tables["exclusions"].filter(regex="modality|class 1").dropna().itertuples():
        labelled.append(~has[row.modality] if row.modality else ~scored)
    return counted, labelled


def recovered(told, candidates):
    """The candidates that are some sum and difference of the sets that are told."""
    basis = np.array(told, dtype=float).T
    wanted = np.array(candidates, dtype=float).T
    residuals = wanted - basis @ np.linalg.lstsq(basis, wanted, rcond=None)[0]
    return [
        np.flatnonzero(one).tolist()
        for one, left in zip(candidates, residuals.T, strict=True)
        if abs(left).max() < 1e-6
    ]


def attack(tables, known, has, labels):
    counted, labelled = what_is_told(tables, known, has)
    groups = [(known[name] == value).to_numpy() for name in known for value in known[name].unique()]
    scored = has["face"] | has["speech"]
    groups += [group & among for group in groups for among in (scored, ~scored)]
    small = [group for group in groups if 0 < group.sum() < FEWEST and not np.array_equal(group, ~scored)]
    differences = [one ^ other for one, other in combinations([*labelled, *groups], 2)]
    # Its members' labels are at risk if a set is small, or has only one class.
    telling = [one for one in (*groups, *differences) if one.any() and np.bincount(labels[one], minlength=2).min() < 1]
    telling += [*np.eye(len(known), dtype=bool), *(one for one in differences if 0 < one.sum() < FEWEST)]
    return (recovered(counted, small) if small else []) + recovered(labelled, telling)


@pytest.mark.parametrize("seed", range(8))
def test_no_subtraction_gives_a_small_group_or_a_label(seed, in_process):
    corpus, *background = study(seed, people=(60, 150)[seed % 2])
    assert attack(viewed(corpus)[1].tables, *background) == []


def test_the_same_attempt_succeeds_on_the_runs_own_tables(in_process):
    corpus, *background = study(0, sites=[2], lost=1, abstainers=0)
    found = attack(viewed(corpus)[0].tables | {"exclusions": pd.DataFrame()}, *background)
    assert [0, 1] in found and np.flatnonzero(~background[1]["face"]).tolist() in found


def test_large_groups_keep_their_figures_and_a_small_one_takes_the_next_with_it(in_process):
    result, view = viewed(study(1, people=150, sites=[2, 30, 50], lost=0, abstainers=0)[0])
    shown, private = (tables["subgroups"].query("covariate == 'site'") for tables in (view.tables, result.tables))
    assert set(shown["group"]) == {"site 2", "site 3"}
    columns = ["value", "low", "high", "n", "positives"]
    np.testing.assert_array_equal(shown[columns].astype(float), private.query("n >= 50")[columns])
    assert "subgroups" in view.incomplete
    own = view.tables["metrics"]["system"] == result.primary, result.metrics["system"] == result.primary
    np.testing.assert_array_equal(view.tables["metrics"]["value"][own[0]], result.metrics["value"][own[1]])


def test_the_gaps_do_not_bring_back_a_group_that_was_left_out(in_process):
    result, view = viewed(study(1, people=90, sites=[2, 30], lost=0, abstainers=0)[0])
    private, shown = (tables["subgroup_gaps"].query("covariate == 'site'") for tables in (result.tables, view.tables))
    assert set(private["group"]) == {"site 1", "site 2"} and set(shown["group"]) == {"site 2"}
    figures = ["value", "other_value", "gap", "low", "high"]
    np.testing.assert_array_equal(shown[figures], private.query("group == 'site 2'")[figures].round(2))


def test_the_one_person_whose_class_changes_is_placed_in_no_group(in_process):
    features, labels, ids = gaussian(40, dims=3)
    rows = np.repeat(np.arange(40), 2)
    features = {name: values[rows] + np.arange(80)[:, None] / 100 for name, values in features.items()}
    labels = labels[rows] ^ (np.arange(80) == 0)
    sexes = {"sex": np.where(rows < 20, "f", "m")}
    _, view = viewed(trimodal.Corpus.from_arrays(features, labels, ids[rows], sessions=["a", "b"] * 40, columns=sexes))
    assert set(view.tables["participants"].query("covariate == 'sex'")["label"]) == {"all"}
    assert view.tables["subgroups"]["positives"].isna().all()


def test_the_points_of_all_curves_lie_five_people_apart(in_process):
    corpus, _, _, labels = study(2, people=90, lost=0, abstainers=0)
    result, view = viewed(corpus)
    own = result.predictions.query("system == @result.primary and condition == 'observed'")
    roc = view.tables["curves"].query("system == @result.primary")
    cuts = [
        *(roc["sensitivity"] * labels.sum() + (1 - roc["specificity"]) * (labels == 0).sum()),
        *view.tables["reliability"]["sessions"][::-1].cumsum(),
    ]
    referred = [(own["probability"] >= level).sum() for level in view.tables["net_benefit"]["threshold"]]
    assert np.diff(np.unique([0, *referred, 90])).min() >= FEWEST and len(referred) > 4
    assert np.diff(np.unique(np.round(cuts))).min() >= FEWEST and len(roc) > 6
    risks = view.tables["risk_coverage"].query("ranking == 'confidence'")
    assert np.diff([0, *risks["coverage"] * 90]).round().min() >= FEWEST and "threshold" not in roc


def test_a_class_of_four_is_never_counted(in_process):
    features, _, ids = gaussian(40, dims=3)
    _, view = viewed(trimodal.Corpus.from_arrays(features, np.arange(40) < 4, ids))
    assert not {"sensitivity", "precision"} & set(view.tables["metrics"]["metric"])
    assert all(view.tables[name].empty for name in ("confusion", "predictive_values", "net_benefit", "no_skill"))
    assert set(view.tables["participants"]["label"]) == set(view.tables["coverage"]["covariate"]) == {"all"}


def test_no_score_of_one_person_fewer_can_be_read_as_a_fraction(in_process):
    result, view = viewed(study(4, lost=1, abstainers=0)[0])
    for name in ("metrics", "increments", "shapley"):
        private, shown = (
            tables[name].query("n == 59").filter(regex="value|gain|low|high").drop(columns="p_value", errors="ignore")
            for tables in (result.tables, view.tables)
        )
        assert not private.equals(private.round(2)) and len(shown)
        shown = shown.where(shown.abs() > 0.005)  # these keep one digit, and so their sign
        pd.testing.assert_frame_equal(shown, shown.round(2), check_exact=True)


def test_one_persons_score_does_not_follow_from_two_chance_levels(in_process):
    _, view = viewed(study(3, kind="score", lost=1, abstainers=1)[0])
    metrics = view.tables["metrics"]
    assert set(metrics.query("metric == 'r2'")["n"]) == {59} and "baseline:mean" not in set(metrics["system"])
    assert view.tables["shapley"].empty and view.tables["participants"]["people"].iloc[0] == 59


def test_an_extra_session_does_not_show_its_owners_label(in_process):
    features, labels, ids = gaussian(40, dims=3)
    rows = [0, *range(40)]
    features = {name: values[rows] + np.arange(41)[:, None] / 100 for name, values in features.items()}
    _, view = viewed(trimodal.Corpus.from_arrays(features, labels[rows], ids[rows], sessions=["b"] + ["a"] * 40))
    assert view.tables["confusion"]["sessions"].sum() == 41
    assert set(view.tables["participants"]["label"]) == set(view.tables["coverage"]["covariate"]) == {"all"}


def test_three_scored_people_get_no_scores(tmp_path, in_process):
    features, labels, ids = gaussian(30, dims=3)
    split = trimodal.Split("official", partitions={"train": tuple(ids[3:]), "dev": tuple(ids[:3])})
    trimodal.run(
        trimodal.Corpus.from_arrays(features, labels, ids), "handcrafted", tmp_path / "run", split, overrides=QUICK
    )
    out = trimodal.export(tmp_path / "run", tmp_path / "out", shareable=True)
    assert [file.name for file in out.glob("*.csv") if len(pd.read_csv(file))] == ["flow.csv"]
    assert "Fewer than 5 people were scored" in (out / "report.html").read_text(encoding="utf-8")
