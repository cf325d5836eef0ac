"""Estimator objects and torch modules in a recipe."""

import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from torch import nn

import trimodal
from tests.support.modules import Small
from trimodal.heads import given

QUICK = {"evidence": {"permutations": 0, "bootstrap": 200}, "split": {"repeats": 1, "folds": 2, "inner_folds": 3}}
LABELS = np.arange(100) % 2


@pytest.fixture(scope="module")
def corpus():
    """Speech has a constant column, and its signal in the third."""
    rng = np.random.default_rng(0)
    speech, face = rng.normal(size=(2, 100, 4))
    speech[:, 0], speech[:, 2], face[::9] = 1, speech[:, 2] + 3 * LABELS, np.nan
    return trimodal.Corpus.from_arrays({"speech": speech, "face": face}, LABELS)


@pytest.fixture
def run(corpus, in_process, monkeypatch):
    monkeypatch.setattr("trimodal.api.report._write_page", lambda _: None)

    def run_with(overrides, out=None):
        return trimodal.run(corpus, {"fusion.weighted": {}, **QUICK}, out, overrides=overrides, workers=1)

    return run_with


def auc(result, system):
    return result.metrics.query("system == @system and condition == 'observed' and metric == 'auc'")["value"].item()


class Doubled(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return 2 * X


class Masked(nn.Module):
    def __init__(self, widths, outputs):
        super().__init__()
        self.branches = nn.ModuleList(nn.Linear(width, outputs) for width in widths)

    def forward(self, features, present):
        each = torch.stack([branch(one) for branch, one in zip(self.branches, features, strict=True)], dim=1)
        return (each * present[..., None]).sum(dim=1)


def test_an_object_is_cloned_and_is_the_head_that_its_name_would_be(run):
    estimator = SVC(C=0.3)
    named = {"kind": "sklearn", "classifier": "SVC", "classifier_parameters": {"C": 0.3}}
    third = make_pipeline(make_column_transformer(("passthrough", [2])), LogisticRegression())
    result = run({"heads.given": estimator, "heads.named": named, "heads.third": third})
    by_system = result.predictions.groupby("system")["probability"].apply(list)
    assert by_system["speech@ready-given"] == by_system["speech@ready-named"]
    assert not hasattr(estimator, "support_")
    assert auc(result, "speech@ready-third") > 0.9  # the constant column before it has stayed in its place


def test_parameters_and_code_are_in_the_identity():
    def identity(head):
        return trimodal.Recipe.load({"heads.mine": head}).resolved()

    def piped(C=1, function=np.abs):
        return make_pipeline(FunctionTransformer(function), SVC(C=C))

    assert identity(piped()) == identity(piped()) != identity(piped(C=2))
    assert identity(piped(function=lambda X: X + 1)) != identity(piped(function=lambda X: X + 2))
    assert identity(nn.Linear(4, 2)) == identity(nn.Linear(4, 2)) != identity(nn.Linear(4, 1))


@pytest.mark.filterwarnings("ignore:Features .* are constant", "ignore:invalid value")
def test_a_pipeline_is_saved_and_opens_without_the_object(run, corpus, tmp_path):
    pipeline = make_pipeline(StandardScaler(), SelectKBest(k=2), LogisticRegression())
    run({"heads.mine": pipeline, "head": "mine"}, tmp_path / "run")
    given._given_here.clear()  # as in another process
    assert (trimodal.predict(tmp_path / "run", corpus)["prediction"] == corpus.column("label")).mean() > 0.8
    trimodal.export(tmp_path / "run", tmp_path / "exported", corpus)


@pytest.mark.parametrize(
    ("key", "thing", "more"),
    [
        ("heads.mine", make_pipeline(Doubled(), LogisticRegression()), {"head": "mine"}),
        ("heads.mine", nn.Sequential(nn.LazyLinear(8), nn.ReLU(), nn.Linear(8, 1)), {"head": "mine"}),
        ("fusion.mine", Masked, {"primary": "mine"}),
    ],
    ids=["own class", "module", "fusing module"],
)
def test_a_users_own_code_learns_and_is_given_again_to_predict(run, corpus, tmp_path, key, thing, more):
    with pytest.warns(UserWarning, match="will need the same"):
        result = run({key: thing, **more}, tmp_path)
    assert auc(result, result.primary) > 0.85
    here = trimodal.predict(tmp_path, corpus)
    given._given_here.clear()
    with pytest.raises(trimodal.UserError, match="Pass it again"):
        trimodal.predict(tmp_path, corpus)
    with pytest.raises(trimodal.UserError, match="not the object that the run used"):
        trimodal.predict(tmp_path, corpus, overrides={key: Small})
    assert trimodal.predict(tmp_path, corpus, overrides={key: thing}).equals(here)


def test_a_scripts_own_function_is_saved_by_a_worker_process(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("trimodal.api.report._write_page", lambda _: None)
    script = {"__name__": "__main__"}
    exec("def tripled(X): return 3 * X", script)
    monkeypatch.setattr(sys.modules["__main__"], "tripled", script["tripled"], raising=False)
    pipeline = make_pipeline(FunctionTransformer(script["tripled"]), LogisticRegression())
    recipe = {"fusion.weighted": {}, "heads.mine": pipeline, "head": "mine", **QUICK}
    with pytest.warns(UserWarning, match="holds __main__.tripled"):
        trimodal.run(corpus, recipe, tmp_path, workers=1)
    assert (trimodal.predict(tmp_path, corpus)["prediction"] == corpus.column("label")).mean() > 0.8


def test_what_cannot_be_saved_is_announced_and_costs_no_result(run, corpus, tmp_path):
    pipeline = make_pipeline(FunctionTransformer(lambda X: X + 1), LogisticRegression())
    with pytest.warns(UserWarning, match="cannot be saved without pickle"):
        result = run({"heads.mine": pipeline, "head": "mine"}, tmp_path)
    assert auc(trimodal.Result.load(tmp_path), result.primary) > 0.85
    with pytest.raises(trimodal.UserError, match="could not be saved"):
        trimodal.predict(tmp_path, corpus)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"heads.mine": SVC(), "target.kind": "score"}, "heads.mine, .* takes a regressor"),
        ({"heads.mine": SVC}, "give an estimator object"),
        ({"heads.mine": nn.Linear(7, 2)}, "fails on inputs of 4 features"),
        ({"heads.mine": nn.Linear(4, 3)}, "gives 3 outputs"),
    ],
)
def test_mistakes_are_named(run, overrides, message):
    with pytest.raises(trimodal.UserError, match=message):
        run(overrides)


@pytest.mark.parametrize(
    "given",
    [
        {"heads.own": make_pipeline(SelectKBest(chi2, k=3), MultinomialNB())},
        {"heads.own": MultinomialNB(), "heads.own.scale": False},
    ],
)
def test_unscaled_word_counts_are_tfidf_that_is_never_negative(tmp_path, in_process, given):
    texts = [f"i feel {('fine', 'low')[at % 2]} {('now', 'today', 'again')[at % 3]}" for at in range(24)]
    corpus = trimodal.load(pd.DataFrame({"participant": range(24), "label": LABELS[:24], "transcript": texts}))
    recipe = {"encoders.tfidf": {}, "fusion.weighted": {}, **QUICK}
    result = trimodal.run(corpus, recipe, tmp_path / "run", overrides=given | {"head": "own"}, workers=1)
    assert auc(result, "text") == 1
    estimates = trimodal.predict(tmp_path / "run", corpus, workers=1)
    assert ((estimates["probability"] > 0.5) == estimates["participant"].astype(int) % 2).all()
