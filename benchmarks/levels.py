"""How often the tests reject and the intervals cover, on simulated cohorts.

`python -m benchmarks.levels [CASE ...]`, with COHORTS (default 400) in the environment. It takes tens of minutes.
"""

import os
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

import trimodal
from benchmarks.harness import main
from trimodal.api.power import shifted
from trimodal.cross_validation.loop import cross_predict
from trimodal.cross_validation.tables import cross_validated_table
from trimodal.parallel import Pool
from trimodal.pipeline.features import extract_features
from trimodal.pipeline.fit import make_experiment
from trimodal.pipeline.plan import make_plan
from trimodal.recipe.recipe import Recipe
from trimodal.stats.bootstrap import PredictionArrays

COHORTS = int(os.environ.get("COHORTS", "400"))
POSITIVES = {38: 17, 120: 40}
FEATURES, DISTANCE, FRESH_PEOPLE = 30, 1.8, 2000
ONE_RULE = {f"fusion.{rule}": "none" for rule in ("bayesian", "voting", "soft_voting")}
LEAN = {"split.repeats": 1, "conditions.missing": "none", "evidence.bootstrap": 100, "evidence.permutations": 199}
"""The p-values of increments depend on none of the first three."""


def simulate(face, labels, rng, sessions=1):
    """Features of speech and of a face that is `noise`, a `copy` of speech or `useful`, a row a session.

    With several sessions, 64% of the noise variance is the person's own.
    """

    def channel(distance):
        own, passing = rng.normal(size=(len(labels), FEATURES)), rng.normal(size=(len(labels) * sessions, FEATURES))
        noise = 0.8 * np.repeat(own, sessions, axis=0) + 0.6 * passing
        return shifted(noise, np.repeat(labels, sessions), distance, rng)

    speech = channel(DISTANCE)
    if face == "copy":
        rotation = np.linalg.qr(rng.normal(size=(FEATURES, FEATURES)))[0]
        return {"speech": speech, "face": (speech + 0.5 * rng.normal(size=speech.shape)) @ rotation}
    return {"speech": speech, "face": channel(DISTANCE * (face == "useful"))}


def labels_of(people):
    return (np.arange(people) < POSITIVES[people]).astype(int)


def face_p_values(face, people, sessions, cohorts):
    """For each cohort, the p-values of the plain shuffle, of the residual shuffle, and of both."""
    found = []
    for number in range(cohorts):
        labels, rng = labels_of(people), np.random.default_rng([number, people, sessions])
        corpus = trimodal.Corpus.from_arrays(
            simulate(face, labels, rng, sessions), np.repeat(labels, sessions), np.repeat(np.arange(people), sessions)
        )
        row = trimodal.run(corpus, "handcrafted", seed=number, overrides=LEAN | ONE_RULE).increments.iloc[0]
        found.append(row[["p_shuffle", "p_residual", "p_value"]].to_numpy(dtype=float))
    return np.array(found)


def _rejections(cells):
    print("| face | people | sessions each | cohorts | shuffle | residual shuffle | both |")
    for cell in cells:
        shares = (face_p_values(*cell, COHORTS) < 0.05).mean(axis=0)
        print("|", " | ".join([*map(str, (*cell, COHORTS)), *(f"{share:.1%}" for share in shares)]), "|", flush=True)


def one_session():
    _rejections([(face, people, 1) for people in POSITIVES for face in ("noise", "copy", "useful")])


def three_sessions():
    _rejections([(face, people, 3) for people in POSITIVES for face in ("noise", "copy")])


def covered(people, score, number):
    """Whether each interval of one cohort holds what its fitted models achieve on fresh people."""
    rng = np.random.default_rng([number, people, score])
    labels = np.r_[labels_of(people), np.resize(labels_of(people), FRESH_PEOPLE)]
    features = simulate("useful", labels, rng)
    given = {"scores": 6 + 8 * labels + 3 * rng.normal(size=len(labels))} if score else {"labels": labels}
    ids = np.array([f"{row:04}" for row in range(len(labels))])
    own = trimodal.Corpus.from_arrays(
        {name: values[:people] for name, values in features.items()},
        participants=ids[:people],
        columns={"age": rng.normal(40, 10, people)},
        **{name: values[:people] for name, values in given.items()},
    )
    overrides = {"evidence.permutations": 0, "conditions.missing": "none", **ONE_RULE}
    result = trimodal.run(own, "handcrafted", seed=number, overrides=overrides)
    truth = _on_fresh_people(own, Recipe.load("handcrafted", overrides), number, features, *given.values(), ids)
    metrics = result.metrics[result.metrics["system"] == result.primary]
    gain = result.increments.iloc[0]
    intervals = {row.metric: (row.low, truth[row.metric][0], row.high) for row in metrics.itertuples()}
    intervals["gain"] = gain.low, np.diff(truth[gain.metric])[0] * (1 if score else -1), gain.high
    for row in result.tables["subgroups"].drop_duplicates("metric").itertuples():
        intervals[f"{row.metric} in half the people"] = row.low, truth[row.metric][0], row.high
    hits = {name: low <= value <= high for name, (low, value, high) in intervals.items() if not np.isnan(low)}
    return hits | {"a shortcut of noise is flagged": result.tables["shortcuts"]["flagged"].any()}


def _on_fresh_people(corpus, recipe, seed, features, values, ids):
    """Each metric of the primary system and of speech, as the mean over the models of the run's first repeat."""
    with Pool(1) as pool:
        plan = make_plan(corpus, recipe, None, False, seed)
        extraction = extract_features(plan, pool)
    experiment, fresh = make_experiment(plan, extraction), np.arange(len(corpus.sessions), len(ids))
    experiment = replace(
        experiment,
        blocks={name: b.from_values(name, features[b.modality]) for name, b in experiment.blocks.items()},
        target=replace(experiment.target, values=values.astype(float)),
        people=np.arange(len(ids)),
        folds=[replace(fold, repeat=fold.number, test=fresh) for fold in experiment.folds[:5]],
    )
    systems = [system for system in plan.systems if ":" not in system.name or system.name == plan.primary]
    sessions = pd.DataFrame({"participant": ids, "session": "1"})
    table = cross_validated_table(systems, cross_predict(systems, experiment), experiment, sessions)
    arrays = PredictionArrays.of(table, experiment.target.kind, draws=1).observed(plan.primary, "speech")
    return {name: estimate.value for name, estimate in arrays.metrics().items()}


def coverage():
    print("| target | people | interval | cohorts | share |")
    for score, people in ((True, 38), (False, 38)):
        hits = defaultdict(list)
        for number in range(COHORTS):
            for name, hit in covered(people, score, number).items():
                hits[name].append(hit)
        for name, own in hits.items():
            print(
                f"| {'score' if score else 'label'} | {people} | {name} | {len(own)} | {np.mean(own):.1%} |", flush=True
            )


if __name__ == "__main__":
    main(one_session, three_sessions, coverage)
