"""Taking out of a feature set whatever the covariates and the other feature sets explain.

Covariates and single features are regressed out in full, where they go with the label or with the feature set (double
selection). The other feature sets as wholes are too wide for that, and are random effects: ridge regression.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

from trimodal.learning.sparse import Matrix, gram
from trimodal.stats.covariates import FURTHER_P, beta_p, curve, orthonormal, without

Level = Callable[[np.ndarray], np.ndarray]
"""From sessions x columns to the rows that are analysed: people's means, or contrasts within people."""

_LEADING = 5
"""Principal components that are examined one by one."""
_COVARIATE_P, _WIDE_COVARIATE_P, _FEATURE_P = 0.1, 0.03, 0.04
_WIDE_FROM = 6
_FEATURES_AT_ONCE, _ROUNDS = 4, 3
_RATIOS = np.r_[0, 2.0 ** np.arange(-6, 14, 0.25)]
"""Of explained to unexplained variance."""
_OWN_FIT_FROM = 5.0
"""The fall in deviance from which a leading component gets a model of its own."""
_LABEL_RIDGE_ROWS = (50, 150)
"""Between these sizes the label's own ridge is phased in. In fewer rows it costs more power than it gives safety."""


@dataclass(frozen=True, eq=False)
class Residuals:
    label: np.ndarray
    features: np.ndarray
    fixed: np.ndarray
    """An orthonormal basis of the columns that were regressed out in full."""
    shrunk: np.ndarray
    """An orthonormal basis of the directions that ridge regression shrank."""


@dataclass(frozen=True, eq=False)
class _Ridge:
    """A random-effects model: along each of a source's components, the variance is 1 + ratio x eigenvalue."""

    vectors: np.ndarray
    eigenvalues: np.ndarray
    ratio: float
    deviance: float

    def shrink(self, columns: np.ndarray, power: float) -> np.ndarray:
        """With a power of 1, ridge's residuals. With a half, rows that are independent under the model."""
        removed = 1 - (1 + self.ratio * self.eigenvalues) ** -power
        return columns - self.vectors @ (removed[:, None] * (self.vectors.T @ columns))

    def residuals(self, columns: np.ndarray, power: float) -> np.ndarray:
        """Scaled to the size of what the source leaves unexplained."""
        shrunk = self.shrink(columns, power)
        return shrunk * np.linalg.norm(self.shrink(columns, 0.5)) / (np.linalg.norm(shrunk) or 1)


class _Sources:
    """The other feature sets, apart from the fixed columns."""

    def __init__(self, sources: Sequence[np.ndarray], fixed: np.ndarray) -> None:
        self.free = len(fixed) - fixed.shape[1]
        spectra = (principal(without(fixed, source)) for source in sources)
        self.spectra = [(vectors, squares * self.free / (squares.sum() or 1)) for vectors, squares in spectra]

    def likeliest(self, columns: np.ndarray) -> _Ridge:
        fits = []
        for vectors, eigenvalues in self.spectra:
            deviances = self.deviances(vectors, eigenvalues, _RATIOS, columns)
            fits.append(_Ridge(vectors, eigenvalues, _RATIOS[deviances.argmin()], deviances.min()))
        return min(fits, key=lambda fit: fit.deviance)

    def deviances(
        self, vectors: np.ndarray, eigenvalues: np.ndarray, ratios: np.ndarray, columns: np.ndarray, each: bool = False
    ) -> np.ndarray:
        """Up to a constant, for each ratio: of all columns on one scale, or of `each` alone."""
        along, variances = (vectors.T @ columns) ** 2, 1 + ratios[:, None] * eigenvalues
        squares = (1 / variances) @ along + np.maximum((columns**2).sum(axis=0) - along.sum(axis=0), 0)
        squares = squares if each else squares.sum(axis=1, keepdims=True)
        return self.free * np.log(squares + 1e-300) + np.log(variances).sum(axis=1, keepdims=True)

    def own_fits(self, columns: np.ndarray, pooled: _Ridge, margin: float) -> dict[int, _Ridge]:
        """A model of its own for each column that the sources explain clearly better than they do all columns."""
        (best,) = (
            self.deviances(pooled.vectors, pooled.eigenvalues, np.array([pooled.ratio]), columns, each=True) - margin
        )
        fits = {}
        for vectors, eigenvalues in self.spectra:
            deviances = self.deviances(vectors, eigenvalues, _RATIOS, columns, each=True)
            ratios, least = _RATIOS[deviances.argmin(axis=0)], deviances.min(axis=0)
            for at in np.flatnonzero((least < best) & (ratios > pooled.ratio)).tolist():
                fits[at], best[at] = _Ridge(vectors, eigenvalues, ratios[at], least[at]), least[at]
        return fits

    def left_over(self, own: np.ndarray) -> tuple[np.ndarray, _Ridge]:
        """What the sources do not explain of the features, and the model of most of them.

        A leading component or a single column that they explain well is shrunk twice: the direction that it copies may
        be the very one that predicts the label.
        """
        leading = _components(own)[:, :_LEADING]
        fits = self.own_fits(leading, self.likeliest(own), _OWN_FIT_FROM)
        apart = [fit.residuals(leading[:, [at]], 2) for at, fit in fits.items()]
        own = without(_unit(leading[:, list(fits)]), own)
        fits = self.own_fits(own, self.likeliest(own), _OWN_FIT_FROM + 2 * np.log(max(own.shape[1], 1)))
        apart += [fit.residuals(own[:, [at]], 2) for at, fit in fits.items()]
        own = np.delete(own, list(fits), axis=1)
        pooled = self.likeliest(own)
        return np.hstack([*apart, pooled.residuals(own, 1)]), pooled


def residuals(
    level: Level,
    label: np.ndarray,
    features: np.ndarray,
    covariates: Sequence[np.ndarray],
    further: Sequence[np.ndarray],
    single: np.ndarray,
    sources: Sequence[np.ndarray],
) -> Residuals:
    """`single` holds the other feature sets' own columns, and `sources` the ways in which they may act as wholes."""
    truth, own = level(label[:, None]), level(features)
    constant = orthonormal(level(np.ones((len(label), 1))).round(9), np.empty((len(own), 0)))
    fixed = _with_covariates(constant, truth, own, [level(one) for one in covariates])
    fixed = _with_covariates(fixed, truth, own, [level(one) for one in further], FURTHER_P)
    if not sources:
        return Residuals(without(fixed, truth)[:, 0], without(fixed, own), fixed, fixed[:, :0])

    sources, candidates = [level(source) for source in sources], level(single)
    for rounds_left in reversed(range(_ROUNDS + 1)):
        truth, own, models = without(fixed, truth), without(fixed, own), _Sources(sources, fixed)
        on_label = models.likeliest(truth)
        if not rounds_left or models.free - _FEATURES_AT_ONCE < len(own) / 2:
            break
        pooled, leading = models.likeliest(own), _components(own)[:, :_LEADING]
        fits = models.own_fits(leading, pooled, _OWN_FIT_FROM)
        outcomes = [(on_label, truth), *((fits.get(at, pooled), leading[:, [at]]) for at in range(leading.shape[1]))]
        if not (chosen := _single_features(without(fixed, candidates), outcomes, models.free)):
            break
        fixed = np.hstack([fixed, orthonormal(candidates[:, chosen], fixed)])
        fixed = _with_covariates(fixed, truth, own, [level(curve(single[:, at], len(own))) for at in chosen])

    own, pooled = models.left_over(own)
    # Half of the label's ridge makes its rows independent, as sign flips need. The features take the other half.
    power = float(np.interp(len(own), _LABEL_RIDGE_ROWS, (0, 0.5)))
    return Residuals(on_label.shrink(truth, power)[:, 0], on_label.shrink(own, power), fixed, pooled.vectors)


def _with_covariates(
    fixed: np.ndarray, truth: np.ndarray, own: np.ndarray, groups: list[np.ndarray], limit: float | None = None
) -> np.ndarray:
    """Add each group of columns that goes with the label or with the features, the clearest first.

    One that goes with neither cannot make them go together, and adjusting for it would only cost power.
    """
    while groups and (free := len(own) - fixed.shape[1]) > 1:
        label, (components, squares) = _unit(without(fixed, truth)), principal(without(fixed, own))
        bases = [orthonormal(group, fixed) for group in groups]
        p_values = np.array([_covariate_p(basis, label, components, squares, free) for basis in bases])
        relative = p_values / [
            limit or (_COVARIATE_P if basis.shape[1] < _WIDE_FROM else _WIDE_COVARIATE_P) for basis in bases
        ]
        if relative.min() > 1:
            break
        fixed = np.hstack([fixed, bases[relative.argmin()]])
        del groups[relative.argmin()]
    return fixed


def _covariate_p(basis: np.ndarray, label: np.ndarray, components: np.ndarray, squares: np.ndarray, free: int) -> float:
    """The smallest of those for the label, for a leading component, and for the features as a whole."""
    width = basis.shape[1]
    if not 0 < width < free or not len(squares):
        return 1.0
    explained = ((basis.T @ components) ** 2).sum(axis=0)
    leading, dims = explained[:_LEADING], squares.sum() ** 2 / (squares**2).sum()
    return min(
        beta_p(((basis.T @ label) ** 2).sum(), width, free),
        2 * len(leading) * beta_p(leading.max(), width, free),
        2 * beta_p(explained @ squares / squares.sum(), width * dims, free * dims),
    )


def _single_features(candidates: np.ndarray, outcomes: Sequence[tuple[_Ridge, np.ndarray]], free: int) -> list[int]:
    """The few columns that explain one of the outcomes beyond its ridge model, after Bonferroni's correction."""
    best: tuple[float, list[int]] = (_FEATURE_P / len(outcomes), [])
    whitened: dict[_Ridge, np.ndarray] = {}
    for fit, outcome in outcomes:
        if fit not in whitened:
            whitened[fit] = _unit(fit.shrink(candidates, 0.5))
        columns, target, chosen = whitened[fit], _unit(fit.shrink(outcome, 0.5)), []
        left = target
        for count in range(1, min(_FEATURES_AT_ONCE, columns.shape[1]) + 1):
            chosen.append(int(np.abs(columns.T @ left).argmax()))
            left = without(orthonormal(columns[:, chosen], columns[:, :0]), target)
            p_value = comb(columns.shape[1], count) * beta_p((target**2).sum() - (left**2).sum(), count, free)
            if p_value * count < best[0]:
                best = p_value * count, list(chosen)
    return best[1]


def principal(columns: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Principal components of unit length and their sums of squares, the largest first, by the smaller Gram matrix."""
    wide = len(columns) <= columns.shape[1]
    squares, vectors = np.linalg.eigh(gram(columns if wide else columns.T))
    kept = np.flatnonzero(squares > 1e-10 * max(squares.max(initial=0), 1))[::-1]
    return vectors[:, kept] if wide else columns @ (vectors[:, kept] / np.sqrt(squares[kept])), squares[kept]


def _components(columns: np.ndarray) -> np.ndarray:
    vectors, squares = principal(columns)
    return vectors * np.sqrt(squares)


def _unit(columns: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(columns, axis=0)
    return columns / np.where(lengths > 1e-7, lengths, np.inf)
