from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.split_cohorts import ids_of, target_of
from trimodal.errors import UserError
from trimodal.splits.make import make_hold_out, make_leave_one_out, make_split

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@st.composite
def cohorts(draw):
    """Ids, target and covariates, a row a session: people with 1 to 3 sessions, some unlabelled."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    kind = draw(st.sampled_from(["binary", "ordered", "score"]))
    names = draw(st.lists(st.text(min_size=1, max_size=6), min_size=24, max_size=50, unique=True))
    person = np.repeat(np.arange(len(names)), random.integers(1, 4, len(names)))
    levels = {"binary": 2, "ordered": 3, "score": 25}[kind]
    values = (person % levels).astype(float)
    if draw(st.booleans()):
        values = np.where(person >= 18, random.integers(0, levels, len(person)), values)
    values[(person >= 18) & (random.random(len(person)) < 0.2)] = np.nan
    age = np.where(random.random(len(names)) < 0.1, np.nan, random.uniform(18, 80, len(names)))[person]
    balance = {"age": age, "site": random.choice(["a", "b", "c"], len(names))[person]} if draw(st.booleans()) else {}
    return [names[at] for at in person], target_of(values, kind), balance


def labelled(ids, target):
    return sorted({person for person, known in zip(ids, target.labelled, strict=True) if known})


@seeded
@given(cohorts(), st.integers(2, 6), st.integers(0, 99))
def test_each_labelled_person_is_tested_once_a_repeat_in_folds_of_even_size(cohort, folds, seed):
    ids, target, balance = cohort
    split, everybody = (
        make_split(ids, target, folds=folds, repeats=2, seed=seed, balance=balance),
        labelled(ids, target),
    )
    for repeat in (1, 2):
        tests = [fold.test for fold in split.folds if fold.repeat == repeat]
        assert len(tests) == folds
        assert sorted(sum(tests, ())) == everybody
        assert np.ptp([len(test) for test in tests]) <= 1
    assert all(sorted(fold.train + fold.test) == everybody for fold in split.folds)


@seeded
@given(cohorts(), st.integers(0, 99))
def test_the_order_of_rows_changes_nothing(cohort, seed):
    ids, target, balance = cohort
    order = np.random.default_rng(seed).permutation(len(ids))
    shuffled = [ids[row] for row in order], target.take(order)
    for make in (make_split, make_hold_out):
        again = make(*shuffled, repeats=2, balance={name: values[order] for name, values in balance.items()})
        assert again == make(ids, target, repeats=2, balance=balance)


@seeded
@given(st.lists(st.integers(6, 40), min_size=2, max_size=3), st.integers(2, 6), st.integers(0, 99), st.booleans())
def test_each_class_is_spread_to_within_one_person(sizes, folds, seed, with_age):
    values = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    ids, target = ids_of(len(values)), target_of(values, "binary" if len(sizes) == 2 else "ordered")
    balance = {"age": np.arange(len(values))} if with_age else {}
    split = make_split(ids, target, folds=folds, repeats=1, seed=seed, balance=balance)
    counts = [np.bincount(values[list(map(int, fold.test))], minlength=len(sizes)) for fold in split.folds]
    assert np.ptp(counts, axis=0).max() <= 1
    held = list(map(int, make_hold_out(ids, target, test=0.25, seed=seed, balance=balance).folds[0].test))
    assert len(held) == round(len(ids) / 4)
    assert np.abs(np.bincount(values[held], minlength=len(sizes)) - np.array(sizes) * len(held) / len(ids)).max() < 1


def test_every_fold_gets_one_of_each_five_neighbouring_scores():
    scores = np.random.default_rng(0).permutation(40)
    for fold in make_split(ids_of(40), target_of(scores, "score")).folds:
        assert sorted(scores[list(map(int, fold.test))] // 5) == list(range(8))


def test_people_whose_label_varies_are_spread_as_a_group_of_their_own():
    pairs = [(0, 0)] * 10 + [(0, 1)] * 5 + [(1, 1)] * 10
    split = make_split(np.repeat(ids_of(25), 2).tolist(), target_of(np.ravel(pairs)))
    for fold in split.folds:
        assert Counter(pairs[int(person)] for person in fold.test) == {(0, 0): 2, (0, 1): 1, (1, 1): 2}


@pytest.mark.parametrize("kind", ["binary", "score"])
def test_balancing_evens_out_age_and_sex(kind):
    random = np.random.default_rng(1)
    age, female = random.normal(40, 12, 100), random.permutation(100) < 40
    target = target_of(random.permutation(100) % (2 if kind == "binary" else 25), kind)

    def worst_gaps(**options):
        tests = [list(map(int, fold.test)) for fold in make_split(ids_of(100), target, **options).folds]
        return max(abs(age[t].mean() - age.mean()) for t in tests), max(abs(female[t].sum() - 8) for t in tests)

    plain, balanced = worst_gaps(), worst_gaps(balance={"age": age, "sex": np.where(female, "f", "m")})
    assert balanced[0] < min(2, plain[0] / 2)
    assert balanced[1] <= 1 < plain[1]


def test_repeats_and_seeds_differ_and_no_fold_is_favoured():
    ids, target = ids_of(38), target_of(np.arange(38) < 17)
    assert make_split(ids, target, seed=0).checksum != make_split(ids, target, seed=1).checksum
    folds = make_split(ids, target, repeats=500).folds
    assert len({fold.test for fold in folds}) > 0.98 * len(folds)
    tested = Counter((person, fold.number) for fold in folds for person in fold.test)
    assert 60 < min(tested.values()) <= max(tested.values()) < 140


def test_the_deal_cannot_be_replayed_from_the_seed_without_all_labels():
    labels = np.arange(200) % 2
    other = np.r_[labels[:-2], 1, 0]
    first, second = (make_split(ids_of(200), target_of(y), repeats=1).folds for y in (labels, other))
    staying = [person for one, two in zip(first, second, strict=True) for person in set(one.test) & set(two.test)]
    assert len(staying) < 60  # 40 by chance


@pytest.mark.parametrize(
    ("make", "options", "checksum"),
    [
        (make_split, {}, "0c06435438b39ae2"),
        (
            make_split,
            {"balance": {"age": np.arange(38) * 7 % 45 + 18.5, "sex": ["f", "m", "m"] * 12 + [None] * 2}},
            "04c3c24feb6d202b",
        ),
        (make_hold_out, {"dev": 0.2}, "bfd0a1b6620cb9e1"),
    ],
)
def test_every_platform_makes_the_same_split(make, options, checksum):
    assert make(ids_of(38), target_of(np.arange(38) < 17), seed=3, **options).checksum[7:23] == checksum


def test_a_dev_share_gives_stratified_partitions():
    split = make_hold_out(ids_of(50), target_of(np.arange(50) < 20), test=0.2, dev=0.3)
    counts = {
        name: (len(partition), sum(int(one) < 20 for one in partition)) for name, partition in split.partitions.items()
    }
    assert counts == {"train": (25, 10), "dev": (15, 6), "test": (10, 4)}


def test_leaving_a_site_out():
    ids, target = [*"abbcde"], target_of([0, 1, 1, 0, 1, np.nan])
    split = make_leave_one_out(ids, target, pd.Series(["y", "x", None, "x", "y", None], name="site"))
    assert [(fold.train, fold.test) for fold in split.folds] == [(("a", "d"), ("b", "c")), (("b", "c"), ("a", "d"))]
    for sites, cause in (([*"xxyyyy"], "'b' have more than one site"), ([None, *"xxyyy"], "'a' have no site")):
        with pytest.raises(UserError, match=cause):
            make_leave_one_out(ids, target, pd.Series(sites, name="site"))
    with pytest.raises(UserError, match="at least two"):
        make_leave_one_out(ids, target, pd.Series([*"xxxxxx"], name="site"))


@pytest.mark.parametrize(
    ("values", "kind", "message"),
    [
        ([0] * 9 + [1] * 3, "binary", r"Too few people for 5 folds: 9 in class '0', 3 in class '1'.*split.folds=3"),
        ([1, 2, 3, 4], "score", "4 with a score"),
        ([0] * 6 + [1] * 6 + [2], "ordered", "class '2' has only one"),
        ([np.nan] * 6, "binary", "Nobody has a label"),
    ],
)
def test_too_few_people(values, kind, message):
    with pytest.raises(UserError, match=message):
        make_split(ids_of(len(values)), target_of(values, kind))


@pytest.mark.parametrize(
    "proportions", [{"test": 20}, {"test": 0.6, "dev": 0.4}, {"test": 0.01}, {"test": float("nan")}]
)
def test_impossible_proportions(proportions):
    with pytest.raises(UserError, match="proportions"):
        make_hold_out(ids_of(20), target_of(np.arange(20) % 2), **proportions)
