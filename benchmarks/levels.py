"""How often the tests reject and the intervals cover, on simulated cohorts.

`python -m benchmarks.levels [CASE ...]`, with COHORTS (default 300) in the environment. It takes tens of minutes.
Cohorts have the seeds from 0 upward. A cell of useless faces above 7% is run once more, on 1,000 from 100,000 upward.
"""

import os
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

import trimodal
from benchmarks.harness import DATA, main
from tests.support.simulated_faces import POSITIVES, USEFUL, USELESS, Cohort, face_verdicts, simulated, ufnet
from trimodal.cross_validation.loop import cross_predict
from trimodal.cross_validation.tables import cross_validated_table
from trimodal.parallel import Pool
from trimodal.pipeline.features import extract_features
from trimodal.pipeline.fit import make_experiment
from trimodal.pipeline.plan import make_plan
from trimodal.recipe.recipe import Recipe
from trimodal.stats.bootstrap import PredictionArrays

COHORTS = int(os.environ.get("COHORTS", 300))
FRESH_PEOPLE = 2000
ONE_RULE = {f"fusion.{rule}": "none" for rule in ("bayesian", "voting", "soft_voting")}
CROSS_ATTENTION = {"primary": "cross_attention", "fusion.cross_attention": {}}


def _row(kind, sizes, cohorts, overrides=None):
    """For each size: the proportion with p up to 0.05, and the proportion that `adds`."""
    cells = []
    for people in sizes:
        significant, adds = face_verdicts(kind, people, range(cohorts), overrides).mean(axis=0)
        cells += [f"{significant:.1%}", f"{adds:.1%}"]
        if kind in USELESS and adds > 0.07:
            again = face_verdicts(kind, people, range(100_000, 101_000), overrides)[:, 1].mean()
            cells[-1] += f" (again: {again:.1%})"
    print("|", " | ".join([kind.replace("_", " "), *cells]), "|", flush=True)


def power():
    for kind in (*USEFUL, "useful_beside_strong_speech"):
        _row(kind, POSITIVES, COHORTS)


def level():
    for kind in USELESS:
        _row(kind, POSITIVES, COHORTS)


def interactions():
    """With cross-attention as the primary rule."""
    for kind in ("interaction", "useful", "noise", "copy", "copy_of_one_feature", "age_and_sex", "site"):
        _row(kind, POSITIVES, COHORTS // 3, CROSS_ATTENTION)


def real_tables():
    """The face of `ufnet` as it is, and with its rows shuffled within each site."""
    for name, corpus in (("as it is", ufnet(DATA)), ("shuffled within site", ufnet(DATA, shuffled=True))):
        rows = trimodal.run(corpus, "handcrafted").increments.query("modality == 'face'").head(2)
        print(name, rows[["baseline", "verdict", "p_holm", "effect", "gain", "adjusted_gain"]].to_string(), sep="\n")


def compare_level():
    """Two modalities that are equally good, under five repeats of five folds."""
    overrides = {"evidence.permutations": 0, "evidence.bootstrap": 100, "conditions.missing": "none", **ONE_RULE}
    runs = (
        trimodal.run(simulated("useful", 38, seed), "handcrafted", seed=seed, overrides=overrides)
        for seed in range(COHORTS)
    )
    differ = [trimodal.compare([run], ["speech", "face"]).pairs["p_value"][0] <= 0.05 for run in runs]
    print(f"| `compare` calls equal systems different | {np.mean(differ):.1%} |")


def covered(people, score, number):
    """Whether each interval of one cohort holds what its fitted models achieve on fresh people."""
    rng = np.random.default_rng([number, people, score])
    labels = np.resize(np.arange(people) < POSITIVES[people], people + FRESH_PEOPLE).astype(int)
    cohort = Cohort(len(labels), rng)
    features = {name: cohort.showing(1.8 * labels) for name in ("speech", "face")}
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
    print("| target | people | interval | cohorts | covered |")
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
    main(power, level, interactions, real_tables, compare_level, coverage)
