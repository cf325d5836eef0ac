"""All of a run's permutation tests, as independent jobs."""

import zlib
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from trimodal.learning.learner import Checkpoints
from trimodal.parallel import MULTIPLICATIONS_A_SECOND, Pool
from trimodal.significance import ALPHA
from trimodal.stats.covariates import Terms
from trimodal.stats.increments import Increment, IncrementTest
from trimodal.stats.metrics import mean_of_defined
from trimodal.stats.permutation.data import PermutationData
from trimodal.stats.permutation.increment import increment_test
from trimodal.stats.permutation.labels import label_metric, label_test
from trimodal.stats.scoring import PermutationTests
from trimodal.terminal import progress

_THREADS_FROM = 1000
"""Sessions. Their arrays are so large that threads seldom wait for each other, and processes would each copy them."""

Key = tuple[str, tuple[str, ...], tuple[str, ...]]
"""A modality, the others that it is added to, and the covariates. With no modality, the labels are shuffled."""


@dataclass(frozen=True, eq=False)
class _Job:
    data: PermutationData
    key: Key
    terms: Terms
    permutations: int
    seed: int

    def __call__(self) -> list[Any]:
        modality, others, covariates = self.key
        rng = np.random.default_rng([self.seed, zlib.crc32(repr(self.key[:2]).encode())])
        if modality:
            terms = {name: self.terms[name] for name in covariates}
            return list(astuple(increment_test(self.data, modality, others, terms, self.permutations, rng)))
        test = label_test(self.data, others, self.permutations, rng)
        if np.isnan(test.null).all():
            return []
        return [test.observed, float(mean_of_defined(test.null)), np.nanquantile(test.null, 1 - ALPHA), test.p_value]


def permutation_tests(
    data: PermutationData,
    modalities: Sequence[str],
    increments: Sequence[Increment],
    terms: Terms,
    permutations: int,
    seed: int,
    pool: Pool,
    checkpoints: Checkpoints | None = None,
) -> PermutationTests:
    """Each test has a seed of its own, so no result depends on the workers or on which tests are asked for.

    `terms` holds the known covariates, and the questionnaire if there is one.
    """
    keys = {one: _key(one, modalities, terms) for one in increments}
    labels: Key = ("", tuple(modalities), ())
    wanted = list(dict.fromkeys([labels, *keys.values()]))
    found = {key: kept[0]["result"] for key in wanted if checkpoints and (kept := checkpoints.get(["test", *key]))}
    jobs = [_Job(data, key, terms, permutations, seed) for key in wanted if key not in found]
    sizes = [one.features.size for own in data.feature_sets.values() for one in own]
    seconds = 0 if len(data.rows) >= _THREADS_FROM else 100 * permutations * sum(sizes) / MULTIPLICATIONS_A_SECOND
    for index, result in progress(pool.map(_Job.__call__, jobs, seconds), len(jobs), "Permutation tests"):
        found[jobs[index].key] = result
        if checkpoints:
            checkpoints.put(["test", *jobs[index].key], {"result": result}, {})
    tests = {one: IncrementTest(*found[key]) for one, key in keys.items()}
    if found[labels] and len(modalities) == 1:  # the same claim as its increment over chance, so the same p-value
        over_chance = IncrementTest(*found[modalities[0], (), ()])
        found[labels] = [*found[labels][:-1], over_chance.p_value]
    return PermutationTests(tests, [(label_metric(data.width), *found[labels], permutations)] if found[labels] else [])


def _key(increment: Increment, modalities: Sequence[str], terms: Terms) -> Key:
    """A baseline that is no modality is a covariate."""
    covariates = [name for name in terms if name != "questionnaire" or name in increment.others]
    others = tuple(name for name in increment.others if name in modalities)
    return increment.modality, others, tuple(covariates) if increment.adjusted else ()
