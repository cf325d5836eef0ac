"""Which columns of a feature table are not measurements: labels, questionnaires, demographics and bookkeeping."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from trimodal.corpora.columns import COVARIATES, role_of
from trimodal.corpora.instruments import instrument_of
from trimodal.corpora.paths import words_of

LABEL = "a label or diagnosis"
QUESTIONNAIRE = "a questionnaire"
DEMOGRAPHIC = "a description of the person"
BOOKKEEPING = "bookkeeping"
_POSITION = "where the face is in the picture, or whose it is"
_WHOLE = "whole numbers or even steps, as codes and answers are, under a name that is no known measurement"
_CODE = "two codes, in a table of counts"
_FEWEST_TO_COMPARE = 8
_FEWEST_TO_COMPARE_CLASSES = 12
_MOST_CODES = 10
_SCREENED_ROWS = 24
_COUNTS_FROM_COLUMNS = 50
_MOST_STEPS = 80
_RARER_CODE = 0.3
"""A count that is 1 this often is sometimes 2."""

_ANYWHERE = {
    LABEL: "label labels diagnosis diagnosed diag dx mdd groundtruth diagnose diagnostico depressionswert",
    QUESTIONNAIRE: "phq bdi hamd hdrs hrsd madrs qids epds cesd hads dass gad hama pcl stai psqi moca mmse updrs ymrs "
    "panss bprs ctq ssrs panas whoqol shaps cgi questionnaire hamilton beck zung bfi neo neuroticism extraversion "
    "agreeableness conscientiousness promis rrs swls gaf sofas hoehn audit ucla wais",
    DEMOGRAPHIC: "age sex gender education bmi income ethnicity marital handedness medication antidepressant dob yob "
    "alter âge edad idade età leeftijd ålder sexe sexo geschlecht geslacht bildung escolaridad fsiq ledd",
    BOOKKEEPING: "id uuid unnamed timestamp filename fold",
}
"""Words that settle it wherever they stand in a name."""
_ALONE = {
    LABEL: "class target group grp outcome depressed depression dep severity condition case control patient healthy "
    "hc pd ptsd anxiety remission responder truth cohort arm prediction predicted gt ground gruppe groupe grupo",
    QUESTIONNAIRE: "item question ques sds gds bai pss clinician",
    DEMOGRAPHIC: "race ethnic male female birth born height weight smoker smoking meds medicated dose iq edu educ "
    "employment employed married school illness onset episodes language hospital clinic disease",
    BOOKKEEPING: "index idx row record participant subject speaker session visit wave timepoint trial take run task "
    "frame frames time date year month day week start end stop duration length file path name input split partition "
    "train test batch order version site device fps sampling samplerate confidence success",
}
"""Words that settle it if the rest of the name is numbers or `_FILLERS`: `group_code`, but not `group_delay`."""
_FILLERS = "no nr num number code coded is has in of at s sec secs seconds ms cm kg years yrs bin binary cat status "
_FILLERS += "type level score total sum z true approx recording audio video clip baseline enc encoded rating"
_EXACT = {
    LABEL: "y|y (true|pred)|status|response|emotion|(y )?pred( prob| proba| label)?|.*(诊断|组别|分组|标签).*",
    QUESTIONNAIRE: r"(total|sum|score|raw)( score)?( \d+)?|q \d+( \w)?|self report"
    r"|(who 5|k 10|scl 90|sf (12|36)|eq 5 d)\b.*|.*(量表|总分).*",
    DEMOGRAPHIC: r"((n|no|num|number|of|total|previous|prior|past|depressive) )*(episodes?|symptoms?|children|siblings"
    r"|hospitali[sz]ations?|admissions?|relapses|attempts|comorbidities|medications|drinks|cigarettes)( count| per .*)?"
    r"|.*(年龄|性别|教育|病程|学历).*",
    BOOKKEEPING: r"t|no|nr|level \d+|(sample|sampling|frame) rate",
}
_FACE_POSITION = re.compile(r"face (rect .*|score)|identity( \d+)?|lm mp .*|frame (height|width)")
_LANDMARK = re.compile(r"(mesh )?[xyz]( \d+)?")
_DESPITE_ITS_WORDS = re.compile(r".*\bage of acquisition\b.*|.*\bdiag cov\b.*|.+ words")
_MEASUREMENT = re.compile(
    r"^(?!.*\bscore\b).*\b(n|num|count|counts|cnt|wc|words?|tokens?|types|sentences?|utterances?|syllables?|nsyll|n?pauses?|fillers?"
    r"|blinks?|smiles?|nods?|peaks?|turns|pulses|periods|breaks|pronouns?|verbs?|nouns?|negations?|au|f [0-4]|pitch"
    r"|hz|db|sma|mfcc|jitter|shimmer|max|min|range|median|liwc|alpha|beta|theta|delta|gamma"
    r"|hesitations?|disfluenc\w+|u[hm]|laugh\w*|sighs?|silences?|interruptions?|repetitions?|vocab\w*|mlu|wpm|bpm"
    r"|(?<=. )ms$|response latency|iaf|rate|ratio|proportion|fraction"
    r"|crossings|saccades?|fixations?|gaze|spindles?|singular|plural|phonemes?"
    r"|characters|chars|adj|adjectives?|adv|adverbs?|prp|pron|propn|adp|det|intj|frowns?|gestures?|loudness|formants?)\b"
)


def _listed(words: Mapping[str, str]) -> dict[str, str]:
    return {word: reason for reason, listed in words.items() for word in listed.split()}


_REASON_ANYWHERE, _REASON_ALONE, _FILLER = _listed(_ANYWHERE), _listed(_ALONE), set(_FILLERS.split())


@lru_cache(2**15)
def reason_by_name(name: str, beside_action_units: bool = False) -> str | None:
    """Why a column of this name is no feature."""
    words = words_of(name)
    spaced = " ".join(words)
    if _FACE_POSITION.fullmatch(spaced) or (beside_action_units and _LANDMARK.fullmatch(spaced)):
        return _POSITION
    if _DESPITE_ITS_WORDS.fullmatch(spaced):
        return None
    if role := role_of(name):
        return DEMOGRAPHIC if role in COVARIATES else BOOKKEEPING
    if instrument_of(name) or instrument_of(re.sub(r"[\W_]*(item|q)?[\W_]*\d+[a-z]?$", "", name, flags=re.IGNORECASE)):
        return QUESTIONNAIRE
    if re.match(r"(phq|bdi|gad|hamd|madrs|cesd)(tot|sum|item|dep)", name.casefold()):
        return QUESTIONNAIRE
    uncut = (*words, *words_of(name.casefold()))  # `MoCA` is one word
    if reason := next((_REASON_ANYWHERE[word] for word in uncut if word in _REASON_ANYWHERE), None):
        return reason
    own = [word for word in words if word not in _FILLER and not word.isdecimal()]
    if own and all(word in _REASON_ALONE for word in own):
        return _REASON_ALONE[own[0]]
    return next((reason for reason, pattern in _EXACT.items() if re.fullmatch(pattern, spaced)), None)


def copies_of(values: np.ndarray, names: Sequence[str], known: Mapping[str, Sequence[Any]]) -> dict[str, str]:
    """The columns of rows x names that say exactly what a known column says, in any coding or unit; and which one."""
    found: dict[str, str] = {}
    for other, cells in known.items():
        column = pd.Series(cells, dtype=object)
        is_amount = all(isinstance(cell, int | float) for cell in column.dropna())
        codes, levels = pd.factorize(column.astype(float) if is_amount else column, sort=is_amount)
        order = np.flatnonzero(codes >= 0)[np.argsort(codes[codes >= 0], kind="stable")]
        is_coding = len(levels) <= min(_MOST_CODES, len(order) // 3)
        if len(order) < _FEWEST_TO_COMPARE_CLASSES or len(levels) < 2 or not (is_amount or is_coding):
            continue
        first = order[:_SCREENED_ROWS]
        for at in np.flatnonzero(_may_follow(values[first], codes[first], is_coding)).tolist():
            rows = order[~np.isnan(values[order, at])]
            is_comparable = len(rows) >= _FEWEST_TO_COMPARE_CLASSES and codes[rows[0]] != codes[rows[-1]]
            if is_comparable and _may_follow(values[rows, at, None], codes[rows], is_coding)[0]:
                found.setdefault(names[at], other)
    return found


def _may_follow(values: np.ndarray, codes: np.ndarray, in_any_order: bool) -> np.ndarray:
    """The columns that change exactly where the sorted codes do; and only one way, unless the codes are classes."""
    steps, changes = np.diff(values, axis=0), np.diff(codes)[:, None] != 0
    agrees = (np.isnan(steps) | ((steps != 0) == changes)).all(axis=0)
    return agrees & (in_any_order | ~(steps < 0).any(axis=0) | ~(steps > 0).any(axis=0))


def reasons_by_value(values: np.ndarray, names: Sequence[str]) -> dict[str, str]:
    """Measurements are seldom whole numbers, and codes, answers, ages and row numbers nearly always are."""
    if len(values) < _FEWEST_TO_COMPARE:
        return {}
    table = pd.DataFrame(values, columns=list(names))
    varies = (table.max() > table.min()).to_numpy()
    whole = (np.isnan(values) | (values == np.round(values))).all(axis=0) & varies
    whole |= _in_even_steps(values)
    counts = (whole == varies).all() or (whole.sum() >= _COUNTS_FROM_COLUMNS and whole.sum() > 0.8 * varies.sum())
    has_many_values = counts and whole.any() and table.loc[:, whole].nunique().median() > 2
    reasons = {}
    for at in np.flatnonzero(whole).tolist():
        measured = np.sort(values[~np.isnan(values[:, at]), at])
        if len(measured) >= _FEWEST_TO_COMPARE and (np.diff(measured) == 1).all():
            reasons[names[at]] = BOOKKEEPING
        elif _MEASUREMENT.search(" ".join(words_of(names[at]))):
            continue
        elif not counts:
            reasons[names[at]] = _WHOLE
        elif has_many_values and _are_two_codes(measured):
            reasons[names[at]] = _CODE
    return reasons


def _are_two_codes(measured: np.ndarray) -> bool:
    levels, times = np.unique(measured, return_counts=True)
    return len(levels) == 2 and bool(levels[0] != 0 or times.min() >= _RARER_CODE * len(measured))


def _in_even_steps(values: np.ndarray) -> np.ndarray:
    """The columns that were whole numbers until they were standardised, averaged or filled in with their mean."""
    found = np.zeros(values.shape[1], dtype=bool)
    for at in np.flatnonzero((np.diff(np.sort(values, axis=0), axis=0) == 0).sum(axis=0) > 1).tolist():
        levels, times = np.unique(values[~np.isnan(values[:, at]), at], return_counts=True)
        if (times > 1).sum() < 2:
            continue
        gaps = np.diff(levels)
        steps = gaps / gaps.min()
        is_rounding = abs(np.log10(gaps.min()) - np.round(np.log10(gaps.min()))) < 1e-3
        is_even = steps.sum() <= _MOST_STEPS and np.allclose(steps, steps.round(), rtol=0.01) and not is_rounding
        found[at] = is_even or (len(levels) > 3 and np.count_nonzero(levels % 1) == 1)
    return found
