"""Analyses that a recipe switches on. None of them feeds a reported prediction."""
