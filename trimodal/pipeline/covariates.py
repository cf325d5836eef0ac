"""The columns of a corpus that the evidence looks at, beside the target."""

import numpy as np
import pandas as pd

from trimodal.corpora.corpus import Corpus
from trimodal.errors import UserError
from trimodal.learning.target import Target
from trimodal.stats.confounds import ACQUISITION, DEMOGRAPHICS
from trimodal.stats.settings import EvidenceSettings
from trimodal.tables import normalise_name

_MISLABELLED = 0.02
"""Released labels disagree with their own questionnaire now and then."""


def covariates_of(corpus: Corpus, target: Target, settings: EvidenceSettings) -> pd.DataFrame:
    """`participant`, `session`, and the demographics, acquisition columns and further subgroups that the data have."""
    names = [name for name in (*DEMOGRAPHICS, *ACQUISITION) if name in corpus.columns]
    names += [_spelt_as_in(corpus, name) for name in settings.subgroups]
    columns = {name: corpus.column(name) for name in names if name != target.settings.column}
    return corpus.sessions.assign(**{name: _one_type(column) for name, column in columns.items()})


def questionnaire_of(corpus: Corpus, target: Target, name: str, in_split: np.ndarray) -> np.ndarray:
    """The named scores, unless they define the label: comparing with them would then be circular."""
    column = corpus.column(_spelt_as_in(corpus, name))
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
    for lowest in np.unique(target.values)[1:]:
        above = target.values >= lowest
        errors = (~above).sum() + np.cumsum(np.bincount(levels, np.where(above, 1, -1)))[:-1]
        if min(errors.min(), len(scores) - errors.max()) > _MISLABELLED * min(len(scores), 3 * above.sum()):
            return False
    return True


def _one_type(column: pd.Series) -> pd.Series:
    numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    return column.where(np.isfinite(column)) if numeric else column.map(str, na_action="ignore")


def _spelt_as_in(corpus: Corpus, name: str) -> str:
    return {normalise_name(column): column for column in corpus.columns}.get(normalise_name(name), name)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
