"""Simulated cohorts in which the face is useful, or useless in one of many ways; and one real cohort."""

from unittest.mock import patch

import numpy as np
import pandas as pd

import trimodal
from trimodal.learning.target import outcomes_of
from trimodal.parallel import Pool
from trimodal.pipeline.covariates import covariates_of
from trimodal.pipeline.features import extract_features
from trimodal.pipeline.fit import make_experiment, run_tests
from trimodal.pipeline.plan import make_plan
from trimodal.recipe.recipe import Recipe
from trimodal.significance import holm
from trimodal.stats.covariates import adjusted_for, confounding, terms_of
from trimodal.stats.permutation import jobs
from trimodal.stats.shuffling import Permuted

POSITIVES = {38: 17, 120: 40}
DISTANCE = 1.8


class Cohort:
    """Speech with 30 features whose class means lie 1.8 apart, and a face of noise, until a method changes that."""

    def __init__(self, people, rng):
        self.rng, self.count, self.columns, self.sessions = rng, people, {}, None
        self.labels = (np.arange(people) < POSITIVES.get(people, 0.4 * people)).astype(float)
        self.scores, self.people, self.direction = None, np.arange(people), self.unit()
        self.speech = self.normal() + DISTANCE * np.outer(self.labels, self.direction)
        self.face = self.normal()

    def normal(self, dims=30):
        return self.rng.normal(size=(len(self.people), dims))

    def unit(self, dims=30):
        direction = self.rng.normal(size=dims)
        return direction / np.linalg.norm(direction)

    def showing(self, signal, dims=30):
        return self.normal(dims) + np.outer(signal, self.unit(dims))

    def mixed(self, values, dims):
        return values @ self.rng.normal(size=(values.shape[1], dims)) / np.sqrt(values.shape[1])

    def five_features(self, signal):
        self.face[:, :5] = signal[:, None] + 0.5 * self.normal(5)

    def sparse_speech(self, features=1, distance=1.5):
        self.speech = self.normal(88)
        self.speech[:, :features] += distance * self.labels[:, None]
        return self.speech[:, :features].sum(axis=1)

    def wide_speech(self):
        self.speech = self.mixed(self.showing(DISTANCE * self.labels, 20), 768) + 0.5 * self.normal(768)

    def following(self, agreement):
        """Two groups that agree with the label so often."""
        return np.where(self.rng.random(self.count) < agreement, self.labels, 1 - self.labels)

    def with_score(self):
        self.scores = 6 + 8 * self.labels + self.rng.gamma(2, 2, size=len(self.labels))

    def with_sessions(self, counts):
        """Each session adds noise of its own to the person's features."""
        self.people = np.repeat(self.people, counts)
        self.labels = self.labels[self.people]
        self.speech, self.face = (
            one[self.people] + 0.75 * self.normal(one.shape[1]) for one in (self.speech, self.face)
        )

    # Useful faces

    def useful(self):
        self.face = self.showing(DISTANCE * self.labels)

    def useful_with_unrelated_covariates(self):
        self.useful()
        self.columns = dict(zip(("age", "education"), self.normal(2).T, strict=True))
        self.columns |= {
            name: self.rng.integers(n, size=self.count) for name, n in (("sex", 2), ("site", 3), ("device", 3))
        }

    def useful_with_rare_devices(self):
        self.useful()
        self.columns = {"device": self.rng.integers(self.count, size=self.count)}

    def useful_with_unequal_sessions(self):
        """A person's mean over their sessions is as noisy as in `useful`, on average."""
        counts = self.rng.integers(1, 9, size=self.count)
        own = np.sqrt(1 - 0.75**2 * np.mean(1 / counts))
        self.face = own * self.showing(DISTANCE * self.labels / own)
        self.with_sessions(counts)

    def interaction(self):
        """The label is whether the two modalities agree in sign."""
        signs = self.rng.choice([-1, 1], size=(2, self.count))
        self.labels = (signs[0] == signs[1]).astype(float)
        self.face, self.speech = (self.showing(1.5 * np.sqrt(8) * sign, 12) for sign in signs)

    def useful_beside_strong_speech(self):
        """Either modality alone could reach an AUC of 0.98."""
        self.speech, self.face = self.showing(3 * self.labels), self.showing(3 * self.labels)

    # Useless faces

    def noise(self):
        pass

    def noise_with_heavy_tails_and_wide(self):
        self.wide_speech()
        self.face = self.rng.standard_t(3, size=(self.count, 768)) * np.exp(0.4 * self.normal(1))

    def noise_with_a_score(self):
        self.with_score()

    def noise_missing_in_patients(self):
        self.face[self.rng.random(self.count) < np.where(self.labels, 0.6, 0.1)] = np.nan

    def noise_with_more_sessions_in_patients(self):
        self.with_sessions(self.rng.integers(1, np.where(self.labels, 12, 4)))

    def copy(self):
        self.face = (self.speech + 0.5 * self.normal()) @ np.linalg.qr(self.rng.normal(size=(30, 30)))[0]

    def copy_with_a_score(self):
        self.copy()
        self.with_score()

    def copy_with_unequal_sessions(self):
        self.with_sessions(self.rng.integers(1, 9, size=self.count))
        self.copy()

    def copy_of_wide_embeddings(self):
        self.wide_speech()
        self.face = self.mixed(self.speech, 512) + 0.5 * self.normal(512)

    def copy_of_half_the_features(self):
        self.face[:, :15] = self.speech[:, :15] + 0.5 * self.normal(15)

    def copy_of_one_feature(self):
        self.five_features(self.sparse_speech())

    def copy_of_one_feature_squared(self):
        self.five_features(self.sparse_speech() ** 2)

    def copy_of_a_sum_of_three_features(self):
        self.five_features(self.sparse_speech(3, 1))

    def copy_of_the_telling_direction(self):
        self.five_features(self.speech @ self.direction)

    def copy_of_the_telling_direction_saturated(self):
        self.five_features(2 * np.tanh(2 * (self.speech @ self.direction - DISTANCE / 2)))

    def copy_of_the_telling_direction_in_one_feature(self):
        self.face[:, 0] = self.speech @ self.direction + 0.5 * self.normal(1)[:, 0]

    def copy_through_tanh(self):
        self.face = np.tanh(2 * self.mixed(self.speech, 30)) + 0.2 * self.normal()

    def copy_of_absolute_values(self):
        self.face = np.abs(self.speech) + 0.3 * self.normal()

    def copy_of_wide_embeddings_rectified(self):
        self.wide_speech()
        self.face = np.maximum(self.mixed(self.speech, 512), 0) + 0.2 * self.normal(512)

    def age_and_sex(self):
        age, sex = self.normal(1)[:, 0] + self.labels, self.following(0.65)
        self.face = self.showing(3 * age) + 4 * np.outer(sex, self.unit())
        self.columns = {"age": 40 + 10 * age, "sex": sex}

    def age_curved(self):
        """Patients are the youngest and the oldest."""
        age = self.normal(1)[:, 0] * (1 + 1.2 * self.labels)
        self.face, self.columns = self.showing(3 * np.abs(age)), {"age": 45 + 8 * age}

    def age_by_sex(self):
        """Patients are the older women and the younger men."""
        sex = self.rng.choice([-1, 1], size=self.count)
        age = sex * (self.normal(1)[:, 0] + 1.5 * (self.labels - 0.5))
        self.face, self.columns = self.showing(3 * age * sex), {"age": 45 + 10 * age, "sex": sex}

    def education_with_a_score(self):
        self.with_score()
        years = np.round(14 - 0.25 * self.scores + 2 * self.normal(1)[:, 0])
        self.face, self.columns = self.showing(years), {"education": years}

    def site(self):
        site = self.following(0.8)
        self.face, self.columns = self.showing(4 * site) * (1 + site[:, None]), {"site": site}

    def many_small_sites(self):
        site = np.argsort(np.argsort(self.labels + 0.6 * self.normal(1)[:, 0])) // 4
        self.face, self.columns = self.normal() + self.normal()[site], {"site": site}

    def visit_order(self):
        """Everyone improves over four visits."""
        self.with_sessions(np.full(self.count, 4))
        visit = np.tile(np.arange(4), self.count)
        self.scores = 16 - 2 * visit + 3 * self.rng.normal(size=self.count)[self.people] + 2 * self.normal(1)[:, 0]
        self.speech, self.sessions = self.showing((self.scores - 13) / 8), visit + 1
        self.face += np.outer(visit, self.unit())

    def corpus(self):
        target = {"labels": self.labels.astype(int)} if self.scores is None else {"scores": self.scores}
        features = {"speech": self.speech, "face": self.face}
        return trimodal.Corpus.from_arrays(
            features, participants=self.people, sessions=self.sessions, columns=self.columns, **target
        )


_KINDS = list(vars(Cohort))
USEFUL = _KINDS[_KINDS.index("useful") : _KINDS.index("interaction")]
USELESS = _KINDS[_KINDS.index("noise") : _KINDS.index("corpus")]


def simulated(kind, people, seed):
    cohort = Cohort(people, np.random.default_rng([seed, people]))
    getattr(cohort, kind)()
    return cohort.corpus()


def face_verdicts(kind, people, seeds, overrides=None, simulate=simulated):
    """For each cohort, whether the face has p up to 0.05, and whether it `adds`: a run's tests, without its fits."""
    recipe = Recipe.load("handcrafted", {"evidence.permutations": 199, "split.repeats": 1} | (overrides or {}))
    evidence, found = recipe.settings.evidence, []
    with Pool(1) as pool:
        for seed in seeds:
            plan = make_plan(simulate(kind, people, seed), recipe, None, False, seed)
            experiment, covariates = (
                make_experiment(plan, extract_features(plan, pool)),
                covariates_of(plan.corpus, plan.target, evidence),
            )
            with patch.object(
                jobs, "label_test", lambda *_: Permuted(np.nan, np.full(1, np.nan), np.nan)
            ):  # slow, and no part of a verdict
                tests = run_tests(plan, experiment, covariates, (), pool).increments
            p_values = np.array([test.p_value for one, test in tests.items() if one.baseline == "rest"])
            terms = terms_of(adjusted_for(covariates, ()), experiment.people)
            outcomes = outcomes_of(plan.target.values, plan.target.unordered)
            confounded = any(confounding(terms, outcome, experiment.people) for outcome in outcomes)
            found.append((p_values[0] <= 0.05, holm(p_values)[0] <= 0.05 and not confounded))
    return np.array(found)


def ufnet(data, shuffled=False):
    """The real face and speech tables of the UFNet study, with its covariates."""
    keys = ["Subject ID", "Visit"]
    people, face, speech = (pd.read_csv(data / "ufnet" / f"{name}.csv") for name in ("people", "smile", "voice"))
    features = {
        name: people[keys].merge(table, how="left").drop(columns=keys).to_numpy(dtype=float, copy=True)
        for name, table in (("face", face), ("speech", speech))
    }
    if shuffled:
        rng = np.random.default_rng(0)
        for rows in people.groupby("Site").indices.values():
            features["face"][rows] = features["face"][rng.permutation(rows)]
    columns = {"age": people["Age (years)"], "sex": people["Gender"], "site": people["Site"]}
    return trimodal.Corpus.from_arrays(
        features, people["PD"], people["Subject ID"], sessions=people["Visit"], columns=columns
    )
