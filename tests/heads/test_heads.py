"""Tokens, windows, selection, estimators and the search."""

from dataclasses import replace

import numpy as np
import pytest
import skops.io
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import f_classif, r_regression
from sklearn.metrics import mutual_info_score
from sklearn.preprocessing import FunctionTransformer, scale

from tests.support.blocks import block_of, part_of, target_of, training_set_of
from trimodal.errors import UserError
from trimodal.fusion import RULES
from trimodal.heads import HEADS
from trimodal.heads.estimator import rank_features
from trimodal.heads.search import Search
from trimodal.heads.sequence import _vote
from trimodal.learning.blocks import Block


def numbered(*lengths):
    """One session whose segments hold 0, 1, 2 and so on."""
    return [block_of("speech@a", [np.split(np.arange(sum(lengths))[:, None], np.cumsum(lengths)[:-1])])]


def cut(blocks, **table):
    return [[one[:, 0].tolist() for one in example] for example in HEADS.build("cnn", table).examples(blocks)[0]]


def test_sessions_are_cut_into_the_stated_examples():
    assert cut(numbered(3, 2)) == [[[0, 1, 2, 3, 4]]]
    assert cut(numbered(3, 3), max_tokens=3) == [[[0.5, 2.5, 4.5]]]
    assert cut(numbered(3, 2), tokens="item") == [[[1, 3.5]]]
    assert cut(numbered(3, 2), tokens="session") == [[[2]]]
    assert cut(numbered(3, 2), item_encoder={}) == [[[0, 1, 2], [3, 4]]]
    assert cut(numbered(3, 2), unit="item") == [[[0, 1, 2]], [[3, 4]]]
    assert cut(numbered(3, 1), unit="window", window=2) == [[[0, 1]], [[1, 2]], [[3]]]
    assert cut(numbered(8), unit="window", max_windows=2) == [[[0]], [[4]]]


def test_streams_meet_on_their_shared_clock():
    speech = Block.from_parts("speech@a", [[part_of(np.zeros((4, 1)), 7, step=1.0)]], "standard")
    rule = RULES.build("side_by_side", {})

    def joined(values, item, **clock):
        face = Block.from_parts("face@a", [[part_of(np.c_[values], item, **clock)]], "standard")
        return rule.examples([speech, face])[0][0][0][:, 1]

    np.testing.assert_array_equal(joined([1, 3, 5, 7], 7, step=0.5, start=1), [np.nan, 2, 6, np.nan])
    np.testing.assert_array_equal(joined([1, 3], 7, step=2.0), [1, 1, 3, 3])
    np.testing.assert_array_equal(joined([1, 3], 8, step=2.0), [np.nan] * 4 + [1, 3])


def test_a_vote_follows_the_majority_and_the_mean_breaks_a_tie():
    def positive(*windows):
        return _vote(np.c_[1 - np.array(windows), windows])[1] > 0.5

    assert positive(0.51, 0.51, 0.0)
    assert not positive(0.49, 0.49, 1.0)
    assert positive(0.4, 0.9)
    assert not positive(0.1, 0.6)


def test_a_recurrent_head_reads_order_that_pooling_cannot_see():
    rng = np.random.default_rng(0)
    labels = np.arange(80) % 2
    ramps = (2 * labels - 1)[:, None, None, None] * np.linspace(-1, 1, 6)[:, None] + rng.normal(0, 0.5, (80, 1, 6, 2))
    block, target = block_of("speech@a", ramps), target_of("binary", labels - 0.5)
    training = training_set_of([block], target).take(np.arange(50))
    fits = [HEADS.build(kind, {}).fit_all([training])[0] for kind in ("lstm", "mlp")]
    right = [(fit.predict([block])[50:].argmax(axis=1) == labels[50:]).mean() for fit in fits]
    assert right[0] > 0.75 > right[1]


def test_attribution_finds_the_feature_that_matters():
    rng = np.random.default_rng(0)
    latent, sessions = rng.normal(size=60), rng.normal(size=(60, 1, 4, 5))
    sessions[..., 3] += 2 * latent[:, None, None]
    training = training_set_of([block_of("face@a", sessions)], target_of("ordered", latent))
    found = HEADS.build("cnn", {"seeds": 2}).fit_all([training])[0].attributions(training.blocks)["face@a"]
    assert found.shape == (2, 60, 3, 5)
    assert np.abs(found).mean(axis=(1, 2)).argmax(axis=1).tolist() == [3, 3]
    assert found[:, latent > 1, 2, 3].min() > 0


@pytest.fixture
def wide():
    """Two of 40 features carry the signal."""
    rng = np.random.default_rng(0)
    latent, values = rng.normal(size=60), rng.normal(size=(60, 40))
    values[:, [5, 9]] += 2 * latent[:, None]
    return training_set_of([Block.from_values("face@a", values)], target_of("binary", latent))


def test_rankers_agree_with_scikit_learn(wide):
    values, labels = wide.blocks[0].values, wide.target.values
    thirds = (values.argsort(axis=0).argsort(axis=0) // 20).T
    merits = {
        "fisher": f_classif(values, labels)[0],
        "pearson": np.abs(r_regression(values, labels)),
        "mutual_information": np.array([mutual_info_score(column, labels) for column in thirds]),
    }
    for ranker, merit in merits.items():
        np.testing.assert_allclose(merit[rank_features(values, wide.target, ranker)], np.sort(merit)[::-1], atol=1e-12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ranker", ["fisher", "pearson", "mutual_information"])
def test_a_feature_that_is_the_label_ranks_first(wide, ranker):
    for size in np.linspace(0.1, 3, 10):
        values = np.c_[wide.blocks[0].values, size * wide.target.values - 0.3]
        assert rank_features(values, wide.target, ranker)[0] == 40
    assert not len(rank_features(values[:, :0], wide.target, ranker))


def test_the_feature_count_is_chosen_on_inner_folds(wide):
    table = {"classifier": "LinearDiscriminantAnalysis", "selection": "fisher", "counts": [2, 30, 99]}
    (fitted,) = HEADS.build("sklearn", table).fit_all([wide])
    assert sorted(fitted.columns) == [5, 9]
    values = scale(wide.blocks[0].values)[:, [5, 9]]
    plain = LinearDiscriminantAnalysis().fit(values, wide.target.values)
    np.testing.assert_allclose(fitted.predict(wide.blocks), plain.predict_proba(values))


@pytest.mark.parametrize(
    ("classifier", "regressor"),
    [("SVC", "SVR"), ("KNeighborsClassifier", "PLSRegression"), ("DecisionTreeClassifier", "LinearRegression")],
)
@pytest.mark.parametrize("kind", ["ordered", "score"])
def test_one_table_serves_classes_and_scores(wide, classifier, regressor, kind):
    head = HEADS.build("sklearn", {"classifier": classifier, "regressor": regressor, "selection": "pearson"})
    target = target_of(kind, wide.blocks[0].values[:, 5])
    fitted = head.fit(wide.blocks, target, wide.inner, 0)
    predicted = head.restore(*fitted.state()).predict(wide.blocks)
    np.testing.assert_array_equal(predicted, fitted.predict(wide.blocks))
    assert np.corrcoef(predicted[:, -1], target.values)[0, 1] > 0.7


def test_a_saved_estimator_may_hold_no_foreign_function(wide):
    head = HEADS.build("sklearn", {})
    facts, arrays = head.fit_all([wide])[0].state()
    arrays["estimator"] = np.frombuffer(skops.io.dumps(FunctionTransformer(print)), np.uint8)
    with pytest.raises(UserError, match=r"holds 'builtins\.print'"):
        head.restore(facts, arrays)


@pytest.mark.parametrize(
    ("kind", "table", "message"),
    [
        ("sklearn", {"classifier": "os.system"}, "not a scikit-learn classifier"),
        ("sklearn", {"regressor": "SVRR"}, "Did you mean 'SVR'"),
        ("sklearn", {"classifier_parameters": {"c": 1}}, "classifier_parameters"),
        ("search", {"space": {"epoch": [1, 2]}}, "Did you mean 'epochs'"),
        ("search", {"space": {"dropout": {"low": 0.1, "high": 2}}}, "space.dropout"),
        ("search", {"head": {"epochs": 3}}, "needs a `kind`"),
        ("cnn", {"item_encoder": {}, "unit": "window"}, "whole sessions"),
    ],
)
def test_mistaken_settings_are_named(kind, table, message):
    with pytest.raises(UserError, match=message):
        HEADS.build(kind, table)


class Interruptible(dict):
    """Checkpoints that interrupt the run once they are full."""

    room = 99

    def get(self, key):
        return super().get(repr(key))

    def put(self, key, facts, arrays):
        if len(self) == self.room:
            raise KeyboardInterrupt
        self[repr(key)] = facts, arrays


def test_the_search_prunes_keeps_its_budget_and_resumes(wide, monkeypatch):
    head = {"kind": "sklearn", "selection": "fisher", "classifier": "LinearDiscriminantAnalysis"}
    space = {"counts": [[2], [25], [30], [35]], "classifier_parameters.tol": {"low": 1e-5, "high": 1e-3, "log": True}}
    search, whole, broken = (
        HEADS.build("search", {"head": head, "space": space, "trials": 12}),
        Interruptible(),
        Interruptible(),
    )

    def chosen(checkpoints):
        return search.train_all([replace(wide, checkpoints=checkpoints)], False)[0].fitted.chosen

    best = chosen(whole)
    assert best["counts"] == [2]
    assert len(whole) == 12
    assert {len(facts["losses"]) for facts, _ in whole.values()} == {2, 3}
    broken.room = 7
    with pytest.raises(KeyboardInterrupt):
        chosen(broken)
    broken.room, tried, losses = 99, [], Search._losses
    monkeypatch.setattr(Search, "_losses", lambda *given: tried.append(1) or losses(*given))
    assert chosen(broken) == best
    assert broken == whole
    assert len(tried) == 5
