"""Permutation tests that fit ridge heads and late fusion again on shuffled data, many shuffles at once."""
