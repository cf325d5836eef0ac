"""The scikit-learn estimators, and scikit-learn's models as heads, beside scikit-learn itself on synthetic features."""

from functools import partial

import numpy as np
from joblib import parallel_config
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier, StackingRegressor, VotingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV, RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.fusion_accuracy import auc
from benchmarks.harness import main, show, timed
from trimodal import FusionClassifier, FusionRegressor
from trimodal.api.power import shifted
from trimodal.cross_validation.folds import Experiment, FoldRows
from trimodal.cross_validation.loop import cross_predict
from trimodal.cross_validation.systems import System
from trimodal.heads import HEADS
from trimodal.heads.ridge_path import PENALTIES
from trimodal.learning.blocks import Block
from trimodal.learning.learner import Inner
from trimodal.learning.target import Target
from trimodal.names import OBSERVED
from trimodal.parallel import Pool

SIZES = ((60, 88), (2_000, 384))
"""People, and features a modality."""
MODALITIES = ("face", "speech", "text")
TESTED = 500


def _features(labels, width):
    rng = np.random.default_rng(0)
    return np.hstack([shifted(rng.normal(size=(len(labels), width)), labels, 1.5, rng) for _ in MODALITIES])


def _fusion(title, ours, ensemble, head, classes=2):
    """One fit, and predictions for 500 other people. `head` takes a modality's width."""
    for people, width in SIZES:
        y = np.arange(people + TESTED) % classes
        X, columns = (
            _features(y, width),
            {name: slice(at * width, (at + 1) * width) for at, name in enumerate(MODALITIES)},
        )
        members = [
            (name, make_pipeline(make_column_transformer((StandardScaler(), own)), head(width)))
            for name, own in columns.items()
        ]
        (plain_seconds, theirs), (seconds, own) = (
            timed(partial(_score, estimator, X, y)) for estimator in (ensemble(members), ours(columns))
        )
        show(f"{title}, {people:,} people", plain_seconds, seconds, f"AUC or R2 {theirs:.2f} and {own:.2f}")


def _score(estimator, X, y):
    estimator.fit(X[TESTED:], y[TESTED:])
    if not is_classifier(estimator):
        return r2_score(y[:TESTED], estimator.predict(X[:TESTED]))
    found = estimator.predict_proba(X[:TESTED])
    return roc_auc_score(y[:TESTED], found[:, 1] if found.shape[1] == 2 else found, multi_class="ovr")


def ridge():
    """Both sides try the same eight penalties."""
    stacking = partial(FusionClassifier, rule="stacking")
    for classes in (2, 4):
        _fusion(f"Stacked ridge, {classes} classes", stacking, StackingClassifier, _ridge(RidgeClassifierCV), classes)
    _fusion("Stacked ridge, a score", partial(FusionRegressor, rule="stacking"), StackingRegressor, _ridge(RidgeCV), 5)


def _ridge(model):
    return lambda width: model(alphas=PENALTIES * width)


@threadpool_limits.wrap(1)  # a second BLAS thread makes the peers several times slower
def logistic():
    """Both sides fit the same logistic regression six times a modality. Only the last peer fits it once."""
    ours, head = partial(FusionClassifier, head=LogisticRegression()), lambda _: LogisticRegression()
    _fusion("Stacked logistic regressions", partial(ours, rule="stacking"), StackingClassifier, head)
    voting, peer = partial(ours, rule="soft_voting"), partial(VotingClassifier, voting="soft")
    _fusion(
        "Their mean, calibrated", voting, peer, lambda _: CalibratedClassifierCV(LogisticRegression(), ensemble=False)
    )
    _fusion("Their mean, beside one that is not calibrated", voting, peer, head)


def _as_head(model, people, width, repeats):
    """Six fits a fold on both sides, five for calibration. The peer has the faster of one thread and two."""
    labels = np.arange(people) % 2
    X = _features(labels, width)
    pairs = [pair for seed in range(repeats) for pair in Inner(np.arange(people), labels, seed).folds]
    folds = [FoldRows(*divmod(at, 5), *pair) for at, pair in enumerate(pairs)]
    calibrated = CalibratedClassifierCV(make_pipeline(StandardScaler(), model()), ensemble=False)

    def plain(jobs):
        return cross_validate(calibrated, X, labels, cv=pairs, scoring="roc_auc", n_jobs=jobs)["test_score"].mean()

    def ours():
        blocks = {"m@ready": Block.from_values("m@ready", X.astype(np.float32))}
        system = System("m", HEADS.build("sklearn", {"classifier": model.__name__}), ("m@ready",), ("m",))
        with Pool() as pool:
            experiment = Experiment(blocks, Target("binary", 1.0 * labels, ("0", "1")), np.arange(people), folds)
            results = cross_predict([system], experiment, pool)["m"]
        return auc([one.tests[OBSERVED].values[:, 1] for one in results], labels, folds)

    with parallel_config("threading"):
        plain_seconds, theirs = min(timed(partial(plain, jobs)) for jobs in (1, 2))
    seconds, own = timed(ours)
    show(f"{model.__name__} as a head, {people:,} people", plain_seconds, seconds, f"AUC {theirs:.2f} and {own:.2f}")


def heads():
    _as_head(LogisticRegression, 38, 88, 5)
    _as_head(SVC, 1_000, 88, 1)


if __name__ == "__main__":
    main(ridge, logistic, heads)
