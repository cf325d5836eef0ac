import numpy as np
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict, cross_val_score

from tests.support.split_cohorts import ids_of, target_of
from trimodal.errors import UserError
from trimodal.splits.make import make_split
from trimodal.splits.split import Fold, Split

PARTS = Split("parts", partitions={"train": ("a", "c"), "dev": ("b",), "test": ("d",)})


def test_a_trial_scores_dev_and_a_final_run_trains_on_it():
    assert PARTS.scored(final=False) == ((Fold(("a", "c"), (), ("b",)),), "dev")
    assert PARTS.scored(final=True) == ((Fold(("a", "b", "c"), (), ("d",)),), "test")
    assert PARTS.describe() == "parts: 2 train, 1 dev, 1 test people"


def test_a_partition_that_is_not_there_is_never_replaced_by_another():
    without_dev = Split("s", partitions={"train": ("a",), "test": ("b",)})
    assert without_dev.scored(final=True) == ((Fold(("a",), (), ("b",)),), "test")
    with pytest.raises(UserError, match="Add --final"):
        without_dev.scored(final=False)
    with pytest.raises(UserError, match="Drop --final"):
        Split("s", partitions={"train": ("a",), "dev": ("b",)}).scored(final=True)


def test_folds_are_scored_alike_in_trial_and_final_runs():
    split = make_split(ids_of(20), target_of(np.arange(20) % 2), repeats=2)
    assert split.scored(False) == split.scored(True) == (split.folds, "cross-validation")
    assert split.describe() == "stratified: 2 repeats of 5 folds, 20 people"
    assert Split("one", split.folds[:1]).scored(False) == (split.folds[:1], "test")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"partitions": {"train": ("a", "b"), "test": ("b",)}}, "'b' is in both train and test"),
        ({"partitions": {"train": ("a",), "tset": ("b",)}}, "Did you mean 'test'"),
        ({"partitions": {"dev": ("a",), "test": ("b",)}}, "needs people in train"),
        ({"folds": (Fold(("a",), ("b",), ("b",)),)}, "fold 1: overlap: participant 'b' is in both validation and test"),
        ({"folds": (Fold(("a", "a"), (), ("b",)),)}, "'a' is listed twice in train"),
        ({"folds": (Fold(("a",), (), ("b",)), Fold(("c",), (), ("b",), number=2))}, "Test each person once"),
        ({"folds": (Fold(("a",), (), ("b",)), Fold(("b",), (), ("a",)))}, "fold 1 is listed twice"),
        ({"folds": (Fold(("a",), (), ()),)}, "nobody is in test"),
        ({}, "folds or in partitions"),
    ],
)
def test_a_faulty_split_cannot_be_built(fields, message):
    with pytest.raises(UserError, match=message):
        Split("s", **fields)


def test_scikit_learn_takes_a_split_as_its_cross_validator():
    random = np.random.default_rng(0)
    person = random.permutation(np.repeat(np.arange(20), 3))
    ids, y, x = np.array(ids_of(20))[person], person % 2, random.normal(size=(60, 3))
    split, model = make_split(ids, target_of(y), repeats=1), LogisticRegression()
    peer = PredefinedSplit([next(fold.number for fold in split.folds if one in fold.test) for one in ids])
    ours = cross_val_predict(model, x, y, groups=ids, cv=split, method="predict_proba")
    assert np.array_equal(ours, cross_val_predict(model, x, y, cv=peer, method="predict_proba"))
    expected = cross_val_score(model, x, y, cv=peer)
    assert GridSearchCV(model, {"C": [1.0]}, cv=split).fit(x, y, groups=ids).best_score_ == pytest.approx(
        expected.mean()
    )
    with sklearn.config_context(enable_metadata_routing=True):
        assert np.array_equal(cross_val_score(model, x, y, params={"groups": ids}, cv=split), expected)


def test_rows_of_partitions_keep_test_for_the_final_run():
    assert [[partition.tolist() for partition in pair] for pair in PARTS.split(groups=[*"dcbaz"])] == [[[1, 3], [2]]]
    assert [partition.tolist() for partition in PARTS.rows("dcbaz", final=True)[0]] == [[1, 2, 3], [0]]
    with pytest.raises(UserError, match="groups="):
        PARTS.split(np.zeros((4, 1)))
    with pytest.raises(UserError, match="3 rows"):
        PARTS.split(np.zeros((3, 1)), groups=[*"abcd"])
    with pytest.raises(UserError, match="none of its test people"):
        PARTS.rows("acd")


def test_rows_are_refused_for_ids_that_lost_their_zeros():
    split = Split("s", partitions={"train": ("01", "12"), "dev": ("03", "14")})
    with pytest.raises(UserError, match="leading zeros were lost"):
        split.rows([1, 12, 3, 14])
