"""Making splits, beside scikit-learn."""

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedGroupKFold

from benchmarks.harness import main, show, timed
from trimodal.learning.target import Target
from trimodal.splits.make import make_split


def _compare(people: int, sessions: int, repeats: int) -> None:
    """Five repeats of 5-fold, as lists of ids. The folds differ, so the worst class imbalance is compared."""
    labels = pd.Series(np.random.default_rng(0).random(people) < 0.4, [f"p{number}" for number in range(people)])
    ids, y = labels.index.to_numpy(object).repeat(sessions), labels.to_numpy(float).repeat(sessions)

    def plain() -> list[list[str]]:
        if sessions == 1:
            pairs = list(RepeatedStratifiedKFold(n_splits=5, n_repeats=5, random_state=0).split(y, y))
        else:
            splitters = (StratifiedGroupKFold(5, shuffle=True, random_state=seed) for seed in range(5))
            pairs = [pair for splitter in splitters for pair in splitter.split(y, y, ids)]
        return [[ids[rows[::sessions]].tolist() for rows in pair][1] for pair in pairs]

    def ours() -> list[list[str]]:
        return [list(fold.test) for fold in make_split(ids.tolist(), Target("binary", y, ("0", "1"))).folds]

    (plain_seconds, plain_tests), (our_seconds, our_tests) = timed(plain, repeats), timed(ours, repeats)
    gaps = [np.ptp([labels[test].sum() for test in tests]) for tests in (plain_tests, our_tests)]
    agreement = f"positives a fold differ by at most {gaps[0]} and {gaps[1]}"
    show(f"5 x 5 folds, {people:,} people, {people * sessions:,} sessions", plain_seconds, our_seconds, agreement)


def small() -> None:
    _compare(38, 1, 20)
    _compare(38, 3, 20)


def large() -> None:
    _compare(12_000, 1, 5)
    _compare(2_000, 3, 3)


if __name__ == "__main__":
    main(small, large)
