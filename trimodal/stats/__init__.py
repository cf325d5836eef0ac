"""Metrics, intervals and tests: plain functions on tables and arrays."""
