"""Saved estimators under another version of scikit-learn."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import sklearn
import skops.io
from sklearn.linear_model import LogisticRegression

from trimodal.errors import UserError
from trimodal.heads import HEADS
from trimodal.heads.estimator_storage import load_estimator, save_estimator
from trimodal.learning.blocks import Block
from trimodal.learning.learner import under


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["RandomForestClassifier", "GradientBoostingClassifier"])
def test_ensembles_that_the_first_release_saved_predict_as_they_did(name):
    stored = safetensors.numpy.load_file(Path(__file__).with_name("ensembles_of_sklearn_1.9.1.safetensors"))
    fitted = HEADS.build("sklearn", {"classifier": name}).restore({}, under(f"{name}.", stored))
    predicted = fitted.predict([Block.from_values("face@a", stored["values"])])
    np.testing.assert_allclose(predicted, stored[f"{name}.expected"])


@pytest.fixture
def saved(monkeypatch):
    """As if by version 1.4.0."""
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.4.0")
        return save_estimator(LogisticRegression().fit([[0, 1], [1, 0]], [0, 1]), 2)


@pytest.mark.filterwarnings("error::sklearn.exceptions.InconsistentVersionWarning")
def test_another_versions_estimator_opens_only_if_its_estimates_are_the_same(saved, monkeypatch):
    assert load_estimator(saved, 2, []).predict([[1, 0]]) == [1]
    monkeypatch.setattr(LogisticRegression, "predict_proba", lambda self, rows: np.full((len(rows), 2), 0.5))
    with pytest.raises(UserError, match=r"estimates have changed.*Install scikit-learn==1\.4\.0"):
        load_estimator(saved, 2, [])


def test_a_class_that_has_gone_names_the_version_to_install(saved, monkeypatch):
    name = f"{LogisticRegression.__module__}.LogisticRegression"
    monkeypatch.setattr(skops.io, "get_untrusted_types", lambda data: [name])
    monkeypatch.delattr(name)
    with pytest.raises(UserError, match=r"Install scikit-learn==1\.4\.0"):
        load_estimator(saved, 2, [])
