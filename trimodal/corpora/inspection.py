"""A quick look at every recording of a corpus, without a model."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
from loky import cpu_count

from trimodal.corpora.acquisition import PERMUTATIONS, Acquisition, describe_fact
from trimodal.corpora.columns import COVARIATES
from trimodal.corpora.corpus import Corpus, Problem
from trimodal.corpora.identity import Copies, duplicate_recordings, find_copies_quickly
from trimodal.corpora.labels import codes_read_as_unknown, resolve_target, target_column
from trimodal.corpora.recordings import listing_columns
from trimodal.errors import UnusableError, UserError, raise_if_machine_failed
from trimodal.learning.scaling import Scaler
from trimodal.learning.target import Target, TargetSettings
from trimodal.media.archives import opens_quickly
from trimodal.media.base import DECODERS, Decoder
from trimodal.media.ready import read_ready
from trimodal.parallel import map_on_threads
from trimodal.records import Source
from trimodal.splits.split import some
from trimodal.terminal import progress

_INFORMATIVE_P = 0.05
_FEWEST_TO_COMPARE = 10

Slot = tuple[int, str]
"""An item's position, and a modality."""


@dataclass(frozen=True)
class Inspection:
    """What `trimodal check` shows."""

    layout: str
    synthetic: bool
    language: str | None
    participants: int
    sessions: int
    items: int
    target: str | None
    classes: dict[str, int]
    """Sessions in each class; ordered ones from lowest to highest."""
    positives: int | None
    """Sessions in the positive class of a binary target."""
    unlabelled: int
    split: str | None
    modalities: dict[str, int]
    """People with usable data."""
    durations: dict[str, dict[str, float]]
    """For each modality, the seconds that a session has: `least`, `median`, `most` and `total`."""
    columns: dict[str, str]
    """The columns that a run uses, as they are written, each with what it is used for."""
    ignored_columns: list[str]
    """Those that count only where a recipe names them."""
    notes: list[str]
    problems: list[Problem]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def inspect_corpus(
    corpus: Corpus, target: TargetSettings | None = None, decoders: Mapping[str, Decoder] | None = None
) -> Inspection:
    """Count what is usable, and list every problem that shows without a model, as `trimodal check` does.

    Parameters
    ----------
    corpus : Corpus
        The corpus, as `load` gives it.
    target : TargetSettings, optional
        Which column is predicted, as in a recipe's `settings.target`. By default, the corpus's own.
    decoders : dict, optional
        How each modality is read, as in a recipe's `decoders`. By default, with the default settings.

    Returns
    -------
    Inspection
        The counts of people, sessions, classes and modalities, and the problems.
    """
    sources = {(at, slot): source for at, item in enumerate(corpus.items) for slot, source in item.sources.items()}
    sources = {at: source for at, source in sources.items() if "." not in at[1]}
    unopened = {at for at, source in sources.items() if not opens_quickly(source)}
    seconds, problems = _probed(corpus, {at: sources[at] for at in sources if at not in unopened}, decoders or {})
    copies = find_copies_quickly(corpus)
    unusable = {problem.path for problem in problems if problem.excludes}
    problems = [*corpus.problems, *problems, *_duplicates(copies, unusable)]
    for modality in corpus.modalities:
        problems += _wild_features(corpus, {at: sources[at] for at in seconds if at[1] == modality})
    notes = list(corpus.notes)
    if unopened:
        notes.append("Large .tar.gz archives have no index and were not opened. A run reports any fault inside them.")
    usable: dict[str, set[int]] = defaultdict(set)
    for position, modality in (*seconds, *unopened):
        usable[modality].add(int(corpus.rows[position]))
    found = _target(corpus, target, problems)
    if found is not None:
        problems += _informative_missingness(corpus, found, usable)
        problems += _header_confounds(corpus, copies, found)
    try:
        covariates = {name: role for role in COVARIATES if (name := corpus.find_column(role))}
        problems += [problem for _, own in codes_read_as_unknown(corpus, found) for problem in own]
    except UserError as error:
        covariates = {}
        problems.append(_of_the_whole(corpus, error))
    problems += _without_modality(corpus, problems)
    columns = _used_columns(corpus, target, found, covariates)
    people = corpus.sessions["participant"].to_numpy()
    classes = {name: int((found.values == at).sum()) for at, name in enumerate(found.classes)} if found else {}
    return Inspection(
        layout=corpus.layout,
        synthetic=corpus.synthetic,
        language=corpus.language,
        participants=len(corpus.participants),
        sessions=len(corpus.sessions),
        items=len(corpus.items),
        target=found.describe() if found else None,
        classes=classes,
        positives=classes[found.classes[1]] if found and found.kind == "binary" else None,
        unlabelled=int((~found.labelled).sum()) if found else len(corpus.sessions),
        split=corpus.split.describe() if corpus.split else None,
        modalities={name: len(set(people[sorted(usable[name])])) for name in corpus.modalities},
        durations=_durations(corpus, seconds),
        columns=columns,
        ignored_columns=list(
            dict.fromkeys(name for one in corpus.items for name in one.columns if name not in columns)
        ),
        notes=notes,
        problems=problems,
    )


def _probed(
    corpus: Corpus, sources: Mapping[Slot, Source], given: Mapping[str, Decoder]
) -> tuple[dict[Slot, float | None], list[Problem]]:
    """The seconds, where known, of each usable source, and what is wrong with the others."""
    names = {at: "ready" if source.kind == "features" else at[1] for at, source in sources.items()}
    decoders = {name: given.get(name) or DECODERS.build(name, {}) for name in set(names.values())}
    remarks: dict[Slot, str] = {}

    def probe(at: Slot) -> float | str | None:
        try:
            length, remarks[at] = decoders[names[at]].examine(sources[at])
            return length
        except UnusableError as error:
            raise_if_machine_failed(error, sources[at].place)
            return str(error)
        except (UserError, ImportError):
            raise
        except Exception as error:  # as in a run, one recording never stops the rest
            raise_if_machine_failed(error, sources[at].place)
            return f"it cannot be read: {getattr(error, 'strerror', None) or repr(error)}"

    by_file = sorted(sources, key=lambda at: sources[at].place)  # so that a file is read once for all of its spans
    results = {at: probe(at) for at in by_file if not decoders[names[at]].thread_safe}
    rest = [at for at in by_file if at not in results]
    results |= zip(rest, progress(map_on_threads(probe, rest, cpu_count()), len(rest), "Checking"), strict=True)
    seconds, problems = {}, []
    for at in sources:
        item = corpus.items[at[0]]
        if isinstance(result := results[at], str):
            problems.append(item.problem(result, at[1], sources[at].place))
        else:
            seconds[at] = result
        if remark := remarks.get(at):
            problems.append(item.problem(remark, at[1], sources[at].place, excludes=False))
    for name, decoder in sorted(decoders.items()):
        try:
            decoder.common_origin(sources[at] for at in seconds if names[at] == name)
        except UserError as error:
            problems.append(_of_the_whole(corpus, error))
    return seconds, problems


def _wild_features(corpus: Corpus, sources: Mapping[Slot, Source]) -> Iterator[Problem]:
    """Items whose ready features are mostly far from everyone else's, as after a slip in the unit."""
    ready = {at: one for at, one in sources.items() if one.kind == "features" and one.member is None}
    pooled = {at: read_ready(source).pooled() for at, source in ready.items()}
    if len(pooled) < _FEWEST_TO_COMPARE:
        return
    dims = Counter(map(len, pooled.values())).most_common(1)[0][0]
    alike = [at for at in pooled if len(pooled[at]) == dims]
    values = np.stack([pooled[at] for at in alike])
    for at, far in zip(alike, Scaler.fit(values, "standard").clipped(values).tolist(), strict=True):
        if 2 * far > dims > 2:
            reason = f"{far} of its {dims} features are far from everyone else's. Check their unit and missing codes"
            yield corpus.items[at[0]].problem(reason, at[1], ready[at].place, excludes=False)


def _of_the_whole(corpus: Corpus, reason: object) -> Problem:
    return Problem("", str(corpus.root or ""), str(reason), excludes=False)


def _used_columns(
    corpus: Corpus, asked: TargetSettings | None, target: Target | None, covariates: Mapping[str, str]
) -> dict[str, str]:
    used = {**corpus.item_columns, **{name: f"covariate {role}" for name, role in covariates.items()}}
    if name := target.settings.column if target else target_column(corpus, asked or TargetSettings()):
        used[name] = "target"
    return used


def _without_modality(corpus: Corpus, known: Sequence[Problem]) -> list[Problem]:
    """Data or sessions for which no recording is even listed."""
    if not corpus.modalities:
        columns = ", ".join(f"`{name}`" for name in listing_columns())
        return [_of_the_whole(corpus, f"The data have no modality, so nothing can be run. Add a column: {columns}.")]
    accounted = {(item.participant, item.session) for item in corpus.items if item.sources}
    accounted |= {(problem.participant, problem.session) for problem in known if problem.excludes}
    lacking = {key: item for item in corpus.items if (key := (item.participant, item.session)) not in accounted}
    reason = "this session has no modality, so it gets no prediction"
    return [item.problem(reason, excludes=False) for item in lacking.values()]


def _duplicates(copies: Copies, unusable: set[str]) -> Iterator[Problem]:
    for group in duplicate_recordings(copies):
        for item, source in group:
            if source.place not in unusable:
                others = some({other.participant for other, _ in group} - {item.participant})
                reason = f"duplicate: the same recording is also filed under {others}"
                yield item.problem(reason, path=source.place, excludes=False)


def _target(corpus: Corpus, asked: TargetSettings | None, problems: list[Problem]) -> Target | None:
    if target_column(corpus, asked or TargetSettings()) is None:
        return None
    try:
        return resolve_target(corpus, asked)
    except UserError as error:
        problems.append(_of_the_whole(corpus, error))
        return None


def _informative_missingness(corpus: Corpus, target: Target, usable: Mapping[str, set[int]]) -> Iterator[Problem]:
    """Modalities whose absence goes with the label. Each person counts once, by their means over sessions."""
    outcomes = {"proportion of positives" if target.kind == "binary" else "mean target": target.values}
    if target.unordered:
        outcomes = {f"proportion of '{name}'": 1.0 * (target.values == at) for at, name in enumerate(target.classes)}
    for (modality, rows), (what, outcome) in product(sorted(usable.items()), outcomes.items()):
        sessions = corpus.sessions.assign(value=outcome, present=corpus.sessions.index.isin(rows))
        people = sessions[target.labelled].groupby("participant")[["present", "value"]].mean()
        if people["present"].nunique() < 2 or people["value"].nunique() < 2:
            continue
        p_value = len(outcomes) * _permutation_p(people["present"].to_numpy(), people["value"].rank().to_numpy())
        if p_value < _INFORMATIVE_P:
            present, values = sessions["present"][target.labelled], sessions["value"][target.labelled]
            form = ".0%" if target.kind in ("binary", "categories") else ".3g"
            reason = (
                f"the absence of {modality} predicts the label: the {what} is {values[~present].mean():{form}} in the "
                f"{(~present).sum()} sessions without it and {values[present].mean():{form}} in the {present.sum()} "
                f"with it (p = {p_value:.2g})"
            )
            yield Problem("", str(corpus.root or ""), reason, modality, excludes=False)


def _header_confounds(corpus: Corpus, copies: Copies, target: Target) -> Iterator[Problem]:
    acquisition = Acquisition.of(corpus, copies, target)
    values = pd.Series(target.values)[target.labelled]
    for row in acquisition.tests.query("flagged").to_dict("records"):
        groups = values.groupby(acquisition.facts[row["covariate"]])
        listed = "; ".join(f"{name}: {_labels_in_words(own, target)}" for name, own in groups)
        reason = f"the files' headers follow the label: {describe_fact(row)}. Sessions with {listed}"
        yield _of_the_whole(corpus, reason)


def _labels_in_words(values: pd.Series, target: Target) -> str:
    if not target.classes:
        return f"{len(values)} with a mean score of {values.mean():.3g}"
    counts = values.value_counts().sort_index()
    return ", ".join(
        f"{count} of class {target.classes[int(at)]}" for at, count in zip(counts.index, counts, strict=True)
    )


def _permutation_p(first: np.ndarray, second: np.ndarray) -> float:
    centred = first - first.mean()
    shuffled = np.random.default_rng(0).permuted(np.tile(second, (PERMUTATIONS, 1)), axis=1)
    return float((1 + (np.abs(shuffled @ centred) >= abs(second @ centred) - 1e-9).sum()) / (1 + PERMUTATIONS))


def _durations(corpus: Corpus, seconds: Mapping[Slot, float | None]) -> dict[str, dict[str, float]]:
    totals: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for (position, modality), length in seconds.items():
        if length is not None:
            totals[modality][corpus.rows[position]] += length
    measures: dict[str, Any] = {"least": min, "median": median, "most": max, "total": sum}
    return {
        modality: {name: round(float(measure(list(lengths.values()))), 2) for name, measure in measures.items()}
        for modality, lengths in sorted(totals.items())
    }
