"""Covariates as columns to adjust for, and whether one of them nearly fixes the label."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import betainc

from trimodal.errors import UserError
from trimodal.media.headers import HEADER_FACTS
from trimodal.tables import normalise_name

DEMOGRAPHICS = ("age", "sex", "education")
ACQUISITION = ("site", "device", *HEADER_FACTS)
VISIT_ORDER = "visit order"
DURATION, RECORDING_DURATION = "duration", "recording duration"
"""The length of a session's recordings has the second name where a user's column, as of an illness, has the first."""
Terms = Mapping[str, np.ndarray]
"""For each covariate, sessions x the columns that stand for it."""

_MOST_CODES = 5
_MOST_INDICATORS = 50
_PEOPLE_A_KNOT, _MOST_KNOTS = 40, 4
_CONFOUNDED_FROM = 0.7
"""The proportion of the label's variance. Two equal sites reach it if under 8% of people are at the other class's."""
_FEWEST_FREE = 8
_WIDEST_PRODUCT = 24
_LARGEST = 1e30
FURTHER_P = 0.005
"""The p-value below which one of the `further_terms` is adjusted for."""


def as_covariate(column: pd.Series) -> pd.Series:
    """Numbers, or categories that each have one spelling. A top-coded `90+` is 90."""
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        return column.where(column.abs() < _LARGEST)
    text = column.map(lambda value: " ".join(str(value).split()), na_action="ignore").astype(object)
    numbers = pd.to_numeric(text.str.strip("+<>=≤≥ "), errors="coerce")
    if column.name in ACQUISITION or numbers.nunique() <= _MOST_CODES or 2 * numbers.count() <= text.count():
        return text.groupby(text.str.casefold()).transform("first")
    if len(words := text[text.notna() & numbers.isna()]):
        raise UserError(
            f"Column '{column.name}' holds numbers, but also '{words.iloc[0]}', so it cannot be adjusted for. "
            "Write a number there, or leave the cell empty."
        )
    return as_covariate(numbers)


def adjusted_for(covariates: pd.DataFrame, named: Sequence[str]) -> pd.DataFrame:
    """The columns that count as known covariates, out of those that subgroups are formed by."""
    wanted = {*DEMOGRAPHICS, *ACQUISITION, VISIT_ORDER, *map(normalise_name, named)}
    return covariates[[name for name in covariates if name in wanted or normalise_name(name) in wanted]]


def visit_order(sessions: pd.DataFrame) -> pd.Series | None:
    """Each session's place among visits, if all are numbered or dated and somebody has several. Else None."""
    names, people = sessions["session"].astype(str), sessions["participant"]
    if not people.duplicated().any():
        return None
    numbered = names.str.extract(r"^(\D*)(\d+)$")
    if numbered[0].notna().all() and numbered[0].str.casefold().nunique() == 1:
        order = numbered[1].astype(float)
        if order.nunique() <= 2 * people.value_counts().max():  # visits of the study, not serial numbers
            return order.rename(VISIT_ORDER)
    elif names.str.match(r"\d{4}-\d\d-\d\d").all():
        order = pd.to_datetime(names, format="ISO8601", errors="coerce", utc=True)
    else:
        return None
    return order.groupby(people).rank().rename(VISIT_ORDER)


def is_measurement(column: pd.Series) -> bool:
    """Whether its numbers are measurements. A few distinct ones, or those of a site or device, are codes."""
    numeric = pd.api.types.is_numeric_dtype(column)
    return numeric and column.name not in ACQUISITION and column.nunique() > _MOST_CODES


def as_columns(column: pd.Series) -> np.ndarray:
    """Sessions x columns: a measurement as it is, and categories as indicators."""
    return column.to_numpy(dtype=float)[:, None] if is_measurement(column) else indicators(column)


def indicators(column: pd.Series) -> np.ndarray:
    """A column of 0 and 1 for each of the commonest values; NaN where the value is unknown."""
    codes = pd.factorize(column, sort=True)[0]
    commonest = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:_MOST_INDICATORS]
    return np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.sort(commonest))


def curve(values: np.ndarray, people: int) -> np.ndarray:
    """A cubic spline's basis, the straight line first, with more knots for more people."""
    scaled = (values - values.mean()) / (values.std() or 1)
    knots = np.quantile(scaled, np.linspace(0, 1, min(people // _PEOPLE_A_KNOT, _MOST_KNOTS) + 2)[1:-1])
    return np.column_stack([scaled, scaled**2, scaled**3, np.maximum(scaled[:, None] - knots, 0) ** 3])


def terms_of(covariates: pd.DataFrame, people: np.ndarray, fewest: int = 2) -> dict[str, np.ndarray]:
    """Of those that vary. An unknown value is a category of its own, so it drops nobody.

    Values that under `fewest` people have are pooled.
    """
    terms = {}
    for name, column in covariates.items():
        unknown = column.isna().to_numpy()
        if is_measurement(column):
            filled = column.fillna(column.median()).to_numpy(dtype=float)
            found = np.column_stack([curve(filled, len(np.unique(people))), unknown])
        else:
            holders = pd.Series(people).groupby(column.to_numpy()).nunique()
            common = column.where(column.isin(holders.index[holders >= fewest]))
            found = np.column_stack([np.nan_to_num(indicators(common)), unknown])
        if (varies := np.ptp(found, axis=0) > 0).any():
            terms[str(name)] = found[:, varies]
    return terms


def further_terms(terms: Terms) -> list[np.ndarray]:
    """What to adjust for only on clear evidence: products of two covariates, and numbers that may be codes."""
    further, simple = [], []
    for columns in terms.values():
        levels = np.unique(columns[:, 0], return_inverse=True)[1]
        is_curve = levels.max() > 1
        simple.append((columns - columns.mean(axis=0))[:, : 2 if is_curve else None])
        if is_curve and 3 * levels.max() < len(levels):
            further.append(indicators(pd.Series(levels)))
    products = ((one[:, :, None] * other[:, None]).reshape(len(one), -1) for one, other in combinations(simple, 2))
    return further + [columns for columns in products if columns.shape[1] <= _WIDEST_PRODUCT]


def beta_p(explained: float, width: float, free: float) -> float:
    """How often `width` random directions, of `free`, explain so large a proportion."""
    return float(betainc((free - width) / 2, width / 2, np.clip(1 - explained, 0, 1)))


def without(basis: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return columns - basis @ (basis.T @ columns)


def orthonormal(columns: np.ndarray, apart_from: np.ndarray | None = None) -> np.ndarray:
    """A basis of what the columns add to the orthonormal ones in `apart_from`; by default, to a constant."""
    if apart_from is None:
        apart_from = np.full((len(columns), 1), len(columns) ** -0.5)
    lengths = np.linalg.norm(columns, axis=0)
    scaled = columns / np.where(lengths > 0, lengths, 1)
    basis, strengths, _ = np.linalg.svd(without(apart_from, scaled), full_matrices=False)
    return basis[:, strengths > 1e-7]


def confounding(terms: Terms, truth: np.ndarray, people: np.ndarray) -> list[str]:
    """The covariates that so nearly fix the label, alone or else together, that little is left to compare."""
    explained = {name: _adjusted_r2(columns, truth, people) for name, columns in terms.items()}
    if alone := [name for name, r2 in explained.items() if r2 > _CONFOUNDED_FROM]:
        return alone
    related = [name for name, r2 in explained.items() if r2 > 0.1]
    if related and _adjusted_r2(np.hstack([terms[name] for name in related]), truth, people) > _CONFOUNDED_FROM:
        return related
    return []


def _adjusted_r2(columns: np.ndarray, truth: np.ndarray, people: np.ndarray) -> float:
    """Less what so many columns explain by chance. A person's identical sessions count once."""
    distinct = np.unique(np.column_stack([people, truth, columns]), axis=0)
    basis, centred = orthonormal(distinct[:, 2:]), distinct[:, 1] - distinct[:, 1].mean()
    free = len(distinct) - 1 - basis.shape[1]
    if free < _FEWEST_FREE or not centred.any():
        return 0.0
    unexplained = 1 - ((basis.T @ centred) ** 2).sum() / (centred @ centred)
    return float(1 - unexplained * (len(distinct) - 1) / free)
