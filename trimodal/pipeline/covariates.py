"""The columns of a corpus that the evidence looks at, beside the target."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trimodal.corpora.columns import COVARIATES, role_of
from trimodal.corpora.corpus import Corpus
from trimodal.corpora.labels import known_values
from trimodal.cross_validation.folds import FoldRows, first_repeat
from trimodal.errors import UserError
from trimodal.learning.target import Target
from trimodal.stats.covariates import VISIT_ORDER, as_covariate, visit_order
from trimodal.stats.settings import EvidenceSettings

_FEWEST_AT_A_SITE = 3
_MISLABELLED = 0.02
"""Released labels disagree with their own questionnaire now and then."""


def covariates_of(corpus: Corpus, target: Target, settings: EvidenceSettings) -> pd.DataFrame:
    """`participant`, `session`, the usual covariates that the data have, and the columns that the settings name."""
    usual = {name: corpus.find_column(name) for name in COVARIATES}
    sources = {name: column for name, column in usual.items() if column}
    named = [spelt_as_in(corpus, name) for name in (*settings.subgroups, *settings.adjust)]
    sources |= {name: name for name in named if name not in sources.values()}
    sources = {name: source for name, source in sources.items() if source != target.settings.column}
    columns = {name: known_values(corpus, source, target.settings) for name, source in sources.items()}
    covariates = corpus.sessions.assign(**{name: as_covariate(column.rename(name)) for name, column in columns.items()})
    if corpus.named_sessions and (order := visit_order(corpus.sessions)) is not None:
        covariates[VISIT_ORDER] = order
    return covariates


def transfer_column(corpus: Corpus, target: Target, folds: Sequence[FoldRows]) -> str:
    """The column, such as `site`, whose groups the folds leave out whole; empty if there is none."""
    first = first_repeat(folds)
    if len(first) < 2:
        return ""
    rows = np.concatenate([fold.test for fold in first])
    number = np.repeat(np.arange(len(first)), [len(fold.test) for fold in first])
    people = corpus.sessions["participant"].iloc[rows].nunique()
    names = set(corpus.columns) - {target.settings.column}
    for name in sorted(names, key=lambda name: (role_of(name) != "site", name)):
        folds_of_groups = pd.Series(number).groupby(pd.factorize(corpus.column(name))[0][rows]).nunique()
        if (folds_of_groups == 1).all() and len(folds_of_groups) * _FEWEST_AT_A_SITE <= people:
            return name
    return ""


def questionnaire_of(corpus: Corpus, target: Target, name: str, in_split: np.ndarray) -> np.ndarray:
    """The named scores, unless they define the label: comparing with them would then be circular."""
    column = known_values(corpus, name, target.settings)
    if not pd.api.types.is_numeric_dtype(column):
        raise UserError(f"evidence.questionnaire: column '{name}' holds text. Name a column of scores.")
    scores = column.to_numpy(dtype=float)
    rows = in_split & target.labelled & ~np.isnan(scores)
    defining = {_letters(one) for one in (target.settings.column, target.settings.instrument) if one}
    if _letters(name) in defining or _reproduces(scores[rows], target.take(np.flatnonzero(rows))):
        raise UserError(
            f"evidence.questionnaire: '{name}' defines the label, or reproduces it, so nothing can add to it. "
            "Name another questionnaire, or none."
        )
    return scores


def _reproduces(scores: np.ndarray, target: Target) -> bool:
    """Whether the target is a rescaling of the scores, or each of its classes begins at a cut-off on them."""
    if len(np.unique(scores)) < 2 or len(np.unique(target.values)) < 2:
        return False
    if target.kind == "score":
        return bool(abs(np.corrcoef(scores, target.values)[0, 1]) > 1 - _MISLABELLED)
    levels = np.unique(scores, return_inverse=True)[1]
    classes = target.values
    if target.unordered:  # categories are ordered by their mean score
        classes = pd.Series(scores).groupby(classes).transform("mean").to_numpy()
    for lowest in np.unique(classes)[1:]:
        above = classes >= lowest
        errors = (~above).sum() + np.cumsum(np.bincount(levels, np.where(above, 1, -1)))[:-1]
        if min(errors.min(), len(scores) - errors.max()) > _MISLABELLED * min(len(scores), 3 * above.sum()):
            return False
    return bool(np.ptp(classes))


def spelt_as_in(corpus: Corpus, name: str) -> str:
    return corpus.find_column(name) or name


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
