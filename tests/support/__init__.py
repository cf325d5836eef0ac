"""Builders of test inputs, and plain reference calculations. The benchmarks use them too."""
