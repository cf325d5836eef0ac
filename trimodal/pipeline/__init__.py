"""Recipes, and a benchmark run from a corpus to its folder."""
