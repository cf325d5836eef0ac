"""An estimator object or a pipeline as a head."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from trimodal.errors import UserError
from trimodal.heads.estimator import Estimated, EstimatorHead
from trimodal.heads.given import AS_DESCRIPTION, Given, described, given_by
from trimodal.learning.learner import Blocks, Fitted, Inner, State
from trimodal.learning.scaling import Scaler
from trimodal.learning.target import Target
from trimodal.records import measured_mean

_SCORE_FUNCTIONS = ("chi2", "f_classif", "f_regression", "r_regression")
_TRIAL_SHAPE = 60, 30


def _take(estimator: Any) -> Given:
    from sklearn.base import clone

    if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in ("fit", "predict", "get_params")):
        raise ValueError("give an estimator object, such as SVC(), that has `fit`, `predict` and `get_params`.")
    code: list[Any] = []
    unfitted = clone(estimator)
    return Given.of(unfitted, described(unfitted, code), code)


GivenEstimator = Annotated[Given, given_by(_take), AS_DESCRIPTION]


class EstimatorObject(EstimatorHead):
    """An estimator or a pipeline given in Python, as `overrides={"heads.NAME": estimator}`. Each fit has a clone."""

    trusted = (
        "numpy.dtype",
        *(f"sklearn.feature_selection._univariate_selection.{name}" for name in _SCORE_FUNCTIONS),
        *(f"sklearn.feature_selection._mutual_info.mutual_info_{name}" for name in ("classif", "regression")),
    )

    classifier: GivenEstimator | None = None
    """The object that is used for classes."""
    regressor: GivenEstimator | None = None
    """The object that is used for a score."""
    scale: bool | None = None
    """Standardise the features first, and drop the constant ones. Default: unless the object is or holds a pipeline,
    which gets every column in its place and units. Word counts always become TF-IDF."""

    def check(self, target: Target) -> None:
        self._given(target.kind != "score")

    def estimator(self, classify: bool) -> Any:
        from sklearn.base import clone

        return clone(self._given(classify).needed())

    def fit(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> Fitted:
        return _Savable(**vars(super().fit(blocks, target, inner, seed)))

    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        from trimodal.heads.estimator_storage import answers_as_saved

        if "unsaved" in facts:
            raise _UnsavableError(facts["unsaved"])
        fitted = super().restore(facts, arrays)
        assert isinstance(fitted, Estimated)
        if facts["own code"] and not answers_as_saved(fitted.estimator, arrays, len(fitted.columns)):
            raise UserError("The estimator no longer computes what it did in the run. Give its code as it was.")
        return replace(fitted, scaler=_Unscaled(**vars(fitted.scaler))) if facts["unscaled"] else fitted

    def trusted_in(self, arrays: dict[str, np.ndarray]) -> list[str]:
        """Classes from outside scikit-learn are trusted only if the caller has given the object too."""
        from trimodal.heads.estimator_storage import foreign_names

        if not foreign_names(arrays["estimator"].tobytes(), self.trusted):
            return list(self.trusted)
        return [*self.trusted, *self._foreign(len(arrays["prior"]) > 1, len(arrays["columns"]))]

    def caution_on_saving(self, target: Target) -> str:
        name = self._given(classify := target.kind != "score").name
        try:
            foreign = self._foreign(classify, _TRIAL_SHAPE[1])
        except _UnsavableError as error:
            return (
                f"{name} cannot be saved without pickle ({error.cause}). The run will give all its results, but "
                f"no model for `predict` or `validate`. {_TO_SAVE}"
            )
        if not foreign:
            return ""
        return f"{name} holds {foreign[0]}, so `predict` and `validate` will need the same object in `overrides`."

    def _foreign(self, classify: bool, features: int) -> list[str]:
        """What it holds from outside scikit-learn, after a trial fit on made-up rows if it accepts those."""
        from trimodal.heads.estimator_storage import foreign_names

        estimator, rows = self.estimator(classify), _TRIAL_SHAPE[0]
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            estimator.fit(np.random.default_rng(0).random((rows, features)), np.arange(rows) % 2)
        return foreign_names(_saved(estimator, reopen=True), self.trusted)

    def _given(self, classify: bool) -> Given:
        if given := self.classifier if classify else self.regressor:
            return given
        wanted, kind = ("classifier", "classes") if classify else ("regressor", "a score")
        raise UserError(f"predicting {kind} takes a {wanted}, and this head has none. Give one as its `{wanted}`.")

    def scaler(self, values: np.ndarray, scaling: str, target: Target) -> Scaler:
        from sklearn.pipeline import Pipeline

        estimator = self._given(target.kind != "score").needed()
        piped = any(isinstance(part, Pipeline) for part in (estimator, *estimator.get_params().values()))
        if not piped if self.scale is None else self.scale:
            return Scaler.fit(values, scaling)
        if scaling == "counts":  # not centred, since naive Bayes, `chi2` and NMF refuse negative values
            tfidf = Scaler.fit(values, scaling)
            return replace(tfidf, centre=np.zeros_like(tfidf.centre))
        dims = values.shape[1]
        return _Unscaled(np.arange(dims), np.nan_to_num(measured_mean(values.astype(float))), np.ones(dims), False)


class InMemory(EstimatorObject):
    """For a model that is never written to a file. Its state is the fitted object, whatever that holds."""

    def fit(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> Fitted:
        return _Kept(**vars(super().fit(blocks, target, inner, seed)))

    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        return facts["itself"]


@dataclass(frozen=True, eq=False)
class _Kept(Estimated):
    def state(self) -> State:
        return {"itself": self}, {}


_TO_SAVE = "Define its classes and functions at the top of a module or script, with no lambda, and repeat the run."


class _UnsavableError(UserError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"The estimator could not be saved without pickle ({cause}). {_TO_SAVE}")
        self.cause = cause


def _saved(estimator: Any, reopen: bool) -> bytes:
    """As skops saves it. A worker cannot `reopen` it, since it cannot look up what a script or a notebook defines."""
    import skops.io

    try:
        saved = skops.io.dumps(estimator)
        if reopen:
            skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    except Exception as error:  # any class's own `__getstate__` and `__setstate__` run here
        raise _UnsavableError(f"{type(error).__name__}: {error}") from None
    return saved


class _Unscaled(Scaler):
    """It only gives the training mean to what was not measured."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), self.centre, values)


@dataclass(frozen=True, eq=False)
class _Savable(Estimated):
    """An object that cannot be saved costs the saved model, and not the run."""

    def state(self) -> State:
        from trimodal.heads.estimator_storage import foreign_names

        try:
            foreign = foreign_names(_saved(self.estimator, reopen=False), EstimatorObject.trusted)
        except _UnsavableError as error:
            return {"unsaved": error.cause}, {}
        return {"unscaled": isinstance(self.scaler, _Unscaled), "own code": bool(foreign)}, super().state()[1]
