"""Counts are held sparse, and give what the same counts give when they are spelt out."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import trimodal
from trimodal.heads.ridge import RidgeSolver
from trimodal.learning.blocks import Block, Part
from trimodal.learning.scaling import Scaler
from trimodal.learning.sparse import column_squares, gram, placed, side_by_side
from trimodal.records import Features
from trimodal.stats.permutation.data import Components


def word_counts(rows, columns):
    return np.random.default_rng(0).poisson(3 / np.arange(1, columns + 1), (rows, columns)).astype(np.float32)


def plain_tfidf(counts):
    kept = counts[:, (counts > 0).sum(axis=0) > 1].astype(float)
    weighted = np.log1p(kept) * (1 + np.log((1 + len(kept)) / (1 + (kept > 0).sum(axis=0))))
    weighted /= np.linalg.norm(weighted, axis=1, keepdims=True)
    return weighted - weighted.mean(axis=0)


@pytest.mark.parametrize("shape", [(120, 900), (120, 30)])
def test_ridge_on_sparse_counts_is_ridge_on_plain_tfidf(shape):
    counts, people = word_counts(*shape), np.arange(shape[0]) // 2
    truth = counts[:, 3:4] + people[:, None] % 2
    scaled = Scaler.fit(csr_array(counts), "counts").compact(csr_array(counts))
    found, expected = (RidgeSolver(values, people).fit(truth) for values in (scaled, plain_tfidf(counts)))
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-6)


def test_counts_join_dense_features_and_absent_rows_stay_zero():
    counts, present = word_counts(50, 400), np.arange(60) % 6 > 0
    other = np.random.default_rng(1).normal(size=(60, 4))
    joined = side_by_side([other, placed(Scaler.fit(counts, "counts").compact(counts), present) * 3.0])
    expected = np.hstack([other, placed(plain_tfidf(counts), present) * 3])
    np.testing.assert_allclose(joined.toarray(), expected, atol=1e-12)
    np.testing.assert_allclose(gram(joined), expected @ expected.T, atol=1e-12)
    np.testing.assert_allclose(column_squares(joined), (expected**2).sum(axis=0), atol=1e-12)


def test_equal_texts_leave_no_rounding_error_to_learn_from():
    counts = np.tile(word_counts(1, 300), (30, 1))
    scaled = Scaler.fit(counts, "counts").compact(counts)
    assert not gram(scaled).any()
    assert not column_squares(scaled).any()


def test_a_block_sums_the_counts_of_a_session_by_name():
    def part(**counts):
        return Part.of(Features(np.array([list(counts.values())], np.float32), names=tuple(counts)), None)

    block = Block.from_parts("text@tfidf", [[part(b=1, a=2), part(b=3, c=1)], [], [part(d=5)]], "counts")
    np.testing.assert_array_equal(block.values, [[2, 4, 1, 0], [np.nan] * 4, [0, 0, 0, 5]])
    np.testing.assert_array_equal(block.aligned(("c", "z", "a")).values, [[1, 0, 2], [np.nan] * 3, [0, 0, 0]])
    assert block.matrix.nnz == 4


@pytest.mark.parametrize("primary", ["weighted", "concatenation"])
def test_texts_that_share_no_word_add_nothing(tmp_path, in_process, primary):
    words = [first + second + "x" for first in "bcdf" for second in "aeio"]
    corpus = trimodal.load(pd.DataFrame({"participant": words, "label": [0, 1] * 8, "transcript": words}))
    recipe = {"encoders.tfidf": {}, f"fusion.{primary}": {}, "primary": primary, "evidence.permutations": 19}
    result = trimodal.run(corpus, recipe, tmp_path / "run", overrides={"split": {"repeats": 1, "folds": 2}}, workers=1)
    np.testing.assert_allclose(result.predictions["probability"], 0.5)
    np.testing.assert_allclose(trimodal.predict(tmp_path / "run", corpus, workers=1)["probability"], 0.5)


def test_counts_without_a_shared_word_have_no_components():
    assert Components.of(csr_array(np.eye(6)), "counts", np.ones(6, bool)).features.shape == (6, 0)
