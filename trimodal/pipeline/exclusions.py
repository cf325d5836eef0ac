"""Everything that a run leaves out, and why."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from trimodal.corpora.corpus import Problem
from trimodal.cross_validation.tables import shown_classes
from trimodal.pipeline.plan import Study

COLUMNS = ["participant", "session", "modality", "path", "reason", "label"]


def exclusion_table(study: Study) -> pd.DataFrame:
    """Rows with a modality concern one recording; those without, a whole session."""
    plan = study.plan
    problems = [problem for problem in (*plan.corpus.problems, *study.extraction.problems) if problem.excludes]
    # The labels of people whom this run keeps back stay out of its files.
    labels = shown_classes(plan.target, np.where(plan.in_split, plan.target.values, np.nan))
    return as_exclusions([*problems, *_unread(study), *_whole_sessions(study)], plan.corpus.sessions, labels)


def as_exclusions(problems: Sequence[Problem], sessions: pd.DataFrame, labels: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(map(asdict, problems), columns=COLUMNS[:-1], dtype=str)
    by_session = dict(zip(zip(sessions["participant"], sessions["session"], strict=True), labels, strict=True))
    return table.assign(label=[by_session.get((problem.participant, problem.session)) for problem in problems])


def _unread(study: Study) -> list[Problem]:
    """Recordings of a modality in use that none of its encoders takes."""
    corpus, in_split = study.plan.corpus, study.plan.in_split
    read = {
        (feature_set.modality, position) for feature_set in study.plan.feature_sets for position in feature_set.sources
    }
    return [
        Problem(
            item.participant, source.place, f"no encoder of the recipe reads {source.kind} files", slot, item.session
        )
        for position, item in enumerate(corpus.items)
        for slot, source in item.sources.items()
        if slot in study.modalities and (slot, position) not in read and in_split[corpus.rows[position]]
    ]


def _whole_sessions(study: Study) -> list[Problem]:
    plan, sessions = study.plan, study.plan.corpus.sessions
    usable = np.any([block.present for block in study.experiment.blocks.values()], axis=0)
    kept_back = sessions["participant"].isin(plan.split.partitions.get("test", ())) & (plan.partition == "dev")
    causes = {
        "in the test partition, which only --final scores": kept_back & ~plan.in_split,
        "it has no label": ~plan.target.labelled & ~plan.in_split,
        "not in the split": ~plan.in_split,
        "no usable channel, so it gets no prediction": ~usable,
        "it has no label, so it gets a prediction but no score": ~plan.target.labelled,
    }
    reasons = np.select(list(causes.values()), list(causes), "")
    return [
        Problem(sessions["participant"][row], "", str(reasons[row]), "", sessions["session"][row])
        for row in np.flatnonzero(reasons != "").tolist()
    ]
