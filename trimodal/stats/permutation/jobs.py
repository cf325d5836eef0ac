"""All of a run's refit tests, as independent jobs."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trimodal.learning.learner import Checkpoints
from trimodal.parallel import MULTIPLICATIONS_A_SECOND, Pool
from trimodal.stats.increments import Increment
from trimodal.stats.metrics import mean_of_defined
from trimodal.stats.permutation.data import PermutationData
from trimodal.stats.permutation.increment import increment_p_value
from trimodal.stats.permutation.labels import label_metric, label_test
from trimodal.stats.scoring import PermutationTests
from trimodal.stats.settings import ALPHA
from trimodal.terminal import progress

Key = tuple[str, str, tuple[str, ...]]
"""What is shuffled (`residual`, `modality` or `labels`), of which modality, beside which others."""


@dataclass(frozen=True, eq=False)
class _Job:
    cohort: PermutationData
    key: Key
    permutations: int
    seed: int

    def __call__(self) -> list[float]:
        shuffled, modality, others = self.key
        rng = np.random.default_rng([self.seed, zlib.crc32(repr(self.key).encode())])
        if shuffled != "labels":
            return [increment_p_value(self.cohort, modality, others, shuffled == "residual", self.permutations, rng)]
        test = label_test(self.cohort, others, self.permutations, rng)
        if np.isnan(test.null).all():
            return []
        return [test.observed, float(mean_of_defined(test.null)), np.nanquantile(test.null, 1 - ALPHA), test.p_value]


def refit_tests(
    cohort: PermutationData,
    modalities: Sequence[str],
    increments: Sequence[Increment],
    permutations: int,
    seed: int,
    pool: Pool,
    checkpoints: Checkpoints | None = None,
) -> PermutationTests:
    """Each test has a seed of its own, so no result depends on the workers or on which tests are asked for."""
    pairs = list(dict.fromkeys((one.modality, one.others) for one in increments))
    labels: Key = ("labels", "", tuple(modalities))
    keys = [*(("residual", *pair) for pair in pairs if pair[1]), labels, *(("modality", *pair) for pair in pairs)]
    found = {key: kept[0]["result"] for key in keys if checkpoints and (kept := checkpoints.get(["refit", *key]))}
    jobs = [_Job(cohort, key, permutations, seed) for key in keys if key not in found]
    features = [components.features for feature_sets in cohort.feature_sets.values() for components in feature_sets]
    seconds = permutations * sum(one.size * one.shape[1] for one in features) / MULTIPLICATIONS_A_SECOND
    for index, result in progress(pool.map(_Job.__call__, jobs, seconds), len(jobs), "Permutation tests"):
        found[jobs[index].key] = result
        if checkpoints:
            checkpoints.put(["refit", *jobs[index].key], {"result": result}, {})
    plain = {pair: found["modality", *pair] for pair in pairs}
    tests = {pair: (plain[pair][0], found.get(("residual", *pair), plain[pair])[0]) for pair in pairs}
    return PermutationTests(
        tests, [(label_metric(cohort.width), *found[labels], permutations)] if found[labels] else []
    )
