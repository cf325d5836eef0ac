"""Any scikit-learn estimator as a head, with univariate selection."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, JsonValue, PositiveInt, model_validator
from scipy.sparse import csr_array
from scipy.special import xlogy

from trimodal.errors import UserError, suggest
from trimodal.learning.calibration import held_out_loss, softmax
from trimodal.learning.learner import Blocks, Fitted, Inner, Learner, State
from trimodal.learning.scaling import Scaler
from trimodal.learning.target import Target

Ranker = Literal["fisher", "mutual_information", "pearson"]

_IF_SAVED = "For a saved model, install the version of scikit-learn that its run.json names."
_PLAIN_MODULES = ("linear_model", "svm", "discriminant_analysis", "tree", "neighbors", "cross_decomposition")
"""Of scikit-learn: those whose estimators are single models, and so quick on few rows."""


class EstimatorHead(Learner):
    """Scaling, selection and an estimator on a session's pooled features. Subclass it for an estimator of your own."""

    trusted: ClassVar[tuple[str, ...]] = ()
    """Full names of what a saved estimator may hold beyond its own class and scikit-learn's classes."""

    selection: Ranker | None = None
    """Rank the features on the training people, and keep the best. Default: keep all."""
    counts: list[PositiveInt] = Field([1, 2, 5, 10, 20, 50, 100], min_length=1)
    """How many features to keep. Inner folds choose among these, the smallest on a tie."""

    @abstractmethod
    def estimator(self, classify: bool) -> Any:
        """A new, unfitted classifier or regressor."""

    def fit(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> Fitted:
        (block,) = blocks
        count = self._best_count(blocks, target, inner, seed) if self.selection else None
        return self._fit(*self._ranked(block.matrix, block.scaling, target), count, target, seed)

    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        from trimodal.heads.estimator_storage import load_estimator

        estimator = None
        if "estimator" in arrays:
            estimator = load_estimator(arrays, len(arrays["columns"]), self.trusted_in(arrays))
        return Estimated(Scaler.restore(arrays), arrays["columns"], estimator, arrays["prior"], self.calibrate)

    def trusted_in(self, arrays: dict[str, np.ndarray]) -> list[str]:
        """What this saved estimator may hold beyond scikit-learn's classes."""
        own = type(self.estimator(len(arrays["prior"]) > 1))
        return [*self.trusted, f"{own.__module__}.{own.__name__}"]

    def scaler(self, values: np.ndarray | csr_array, scaling: str, target: Target) -> Scaler:
        return Scaler.fit(values, scaling)

    def _ranked(
        self, values: np.ndarray | csr_array, scaling: str, target: Target
    ) -> tuple[Scaler, np.ndarray, np.ndarray]:
        """The scaler, the scaled values, and their columns in the order of merit."""
        scaler = self.scaler(values, scaling, target)
        scaled = scaler(values)
        order = rank_features(scaled, target, self.selection) if self.selection else np.arange(scaled.shape[1])
        return scaler, scaled, order

    def _fit(
        self, scaler: Scaler, scaled: np.ndarray, order: np.ndarray, count: int | None, target: Target, seed: int
    ) -> "Estimated":
        classify, columns = target.kind != "score", order[:count]
        estimator = self.estimator(classify)
        if not len(columns) or target.values.min() == target.values.max():
            return Estimated(scaler, columns, None, target.prior(), self.calibrate)
        unseeded = [key for key, value in estimator.get_params().items() if "random_state" in key and value is None]
        try:
            estimator.set_params(**dict.fromkeys(unseeded, seed))
            estimator.fit(
                scaled[:, columns] if self.selection else scaled,
                target.values.astype(int) if classify else target.values,
            )
        except ValueError as error:
            raise _refusal(estimator, error) from None
        return Estimated(scaler, columns, estimator, target.prior(), self.calibrate)

    def _best_count(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> int:
        """A count that the estimator refuses, as PLS does fewer features than components, drops out."""
        (block,) = blocks
        counts = sorted({min(count, block.width) for count in self.counts})
        if len(counts) == 1:
            return counts[0]
        found = {count: np.empty((len(block), target.width)) for count in counts}
        for rows, held in inner.folds:
            own = target.take(rows)
            scaler, scaled, order = self._ranked(block.matrix[rows], block.scaling, own)
            unseen = scaler(block.matrix[held])
            for count in list(found):
                try:
                    found[count][held] = self._fit(scaler, scaled, order, count, own, seed).of_scaled(unseen)
                except UserError:
                    del found[count]
                    if not found:
                        raise
        return min(found, key=lambda count: round(held_out_loss(found[count], target, self.calibrate), 9))


@dataclass(frozen=True, eq=False)
class Estimated(Fitted):
    """Nearest neighbours and kernel machines consist of scaled training rows, so their state holds some."""

    scaler: Scaler
    columns: np.ndarray
    """The selected ones among the scaler's columns, the best first."""
    estimator: Any
    """None if no feature varied, or only one class occurred, which leaves the prior."""
    prior: np.ndarray
    calibrated: bool

    def predict(self, blocks: Blocks) -> np.ndarray:
        (block,) = blocks
        predictions = np.full((len(block), len(self.prior)), np.nan)
        if block.present.any():
            predictions[block.present] = self.of_scaled(self.scaler(block.measured()))
        return predictions

    def of_scaled(self, scaled: np.ndarray) -> np.ndarray:
        if self.estimator is None:
            return np.tile(self.prior, (len(scaled), 1))
        try:
            if len(self.prior) == 1:
                return self.estimator.predict(scaled[:, self.columns]).reshape(-1, 1)
            probabilities = np.zeros((len(scaled), len(self.prior)))
            probabilities[:, self.estimator.classes_] = self._probabilities(scaled[:, self.columns])
        except ValueError as error:
            raise _refusal(self.estimator, error) from None
        return probabilities

    def _probabilities(self, values: np.ndarray) -> np.ndarray:
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(values)
        if not self.calibrated:
            raise ValueError("it gives no probabilities, so it needs `calibrate = true`")
        if not hasattr(self.estimator, "decision_function"):
            return self.estimator.predict(values)[:, None] == self.estimator.classes_
        margins = self.estimator.decision_function(values)
        return softmax(margins if margins.ndim > 1 else np.c_[np.zeros(len(margins)), margins])

    def state(self) -> State:
        from trimodal.heads.estimator_storage import save_estimator

        saved = {} if self.estimator is None else save_estimator(self.estimator, len(self.columns))
        return {}, {"columns": self.columns, "prior": self.prior, **self.scaler.arrays(), **saved}

    def parameters(self) -> int:
        """Estimators have no common count, so this is the number of features that it reads."""
        return len(self.columns)


class Sklearn(EstimatorHead):
    """A scikit-learn classifier for classes, or regressor for a score, named by its class."""

    classifier: str = "LogisticRegression"
    """Used for classes, such as `LinearDiscriminantAnalysis` or `SVC`."""
    classifier_parameters: dict[str, JsonValue] = {}
    """Its constructor's arguments."""
    regressor: str = "Ridge"
    """Used for a score, such as `PLSRegression` or `SVR`."""
    regressor_parameters: dict[str, JsonValue] = {}
    """Its constructor's arguments."""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        self.estimator(True)
        self.estimator(False)
        return self

    def estimator(self, classify: bool) -> Any:
        role = "classifier" if classify else "regressor"
        name = getattr(self, role)
        if not (found := _plain_estimator(name, role) or _estimators(role).get(name)):
            raise UserError(f"'{name}' is not a scikit-learn {role}. {suggest(name, _estimators(role))} {_IF_SAVED}")
        try:
            return found(**getattr(self, f"{role}_parameters"))
        except TypeError as error:
            raise UserError(f"{role}_parameters: {error}. See scikit-learn's page on {name}. {_IF_SAVED}") from None

    def effort(self, blocks: Blocks) -> float:
        """Unknown for ensembles, and for estimators that cross-validate themselves."""
        names = {"classifier": self.classifier, "regressor": self.regressor}
        if not all(_plain_estimator(name, role) and not name.endswith("CV") for role, name in names.items()):
            return super().effort(blocks)
        fits = 6 * (1 + 5 * len(self.counts) if self.selection else 1)
        return fits * (3e-3 + 3e-10 * len(blocks[0]) ** 2 * blocks[0].width)


@cache
def _plain_estimator(name: str, role: str) -> type | None:
    """Found without the import of all of scikit-learn."""
    from sklearn.base import ClassifierMixin, RegressorMixin

    for module in _PLAIN_MODULES:
        if isinstance(found := vars(import_module(f"sklearn.{module}")).get(name), type):
            return found if issubclass(found, ClassifierMixin if role == "classifier" else RegressorMixin) else None
    return None


@cache
def _estimators(role: str) -> dict[str, type]:
    from sklearn.utils import all_estimators

    return dict(all_estimators(role))


def _refusal(estimator: Any, error: ValueError) -> UserError:
    return UserError(f"{type(estimator).__name__} cannot be used as set: {str(error).rstrip('.')}. Change the head.")


def rank_features(values: np.ndarray, target: Target, ranker: Ranker) -> np.ndarray:
    """The columns of `values`, the most informative first."""
    from sklearn.feature_selection import f_classif, r_regression

    if not values.size or not np.ptp(target.values):
        return np.arange(values.shape[1])
    if ranker == "mutual_information":
        merit = _information(values, target)
    elif ranker == "pearson" and not target.unordered:  # for categories, F ranks as the multiple correlation does
        merit = np.abs(r_regression(values, target.values))
    else:
        # Without variance inside the classes, F is infinite, or huge with the sign of a rounding error.
        with np.errstate(divide="ignore"):
            merit = np.abs(
                f_classif(values, _median_split(target.values) if target.kind == "score" else target.values)[0]
            )
    return np.argsort(-merit, kind="stable")


def _median_split(scores: np.ndarray) -> np.ndarray:
    """As even as the ties allow."""
    middle = np.median(scores)
    return min(scores > middle, scores >= middle, key=lambda upper: abs(upper.mean() - 0.5))


def _information(values: np.ndarray, target: Target) -> np.ndarray:
    """From a table of equally filled bins, about five rows to a cell."""
    # scikit-learn's `mutual_info_classif` takes one column at a time: over a second for `lmhi`, against milliseconds.
    bins = int(np.clip(np.sqrt(len(values) / 5), 2, 16))
    labels = _binned(target.values, bins) if target.kind == "score" else target.values.astype(int)
    levels, dims = labels.max() + 1, values.shape[1]
    cells = (np.arange(dims) * bins + _binned(values, bins)) * levels + labels[:, None]
    joint = np.bincount(cells.ravel(), minlength=dims * bins * levels).reshape(dims, bins, levels) / len(values)
    by_bin, by_label = joint.sum(axis=2), joint.sum(axis=1)
    return xlogy(joint, joint).sum(axis=(1, 2)) - sum(xlogy(one, one).sum(axis=1) for one in (by_bin, by_label))


def _binned(values: np.ndarray, bins: int) -> np.ndarray:
    return (values > np.quantile(values, np.arange(1, bins) / bins, axis=0)[:, None]).sum(axis=0)
